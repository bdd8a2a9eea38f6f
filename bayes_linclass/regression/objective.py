"""The log posterior of a linear model: the chain rule through the rows, once for every link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.standardise import Affine, Basis, Standardiser
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.priors.gaussian import Prior

DRAWS_AT_ONCE = 256


class Evaluation(NamedTuple):
    value: float
    gradient: Array
    precision: Array | None


@dataclass(frozen=True, eq=False)
class Objective:
    """The summed log likelihood plus the prior's log kernel (Bishop 4.142)."""

    rows: RowSource
    standardiser: Standardiser
    likelihood: Likelihood
    prior: Prior

    def __call__(self, theta: Array, with_precision: bool) -> Evaluation:
        function, likelihood = self.standardiser.affine(theta), self.likelihood
        standardiser = self.standardiser

        def terms(block: Rows) -> Terms:
            basis = standardiser.at(block)
            predictor = predictors(basis, function, block)
            if with_precision:
                value, slope, curvature = likelihood.derivatives(predictor, block.target)
            else:
                value, slope = likelihood.value_and_slope(predictor, block.target)
            return (
                block.weighted(value).sum(),
                basis.project(block.weighted(slope)).ravel(),
                block_gram(basis, block.weighted(curvature)) if with_precision else 0.0,
            )

        value, gradient, precision = self.rows.sum(terms, self._width(with_precision))
        return Evaluation(
            float(value + self.prior.log_kernel(theta)),
            gradient + self.prior.gradient(theta),
            precision + self.prior.precision if with_precision else None,
        )

    def gradient(self, theta: Array) -> Array:
        function, likelihood = self.standardiser.affine(theta), self.likelihood
        standardiser = self.standardiser

        def terms(block: Rows) -> Terms:
            basis = standardiser.at(block)
            slope = likelihood.slope(predictors(basis, function, block), block.target)
            return (basis.project(block.weighted(slope)).ravel(),)

        return self.rows.sum(terms)[0] + self.prior.gradient(theta)

    def information(self, theta: Array) -> Array:
        """The expected precision of the likelihood alone."""
        function, likelihood = self.standardiser.affine(theta), self.likelihood
        standardiser = self.standardiser

        def terms(block: Rows) -> Terms:
            basis = standardiser.at(block)
            predictor = predictors(basis, function, block)
            curvature = likelihood.expected_curvature(predictor, block.target)
            return (block_gram(basis, block.weighted(curvature)),)

        return self.rows.sum(terms, self._width(True))[0]

    def log_joint(self, draws: Array) -> Array:
        """ln p(targets, theta) at each of (S, P) draws."""
        values = log_likelihood_along(self.rows, self.standardiser, self.likelihood, draws)
        return values + self.prior.log_kernel(draws) + self.prior.log_normaliser

    def _width(self, with_precision: bool) -> int:
        n_predictors = self.likelihood.n_predictors
        return min(n_predictors**2, 256) if with_precision and n_predictors > 8 else 0


def log_likelihood_along(
    rows: RowSource, standardiser: Standardiser, likelihood: Likelihood, points: Array
) -> Array:
    """The summed log likelihood at each of (S, P) points, in memory that is bounded in rows."""
    values = []
    with progress_bar("Weighing draws", "draws", len(points)) as progress:
        for first in range(0, len(points), 8 * DRAWS_AT_ONCE):
            batch = points[first : first + 8 * DRAWS_AT_ONCE]
            functions = [
                draw_predictors(standardiser, batch[start : start + DRAWS_AT_ONCE])
                for start in range(0, len(batch), DRAWS_AT_ONCE)
            ]

            def terms(block: Rows, functions: list = functions) -> Terms:
                return (np.concatenate([likelihood.summed(f(block), block) for f in functions]),)

            values.append(rows.sum(terms, 4 * DRAWS_AT_ONCE * likelihood.n_predictors)[0])
            progress.update(len(batch))
    return np.concatenate(values)


def predictors(basis: Basis, function: Affine, block: Rows) -> Array:
    values = basis.apply(function)
    return values if block.offset is None else values + block.offset


def draw_predictors(standardiser: Standardiser, draws: Array) -> Callable[[Rows], Array]:
    """A function from a block to its (C, S, n) predictors under (S, P) draws."""
    by_class = draws.reshape(len(draws), -1, standardiser.size).swapaxes(0, 1)
    function, shape = standardiser.affine(by_class), by_class.shape[:2]

    def evaluate(block: Rows) -> Array:
        return predictors(standardiser.at(block), function, block).reshape(*shape, block.n_rows)

    return evaluate


def block_gram(basis: Basis, curvature: Array) -> Array:
    """The (P, P) matrix whose block (k, j) is Phi.T diag(curvature[k, j]) Phi (Bishop 4.110)."""
    n_predictors, size = len(curvature), basis.standardiser.size
    if n_predictors == 1:
        return basis.gram(curvature[0, 0])
    gram = np.empty((n_predictors, size, n_predictors, size))
    for k in range(n_predictors):
        gram[k, :, k] = basis.gram(curvature[k, k])
        for j in range(k):
            gram[k, :, j] = gram[j, :, k] = -basis.gram(-curvature[k, j])
    return gram.reshape(n_predictors * size, -1)
