"""The sets of rows that `by=` names, for an effect within each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import all_as_written, listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import as_seen, merged
from bayes_linclass.data.tables.matrices import MatrixEncoder, some_columns
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.workflow.effects.averaging import Population
from bayes_linclass.workflow.effects.strata import AS_LEVELS, QUANTILE_GROUPS, is_measurement
from bayes_linclass.workflow.prediction.other_table import outcomes_in

MISSING = "(missing)"


class Subgroups(NamedTuple):
    """Each set has a label for each of `columns`, and its rows' positions.

    It has a total of `weights`, and a size in rows or their repeats, which `tallies` splits by
    class if the labels are known.
    """

    columns: list[str]
    labels: list[tuple[Any, ...]]
    positions: list[Array]
    weights: Array
    sizes: Array
    tallies: Array | None = None

    def counting(self, by_class: Array) -> "Subgroups":
        """From the (K, n) counts of the rows."""
        tallies = np.column_stack([by_class[:, own].sum(axis=1) for own in self.positions])
        return self._replace(sizes=tallies.sum(axis=0).round(6), tallies=tallies.round(6))


def of_training_rows(design: Design, by: Any) -> Subgroups:
    encoder, rows = design.schema.encoder, design.rows.in_memory("by")
    others = design.others
    known = [*encoder.columns, *([] if others is None else others.frame.columns)]

    def column(name: str) -> pd.Series:
        if name not in known:
            cure = " To split by another column, pass a table that has it as X." * encoder.named
            raise ValueError(f"{frames.unknown_column(name, dict.fromkeys(known))}{cure}")
        if others is not None and name not in encoder.columns:
            return frames.select(others.every_row(name), [name])[name]
        if not isinstance(encoder, MatrixEncoder):
            return design.raw_rows(np.arange(rows.n_rows))[name]
        values = some_columns(rows, encoder.columns, [name])[name]
        was_boolean = design.source is not None and design.source[name].dtype.kind == "b"
        return values.astype(bool) if was_boolean else values

    found = _split(design.schema, by, known, column, rows.frequencies)
    return found.counting(_by_class(design.schema, rows.target) * design.trials())


def of_given_rows(schema: Schema, by: Any, given: Population | Rows) -> Subgroups:
    if isinstance(given, Rows):
        rows, known = given, schema.encoder.columns
        return _split(schema, by, known, lambda n: some_columns(rows, known, [n])[n], rows.weights)
    frame = given.rows
    found = _split(schema, by, list(frame), lambda n: frames.select(frame, [n])[n], given.weights)
    origins = np.arange(len(frame)) if given.origins is None else given.origins
    shares = 1 / np.bincount(origins)[origins]
    found = found._replace(sizes=np.array([shares[own].sum() for own in found.positions]).round())
    if np.array_equal(given.weights, shares):
        # Rows to average over need no labels, so any that cannot be read are left uncounted.
        with suppress(ValueError):
            target, kept = outcomes_in(schema, frame)
            counts = np.zeros((len(schema.classes), len(frame)))
            counts[:, kept] = _by_class(schema, target)
            found = found.counting(counts * shares)
    return found


def _by_class(schema: Schema, target: Array) -> Array:
    return target.T if target.ndim == 2 else np.arange(len(schema.classes))[:, None] == target


def point_out_shared_effects(fit: BayesianFit, changed: Sequence[str], by: Sequence[str]) -> None:
    """Subgroups whose effects agree because the model makes them agree read as a finding."""
    if not changed or getattr(getattr(fit, "moments", None), "form", "shared") == "per_class":
        # With a covariance for each class, every column interacts with every other.
        return
    varying = {name for each in _interacting(fit.schema) if each & set(changed) for name in each}
    if fixed := [name for name in by if name not in varying and [name] != list(changed)]:
        what = f"the effect of {listing(changed)}" if len(changed) == 1 else "these effects"
        warn(
            f"No term of the model lets {what} vary with {listing(fixed)}. The subgroups differ "
            "only through their risks and their other columns, so their agreement is no finding. "
            f"To ask whether an effect differs, add an interaction, as in x * {fixed[0]}.",
            DataWarning,
        )


def _interacting(schema: Schema) -> list[set[str]]:
    """Sets of raw columns whose effects vary with one another; for a curve, with itself."""
    formula = schema.formula
    if formula is None:
        return []
    slopes = [term + group.grouping for group in formula.groups for term in group.terms]
    terms = [set(formula.columns_in(term)) for term in formula.with_smooths + slopes]
    curved = [f for f in formula.computed_factors if formula.column_of(f) is None]
    curved += [factor for smooth in formula.smooths for factor in smooth.inputs]
    return [each for each in terms if len(each) > 1] + [
        set(formula.columns_in([f])) for f in curved
    ]


def _split(
    schema: Schema, by: Any, known: list[str], column: Callable[[str], pd.Series], weights: Any
) -> Subgroups:
    asked = list(by) if isinstance(by, list | tuple) else [by]
    if not asked or not all(isinstance(name, str) for name in asked):
        raise TypeError(f"by must be a column's name or a list of names, not {by!r}.")
    kept, splits = np.flatnonzero(weights), {}
    for name in asked:
        declared = None if name in known else AS_LEVELS.fullmatch(name)
        name = declared[2] if declared else name
        values = column(name).iloc[kept]
        by_level = declared or not _is_measured(schema, values)
        splits[name] = _by_level(values) if by_level else _by_quartile(values, weights[kept])
    codes, levels = zip(*splits.values(), strict=True)
    cells, cell = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    _limits.require(len(cells), _limits.LEVELS, "sets of rows in by", "Split by fewer levels.")
    labels = [tuple(own[code] for own, code in zip(levels, each, strict=True)) for each in cells]
    ordered = kept[np.argsort(cell.ravel(), kind="stable")]
    ends = np.bincount(cell.ravel()).cumsum()
    totals = np.bincount(cell.ravel(), weights[kept])
    return Subgroups(
        list(splits), labels, np.split(ordered, ends[:-1]), totals, np.diff(ends, prepend=0)
    )


def _is_measured(schema: Schema, values: pd.Series) -> bool:
    groupings = {name for factor in schema.groups for name in factor.columns}
    if values.name in groupings or values.name in schema.encoder.levels:
        return False
    if not frames.is_numeric(values):
        return False
    in_terms = values.name in schema.columns_in_terms
    return values.nunique() > QUANTILE_GROUPS if in_terms else is_measurement(values)


def _by_level(values: pd.Series) -> tuple[Array, list[Any]]:
    """Rows with no value make a set of their own, the last."""
    frame, name = values.to_frame(), [str(values.name)]
    rows, labels = group_labels.labels_in(frame, name)
    levels = merged(group_labels.sorted_levels(frame, name))
    places = frames.places_among(list(map(as_seen, labels)), map(as_seen, levels))[0]
    return np.append(places, len(levels))[rows], [*all_as_written(levels), MISSING]


def _by_quartile(values: pd.Series, weights: Array) -> tuple[Array, list[Any]]:
    numbers = frames.as_numbers(values).to_numpy()
    seen = ~np.isnan(numbers)
    marks = np.arange(1, QUANTILE_GROUPS) / QUANTILE_GROUPS
    edges = np.unique(
        np.quantile(numbers[seen], marks, weights=weights[seen], method="inverted_cdf")
    )
    codes = np.where(seen, np.searchsorted(edges, numbers), len(edges) + 1)
    ranges = pd.Series(numbers[seen]).groupby(codes[seen]).agg(["min", "max"])
    labels: list[Any] = [MISSING] * (len(edges) + 2)
    for code, low, high in ranges.itertuples():
        labels[code] = f"{low:.10g}" if low == high else f"{_short(low)} to {_short(high)}"
    return codes, labels


def _short(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.6g}"
