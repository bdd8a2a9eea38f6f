"""Any regression of counts as a mixture of Gaussians, by EP with one site for each row.

Each is Gaussian given its hyperparameters. A *node* is one value of those: a point of the rule that
integrates over them, or a draw from their posterior.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.grouped.fit import GroupedFit
from bayes_linclass.grouped.problem import GroupedProblem
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.costs import seconds_per_sweep
from bayes_linclass.regression.ep import (
    EP_SWEEPS,
    Product,
    ep_problem,
    laplace_sites,
    match_moments,
    refined,
)
from bayes_linclass.regression.objective import Objective, predictors_under
from bayes_linclass.shrinkage.fit import ShrunkFit
from bayes_linclass.shrinkage.priors import Ridge
from bayes_linclass.shrinkage.problem import ShrunkProblem

# In sd of a row's predictor. The evidence's error is of the order of its square.
TOLERANCE, ROUGH_TOLERANCE = 0.001, 0.1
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


class Mixture(NamedTuple):
    """`refit` takes the same rows with other weights or counts, and about `seconds`.

    The nodes serve for other masses up to a chi-squared divergence of `reach`. If they are
    `fixed`, a refit has the same ones.
    """

    nodes: Nodes
    refit: Callable[[Rows], Nodes]
    seconds: float
    reach: float = 1.0
    fixed: bool = False


def mixture_of(fit: Any, design: Design, rows: Rows) -> Mixture:
    """`rows` are the design's, as in the table."""
    likelihood = fit.binomial
    if isinstance(fit, GroupedFit):
        return _over_group_sds(fit.problem_of_counts(design))
    if not isinstance(fit, ShrunkFit):
        objective = replace(fit.objective(design), rows=rows, likelihood=likelihood)
        return _single(objective, laplace_sites(objective, fit.laplace))
    objective = Objective(rows, fit.predictors, likelihood, fit.prior.base)
    if isinstance(fit.prior, Ridge):
        return _over_the_ridge(objective, fit)
    return _over_drawn_scales(objective, fit, design)


def _sweep_seconds(objective: Objective) -> float:
    return SECONDS_TO_MATCH + SECONDS_PER_ROW * objective.rows.n_rows + seconds_per_sweep(objective)


def _single(objective: Objective, start: Array) -> Mixture:
    def solved(rows: RowSource, sites: Array) -> Nodes:
        ep = refined(replace(objective, rows=rows), sites, EP_SWEEPS, TOLERANCE)
        figures = np.array([ep.log_evidence]), ep.marginal[:, None], ep.sites[:, None]
        return Nodes(*figures, ep.converged)

    whole, seconds = solved(objective.rows, start), SWEEPS * _sweep_seconds(objective)
    return Mixture(whole, partial(solved, sites=whole.sites[:, 0]), seconds)


def _over_the_ridge(objective: Objective, fit: ShrunkFit) -> Mixture:
    def solved(rows: RowSource) -> Nodes:
        model = replace(objective, rows=rows), fit.prior, fit.schema.total_weight, fit.max_iter
        nested = ShrunkProblem(*model).nested_ep
        marginal = np.stack([node.found.marginal for node in nested.nodes], axis=1)
        sites = np.stack([node.state for node in nested.nodes], axis=1)
        log_masses = nested.log_evidence + np.log(nested.mixture.weights)
        return Nodes(log_masses, marginal, sites, nested.converged)

    return Mixture(solved(objective.rows), solved, FITS * SWEEPS * _sweep_seconds(objective))


def _over_group_sds(problem: GroupedProblem) -> Mixture:
    def solved(problem: GroupedProblem) -> Nodes:
        nested, matrix = problem.ep, problem.matrix
        marginal = [
            [matrix.predictors(node.location)[0] for node in nested.nodes],
            [np.maximum(matrix.covariance(node.precision)[0, 0], 0.0) for node in nested.nodes],
        ]
        sites = np.stack([node.state for node in nested.nodes], axis=1)
        return Nodes(nested.log_masses, np.array(marginal), sites, nested.converged)

    def refit(rows: Rows) -> Nodes:
        return solved(replace(problem, rows=rows, known={}))

    rows, matrix, layout, nodes = (
        problem.rows,
        problem.matrix,
        problem.prior.layout,
        problem.ep.nodes,
    )
    roots, private = problem.prior.roots(np.array([node.h for node in nodes])), 0.0
    for codes, slopes, root in zip(matrix.codes, matrix.slopes, roots, strict=True):
        alone = np.bincount(codes, rows.frequencies)[codes] == rows.left_out_share
        private = private + ((root.swapaxes(1, 2) @ (slopes * alone)) ** 2).sum(axis=1)
    rest = layout.size - layout.n_own
    sweep = 1.5 * SECONDS_TO_MATCH + rows.n_rows * (SECONDS_PER_ROW + 1e-9 * rest**2)
    seconds = (FITS * layout.n_variation + len(nodes)) * 2 * (sweep + 1e-10 * rest**3)
    return Mixture(solved(problem)._replace(private=private), refit, seconds)


