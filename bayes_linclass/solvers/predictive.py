"""Class probabilities under a posterior (Bishop 4.5.2), written once for every method."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtri

from bayes_linclass.solvers.likelihoods import BinaryLikelihood, Likelihood, log_normalise, log_sum
from bayes_linclass.solvers.objective import draw_predictors, predictors
from bayes_linclass.solvers.posterior import Posterior
from bayes_linclass.solvers.rows import Array, Rows, RowSource

METHODS = ("probit", "quadrature", "monte_carlo", "plugin")
GAUSSIAN_DRAWS = 8_000
INTERVAL_DRAWS = 4_000
LATTICE_POINTS = 2_048


def log_predictive(
    rows: RowSource, posterior: Posterior, likelihood: Likelihood, method: str, seed: int
) -> Array:
    """(K, n) log probabilities. No row's answer depends on the other rows."""
    standardiser, n_predictors = posterior.standardiser, likelihood.n_predictors
    if method == "plugin":
        centre = standardiser.affine(posterior.location)
        return rows.collect(
            lambda block: likelihood.log_probabilities(
                predictors(standardiser.at(block), centre, block)
            )
        )
    if method == "monte_carlo":
        size = GAUSSIAN_DRAWS if posterior.draws is None else len(posterior.draws)
        at_draws = draw_predictors(standardiser, posterior.representatives(size, seed))
        return rows.collect(lambda b: _log_average(likelihood, at_draws(b)), size * n_predictors)
    moments = posterior.predictor_moments()
    if method == "probit":
        return rows.collect(lambda block: likelihood.moderated(*moments(block)), posterior.width)
    width = max(posterior.width, 64 if n_predictors == 1 else LATTICE_POINTS * n_predictors)
    return rows.collect(lambda block: integrate(likelihood, *moments(block)), width)


def integrate(likelihood: Likelihood, mean: Array, covariance: Array) -> Array:
    """Log class probabilities averaged over Gaussian predictors, by quadrature."""
    if isinstance(likelihood, BinaryLikelihood):
        rare = likelihood.log_mean_cdf(-np.abs(mean[0]), covariance[0, 0])[0]
        common = np.log1p(-np.exp(rare))
        return likelihood.by_class(*np.where(mean[0] > 0, [rare, common], [common, rare]))
    return _log_average(likelihood, lattice_predictors(mean, covariance, LATTICE_POINTS))


def lattice_predictors(mean: Array, covariance: Array, points: int) -> Array:
    """(C, points, n) predictors that cover each row's Gaussian evenly."""
    variances, axes = np.linalg.eigh(covariance.transpose(2, 0, 1))
    # The symmetric root, unlike the eigenvectors, has no arbitrary signs.
    roots = (axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]) @ axes.swapaxes(1, 2)
    offsets = (roots @ _normal_lattice(len(mean), points)).transpose(1, 2, 0)
    return np.ascontiguousarray(mean[:, None] + offsets)


def intervals(
    rows: RowSource,
    posterior: Posterior,
    likelihood: Likelihood,
    tails: tuple[float, float],
    seed: int,
) -> Array:
    """(2, K, n) ends of the intervals of the class probabilities."""
    if posterior.draws is None and isinstance(likelihood, BinaryLikelihood):
        return _gaussian_intervals(rows, posterior, likelihood, tails)
    draws = posterior.representatives(INTERVAL_DRAWS, seed)
    at_draws = draw_predictors(posterior.standardiser, draws)
    width = len(draws) * likelihood.n_predictors
    return draw_intervals(rows, lambda b: likelihood.probabilities(at_draws(b)), tails, width)


def _gaussian_intervals(
    rows: RowSource, posterior: Posterior, likelihood: Likelihood, tails: tuple[float, float]
) -> Array:
    """(2, 2, n) exact interval ends for two classes: the link is monotone in the predictor."""
    moments, z = posterior.predictor_moments(), ndtri(tails[1])

    def ends(block: Rows) -> Array:
        mean, covariance = moments(block)
        low, high = (
            np.exp(likelihood.log_probabilities(mean + side * np.sqrt(covariance[0])))
            for side in (-z, z)
        )
        return np.stack([np.minimum(low, high), np.maximum(low, high)])

    return rows.collect(ends, posterior.width)


def draw_intervals(
    rows: RowSource, probabilities: Callable[[Rows], Array], tails: tuple[float, float], width: int
) -> Array:
    """(2, K, n) interval ends from a function that gives (K, S, n) probabilities."""
    return rows.collect(lambda block: np.quantile(probabilities(block), tails, axis=1), width)


def _log_average(likelihood: Likelihood, predictor: Array) -> Array:
    average = likelihood.probabilities(predictor).mean(axis=1)
    # Plain averaging is three times faster, and loses only probabilities too small for it.
    extreme = average.min(axis=0, initial=1.0) < 1e-7
    logs = np.log(np.where(extreme, 1.0, average))
    if extreme.any():
        logs[:, extreme] = log_sum(likelihood.log_probabilities(predictor[..., extreme]), axis=1)
    return log_normalise(logs)


@cache
def normal_rule(dimension: int) -> tuple[Array, Array]:
    """(C, Q) nodes and their log masses, with exactly the standard normal's first two moments."""
    if dimension == 1:
        nodes = np.linspace(-5, 5, 101)[None]
        log_masses = log_normalise(-(nodes[0] ** 2) / 2)
    else:
        # Spread wider than the normal, to reach its tails with few points.
        stretch = 1 + 1 / dimension
        nodes = stretch * _normal_lattice(dimension, 1024)
        log_masses = log_normalise(-(1 - stretch**-2) * (nodes**2).sum(axis=0) / 2)
    root = np.linalg.cholesky(nodes * np.exp(log_masses) @ nodes.T)
    return np.linalg.solve(root, nodes), log_masses


@cache
def _normal_lattice(dimension: int, size: int) -> Array:
    from scipy.stats import qmc

    points = ndtri(qmc.Sobol(dimension, rng=0).random(size // 2)).T
    return np.concatenate([points, -points], axis=1)
