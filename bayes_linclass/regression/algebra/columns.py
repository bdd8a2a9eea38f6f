"""Predictors that are each a linear function of the same standardised columns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Basis, Standardiser
from bayes_linclass.regression.algebra import class_pairs
from bayes_linclass.regression.algebra.dense import DensePrecision, factorised
from bayes_linclass.regression.protocols import (
    RowCurvature,
    SoftmaxCurvature,
)


@dataclass(eq=False)
class Columns:
    kind: ClassVar[str] = "columns"
    standardiser: Standardiser
    n_predictors: int

    @property
    def n_sets(self) -> int:
        return self.n_predictors

    @property
    def size(self) -> int:
        return self.n_predictors * self.standardiser.size

    @property
    def n_fixed(self) -> int:
        """How many entries come before each set of slopes."""
        return self.size // self.n_sets - len(self.standardiser.scale)

    def function(self, theta: Array) -> Any:
        if theta.ndim == 2:
            theta = theta.reshape(len(theta), self.n_predictors, -1).swapaxes(0, 1)
        return self.standardiser.affine(theta), (self.n_predictors, *theta.shape[1:2])

    def at(self, rows: Rows) -> "ColumnsAt":
        return ColumnsAt(self.standardiser.at(rows), rows)

    def factorise(self, curvature: Array) -> DensePrecision | None:
        return factorised(curvature)

    def to_raw(self, theta: Array) -> Array:
        return self.standardiser.to_raw(theta)

    def from_raw(self, raw: Array, omitted: Array | None = None) -> Array:
        return self.standardiser.from_raw(raw, omitted)

    def omitted_slopes(self, theta: Array) -> Array:
        """The raw slopes that `to_raw` folds into the others, for (S, P) draws."""
        by = self.standardiser
        slopes = theta.reshape(len(theta), self.n_sets, -1)[..., -by.n_omitted :]
        return (slopes / by.scale[-by.n_omitted :]).reshape(len(theta), -1)

    def of_columns(self, theta: Array) -> Array:
        """The (C, M) part of theta that multiplies the standardised columns."""
        return theta.reshape(self.n_predictors, -1)

    def spanned(self, directions: Array) -> Array:
        """From (M, r) directions of one predictor's coefficients, all of their like in theta."""
        return np.kron(np.eye(self.n_predictors), directions)

    def admissible(self, theta: Array) -> Array:
        return theta


@dataclass(eq=False, slots=True)
class ColumnsAt:
    basis: Basis
    rows: Rows

    def predictors(self, function: Any, offset: bool = True) -> Array:
        values = self.basis.apply(function[0])
        values = values.reshape(*function[1], values.shape[1])
        return values + self.rows.offset if offset and self.rows.offset is not None else values

    def gradient(self, slope: Array) -> Array:
        return self.basis.project(self.rows.weighted(slope)).ravel()

    def curvature(self, bend: RowCurvature) -> Array:
        """Its block (k, j) is Phi.T diag(bend[k, j]) Phi (Bishop 4.110)."""
        bend = self.rows.weighted(bend)
        if isinstance(bend, SoftmaxCurvature):
            return class_pairs.softmax_gram(self.basis, bend)
        return self.basis.gram(bend[0, 0]) if len(bend) == 1 else class_pairs.gram(self.basis, bend)

    def covariance(self, of_theta: Array) -> Array:
        return class_pairs.covariance(self.basis, of_theta)
