"""A Gaussian prior on standardised coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_linclass.numerics.rows import Array

DEFAULT_SD = 2.5


@dataclass(frozen=True, eq=False)
class Prior:
    """N(mean, (root.T @ root)^-1): `root @ (theta - mean)` is standard normal."""

    mean: Array
    root: Array

    @cached_property
    def precision(self) -> Array:
        return self.root.T @ self.root

    @cached_property
    def factor(self) -> Array:
        return np.linalg.inv(self.root)

    @cached_property
    def log_normaliser(self) -> float:
        return float(np.linalg.slogdet(self.root)[1] - len(self.mean) / 2 * np.log(2 * np.pi))

    def log_kernel(self, theta: Array) -> Array:
        return -0.5 * np.sum(((theta - self.mean) @ self.root.T) ** 2, axis=-1)

    def gradient(self, theta: Array) -> Array:
        return -self.root.T @ (self.root @ (theta - self.mean))

    def widened(self, scale: float) -> "Prior":
        return Prior(self.mean, self.root / scale)

    def for_predictors(self, n_predictors: int) -> "Prior":
        """The prior of each class against class 0 when any two classes differ by this one."""
        if n_predictors == 1:
            return self
        root = np.kron(between_classes(n_predictors), self.root)
        return Prior(np.tile(self.mean, n_predictors), root)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((size, len(self.mean))) @ self.factor.T


def between_classes(n_predictors: int) -> Array:
    """Whitens classes' differences from class 0, which correlate at one half if all are alike."""
    return np.linalg.inv(np.linalg.cholesky((np.eye(n_predictors) + 1) / 2))


def default_prior(size: int, n_predictors: int) -> Prior:
    return Prior(np.zeros(size), np.eye(size) / DEFAULT_SD).for_predictors(n_predictors)
