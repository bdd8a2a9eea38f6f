"""The complementary log-log link: p(event) = 1 - exp(-u), where u = exp(a) is a hazard."""

import numpy as np
from scipy.special import exprel, wrightomega

from bayes_linclass.numerics.logs import log_sum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood

# Past this predictor the hazard is held at 2e130, so that its square stays finite.
LARGEST = 300.0
# Below this sd the likelihood is smooth on the Gaussian's scale, and few nodes will do.
NARROW, FEW_NODES, MANY_NODES = 0.15, 22, 128
# How many sd are integrated over on each side, and how many nodes are worked on at once.
REACH, CELLS = 8.0, 2**15


class ComplementaryLogLog(BinaryLikelihood):
    link, kind = "cloglog", "complementary log-log"
    even_odds = float(np.log(np.log(2)))
    has_shortcut, highest_start = False, 0.0

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        return np.where(target == self.event, _log_cdf(predictor[0]), -_hazard(predictor[0]))

    def log_probabilities(self, predictor: Array) -> Array:
        return self.by_class(-_hazard(predictor[0]), _log_cdf(predictor[0]))

    def probabilities(self, predictor: Array) -> Array:
        event = -np.expm1(-_hazard(predictor[0]))
        return self.by_class(1 - event, event)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        return self.log_likelihood(predictor, target), self.slope(predictor, target)

    def slope(self, predictor: Array, target: Array) -> Array:
        u = _hazard(predictor)
        return np.where(target == self.event, 1 / exprel(u), -u)

    def curvature(self, predictor: Array, target: Array) -> Array:
        u, slope, excess = _event_terms(predictor)
        return np.where(target == self.event, slope * excess, u)[None]

    def expected_curvature(self, predictor: Array, target: Array) -> Array:
        u = _hazard(predictor)
        return (u / exprel(u))[None]

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        u, slope, excess = _event_terms(predictor)
        third = slope * (excess * (excess + slope) - u)
        return np.where(target == self.event, third, -u) * covariance[0]

    def steepness(self, predictor: Array, target: Array) -> Array:
        # An event's curvature falls as exp(-u), and is nothing by 40.
        return np.where(target == self.event, np.clip(_hazard(predictor[0]), 1.0, 40.0), 1.0)

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return self.integrated(mean, covariance)

    def log_mean(self, mean: Array, variance: Array, target: Array) -> tuple[Array, Array, Array]:
        # Any narrower, and the nodes would run together in rounding.
        sd = np.maximum(np.sqrt(np.maximum(variance, 1e-12)), 1e-9 * np.abs(mean))
        found = np.empty((3, len(mean)))
        for size, chosen in ((FEW_NODES, sd <= NARROW), (MANY_NODES, ~(sd <= NARROW))):
            rows = np.flatnonzero(chosen)
            for part in np.array_split(rows, len(rows) * size // CELLS + 1):
                found[:, part] = self._by_quadrature(mean[part], sd[part], target[part], size)
        return found[0], found[1], found[2]

    def _by_quadrature(self, mean: Array, sd: Array, target: Array, size: int) -> Array:
        """The trapezoid rule, with nodes that crowd near 0, where the likelihood turns."""
        low, high = np.arcsinh(_support(mean, sd, target == self.event) / 2)
        steps = np.linspace(low, high, size)
        nodes, widths = 2 * np.sinh(steps), 2 * np.cosh(steps) * (high - low) / (size - 1)
        value, slope, curvature = self.derivatives(nodes[None], target)
        logs = value - ((nodes - mean) / sd) ** 2 / 2 + np.log(widths / sd / np.sqrt(2 * np.pi))
        total = log_sum(logs)
        masses = np.exp(logs - total)
        first = (masses * slope[0]).sum(axis=0)
        second = (masses * ((slope[0] - first) ** 2 - curvature[0, 0])).sum(axis=0)
        return np.stack([total, first, second])


def _hazard(predictor: Array) -> Array:
    return np.exp(np.minimum(predictor, LARGEST))


def _log_cdf(predictor: Array) -> Array:
    # The hazard underflows long before its logarithm does.
    return np.log(-np.expm1(-_hazard(np.maximum(predictor, -40.0)))) + np.minimum(predictor + 40, 0)


def _event_terms(predictor: Array) -> tuple[Array, Array, Array]:
    """The hazard, an event's slope, and its curvature over that slope."""
    u = _hazard(predictor)
    slope = 1 / exprel(u)
    return u, slope, np.where(u < 1e-5, u / 2, slope + u - 1)


def _support(mean: Array, sd: Array, happened: Array) -> Array:
    """The (2, n) ends of the range that holds the Gaussian times the likelihood."""
    # Without the event, the product's mode solves a + variance * exp(a) = mean.
    pull = wrightomega(mean + 2 * np.log(sd))
    mode = np.where(pull < 1, mean - pull, np.log(np.maximum(pull, 1) / sd**2))
    u, reach = _hazard(np.maximum(mode, -LARGEST)), REACH * sd
    rise = REACH**2 / 2 + REACH * np.sqrt(u)
    without = mode - np.minimum(reach, rise / u), np.minimum(mode + reach, np.log(u + rise))
    centre = np.clip(0.0, mean, mean + sd**2)
    return np.where(happened, [centre - reach, centre + reach], without)
