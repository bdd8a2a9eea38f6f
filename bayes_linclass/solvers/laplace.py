"""The Laplace posterior of a linear model (Bishop 4.5.1), its evidence and its own error."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.solvers.newton import Ascent, find_mode
from bayes_linclass.solvers.objective import Objective, block_gram
from bayes_linclass.solvers.posterior import Posterior, from_precision
from bayes_linclass.solvers.rows import Array, Rows, Terms


@dataclass(frozen=True, eq=False)
class LaplaceFit:
    posterior: Posterior
    log_evidence: float
    ascent: Ascent


@dataclass(frozen=True, eq=False)
class LaplaceError:
    """`shift` moves the mode towards the mean. The others are per raw coefficient, in its sd."""

    shift: Array
    mean_error: Array
    sd_error: Array


def fit_laplace(objective: Objective, max_iter: int) -> LaplaceFit:
    ascent = find_mode(objective, max_iter)
    if ascent.cholesky is None:
        raise ValueError(
            "The posterior precision is singular to working accuracy: the prior is too wide for "
            "columns this dependent, or does not suit their units. Use the default prior or a "
            "narrower one, or centre and scale the columns."
        )
    log_volume = (
        len(ascent.point) / 2 * np.log(2 * np.pi) - np.log(ascent.cholesky.diagonal()).sum()
    )
    return LaplaceFit(
        from_precision(objective.standardiser, ascent.point, ascent.cholesky),
        float(ascent.value + objective.prior.log_normaliser + log_volume),
        ascent,
    )


def laplace_error(objective: Objective, laplace: Posterior) -> LaplaceError:
    """The next terms of the expansion about the mode, in one pass over the rows."""
    moments, likelihood = laplace.predictor_moments(), objective.likelihood
    standardiser = objective.standardiser

    def terms(block: Rows) -> Terms:
        basis = standardiser.at(block)
        mean, covariance = moments(block)
        skew = block.weighted(likelihood.skew(mean, block.target, covariance))
        # The fourth derivative is of the order of the second, so averaging a row's curvature
        # over the posterior changes it by about half its predictor's variance, at most.
        variance = np.einsum("kkn->kn", covariance).max(axis=0)
        change = likelihood.curvature(mean, block.target) * block.weighted(variance / 2)
        return basis.project(skew).ravel(), block_gram(basis, change)

    pull, precision_change = objective.rows.sum(terms, laplace.width)
    shift = 0.5 * laplace.factor @ (laplace.factor.T @ pull)
    response = laplace.raw_factor @ laplace.factor.T
    variance_change = np.sum(response @ precision_change * response, axis=1)
    sd = laplace.sd
    return LaplaceError(shift, np.abs(standardiser.to_raw(shift)) / sd, variance_change / sd**2 / 2)
