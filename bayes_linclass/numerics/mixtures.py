"""Moments and quantiles of mixtures of Gaussians."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_linclass.numerics.rows import Array


def of_mixture(
    weights: Array, means: Array, variances: Array, probabilities: Sequence[float]
) -> Array:
    """The marginals of n mixtures of K Gaussians, from (K, n) moments."""
    mean, sds = weights @ means, np.sqrt(np.maximum(variances, 1e-300))
    found = [mean, np.sqrt(weights @ (variances + (means - mean) ** 2))]
    for probability in probabilities:
        own = means + ndtri(probability) * sds
        low, high, point = own.min(axis=0), own.max(axis=0), weights @ own
        # Newton's method, kept between the components' own quantiles.
        for _ in range(60 * (len(weights) > 1)):
            z = np.clip((point - means) / sds, -35, 35)
            excess = weights @ ndtr(z) - probability
            if np.abs(excess).max(initial=0) < 1e-10:
                break
            low, high = np.where(excess < 0, point, low), np.where(excess > 0, point, high)
            point = point - excess * np.sqrt(2 * np.pi) / (weights @ (np.exp(-z * z / 2) / sds))
            point = np.where((low <= point) & (point <= high), point, (low + high) / 2)
        found.append(point)
    return np.array(found)
