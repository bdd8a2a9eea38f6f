"""The rows that a probability curve predicts: one column varied, one split, and the rest held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing, plain, suggestion
from bayes_linclass.data.columns.group_scenarios import (
    named_groupings,
    require_whole_groups,
    with_known_levels,
)
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import level_codes, merged, respellings
from bayes_linclass.plot._data import classifier_of

STEPS = 200
MOST_CURVES, MOST_LEVELS = 8, 40
# A number with more values than this is split at its quartiles.
FEW_VALUES = 6


@dataclass(frozen=True, eq=False)
class Scenarios:
    """`column` takes the `values`, for each of the `splits` of `by`: without it, just None.

    `chosen` are those of the `held` columns that the user set.
    """

    column: str
    values: Sequence[Any]
    discrete: bool
    by: str | None
    splits: list[Any]
    held: dict[str, Any]
    chosen: list[str]

    def rows(self, columns: pd.Index) -> pd.DataFrame:
        """All of the values for the first split, then for the second, and so on."""
        varied = {self.column: list(self.values) * len(self.splits)}
        if self.by is not None:
            varied[self.by] = [split for split in self.splits for _ in self.values]
        return pd.DataFrame(self.held | varied)[columns]

    def named(self, schema: Schema) -> list[GroupFactor]:
        """The groupings of which each point is for one level. The others are averaged over."""
        given = [self.column, *self.chosen, *([] if self.by is None else [self.by])]
        cure = "Set that with at, or pass only the rows of the groups to average over as X."
        require_whole_groups(schema, given, cure)
        return named_groupings(schema, given, [] if self.discrete else [self.column])


def scenarios_for(
    models: Sequence[Any], frame: pd.DataFrame, given: Any, column: Any, by: Any, at: Any
) -> Scenarios:
    """`frame` has the columns that the models read, and `given` is the user's own table."""
    if at is not None and not isinstance(at, Mapping):
        raise TypeError("at maps columns to the values to hold them at, such as {'age': 30}.")
    if frame.empty:
        raise ValueError("X has no row in which all of the model's columns are present.")
    present = list(getattr(frames.as_frame(given), "columns", frame.columns))
    column = _column_named("column", column, frame, present)
    by = None if by is None else _column_named("by", by, frame, present)
    at = {_column_named("at", name, frame, present): value for name, value in (at or {}).items()}
    if by == column:
        raise ValueError(f"{column!r} is both the column that varies and by. Split by another.")
    for name, role in ((column, "the column that varies"), (by, "the column of by")):
        if name in at:
            raise ValueError(
                f"at holds {name!r} fixed, but that is {role}. Remove it from at. To draw only "
                "some of its values, pass only those rows as X."
            )
    at = {name: _checked(models, frame[name], value) for name, value in at.items()}
    for schema in _schemas(models):
        at = with_known_levels(schema, at, ())
    rest = [name for name in frame.columns if name not in (column, by)]
    held = {name: at[name] if name in at else _typical(models, frame[name]) for name in rest}
    splits = [None] if by is None else _splits(models, _within(models, frame, by, at))
    along = _along(models, _within(models, frame, column, at))
    return Scenarios(column, *along, by, splits, held, list(at))


def _within(
    models: Sequence[Any], frame: pd.DataFrame, name: str, at: Mapping[str, Any]
) -> pd.Series:
    """A column; for the wards of (1 | site:ward), only in the rows of the site that `at` names."""
    outer = {
        other: at[other]
        for factor in _groups(models)
        for other in factor.columns
        if name in factor.columns and other in at
    }
    for other, value in outer.items():
        codes, labels = group_labels.labels_in(frame, [other])
        alike = group_labels.likeness(value)
        frame = frame[np.array([group_labels.likeness(each) == alike for each in labels])[codes]]
        if frame.empty:
            raise ValueError(f"X has no row with {other} = {value!r}, so no {name!r} to draw.")
    return frame[name]


def _column_named(role: str, name: Any, frame: pd.DataFrame, present: list[str]) -> str:
    if isinstance(name, Integral):
        if not -frame.shape[1] <= int(name) < frame.shape[1]:
            raise ValueError(
                f"{role} is position {name}, but the model's columns are at 0 to "
                f"{frame.shape[1] - 1}."
            )
        return frame.columns[name]
    if not isinstance(name, str):
        raise TypeError(f"{role} takes the name or the position of one column, not {name!r}.")
    if name in frame.columns:
        return name
    if name not in present:
        raise frames.unknown_column(name, present)
    raise ValueError(
        f"{role} names {name!r}, which the model does not use, so it cannot change the "
        f"probability. Choose among {listing(frame.columns, 12)}, or refit with it."
    )


