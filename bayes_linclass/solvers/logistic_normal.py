"""The integral of the logistic sigmoid against a Gaussian (Bishop 4.151), at any variance."""

import numpy as np
from scipy.special import log_expit, ndtr

from bayes_linclass.solvers.rows import Array

_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_NORMAL_WEIGHTS = _NORMAL_WEIGHTS / _NORMAL_WEIGHTS.sum()

_LOGISTIC_NODES = np.arange(-64, 65) * 0.7
_LOGISTIC_WEIGHTS = np.exp(log_expit(_LOGISTIC_NODES) + log_expit(-_LOGISTIC_NODES)) * 0.7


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
    z = (np.maximum(mean, -36 * sd)[:, None] - _LOGISTIC_NODES) / sd[:, None]
    density = np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
    return (
        ndtr(z) @ _LOGISTIC_WEIGHTS,
        density @ _LOGISTIC_WEIGHTS / sd,
        -(z * density) @ _LOGISTIC_WEIGHTS / sd**2,
    )
