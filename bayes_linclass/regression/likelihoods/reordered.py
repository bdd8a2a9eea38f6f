"""A likelihood whose own order of the classes is not the sorted one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.likelihoods.base import Condensed, Likelihood, Tails
from bayes_linclass.regression.protocols import RowCurvature


class Reordered(Likelihood):
    """`order` has the code of the class that `inner` takes first, then that of its second."""

    def __init__(self, inner: Likelihood, order: Sequence[int]) -> None:
        self.inner, self.ranks = inner, np.argsort(order)
        self.link, self.kind, self.ordered = inner.link, inner.kind, inner.ordered
        self.n_predictors, self.n_sets = inner.n_predictors, inner.n_sets
        self.even_odds, self.has_shortcut = inner.even_odds, inner.has_shortcut

    def start(self, rows: RowSource, order: Array | slice = slice(None)) -> Array:
        return self.inner.start(rows, np.argsort(self.ranks))

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        return self.inner.log_likelihood(predictor, self.ranks[target])

    def log_probabilities(self, predictor: Array) -> Array:
        return self.inner.log_probabilities(predictor)[self.ranks]

    def probabilities(self, predictor: Array) -> Array:
        return self.inner.probabilities(predictor)[self.ranks]

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        return self.inner.value_and_slope(predictor, self.ranks[target])

    def slope(self, predictor: Array, target: Array) -> Array:
        return self.inner.slope(predictor, self.ranks[target])

    def curvature(self, predictor: Array, target: Array) -> Array:
        return self.inner.curvature(predictor, self.ranks[target])

    def derivatives(self, predictor: Array, target: Array) -> tuple[Array, Array, Array]:
        return self.inner.derivatives(predictor, self.ranks[target])

    def compact_derivatives(
        self, predictor: Array, target: Array
    ) -> tuple[Array, Array, RowCurvature]:
        return self.inner.compact_derivatives(predictor, self.ranks[target])

    def compact_curvature(self, predictor: Array, target: Array) -> RowCurvature:
        return self.inner.compact_curvature(predictor, self.ranks[target])

    def mean_curvature(self, predictors: Array, target: Array) -> Array:
        return self.inner.mean_curvature(predictors, self.ranks[target])

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        return self.inner.skew(predictor, self.ranks[target], covariance)

    def steepness(self, predictor: Array, target: Array) -> Array:
        return self.inner.steepness(predictor, self.ranks[target])

    def contrast_variances(self, covariance: Array) -> Array:
        return self.inner.contrast_variances(covariance)[np.ix_(self.ranks, self.ranks)]

    def chances_and_contrasts(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        chances, contrasts = self.inner.chances_and_contrasts(mean, covariance)
        return chances[self.ranks], contrasts[np.ix_(self.ranks, self.ranks)]

    def neighbouring(self, target: Array) -> tuple[Likelihood, Array, Array] | None:
        return self.inner.neighbouring(self.ranks[target])

    def summed(self, predictor: Array, block: Rows) -> Array:
        return self.inner.summed(predictor, replace(block, target=self.ranks[block.target]))

    def as_tails(self) -> Tails | None:
        tails = self.inner.as_tails()
        return tails and tails._replace(ranks=tails.ranks[self.ranks])

    def condensed(self, mean: Array, covariance: Array, target: Array) -> Condensed | None:
        return self.inner.condensed(mean, covariance, self.ranks[target])

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return self.inner.moderated(mean, covariance)[self.ranks]

    def integrated(self, mean: Array, covariance: Array) -> Array:
        return self.inner.integrated(mean, covariance)[self.ranks]
