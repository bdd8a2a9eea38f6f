"""Average changes in probability when raw columns are changed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass import _checks
from bayes_linclass.data import frames
from bayes_linclass.data.design import Design
from bayes_linclass.data.new_rows import new_rows
from bayes_linclass.inference.base import AVERAGING_DRAWS, Inference, number_of
from bayes_linclass.solvers.rows import Array, Rows, spread_positions

MOST_ROWS = 5_000
# Rows times draws times columns that are worked through when the user names no rows.
EFFORT = 1e9
STEP = 1e-6


class Change(NamedTuple):
    """From `before` (None: as observed) to `after`, per `unit`."""

    name: str
    before: Any
    after: Any
    unit: Any = 1.0


class Averager:
    """The (K, S) mean probability over a set of rows, with some columns set to other values."""

    def __init__(self, inference: Inference, rows: pd.DataFrame, weights: Array) -> None:
        if rows.empty:
            raise ValueError("There are no rows and columns to average over.")
        draws = inference.representatives()
        self.inference, self.rows, self.weights = inference, rows, weights / weights.sum()
        self.probabilities = inference.probabilities_at(draws)
        self.width = number_of(draws) * inference.width

    def encoded(self, settings: Mapping[str, Any]) -> Rows:
        changed = self.rows.copy(deep=False)
        for name, value in settings.items():
            changed[name] = value
        return new_rows(self.inference.schema.encoder, changed, "the model").in_memory("An effect")

    def __call__(self, settings: Mapping[str, Any]) -> Array:
        rows = replace(self.encoded(settings), weights=self.weights)
        return rows.sum(lambda block: (self.probabilities(block) @ block.weights,), self.width)[0]


def training_rows(inference: Inference, design: Design) -> tuple[pd.DataFrame, Array]:
    rows = design.rows.in_memory("Averaging over the training rows")
    each = AVERAGING_DRAWS * inference.width * max(rows.features.shape[1], 1)
    positions = spread_positions(rows.n_rows, int(np.clip(EFFORT / each, 200, MOST_ROWS)))
    return design.raw_rows(positions), rows.frequencies[positions]


def given_rows(inference: Inference, data: Any) -> tuple[pd.DataFrame, Array]:
    encoder = inference.schema.encoder
    new_rows(encoder, data, "the model").in_memory("An effect")
    frame = frames.as_frame(data)
    if frame is None or not encoder.named:
        values = data.toarray() if sparse.issparse(data) else data
        frame = pd.DataFrame(values).set_axis(encoder.columns, axis=1)
    return frame, np.ones(len(frame))


def marginal_effects(
    inference: Inference, rows: pd.DataFrame, weights: Array, level: float
) -> pd.DataFrame:
    columns = inference.schema.encoder.columns
    if not columns:
        return _summarised(inference, {}, len(rows), level)
    average, effects = Averager(inference, rows, weights), {}
    observed = average({})
    for column in columns:
        for change in _changes(average, column):
            before = observed if change.before is None else average({column: change.before})
            effects[column, change.name] = (average({column: change.after}) - before) / change.unit
    return _summarised(inference, effects, len(rows), level)


def contrast(
    inference: Inference,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    rows: pd.DataFrame,
    weights: Array,
    level: float,
) -> pd.DataFrame:
    columns = inference.schema.encoder.columns
    for settings in (first, second):
        if not isinstance(settings, Mapping):
            raise TypeError("Each side of a contrast maps columns to values, such as {'age': 30}.")
        for name in settings:
            if name not in columns:
                raise frames.unknown_column(name, columns)
    average = Averager(inference, rows, weights)
    changed = ", ".join(dict.fromkeys([*first, *second]))
    after, before = (_checks.listing(s.values()) or "as observed" for s in (first, second))
    effect = {(changed, f"{after} vs {before}"): average(first) - average(second)}
    return _summarised(inference, effect, len(rows), level)


def _changes(average: Averager, column: str) -> Iterator[Change]:
    levels = average.inference.schema.encoder.levels.get(column)
    if levels is not None:
        yield from (Change(f"{level} vs {levels[0]}", levels[0], level) for level in levels[1:])
        return
    values = frames.as_numbers(average.rows[column]).to_numpy()
    if average.rows[column].dtype == bool:
        yield Change("True vs False", False, True)
    elif set(np.unique(values)) == {0, 1}:
        yield Change("1 vs 0", 0, 1)
    else:
        largest = np.abs(values).max()
        # A power of two, so that adding it to a large value loses little to rounding.
        step = 2.0 ** np.round(np.log2(max(STEP * values.std(), 1e-11 * largest) or STEP))
        if _is_smooth(average, column, values, step):
            yield Change("per unit", None, values + step, step)
        else:
            low, high = np.quantile(values, [0.25, 0.75], method="nearest")
            low, high = (values.min(), values.max()) if low == high else (low, high)
            yield Change(f"{high:g} vs {low:g}", low, high)


def _is_smooth(average: Averager, column: str, values: Array, step: float) -> bool:
    """False for terms such as I(age > 40), which are flat or jump, and so have no useful slope."""
    if average.inference.schema.formula is None:
        return True
    try:
        encoded = [average.encoded({column: values + k * step}) for k in (0, 1, 16)]
    except ValueError:
        # The step has left a transform's domain, or made a new level.
        return False
    here, near, far = (
        rows.features if rows.offset is None else np.column_stack([rows.features, rows.offset])
        for rows in encoded
    )
    short, long = np.abs(near - here).sum(axis=0), np.abs(far - here).sum(axis=0)
    return bool(long.any() and (short <= long / 8).all())


def _summarised(
    inference: Inference, effects: dict[tuple[str, str], Array], n_rows: int, level: float
) -> pd.DataFrame:
    schema, tails, records = inference.schema, _checks.tails(level), []
    for key, by_class in effects.items():
        for k in schema.reported_classes:
            draws = by_class[k]
            figures = draws.mean(), draws.std(), *np.quantile(draws, tails)
            records.append((*key, _checks.plain(schema.classes[k]), *figures))
    columns = ["column", "change", "class", "mean", "sd", "lower", "upper"]
    table = pd.DataFrame(records, columns=columns).set_index("column")
    table.attrs["rows"] = n_rows
    return table.rename_axis(columns=f"over {_checks.counted(n_rows, 'row')}")
