"""Summing out the largest factor. Given the rest of theta and h, its levels are independent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.blocked import inverse_root
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.algebra.grouped import GroupedColumns
from bayes_linclass.regression.algebra.ordered_matrix import OrderedMatrix
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.ordered_logit import OrderedLogit, ordered_logit
from bayes_linclass.regression.sampling.level_rule import LevelRule
from bayes_linclass.regression.terms.groups import Groups, level_precision, with_jitter

# Rows times nodes times draws that are worked on at once, so that they stay in the cache.
CELLS = 2**17
BATCH = 100


class Piece(NamedTuple):
    """Some rows, each one's level among those in hand, and the matrix that sums them by level."""

    rows: slice
    levels: Array
    by_level: Any


class Summed(NamedTuple):
    """Some levels under S draws, at J nodes each.

    `effects` is (b, g, J, S). The (g, J, S) `shares` are the posterior's at each node, and `logs`
    their logarithms but for a constant. `log_total` (g, S) is the likelihood of each level's rows.
    """

    levels: slice
    pieces: list[Piece]
    effects: Array
    logs: Array
    shares: Array
    log_total: Array


class Collapser:
    """A level's nodes are placed by what its rows say at the nested fit with the nearest sds, times
    the draw's own prior. One fit would not do: where its rows all have one class, a level's effect
    reaches as far as the sd lets it.

    `matrix` has the distinct rows, sorted by level; `kinds` says which of them each row is.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood, prior: Groups, nested: Nested) -> None:
        layout, centre = prior.layout, nested.centre.gaussian
        nodes = [node.gaussian for node in nested.nodes]
        rows, self.kinds, self.left_out_share = _distinct(rows, layout.largest)
        self.layout = layout
        self.likelihood = likelihood
        self.matrix = GroupedColumns(layout).at(rows)
        self._rest, self._regression = centre.location[layout.n_own :], centre.precision.regression
        self._whole, roots = _own_precision(centre), prior.roots(nested.points)[layout.largest]
        whole, means = np.array([_own_precision(node) for node in nodes]), []
        for node in nodes:
            own, rest = np.split(node.location, [layout.n_own])
            means.append(own - node.precision.regression @ (self._rest - rest))
        self._linear_terms = np.einsum("kgab,kgb->gak", whole, np.reshape(means, whole.shape[:3]))
        whole -= level_precision(roots, layout.n_sets)[0][:, None]
        self._from_rows, self._log_sds = whole.swapaxes(0, 1), _log_sds(roots)
        # Rows of one class say ever less as the sd grows, so their level follows the rest less.
        of_prior = level_precision(prior.roots(nested.centre.h)[layout.largest], layout.n_sets)[0]
        at_centre = np.einsum("gaa->g", self._whole - of_prior)[:, None]
        self._following = np.einsum("kgaa->gk", whole).clip(0) / np.maximum(at_centre, 1e-12)
        self._parts: dict[int, list[tuple[slice, Any, list[Piece]]]] = {}

    def summed(
        self, rest: Array, root: Array, rule: LevelRule, rng: np.random.Generator
    ) -> Iterator[Summed]:
        """Under (R, S) draws of the rest, and (S, q, q) roots of the factor's covariance."""
        precision, height = level_precision(root, self.layout.n_sets)
        placing = with_jitter(precision)
        nodes, log_volume = rule.nodes(len(root), rng)
        size, n_draws, moved = len(nodes), len(root), rest - self._rest[:, None]
        nearest = cdist(_log_sds(root), self._log_sds).argmin(axis=1)
        ordered = ordered_logit(self.likelihood, rest[-self.layout.n_coefficients :])
        for levels, regression, pieces in self.parts(rule):
            given = (regression @ moved).reshape(-1, size, n_draws)
            given *= self._following[levels].take(nearest, axis=1)[:, None]
            linear_terms = self._linear_terms[levels].take(nearest, axis=2)
            linear_terms -= np.einsum("gab,gbs->gas", self._whole[levels], given)
            spread = inverse_root(self._from_rows[levels].take(nearest, axis=1) + placing)
            centres = np.einsum("gsba,gbs->gas", spread, linear_terms)
            effects = np.empty((size, len(given), rule.size, n_draws))
            for a in range(size):
                np.multiply(
                    spread[:, None, :, a, a], centres[:, a, None] + nodes[a], out=effects[a]
                )
                for b in range(a + 1, size):
                    effects[a] += spread[:, None, :, a, b] * (centres[:, b, None] + nodes[b])
            log_scale = np.log(np.diagonal(spread, axis1=2, axis2=3)).sum(axis=2) + height
            logs = log_scale[:, None] + log_volume
            for a in range(size):
                for b in range(a + 1):
                    term = effects[a] * effects[b]
                    term *= precision[:, a, b] / (1 + (a == b))
                    logs -= term
            for piece in pieces:
                by_row = self._log_likelihood(piece, rest, effects, ordered)
                logs += (piece.by_level @ by_row).reshape(logs.shape)
            top = logs.max(axis=1, keepdims=True)
            logs -= top
            shares = np.exp(logs)
            totals = shares.sum(axis=1, keepdims=True)
            shares /= totals
            yield Summed(levels, pieces, effects, logs, shares, (np.log(totals) + top)[:, 0])

    def _log_likelihood(
        self, piece: Piece, rest: Array, effects: Array, ordered: OrderedLogit | None
    ) -> Array:
        target = self.matrix.rows.target[piece.rows]
        if ordered is not None:
            logs = ordered.log_likelihood(self.shared(piece, rest, effects), target)
            if logs is not None:
                return logs.reshape(len(target), -1)
        return self.likelihood.log_likelihood(self.predictors(piece, rest, effects), target).T

    def shared(self, piece: Piece, rest: Array, effects: Array) -> Array:
        """Of ordered classes: the (n, J, S) values of w.x, in the precision of `rest`."""
        assert isinstance(self.matrix, OrderedMatrix)
        total = self._own(piece, effects.astype(rest.dtype, copy=False))[0]
        total += self.matrix.shared(rest, piece.rows, own=False)[:, None]
        return total

    def predictors(self, piece: Piece, rest: Array, effects: Array) -> Array:
        """(C, J S, n), with each row's values side by side in memory."""
        total = self._own(piece, effects)
        others = self.matrix.at_draws(rest, piece.rows, own=False)[:, :, None]
        total = np.add(total, others, out=total if len(total) == len(others) else None)
        return total.reshape(*total.shape[:2], -1).swapaxes(1, 2)

    def _own(self, piece: Piece, effects: Array) -> Array:
        matrix = self.matrix
        found = effects.reshape(-1, matrix.own_slots, *effects.shape[1:]).take(piece.levels, axis=2)
        for slot in range(matrix.own_slots):
            if (
                values := matrix.values[slot, piece.rows, None, None]
            ).min() != 1 or values.max() != 1:
                found[:, slot] *= values
            if slot:
                found[:, 0] += found[:, slot]
        return found[:, 0]

    def parts(self, rule: LevelRule) -> list[tuple[slice, Any, list[Piece]]]:
        """Runs of whole levels, with their part of the regression on the rest, and their rows."""
        most = max(CELLS // (BATCH * rule.size), 8)
        if most not in self._parts:
            self._parts[most] = list(self._cut(most))
        return self._parts[most]

    def _cut(self, most: int) -> Iterator[tuple[slice, Any, list[Piece]]]:
        (n_levels, size), first = self.layout.shape(self.layout.largest), 0
        codes, weights = self.matrix.codes[self.layout.largest], self.matrix.rows.frequencies
        starts = np.searchsorted(codes, np.arange(n_levels + 1))
        while first < n_levels:
            last = max(int(np.searchsorted(starts, starts[first] + most, "right")) - 1, first + 1)
            pieces = []
            for row in range(starts[first], starts[last], most):
                rows = slice(row, min(row + most, starts[last]))
                levels = codes[rows] - first
                ends = (starts[first : last + 1] - row).clip(0, len(levels))
                entries = weights[rows], np.arange(len(levels)), ends
                pieces.append(Piece(rows, levels, sparse.csr_array(entries)))
            yield slice(first, last), self._regression[first * size : last * size], pieces
            first = last


def _own_precision(fit: GaussianPosterior) -> Array:
    root = fit.precision.root
    return 1 / root**2 if root.shape[1] == 1 else np.linalg.inv(root @ root.swapaxes(1, 2))


def _log_sds(roots: Array) -> Array:
    return np.log(np.linalg.norm(roots, axis=2))


def _distinct(rows: Rows, factor: int) -> tuple[Rows, Array, Array]:
    """Equal rows merged, with their joint weight; each row's place; and the left-out shares."""
    assert rows.levels is not None
    given = rows.dense(), rows.levels, rows.slopes, rows.target, rows.offset, rows.left_out_share
    parts = [part.reshape(rows.n_rows, -1) for part in given if part is not None]
    # Sorting by any mixture of the columns brings equal rows together.
    rng = np.random.default_rng(0)
    key = np.sum([part @ rng.random(part.shape[1]) for part in parts], axis=0)
    order, differs = np.lexsort([key, rows.levels[:, factor]]), np.zeros(rows.n_rows, dtype=bool)
    for column in (column for part in parts for column in part.T):
        differs[1:] |= np.diff(column[order]) != 0
    kinds = np.empty(rows.n_rows, dtype=np.intp)
    kinds[order] = np.cumsum(differs)
    differs[0] = True
    chosen = rows.take(order[differs])
    merged = replace(chosen, weights=np.bincount(kinds, rows.frequencies))
    return merged, kinds, chosen.left_out_share
