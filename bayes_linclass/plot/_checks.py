"""The results of `validate()`, `compare_posteriors()` and `compare()`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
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
    chosen = positions_of(named.values(), coefficients, 12 if ax is None else np.size(ax))
    panels = np.ravel(_grid(len(chosen)) if ax is None else ax)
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
            panel.plot(x, curve, label=_label(name, check), **dashed(k))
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
        label = _label(name, check)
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


def probabilities(
    checks: Any, *, errors: bool = True, split: bool = False, ax: Axes | None = None
) -> Axes:
    """Fitted against reference probabilities, for one `Validation` or `{name: validation}`.

    It draws their difference, or without `errors` the probabilities themselves. For one fit that
    predicts by the probit formula, `split` draws the formula's error against the exact average over
    its Gaussian, beside the Gaussian's own.
    """
    named = by_name(checks)
    first = next(iter(named.values()))
    if not len(first.probabilities):
        raise ValueError("This check compared no probabilities, so there are none to draw.")
    series = (
        _two_errors(named) if split else _series_of(named, "error" if errors else "probability")
    )
    ax, errors, names = axes_for(ax), errors or split, first._samples
    if errors:
        good, fair = first.tolerances.probability
        ax.axhspan(-good, good, color=PALE, alpha=0.5, linewidth=0, label="good")
        if (largest := max(height.abs().max() for _, _, height in series)) > 3 * fair:
            # The bands would otherwise be too thin to see.
            ax.set_yscale("symlog", linthresh=good)
            ax.yaxis.set_major_formatter("{x:g}")
        if largest > good:
            ax.hlines([-fair, fair], 0, 1, color=GREY, linestyle=":", label="limit of fair")
        ax.margins(y=0.25 if len(named) == 1 else 0.08)
    ax.plot([0, 1], [0, 0 if errors else 1], color=GREY, linewidth=0.8)
    many = sum(len(height) for _, _, height in series) > 1_000
    for k, (label, place, height) in enumerate(series):
        options = {"s": 12, "alpha": 0.7, "linewidth": 0, "rasterized": many}
        ax.scatter(place, height, label=label, zorder=3, **_style.marked(k), **options)
    own = f" of {literal(names['label'], 40)}" if len(named) == 1 and not split else ""
    ylabel = f"error{own}" if errors else own.removeprefix(" of ") or "probability"
    ax.set(xlabel=f"probability from {names['reference_label']}", ylabel=ylabel)
    if len(named) > 1:
        legend(ax, beside=True, handlelength=1.5)
    else:
        legend(ax, ncols=2 if split else 3 if errors else 1)
    return ax


def error_against_time(result: Any, *, ax: Axes | None = None) -> Axes:
    """Each posterior of `compare_posteriors`: its time, and its worst error over the good limit.

    One whose time is not known is a level line.
    """
    if not hasattr(result, "checks"):
        raise TypeError("This figure needs the result of blc.compare_posteriors.")
    ax, seconds = axes_for(ax, (6.4, 3.8)), result.table["seconds"].to_numpy()
    sizes = [_times_the_limit(check) for check in result.checks.values()]
    for k, (name, time, size) in enumerate(zip(result.checks, seconds, sizes, strict=True)):
        if np.isnan(time):
            ax.axhline(size, label=f"{literal(name, 24)} (not timed)", **dashed(k))
        else:
            ax.scatter(time, size, s=55, label=literal(name, 24), zorder=3, **_style.marked(k))
    reference = literal(result._first._samples["reference_label"])
    ax.axvline(result._reference_seconds, color=GREY, linestyle=":", label=f"time of {reference}")
    low, times = min(*sizes, 1) / 2, np.append(seconds, result._reference_seconds)
    ax.axhspan(low, 1, color=PALE, alpha=0.5, linewidth=0, label="good")
    ax.set(xscale="log", yscale="log", ylim=(low, 2 * max(*sizes, 1)))
    ax.set(xlabel="seconds", xlim=(np.nanmin(times) / 3, 3 * np.nanmax(times)))
    ax.set_ylabel("worst error ÷ the limit of good")
    for axis, (least, most) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        steps = (1, 2, 5) if most < 60 * least else (1, 3) if most < 1_000 * least else (1,)
        axis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}")
        axis.set_minor_formatter(NullFormatter())
    legend(ax, beside=True, handlelength=2)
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


def positions_of(checks: Iterable[Any], names: Sequence[str] | None, most: int) -> Array:
    """By default, those that any of the checks finds furthest off, in a mean or in an sd."""
    checks = list(checks)
    table = checks[0].table
    if any(not check.table.index.equals(table.index) for check in checks):
        raise ValueError("These checks are of different parameters. Give checks of one model.")
    if names is None:
        sizes: Array = np.max([_sizes(c._leading, c.tolerances) for c in checks], axis=0)
        return np.sort(np.argsort(-sizes)[:most])
    positions = table.index.get_indexer([names] if isinstance(names, str) else names)
    if (positions < 0).any() or not len(positions):
        raise ValueError(f"Choose among the coefficients {listing(table.index)}, not {names!r}.")
    return positions


def _sizes(table: pd.DataFrame, limits: Any) -> Array:
    """Each parameter's worse error, over the limit of good."""
    (low, high), excess = limits.sd[0], table["sd_ratio"].to_numpy() - 1
    of_sds = np.maximum(excess / (high - 1), excess / (low - 1))
    return np.maximum(table["mean_error"].abs().to_numpy() / limits.mean[0], of_sds)


def _times_the_limit(check: Any) -> float:
    of_rows = check.probabilities["error"].abs().to_numpy(float) / check.tolerances.probability[0]
    sizes = np.append(_sizes(check.table, check.tolerances), of_rows)
    # Chains that never moved leave errors that no axis can hold.
    return float(np.nan_to_num(sizes.max(), nan=1e6).clip(1e-3, 1e6))


def _label(name: Any, check: Any) -> str:
    return literal(check._samples["label"] if name is None else name)


def _span(ends: Array, checks: Iterable[Any], j: int) -> tuple[float, float]:
    """The reference's range and each fit's interval, as far as the reference stays readable."""
    room = 2 * (ends[1] - ends[0])
    own = np.ravel([check.table[["lower", "upper"]].iloc[j] for check in checks])
    return padded(np.append(ends, own.clip(ends[0] - room, ends[1] + room)))


def _series_of(named: dict[Any, Any], column: str) -> list[tuple[str, pd.Series, pd.Series]]:
    """One for each check, or of a lone check for each class."""
    parts = [(_label(name, check), check.probabilities) for name, check in named.items()]
    if len(parts) == 1:
        by_class = parts[0][1].groupby("class", sort=False)
        parts = [(f"P({literal(label, 24)})", rows) for label, rows in by_class]
    return [(label, rows["reference"], rows[column]) for label, rows in parts]


def _two_errors(named: dict[Any, Any]) -> list[tuple[str, pd.Series, pd.Series]]:
    rows = next(iter(named.values())).probabilities
    if len(named) > 1 or "formula_error" not in rows:
        raise ValueError("split needs the check of one fit that predicts by the probit formula.")
    labels = {"posterior_error": "the Gaussian", "formula_error": "the probit formula"}
    return [(label, rows["reference"], rows[column]) for column, label in labels.items()]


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
    # A long tail would widen the kernel until it hid the peak.
    spread = np.minimum(
        draws.std(axis=0), np.ptp(np.quantile(draws, [0.16, 0.84], axis=0), axis=0) / 2
    )
    return gaussian_filter(
        height, np.minimum(spread, 100 * steps) * len(draws) ** (-1 / (4 + len(axes))) / steps
    )
