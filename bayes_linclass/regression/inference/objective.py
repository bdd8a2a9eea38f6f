"""The log posterior of a linear model: the chain rule through the rows, once for every link."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.grouped_matrix import GroupedMatrix
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.ordered_logit import OrderedLogit, ordered_logit
from bayes_linclass.regression.protocols import Block, Curvature, PredictorMap

DRAWS_AT_ONCE = 256


class Evaluation(NamedTuple):
    value: float
    gradient: Array
    precision: Curvature


@dataclass(frozen=True, eq=False)
class Objective:
    """The summed log likelihood plus the prior's log kernel (Bishop 4.142).

    The prior is a Gaussian with the curvature that the `PredictorMap` takes.
    """

    rows: RowSource
    predictors: Any
    likelihood: Likelihood
    prior: Any

    def __call__(self, theta: Array, with_precision: bool) -> Evaluation:
        likelihood, prior = self.likelihood, self.prior

        def terms(block: Block, predictor: Array, rows: Rows) -> Terms:
            if with_precision:
                value, slope, bend = likelihood.compact_derivatives(predictor, rows.target)
            else:
                value, slope = likelihood.value_and_slope(predictor, rows.target)
            curvature = block.curvature(bend) if with_precision else 0.0
            return rows.weighted(value).sum(), block.gradient(slope), curvature

        value, gradient, curvature = self._sum(theta, terms, self.width)
        return Evaluation(
            float(value + prior.log_kernel(theta)),
            gradient + prior.gradient(theta),
            curvature + prior.curvature if with_precision else None,
        )

    @property
    def width(self) -> int:
        """That of a sum of `compact_derivatives`, which ordered classes have in full."""
        size = self.likelihood.n_predictors
        return curvature_width(size) if self.likelihood.ordered else min(4 * size, 256) * (size > 8)

    def factorise(self, curvature: Curvature) -> Any:
        return self.predictors.factorise(curvature)

    def origin(self) -> Array:
        return origin_of(self.rows, self.predictors, self.likelihood)

    def skew(self, gaussian: GaussianPosterior) -> Array:
        """The log likelihood's third derivatives at its centre, summed over its covariance."""
        moments, skew = gaussian.block_moments(self.rows.is_sparse), self.likelihood.skew

        def terms(block: Block) -> Terms:
            mean, covariance = moments(block)
            return (block.gradient(skew(mean, block.rows.target, covariance)),)

        return self.sum(terms, gaussian.width(self.rows.is_sparse))[0]

    def gradient(self, theta: Array) -> Array:
        slope = self.likelihood.slope
        (gradient,) = self._sum(
            theta, lambda at, a, rows: (at.gradient(slope(a, rows.target)),), self.width
        )
        return gradient + self.prior.gradient(theta)

    def steering(self, theta: Array) -> tuple[Array, Curvature]:
        """For one predictor: the gradient, and a precision of five digits in half the time."""
        likelihood = self.likelihood

        def terms(block: Block, predictor: Array, rows: Rows) -> Terms:
            bend = likelihood.curvature(predictor, rows.target).astype(np.float32)
            # Columns beyond the range of single precision give a matrix that cannot be factorised.
            with np.errstate(all="ignore"):
                curvature = block.curvature(bend)
            return block.gradient(likelihood.slope(predictor, rows.target)), curvature

        gradient, curvature = self._sum(theta, terms, 0)
        return gradient + self.prior.gradient(theta), curvature + self.prior.curvature

    def information(self, theta: Array) -> Curvature:
        """The expected precision of the likelihood alone."""
        bend = self.likelihood.expected_curvature
        width = curvature_width(self.likelihood.n_predictors)
        return self._sum(theta, lambda at, a, rows: (at.curvature(bend(a, rows.target)),), width)[0]

    def log_likelihood(self, draws: Array) -> Array:
        """At each of (S, P) draws, in memory that is bounded in the rows."""
        values, held = [], 2 if self.likelihood.ordered else self.likelihood.n_predictors
        plain = isinstance(self.predictors, Cutpoints)
        # Fewer with many classes, so that NumPy's inner loops, over the rows, stay long.
        at_once = min(max(2 * DRAWS_AT_ONCE // held, 8), DRAWS_AT_ONCE)
        with progress_bar("Weighing draws", "draws", len(draws)) as progress:
            for first in range(0, len(draws), 8 * DRAWS_AT_ONCE):
                batch = draws[first : first + 8 * DRAWS_AT_ONCE]
                parts = [batch[start : start + at_once] for start in range(0, len(batch), at_once)]
                functions = [self.predictors.function(part) for part in parts]
                ordered = [
                    ordered_logit(self.likelihood, part.T) if plain else None for part in parts
                ]
                terms = partial(_summed, self.predictors, self.likelihood, functions, ordered)
                values.append(self.rows.sum(terms, 4 * at_once * held)[0])
                progress.update(len(batch))
        return np.concatenate(values)

    def sum(self, work: Callable[[Block], Terms], width: int = 0) -> Terms:
        # A local name, so that a cluster's workers are not sent the rows with each task.
        predictors = self.predictors
        return self.rows.sum(lambda rows: work(predictors.at(rows)), width)

    def collect(self, work: Callable[[Block], Array], width: int = 0) -> Array:
        predictors = self.predictors
        return self.rows.collect(lambda rows: work(predictors.at(rows)), width)

    def _sum(self, theta: Array, work: Callable[..., Terms], width: int) -> Terms:
        function = self.predictors.function(theta)
        return self.sum(lambda block: work(block, block.predictors(function), block.rows), width)


@dataclass(frozen=True, eq=False)
class GroupedObjective(Objective):
    """All rows are one block, whose pattern of levels is worked out once."""

    matrix: GroupedMatrix

    def origin(self) -> Array:
        layout = self.matrix.layout
        coefficients = origin_of(self.rows, layout.columns, self.likelihood)
        return np.append(np.zeros(layout.n_effects), coefficients)

    def skew(self, gaussian: GaussianPosterior) -> Array:
        by_row = self.matrix.skew(self.likelihood, gaussian.location, gaussian.precision)
        return self.matrix.gradient(by_row)

    def sum(self, work: Callable[[Block], Terms], width: int = 0) -> Terms:
        return work(self.matrix)

    def collect(self, work: Callable[[Block], Array], width: int = 0) -> Array:
        return work(self.matrix)


def _summed(
    predictors: PredictorMap,
    likelihood: Likelihood,
    functions: list[Any],
    ordered: list[OrderedLogit | None],
    rows: Rows,
) -> Terms:
    block: Any = predictors.at(rows)

    def summed(function: Any, quick: OrderedLogit | None) -> Array:
        if (
            quick
            and (logs := quick.log_likelihood(block.shared(function), rows.target)) is not None
        ):
            return rows.frequencies.dot(logs)
        if (near := likelihood.neighbouring(rows.target)) is None:
            return likelihood.summed(block.predictors(function), rows)
        smaller, target, pair = near
        return smaller.summed(block.chosen(function, pair), replace(rows, target=target))

    return (np.concatenate(list(map(summed, functions, ordered))),)


def curvature_width(n_predictors: int) -> int:
    """The `width` of a sum that holds a (C, C, n) curvature. Few classes take the usual blocks."""
    return min(n_predictors**2, max(256, n_predictors**2 // 16)) if n_predictors > 8 else 0


def origin_of(rows: RowSource, predictors: Columns, likelihood: Likelihood) -> Array:
    """No slopes, and the intercept or the cutpoints that suit the likelihood."""
    theta = np.zeros(predictors.size)
    if predictors.standardiser.intercept:
        start = likelihood.start(rows)
        theta[: len(start)] = start
    return theta


def predictors_under(predictors: PredictorMap, theta: Array) -> Callable[[Rows], Array]:
    """From rows to their (C, n) predictors under a vector, or (C, S, n) under (S, P) draws."""
    function = predictors.function(theta)
    return lambda rows: predictors.at(rows).predictors(function)
