"""A curve: how a regression's predictor changes along one raw column, through any transform."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.laws import Combinations
from bayes_linclass.numerics.rows import Array

MOST_CURVES, MOST_CELLS = 2_000, 50_000_000


@dataclass(frozen=True, eq=False)
class Curve:
    """`points` has a row for each value of the `column`, at each level of those it interacts with.

    The numbers that it interacts with are `held`. `sums` give the change from the `reference`, for
    all of the points in one class and then in the next.
    """

    column: str
    reference: Any
    points: pd.DataFrame
    held: dict[str, Any]
    sums: Combinations

    @property
    def labels(self) -> list[str]:
        return contrast_labels(self.points.set_index(self.column), self.reference, self.held)


def curve_of(
    schema: Schema,
    column: str,
    at: Sequence[Any],
    reference: Any,
    holding: Mapping[str, Any] | None = None,
) -> Curve:
    held, splits = settings_beside(schema, [column], holding or {})
    points = pd.DataFrame(product(*splits.values(), at), columns=[*splits, column])
    points = points[[column, *splits]]
    sums = differences(schema, points, {column: reference}, {**(holding or {}), **held})
    return Curve(column, reference, points, held, sums)


def settings_beside(
    schema: Schema, columns: Sequence[str], holding: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Of the columns that interact with these: each number's value, and each factor's levels."""
    formula = None if schema.by_formula is None else schema.by_formula.formula
    sets = [] if formula is None else map(formula.columns_in, formula.with_smooths)
    partners = {name: None for own in sets if {*own} & {*columns} for name in own}
    held, splits = {}, {}
    for name in (name for name in partners if name not in columns):
        if name not in holding and (levels := levels_of(schema, name)) is not None:
            splits[name] = levels
        else:
            held[name] = holding.get(name, typical(schema, name))
    cure = "Hold some of the columns that it interacts with at one level."
    _limits.require(prod(map(len, splits.values())), MOST_CURVES, "curves", cure)
    return held, splits


def differences(
    schema: Schema, points: pd.DataFrame, reference: Mapping[str, Any], held: Mapping[str, Any]
) -> Combinations:
    """In each predictor: at the points, less at the same points with the `reference` put in."""
    if schema.by_formula is None:
        ((name, base),) = reference.items()
        places = np.array([schema.encoder.columns.index(name)])
        moves = frames.as_numbers(points[name]).to_numpy()[:, None] - base
        return _by_class(schema, places, moves, np.zeros(len(moves)))
    encoder, size = schema.by_formula, len(points)
    cells = size * len(encoder.names) * schema.n_sets**2
    _limits.require(cells, MOST_CELLS, "numbers for a curve", "Ask for fewer values.")
    rows = {name: [held.get(name, typical(schema, name))] * size for name in encoder.columns}
    rows |= points.to_dict("list")
    bases = rows | {name: [value] * size for name, value in reference.items()}
    frame = pd.DataFrame({name: rows[name] + bases[name] for name in rows})
    with turn_with(frame, encoder.formula):
        encoded = encoder.encode(frame, "model")
    with np.errstate(invalid="ignore"):
        moves = np.subtract(*np.split(encoded.dense(), 2))
    if not np.isfinite(moves).all():
        raise ValueError(
            f"The formula's transform is not defined at some of those values of "
            f"{listing(reference)}. Choose others."
        )
    offsets = (
        np.zeros(size) if encoded.offset is None else np.subtract(*np.split(encoded.offset, 2))
    )
    # One place at least, so that there is a sum even where nothing moves.
    places = np.flatnonzero(moves.any(axis=0)) if moves.any() else np.zeros(1, np.intp)
    return _by_class(schema, places, moves[:, places], offsets)


def _by_class(schema: Schema, places: Array, moves: Array, offsets: Array) -> Combinations:
    count = len(schema.coefficient_names)
    each = count // schema.n_sets
    places = np.arange(0, count, each)[:, None] + each - len(schema.encoder.names) + places
    factors = np.kron(np.eye(schema.n_sets), moves)
    return Combinations(places.ravel(), factors, np.tile(offsets, schema.n_sets))


def levels_of(schema: Schema, name: str) -> list[Any] | None:
    """Those of a category, or of a number that stands for one. None for a measurement."""
    encoder = schema.by_formula
    if encoder is not None and name in encoder.levels:
        return encoder.levels[name]
    for basis in schema.smooths:
        if encoder is not None and encoder.formula.aliases.get(basis.term.by or "") == name:
            return basis.levels
    if encoder is not None and name in (encoder.boolean_columns or ()):
        return [False, True]
    return [0, 1] if name in (schema.switches or ()) else None


def typical(schema: Schema, name: str) -> Any:
    """Its first level or its median. Where neither is known, no curve but its own depends on it."""
    if (levels := levels_of(schema, name)) is not None:
        return levels[0]
    return (schema.percentiles or {}).get(name, [0.0] * 5)[2]


def contrast_labels(table: pd.DataFrame, reference: Any, held: Mapping[str, Any]) -> list[str]:
    """Such as "age: 50 vs 40, sex = f", for a table whose index and columns hold those values."""
    labels = []
    for value, *levels in table.itertuples():
        settings = [*zip(table.columns, levels, strict=True), *held.items()]
        within = "".join(f", {name} = {value_text(level)}" for name, level in settings)
        labels.append(f"{table.index.name}: {value_text(value)} vs {value_text(reference)}{within}")
    return labels


def value_text(value: Any) -> str:
    if isinstance(value, float):
        # Every digit of a whole number counts: it may be a year or an identifier.
        return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.6g}"
    return str(value)
