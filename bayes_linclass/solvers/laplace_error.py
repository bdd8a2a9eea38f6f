"""How far a Laplace posterior is from the true one, estimated in one pass without sampling.

The approximation replaces each row's log likelihood by a quadratic. Putting one row's true
likelihood back moves the posterior a little, and the moves are added up. For most rows the third
derivative gives the move. A row whose predictor has a wide posterior needs quadrature: it can be
flat at the mode and still cut off a tail.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linclass.solvers.likelihoods import Likelihood, log_normalise, pairwise_variances
from bayes_linclass.solvers.newton import lower_cholesky
from bayes_linclass.solvers.objective import Objective, block_gram
from bayes_linclass.solvers.posterior import Posterior
from bayes_linclass.solvers.predictive import normal_lattice
from bayes_linclass.solvers.rows import Array, Rows, Terms

Moments = Callable[[Rows], tuple[Array, Array]]

# The variance of a predictor past which the third derivative no longer speaks for its row.
WIDE = 0.25
# A row is left to the third derivative if the classes it is unsure between are less likely.
NEGLIGIBLE = 1e-5
# Predictors evaluated by quadrature, at most; the rows most at risk come first.
EFFORT = 2**23
# Random directions from which a screening pass takes the variances that are below `SKETCHED`.
PROBES, SKETCHED = 6, 0.05


@dataclass(frozen=True, eq=False)
class LaplaceError:
    """`shift` moves the mode towards the mean. The errors are per raw coefficient, in its sd.

    An estimate without `sees_tails` was saved when only the mode was looked at.
    """

    shift: Array
    mean_error: Array
    sd_error: Array
    sees_tails: bool = False


def laplace_error(objective: Objective, laplace: Posterior, rough: bool = False) -> LaplaceError:
    """`rough` is for screening many rows: it costs about two gradients, and no Gram product."""
    moments = _sketched(laplace) if rough else laplace.predictor_moments()
    likelihood, standardiser = objective.likelihood, objective.standardiser
    per_row = EFFORT / _rule(likelihood.n_predictors)[0].size / objective.rows.n_rows

    def terms(block: Rows) -> Terms:
        basis, (mean, covariance) = standardiser.at(block), moments(block)
        pull = block.weighted(likelihood.skew(mean, block.target, covariance)) / 2
        variance = np.einsum("kkn->kn", covariance).max(axis=0)
        wide = _at_risk(likelihood, mean, covariance, variance)[: int(per_row * block.n_rows) + 4]
        joint_pull, reshaping = np.zeros(1), np.zeros(1)
        if len(wide):
            rows, variance[wide] = block.take(wide), 0.0
            own, joint, change = _put_back(likelihood, rows, mean[:, wide], covariance[..., wide])
            phi, pull[:, wide] = standardiser.dense(rows), own
            joint_pull, reshaping = ((joint - own) @ phi).ravel(), _signed_gram(phi, change)
        sums = basis.project(pull).ravel(), joint_pull, reshaping
        if rough:
            return *sums, np.zeros(1)
        # The fourth derivative is of the order of the second, so averaging a row's curvature
        # over the posterior changes it by about half its predictor's variance, at most.
        bound = likelihood.curvature(mean, block.target) * block.weighted(variance / 2)
        return *sums, block_gram(basis, bound)

    width = 2 * PROBES * likelihood.n_predictors if rough else laplace.width
    pull, joint_pull, reshaping, bound = objective.rows.sum(terms, width)
    shift, sd = laplace.factor @ (laplace.factor.T @ pull), laplace.sd
    sd_error = np.zeros(len(sd))
    if reshaping.ndim == 2:
        # Adding the rows' moves counts a tail once for each row that cuts it, and multiplying
        # their factors stops short. Both are exact for one row, and for more the truth is between.
        factor = _reshaped(laplace.factor, reshaping)
        shift = (shift + factor @ (factor.T @ (pull + joint_pull))) / 2
        ratio = sd / np.linalg.norm(standardiser.to_raw(factor.T), axis=0)
        sd_error += np.maximum(ratio, 1 / ratio) - 1
    if not rough:
        response = laplace.raw_factor @ laplace.factor.T / sd[:, None]
        sd_error += np.sum(response @ bound * response, axis=1) / 2
    return LaplaceError(shift, np.abs(standardiser.to_raw(shift)) / sd, sd_error, sees_tails=True)


def _reshaped(factor: Array, change: Array) -> Array:
    """The covariance's factor after a change in the precision."""
    whitened = factor.T @ change @ factor
    # Rows never take away more precision than they gave, except by the error of quadrature.
    for share in (1.0, 0.9, 0.5):
        cholesky = lower_cholesky(np.eye(len(factor)) + share * whitened)
        if cholesky is not None:
            return solve_triangular(cholesky, factor.T, lower=True).T
    return 2 * factor


