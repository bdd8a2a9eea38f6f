"""The Gaussian nearest a posterior in KL(q || p) (Bishop 10.1), as a start for importance sampling.

It is Newton's method with each row's derivatives averaged over q (Opper and Archambeau, 2009).
"""

import numpy as np
from scipy.linalg.lapack import dpotrs

from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.regression.ep import EP_SWEEPS, allows_ep, fit_ep
from bayes_linclass.regression.likelihoods.quadrature import lattice_predictors
from bayes_linclass.regression.newton import lower_cholesky
from bayes_linclass.regression.objective import Objective, block_gram
from bayes_linclass.regression.posterior import Posterior, from_precision

POINTS = 128
DAMPING = 0.5
# In sd. A proposal need be no more exact, and one that has not settled is still valid.
TOLERANCE = 0.02
MAX_ITER = 40


def matched_gaussian(objective: Objective, laplace: Posterior) -> Posterior:
    """The best Gaussian that is cheap to get: EP's where it applies."""
    if allows_ep(objective):
        return fit_ep(objective, laplace, EP_SWEEPS).posterior
    return variational_gaussian(objective, laplace)


def variational_gaussian(objective: Objective, laplace: Posterior) -> Posterior:
    prior, current = objective.prior, laplace
    root = np.linalg.inv(laplace.factor)
    precision = root.T @ root
    for _ in range(MAX_ITER):
        gradient, curvature = _averaged_derivatives(objective, current)
        precision = (1 - DAMPING) * precision + DAMPING * (curvature + prior.precision)
        cholesky = lower_cholesky(precision)
        if cholesky is None:
            break
        step = dpotrs(cholesky, gradient + prior.gradient(current.location), lower=True)[0]
        length = np.linalg.norm(cholesky.T @ step)
        moved = current.location + DAMPING * step * min(1.0, np.sqrt(len(step)) / max(length, 1e-9))
        current = from_precision(objective.standardiser, moved, cholesky)
        if length < TOLERANCE:
            break
    return current


def _averaged_derivatives(objective: Objective, q: Posterior) -> tuple[Array, Array]:
    moments, likelihood = q.predictor_moments(), objective.likelihood
    standardiser, size = objective.standardiser, likelihood.n_predictors

    def terms(block: Rows) -> Terms:
        predictor = lattice_predictors(*moments(block), POINTS).reshape(size, -1)
        target, shape = np.tile(block.target, POINTS), (POINTS, block.n_rows)
        slope = likelihood.value_and_slope(predictor, target)[1].reshape(size, *shape).mean(axis=1)
        bend = likelihood.curvature(predictor, target).reshape(size, size, *shape).mean(axis=2)
        basis = standardiser.at(block)
        return basis.project(block.weighted(slope)).ravel(), block_gram(basis, block.weighted(bend))

    gradient, curvature = objective.rows.sum(terms, POINTS * size**2)
    return gradient, curvature
