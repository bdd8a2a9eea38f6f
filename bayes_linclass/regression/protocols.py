"""What the solvers know of a model's linear algebra: a row's predictors are linear in theta."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows

# A precision before it is factorised, in the form that suits the predictor map. Two can be added.
Curvature = Any
# A linear map of the last axis of an array.
Linear = Callable[[Array], Array]


class SoftmaxCurvature(NamedTuple):
    """A (C, C, n) curvature as two (C, n) arrays. Off its `diagonal`, it is minus the products of
    the `shares`.
    """

    diagonal: Array
    shares: Array

    def __mul__(self, factors: Any) -> "SoftmaxCurvature":
        return SoftmaxCurvature(self.diagonal * factors, self.shares * factors**0.5)

    def in_full(self) -> Array:
        full, classes = -self.shares[:, None] * self.shares, np.arange(len(self.shares))
        full[classes, classes] = self.diagonal
        return full


# Minus the second derivatives of some rows' log likelihoods in their predictors.
RowCurvature = Array | SoftmaxCurvature


class Block(Protocol):
    """A predictor map at some rows. Its sums count each row by its weight."""

    @property
    def rows(self) -> Rows: ...

    def predictors(self, function: Any) -> Array:
        """(C, n) values under one vector, or (C, S, n) under S of them."""

    def gradient(self, slope: Array) -> Array:
        """In theta, from (C, n) slopes in the predictors."""

    def curvature(self, of_rows: Any) -> Curvature:
        """The same for a `RowCurvature`."""

    def covariance(self, of_theta: Any) -> Array:
        """The (C, C, n) covariance of the predictors, from what the precision gives of theta's."""


class PredictorMap(Protocol):
    """From theta to `n_predictors` values for each row. It chooses the kind of precision."""

    @property
    def n_predictors(self) -> int: ...

    def function(self, theta: Array) -> Any:
        """A (P,) vector or (S, P) draws, prepared once for every block."""

    def at(self, rows: Rows) -> Block: ...

    def factorise(self, curvature: Curvature) -> Any:
        """A `Precision`, or None if it is not numerically positive definite."""

    def admissible(self, theta: Array) -> Array:
        """A Gaussian's draws, with any cutpoints put in order."""


class Precision(Protocol):
    """A factorised precision. Below, L is some matrix whose L @ L.T is the covariance."""

    @property
    def log_determinant(self) -> float: ...

    def solve(self, vector: Array) -> Array:
        """The covariance times a vector."""

    def spread(self, normals: Array) -> Array:
        """L along the last axis: draws of the Gaussian from standard normal ones."""

    def loadings(self, function: Array) -> Array:
        """L.T: a linear function of theta as a function of those normals."""

    def row_covariance(self, predictors: Any, is_sparse: bool) -> Callable[[Block], Array]:
        """From a block to the (C, C, n) covariance of its predictors."""

    def last(self, count: int) -> Any:
        """The dense marginal precision of theta's last entries, the coefficients."""

    def bare(self) -> "Precision":
        """Without the covariances that it has worked out."""
