"""The error of Laplace's method, for a model with or without terms."""

import numpy as np

from bayes_linclass.regression.inference.laplace_error import LaplaceError
from bayes_linclass.regression.parameters import marginals
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.resampling import resampled

# Draws against which it is measured: of moments, and of the quantiles that can stand for them.
MOMENT_DRAWS, QUANTILE_DRAWS = 4_000, 32_000


def laplace_error_of(problem: Problem, seed: int) -> LaplaceError | None:
    """With terms: against nested EP, or else against importance sampling if that works."""
    if not problem.model.terms:
        return problem.error
    better: Posterior
    if problem.allows_ep:
        better = problem.mixture(problem.ep())
    elif problem.can_sample and problem.has_time_to_sample and problem.sample(seed).trustworthy:
        size = QUANTILE_DRAWS if problem.model.lacks_moments else MOMENT_DRAWS
        better = resampled(problem.sample(seed), size, seed)
    else:
        return None
    mean, sd = marginals(problem.model, problem.mixture(problem.laplace), ())
    true_mean, true_sd = marginals(problem.model, better, ())
    errors = np.abs(mean - true_mean) / true_sd, np.abs(sd / true_sd - 1)
    return LaplaceError(true_mean - mean, *errors)
