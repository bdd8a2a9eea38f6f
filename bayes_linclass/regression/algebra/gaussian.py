"""The Gaussian that the coefficients' prior is, once any hyperparameters are known."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import gammaln

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.diagonal import class_unmixing
from bayes_linclass.regression.protocols import Linear

DEFAULT_SD = 2.5
# A column with two values is scaled by at least this share of the gap between them.
LEAST_SCALE = 0.25


@dataclass(frozen=True, eq=False)
class Gaussian:
    kind: ClassVar[str] = "gaussian"
    mean: Array
    # Dense or diagonal.
    precision: Any

    @property
    def curvature(self) -> Array:
        return self.precision.curvature

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + self.precision.spread(rng.standard_normal((size, len(self.mean))))

    def widened(self, scale: float | Array) -> Self:
        return replace(self, precision=self.precision.widened(scale))

    def twin_data(self, to_raw: Linear) -> dict[str, Array]:
        """All that its twin is told of it, in raw units."""
        cholesky = lower_root(to_raw(self.precision.spread(np.eye(len(self.mean)))))
        return {"prior_mean": to_raw(self.mean), "prior_cholesky": cholesky}

    @property
    def log_normaliser(self) -> float:
        return float(self.precision.log_determinant - len(self.mean) * np.log(2 * np.pi)) / 2

    def log_kernel(self, theta: Array) -> Array:
        return -0.5 * np.sum(self.precision.whiten(theta - self.mean) ** 2, axis=-1)

    def gradient(self, theta: Array) -> Array:
        return -self.precision.times(theta - self.mean)


@dataclass(frozen=True, eq=False)
class OrderedGaussian(Gaussian):
    """Its first `n_predictors` entries are independent, alike, and restricted to be in order.

    The restriction is the likelihood's to enforce: every class has a row that it would rule out.
    """

    kind: ClassVar[str] = "ordered"
    n_predictors: int

    @property
    def log_normaliser(self) -> float:
        return super().log_normaliser + float(gammaln(self.n_predictors + 1))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        draws = super().draw(size, rng)
        draws[:, : self.n_predictors].sort(axis=1)
        return draws

    def twin_data(self, to_raw: Linear) -> dict[str, Array]:
        count, identity = self.n_predictors, np.eye(len(self.mean))
        data = {"cutpoint_mean": self.mean[:count], "cutpoint_sd": self.precision.sd[:count]}
        if count == len(self.mean):
            return data
        per_slope, loadings = to_raw(identity[count:]), to_raw(self.precision.spread(identity))
        return data | {
            "column_mean": per_slope[:, 0] / per_slope[:, count:].diagonal(),
            "prior_mean": to_raw(self.mean)[count:],
            "prior_cholesky": lower_root(loadings[:, count:]),
        }


def lower_root(loadings: Array) -> Array:
    """Of `loadings.T @ loadings`, by QR: forming that product would square its condition number."""
    upper = np.linalg.qr(loadings, mode="r")
    return upper.T * np.sign(upper.diagonal())


def for_each_class(mean: Array, root: Array, n_predictors: int = 1) -> Gaussian:
    """Any two classes differ by coefficients w whose `root @ (w - mean)` is standard normal."""
    if n_predictors > 1:
        mean, root = np.tile(mean, n_predictors), np.kron(class_unmixing(n_predictors), root)
    return Gaussian(mean, DensePrecision(root=root))


def default_prior(size: int, n_predictors: int) -> Gaussian:
    return for_each_class(np.zeros(size), np.eye(size) / DEFAULT_SD, n_predictors)
