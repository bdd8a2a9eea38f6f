"""Estimates with their intervals, one to a row."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from bayes_linclass.data.tables.strongest import strongest
from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot._intervals import ENDS, ESTIMATE, Intervals, chosen, intervals_of
from bayes_linclass.plot._series import already_on, by_name, dodged, redrawn
from bayes_linclass.plot._style import GREY, axes_for, legend, literal, marked, outcome_line

MOST_SHOWN, STRONGEST = 80, 30
# Characters in a line of a label, and in one of a figure narrower than `NARROW` inches.
LINE, SHORT_LINE, NARROW = 44, 26, 5.5
# Under separation an interval is all but endless, and would leave the others no room.
WIDEST_RATIO, LARGEST_RATIO = 1e6, 1e30
MOST_TICKS = 9


class Forest(NamedTuple):
    """`labels` and `hidden` are those of the whole call that drew this model."""

    found: Intervals
    labels: list[str]
    hidden: frozenset[str]


def coefficients(
    models: Any,
    *,
    odds_ratios: bool = False,
    terms: str | Sequence[str] | None = None,
    intercept: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A forest plot: of a model, of a table, or of `{name: either}`.

    A table is that of `summary()`, `curve()`, `contrast()`, `marginal_effects()` or
    `hypothesis()`. Ratios are drawn at their medians, on a log axis. A model's curved term is drawn
    as a few contrasts. Of more than 80 rows, the strongest are shown.

    Parameters
    ----------
    odds_ratios : draw those of `summary(odds_ratios=True)`, with the reference levels.
    terms : what to draw, in order: whole terms such as "race" or "rx:sex", or coefficients.
    intercept : whether to include intercepts and cutpoints.
    level : of a model's intervals. A table has its own.
    """
    named = by_name(models)
    found = [intervals_of(each, odds_ratios, level) for each in named.values()]
    found, every = chosen(found, terms, intercept)
    earlier = [forest.found for forest in already_on(ax, "coefficients")]
    if len({each.ratios for each in [*earlier, *found]}) > 1:
        raise ValueError(
            "Ratios need a log axis, and cannot share it with differences or coefficients. Give "
            "all of the models the same odds_ratios or scale, or draw them on separate axes."
        )
    found, labels = _strongest(found) if len(every) > MOST_SHOWN else (found, every)
    hidden = frozenset(every).difference(labels)
    new = {name: Forest(each, labels, hidden) for name, each in zip(named, found, strict=True)}
    ax = axes_for(ax, _size(found, labels, beside=None not in named))
    with redrawn(ax, "coefficients", new) as forests:
        _draw(ax, forests)
    legend(ax, beside=True)
    return ax


def _draw(ax: Axes, by_model: dict[str, Forest]) -> None:
    found, shown, left_out = zip(*by_model.values(), strict=True)
    labels = pd.Index(list(dict.fromkeys(chain(*shown))))
    for k, (name, each) in enumerate(zip(by_model, found, strict=True)):
        place = labels.get_indexer(each.rows.index) + dodged(k, len(found))
        _marks(ax, each, place, name or None, marked(k))
    ax.axvline(int(found[0].ratios), color=GREY, linewidth=0.8, zorder=1)
    if found[0].ratios:
        rows = pd.concat([each.rows for each in found])
        _ratio_axis(ax, rows)
        _name_references(ax, rows, labels)

    width = LINE if ax.figure.bbox.width >= NARROW * ax.figure.dpi else SHORT_LINE
    in_words = any(each.what != ESTIMATE for each in found)
    if in_words and max(map(len, labels), default=0) > width:
        texts = [_wrapped(row, width + 6) for row in labels]
        ax.set_yticks(range(len(labels)), texts, fontsize="small")
    else:
        ax.set_yticks(range(len(labels)), [literal(row, LINE) for row in labels])
    hidden = set(chain(*left_out)).difference(labels)
    more = f"\n(the strongest; {len(hidden):,} more are not shown)" if hidden else ""
    ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=_axis_label(found, width) + more)


def _marks(ax: Axes, found: Intervals, place: Any, label: str | None, style: dict) -> None:
    rows = found.rows
    ends = rows[ENDS].clip(LARGEST_RATIO**-2, LARGEST_RATIO**2) if found.ratios else rows[ENDS]
    own = ~rows["reference"].to_numpy(bool)
    ax.hlines(place[own], ends["lower"][own], ends["upper"][own], color=style["color"])
    ax.plot(ends["point"][own], place[own], linestyle="", label=label, **style)
    if not own.all():
        ax.plot(ends["point"][~own], place[~own], linestyle="", markerfacecolor="white", **style)
    for y, chance in zip(place, rows.get("probability", ()), strict=False):
        text = "> 0.99" if chance > 0.99 else "< 0.01" if chance < 0.01 else f"= {chance:.2f}"
        options = {"xycoords": ax.get_yaxis_transform(), "va": "center", "fontsize": "small"}
        ax.annotate(f"P {text}", (1.02, y), color=style["color"], **options)


