"""What a likelihood must give: its value and derivatives in the linear predictors (Bishop 4.3)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.protocols import RowCurvature


class Condensed(NamedTuple):
    """Rows as those of a smaller likelihood, whose (c, n) `predictors` move by the (n, c, C)
    `mixing` times any move of the original ones.
    """

    likelihood: "Likelihood"
    target: Array
    predictors: Array
    mixing: Array


class Tails(NamedTuple):
    """Classes whose probabilities are the steps between 0, F(`sign` * each predictor), and 1.

    `ranks` has the step of each class.
    """

    link: "BinaryLikelihood"
    sign: float
    ranks: Array


class Likelihood(ABC):
    """Predictors are (C, n); the first three methods also take (C, S, n).

    Users ask for it by `link`, and titles call it a `kind` of regression.
    """

    link: str
    kind: str
    n_predictors = 1
    # How many sets of slopes they have between them.
    n_sets = 1
    ordered = False
    # The predictor at which two classes are equally likely.
    even_odds = 0.0
    # Whether `moderated` is a formula, and not `integrated` itself.
    has_shortcut = True
    # The largest predictor from which Newton's method makes good steps.
    highest_start = np.inf

    def start(self, rows: RowSource, order: Array | slice = slice(None)) -> Array:
        """The first raw coefficients from which Newton's method starts, if they are not zero.

        `order` has the rows' code for each of its classes.
        """
        if self.highest_start == np.inf:
            return np.zeros(0)
        return np.array([self.highest_start - offsets_of(rows).max(initial=self.highest_start)])

    @abstractmethod
    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        """The log probability of each row's own class."""

    @abstractmethod
    def log_probabilities(self, predictor: Array) -> Array:
        """The log probability of every class, classes first."""

    def probabilities(self, predictor: Array) -> Array:
        return np.exp(self.log_probabilities(predictor))

    @abstractmethod
    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        """The log likelihood (n,) and its gradient (C, n)."""

    def slope(self, predictor: Array, target: Array) -> Array:
        """The gradient alone, which can be much cheaper, and is exact only to absolute rounding."""
        return self.value_and_slope(predictor, target)[1]

    @abstractmethod
    def curvature(self, predictor: Array, target: Array) -> Array:
        """Minus the second derivatives, (C, C, n). Off the diagonal they are never positive."""

    def derivatives(self, predictor: Array, target: Array) -> tuple[Array, Array, Array]:
        """Value, slope and curvature together, for a link whose three share their work."""
        return *self.value_and_slope(predictor, target), self.curvature(predictor, target)

    def compact_derivatives(
        self, predictor: Array, target: Array
    ) -> tuple[Array, Array, RowCurvature]:
        """The same, with the curvature in the smallest form that a predictor map takes."""
        return self.derivatives(predictor, target)

    def compact_curvature(self, predictor: Array, target: Array) -> RowCurvature:
        return self.curvature(predictor, target)

    def mean_curvature(self, predictors: Array, target: Array) -> Array:
        """Its (C, C, n) average over (C, S, n) predictors."""
        size, *shape = predictors.shape
        each = self.curvature(predictors.reshape(size, -1), np.tile(target, shape[0]))
        return each.reshape(size, size, *shape).mean(axis=2)

    def summed(self, predictor: Array, block: Rows) -> Array:
        """The log likelihood of a block under each draw. May overwrite the (C, S, n) predictor."""
        return self.log_likelihood(predictor, block.target).dot(block.frequencies)

    def expected_curvature(self, predictor: Array, target: Array) -> Array:
        """The Fisher information, which a canonical link makes equal to the curvature."""
        return self.curvature(predictor, target)

    @abstractmethod
    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        """The third derivatives contracted with a (C, C, n) covariance, (C, n)."""

    def steepness(self, predictor: Array, target: Array) -> Array:
        """About the most that a row's log curvature changes for a unit of its predictor, (n,)."""
        return np.ones(len(target))

    def contrast_variances(self, covariance: Array) -> Array:
        """The (K, K, n) variances of what decides between each pair of classes."""
        own = np.einsum("kkn->kn", covariance)
        full = np.empty((len(own) + 1, len(own) + 1, own.shape[1]), own.dtype)
        full[0, 0], full[0, 1:], full[1:, 0] = 0.0, own, own
        less = own[:, None] - covariance
        np.add(less, less.swapaxes(0, 1), out=full[1:, 1:])
        return np.maximum(full, 0.0, out=full)

    def chances_and_contrasts(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Rough class probabilities, and `contrast_variances`, for judging which rows are wide."""
        return np.exp(self.moderated(mean, covariance)), self.contrast_variances(covariance)

    def neighbouring(self, target: Array) -> tuple["Likelihood", Array, Array] | None:
        """If a row sees few predictors: a likelihood of those, its classes, and their places."""
        return None

    def as_tails(self) -> Tails | None:
        return None

    def condensed(self, mean: Array, covariance: Array, target: Array) -> Condensed | None:
        """The few predictors that matter to each row, where all are too many for quadrature."""
        return None

    @abstractmethod
    def moderated(self, mean: Array, covariance: Array) -> Array:
        """Log class probabilities averaged over Gaussian predictors, quickly (4.153)."""

    @abstractmethod
    def integrated(self, mean: Array, covariance: Array) -> Array:
        """The same, accurately."""


def offsets_of(rows: RowSource) -> Array:
    return rows.collect(lambda block: np.zeros(0) if block.offset is None else block.offset)


class BinaryLikelihood(Likelihood):
    """p(event) = F(a), for a distribution function F. `event` is a class code."""

    def __init__(self, event: int = 1) -> None:
        self.event = event

    def by_class(self, other: Array, event: Array) -> Array:
        return np.stack([other, event] if self.event else [event, other])

    def as_tails(self) -> Tails:
        return Tails(self, 1.0, np.array([self.event, 1 - self.event]))

    def cdf(self, predictor: Array) -> Array:
        """F itself, for predictors of any shape."""
        return self.probabilities(predictor[None])[self.event]

    @abstractmethod
    def log_mean(self, mean: Array, variance: Array, target: Array) -> tuple[Array, Array, Array]:
        """ln E[p(target | a)] for Gaussian a, and its first two derivatives in the mean."""

    def integrated(self, mean: Array, covariance: Array) -> Array:
        # Only the less likely class needs its own integral.
        likely = mean[0] > self.even_odds
        rare = self.log_mean(mean[0], covariance[0, 0], likely != self.event)[0]
        common = np.log1p(-np.exp(rare))
        return self.by_class(*np.where(likely, [rare, common], [common, rare]))


class SymmetricLikelihood(BinaryLikelihood):
    """F(-a) = 1 - F(a), so a row needs only its margin: the predictor, signed by its class."""

    def signs(self, target: Array) -> Array:
        return 2.0 * (target == self.event) - 1.0

    @abstractmethod
    def log_cdf(self, margin: Array) -> Array: ...

    @abstractmethod
    def log_mean_cdf(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """`log_mean` of the event."""

    def log_mean(self, mean: Array, variance: Array, target: Array) -> tuple[Array, Array, Array]:
        sign = self.signs(target)
        value, first, second = self.log_mean_cdf(sign * mean, variance)
        return value, sign * first, second

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        return self.log_cdf(predictor[0] * self.signs(target))

    def log_probabilities(self, predictor: Array) -> Array:
        return self.by_class(self.log_cdf(-predictor[0]), self.log_cdf(predictor[0]))
