"""Parallel, damped expectation propagation for two classes (Bishop 10.7)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.logs import log_sum
from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.newton import singular
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood, Likelihood
from bayes_linclass.regression.likelihoods.quadrature import normal_rule
from bayes_linclass.regression.protocols import Block

EP_SWEEPS, LEAST_DAMPING = 200, 0.1
# Below this variance of its predictor, a part of a row has the same site as a whole one.
NARROW = 1e-3
# Up to this variance of its predictor, a light row's likelihood is smooth enough for a few nodes.
MILD = 0.1
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(9)
FEW_NODES = _NODES[None], np.log(_MASSES / _MASSES.sum())


class Product(Protocol):
    """The prior times the sites. Its integral is the sites' height at its mean times a mass."""

    log_mass: Any
    # The mean and variance of each row's predictor.
    marginal: Array

    def variance(self, slopes: Array) -> float:
        """Of the sum of the predictors, each times its slope and its row's weight."""


P = TypeVar("P", bound=Product)


@dataclass(frozen=True, eq=False)
class EPFit(Generic[P]):
    """Each copy of a row has the site exp(-tau a^2 / 2 + nu a), and `sites` are (tau, nu).

    The log evidence is the product's log mass plus the rows' `heights`.
    """

    sites: Array
    product: P
    heights: Array
    converged: bool
    n_iter: int


class ByCoefficients:
    def __init__(self, objective: Objective, sites: Array) -> None:
        self.objective, self.gaussian = objective, times_sites(objective, sites)
        prior, self.marginal = objective.prior, marginals(objective, self.gaussian)
        height = prior.log_kernel(self.gaussian.location) + prior.log_normaliser
        self.log_mass = float(height + self.gaussian.log_volume)

    def variance(self, slopes: Array) -> float:
        (total,) = self.objective.sum(
            lambda block: (block.gradient(slopes[None, block.rows.span]),)
        )
        return float(np.sum(self.gaussian.precision.loadings(total) ** 2))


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


def laplace_sites(objective: Objective, mode: Array) -> Array:
    function, derivatives = objective.predictors.function(mode), objective.likelihood.derivatives

    def sites(block: Block) -> Array:
        _, slope, curvature = derivatives(a := block.predictors(function), block.rows.target)
        return np.concatenate([curvature[0], slope + curvature[0] * a])

    return objective.collect(sites)


def refined(
    rows: Rows,
    likelihood: BinaryLikelihood,
    times: Callable[[Array], P],
    sites: Array,
    max_iter: int,
    tolerance: float,
) -> EPFit[P]:
    """Until a sweep would move no linear function of theta by `tolerance` of its sd."""
    damping, last, n_iter = 1.0, None, 1
    with progress_bar("Expectation propagation", "sweeps") as progress:
        while True:
            product = times(sites)
            matched = match_moments(rows, likelihood, product.marginal, sites)
            step = matched[:2] - sites
            change, (mean, variance) = _length(rows, product, sites[0], step), product.marginal
            if change <= tolerance or n_iter >= max_iter:
                heights = rows.weighted(mean * (sites[1] - sites[0] * mean / 2) + matched[2])
                return EPFit(sites, product, heights, bool(change <= tolerance), n_iter)
            # Full steps can swing to and fro. The secant of the last two says how far to go.
            moves = np.array([(step[1] - step[0] * mean) * np.sqrt(variance), step[0] * variance])
            moves *= np.sqrt(rows.frequencies)
            if last is not None and (turn := last - moves).any():
                damping *= np.vdot(last, turn) / np.vdot(turn, turn)
                damping = min(max(damping, LEAST_DAMPING), 1.0)
            sites, last, n_iter = sites + damping * step, moves, n_iter + 1
            # It can hold a matrix as large as the next one's.
            del product
            progress.update()


def _length(rows: Rows, product: Product, tau: Array, step: Array) -> float:
    """The most that the step moves a mean, in sd, together with a bound on its change of an sd."""
    mean, variance = product.marginal
    narrowing = step[0] ** 2 * variance / (np.maximum(tau, tau + step[0]) + 1e-300)
    moved = product.variance(step[1] - step[0] * mean)
    return float(np.sqrt(max(moved, 0.0) + rows.weighted(narrowing).sum() / 4))


def times_sites(objective: Objective, sites: Array) -> GaussianPosterior:
    prior = objective.prior

    def terms(block: Block) -> Terms:
        (tau, nu), offset = sites[:, None, block.rows.span], block.rows.offset
        return block.curvature(tau[None]), block.gradient(
            nu if offset is None else nu - tau * offset
        )

    curvature, gradient = objective.sum(terms)
    if (precision := objective.factorise(curvature + prior.curvature)) is None:
        raise singular()
    location = precision.solve(gradient + prior.gradient(np.zeros(len(gradient))))
    return GaussianPosterior(objective.predictors, location, precision)


def marginals(objective: Objective, gaussian: GaussianPosterior) -> Array:
    moments = gaussian.block_moments(objective.rows.is_sparse)

    def stacked(block: Block) -> Array:
        mean, covariance = moments(block)
        return np.concatenate([mean, np.maximum(covariance[0], 0.0)])

    return objective.collect(stacked, gaussian.width(objective.rows.is_sparse))


def cavities(marginal: Array, sites: Array, share: Array) -> Array:
    """Each row's marginal without that `share` of one copy of its site."""
    (mean, variance), (tau, nu) = marginal, sites * share
    return np.array([mean - nu * variance, variance]) / np.maximum(1 - tau * variance, 1e-12)


def match_moments(rows: Rows, likelihood: BinaryLikelihood, marginal: Array, sites: Array) -> Array:
    """Per row: the new site, and the log scale of the old site."""

    def match(block: Rows) -> Array:
        (tau, nu), share = sites[:, block.span], block.left_out_share
        # A row that weighs less than one copy cannot give up a whole copy.
        mean, variance = cavities(marginal[:, block.span], sites[:, block.span], share)
        log_mass, first, second = likelihood.log_mean(mean, variance, block.target)
        shrink = np.maximum(1 + variance * second, 1e-12)
        new_tau = np.maximum(-second / shrink, 0.0)
        new_nu = first / shrink + new_tau * mean
        spread = 1 + tau * variance
        log_overlap = (nu**2 * variance + 2 * nu * mean - tau * mean**2) / spread - np.log(spread)
        matched = np.stack([new_tau, new_nu, log_mass - log_overlap / 2])
        is_light = (share > 1e-12) & (share < 1) & (variance > NARROW)
        for rule, which in ((FEW_NODES, variance <= MILD), (normal_rule(1), variance > MILD)):
            if len(light := np.flatnonzero(is_light & which)):
                own = marginal[:, block.span][:, light], tau[light], nu[light]
                matched[:, light] = _match_part(likelihood, block.take(light), *own, rule)
        return matched

    return rows.collect(match, width=64)


def _match_part(
    likelihood: BinaryLikelihood,
    rows: Rows,
    marginal: Array,
    tau: Array,
    nu: Array,
    rule: tuple[Array, Array],
) -> Array:
    """The new site and the old one's log scale, for rows that weigh less than one copy.

    Such a row's likelihood is a power of the CDF, which has no closed form against a Gaussian.
    """
    (nodes,), log_masses = rule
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
