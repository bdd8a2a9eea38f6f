"""The logistic sigmoid (Bishop 4.3.2), and its integral against a Gaussian (4.151)."""

import numpy as np
from scipy.special import ndtr

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.likelihoods.base import SymmetricLikelihood

_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_NORMAL_WEIGHTS = _NORMAL_WEIGHTS / _NORMAL_WEIGHTS.sum()

# Logistic noise is normal noise whose sd is twice a Kolmogorov variable (Stefanski, 1991). These
# are even steps in the logarithm of that sd, with their masses.
_SCALES, _ORDERS = 0.42 * np.exp(0.2 * np.arange(16))[:, None], np.arange(1, 41)
_SCALE_WEIGHTS = (
    (_SCALES * _ORDERS) ** 2 * np.exp(-((_SCALES * _ORDERS) ** 2) / 2) @ -((-1.0) ** _ORDERS)
)
_SCALE_WEIGHTS = np.maximum(_SCALE_WEIGHTS, 0.0) / np.maximum(_SCALE_WEIGHTS, 0.0).sum()


class Logit(SymmetricLikelihood):
    link, kind = "logit", "logistic"

    def log_cdf(self, margin: Array) -> Array:
        tail = _log_tail(margin)
        return np.subtract(np.minimum(margin, 0.0), tail, out=tail)

    def log_probabilities(self, predictor: Array) -> Array:
        logs = np.minimum(self.by_class(-predictor[0], predictor[0]), 0.0)
        return np.subtract(logs, _log_tail(predictor[0]), out=logs)

    def probabilities(self, predictor: Array) -> Array:
        event = _sigmoid(predictor[0])
        return self.by_class(1 - event, event)

    def cdf(self, predictor: Array) -> Array:
        return _sigmoid(predictor)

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
        odds = np.exp(-np.abs(predictor))
        likelier = 1 / (1 + odds)
        return np.copysign(odds * (1 - odds) * likelier**2 * likelier, predictor) * covariance[0]

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return self.log_probabilities(mean / np.sqrt(1 + np.pi / 8 * covariance[0]))

    def log_mean_cdf(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        return log_mean_sigmoid(mean, variance)


def _log_tail(margin: Array) -> Array:
    """Minus the log probability of the likelier class."""
    tail = np.abs(margin)
    return np.log1p(np.exp(np.negative(tail, out=tail), out=tail), out=tail)


def _sigmoid(predictor: Array) -> Array:
    """SciPy's `expit`, in half the time. An overflow gives the right limit."""
    with np.errstate(over="ignore"):
        odds_against = np.negative(predictor)
        np.exp(odds_against, out=odds_against)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def log_mean_sigmoid(mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """ln E[sigmoid(a)] for a ~ N(mean, variance), and its first two derivatives in the mean."""
    # Z(m) = exp(m + v/2) Z(-m - v) turns the far left tail into an integral of moderate size.
    reflect = mean < -variance / 2
    centre = np.where(reflect, -mean - variance, mean)
    sd = np.sqrt(variance)
    moments = np.empty((3, len(mean)))
    for rule, which in ((_over_normal, sd <= 1), (_over_logistic, sd > 1)):
        if which.any():
            moments[:, which] = rule(centre[which], sd[which])
    first = moments[1] / moments[0]
    second = moments[2] / moments[0] - first**2
    value = np.log(moments[0]) + np.where(reflect, mean + variance / 2, 0.0)
    return value, np.where(reflect, 1 - first, first), second


def _over_normal(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """Gauss-Hermite: right while the sigmoid is smooth on the Gaussian's scale."""
    odds_against = np.exp(-(mean[:, None] + sd[:, None] * _NORMAL_NODES))
    p = 1 / (1 + odds_against)
    slope = p * p * odds_against
    return p @ _NORMAL_WEIGHTS, slope @ _NORMAL_WEIGHTS, (slope * (1 - 2 * p)) @ _NORMAL_WEIGHTS


def _over_logistic(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """The same integral as P(a > logistic noise), which is smooth when the Gaussian is wide."""
    # Beyond this the integral underflows; only a variance above 5,000 can get there.
    narrowness = 1 / np.sqrt(sd**2 + _SCALES**2)
    z = np.maximum(mean, -36 * sd) * narrowness
    density = np.exp(-0.5 * z * z) * narrowness / np.sqrt(2 * np.pi)
    slope = -z * narrowness * density
    return _SCALE_WEIGHTS @ ndtr(z), _SCALE_WEIGHTS @ density, _SCALE_WEIGHTS @ slope
