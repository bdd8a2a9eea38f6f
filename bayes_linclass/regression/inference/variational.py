"""The Gaussian nearest a posterior in KL(q || p) (Bishop 10.1), as a start for importance sampling.

It is Newton's method with each row's derivatives averaged over q (Opper and Archambeau, 2009).
"""

import numpy as np

from bayes_linclass._progress import progress_over
from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.objective import Objective, curvature_width
from bayes_linclass.regression.likelihoods.quadrature import lattice_predictors

POINTS = 128
DAMPING = 0.5
# In sd. A proposal need be no more exact, and one that has not settled is still valid.
TOLERANCE = 0.02
MAX_ITER = 40


def variational_gaussian(objective: Objective, laplace: GaussianPosterior) -> GaussianPosterior:
    prior, current, blend = objective.prior, laplace, laplace.precision.curvature
    for _ in progress_over(range(MAX_ITER), "Matching a Gaussian to the posterior", "steps"):
        gradient, curvature = _averaged_derivatives(objective, current)
        blend = (1 - DAMPING) * blend + DAMPING * (curvature + prior.curvature)
        precision = objective.predictors.factorise(blend)
        if precision is None:
            break
        step = precision.solve(gradient + prior.gradient(current.location))
        length = np.linalg.norm(precision.whiten(step))
        moved = current.location + DAMPING * step * min(1.0, np.sqrt(len(step)) / max(length, 1e-9))
        current = GaussianPosterior(objective.predictors, moved, precision)
        if length < TOLERANCE:
            break
    return current


def _averaged_derivatives(objective: Objective, q: GaussianPosterior) -> Terms:
    moments, likelihood = q.predictor_moments(objective.rows), objective.likelihood
    predictors, size = objective.predictors, likelihood.n_predictors

    def averaged(part: Rows) -> Array:
        predictor = lattice_predictors(*moments(part), POINTS)
        slope = likelihood.slope(predictor.reshape(size, -1), np.tile(part.target, POINTS))
        slope = slope.reshape(predictor.shape).mean(axis=1)
        return np.concatenate([slope[None], likelihood.mean_curvature(predictor, part.target)])

    def terms(block: Rows) -> Terms:
        each = POINTS * size * (size if likelihood.ordered else 1)
        found, at = block.alone().collect(averaged, each), predictors.at(block)
        return at.gradient(found[0]), at.curvature(found[1:])

    return objective.rows.sum(terms, curvature_width(size))
