"""A column's own distribution, through which a regression on the other columns imputes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from bayes_linclass.numerics.rows import Array

# In normal scores: the furthest, and the distance between knots.
REACH, SPACING = 8.0, 0.25
# A value that this many rows have, and this share of them, is imputed as itself.
TIED_ROWS, TIED_SHARE = 5, 0.005


@dataclass(frozen=True, eq=False)
class Ranked:
    """Numbers or ordered categories, as a rising function of a normal score.

    It is linear between knots. A common value is a flat stretch, and so is each end: skewed,
    bounded and whole-number columns then keep their shape and their range.
    """

    kind: ClassVar[str] = "ranked"
    width: ClassVar[int] = 1
    scores: Array
    values: Array

    @cached_property
    def _stretches(self) -> tuple[Array, Array, Array]:
        """Each distinct value among the knots, with its lowest and its highest score."""
        distinct, first, counts = np.unique(self.values, return_index=True, return_counts=True)
        return distinct, self.scores[first], self.scores[first + counts - 1]

    @cached_property
    def _middles(self) -> Array:
        _, low, high = self._stretches
        return ndtri((ndtr(low) + ndtr(high)) / 2)

    def regressors(self, values: Array) -> Array:
        """What other columns are regressed on, along a new last axis."""
        return np.interp(values, self._stretches[0], self._middles)[..., None]

    def bounds(self, values: Array) -> tuple[Array, Array]:
        """The lowest and highest score that would give each value."""
        distinct, low, high = self._stretches
        values = values.clip(distinct[0], distinct[-1])
        place, between = (
            np.searchsorted(distinct, values),
            np.interp(values, self.values, self.scores),
        )
        is_knot = distinct[place] == values
        return np.where(is_knot, low[place], between), np.where(is_knot, high[place], between)

    def drawn(self, predictors: Array, sd: float, uniforms: Array) -> Array:
        """From a regression's (..., 1) predictors of the score."""
        return np.interp(predictors[..., 0] + sd * ndtri(uniforms), self.scores, self.values)


@dataclass(frozen=True, eq=False)
class Nominal:
    """The codes of unordered categories, or any two values."""

    kind: ClassVar[str] = "nominal"
    values: Array

    @property
    def width(self) -> int:
        return len(self.values) - 1

    def regressors(self, values: Array) -> Array:
        if self.width == 1:
            return ((values - self.values[0]) / np.ptp(self.values))[..., None]
        return (values[..., None] == self.values[1:]).astype(np.float64)

    def drawn(self, predictors: Array, sd: float, uniforms: Array) -> Array:
        """From the (..., width) log odds of each value against the first."""
        chances = softmax(np.insert(predictors, 0, 0.0, axis=-1), axis=-1)
        return self.values[(chances[..., :-1].cumsum(axis=-1) < uniforms[..., None]).sum(axis=-1)]


Margin = Ranked | Nominal


def margin_of_levels(codes: Array, n_levels: int, is_ordered: bool) -> Margin:
    if is_ordered and n_levels > 2:
        return _ranked(codes, 1, 1)
    return Nominal(np.arange(n_levels, dtype=np.float64)) if n_levels > 1 else _ranked(codes, 1, 1)


def margin_of_numbers(values: Array, pooled: int) -> Margin:
    """No knot is the value of fewer than `pooled` rows, so above 1 none gives a row away."""
    if len(distinct := np.unique(values)) == 2:
        return Nominal(distinct)
    return _ranked(values, max(TIED_ROWS, TIED_SHARE * len(values)), min(pooled, len(values)))


def _ranked(values: Array, tied: float, pooled: int) -> Ranked:
    distinct, counts = np.unique(values, return_counts=True)
    size, after = len(values), np.cumsum(counts)
    low, middle, high = (
        ndtri((after - k * counts) / size).clip(-REACH, REACH) for k in (1, 0.5, 0)
    )
    is_tied, bins = counts >= tied, np.floor(middle / SPACING)
    bins[after - counts < pooled], bins[size - after < pooled] = -np.inf, np.inf
    opens = np.append(True, (bins[1:] != bins[:-1]) | is_tied[1:] | is_tied[:-1])
    knot = np.cumsum(opens) - 1
    rows = np.bincount(knot, counts)
    centre, mean = (np.bincount(knot, counts * each) / rows for each in (middle, distinct))
    flat, kept = is_tied[opens], rows >= pooled
    if not kept.any():
        return Ranked(np.array([-REACH, REACH]), np.full(2, values.mean()))
    ends = [np.where(flat, each[opens], centre)[kept] for each in (low, high)]
    scores = np.concatenate([[-REACH], np.column_stack(ends).ravel(), [REACH]])
    heights = np.where(flat, distinct[opens], mean.clip(distinct[0], distinct[-1]))[kept]
    return Ranked(scores, np.pad(np.maximum.accumulate(heights).repeat(2), 1, mode="edge"))
