"""The precision of a prior under which the columns' coefficients are independent."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.protocols import Linear


@cache
def class_root(n_sets: int) -> Array:
    """Sets are against the baseline, so they correlate at one half if no class is special."""
    return np.linalg.cholesky((np.eye(n_sets) + 1) / 2)


@cache
def class_unmixing(n_sets: int) -> Array:
    """Its inverse, which whitens the sets."""
    return np.linalg.inv(class_root(n_sets))


@dataclass(frozen=True, eq=False)
class DiagonalPrecision:
    """`sds` serve each of `n_sets` classes, whose coefficients correlate at one half.

    Only `curvature` and `transformed` form a matrix with an entry for every pair.
    """

    kind: ClassVar[str] = "diagonal"
    sds: Array
    n_sets: int = 1

    @cached_property
    def between(self) -> Array:
        """A root of the classes' correlation."""
        return class_root(self.n_sets)

    @property
    def _unmixing(self) -> Array:
        return class_unmixing(self.n_sets)

    @property
    def curvature(self) -> Array:
        diagonal = np.diag(self.sds**-2.0)
        if self.n_sets == 1:
            return diagonal
        return np.kron(self._unmixing.T @ self._unmixing, diagonal)

    def among(self, places: Array) -> sparse.csr_array:
        """The `curvature` of those entries."""
        whole = sparse.kron(
            self._unmixing.T @ self._unmixing, sparse.diags_array(self.sds**-2.0), "csr"
        )
        return whole[places][:, places]

    def bare(self) -> Self:
        return self

    def last(self, count: int) -> Self:
        return self

    @property
    def log_determinant(self) -> float:
        of_classes = len(self.sds) * np.log(self.between.diagonal()).sum()
        return -2 * float(self.n_sets * np.log(self.sds).sum() + of_classes)

    @cached_property
    def sd(self) -> Array:
        return np.tile(self.sds, self.n_sets)

    def times(self, vector: Array) -> Array:
        return self._mixed(self._unmixing.T, self.whiten(vector)) / self.sd

    def spread(self, normals: Array) -> Array:
        return self._mixed(self.between, normals) * self.sd

    def whiten(self, offsets: Array) -> Array:
        return self._mixed(self._unmixing, offsets / self.sd)

    def widened(self, scale: float | Array) -> Self:
        """An array has an entry for each coefficient, and is the same for every class."""
        return replace(self, sds=self.sds * np.atleast_1d(scale)[: len(self.sds)])

    def transformed(self, linear: Linear) -> DensePrecision:
        return DensePrecision(linear(self.spread(np.eye(len(self.sd)))).T)

    def _mixed(self, matrix: Array, values: Array) -> Array:
        if self.n_sets == 1:
            return values
        return (matrix @ values.reshape(*values.shape[:-1], self.n_sets, -1)).reshape(values.shape)
