"""Parallel, damped expectation propagation for two classes (Bishop 10.7)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.logs import log_sum
from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood, Likelihood
from bayes_linclass.regression.likelihoods.quadrature import normal_rule
from bayes_linclass.regression.newton import singular
from bayes_linclass.regression.objective import Objective, predictors_under
from bayes_linclass.regression.posterior import Posterior

TOLERANCE = 1e-4
EP_SWEEPS = 200
# Below this variance of its predictor, a part of a row has the same site as a whole one.
NARROW = 1e-3


@dataclass(frozen=True, eq=False)
class EPFit:
    """`marginal` is the mean and variance of each row's predictor; `cavity`, without that row."""

    objective: Objective
    sites: Array
    log_evidence: float
    marginal: Array
    cavity: Array
    converged: bool
    n_iter: int

    @cached_property
    def posterior(self) -> Posterior:
        if (found := _combine(self.objective, ep_problem(self.objective)[1], self.sites)) is None:
            raise singular()
        return found


class Product(NamedTuple):
    """The prior times the sites. Its integral is the sites' height at its mean times a mass."""

    marginal: Array
    log_mass: float


# From the sites to their product with the prior, or None if that is no Gaussian.
Times = Callable[[Array], Product | None]


def ep_problem(objective: Objective) -> tuple[BinaryLikelihood, Rows]:
    """Its parts as expectation propagation needs them, or a ValueError that says why not."""
    likelihood = require_two_classes(objective.likelihood)
    return likelihood, objective.rows.in_memory("Expectation propagation")


def require_two_classes(likelihood: Likelihood) -> BinaryLikelihood:
    if likelihood.ordered:
        raise ValueError(
            f"Ordered classes cannot be fitted by {option('method', 'ep')}. Use "
            f"{option('method', 'importance')} or 'auto'."
        )
    if not isinstance(likelihood, BinaryLikelihood):
        raise ValueError(
            f"Only binary classification is supported by {option('method', 'ep')}. With more "
            f"classes use {option('method', 'importance')} or 'auto'."
        )
    return likelihood


def fit_ep(objective: Objective, laplace: Posterior, max_iter: int) -> EPFit:
    """Each copy of a row has the site exp(-tau a^2 / 2 + nu a), begun as Laplace's quadratic."""
    return refined(objective, laplace_sites(objective, laplace), max_iter, TOLERANCE)


def laplace_sites(objective: Objective, laplace: Posterior) -> Array:
    likelihood, rows = ep_problem(objective)
    at_the_mode = rows.collect(predictors_under(objective.predictors, laplace.location))
    _, slope, bend = likelihood.derivatives(at_the_mode, rows.target)
    return np.concatenate([bend[0], slope + bend[0] * at_the_mode])


def refined(
    objective: Objective, sites: Array, max_iter: int, tolerance: float, times: Times | None = None
) -> EPFit:
    """Until no predictor's marginal moves by `tolerance` of its sd."""
    likelihood, rows = ep_problem(objective)
    times = times or partial(_by_coefficients, objective, rows)
    if (product := times(sites)) is None:
        raise singular()
    damping, previous, converged, n_iter = 0.9, np.inf, False, 0

    with progress_bar("Expectation propagation", "sweeps") as progress:
        while True:
            matched = match_moments(rows, likelihood, product.marginal, sites)
            if converged or n_iter == max_iter:
                break
            proposed = sites + damping * (matched[:2] - sites)
            updated = times(proposed)
            n_iter += 1
            if updated is None:
                damping /= 2
                continue
            change = _distance(product.marginal, updated.marginal) / damping
            converged = change < tolerance
            damping = max(damping * 0.6, 0.05) if change > previous else min(damping * 1.05, 0.9)
            sites, product, previous = proposed, updated, change
            progress.update()

    mean = product.marginal[0]
    height = rows.frequencies @ (mean * (sites[1] - sites[0] * mean / 2) + matched[4])
    figures = float(height + product.log_mass), product.marginal, matched[2:4]
    return EPFit(objective, sites, *figures, converged, n_iter)


