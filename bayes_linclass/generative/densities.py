"""Gaussian class densities with known parameters (Bishop 4.2.1)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_linclass.numerics.logs import log_student_t
from bayes_linclass.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Gaussians:
    """S sets of class densities: means (S, K, d), covariances (S, K or 1, d, d) or (S, K, d)."""

    means: Array
    covariances: Array

    @property
    def diagonal(self) -> bool:
        return self.covariances.ndim == 3

    @cached_property
    def roots(self) -> Array:
        """Matrices (or their diagonals) that whiten a residual."""
        if self.diagonal:
            return 1 / np.sqrt(self.covariances)
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    def whitened(self, x: Array) -> Array:
        """(S, K, d, n) residuals of (n, d) rows."""
        if self.diagonal:
            residuals = x.T - self.means[..., None]
            return np.multiply(residuals, self.roots[..., None], out=residuals)
        return self.roots @ x.T - self.roots @ self.means[..., None]

    def distances(self, x: Array) -> Array:
        """(S, K, n) squared Mahalanobis distances."""
        if self.diagonal or self.covariances.shape[1] > 1:
            z = self.whitened(x)
            return np.einsum("skdn,skdn->skn", z, z)
        # One covariance whitens the rows once for all classes.
        z, means = self.roots[:, 0] @ x.T, self.means @ self.roots[:, 0].swapaxes(1, 2)
        squares = np.einsum("sdn,sdn->sn", z, z)[:, None] + (means**2).sum(axis=2, keepdims=True)
        return np.maximum(squares - 2 * means @ z, 0.0)

    @cached_property
    def log_root_diagonals(self) -> Array:
        return np.log(self.roots if self.diagonal else self.roots.diagonal(0, -2, -1))

    def log_density(self, x: Array, student_t: float | None = None) -> Array:
        """(K, S, n). With `student_t` the covariances are scale matrices of that many degrees."""
        if student_t is None:
            kernel = -(self.distances(x) + x.shape[1] * np.log(2 * np.pi)) / 2
        elif self.diagonal:
            kernel = log_student_t(self.whitened(x) ** 2, student_t, 1).sum(axis=2)
        else:
            kernel = log_student_t(self.distances(x), student_t, x.shape[1])
        return (kernel + self.log_root_diagonals.sum(axis=-1)[..., None]).swapaxes(0, 1)

    def draw(self, labels: Array, rng: np.random.Generator) -> Array:
        """A row of each given class, under the first set of densities."""
        noise = rng.standard_normal((len(labels), self.means.shape[-1]))
        if self.diagonal:
            return self.means[0, labels] + noise * np.sqrt(self.covariances[0, labels])
        factors = np.linalg.cholesky(self.covariances[0])
        for group, factor in enumerate(factors):
            own = labels == group if len(factors) > 1 else slice(None)
            noise[own] = noise[own] @ factor.T
        return self.means[0, labels] + noise


def linear_weights(shared: Gaussians, log_class_prior: Array) -> Array:
    """(K, M) weights of the linear discriminants (Bishop 4.69, 4.70)."""
    root, means = shared.roots[0, 0], shared.means[0]
    whitened = means @ root.T
    return np.column_stack([log_class_prior - (whitened**2).sum(axis=1) / 2, whitened @ root])
