"""The errors that `validate()` and `compare_posteriors()` find, and the table of `compare()`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from bayes_linclass.plot import _style
from bayes_linclass.plot._marginals import error_sizes, label_of
from bayes_linclass.plot._series import by_name
from bayes_linclass.plot._style import GREY, INK, PALE, axes_for, dashed, legend, literal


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


def _times_the_limit(check: Any) -> float:
    of_rows = check.probabilities["error"].abs().to_numpy(float) / check.tolerances.probability[0]
    sizes = np.append(error_sizes(check.table, check.tolerances), of_rows)
    # Chains that never moved leave errors that no axis can hold.
    return float(np.nan_to_num(sizes.max(), nan=1e6).clip(1e-3, 1e6))


def _series_of(named: dict[Any, Any], column: str) -> list[tuple[str, pd.Series, pd.Series]]:
    """One for each check, or of a lone check for each class."""
    parts = [(label_of(name, check), check.probabilities) for name, check in named.items()]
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
