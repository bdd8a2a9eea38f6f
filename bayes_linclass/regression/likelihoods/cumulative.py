"""Ordered classes: p(y <= k) = F(c_k - w.x), for the F of any two-class link (McCullagh, 1980)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayes_linclass.numerics.logs import IMPOSSIBLE
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression.likelihoods.base import (
    BinaryLikelihood,
    Condensed,
    Likelihood,
    Tails,
    offsets_of,
)

# Two tails that differ by less than this in their logarithm leave no room for a class.
LEAST_GAP = 1e-90


class Ends(NamedTuple):
    """A class's probability is a `wider` tail of F less a `narrower` one, each at one of its
    cutpoints. They are lower tails where `lower` is true, whichever keeps the digits."""

    wider: Array
    narrower: Array
    lower: Array
    # Whether the class has two cutpoints. If not, its wider tail is all of it.
    inner: Array


class Cumulative(Likelihood):
    """Predictor k is w.x - c_k, which favours the classes above cutpoint k.

    Where a class's cutpoints are out of order, its rows are impossible. Only an approximation
    reaches there, and its probabilities are those of the cutpoints sorted.
    """

    ordered = True

    def __init__(self, tails: BinaryLikelihood, n_classes: int) -> None:
        self.tails, self.n_predictors = tails, n_classes - 1
        self.link, self.kind = tails.link, f"ordinal {tails.kind}"
        self.even_odds, self.has_shortcut = -tails.even_odds, tails.has_shortcut

    def start(self, rows: RowSource, order: Array | slice = slice(None)) -> Array:
        size = self.n_predictors + 1
        (counts,) = rows.sum(lambda b: (np.bincount(b.target, b.frequencies, size),))
        # Neighbours must differ, however light a class is.
        counts, offsets = np.maximum(counts[order] / counts.sum(), 1e-9), offsets_of(rows)
        cutpoints = ndtri(counts.cumsum()[:-1] / counts.sum())
        if not len(offsets):
            return cutpoints
        return cutpoints + (offsets.mean() if np.isinf(self.tails.highest_start) else offsets.min())

    def log_probabilities(self, predictor: Array) -> Array:
        return _between(*self.tails.log_probabilities(-_sorted(predictor)[None]))

    def probabilities(self, predictor: Array) -> Array:
        below = self.tails.cdf(-_sorted(predictor))
        each = np.empty((len(below) + 1, *below.shape[1:]))
        each[0], each[-1] = below[0], 1 - below[-1]
        np.subtract(below[1:], below[:-1], out=each[1:-1])
        return np.maximum(each, 0.0, out=each)

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return _averaged(self.tails.moderated, mean, covariance)

    def integrated(self, mean: Array, covariance: Array) -> Array:
        return _averaged(self.tails.integrated, mean, covariance)

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        below, above, inner = self._cutpoints_of(target)
        by_row, rows = predictor.swapaxes(1, -1), np.arange(len(target))
        low, high = -by_row[below, rows].T, -by_row[above, rows].T
        lower = self._is_lower(low, high, target)
        wider, narrower = (
            self.tails.log_likelihood(np.where(lower, *pair)[None], lower)
            for pair in ((high, low), (low, high))
        )
        return _less(wider, narrower, inner)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        ends = self._ends(predictor, target)
        (x, dx), (y, dy) = (self.tails.value_and_slope(z, ends.lower) for z in _at(predictor, ends))
        odds = _odds(x, y, ends.inner)
        return _less(x, y, ends.inner), self._placed(ends, -dx[0] * (1 + odds), odds * dy[0])

    def curvature(self, predictor: Array, target: Array) -> Array:
        return self.derivatives(predictor, target)[2]

    def derivatives(self, predictor: Array, target: Array) -> tuple[Array, Array, Array]:
        ends, rows = self._ends(predictor, target), np.arange(len(target))
        (x, dx, bx), (y, dy, by) = (self._tail(z, ends) for z in _at(predictor, ends))
        odds = _odds(x, y, ends.inner)
        turn, bend = odds * (1 + odds), np.zeros((len(predictor), *predictor.shape))
        bend[ends.narrower, ends.narrower, rows] = turn * dy * dy - odds * by
        bend[ends.wider, ends.narrower, rows] = -turn * dx * dy
        bend[ends.narrower, ends.wider, rows] = -turn * dx * dy
        bend[ends.wider, ends.wider, rows] = turn * dx * dx + (1 + odds) * bx
        return _less(x, y, ends.inner), self._placed(ends, -dx * (1 + odds), odds * dy), bend

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        ends, rows = self._ends(predictor, target), np.arange(len(target))
        points, unit = _at(predictor, ends), np.ones((1, 1, len(target)))
        (x, dx, bx), (y, dy, by) = (self._tail(z, ends) for z in points)
        tx, ty = (self.tails.skew(z, ends.lower, unit)[0] for z in points)
        odds = _odds(x, y, ends.inner)
        turn = odds * (1 + odds)
        twist = turn * (1 + 2 * odds)
        xxx = (1 + odds) * tx + 3 * turn * dx * bx + twist * dx * dx * dx
        yyy = 3 * turn * dy * by - odds * ty - twist * dy * dy * dy
        xxy, xyy = -turn * bx * dy - twist * dx * dx * dy, twist * dx * dy * dy - turn * dx * by
        pairs = (ends.wider, ends.wider), (ends.wider, ends.narrower), (ends.narrower,) * 2
        xx, xy, yy = (covariance[k, j, rows] for k, j in pairs)
        of_x, of_y = xxx * xx + 2 * xxy * xy + xyy * yy, xxy * xx + 2 * xyy * xy + yyy * yy
        return self._placed(ends, -of_x, -of_y)

    def steepness(self, predictor: Array, target: Array) -> Array:
        ends = self._ends(predictor, target)
        return self.tails.steepness(_at(predictor, ends)[0], ends.lower)

    def contrast_variances(self, covariance: Array) -> Array:
        widest = np.einsum("kkn->kn", covariance).max(axis=0)
        return (1 - np.eye(self.n_predictors + 1))[..., None] * widest

    def neighbouring(self, target: Array) -> tuple[Likelihood, Array, Array] | None:
        """A row sees only the two cutpoints round its class."""
        if self.n_predictors <= 2:
            return None
        first = np.clip(target.astype(np.intp) - 1, 0, self.n_predictors - 2)
        return Cumulative(self.tails, 3), target - first, np.stack([first, first + 1])

    def as_tails(self) -> Tails:
        return Tails(self.tails, -1.0, np.arange(self.n_predictors + 1))

    def condensed(self, mean: Array, covariance: Array, target: Array) -> Condensed | None:
        if (near := self.neighbouring(target)) is None:
            return None
        smaller, classes, pair = near
        own = mean[pair, np.arange(len(target))]
        return Condensed(smaller, classes, own, np.eye(self.n_predictors)[pair.T])

    def _cutpoints_of(self, target: Array) -> tuple[Array, Array, Array]:
        """The one below and the one above. An outer class has its one cutpoint twice."""
        rank, last = target.astype(np.intp), self.n_predictors - 1
        return np.maximum(rank - 1, 0), np.minimum(rank, last), (rank > 0) & (rank <= last)

    def _is_lower(self, low: Array, high: Array, target: Array) -> Array:
        left = (low + high < 2 * self.tails.even_odds) | (target == 0)
        return left & (target < self.n_predictors)

    def _ends(self, predictor: Array, target: Array) -> Ends:
        (below, above, inner), rows = self._cutpoints_of(target), np.arange(len(target))
        lower = self._is_lower(-predictor[below, rows], -predictor[above, rows], target)
        return Ends(np.where(lower, above, below), np.where(lower, below, above), lower, inner)

    def _tail(self, point: Array, ends: Ends) -> tuple[Array, Array, Array]:
        value, slope, bend = self.tails.derivatives(point, ends.lower)
        return value, slope[0], bend[0, 0]

    def _placed(self, ends: Ends, at_wider: Array, at_narrower: Array) -> Array:
        found, rows = np.zeros((self.n_predictors, len(at_wider))), np.arange(len(at_wider))
        found[ends.narrower, rows] = at_narrower
        found[ends.wider, rows] = at_wider
        return found


def _at(predictor: Array, ends: Ends) -> list[Array]:
    """The (1, n) arguments of F in the wider tail and in the narrower."""
    rows = np.arange(predictor.shape[1])
    return [-predictor[which, rows][None] for which in (ends.wider, ends.narrower)]


def _less(wider: Array, narrower: Array, inner: Array) -> Array:
    gap = np.where(inner, wider - narrower, np.inf)
    share = np.log(-np.expm1(-np.maximum(gap, LEAST_GAP)))
    return np.where(gap > LEAST_GAP, wider + share, IMPOSSIBLE)


def _odds(wider: Array, narrower: Array, inner: Array) -> Array:
    """The narrower tail over the class's probability; nothing if the row is impossible."""
    gap = np.where(inner & (wider - narrower > LEAST_GAP), wider - narrower, np.inf)
    return np.exp(-gap) / -np.expm1(-gap)


def _sorted(values: Array) -> Array:
    """Falling along the first axis, as they nearly always are already."""
    return -np.sort(-values, axis=0) if (values[1:] > values[:-1]).any() else values


def _between(above: Array, below: Array) -> Array:
    """Every class's log probability, from the logs of both tails at each cutpoint."""
    lower = below[1:] < above[:-1]
    wider, narrower = np.where(lower, below[1:], above[:-1]), np.where(lower, below[:-1], above[1:])
    inner = wider + np.log(-np.expm1(np.minimum(narrower - wider, -LEAST_GAP)))
    return np.concatenate([below[:1], inner, above[-1:]])


def _averaged(average: Callable[[Array, Array], Array], mean: Array, covariance: Array) -> Array:
    """A class's probability is a difference of tails, so each tail is averaged by itself."""
    variance = np.einsum("kkn->kn", covariance).reshape(1, 1, -1)
    above, below = average(-mean.reshape(1, -1), variance).reshape(2, *mean.shape)
    return _between(_sorted(above), -_sorted(-below))
