"""Class probabilities with a row left out, or its whole group. Its own effect is summed out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.logs import log_normalise, log_sum, own_class
from bayes_linclass.numerics.rows import Array, HeldOut, Rows
from bayes_linclass.numerics.threads import borrowed_threads, in_order
from bayes_linclass.regression.algebra.diagonal import class_root
from bayes_linclass.regression.algebra.grouped import GroupedColumns
from bayes_linclass.regression.left_out.rows import freed_of
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.binomial import Binomial
from bayes_linclass.regression.likelihoods.ordered_logit import (
    SINGLE_REACH,
    OrderedLogit,
    ordered_logit,
)
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.sampling.collapse import BATCH, Collapser, Piece, Summed
from bayes_linclass.regression.sampling.level_rule import LevelRule, level_rules

# The share of the draws that must stay effective with a row, or a group, left out.
EFFECTIVE_SHARE = 0.25
# The most mass that a left-out row may leave on the edge of its level's grid.
EDGE_SHARE = 0.02
# How far leaving a group out may move the weights of h's nodes, as a Kullback-Leibler divergence.
NODE_INFLUENCE = 1.0
# Below this a log likelihood cannot be taken out of a sum again.
LOST = -1e10
TINY = 1e-300
# Up to this weight of its rows, single precision gives a level's log likelihood to about 1e-4.
LIGHT_LEVEL = 1_000
# In the tolerance of a refit, which has only to predict.
SLACK = 0.1

# Without a row its level's effect is less certain and lies elsewhere, so the grid is widened.
WIDER = 1.3

# Logarithms of: (n, S) weights, the (K, n, S) probabilities times those, and the part of the
# weights that is on the grid's edge.
Terms = tuple[Array, Array, Array]


class RestDraws(NamedTuple):
    """(S, R) draws of the rest of theta, with their hyperparameters."""

    rest: Array
    hyper: Array
    seed: int
    sound: bool


class Batch(NamedTuple):
    """Some draws: the (R, S) rest and the largest factor's (S, q, q) roots, with their tools."""

    collapser: Collapser
    rule: LevelRule
    rest: Array
    roots: Array
    rng: np.random.Generator
    ordered: OrderedLogit | None


def by_row(problem: Problem, draws: RestDraws) -> HeldOut:
    """The draws are reweighted for each row."""
    collapser, rule = problem.collapsed.collapser, problem.collapsed.rule[0]
    finer = [each for each in level_rules(len(rule.grid)) if each.size > rule.size] or [rule]
    for rule in finer[:2]:
        wide = replace(rule, spacing=rule.spacing and WIDER * rule.spacing)
        logs, uneven, cramped = _reweighted(collapser, wide, draws, _without_the_row)
        if not cramped.any():
            break
    method = "importance sampling, with the row's own group effect summed out"
    return HeldOut(log_normalise(logs), uneven | cramped | (not draws.sound), method)


def _without_the_row(batch: Batch, part: Summed, piece: Piece) -> Terms:
    collapser, shape = batch.collapser, (len(piece.levels), *part.shares.shape[1:])
    if (found := _without_an_ordered_row(batch, part, piece)) is not None:
        return found
    predictors = collapser.predictors(piece, batch.rest, part.effects)
    logs = collapser.likelihood.log_probabilities(predictors)
    own = own_class(logs, collapser.matrix.rows.target[piece.rows])
    freed = np.where(own > LOST, -own * collapser.left_out_share[piece.rows], LOST).T
    freed = freed.reshape(shape) + (part.logs - log_sum(part.logs, 1)[:, None])[piece.levels]
    top = freed.max(axis=1)
    masses = np.exp(freed - top[:, None])
    chances = np.exp(logs.swapaxes(1, 2))
    joint = np.einsum("knjs,njs->kns", chances.reshape(-1, *shape), masses) + TINY
    edge = masses[:, batch.rule.outermost].sum(axis=1) + TINY
    return np.log(joint.sum(axis=0)) + top, np.log(joint) + top, np.log(edge) + top