def _by_coefficients(objective: Objective, rows: Rows, sites: Array) -> Product | None:
    if (posterior := _combine(objective, rows, sites)) is None:
        return None
    height = objective.prior.log_kernel(posterior.location) + objective.prior.log_normaliser
    return Product(_marginals(rows, posterior), float(height + posterior.log_volume))


def _marginals(rows: Rows, posterior: Posterior) -> Array:
    moments = posterior.predictor_moments(rows)

    def stacked(block: Rows) -> Array:
        mean, covariance = moments(block)
        return np.concatenate([mean, covariance[0]])

    return rows.collect(stacked, posterior.width(rows))


def match_moments(rows: Rows, likelihood: BinaryLikelihood, marginal: Array, sites: Array) -> Array:
    """Per row: the new site (2), the cavity (2), and the log scale of the old site."""

    def match(block: Rows) -> Array:
        (mean, variance), (tau, nu) = marginal[:, block.span], sites[:, block.span]
        # A row that weighs less than one copy cannot give up a whole copy.
        share = block.left_out_share
        kept = np.maximum(1 - share * tau * variance, 1e-12)
        mean, variance = (mean - share * nu * variance) / kept, variance / kept
        log_mass, first, second = likelihood.log_mean(mean, variance, block.target)
        shrink = np.maximum(1 + variance * second, 1e-12)
        new_tau = np.maximum(-second / shrink, 0.0)
        new_nu = first / shrink + new_tau * mean
        spread = 1 + tau * variance
        log_overlap = (nu**2 * variance + 2 * nu * mean - tau * mean**2) / spread - np.log(spread)
        matched = np.stack([new_tau, new_nu, mean, variance, log_mass - log_overlap / 2])
        light = np.flatnonzero((share > 1e-12) & (share < 1) & (variance > NARROW))
        if len(light):
            own = marginal[:, block.span][:, light], tau[light], nu[light]
            matched[np.ix_([0, 1, 4], light)] = _match_part(likelihood, block.take(light), *own)
        return matched

    return rows.collect(match, width=64)


def _match_part(
    likelihood: BinaryLikelihood, rows: Rows, marginal: Array, tau: Array, nu: Array
) -> Array:
    """The new site and the old one's log scale, for rows that weigh less than one copy.

    Such a row's likelihood is a power of the CDF, which has no closed form against a Gaussian.
    """
    (nodes,), log_masses = normal_rule(1)
    (mean, variance), share = marginal, rows.frequencies
    points = mean + np.sqrt(variance) * nodes[:, None]
    missed = likelihood.log_likelihood(points[None], rows.target) - points * (nu - tau * points / 2)
    logs = log_masses[:, None] + share * missed
    log_total = log_sum(logs)
    masses = np.exp(logs - log_total)
    centre = nodes @ masses
    precision = 1 / np.maximum(nodes**2 @ masses - centre**2, 1e-3) / variance
    new_tau = np.maximum(tau + (precision - 1 / variance) / share, 0.0)
    moved = mean + np.sqrt(variance) * centre
    new_nu = nu + (new_tau - tau) * moved + centre / np.sqrt(variance) / share
    return np.stack([new_tau, new_nu, log_total / share])


def _combine(objective: Objective, rows: Rows, sites: Array) -> Posterior | None:
    predictors, prior = objective.predictors, objective.prior

    def terms(part: Rows) -> Terms:
        block, (tau, nu) = predictors.at(part), sites[:, None, part.span]
        if part.offset is not None:
            nu = nu - tau * part.offset
        return block.curvature(tau[None]), block.pull(nu)

    curvature, pull = rows.sum(terms)
    precision = predictors.factorise(curvature + prior.precision.curvature)
    if precision is None:
        return None
    location = precision.solve(pull + prior.precision.times(prior.mean))
    return Posterior(predictors, location, precision)


def _distance(old: Array, new: Array) -> float:
    """Between the rows' marginals, so that it is the same in any coordinates of theta."""
    old_sd, new_sd = np.sqrt(old[1]), np.sqrt(new[1])
    moves = np.abs(new[0] - old[0]) + np.abs(new_sd - old_sd)
    return float(np.max(moves / np.maximum(new_sd, 1e-6 * new_sd.max() + 1e-300)))
