"""Each likelihood, once, as a value and derivatives in the linear predictors (Bishop 4.3)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from bayes_linclass.solvers.logistic_normal import log_mean_sigmoid
from bayes_linclass.solvers.rows import Array, Rows


class Likelihood(ABC):
    """Predictors are (C, n); the first three methods also take (C, S, n)."""

    n_predictors = 1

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

    @abstractmethod
    def moderated(self, mean: Array, covariance: Array) -> Array:
        """Log class probabilities averaged over Gaussian predictors, in closed form (4.153)."""


class BinaryLikelihood(Likelihood):
    """p(event) = F(a), for a symmetric distribution function F. `event` is a class code."""

    def __init__(self, event: int = 1) -> None:
        self.event = event

    def signs(self, target: Array) -> Array:
        return 2.0 * (target == self.event) - 1.0

    def by_class(self, other: Array, event: Array) -> Array:
        return np.stack([other, event] if self.event else [event, other])

    @abstractmethod
    def log_cdf(self, margin: Array) -> Array: ...

    @abstractmethod
    def log_mean_cdf(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """ln E[F(a)] for Gaussian a, and its first two derivatives in the mean."""

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        return self.log_cdf(predictor[0] * self.signs(target))

    def log_probabilities(self, predictor: Array) -> Array:
        return self.by_class(self.log_cdf(-predictor[0]), self.log_cdf(predictor[0]))


class Logit(BinaryLikelihood):
    def log_cdf(self, margin: Array) -> Array:
        tail = np.abs(margin)
        np.log1p(np.exp(np.negative(tail, out=tail), out=tail), out=tail)
        return np.subtract(np.minimum(margin, 0.0), tail, out=tail)

    def probabilities(self, predictor: Array) -> Array:
        event = _sigmoid(predictor[0])
        return self.by_class(1 - event, event)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        return self.derivatives(predictor, target)[:2]

    def derivatives(self, predictor: Array, target: Array) -> tuple[Array, Array, Array]:
        sign = self.signs(target)
        margin = predictor[0] * sign
        odds = np.exp(-np.abs(margin))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        value = np.minimum(margin, 0.0) - np.log1p(odds)
        slope = sign * np.where(margin > 0, rarer, likelier)
        return value, slope[None], (rarer * likelier)[None, None]

    def summed(self, predictor: Array, block: Rows) -> Array:
        if block.weights is not None or block.n_rows > 1_000:
            return super().summed(predictor, block)
        # Importance sampling spends its time here. Up to 1,000 factors of at most 2 cannot
        # overflow, so one logarithm serves the block.
        margins = predictor[0].dot(self.signs(block.target))
        size = np.abs(predictor[0], out=predictor[0])
        shortfall = (margins - size.dot(block.frequencies)) / 2
        factors = np.exp(np.negative(size, out=size), out=size)
        factors += 1
        return shortfall - np.log(factors.prod(axis=1))

    def slope(self, predictor: Array, target: Array) -> Array:
        return (target == self.event) - _sigmoid(predictor)

    def curvature(self, predictor: Array, target: Array) -> Array:
        odds = np.exp(-np.abs(predictor))
        return (odds / (1 + odds) ** 2)[None]

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        return self.curvature(predictor, target)[0] * np.tanh(predictor / 2) * covariance[0]

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return self.log_probabilities(mean / np.sqrt(1 + np.pi / 8 * covariance[0]))

    def log_mean_cdf(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        return log_mean_sigmoid(mean, variance)


class Probit(BinaryLikelihood):
    def log_cdf(self, margin: Array) -> Array:
        return log_ndtr(margin)

    def probabilities(self, predictor: Array) -> Array:
        event = ndtr(predictor[0])
        return self.by_class(1 - event, event)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        sign = self.signs(target)
        margin = predictor[0] * sign
        return log_ndtr(margin), (sign * _density_over_cdf(margin))[None]

    def curvature(self, predictor: Array, target: Array) -> Array:
        margin = predictor * self.signs(target)
        ratio = _density_over_cdf(margin)
        return np.maximum(ratio * (margin + ratio), 0.0)[None]

    def expected_curvature(self, predictor: Array, target: Array) -> Array:
        return (_density_over_cdf(predictor) * _density_over_cdf(-predictor))[None]

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        sign = self.signs(target)
        margin = predictor * sign
        ratio = _density_over_cdf(margin)
        return sign * ratio * ((margin + ratio) * (margin + 2 * ratio) - 1) * covariance[0]

    def steepness(self, predictor: Array, target: Array) -> Array:
        return np.maximum(predictor[0] * self.signs(target), 1.0)

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return self.log_probabilities(mean / np.sqrt(1 + covariance[0]))

    def log_mean_cdf(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        spread = np.sqrt(1 + variance)
        z = mean / spread
        ratio = _density_over_cdf(z)
        return log_ndtr(z), ratio / spread, -ratio * (z + ratio) / spread**2


class Softmax(Likelihood):
    def __init__(self, n_classes: int) -> None:
        self.n_predictors = n_classes - 1

    def log_probabilities(self, predictor: Array) -> Array:
        return log_normalise(np.concatenate([np.zeros_like(predictor[:1]), predictor]))

    def probabilities(self, predictor: Array) -> Array:
        odds = np.concatenate([np.zeros_like(predictor[:1]), predictor])
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds

    def slope(self, predictor: Array, target: Array) -> Array:
        observed = target == np.arange(1, len(predictor) + 1, dtype=target.dtype)[:, None]
        return observed - self.probabilities(predictor)[1:]

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        return own_class(self.log_probabilities(predictor), target)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        log_p = self.log_probabilities(predictor)
        observed = target == np.arange(1, len(log_p))[:, None]
        return own_class(log_p, target), observed - np.exp(log_p[1:])

    def curvature(self, predictor: Array, target: Array) -> Array:
        every = self.probabilities(predictor)
        p = every[1:]
        curvature = -p[:, None] * p
        diagonal = np.arange(len(p))
        # p (1 - p) as a sum over the rivals, which stays exact when p is all but one.
        curvature[diagonal, diagonal] = 0.0
        curvature[diagonal, diagonal] = p * every[0] - curvature.sum(axis=1)
        return curvature

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        p = self.probabilities(predictor)[1:]
        spread = np.einsum("kkn->kn", covariance) - 2 * np.einsum("kjn,jn->kn", covariance, p)
        return -p * (spread - (p * spread).sum(axis=0))

    def moderated(self, mean: Array, covariance: Array) -> Array:
        # Each pairwise difference is moderated by its own variance, so no class is special.
        mean = np.pad(mean, ((1, 0), (0, 0)))
        lead = (mean[:, None] - mean) / np.sqrt(1 + np.pi / 8 * pairwise_variances(covariance))
        return log_normalise(-log_sum(lead))


def likelihood_for(link: str, n_classes: int, event: int | None) -> Likelihood:
    if event is not None:
        return Logit(event) if link == "logit" else Probit(event)
    if link != "logit":
        raise ValueError(
            f"Only binary classification is supported with link={link!r}, and there are "
            f"{n_classes} classes. Use link='logit', which becomes the softmax."
        )
    return Softmax(n_classes)


def pairwise_variances(covariance: Array) -> Array:
    """The (K, K, n) variances of the differences between classes' predictors."""
    full = np.zeros((len(covariance) + 1, len(covariance) + 1, covariance.shape[2]))
    full[1:, 1:] = covariance
    own = np.einsum("kkn->kn", full)
    return np.maximum(own[:, None] + own - 2 * full, 0.0)


def own_class(values: Array, target: Array) -> Array:
    """From (K, ..., n) values, those of each row's class."""
    index = target.reshape((1,) * (values.ndim - 1) + (-1,))
    return np.take_along_axis(values, index, axis=0)[0]


def log_sum(logs: Array, axis: int = 0) -> Array:
    """`logsumexp` without SciPy's overhead, for arrays with a finite maximum along the axis."""
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def log_normalise(logs: Array) -> Array:
    logs = logs - logs.max(axis=0)
    return logs - np.log(np.exp(logs).sum(axis=0))


def _sigmoid(predictor: Array) -> Array:
    """SciPy's `expit`, in half the time. An overflow gives the right limit."""
    with np.errstate(over="ignore"):
        odds_against = np.exp(-predictor)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _density_over_cdf(z: Array) -> Array:
    return np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
