"""Changes to columns that enter a regression by a term of their own, and no other.

Such a change only shifts the predictors, so the rows are encoded once for all of them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass.data.tables import frames
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import Draws, number_of
from bayes_linclass.numerics.rows import Array, Rows, Terms

# In a predictor: short enough for a slope, and long enough for its digits.
PREDICTOR_STEP = 2.0**-22


@dataclass(frozen=True)
class Nudge:
    """A small step in a column."""

    step: float

    def __call__(self, column: pd.Series) -> Array:
        return frames.as_numbers(column).to_numpy() + self.step


def plain_columns(fit: BayesianFit) -> dict[str, int | None]:
    """Each with its place among the encoded columns, or None if it holds categories."""
    if fit.generative or fit.unchecked:
        return {}
    encoder = fit.schema.encoder
    places: dict[str, int | None] = {name: j for j, name in enumerate(encoder.names)}
    formula = getattr(encoder, "formula", None)
    if formula is None or len(places) < len(encoder.names):
        return places if formula is None else {}
    terms = [term for part in formula.parts for term in part.with_smooths]
    uses = Counter(name for term in terms for name in formula.columns_in(term))
    uses.update(formula.grouping_columns)
    alone = [term[0] for term in formula.terms if len(term) == 1]
    bare = {formula.aliases[f]: formula.spelled_out(f) for f in alone if f in formula.aliases}
    found = {name: places[spelled] for name, spelled in bare.items() if spelled in places}
    declared = replace(formula, terms=[alone], smooths=()).declared_columns
    found |= {name: None for name in (*bare, *declared) if name in encoder.levels}
    return {name: place for name, place in found.items() if uses[name] == 1}


class Shifter:
    """Sums probabilities over rows, under some draws, with one plain column changed at a time."""

    def __init__(self, fit: BayesianFit, draws: Draws) -> None:
        self.predictors, self.probabilities, self.slopes = fit.predictors_under(draws)
        self.n_classes, self.width = len(fit.schema.classes), number_of(draws) * fit.width

    def sums(self, rows: Rows, changes: Sequence[tuple[int, Any]]) -> Array:
        """(K, changes, S), for encoded columns by place, each with a number or a `Nudge`."""
        places = np.array([place for place, _ in changes])
        nudged = np.array([isinstance(value, Nudge) for _, value in changes])
        values = np.array([getattr(value, "step", value) for _, value in changes], np.float64)
        sums = np.empty((self.n_classes, len(changes), self.slopes.shape[2]))
        for work, which in ((self._nudged, nudged), (self._set, ~nudged)):
            if which.any():
                sums[:, which] = work(rows, places[which], values[which])
        return sums

    def moved(self, rows: Rows, moves: Any) -> Array:
        """(K, moves, S), with each row of `moves` in turn added to the encoded columns."""
        shifts = (moves @ self.slopes.reshape(len(self.slopes), -1)).reshape(
            -1, *self.slopes.shape[1:], 1
        )
        return self._shifted(rows, lambda block: shifts)

    def _set(self, rows: Rows, places: Array, values: Array) -> Array:
        slopes = self.slopes[places, ..., None]

        def shifts(block: Rows) -> Iterable[Array]:
            observed = replace(block, features=block.features[:, places]).dense()
            return map(np.multiply, slopes, (values - observed).T)

        return self._shifted(rows, shifts)

    def _nudged(self, rows: Rows, places: Array, steps: Array) -> Array:
        moves, n_sets = self.slopes[places] * steps[:, None, None], self.slopes.shape[1]
        if len(moves) <= n_sets + 1:
            return self._shifted(rows, lambda block: moves[..., None])
        # By the chain rule, a nudge of each predictor serves any number of columns.
        nudges = PREDICTOR_STEP * np.eye(n_sets + 1, n_sets, -1)[..., None, None]
        observed, moved = np.split(self._shifted(rows, lambda block: nudges), [1], axis=1)
        return observed + np.einsum("kcs,jcs->kjs", (moved - observed) / PREDICTOR_STEP, moves)

    def _shifted(self, rows: Rows, shifts: Callable[[Rows], Iterable[Array]]) -> Array:
        def terms(block: Rows) -> Terms:
            predictors, chances = self.predictors(block), self.probabilities
            each = [chances(predictors + shift) @ block.weights for shift in shifts(block)]
            return (np.stack(each, axis=1),)

        return rows.sum(terms, self.width)[0]