def _at_risk(likelihood: Likelihood, mean: Array, covariance: Array, variance: Array) -> Array:
    """The rows that need quadrature, those that need it most first."""
    rows = np.flatnonzero(variance > WIDE / 4)
    spread = pairwise_variances(covariance[..., rows])
    chance = np.exp(likelihood.moderated(mean[:, rows], covariance[..., rows]))
    risk = np.einsum("kn,kjn,jn->n", chance, np.minimum(spread, 4.0) * (spread > WIDE), chance)
    return rows[np.argsort(-risk)[: np.count_nonzero(risk > NEGLIGIBLE)]]


def _put_back(
    likelihood: Likelihood, rows: Rows, mean: Array, covariance: Array
) -> tuple[Array, Array, Array]:
    """What each row's true likelihood, in place of its quadratic, does to the posterior.

    First the pull that would move the mean as far, were the covariance to stay as it is. Then the
    Gaussian factor in the predictors that moves both: its slope at the mode, and its precision.
    """
    nodes, log_masses = _rule(len(mean))
    variances, axes = np.linalg.eigh(covariance.T)
    sds = np.sqrt(np.maximum(variances, 1e-14 * variances[:, -1:]))[:, None]
    # Symmetric roots, (n, C, C), which have no arbitrary signs.
    root, inverse = ((axes * scales) @ axes.swapaxes(1, 2) for scales in (sds, 1 / sds))
    steps = root @ nodes
    value, slope, curvature = likelihood.derivatives(mean, rows.target)
    quadratic = value + np.sum((slope.T[..., None] - curvature.T @ steps / 2) * steps, axis=1).T
    true = likelihood.log_likelihood(mean[:, None] + steps.transpose(1, 2, 0), rows.target)
    # Copies of a row are put back one at a time, so that a weight of 2 is the row twice.
    share = np.minimum(rows.frequencies, 1.0)
    masses = np.exp(log_normalise(log_masses[:, None] + share * (true - quadratic))).T
    centre = masses @ nodes.T
    spread = (nodes * masses[:, None]) @ nodes.T - centre[:, :, None] * centre[:, None]
    # A wall can leave the mass on a single node.
    precision = np.linalg.inv(spread + 1e-4 * (np.eye(len(mean)) - spread))
    own, joint = ((inverse @ z)[..., 0] for z in (centre[..., None], precision @ centre[..., None]))
    change = inverse @ (precision - np.eye(len(mean))) @ inverse
    copies = rows.frequencies / share
    return own.T * copies, joint.T * copies, change.T * copies


def _signed_gram(phi: Array, weights: Array) -> Array:
    """`block_gram` for a few dense rows, whose (C, C, n) weights may have either sign."""
    blocks = [phi.T @ (row.T[:, :, None] * phi[:, None]).reshape(len(phi), -1) for row in weights]
    return np.concatenate(blocks)


@cache
def _rule(dimension: int) -> tuple[Array, Array]:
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


def _sketched(laplace: Posterior) -> Moments:
    """Unbiased moments from a few random directions, made exact in rows where they are large."""
    probes = np.random.default_rng(0).standard_normal((len(laplace.location), PROBES))
    sketch = replace(laplace, factor=laplace.factor @ probes / np.sqrt(PROBES)).predictor_moments()
    exact = laplace.predictor_moments()

    def moments(block: Rows) -> tuple[Array, Array]:
        mean, covariance = sketch(block)
        large = np.flatnonzero(np.einsum("kkn->kn", covariance).max(axis=0) > SKETCHED)
        if len(large):
            rows = replace(block.take(large), threaded=False)
            covariance[..., large] = rows.collect(lambda part: exact(part)[1], laplace.width)
        return mean, covariance

    return moments
