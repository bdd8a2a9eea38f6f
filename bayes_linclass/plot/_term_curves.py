"""The curves of a model's smooths, splines and polynomials, on the scale of its predictor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linclass import _checks
from bayes_linclass._warnings import quietly
from bayes_linclass.data.columns.curved_terms import curved_columns
from bayes_linclass.data.columns.curves import levels_of, settings_beside, value_text
from bayes_linclass.data.design import Design
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import level_codes
from bayes_linclass.fits.curves import asked_curve, figures_of, usual_values
from bayes_linclass.numerics.rows import Array, spread_positions
from bayes_linclass.plot._series import by_name, joined
from bayes_linclass.plot._style import (
    GREY,
    axes_for,
    dashed,
    grid_of,
    legend,
    literal,
    outcome_line,
    padded,
    plain_ticks,
)
from bayes_linclass.plot._surfaces import draw_surface

STEPS, BINS = 120, 40
MOST_ROWS = 100_000
# With more curves than these on one pair of axes, bands and then a legend would hide them.
MOST_BANDS, MOST_NAMED = 4, 8
# The share of the height that the data's spread takes, beneath the curves.
STRIP = 0.12


@dataclass(frozen=True, eq=False)
class Source:
    """A fit, with its training rows if they are at hand."""

    fit: Any
    design: Design | None

    def seen(self, columns: Sequence[str], where: dict[str, Any]) -> tuple[Array, Array] | None:
        """The (n, columns) values and the weights of the rows that have these levels."""
        if self.design is None or self.design.partitioned:
            return None
        chosen = spread_positions(self.design.rows.n_rows, MOST_ROWS)
        rows, kept = self.design.raw_rows(chosen), np.ones(len(chosen), bool)
        for name, value in where.items():
            if levels := self.fit.schema.encoder.levels.get(name):
                kept &= level_codes(rows[name], levels) == levels.index(value)
            else:
                kept &= frames.as_numbers(rows[name]).to_numpy() == value
        values = np.column_stack([frames.as_numbers(rows[name]) for name in columns])
        return values[kept], self.design.rows.in_memory("A figure").frequencies[chosen][kept]

    def span(self, column: str) -> tuple[float, float]:
        found = self.seen([column], {})
        values = usual_values(self.fit, column)[0] if found is None else found[0]
        return float(np.min(values)), float(np.max(values))


def curves(
    models: Any, columns: str | Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None
) -> Any:
    """A panel for each curved column of a logistic model, or of `{name: model}`, with its band.

    A curve is that of `model.curve`: the log odds against the column's median. The training rows'
    histogram lies beneath it. Without those rows, it runs from the 5th to the 95th percentile. A
    surface is drawn as contours. Returns an array of axes.

    Parameters
    ----------
    columns : the numeric columns to draw; by default those in `s`, `bs`, `cr`, `cc` or `poly`.
    ax : as many axes as there are panels, or more.
    """
    _checks.tails(level)
    sources = {}
    for name, model in by_name(models).items():
        if not hasattr(model, "curve"):
            raise TypeError(f"A {type(model).__name__} has no curves. Give a logistic model.")
        sources[name] = Source(model._fit, model._design)
    found = panels_of(sources, [columns] if isinstance(columns, str) else columns, level)
    if not found:
        raise ValueError(
            "The model has no curved term. Add one, such as s(x), or name the columns to draw."
        )
    axes = np.ravel(grid_of(len(found), 3, (3.9, 3.2)) if ax is None else ax)
    if len(axes) < len(found):
        raise ValueError(f"There are {len(found)} panels to draw and {len(axes)} axes.")
    for draw, panel in zip(found, axes, strict=False):
        draw(axes_for(panel))
    for panel in axes[len(found) :]:
        panel.set_axis_off()
    return axes


def panels_of(sources: dict[Any, Source], columns: Sequence[str] | None, level: float) -> list[Any]:
    """For each panel, a function that draws it on given axes."""
    lines, surfaces = dict[str, dict[Any, Source]](), list[Any]()
    for name, source in sources.items():
        schema = source.fit.schema
        pairs = [] if columns is not None else list(_surfaces(schema))
        surfaces += [each for pair in pairs for each in _of_a_surface(name, source, pair)]
        for column in curved_columns(schema) if columns is None else columns:
            if not any(column in pair for pair in pairs):
                lines.setdefault(column, {})
    for column, own in lines.items():
        own |= {n: s for n, s in sources.items() if column in s.fit.schema.columns_in_terms}
    return [
        partial(_draw, column, own or sources, level) for column, own in lines.items()
    ] + surfaces


def _surfaces(schema: Any) -> Iterator[list[str]]:
    pairs = (b.term.inputs for b in schema.smooths if len(b.term.inputs) == 2)
    for pair in dict.fromkeys(tuple(schema.by_formula.formula.columns_in(each)) for each in pairs):
        if len(pair) == 2 and set(pair) <= set(curved_columns(schema)):
            yield list(pair)


def _of_a_surface(name: Any, source: Source, pair: list[str]) -> Iterator[Any]:
    schema = source.fit.schema
    held, splits = settings_beside(schema, pair, {})
    spans = [source.span(column) for column in pair]
    for levels, k in product(product(*splits.values()), range(schema.n_sets)):
        where = dict(zip(splits, levels, strict=True))
        title = joined(
            _name_text(name), _settings_text(where | held), _class_text(schema, k), by=", "
        )
        about = {"title": title, "scale": _scale_text(source.fit)}
        seen = source.seen(pair, where)
        yield partial(
            draw_surface, source.fit, dict(zip(pair, spans, strict=True)), where, k, seen, **about
        )


def _draw(column: str, sources: dict[Any, Source], level: float, ax: Axes) -> None:
    first = next(iter(sources.values()))
    # Models that share a panel share a reference.
    reference = asked_curve(first.fit, column, None, None, None).reference
    if levels_of(first.fit.schema, column) is not None:
        raise ValueError(f"{column!r} has levels, and so no curve. Use plot.coefficients.")
    series = [each for pair in sources.items() for each in _series(*pair, column, reference, level)]
    for k, (label, table) in enumerate(series):
        style = dashed(k) | {"label": literal(label, 40) if len(series) <= MOST_NAMED else ""}
        ax.plot(table.index, table["mean"], **style)
        if len(series) <= MOST_BANDS:
            band = table.index, table["lower"], table["upper"]
            ax.fill_between(*band, color=style["color"], alpha=0.2, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    seen = first.seen([column], {})
    low, high = _limits([table for _, table in series], seen, len(series) <= MOST_BANDS)
    ax.set_ylim(low - (high - low) * STRIP / (1 - STRIP) * (seen is not None), high)
    if seen is not None:
        _spread(ax, seen[0][:, 0], seen[1])
    held = settings_beside(first.fit.schema, [column], {})[0]
    outcomes = outcome_line((each.fit.schema.outcome for each in sources.values()), 30)
    scale = f"{_scale_text(first.fit)} against {value_text(reference)}"
    ax.set(
        xlabel=literal(joined(column, _settings_text(held), by=", at "), 44),
        ylabel=scale + outcomes,
    )
    plain_ticks(ax)
    legend(ax)


def _series(
    name: Any, source: Source, column: str, reference: float, level: float
) -> Iterator[tuple[str, pd.DataFrame]]:
    """A labelled table for each class and level. A level's curve stops where its rows do."""
    fit, values = source.fit, np.union1d(np.linspace(*source.span(column), STEPS), reference)
    with quietly():
        curve = asked_curve(fit, column, values, reference, None)
    figures, points = figures_of(fit, curve.sums, level), curve.points.drop(columns=column)
    for first in range(0, len(figures), len(values)):
        k, place = divmod(first, len(points))
        where = {split: _checks.plain(levels.iloc[place]) for split, levels in points.items()}
        table = figures[first : first + len(values)].set_axis(values)
        if where and (seen := source.seen([column], where)) is not None:
            table = table.loc[seen[0].min(initial=np.inf) : seen[0].max(initial=-np.inf)]
        texts = _name_text(name), _settings_text(where), _class_text(fit.schema, k)
        yield joined(*texts, by=", "), table


