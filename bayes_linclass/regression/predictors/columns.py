"""Predictors that are each a linear function of the same standardised columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Affine, Basis, Standardiser
from bayes_linclass.regression.precision.dense import factorised
from bayes_linclass.regression.predictors import class_pairs
from bayes_linclass.regression.protocols import Bend, Block, Linear, Precision, Rivalry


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
    def axes(self) -> dict[str, int]:
        return {"coefficient": self.size}

    def function(self, theta: Array) -> Any:
        if theta.ndim == 2:
            theta = theta.reshape(len(theta), self.n_predictors, -1).swapaxes(0, 1)
        return self.standardiser.affine(theta), (self.n_predictors, *theta.shape[1:2])

    def at(self, rows: Rows) -> Block:
        return ColumnsAt(self.standardiser.at(rows), rows)

    def factorise(self, curvature: Array) -> Precision | None:
        return factorised(curvature)

    def to_raw(self, theta: Array) -> Array:
        return self.standardiser.to_raw(theta)

    def from_raw(self, raw: Array) -> Array:
        return self.standardiser.from_raw(raw)

    def of_columns(self, theta: Array) -> Array:
        return theta.reshape(self.n_predictors, -1)

    def spanned(self, directions: Array) -> Array:
        """From (M, r) directions of one predictor's coefficients, all of their like in theta."""
        return np.kron(np.eye(self.n_predictors), directions)

    def admissible(self, theta: Array) -> Array:
        return theta

    def unconstrained(self, theta: Array) -> Array:
        return self.to_raw(theta)

    def tangent(self, theta: Array) -> Linear:
        return self.to_raw

    def names(self, schema: Any) -> list[str]:
        return schema.coefficient_names


class ColumnsAt(NamedTuple):
    basis: Basis
    rows: Rows

    def predictors(self, function: tuple[Affine, tuple[int, ...]], offset: bool = True) -> Array:
        values = self.basis.apply(function[0])
        values = values.reshape(*function[1], values.shape[1])
        return values + self.rows.offset if offset and self.rows.offset is not None else values

    def pull(self, slope: Array) -> Array:
        return self.basis.project(self.rows.weighted(slope)).ravel()

    def curvature(self, bend: Bend) -> Array:
        """Its block (k, j) is Phi.T diag(bend[k, j]) Phi (Bishop 4.110)."""
        bend = self.rows.weighted(bend)
        if isinstance(bend, Rivalry):
            return class_pairs.gram_of_rivals(self.basis, bend)
        return self.basis.gram(bend[0, 0]) if len(bend) == 1 else class_pairs.gram(self.basis, bend)

    def covariance(self, of_theta: Array) -> Array:
        return class_pairs.covariance(self.basis, of_theta)
