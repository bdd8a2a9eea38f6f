"""A column's own distribution, through which a regression on the other columns imputes it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import ndtri, softmax

from bayes_linclass.numerics.rows import Array

# In normal scores: the distance between knots, the stretch that sets a tail's slope, and one that
# is never reached.
SPACING, TAIL, ENDLESS = 0.35, 1.0, 1e3
# A value that this many rows have, and this share of them, is imputed as itself.
TIED_ROWS, TIED_SHARE = 5, 0.005
# Below this correlation with its normal scores, other columns may depend on either.
NEARLY_NORMAL = 0.98
# The normal score at which the bulk of a column ends, and how many of its widths beyond is wild.
BULK, WILD = 1.645, 2.0


@dataclass(frozen=True, eq=False)
class Regression:
    """Of one column on others. `coefficients` is (predictors, 1 + regressors), intercept first.

    For a `Ranked` column it is of a score, and `scores` has that of each knot.
    """

    coefficients: Array
    sd: float
    scores: Array

    def predictors(self, regressors: Array) -> Array:
        return self.coefficients[:, 0] + regressors @ self.coefficients[:, 1:].T


@dataclass(frozen=True, eq=False)
class Ranked:
    """Numbers or ordered categories, as a rising function of a score that is linear between knots.

    `values` has each knot twice, since a common value is a flat stretch, and around those the
    least and the most that can be imputed. `normal_scores` are those of the column by itself.
    """

    kind: ClassVar[str] = "ranked"
    n_predictors: ClassVar[int] = 1
    values: Array
    normal_scores: Array
    centre: float
    scale: float
    is_skewed: bool

    @property
    def width(self) -> int:
        return 1 + self.is_skewed

    @property
    def knots(self) -> Array:
        return self.values[1:-1:2]

    def regressors(self, values: Array) -> Array:
        """What other columns are regressed on, along a new last axis."""
        own = [(_tamed(values, self.knots, self.normal_scores) - self.centre) / self.scale]
        own += [np.interp(values, self.knots, self.normal_scores)] if self.is_skewed else []
        return np.stack(own, axis=-1)

    def scores_matching(self, values: Array, scores: Array) -> Array:
        """For its knots, so that as many of the sorted scores as of the sorted values lie below."""
        counts = [np.searchsorted(values, self.knots, side) for side in ("left", "right")]  # type: ignore[call-overload]
        inner = np.interp(np.ravel(counts, "F") - 0.5, np.arange(len(scores)), scores)
        ends = []
        for end, side in ((0, -1), (-1, 1)):
            value, inward = self.knots[end], inner[end] - side * TAIL
            slope = abs(value - np.interp(inward, inner, self.values[1:-1])) / TAIL
            room = abs(self.values[end] - value)
            ends.append(
                inner[end] + side * (room / slope if 0 < room < ENDLESS * slope else ENDLESS)
            )
        return np.concatenate([ends[:1], inner, ends[1:]])

    def bounds(self, values: Array, scores: Array) -> tuple[Array, Array]:
        """The lowest and the highest score that would give each value."""
        values = values.clip(self.values[0], self.values[-1])
        first, after = (
            np.searchsorted(self.values, values),
            np.searchsorted(self.values, values, "right"),
        )
        between, is_knot = np.interp(values, self.values, scores), first < after
        low = np.where(first > 0, scores[first], -ENDLESS)
        high = np.where(after < len(scores), scores[after - 1], ENDLESS)
        return np.where(is_knot, low, between), np.where(is_knot, high, between)

    def drawn(self, regression: Regression, regressors: Array, uniforms: Array) -> Array:
        scores = regression.predictors(regressors)[..., 0] + regression.sd * ndtri(uniforms)
        return np.interp(scores, regression.scores, self.values)

    def within(self, low: bool, high: bool) -> "Ranked":
        """With those ends kept to the knots."""
        values = self.values.copy()
        values[[0, -1]] = values[[int(low), -1 - high]]
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Nominal:
    """The codes of unordered categories, or any two values."""

    kind: ClassVar[str] = "nominal"
    values: Array

    @property
    def width(self) -> int:
        return len(self.values) - 1

    n_predictors = width

    def regressors(self, values: Array) -> Array:
        if self.width == 1:
            return ((values - self.values[0]) / np.ptp(self.values))[..., None]
        return (values[..., None] == self.values[1:]).astype(np.float64)

    def drawn(self, regression: Regression, regressors: Array, uniforms: Array) -> Array:
        chances = softmax(np.insert(regression.predictors(regressors), 0, 0.0, axis=-1), axis=-1)
        return self.values[(chances[..., :-1].cumsum(axis=-1) < uniforms[..., None]).sum(axis=-1)]


Margin = Ranked | Nominal


def margin_of_levels(codes: Array, n_levels: int, is_ordered: bool) -> Margin:
    if n_levels == 1 or (is_ordered and n_levels > 2):
        return _ranked(np.append(codes, np.setdiff1d(np.arange(n_levels), codes)), 1, 1)
    return Nominal(np.arange(n_levels, dtype=np.float64))


def margin_of_numbers(values: Array, pooled: int) -> Margin:
    """No knot is the value of fewer than `pooled` rows, so above 1 none gives a row away."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 2 and (counts.min() >= pooled or distinct.tolist() == [0, 1]):
        return Nominal(distinct)
    return _ranked(values, max(TIED_ROWS, TIED_SHARE * len(values)), min(pooled, len(values)))


