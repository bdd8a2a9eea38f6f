"""Any regression of counts as a mixture of Gaussians, by EP with one site for each row.

Each is Gaussian given its hyperparameters. A *node* is one value of those: a point of the rule that
integrates over them, or a draw from their posterior.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.inference.costs import seconds_per_sweep
from bayes_linclass.regression.inference.ep import (
    EP_SWEEPS,
    laplace_sites,
    marginals,
    refined,
    require_two_classes,
)
from bayes_linclass.regression.inference.nested import Nested, single
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.problem import Problem

# In sd, at drawn scales. The evidence errs by about its square.
TOLERANCE = 0.1
# Matching the moments of any rows, and of each one more.
SECONDS_TO_MATCH, SECONDS_PER_ROW = 1.5e-3, 4e-6
# The usual sweeps from a good start, and the usual fits for each hyperparameter of a nested one.
SWEEPS, FITS = 5, 15
# How many draws of the scales are nodes, the time of a sweep over all, and the numbers held.
NODES, SWEEP_SECONDS, CELLS = (100, 1_000), 0.06, 4_000_000
# Of a log probability, from the noise of those draws.
MONTE_CARLO_ERROR = 0.15


class Nodes(NamedTuple):
    """Masses add up to the evidence, but for a factor that is the same for any weights.

    `marginal` and `sites` are (2, J, n). `private` is the prior variance of the effects that bear
    on one row alone.
    """

    log_masses: Array
    marginal: Array
    sites: Array
    converged: bool
    private: Array | float = 0.0


class Refittable(NamedTuple):
    """`refit` takes the same rows with other weights or counts, and about `seconds`.

    The nodes serve for other masses up to a chi-squared divergence of `reach`. If they are
    `fixed`, a refit has the same ones.
    """

    nodes: Nodes
    refit: Callable[[Rows], Nodes]
    seconds: float
    reach: float = 1.0
    fixed: bool = False


def integrated(problem: Problem) -> Refittable:
    """`problem` has a row for each row of counts, and a model that EP can fit."""
    model, whole = problem.model, problem.ep()

    def nodes_of(problem: Problem, nested: Nested) -> Nodes:
        marginal = [marginals(problem.conditional.at(n.h), n.gaussian) for n in nested.nodes]
        sites = np.stack([node.state for node in nested.nodes], axis=1)
        return Nodes(nested.log_masses, np.stack(marginal, axis=1), sites, nested.converged)

    def refit(rows: Rows) -> Nodes:
        other = problem.but(rows=rows)
        if model.n_hyper:
            return nodes_of(other, other.ep())
        return nodes_of(
            other, single(other.conditional.by_ep(model.start, whole.centre.state, 1e-3))
        )

    n_rows, rest = problem.rows.n_rows, model.layout.size - model.layout.n_own
    seconds = SECONDS_TO_MATCH + SECONDS_PER_ROW * n_rows
    if model.groups is None:
        seconds += seconds_per_sweep(problem.objective)
    else:
        seconds += SECONDS_TO_MATCH / 2 + 1e-9 * n_rows * rest**2 + 1e-10 * rest**3
    sweeps = 2 * (FITS * model.n_hyper + len(whole.nodes)) if model.n_hyper else SWEEPS
    private = _private(problem, model.hyper(whole.points))
    return Refittable(nodes_of(problem, whole)._replace(private=private), refit, sweeps * seconds)


def _private(problem: Problem, hyper: Array) -> Array | float:
    if problem.model.groups is None:
        return 0.0
    matrix, roots = problem.conditional.matrix, problem.model.layout.roots(hyper)
    rows, private = matrix.rows, 0.0
    for codes, slopes, root in zip(matrix.codes, matrix.slopes, roots, strict=True):
        alone = np.bincount(codes, rows.frequencies)[codes] == rows.left_out_share
        private = private + ((root.swapaxes(1, 2) @ (slopes * alone)) ** 2).sum(axis=1)
    return private


def drawn(problem: Problem, posterior: Posterior, sound: bool, seed: int) -> Refittable:
    """The draws have equal masses, and other rows change each by the ratio of its evidences."""
    model, rows, size = problem.model, problem.rows.in_memory("A refit"), problem.model.layout.size
    each = rows.n_rows * (SECONDS_PER_ROW + 3e-10 * size * min(size, rows.n_rows))
    theta, hyper = posterior.representatives(int(np.clip(SWEEP_SECONDS / each, *NODES)), seed)
    sds = model.units.sd * model.scales(model.variables(hyper, theta, np.random.default_rng(seed)))
    count, mean = len(sds), problem.objective.prior.mean
    # The predictors at the prior's mean, and how far each entry of theta moves them.
    points = model.predictors.function(np.vstack([mean, mean + np.eye(size)]))
    centre, *moved = model.predictors.at(rows).predictors(points)[0]
    phi = (moved - centre).T

    def at(part: Array, rows: Rows, sites: Array) -> Nodes:
        layout, loadings = model.layout, [phi[:, -sds.shape[1] :] * sds[part, None]]
        for f, root in enumerate(layout.roots(hyper[part])):
            by_level = phi[:, layout.spans[f]].reshape(-1, root.shape[-1])
            loadings.append((by_level @ root).reshape(len(part), rows.n_rows, -1))
        return _all_at_once(problem, rows, centre, np.concatenate(loadings, axis=2), sites[:, part])

    def solved(rows: Rows, sites: Array) -> Nodes:
        parts = np.array_split(np.arange(count), min(count * phi.size // CELLS + 1, count))
        log_masses, marginal, matched, converged, _ = zip(
            *(at(p, rows, sites) for p in parts), strict=True
        )
        joined = np.concatenate(log_masses), np.hstack(marginal), np.hstack(matched)
        return Nodes(*joined, sound and all(converged))

    def refit(rows: Rows) -> Nodes:
        found = solved(rows, whole.sites)
        return found._replace(log_masses=found.log_masses - whole.log_masses)

    start = laplace_sites(problem.objective, posterior.location)
    whole = solved(rows, np.repeat(start[:, None], count, 1))
    nodes = whole._replace(log_masses=np.zeros(count), private=_private(problem, hyper))
    return Refittable(nodes, refit, SWEEPS * count * each, count * MONTE_CARLO_ERROR**2, fixed=True)


class _ManyPriors:
    """Sites times each of J priors, under which the (J, n, R) `loadings` multiply normals."""

    def __init__(self, rows: Rows, centre: Array, loadings: Array, sites: Array) -> None:
        self.weights, shape = rows.frequencies, loadings.shape
        tau, nu = sites.reshape(2, *shape[:2]) * self.weights
        precision = loadings.swapaxes(1, 2) @ (loadings * tau[..., None])
        root = np.linalg.inv(np.linalg.cholesky(precision + np.eye(shape[2])))
        self.spread = spread = loadings @ root.swapaxes(1, 2)
        white = np.einsum("jnp,jn->jp", spread, nu - tau * centre)
        marginal = centre + np.einsum("jnp,jp->jn", spread, white), (spread**2).sum(axis=2)
        squares = (np.einsum("jp,jpq->jq", white, root) ** 2).sum(axis=1)
        self.marginal = np.reshape(marginal, (2, -1))
        self.log_mass = np.log(root.diagonal(0, 1, 2)).sum(axis=1) - squares / 2

    def variance(self, slopes: Array) -> float:
        slopes = slopes.reshape(len(self.spread), -1) * self.weights
        return float(np.sum(np.einsum("jnp,jn->jp", self.spread, slopes) ** 2))


def _all_at_once(
    problem: Problem, rows: Rows, centre: Array, loadings: Array, start: Array
) -> Nodes:
    """EP under each prior, as one problem with J copies of the rows."""
    if loadings.shape[2] > rows.n_rows:
        loadings = np.linalg.qr(loadings.swapaxes(1, 2), mode="r").swapaxes(1, 2)
    copies = replace(rows, features=np.empty((rows.n_rows, 0)))
    copies = copies.take(np.tile(np.arange(rows.n_rows), count := len(loadings)))
    likelihood = require_two_classes(problem.conditional.likelihood)
    times, tolerance = partial(_ManyPriors, rows, centre, loadings), TOLERANCE * np.sqrt(count)
    ep = refined(copies, likelihood, times, start.reshape(2, -1), EP_SWEEPS, tolerance)
    log_masses = ep.product.log_mass + ep.heights.reshape(count, -1).sum(axis=1)
    marginal, sites = (each.reshape(start.shape) for each in (ep.product.marginal, ep.sites))
    return Nodes(log_masses, marginal, sites, ep.converged)
