"""Combinations of an interaction's levels that no training row has."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import counted, plain
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.functions import columns_of
from bayes_linclass.data.formulas.matrix import factor_values
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array, spread_positions

# Most interactions are full within this many rows, and the others need not be read.
TRIAL_ROWS = 2_000
MOST_CELLS = 4 * _limits.COEFFICIENTS
MOST_NAMED = 3


@dataclass(frozen=True)
class EmptyCells:
    """Of one interaction. Cells are numbered as in an array with an axis for each factor."""

    factors: list[str]
    levels: list[list[Any]]
    cells: list[int]


class _FactorValues:
    """The factors of a formula on some rows, each computed when it is first asked for."""

    def __init__(self, encoder: FormulaEncoder, frame: pd.DataFrame) -> None:
        self.encoder, self.frame, self.distinct = encoder, frame, cache(self._distinct)

    def _distinct(self, factor: str) -> tuple[Array, list[Any]] | None:
        """Each row's code, and the values that they stand for. None for several columns."""
        formula = self.encoder.formula
        columns = self.encoder.read(frames.select(self.frame, formula.columns_in([factor])))
        values = columns.get(factor)
        if not isinstance(values, pd.Categorical):
            state = deepcopy(self.encoder.state)
            values, *more = columns_of(
                factor_values(formula, factor, columns, state, len(self.frame))
            )
            if more:
                return None
        codes, seen = pd.factorize(values, use_na_sentinel=False)
        return codes, list(map(plain, seen))

    def levels(self, factor: str) -> list[Any] | None:
        """Those of a category, or the values of a number that has at most two."""
        if factor in self.encoder.categories:
            return self.encoder.categories[factor]
        found = self.distinct(factor)
        return sorted(found[1]) if found is not None and len(found[1]) <= 2 else None

    def filled(self, factors: Sequence[str], levels: Sequence[list[Any]]) -> Array:
        """The cells that the rows are in. A row with another value is in none."""
        cells, inside = np.zeros(len(self.frame), np.int64), np.ones(len(self.frame), bool)
        for factor, own in zip(factors, levels, strict=True):
            codes, seen = self.distinct(factor) or (np.zeros_like(cells), [None])
            places = frames.places_among(seen, own)[0][codes]
            cells, inside = cells * len(own) + places, inside & (places >= 0)
        return pd.unique(cells[inside])

    def empty(self, factors: Sequence[str]) -> EmptyCells | None:
        """Among those of the factors that have levels."""
        levels = {f: own for f in factors if (own := self.levels(f)) is not None}
        size = prod(map(len, levels.values()))
        if len(levels) < 2 or size > MOST_CELLS:
            return None
        axes = list(levels), list(levels.values())
        return EmptyCells(*axes, np.setdiff1d(np.arange(size), self.filled(*axes)).tolist())


def empty_cells(
    encoder: Any, frame: pd.DataFrame | None, earlier: tuple[EmptyCells, ...] | None
) -> tuple[EmptyCells, ...]:
    """A later batch of rows can only fill the `earlier` ones. Those of a first are pointed out."""
    encoder = getattr(encoder, "population", encoder)
    if frame is None or not isinstance(encoder, FormulaEncoder):
        return ()
    if earlier is not None:
        found = [
            replace(each, cells=np.setdiff1d(each.cells, filled).tolist())
            for each, filled in _filled(encoder, earlier, frame)
        ]
        return tuple(each for each in found if each.cells)
    found = list({frozenset(each.factors): each for each in _search(encoder, frame)}.values())
    if found:
        warn(
            f"An interaction has no rows in {_described(encoder, found)}. The data says nothing of "
            "such a cell, so neither do the coefficients, effects and predictions that involve it. "
            "Merge levels, or leave the interaction out.",
            DataWarning,
        )
    return tuple(found)


def _search(encoder: FormulaEncoder, frame: pd.DataFrame) -> Iterator[EmptyCells]:
    terms = encoder.formula.variable_terms
    if max(map(len, terms), default=0) < 2:
        return
    present, every = set(map(frozenset, terms)), _FactorValues(encoder, frame)
    some = every
    if len(frame) > TRIAL_ROWS:
        some = _FactorValues(encoder, frame.iloc[spread_positions(len(frame), TRIAL_ROWS)])
    for term in (term for term in terms if len(term) > 1):
        # In smokes + smokes:heavily, the empty cell has no coefficient to go without rows.
        factors = [f for f in term if f in encoder.categories or frozenset(term) - {f} in present]
        trial = some.empty(factors)
        if trial is not None and (trial.cells or min(map(len, trial.levels)) < 2):
            found = every.empty(trial.factors)
            if found is not None and found.cells:
                yield found


def _filled(
    encoder: FormulaEncoder, empty: Sequence[EmptyCells], frame: pd.DataFrame
) -> Iterator[tuple[EmptyCells, Array]]:
    rows, checked = _FactorValues(encoder, frame), set(encoder.formula.variable_factors)
    # In a loaded model, only the formula's own factors have been checked as code.
    known = (each for each in empty if checked.issuperset(each.factors))
    return ((each, rows.filled(each.factors, each.levels)) for each in known)


def reached(encoder: Any, empty: Sequence[EmptyCells], frame: pd.DataFrame) -> set[tuple[int, int]]:
    """The empty cells that rows are in, each with the place of its interaction in `empty`."""
    if not empty:
        return set()
    return {
        (empty.index(each), cell)
        for each, filled in _filled(getattr(encoder, "population", encoder), empty, frame)
        for cell in np.intersect1d(each.cells, filled).tolist()
    }


def point_out_reached(
    encoder: Any, empty: Sequence[EmptyCells], cells: set[tuple[int, int]], what: str
) -> None:
    if cells:
        own = [
            replace(each, cells=sorted(cell for place, cell in cells if place == j))
            for j, each in enumerate(empty)
        ]
        warn(
            f"{what} {_described(encoder, own)}, which no training row was in. The data says "
            "nothing of that part, so it comes from the prior. Merge levels, leave the interaction "
            "out, or keep to the levels that occur together.",
            DataWarning,
        )


def _described(encoder: Any, empty: Sequence[EmptyCells]) -> str:
    formula, names = encoder.formula, []
    every = [(each, cell) for each in empty for cell in each.cells]
    for each, cell in every[:MOST_NAMED]:
        places = np.unravel_index(cell, list(map(len, each.levels)))
        settings = (
            f"{formula.column_of(factor) or formula.spelled_out(factor)} = {levels[place]!r}"
            for factor, levels, place in zip(each.factors, each.levels, places, strict=True)
        )
        names.append(" with ".join(settings))
    more = "; ..." * (len(every) > MOST_NAMED)
    return f"{counted(len(every), 'cell')} ({'; '.join(names)}{more})"
