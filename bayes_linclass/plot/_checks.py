"""The results of `validate()` and `compare()`."""

from collections.abc import Sequence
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
from bayes_linclass.plot._style import GREY, INK, PALE, axes_for, dashed, legend, literal, padded


def marginals(checks: Any, coefficients: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Fitted densities over the reference draws, for one `Validation` or `{name: validation}`.

    The draws are the first one's. By default the coefficients are those furthest off, as many as
    there are axes in `ax` (12 without it). Returns an array of axes.
    """
    named = by_name(checks)
    first = next(iter(named.values()))
    chosen = positions_of(first, coefficients, 12 if ax is None else np.size(ax))
    panels = np.ravel(_grid(len(chosen)) if ax is None else ax)
    if len(panels) < len(chosen):
        raise ValueError(f"There are {len(chosen)} coefficients to draw and {len(panels)} axes.")
    reference, outcome = first._samples, _style.outcome_line([first.table.attrs["outcome"]], 32)
    for panel, j in zip(map(axes_for, panels), chosen, strict=False):
        row, draws = first.table.iloc[j], reference["reference"][:, j]
        fitted = row["mean"] + row["sd"] * np.array([-2, 2])
        x = np.linspace(*padded(np.append(np.quantile(draws, reference["ends"]), fitted)), 201)
        height = np.histogram(draws, x[::5])[0] / len(draws) / (x[5] - x[0])
        panel.stairs(height, x[::5], fill=True, color=PALE, label=reference["reference_label"])
        for k, (name, check) in enumerate(named.items()):
            sample = check._samples
            if sample["draws"] is None:
                curve = norm.pdf(x, *check.table[["mean", "sd"]].iloc[j])
            else:
                curve = _smoothed(sample["draws"][:, [j]], [x])
            panel.plot(x, curve, label=literal(name or sample["label"]), **dashed(k))
        panel.set_title(literal(row.name, 32), fontsize=10)
        panel.set_xlabel(outcome.strip(), fontsize="small")
        panel.set(yticks=[], ylim=(0, None))
        panel.spines["left"].set_visible(False)
        panel.locator_params("x", nbins=4)
    for panel in panels[len(chosen) :]:
        panel.set_axis_off()
    figure = panels[0].figure
    if len(panels) > 1 and len(figure.axes) == len(panels):
        entries = panels[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=len(named) + 1, frameon=False)
    else:
        legend(panels[0])
    return panels


def pairs(
    checks: Any, coefficients: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Two coefficients together: 50% and 95% contours over those of the reference draws."""
    named = by_name(checks)
    first = next(iter(named.values()))
    chosen = positions_of(first, coefficients, 2)
    if len(chosen) != 2:
        raise ValueError(f"This figure needs two coefficients, not {len(chosen)}.")
    ax, reference = axes_for(ax), first._samples
    draws = reference["reference"][:, chosen]
    axes = [np.linspace(*padded(np.quantile(v, reference["ends"]), 0.2), 101) for v in draws.T]
    mesh = np.meshgrid(*axes, indexing="ij")
    mass_contours(ax, mesh, _smoothed(draws, axes), reference["reference_label"])
    for k, (name, check) in enumerate(named.items()):
        sample, table = check._samples, check.table.iloc[chosen]
        label = literal(name or sample["label"])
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


def probabilities(check: Any, *, errors: bool = True, ax: Axes | None = None) -> Axes:
    """Fitted against reference probabilities: their difference, or without `errors` themselves."""
    ax, table, names = axes_for(ax), check.probabilities, check._samples
    if errors:
        good, fair = check.tolerances.probability
        ax.axhspan(-good, good, color=PALE, alpha=0.5, linewidth=0, label="good")
        if table["error"].abs().max() > good:
            ax.hlines([-fair, fair], 0, 1, color=GREY, linestyle=":", label="limit of fair")
        ax.margins(y=0.25)
    ax.plot([0, 1], [0, 0 if errors else 1], color=GREY, linewidth=0.8)
    for k, (label, rows) in enumerate(table.groupby("class", sort=False)):
        options = {"s": 12, "alpha": 0.7, "linewidth": 0, "rasterized": len(table) > 1_000}
        height = rows["error" if errors else "probability"]
        text = f"P({literal(label, 24)})"
        ax.scatter(rows["reference"], height, label=text, zorder=3, **_style.marked(k), **options)
    own, other = names["label"], names["reference_label"]
    ax.set(xlabel=f"probability from {other}", ylabel=f"error of {own}" if errors else own)
    legend(ax, ncols=3 if errors else 1)
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table of `blc.compare`: each model's elpd below the best, ± one and two errors."""
    ax = axes_for(ax, (6.0, 1.2 + 0.4 * len(table)))
    place, gap, error = np.arange(len(table)), table["elpd_diff"], table["se_diff"]
    for multiple, width in ((2, 1.0), (1, 3.0)):
        ends = gap - multiple * error, gap + multiple * error
        ax.hlines(place, *ends, color=_style.colour(0), linewidth=width)
    ax.plot(gap, place, "o", color=INK)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(place, [literal(name, 44) for name in table.index])
    ax.set(
        ylim=(len(table) - 0.5, -0.5), xlabel="elpd against the best (± 1 and 2 standard errors)"
    )
    return ax


def positions_of(check: Any, names: Sequence[str] | None, most: int) -> Array:
    table = check.table
    if names is None:
        return np.sort(np.argsort(-check._leading["mean_error"].abs().to_numpy())[:most])
    positions = table.index.get_indexer([names] if isinstance(names, str) else names)
    if (positions < 0).any() or not len(positions):
        raise ValueError(f"Choose among the coefficients {listing(table.index)}, not {names!r}.")
    return positions


def _grid(panels: int) -> Any:
    """New axes, in rows and columns that leave few gaps."""
    from matplotlib import pyplot

    columns = 4 if panels in (4, 7, 8) or panels > 9 else min(panels, 3)
    rows = -(-panels // columns)
    size = np.clip(3.2 * columns, 4.8, 9.6), 2.2 * rows + 0.4
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]


def _smoothed(draws: Array, axes: list[Array]) -> Array:
    """A kernel density estimate on a regular grid, by blurring a histogram."""
    steps = np.array([axis[1] - axis[0] for axis in axes])
    edges = [np.append(a - step / 2, a[-1] + step / 2) for a, step in zip(axes, steps, strict=True)]
    height = np.histogramdd(draws, edges)[0] / len(draws) / steps.prod()
    return gaussian_filter(height, draws.std(axis=0) * len(draws) ** (-1 / (4 + len(axes))) / steps)
