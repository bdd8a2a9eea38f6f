"""A precision with an entry for every pair of coefficients."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dlauum, dpotrf, dpotrs, dtrtri

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.protocols import Block, Linear, PredictorMap

# From this many predictors, the covariance's blocks are much less work than its factor.
MANY_PREDICTORS = 7
# From this size, a product of two matrices is worth shortening.
LARGE = 400
# From this many coefficients, a sparse row is quicker by the covariances of its own few columns.
MANY_COEFFICIENTS = 64
# Larger variances cancel in a row's predictor, with a loss of digits that the factor avoids.
SAFE_VARIANCE = 1e6


class DensePrecision:
    """From a `factor` of the covariance, factor @ factor.T, which may be singular; or from a
    `root` of the precision, root.T @ root; or from its lower `cholesky`. The rest follow on need.
    """

    def __init__(self, factor: Any = None, root: Any = None, cholesky: Any = None) -> None:
        self._cholesky, self.kind = cholesky, "covariance" if root is None else "precision"
        if factor is not None:
            self._factor = factor
        else:
            self._root = root if cholesky is None else cholesky.T

    def __reduce__(self) -> tuple:
        return DensePrecision, (self.stored,) if self.kind == "covariance" else (None, self.stored)

    @property
    def stored(self) -> Array:
        """What a file holds: the square root of the matrix that `kind` names."""
        return self._factor if self.kind == "covariance" else self._root

    @cached_property
    def _factor(self) -> Array:
        if self._cholesky is None:
            return np.linalg.inv(self._root)
        return dtrtri(self._cholesky, lower=True)[0].T

    @cached_property
    def _root(self) -> Array:
        return np.linalg.inv(self._factor)

    @cached_property
    def curvature(self) -> Array:
        root = self._root
        if len(root) < LARGE or np.count_nonzero(root) > root.size / 64:
            return root.T @ root
        # As under a prior of independent coefficients, where only the intercept's row is full.
        is_full = np.count_nonzero(root, axis=1) > len(root) / 8
        full, thin = root[is_full], sparse.csr_array(root * ~is_full[:, None])
        return full.T @ full + thin.T @ thin

    def among(self, places: Array) -> Array:
        """The `curvature` of those entries."""
        return self.curvature[np.ix_(places, places)]

    @cached_property
    def log_determinant(self) -> float:
        if self._cholesky is not None:
            return 2 * float(np.log(self._cholesky.diagonal()).sum())
        return float(np.linalg.slogdet(self.stored)[1]) * (-2 if self.kind == "covariance" else 2)

    @property
    def sd(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self._factor, self._factor))

    @property
    def covariance(self) -> Array:
        if self._cholesky is None or len(self._cholesky) < LARGE:
            return self._factor @ self._factor.T
        # The factor is triangular, which saves two thirds of the work.
        return mirrored(dlauum(self._factor.T, lower=True)[0])

    def solve(self, vector: Array) -> Array:
        if self._cholesky is None:
            return self.spread(self.loadings(vector))
        return dpotrs(self._cholesky, vector, lower=True)[0]

    def times(self, vector: Array) -> Array:
        return self._root.T @ (self._root @ vector)

    def spread(self, normals: Array) -> Array:
        return normals.dot(self._factor.T)

    def whiten(self, offsets: Array) -> Array:
        return offsets @ self._root.T

    def loadings(self, functions: Array) -> Array:
        return functions.dot(self._factor)

    def widened(self, scale: float | Array) -> "DensePrecision":
        """With every sd multiplied by a number, or each by its own."""
        return DensePrecision(root=self._root / scale)

    def transformed(self, linear: Linear) -> "DensePrecision":
        return DensePrecision(linear(self._factor.T).T)

    def last(self, count: int) -> "DensePrecision":
        return self

    def bare(self) -> "DensePrecision":
        return self if self._cholesky is None else DensePrecision(cholesky=self._cholesky)

    @property
    def cells(self) -> int:
        return self._root.size

    def row_loadings(self, predictors: PredictorMap) -> Callable[[Any], Array]:
        """From a block to the (C, P, n) loadings of its predictors."""
        function = predictors.function(self._factor.T)
        return lambda block: block.predictors(function, offset=False)

    def row_covariance(self, predictors: PredictorMap, is_sparse: bool) -> Callable[[Block], Array]:
        if predictors.n_predictors >= MANY_PREDICTORS or self.suits_sparse_rows(is_sparse):
            covariance = self.kept_covariance
            return lambda block: block.covariance(covariance)
        loadings = self.row_loadings(predictors)
        return lambda block: np.einsum("kpn,jpn->kjn", each := loadings(block), each)

    def suits_sparse_rows(self, is_sparse: bool) -> bool:
        if not is_sparse or len(self._factor) < MANY_COEFFICIENTS:
            return False
        return bool(self.kept_covariance.diagonal().max() < SAFE_VARIANCE)

    @cached_property
    def kept_covariance(self) -> Array:
        return self.covariance


def mirrored(lower: Array) -> Array:
    """The symmetric matrix of which LAPACK gave one triangle, with zeros above it."""
    whole = lower.T + lower
    whole.flat[:: len(whole) + 1] /= 2
    return whole


def factorised(matrix: Array) -> DensePrecision | None:
    """None if the matrix is not numerically positive definite."""
    cholesky, failure = dpotrf(matrix, lower=True)
    sound = not failure and np.isfinite(cholesky.trace())
    return DensePrecision(cholesky=cholesky) if sound else None


def of_covariance(covariance: Array) -> DensePrecision:
    return DensePrecision(np.linalg.cholesky(np.atleast_2d(covariance)))