def _without_an_ordered_row(batch: Batch, part: Summed, piece: Piece) -> Terms | None:
    """The same with no logarithm for each node, where the link and the predictors allow it."""
    collapser, ordered = batch.collapser, batch.ordered
    if ordered is None:
        return None
    chances = ordered.probabilities(collapser.shared(piece, batch.rest, part.effects))
    if chances is None:
        return None
    target, share = collapser.matrix.rows.target, collapser.left_out_share
    masses = freed_of(chances, target[piece.rows], share[piece.rows])
    masses *= part.shares.astype(masses.dtype)[piece.levels]
    joint = np.einsum("knjs,njs->kns", chances, masses)
    edge = masses[:, batch.rule.outermost].sum(axis=1)
    least = np.finfo(joint.dtype).tiny
    return np.log(joint.sum(axis=0) + least), np.log(joint + least), np.log(edge + least)


def by_group(problem: Problem, draws: RestDraws, f: int) -> HeldOut:
    """The largest factor's groups by reweighting draws; others, and any that fail, by refits."""
    layout, n_rows = problem.model.layout, problem.rows.n_rows
    logs = np.empty((_n_outcomes(problem.conditional.likelihood), n_rows))
    flagged = np.ones(n_rows, dtype=bool)
    if f == layout.largest:
        collapser, rule = problem.collapsed.collapser, problem.collapsed.rule[0]
        logs, flagged, _ = _reweighted(collapser, rule, draws, _as_unseen)
    codes = problem.conditional.matrix.codes[f]
    levels = np.unique(codes[flagged])
    ways = ["importance sampling"] if len(levels) < layout.factors[f].n_levels else []
    if len(levels):
        members = [np.flatnonzero(codes == level) for level in levels]
        for rows, (found, unsound) in zip(members, _refits(problem, members), strict=True):
            logs[:, rows], flagged[rows] = found, unsound
        title = "nested EP" if problem.guide.allows_ep else "the nested Laplace fit"
        ways.append(
            f"refitting {title}" + (f" for {counted(len(levels), 'group')}" if ways else "")
        )
    classes, counts = np.split(logs, [layout.columns.n_predictors + 1])
    return HeldOut(
        log_normalise(classes), flagged | (not draws.sound), ", and by ".join(ways), *counts
    )


def _n_outcomes(likelihood: Likelihood) -> int:
    """The classes, and after them a row's own counts, if it has any."""
    return likelihood.n_predictors + 1 + isinstance(likelihood, Binomial)


