"""A block of rows' log likelihood and its slopes, for all chains at once.

Any likelihood works through `Plain`. The three that use the sigmoid are written out again, in place
and in the predictors' own precision, because a chain spends most of its time here.
"""

from abc import ABC, abstractmethod

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.reordered import Reordered

# Past this, an exponential can overflow in single precision.
SAFE_EXPONENT = 80.0
# Stands for the cutpoint that an outer class lacks.
FAR = 1e30

# The (S,) log likelihood if it was asked for, and its gradient in the predictors and cutpoints.
Slopes = tuple[Array | float, Array, Array | float]


class Kernel(ABC):
    # For one predictor of one row in one chain.
    nanoseconds = 3.0

    def __init__(self, likelihood: Likelihood, target: Array, weights: Array) -> None:
        self.likelihood, self.target, self.weights = likelihood, target.astype(np.intp), weights
        self.is_weighted = bool((weights != 1).any())
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """What can be worked out once."""

    @abstractmethod
    def __call__(self, predictor: Array, cutpoints: Array, with_value: bool) -> Slopes:
        """From (n, sets, S) predictors, which it may overwrite, and any (C, S) cutpoints."""

    def weighted(self, slope: Array) -> Array:
        if self.is_weighted:
            slope *= self.weights[:, None, None]
        return slope

    def summed(self, values: Array) -> Array:
        """Over the rows, in double precision."""
        return self.weights.astype(np.float64) @ values


class Plain(Kernel):
    nanoseconds = 60.0

    def __call__(self, predictor: Array, cutpoints: Array, with_value: bool) -> Slopes:
        likelihood, target, (n, _, size) = self.likelihood, self.target, predictor.shape
        own = predictor.swapaxes(0, 1).astype(np.float64)
        if likelihood.ordered:
            every = np.arange(len(cutpoints))[:, None].repeat(n, axis=1)
            likelihood, target, places = likelihood.neighbouring(target) or (
                likelihood,
                target,
                every,
            )
            own = own - cutpoints[places]
        flat, targets = own.reshape(len(own), -1), target.repeat(size)
        value: Array | float = 0.0
        if with_value:
            logs, slope = likelihood.value_and_slope(flat, targets)
            value = self.summed(logs.reshape(n, size))
        else:
            slope = likelihood.slope(flat, targets)
        slope = self.weighted(slope.reshape(own.shape).swapaxes(0, 1).astype(predictor.dtype))
        if not likelihood.ordered:
            return value, slope, 0.0
        members = places.T.ravel() == np.arange(len(cutpoints))[:, None]
        return value, slope.sum(axis=1, keepdims=True), -(members @ slope.reshape(-1, size))


class Logistic(Kernel):
    def prepare(self) -> None:
        signs = self.likelihood.signs(self.target)  # type: ignore[attr-defined]
        self.signs = signs.astype(self.weights.dtype)[:, None, None]
        self.signed_weights = self.signs * self.weights[:, None, None]

    def __call__(self, predictor: Array, cutpoints: Array, with_value: bool) -> Slopes:
        predictor *= self.signs
        logs, odds = _log_sigmoid_and_odds(predictor, with_value)
        value = self.summed(logs[:, 0]) if with_value else 0.0
        return value, np.divide(self.signed_weights, odds, out=odds), 0.0


class OrderedLogistic(Kernel):
    """A class's probability is sigmoid(a - below) sigmoid(above - a) (1 - exp(below - above))."""

    nanoseconds = 7.0

    def prepare(self) -> None:
        classes = np.arange(self.likelihood.n_predictors + 1)[:, None]
        self.members = (self.target == classes) * self.weights
        self.inner_counts = self.members.sum(axis=1)[1:-1, None]

    def __call__(self, predictor: Array, cutpoints: Array, with_value: bool) -> Slopes:
        far, shared = np.full_like(cutpoints[:1], FAR), predictor[:, 0]
        ends, gaps = np.concatenate([-far, cutpoints, far]), cutpoints[1:] - cutpoints[:-1]
        margins = shared - ends.take(self.target, 0), ends.take(self.target + 1, 0) - shared
        (low, rising), (high, falling) = (_log_sigmoid_and_odds(m, with_value) for m in margins)
        rising, falling = np.reciprocal(rising, out=rising), np.reciprocal(falling, out=falling)
        of_cutpoints = self.members[:-1] @ falling - self.members[1:] @ rising
        of_gaps = self.inner_counts / np.expm1(gaps)
        of_cutpoints[1:] += of_gaps
        of_cutpoints[:-1] -= of_gaps
        value: Array | float = 0.0
        if with_value:
            value = self.summed(low + high) + (self.inner_counts * np.log(-np.expm1(-gaps))).sum(0)
        rising -= falling
        return value, self.weighted(rising[:, None]), of_cutpoints


class ManyClasses(Kernel):
    def prepare(self) -> None:
        rows = np.flatnonzero(self.target)
        self.own = rows * self.likelihood.n_predictors + self.target[rows] - 1
        self.own_weights = self.weights[rows]

    def __call__(self, predictor: Array, cutpoints: Array, with_value: bool) -> Slopes:
        _, n_sets, size = predictor.shape
        flat, top = predictor.reshape(-1, size), predictor.dtype.type(0)
        value = self.own_weights.astype(np.float64) @ flat[self.own] if with_value else 0.0
        if not predictor.max() < SAFE_EXPONENT:
            top = np.maximum(predictor.max(axis=1), 0)
            predictor -= top[:, None]
        # NumPy sums and broadcasts slowly over short rows, so a product and a copy stand in.
        total = np.ones(n_sets, predictor.dtype) @ np.exp(predictor, out=predictor)
        total += np.exp(-top)
        if with_value:
            value = value - self.summed(np.log(total) + top)
        predictor *= np.divide(-self.weights[:, None], total, out=total)[:, None].repeat(n_sets, 1)
        flat[self.own] += self.own_weights[:, None]
        return value, predictor, 0.0


def _log_sigmoid_and_odds(margin: Array, with_logs: bool) -> tuple[Array, Array]:
    """The second is 1 + exp(margin), in the margin's place. An overflow gives the right limit."""
    if with_logs:
        np.minimum(margin, SAFE_EXPONENT, out=margin)
    odds = np.exp(margin, out=None if with_logs else margin)
    odds += 1
    if with_logs:
        margin -= np.log(odds)
    return margin, odds


def kind_of(likelihood: Likelihood) -> type[Kernel]:
    if likelihood.link != "logit":
        return Plain
    if likelihood.ordered:
        return OrderedLogistic
    return Logistic if likelihood.n_predictors == 1 else ManyClasses


def kernel_for(likelihood: Likelihood, target: Array, weights: Array) -> Kernel:
    if isinstance(likelihood, Reordered):
        return kernel_for(likelihood.inner, likelihood.ranks[target], weights)
    return kind_of(likelihood)(likelihood, target, weights)
