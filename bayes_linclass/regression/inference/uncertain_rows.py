"""The true likelihood, in place of Laplace's quadratic, for rows whose predictors are uncertain.

Such a row can be flat at the mode and still cut off a tail, or steep there and bound one side
only. This is expectation propagation over those rows alone, by quadrature, for any likelihood. It
works in coordinates in which the Laplace posterior is standard normal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision, factorised
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.quadrature import normal_rule

SWEEPS = 30
# In sd of a row's predictor. An estimate of an error need be no more exact.
TOLERANCE = 0.02


class UncertainRows(NamedTuple):
    """With (n, C) predictors at the mode, and their (n, C, P) loadings on the coordinates."""

    target: Array
    weights: Array
    predictors: Array
    loadings: Array


def condensed(
    likelihood: Likelihood, rows: UncertainRows
) -> tuple[Likelihood, UncertainRows, Array]:
    """With few enough predictors for quadrature, and the pull of the skew that this leaves out."""
    mean, covariance = rows.predictors.T, (rows.loadings @ rows.loadings.swapaxes(1, 2)).T
    few = likelihood.condensed(mean, covariance, rows.target)
    if few is None:
        return likelihood, rows, np.zeros(rows.loadings.shape[2])
    kept = (few.mixing @ covariance.T @ few.mixing.swapaxes(1, 2)).T
    seen = np.einsum(
        "nkc,kn->cn", few.mixing, few.likelihood.skew(few.predictors, few.target, kept)
    )
    unseen = (likelihood.skew(mean, rows.target, covariance) - seen) * rows.weights / 2
    smaller = UncertainRows(few.target, rows.weights, few.predictors.T, few.mixing @ rows.loadings)
    return few.likelihood, smaller, np.tensordot(unseen.T, rows.loadings, 2)


def corrections(
    likelihood: Likelihood, rows: UncertainRows, pull: Array
) -> Iterator[tuple[Array, DensePrecision]]:
    """Ever better means and precisions. `pull` is the other rows' gradient."""
    n, size, _ = rows.loadings.shape
    flat = rows.loadings.reshape(n * size, -1)
    # Copies of a row each have a site, so that a weight of 2 is the row twice.
    copies = np.maximum(rows.weights, 1.0)[:, None, None]
    # What the quadratic misses, as exp(slope @ d - d @ bend @ d / 2) at a distance d from the mode.
    slope, bend = np.zeros((n, size, 1)), np.zeros((n, size, size))
    mean, spread, damping = np.zeros_like(pull), rows.loadings, 1.0
    for _ in range(SWEEPS):
        moved = (flat @ mean).reshape(n, size, 1)
        to_slope, to_bend = _refined(
            likelihood, rows, moved, spread @ spread.swapaxes(1, 2), slope, bend
        )
        while True:
            change = (copies * (bend + damping * to_bend) @ rows.loadings).reshape(flat.shape)
            precision = factorised(np.eye(len(pull)) + flat.T @ change)
            if precision is not None:
                break
            damping /= 2
        slope, bend = slope + damping * to_slope, bend + damping * to_bend
        mean = precision.solve(pull + flat.T @ (copies * slope).ravel())
        yield mean, precision
        before = np.linalg.norm(spread, axis=2)
        spread = precision.loadings(flat).reshape(rows.loadings.shape)
        sd = np.linalg.norm(spread, axis=2)
        step = np.abs((flat @ mean).reshape(n, size) - moved[..., 0]) + np.abs(sd - before)
        if (step <= TOLERANCE * damping * sd).all():
            return
        damping = 0.8


def _refined(
    likelihood: Likelihood,
    rows: UncertainRows,
    moved: Array,
    covariance: Array,
    slope: Array,
    bend: Array,
) -> tuple[Array, Array]:
    """The change in each site that matches the moments under the row's true likelihood."""
    identity = np.eye(moved.shape[1])
    nodes, log_masses = normal_rule(len(identity))
    variances, axes = np.linalg.eigh(covariance)
    sds = np.sqrt(np.maximum(variances, 1e-14 * variances[:, -1:]))[:, None]
    # Symmetric roots, which have no arbitrary signs.
    root, inverse = ((axes * scales) @ axes.swapaxes(1, 2) for scales in (sds, 1 / sds))
    steps, share = moved + root @ nodes, np.minimum(rows.weights, 1.0)[:, None, None]
    _, gradient, curvature = likelihood.derivatives(rows.predictors.T, rows.target)
    linear, square = slope + share * gradient.T[..., None], bend + share * curvature.T
    assumed = (linear.swapaxes(1, 2) @ steps)[:, 0] - np.einsum(
        "ncq,ncq->nq", square / 2 @ steps, steps
    )
    steps += rows.predictors[..., None]
    true = share[:, 0, 0] * likelihood.log_likelihood(steps.transpose(1, 2, 0), rows.target)
    masses = np.exp(log_normalise(log_masses[:, None] + true - assumed.T)).T
    centre = (masses @ nodes.T)[..., None]
    products = (nodes[:, None] * nodes).reshape(-1, len(log_masses))
    spread = (masses @ products.T).reshape(covariance.shape) - centre * centre.swapaxes(1, 2)
    # A wall can leave the mass on a single node.
    narrowing = np.linalg.inv(spread + 0.01 * (identity - spread)) - identity
    to_bend = np.nan_to_num(inverse @ narrowing @ inverse)
    return to_bend @ (moved + root @ centre) + inverse @ centre, to_bend