def _name_references(ax: Axes, rows: pd.DataFrame, labels: pd.Index) -> None:
    low, high = ax.get_xlim()
    side = 1 if low * high >= 1 else -1
    options = {"textcoords": "offset points", "va": "center", "ha": "left" if side > 0 else "right"}
    # A level that only some of the models take for their reference has just its hollow marker.
    always = rows["reference"].groupby(level=0).all()
    for y in labels.get_indexer(always.index[always]):
        ax.annotate("reference", (1, y), (8 * side, 0), color=GREY, fontsize="small", **options)


def _strongest(found: list[Intervals]) -> tuple[list[Intervals], list[str]]:
    best: list[str] = []
    for each in found:
        ends = each.rows.loc[~each.rows["reference"], ENDS].rename(columns={"point": "mean"})
        with np.errstate(divide="ignore"):
            ends = np.log(ends) if each.ratios else ends
        best += list(strongest(ends, max(STRONGEST // len(found), 1))[0].index)
    kept = [replace(each, rows=each.rows[each.rows.index.isin(best)]) for each in found]
    return kept, list(dict.fromkeys(best))


def _size(found: list[Intervals], labels: list[str], beside: bool) -> tuple[float, float]:
    long = found[0].what != ESTIMATE and max(map(len, labels), default=0) > LINE
    row = max(0.16 + 0.12 * len(found), 0.36 * long)
    return 6.0 + 1.2 * beside + 1.2 * long, 1.2 + len(labels) * row


def _wrapped(label: str, width: int) -> str:
    """In two lines at most. What does not fit is cut from the middle of the second."""
    if len(label) <= width:
        return literal(label)
    first, *rest = textwrap.wrap(label, width, break_on_hyphens=False) or [""]
    return "\n".join(literal(line, width + 2) for line in (first, " ".join(rest)) if line)


def _axis_label(found: Sequence[Intervals], width: int) -> str:
    whats, levels = {each.what for each in found}, {each.level for each in found}
    what = whats.pop() if len(whats) == 1 else "ratio" if found[0].ratios else ESTIMATE
    level = levels.pop() if len(levels) == 1 else None
    interval = "interval" if level is None else f"{100 * level:g}% interval"
    gap = "\n" if width < LINE and len(what) > len("odds ratio") else " "
    outcomes = outcome_line((each.outcome for each in found), width)
    return f"{literal(what)},{gap}with its {interval}{outcomes}"


def _ratio_axis(ax: Axes, rows: pd.DataFrame) -> None:
    """A log axis with plain numbers. It spans 1, the points and, within limits, the intervals."""
    points = rows["point"].clip(1 / LARGEST_RATIO, LARGEST_RATIO).fillna(1.0).to_numpy()
    ends = rows[["lower", "upper"]].fillna(1.0).to_numpy()
    low, high = points.min(initial=1.0), points.max(initial=1.0)
    least, most = min(1 / WIDEST_RATIO, low / 10), max(WIDEST_RATIO, high * 10)
    low, high = max(ends.min(initial=low), least), min(ends.max(initial=high), most)
    room = (high / low) ** 0.06 if high > low else 2.0
    ax.set_xscale("log")
    ax.set_xlim(low / room, high * room)
    ax.xaxis.set_major_locator(_RoundRatios())
    ax.xaxis.set_major_formatter(FuncFormatter(_plain))
    ax.xaxis.set_minor_locator(NullLocator())


class _RoundRatios(Locator):
    def __call__(self) -> Any:
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        size = self.axis.get_major_ticks(1)[0].label1.get_size()
        points = 72 * self.axis.axes.bbox.width / self.axis.figure.dpi
        # A digit is about 0.64 of the font's size wide.
        digits_per_log = points / (0.64 * size) / np.log(high / low)
        for ticks in _candidates(low, high):
            ticks = ticks[(ticks >= low) & (ticks <= high)]
            widths = np.array([len(_plain(tick)) for tick in ticks])
            gaps = np.diff(np.log(ticks)) * digits_per_log - (widths[1:] + widths[:-1]) / 2
            if len(ticks) <= MOST_TICKS and (gaps >= 1).all():
                break
        return ticks


def _candidates(low: float, high: float) -> Iterator[Array]:
    """Sets of ticks from dense to sparse. Each has 1, if that is in the range."""
    if high < 4 * low:
        for bins in range(MOST_TICKS, 1, -1):
            yield MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)
    powers = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    if high < 12 * low:
        yield np.outer(10**powers, [1, 1.5, 2, 3, 5, 7]).ravel()
    for steps in ([1, 2, 5], [1, 3]):
        yield np.outer(10**powers, steps).ravel()
    for stride in range(1, len(powers) + 1):
        yield 10 ** powers[powers % stride == 0]


def _plain(value: float, _: Any = None) -> str:
    if not 1e-7 < value < 1e7:
        return f"{value:g}"
    return np.format_float_positional(value, 12, fractional=False, trim="-")
