"""A Gaussian near enough to leave rows out of, where Laplace's own is not and sampling is slow."""

import numpy as np

from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.costs import seconds_per_draw
from bayes_linclass.regression.inference.laplace_error import SMALL_SD_ERROR
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.problem import Problem

# The seconds that weighing the draws must take, for this to be tried in their place.
SLOW_SAMPLE = 1.0
# In sd: what a second shift may still move the means.
SETTLED = 0.03
# Random directions along which the third derivatives are taken, and the step along each in sd.
PROBES, STEP = 32, 0.05


def shifted_gaussian(problem: Problem, n_draws: int) -> GaussianPosterior | None:
    """Laplace's, moved by its estimated error. None unless that leaves next to no error."""
    if problem.model.terms or not problem.laplace.converged:
        return None
    slow = n_draws * seconds_per_draw(problem.objective) > SLOW_SAMPLE
    if not (slow and problem.error.sd_error.max() <= SMALL_SD_ERROR):
        return None
    left = problem.error_of(moved := problem.mode.moved(problem.error.shift))
    if not (left.is_small and left.worst_mean <= SETTLED):
        return None
    return _widened(problem.objective, moved)


def _widened(objective: Objective, gaussian: GaussianPosterior) -> GaussianPosterior:
    """By the variance that skew adds: in whitened terms, half the third derivatives' square.

    That is slight in any one row, but it has the same sign in all of them.
    """
    centre, precision = gaussian.location, gaussian.precision
    steps = STEP * precision.spread(np.random.default_rng(0).standard_normal((PROBES, len(centre))))
    # Second differences of the gradient, whose covariance is twice that square.
    sums = [objective.gradient(centre + step) + objective.gradient(centre - step) for step in steps]
    added = np.cov(precision.loadings(np.array(sums) / STEP**2).T) / 4
    factor = precision.spread(np.linalg.cholesky(np.eye(len(centre)) + added).T).T
    return GaussianPosterior(gaussian.predictors, centre, DensePrecision(factor))
