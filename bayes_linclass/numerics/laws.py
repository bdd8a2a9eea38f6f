"""The distributions of linear combinations of parameters, exact wherever the posterior allows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayes_linclass.numerics.mixtures import of_mixture
from bayes_linclass.numerics.rows import Array

STRIP_CELLS = 2**22


class Combinations(NamedTuple):
    """Q sums of the parameters at `places`, with the (Q, places) `factors` and Q `constants`."""

    places: Array
    factors: Array
    constants: Array

    def of(self, values: Array) -> Array:
        return values[..., self.places] @ self.factors.T + self.constants

    def variances(self, covariance: Array) -> Array:
        among = covariance[..., self.places, :][..., self.places]
        return ((self.factors @ among) * self.factors).sum(axis=-1)


class Mixed(NamedTuple):
    """Each of n quantities is a mixture of K Gaussians, with these (K, n) moments."""

    weights: Array
    means: Array
    variances: Array

    def marginals(self, probabilities: Sequence[float]) -> Array:
        return of_mixture(*self, probabilities)

    def above_zero(self) -> Array:
        scores = self.means / np.sqrt(np.maximum(self.variances, 1e-300))
        return np.minimum(self.weights @ ndtr(scores), 1.0)


class Drawn(NamedTuple):
    """(S, n) equally weighted draws."""

    values: Array

    def marginals(self, probabilities: Sequence[float]) -> Array:
        # Sorting takes several copies of the draws, so it goes by strips.
        strips = np.array_split(self.values, self.values.size // STRIP_CELLS + 1, axis=-1)
        found = []
        for values in (strip.astype(np.float64, copy=False) for strip in strips):
            ends = np.quantile(values, probabilities, axis=0) if probabilities else np.empty(0)
            found.append(np.array([values.mean(axis=0), values.std(axis=0), *ends]))
        return np.concatenate(found, axis=-1)

    def above_zero(self) -> Array:
        return (self.values > 0).mean(axis=0)


Law = Mixed | Drawn