def _limits(tables: list[pd.DataFrame], seen: Any, with_bands: bool) -> tuple[float, float]:
    """Room for every curve, and for its band where the rows are. Far out a band is vast."""
    every = pd.concat(tables)
    low, high = (-np.inf, np.inf) if seen is None else np.quantile(seen[0], [0.01, 0.99])
    inside = every[(low <= every.index) & (every.index <= high) & with_bands]
    values = np.concatenate([[0.0], every["mean"], inside["lower"], inside["upper"]])
    return padded(values[np.isfinite(values)], 0.12)


def _spread(ax: Axes, values: Array, weights: Array) -> None:
    """Bars and not a mark for each row, since a report is passed on."""
    distinct, bins = np.unique(values), np.histogram_bin_edges(values, BINS)
    if len(distinct) > 1 and np.ptp(distinct) <= 2 * BINS * (step := np.diff(distinct).min()):
        # Whole numbers would otherwise fall two to some bars and one to others.
        bins = np.arange(distinct[0] - step / 2, distinct[-1] + step, step)
    heights = np.histogram(values, bins, weights=weights)[0]
    heights = np.where(heights > 0, np.maximum(heights / heights.max(), 0.06), 0.0) * STRIP * 0.9
    style = {"fill": True, "color": GREY, "alpha": 0.5, "linewidth": 0}
    ax.stairs(heights, bins, transform=ax.get_xaxis_transform(), **style)


def _name_text(name: Any) -> str:
    return "" if name is None else str(name)


def _settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in settings.items())


def _class_text(schema: Any, k: int) -> str:
    names = schema.contrast_names
    return f"{names[k + 1]} vs {names[0]}" if schema.n_sets > 1 else ""


def _scale_text(fit: Any) -> str:
    return "log odds" if fit.link == "logit" else f"{fit.link} scale"
