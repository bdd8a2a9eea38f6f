"""Regression is one latent Gaussian model: a row's predictors are linear in theta, and theta is
Gaussian given hyperparameters h. The solvers know its parts only by what is written here.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser

# A precision before it is factorised, in the form that suits the predictor map. Two can be added,
# and one can be multiplied by a number.
Curvature = Any
# A linear map of the last axis of an array.
Linear = Callable[[Array], Array]


class Rivalry(NamedTuple):
    """A (C, C, n) curvature as two (C, n) arrays. Off its `diagonal`, it is minus the products of
    the `shares`.
    """

    diagonal: Array
    shares: Array

    def __mul__(self, factors: Any) -> "Rivalry":
        return Rivalry(self.diagonal * factors, self.shares * factors**0.5)


# Minus the second derivatives of some rows in their predictors.
Bend = Array | Rivalry


class Block(Protocol):
    """A predictor map at some rows. Its sums count each row by its weight."""

    def predictors(self, function: Any, offset: bool = True) -> Array:
        """(C, n) values under one vector, or (C, S, n) under S of them."""

    def pull(self, slope: Array) -> Array:
        """The gradient in theta, from (C, n) slopes in the predictors."""

    def curvature(self, bend: Any) -> Curvature:
        """The same for a `Bend` that its likelihood gave."""

    def covariance(self, of_theta: Array) -> Array:
        """The (C, C, n) covariance of the predictors, from a (P, P) one."""


class PredictorMap(Protocol):
    """From theta to `n_predictors` values for each row. It chooses the kind of precision."""

    kind: ClassVar[str]
    n_predictors: int
    standardiser: Standardiser

    @property
    def axes(self) -> dict[str, int]:
        """The lengths against which a saved file is checked. "coefficient" is that of theta."""

    def function(self, theta: Array) -> Any:
        """A (P,) vector or (S, P) draws, prepared once for every block."""

    def at(self, rows: Rows) -> Block: ...

    def factorise(self, curvature: Curvature) -> "Precision | None":
        """None if it is not numerically positive definite."""

    def to_raw(self, theta: Array) -> Array: ...

    def from_raw(self, raw: Array) -> Array: ...

    def of_columns(self, theta: Array) -> Array:
        """The (C, M) part of theta that multiplies the standardised columns."""

    def admissible(self, theta: Array) -> Array:
        """A Gaussian's draws, with any cutpoints put in order."""

    def unconstrained(self, theta: Array) -> Array:
        """The free variables of the twin."""

    def tangent(self, theta: Array) -> Linear:
        """The derivative of `unconstrained` there."""

    def names(self, schema: Any) -> list[str]: ...


class Precision(Protocol):
    """A factorised precision. Below, L is some matrix whose L @ L.T is the covariance."""

    @property
    def curvature(self) -> Curvature: ...

    @property
    def log_determinant(self) -> float: ...

    @property
    def sd(self) -> Array: ...

    @property
    def covariance(self) -> Array: ...

    def solve(self, vector: Array) -> Array:
        """The covariance times a vector."""

    def times(self, vector: Array) -> Array:
        """The precision times a vector."""

    def spread(self, normals: Array) -> Array:
        """L along the last axis: draws of the Gaussian from standard normal ones."""

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `spread`."""

    def loadings(self, functions: Array) -> Array:
        """L.T along the last axis: linear functions of theta as functions of those normals."""

    def widened(self, scale: float) -> "Precision": ...

    def transformed(self, linear: Linear) -> "Precision": ...

    def row_loadings(self, predictors: PredictorMap) -> Callable[[Block], Array]:
        """From a block to the (C, P, n) loadings of its predictors."""

    def row_covariance(self, predictors: PredictorMap) -> Callable[[Block], Array]:
        """From a block to the (C, C, n) covariance of its predictors."""
