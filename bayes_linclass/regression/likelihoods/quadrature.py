"""Points that cover a Gaussian predictor, and averages over them."""

from contextlib import suppress
from functools import cache

import numpy as np
from scipy.special import ndtri

from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import Likelihood

# Past this many, eigenvectors take most of the time.
FEW_PREDICTORS = 8


def lattice_predictors(mean: Array, covariance: Array, points: int, exact: bool = False) -> Array:
    """(C, points, n) predictors that cover each row's Gaussian evenly.

    With `exact` they have its covariance exactly, which is most of what a narrow one needs.
    """
    roots = _roots(covariance.transpose(2, 0, 1))
    lattice = (_whitened_lattice if exact else normal_lattice)(len(mean), points)
    offsets = (roots @ lattice).transpose(1, 2, 0)
    return np.ascontiguousarray(mean[:, None] + offsets)


def _roots(covariances: Array) -> Array:
    if (size := covariances.shape[1]) > FEW_PREDICTORS:
        # Rounding can leave a covariance slightly short of positive.
        slack = 1e-10 * covariances.trace(axis1=1, axis2=2) + 1e-300
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(covariances + slack[:, None, None] * np.eye(size))
    variances, axes = np.linalg.eigh(covariances)
    # The symmetric root, unlike the eigenvectors, has no arbitrary signs.
    return (axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]) @ axes.swapaxes(1, 2)


def log_average(
    likelihood: Likelihood, predictor: Array, log_weights: Array | None = None
) -> Array:
    """Of the class probabilities, over (C, S, n) predictors. (S, n) weights sum to 1 in a row."""
    chances = likelihood.probabilities(predictor)
    if log_weights is None:
        average, log_weights = chances.mean(axis=1), np.zeros((1, predictor.shape[2]))
    else:
        average = np.einsum("ksn,sn->kn", chances, np.exp(log_weights))
    # Plain averaging is three times faster, and loses only probabilities too small for it.
    extreme = average.min(axis=0, initial=1.0) < 1e-7
    logs = np.log(np.where(extreme, 1.0, average))
    if extreme.any():
        each = likelihood.log_probabilities(predictor[..., extreme])
        logs[:, extreme] = log_sum(each + log_weights[:, extreme], axis=1)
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
        nodes = stretch * normal_lattice(dimension, 1024)
        log_masses = log_normalise(-(1 - stretch**-2) * (nodes**2).sum(axis=0) / 2)
    root = np.linalg.cholesky(nodes * np.exp(log_masses) @ nodes.T)
    return np.linalg.solve(root, nodes), log_masses


def even_normals(dimension: int, size: int) -> Array:
    """In mirrored pairs of neighbours. A lattice is even only at a power of two, or near one."""
    lattice = normal_lattice(dimension, 2 ** max(size - 1, 1).bit_length())
    return lattice.reshape(dimension, 2, -1).swapaxes(1, 2).reshape(dimension, -1)[:, :size]


@cache
def _whitened_lattice(dimension: int, size: int) -> Array:
    lattice = normal_lattice(dimension, size)
    variances, axes = np.linalg.eigh(lattice @ lattice.T / size)
    return axes / np.sqrt(variances) @ axes.T @ lattice


@cache
def normal_lattice(dimension: int, size: int) -> Array:
    from scipy.stats import qmc

    points = ndtri(qmc.Sobol(dimension, rng=0).random(size // 2)).T
    return np.concatenate([points, -points], axis=1)
