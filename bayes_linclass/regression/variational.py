"""The Gaussian nearest a posterior in KL(q || p) (Bishop 10.1), as a start for importance sampling.

It is Newton's method with each row's derivatives averaged over q (Opper and Archambeau, 2009).
"""

import numpy as np

from bayes_linclass.numerics.rows import Rows, Terms
from bayes_linclass.regression.likelihoods.quadrature import lattice_predictors
from bayes_linclass.regression.objective import Objective
from bayes_linclass.regression.posterior import Posterior

POINTS = 128
DAMPING = 0.5
# In sd. A proposal need be no more exact, and one that has not settled is still valid.
TOLERANCE = 0.02
MAX_ITER = 40


def variational_gaussian(objective: Objective, laplace: Posterior) -> Posterior:
    prior, current, blend = objective.prior, laplace, laplace.precision.curvature
    for _ in range(MAX_ITER):
        gradient, curvature = _averaged_derivatives(objective, current)
        blend = (1 - DAMPING) * blend + DAMPING * (curvature + prior.precision.curvature)
        precision = objective.predictors.factorise(blend)
        if precision is None:
            break
        step = precision.solve(gradient + prior.gradient(current.location))
        length = np.linalg.norm(precision.whiten(step))
        moved = current.location + DAMPING * step * min(1.0, np.sqrt(len(step)) / max(length, 1e-9))
        current = Posterior(objective.predictors, moved, precision)
        if length < TOLERANCE:
            break
    return current


def _averaged_derivatives(objective: Objective, q: Posterior) -> Terms:
    moments, likelihood = q.predictor_moments(), objective.likelihood
    predictors, size = objective.predictors, likelihood.n_predictors

    def terms(block: Rows) -> Terms:
        predictor = lattice_predictors(*moments(block), POINTS).reshape(size, -1)
        target, shape = np.tile(block.target, POINTS), (POINTS, block.n_rows)
        slope = likelihood.value_and_slope(predictor, target)[1].reshape(size, *shape).mean(axis=1)
        bend = likelihood.curvature(predictor, target).reshape(size, size, *shape).mean(axis=2)
        at = predictors.at(block)
        return at.pull(slope), at.curvature(bend)

    return objective.rows.sum(terms, POINTS * size**2)
