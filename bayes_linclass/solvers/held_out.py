"""Each row's class probabilities with that row left out, without refitting."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.solvers.ep import EPFit
from bayes_linclass.solvers.importance import K_LIMIT, Smoother
from bayes_linclass.solvers.likelihoods import Likelihood, log_normalise, log_sum, own_class
from bayes_linclass.solvers.objective import Objective, draw_predictors
from bayes_linclass.solvers.posterior import Posterior
from bayes_linclass.solvers.predictive import integrate
from bayes_linclass.solvers.rows import Array, Rows

# Past this share of what is known of its own predictor, a row's cavity is far from Gaussian.
LEVERAGE_LIMIT = 0.5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """(K, n) log probabilities, and which rows' values cannot be relied on."""

    log_probabilities: Array
    flagged: Array
    method: str


def left_out_share(block: Rows) -> Array:
    """One copy of a repeated row is left out, and the whole of a row that weighs less."""
    return np.minimum(block.frequencies, 1.0)


def from_cavities(rows: Rows, likelihood: Likelihood, ep: EPFit) -> HeldOut:
    def predict(block: Rows) -> Array:
        mean, variance = ep.cavity[:, block.span]
        return integrate(likelihood, mean[None], variance[None, None])

    flagged = (ep.leverage > LEVERAGE_LIMIT) | (not ep.converged)
    return HeldOut(rows.collect(predict, 64), flagged, "the cavities of expectation propagation")


def from_laplace(objective: Objective, laplace: Posterior) -> HeldOut:
    """Divide each row's quadratic out of the Gaussian: right where Laplace's method is."""
    moments, likelihood = laplace.predictor_moments(), objective.likelihood
    identity = np.eye(likelihood.n_predictors)

    def predict(block: Rows) -> Array:
        (mean, covariance), share = moments(block), left_out_share(block)
        slope = share * likelihood.value_and_slope(mean, block.target)[1]
        curvature = (share * likelihood.curvature(mean, block.target)).T
        influence = covariance.T @ curvature
        cavity = np.linalg.solve(identity - influence, covariance.T).T
        logs = likelihood.moderated(mean - np.einsum("kjn,jn->kn", cavity, slope), cavity)
        return np.vstack([logs, influence.trace(axis1=1, axis2=2)])

    values = objective.rows.collect(predict, laplace.width)
    return HeldOut(values[:-1], values[-1] > LEVERAGE_LIMIT / 2, "the cavities of the Laplace fit")


def from_draws(objective: Objective, draws: Array, smooth: Smoother) -> HeldOut:
    """Importance sampling, a few rows at a time. Only uneven weights need smoothing."""
    at_draws, likelihood = draw_predictors(objective.standardiser, draws), objective.likelihood

    def predict(block: Rows) -> Array:
        logs = likelihood.log_probabilities(at_draws(block))
        log_weights = log_normalise(-left_out_share(block) * own_class(logs, block.target))
        shapes = np.zeros(block.n_rows)
        for row in np.flatnonzero(np.exp(2 * log_weights).sum(axis=0) * len(draws) > 2):
            log_weights[:, row], shapes[row] = smooth(log_weights[:, row])
        return np.vstack([log_normalise(log_sum(logs + log_weights, axis=1)), shapes])

    values = objective.rows.collect(predict, len(draws))
    return HeldOut(values[:-1], values[-1] > K_LIMIT, "Pareto-smoothed importance sampling")