def _ranked(values: Array, tied: float, pooled: int) -> Ranked:
    distinct, counts = np.unique(values, return_counts=True)
    size, after = len(values), np.cumsum(counts)
    scores, is_tied = ndtri((after - counts / 2) / size), counts >= tied
    bins = np.floor(scores / SPACING)
    bins[after - counts < pooled], bins[size - after < pooled] = -np.inf, np.inf
    opens = np.append(True, (bins[1:] != bins[:-1]) | is_tied[1:] | is_tied[:-1])
    owners = np.cumsum(opens) - 1
    rows = np.bincount(owners, counts)
    means, middles = (np.bincount(owners, counts * each) / rows for each in (distinct, scores))
    is_single = np.bincount(owners) == 1
    knots, kept = np.where(is_single, distinct[opens], means), rows >= pooled
    knots, middles = (
        (knots[kept], middles[kept]) if kept.any() else (np.full(1, values.mean()), np.zeros(1))
    )
    low, high = _limits(knots, distinct[0] >= 0, distinct[-1] <= 1)
    ends = knots[0] if is_tied[0] else low, knots[-1] if is_tied[-1] else high
    values, distinct = (_tamed(each, knots, middles) for each in (values, distinct))
    centre, scale = float(values.mean()), float(values.std()) or 1.0
    agreement = (
        counts
        @ (scores * (distinct - centre))
        / scale
        / np.sqrt(size * (counts @ scores**2) + 1e-300)
    )
    every = np.concatenate([ends[:1], knots.repeat(2), ends[1:]])
    return Ranked(every, middles, centre, scale, bool(len(knots) > 2 and agreement < NEARLY_NORMAL))


def _tamed(values: Array, knots: Array, scores: Array) -> Array:
    """One wild value, such as a code of 9999, would otherwise decide a regression by itself."""
    low, high = np.interp((-BULK, BULK), scores, knots)
    room = WILD * (high - low) or np.inf
    return np.clip(values, low - room, high + room)


def _limits(knots: Array, is_positive: bool, is_below_one: bool) -> tuple[float, float]:
    """What is missing can lie beyond all that is known, but it keeps its sign and stays a share."""
    low, high = knots[0] - np.ptp(knots), knots[-1] + np.ptp(knots)
    if is_positive:
        return max(low, knots[0] / 2), min(high, (1 + knots[-1]) / 2) if is_below_one else high
    return low, high
