"""One Gaussian for theta: what Laplace's method or EP finds at fixed hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.protocols import Block

# The (C, n) mean and (C, C, n) covariance of some rows' predictors.
Moments = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """The precision is of the kind that the `PredictorMap` makes.

    Without groups, `mean`, `cov` and `sd` are those of the raw coefficients.
    """

    predictors: Any
    location: Array
    precision: Any

    @property
    def mean(self) -> Array:
        return self.predictors.to_raw(self.location)

    @cached_property
    def raw(self) -> DensePrecision:
        return self.precision.transformed(self.predictors.to_raw)

    @property
    def cov(self) -> Array:
        return self.raw.covariance

    @cached_property
    def sd(self) -> Array:
        return self.precision.transformed(self.predictors.to_raw).sd

    @property
    def log_volume(self) -> float:
        """Its integral over its height at the mean."""
        return float(len(self.location) * np.log(2 * np.pi) - self.precision.log_determinant) / 2

    def moved(self, shift: Array) -> "GaussianPosterior":
        return replace(self, location=self.location + shift)

    def bare(self) -> "GaussianPosterior":
        return replace(self, precision=self.precision.bare())

    def block_moments(self, is_sparse: bool = False) -> Callable[[Block], Moments]:
        centre = self.predictors.function(self.location)
        covariance = self.precision.row_covariance(self.predictors, is_sparse)
        return lambda block: (block.predictors(centre), covariance(block))

    def predictor_moments(self, of: RowSource) -> Callable[[Rows], Moments]:
        """A function of blocks `of` these rows."""
        moments, predictors = self.block_moments(of.is_sparse), self.predictors
        return lambda rows: moments(predictors.at(rows))

    def width(self, is_sparse: bool) -> int:
        """Numbers per row that those moments allocate, capped to keep blocks long."""
        count = self.predictors.n_predictors
        if not isinstance(self.precision, DensePrecision):
            return 64 * count
        if self.precision.suits_sparse_rows(is_sparse):
            return min(16 * count**2, 1024)
        return min(len(self.location) * count, max(1024, count**2 // 8))
