"""What any prior must give, and the Gaussian that it is once its hyperparameters are known."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.precision.dense import DensePrecision
from bayes_linclass.regression.precision.diagonal import class_unmixing
from bayes_linclass.regression.protocols import Linear

DEFAULT_SD = 2.5
# A column with two values is scaled by at least this share of the gap between them.
LEAST_SCALE = 0.25


class Prior(Protocol):
    """On theta. `kind` names its twin and its place in a saved file."""

    kind: ClassVar[str]

    def given(self, h: Array | None) -> "Gaussian":
        """At these hyperparameters, or with None at typical ones."""

    def log_hyperdensity(self, h: Array) -> float: ...

    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def widened(self, scale: float) -> "Prior": ...

    def twin_data(self, to_raw: Linear) -> dict[str, Array]:
        """All that its twin is told of it, in raw units."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """It is itself a prior, with no hyperparameters."""

    kind: ClassVar[str] = "gaussian"
    mean: Array
    # Dense or diagonal.
    precision: Any

    def given(self, h: Array | None) -> "Gaussian":
        return self

    def log_hyperdensity(self, h: Array) -> float:
        return 0.0

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + self.precision.spread(rng.standard_normal((size, len(self.mean))))

    def widened(self, scale: float) -> Self:
        return replace(self, precision=self.precision.widened(scale))

    def twin_data(self, to_raw: Linear) -> dict[str, Array]:
        cholesky = lower_root(to_raw(self.precision.spread(np.eye(len(self.mean)))))
        return {"prior_mean": to_raw(self.mean), "prior_cholesky": cholesky}

    @property
    def log_normaliser(self) -> float:
        return float(self.precision.log_determinant - len(self.mean) * np.log(2 * np.pi)) / 2

    def log_kernel(self, theta: Array) -> Array:
        return -0.5 * np.sum(self.precision.whiten(theta - self.mean) ** 2, axis=-1)

    def gradient(self, theta: Array) -> Array:
        return -self.precision.times(theta - self.mean)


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