def _over_drawn_scales(objective: Objective, fit: ShrunkFit, design: Design) -> Mixture:
    """The draws have equal masses, and other rows change each by the ratio of its evidences."""
    rows, size = objective.rows.in_memory("A refit"), len(objective.prior.mean)
    rank = min(size, rows.n_rows)
    each = rows.n_rows * (SECONDS_PER_ROW + 3e-10 * size * rank)
    count, posterior = int(np.clip(SWEEP_SECONDS / each, *NODES)), fit.posterior
    sound = fit.diagnostics["converged"]
    if posterior.draws is None:
        posterior, sound = fit.resampled(design, 4_000), fit.sample(design).trustworthy
    hyper = posterior.evenly(count, fit.seed)[1]
    sds = fit.prior.per_entry(fit.prior.scales(hyper)) * fit.prior.spread.sds
    parts = np.array_split(
        np.arange(len(sds)), min(len(sds) * rows.n_rows * size // CELLS + 1, len(sds))
    )

    def solved(objective: Objective, sites: Array) -> Nodes:
        found = [_at_scales(objective, sds[part], sites[:, part]) for part in parts]
        log_masses, marginal, matched, converged, _ = zip(*found, strict=True)
        joined = np.concatenate(log_masses), np.hstack(marginal), np.hstack(matched)
        return Nodes(*joined, sound and all(converged))

    def refit(rows: Rows) -> Nodes:
        found = solved(replace(objective, rows=rows), whole.sites)
        return found._replace(log_masses=found.log_masses - whole.log_masses)

    whole = solved(objective, np.repeat(laplace_sites(objective, posterior)[:, None], len(sds), 1))
    limits = SWEEPS * len(sds) * each, len(sds) * MONTE_CARLO_ERROR**2
    return Mixture(whole._replace(log_masses=np.zeros(len(sds))), refit, *limits, fixed=True)


def _at_scales(objective: Objective, sds: Array, start: Array) -> Nodes:
    """EP under each of (J, P) prior sds, all at once: as one problem with J copies of the rows."""
    (likelihood, rows), predictors = ep_problem(objective), objective.predictors
    centre = rows.collect(predictors_under(predictors, objective.prior.mean))[0]
    loadings = predictors.standardiser.dense(rows) * sds[:, None]
    if sds.shape[1] > rows.n_rows:
        loadings = np.linalg.qr(loadings.swapaxes(1, 2), mode="r").swapaxes(1, 2)

    def combined(sites: Array) -> tuple[Array, Array]:
        tau, nu = sites.reshape(start.shape) * rows.frequencies
        precision = loadings.swapaxes(1, 2) @ (loadings * tau[..., None])
        root = np.linalg.inv(np.linalg.cholesky(precision + np.eye(loadings.shape[2])))
        spread = loadings @ root.swapaxes(1, 2)
        pull = np.einsum("jnp,jn->jp", spread, nu - tau * centre)
        marginal = centre + np.einsum("jnp,jp->jn", spread, pull), (spread**2).sum(axis=2)
        squares = (np.einsum("jp,jpq->jq", pull, root) ** 2).sum(axis=1)
        return np.array(marginal), np.log(root.diagonal(0, 1, 2)).sum(axis=1) - squares / 2

    def times(sites: Array) -> Product:
        return Product(combined(sites)[0].reshape(2, -1), 0.0)

    copies = replace(rows, features=np.empty((rows.n_rows, 0)))
    copies = copies.take(np.tile(np.arange(rows.n_rows), len(sds)))
    ep = refined(
        replace(objective, rows=copies), start.reshape(2, -1), EP_SWEEPS, ROUGH_TOLERANCE, times
    )
    (marginal, log_masses), (tau, nu) = combined(ep.sites), ep.sites.reshape(start.shape)
    scales = match_moments(copies, likelihood, ep.marginal, ep.sites)[4]
    heights = marginal[0] * (nu - tau * marginal[0] / 2) + scales.reshape(tau.shape)
    return Nodes(
        log_masses + heights @ rows.frequencies, marginal, np.array([tau, nu]), ep.converged
    )
