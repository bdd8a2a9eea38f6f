"""Posteriors over the reference draws that they were checked against."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

from bayes_linclass._checks import listing
from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot import _style
from bayes_linclass.plot._densities import mass_contours, mass_levels
from bayes_linclass.plot._series import by_name
from bayes_linclass.plot._style import PALE, axes_for, dashed, grid_of, legend, literal, padded


def marginals(checks: Any, coefficients: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Fitted densities over the reference draws, for one `Validation` or `{name: validation}`.

    The draws are the first one's. By default the coefficients are those furthest off, as many as
    there are axes in `ax` (12 without it). Returns an array of axes.
    """
    named = by_name(checks)
    first = next(iter(named.values()))
    chosen = positions_of(named.values(), coefficients, 12 if ax is None else np.size(ax))
    panels = np.ravel(grid_of(len(chosen)) if ax is None else ax)
    if len(panels) < len(chosen):
        raise ValueError(f"There are {len(chosen)} coefficients to draw and {len(panels)} axes.")
    reference, outcome = first._samples, _style.outcome_line([first.table.attrs["outcome"]], 32)
    for panel, j in zip(map(axes_for, panels), chosen, strict=False):
        row, draws = first.table.iloc[j], reference["reference"][:, j]
        x = np.linspace(*_span(np.quantile(draws, reference["ends"]), named.values(), j), 201)
        height = np.histogram(draws, x[::5])[0] / len(draws) / (x[5] - x[0])
        panel.stairs(height, x[::5], fill=True, color=PALE, label=reference["reference_label"])
        for k, (name, check) in enumerate(named.items()):
            sample = check._samples
            if sample["draws"] is None:
                curve = norm.pdf(x, *check.table[["mean", "sd"]].iloc[j])
            else:
                curve = _smoothed(sample["draws"][:, [j]], [x])
            panel.plot(x, curve, label=label_of(name, check), **dashed(k))
        panel.set_title(literal(row.name, 32), fontsize=10)
        panel.set_xlabel(outcome.strip(), fontsize="small")
        # A spike is cut off, or it would flatten the reference.
        panel.set(yticks=[], ylim=(0, min(panel.get_ylim()[1], 3 * height.max())))
        panel.spines["left"].set_visible(False)
        panel.locator_params("x", nbins=4)
    for panel in panels[len(chosen) :]:
        panel.set_axis_off()
    figure = panels[0].figure
    if len(panels) > 1 and len(figure.axes) == len(panels):
        entries = panels[0].get_legend_handles_labels()
        columns = min(len(named) + 1, 6)
        figure.legend(*entries, loc="outside upper center", ncols=columns, frameon=False)
    else:
        legend(panels[0])
    return panels


def pairs(
    checks: Any, coefficients: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Two coefficients together: 50% and 95% contours over those of the reference draws."""
    named = by_name(checks)
    first = next(iter(named.values()))
    chosen = positions_of(named.values(), coefficients, 2)
    if len(chosen) != 2:
        raise ValueError(f"This figure needs two coefficients, not {len(chosen)}.")
    ax, reference = axes_for(ax), first._samples
    draws = reference["reference"][:, chosen]
    axes = [np.linspace(*padded(np.quantile(v, reference["ends"]), 0.2), 101) for v in draws.T]
    mesh = np.meshgrid(*axes, indexing="ij")
    mass_contours(ax, mesh, _smoothed(draws, axes), reference["reference_label"])
    for k, (name, check) in enumerate(named.items()):
        sample, table = check._samples, check.table.iloc[chosen]
        label = label_of(name, check)
        if sample["draws"] is None:
            sd = table["sd"].to_numpy()
            covariance = sample["correlation"]()[np.ix_(chosen, chosen)] * np.outer(sd, sd)
            _style.ellipses(ax, table["mean"].to_numpy(), covariance, k, label)
        else:
            height, style = _smoothed(sample["draws"][:, chosen], axes), dashed(k)
            lines = {"colors": style["color"], "linestyles": [style["linestyle"]]}
            ax.contour(*mesh, height, mass_levels(height), **lines)
            ax.plot([], [], label=label, **style)
    outcome = _style.outcome_line([first.table.attrs["outcome"]])
    ax.set(xlabel=literal(table.index[0]) + outcome, ylabel=literal(table.index[1]))
    legend(ax)
    return ax


def positions_of(checks: Iterable[Any], names: Sequence[str] | None, most: int) -> Array:
    """By default, those that any of the checks finds furthest off, in a mean or in an sd."""
    checks = list(checks)
    table = checks[0].table
    if any(not check.table.index.equals(table.index) for check in checks):
        raise ValueError("These checks are of different parameters. Give checks of one model.")
    if names is None:
        sizes: Array = np.max([error_sizes(c._leading, c.tolerances) for c in checks], axis=0)
        return np.sort(np.argsort(-sizes)[:most])
    positions = table.index.get_indexer([names] if isinstance(names, str) else names)
    if (positions < 0).any() or not len(positions):
        raise ValueError(f"Choose among the coefficients {listing(table.index)}, not {names!r}.")
    return positions


def error_sizes(table: pd.DataFrame, limits: Any) -> Array:
    """Each parameter's worse error, over the limit of good."""
    (low, high), excess = limits.sd[0], table["sd_ratio"].to_numpy() - 1
    of_sds = np.maximum(excess / (high - 1), excess / (low - 1))
    return np.maximum(table["mean_error"].abs().to_numpy() / limits.mean[0], of_sds)


def label_of(name: Any, check: Any) -> str:
    return literal(check._samples["label"] if name is None else name)


def _span(ends: Array, checks: Iterable[Any], j: int) -> tuple[float, float]:
    """The reference's range and each fit's interval, as far as the reference stays readable."""
    room = 2 * (ends[1] - ends[0])
    own = np.ravel([check.table[["lower", "upper"]].iloc[j] for check in checks])
    return padded(np.append(ends, own.clip(ends[0] - room, ends[1] + room)))


def _smoothed(draws: Array, axes: list[Array]) -> Array:
    """A kernel density estimate on a regular grid, by blurring a histogram."""
    steps = np.array([axis[1] - axis[0] for axis in axes])
    edges = [np.append(a - step / 2, a[-1] + step / 2) for a, step in zip(axes, steps, strict=True)]
    height = np.histogramdd(draws, edges)[0] / len(draws) / steps.prod()
    # A long tail would widen the kernel until it hid the peak.
    spread = np.minimum(
        draws.std(axis=0), np.ptp(np.quantile(draws, [0.16, 0.84], axis=0), axis=0) / 2
    )
    return gaussian_filter(
        height, np.minimum(spread, 100 * steps) * len(draws) ** (-1 / (4 + len(axes))) / steps
    )