def _along(models: Sequence[Any], column: pd.Series) -> tuple[Any, bool]:
    # In y ~ year + (1 | year), the curve along year is the trend.
    levels = None if _has_a_slope(models, column) else _levels(models, column)
    if levels is None:
        values = frames.as_numbers(column)
        if not np.isfinite(values).all():
            raise ValueError(f"Column {column.name!r} holds infinite values. Remove those rows.")
        return np.linspace(values.min(), values.max(), STEPS), False
    if len(levels) <= MOST_LEVELS:
        return levels, True
    if frames.is_numeric(column) and not _is_grouping(models, column):
        return sorted(levels), False
    raise _too_many(models, column, levels, MOST_LEVELS)


def _splits(models: Sequence[Any], column: pd.Series) -> list[Any]:
    levels = _levels(models, column)
    if levels is None:
        values = frames.as_numbers(column).to_numpy()
        if len(distinct := np.unique(values)) > FEW_VALUES:
            distinct = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
        if len(distinct) == 1:
            # Where most rows share one value, so do the quartiles.
            distinct = np.unique([*distinct, values.min(), values.max()])
        return distinct.tolist()
    if len(levels) > MOST_CURVES:
        raise _too_many(models, column, levels, MOST_CURVES)
    return levels


def _too_many(models: Sequence[Any], column: pd.Series, levels: list[Any], most: int) -> ValueError:
    grouping = _is_grouping(models, column)
    return ValueError(
        f"{column.name!r} has {len(levels):,} levels in X, and at most {most} can be told apart. "
        f"Pass only the rows of those you want, such as X[X[{column.name!r}].isin({levels[:2]!r})]"
        + (", or see all of the groups with plot.group_effects." if grouping else ".")
    )


def _levels(models: Sequence[Any], column: pd.Series) -> list[Any] | None:
    """Those in the rows, in the model's order. None for a measurement."""
    if _is_grouping(models, column):
        labels = group_labels.blanks_as_missing(column.to_frame(), [column.name])
        return merged(group_labels.sorted_levels(labels, [column.name]))
    for schema in _schemas(models):
        if (known := schema.encoder.levels.get(column.name)) is not None:
            return [known[j] for j in np.unique(level_codes(column, known))]
    if not frames.is_numeric(column):
        return frames.levels_of(column)
    if frames.is_boolean(column):
        return [False, True]
    switch = any(column.name in (schema.switches or ()) for schema in _schemas(models))
    values = set(frames.as_numbers(column).unique())
    return [0, 1] if values == {0, 1} or (switch and values < {0, 1}) else None


def _checked(models: Sequence[Any], column: pd.Series, value: Any) -> Any:
    name, value = column.name, plain(value)
    if np.ndim(value) or isinstance(value, set | Mapping):
        raise ValueError(f"at takes one value for {name!r}. For curves at several, use by.")
    known = [each.encoder.levels[name] for each in _schemas(models) if name in each.encoder.levels]
    if not known and _is_grouping(models, column):
        # It is checked together with the other columns of its grouping.
        return value
    value = respellings([value], known[0]).get(value, value) if known else value
    if not known and (frames.is_boolean(column) or not frames.is_numeric(column)):
        known = [_levels(models, column) or []]
    for levels in known:
        if value not in levels:
            hint = suggestion(value, levels) if all(isinstance(v, str) for v in levels) else ""
            raise ValueError(
                f"at holds {name!r} at {value!r}, which is not one of its levels.{hint} Choose "
                f"among {listing(levels, 12)}."
            )
    if known:
        return known[0][known[0].index(value)]
    if not (isinstance(value, Real) and np.isfinite(float(value))):
        raise ValueError(f"{name!r} holds numbers, so at needs a finite one for it, not {value!r}.")
    return value


def _typical(models: Sequence[Any], column: pd.Series) -> Any:
    declared = any(column.name in schema.encoder.levels for schema in _schemas(models))
    if frames.is_numeric(column) and not declared and column.nunique() > 2:
        return plain(np.quantile(frames.as_numbers(column), 0.5, method="lower"))
    return plain(column.mode().iloc[0])


def _schemas(models: Sequence[Any]) -> list[Schema]:
    """A pipeline's classifier knows the columns that it is handed, which are not the user's."""
    alone = (model for model in models if len(getattr(model, "steps", ())) < 2)
    return [classifier_of(model)._schema for model in alone]


def _groups(models: Sequence[Any]) -> list[GroupFactor]:
    return [factor for model in models for factor in classifier_of(model)._schema.groups]


def _is_grouping(models: Sequence[Any], column: pd.Series) -> bool:
    return any(column.name in factor.columns for factor in _groups(models))


def _has_a_slope(models: Sequence[Any], column: pd.Series) -> bool:
    """Whether a grouping column is also a number of more than two values in some term."""
    name = column.name
    numeric = (
        name in s.columns_in_terms and name not in s.encoder.levels for s in _schemas(models)
    )
    return _is_grouping(models, column) and any(numeric) and column.nunique() > 2
