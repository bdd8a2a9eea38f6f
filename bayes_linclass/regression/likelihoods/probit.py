"""The normal distribution function as a link (Bishop 4.3.5)."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import SymmetricLikelihood


class Probit(SymmetricLikelihood):
    link = kind = "probit"

    def log_cdf(self, margin: Array) -> Array:
        return log_ndtr(margin)

    def probabilities(self, predictor: Array) -> Array:
        event = ndtr(predictor[0])
        return self.by_class(1 - event, event)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        return self.log_likelihood(predictor, target), self.slope(predictor, target)

    def slope(self, predictor: Array, target: Array) -> Array:
        sign = self.signs(target)
        return sign * _density_over_cdf(predictor * sign)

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


def _density_over_cdf(z: Array) -> Array:
    return np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