def _with_counts(
    logs: Array, likelihood: Likelihood, mean: Array, variance: Array, rows: Rows
) -> Array:
    """To (K, n, ...) log probabilities of the classes, add those of the rows' own counts."""
    if not isinstance(likelihood, Binomial):
        return logs
    counts = np.repeat(rows.target, mean.size // rows.n_rows, axis=0)
    own = likelihood.log_mean(mean.ravel(), variance.ravel(), counts)[0]
    return np.concatenate([logs, own.reshape(1, *logs.shape[1:])])


def _as_unseen(batch: Batch, part: Summed, piece: Piece) -> Terms:
    collapser, _, rest, root, rng, _ = batch
    matrix, size = collapser.matrix, collapser.layout.n_sets
    nodes, log_volume = level_rules(size)[:4][-1].nodes(len(root), rng)
    log_masses = log_normalise(log_volume - (nodes**2).sum(axis=0) / 2)
    sd = np.linalg.norm(root.swapaxes(1, 2) @ matrix.values[: matrix.own_slots, piece.rows], axis=1)
    offsets = np.tensordot(class_root(size), nodes, 1)[:, None] * sd.T[:, None]
    centre, likelihood = matrix.at_draws(rest, piece.rows, own=False), collapser.likelihood
    logs = log_sum(likelihood.log_probabilities(centre[:, :, None] + offsets) + log_masses, axis=2)
    logs = _with_counts(logs, likelihood, centre, sd.T**2, matrix.rows.take(piece.rows))
    log_weights = -part.log_total[piece.levels]
    # The level's own grid has no part in this, and so nothing is on its edge.
    return log_weights, logs + log_weights, log_weights + LOST


def _reweighted(
    collapser: Collapser,
    rule: LevelRule,
    draws: RestDraws,
    terms: Callable[[Batch, Summed, Piece], Terms],
) -> tuple[Array, Array, Array]:
    """(K, n) log probabilities; the rows whose weights are uneven; and those the grid cramps."""
    layout, (rest, hyper, seed, _) = collapser.layout, draws
    roots, n_rows = layout.roots(hyper)[layout.largest], collapser.matrix.rows.n_rows
    collapser.parts(rule)
    codes, frequencies = collapser.matrix.codes[layout.largest], collapser.matrix.rows.frequencies
    light = np.bincount(codes, frequencies).max() <= LIGHT_LEVEL

    def summed(first: int) -> Array:
        rng, chosen = np.random.default_rng([seed, 5, first]), slice(first, first + BATCH)
        own = np.ascontiguousarray(rest[chosen].T)
        ordered = ordered_logit(collapser.likelihood, own[-layout.n_coefficients :])
        if light and ordered and ordered.reach <= SINGLE_REACH:
            own = own.astype(np.float32)
        batch = Batch(collapser, rule, own, roots[chosen], rng, ordered)
        sums = np.empty((3 + _n_outcomes(collapser.likelihood), n_rows))
        for part in collapser.summed(batch.rest, batch.roots, rule, rng):
            for piece in part.pieces:
                weights, joint, edge = terms(batch, part, piece)
                sums[:, piece.rows] = log_sum(np.array([weights, 2 * weights, edge, *joint]), 2)
        progress.update(len(batch.roots))
        return sums

    with progress_bar("Leaving out", "draws", len(rest)) as progress:
        sums = in_order(summed, range(0, len(rest), BATCH), partial(reduce, np.logaddexp))
    sums = sums[:, collapser.kinds]
    total, squares, edge = sums[:3]
    even = 2 * total - squares >= np.log(EFFECTIVE_SHARE * len(rest))
    return sums[3:] - total, ~even, ~(edge - total <= np.log(EDGE_SHARE))


def _refits(problem: Problem, members: list[Array]) -> list[tuple[Array, bool]]:
    """For each group's rows: the fit at the same nodes without them, and if it is unsound."""
    guide, likelihood = problem.guide, problem.conditional.likelihood
    nested, table = guide.nested, problem.rows.in_memory("A refit")
    log_masses = np.empty((len(members), len(nested.nodes)))
    logs: list[list[Array]] = [[] for _ in members]
    converged = np.full(len(members), nested.converged)
    with (
        progress_bar("Refitting without a group", "groups", len(members)) as progress,
        borrowed_threads(),
    ):
        for g, rows in enumerate(members):
            weights = table.frequencies.copy()
            weights[rows] = 0.0
            others = guide.conditional.reweighted(weights)
            own = GroupedColumns(problem.model.layout).at(table.take(rows))
            solve = others.by_ep if guide.allows_ep else others.by_laplace
            for k, node in enumerate(nested.nodes):
                found = solve(node.h, node.state, SLACK)
                log_masses[g, k] = nested.log_masses[k] + found.log_density - node.log_density
                moments = found.gaussian.block_moments()(own)
                classes = likelihood.integrated(*moments)
                logs[g].append(_with_counts(classes, likelihood, *moments, own.rows))
                converged[g] &= found.converged
            progress.update()
    log_weights = log_normalise(log_masses.T)
    influence = (
        np.exp(log_weights) * (log_weights - log_normalise(nested.log_masses)[:, None])
    ).sum(0)
    sound = (influence <= NODE_INFLUENCE) & converged & problem.needs_no_check
    return [
        (log_sum(np.array(each) + weights[:, None, None]), not good)
        for each, weights, good in zip(logs, log_weights.T, sound, strict=True)
    ]
