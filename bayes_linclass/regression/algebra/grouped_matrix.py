"""Rows of a grouped model as a matrix on theta, which is never formed."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.blocked import BlockedPrecision, Blocks
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.protocols import SoftmaxCurvature

# Up to this many cells, or this share of them filled, a dense coupling is the quicker.
DENSE_CELLS, DENSE_SHARE = 2**16, 0.2


class GroupedMatrix:
    """A row has a *slot* for each column of each factor, the largest factor's first.

    `values` (Q, n) multiply the entries of theta at `places` (C, Q, n). They are zero for an unseen
    level. Sums count each row by its weight.
    """

    def __init__(self, layout: Layout, rows: Rows) -> None:
        assert rows.levels is not None and rows.slopes is not None
        self.layout, self.rows, self.codes = layout, rows, rows.levels.T
        self.phi = layout.standardiser.dense(rows)
        raw = np.split(rows.slopes, np.cumsum([f.width for f in layout.factors])[:-1], axis=1)
        self.slopes = [f.to_raw.T @ z.T for f, z in zip(layout.factors, raw, strict=True)]
        places = []
        for f in layout.order:
            size = layout.shape(f)[1]
            within = np.arange(size).reshape(layout.n_sets, -1, 1)
            places.append(layout.spans[f].start + size * np.maximum(self.codes[f], 0) + within)
        self.places = np.concatenate(places, axis=1)
        self.values = np.concatenate([self.slopes[f] * (self.codes[f] >= 0) for f in layout.order])
        self.own_slots = layout.factors[layout.largest].width

    def reweighted(self, weights: Array) -> "GroupedMatrix":
        """It shares all that has been worked out of the rows' pattern."""
        other = copy(self)
        other.rows = replace(self.rows, weights=weights)
        return other

    def predictors(self, theta: Array) -> Array:
        return self.at_point(theta) if theta.ndim == 1 else self.at_draws(theta).swapaxes(1, 2)

    def at_point(self, theta: Array) -> Array:
        """(C, n) values, the offset included."""
        layout = self.layout
        found = theta[layout.n_effects :].reshape(layout.n_sets, -1) @ self.phi.T
        found += (theta[self.places] * self.values).sum(axis=1)
        return found if self.rows.offset is None else found + self.rows.offset

    def at_draws(self, theta: Array, part: slice = slice(None), own: bool = True) -> Array:
        """(C, n, S) values of some rows under (P, S) draws. Without `own`, those of the rest."""
        layout, skipped = self.layout, 0 if own else self.layout.n_own
        coefficients = theta[layout.n_effects - skipped :]
        phi, values = (
            each.astype(theta.dtype, copy=False) for each in (self.phi[part], self.values[:, part])
        )
        found = phi @ coefficients.reshape(layout.n_sets, -1, theta.shape[1])
        for slot in range(0 if own else self.own_slots, len(values)):
            effects = theta[self.places[:, slot, part] - skipped]
            found += effects if (values[slot] == 1).all() else effects * values[slot, :, None]
        if self.rows.offset is not None:
            found += self.rows.offset[part, None]
        return found

    def skew(self, likelihood: Likelihood, theta: Array, precision: BlockedPrecision) -> Array:
        return likelihood.skew(self.predictors(theta), self.rows.target, self.covariance(precision))

    def gradient(self, slope: Array) -> Array:
        """The gradient in theta, from (C, n) slopes in the predictors."""
        slope = self.rows.weighted(slope)
        by_slot = (slope[:, None] * self.values).ravel()
        effects = np.bincount(self.places.ravel(), by_slot, self.layout.n_effects)
        return np.concatenate([effects, (slope @ self.phi).ravel()])

    def curvature(self, bend: Any, more: Array | float = 0.0) -> Blocks:
        """The same for the rows' curvatures, with `more` in the last columns."""
        bend = bend.in_full() if isinstance(bend, SoftmaxCurvature) else bend
        layout, bend, first = self.layout, self.rows.weighted(bend), self.own_slots
        (n_levels, size), classes = layout.shape(layout.largest), range(layout.n_sets)
        n_other, width = layout.n_effects - layout.n_own, self.phi.shape[1]
        own = np.empty((n_levels, len(classes), first, len(classes), first))
        with_coefficients = np.empty((layout.size, len(classes), width))
        for k, j in product(classes, classes):
            weighted = self.values * bend[k, j]
            for a, b in product(range(first), range(first)):
                terms = weighted[a] * self.values[b]
                own[:, k, a, j, b] = np.bincount(self.codes[layout.largest], terms, n_levels)
            shape = len(self.of_class[k]), self.rows.n_rows
            by_row = sparse.csc_array((weighted.T.ravel(), *self.effects_by_row), shape)
            with_coefficients[self.of_class[k], j] = by_row @ self.phi
            at = layout.n_effects + k * width
            with_coefficients[at : at + width, j] = (self.phi.T * bend[k, j]) @ self.phi
        coupling, last = np.split(with_coefficients.reshape(layout.size, -1) + more, [layout.n_own])
        if not n_other:
            return Blocks(own.reshape(n_levels, size, size), coupling, last)
        products = bend[:, None, :, None] * (self.values[:, None] * self.values[first:])[:, None]
        among = np.bincount(self._among_others, products[:, first:].ravel(), n_other**2)
        rest = np.empty((len(last), len(last)))
        rest[:n_other, :n_other], rest[:, n_other:] = among.reshape(n_other, n_other), last
        rest[n_other:, :n_other] = last[:n_other].T
        return Blocks(
            own.reshape(-1, size, size), self._joined(products[:, :first], coupling), rest
        )

    def covariance(self, precision: BlockedPrecision) -> Array:
        """The (C, C, n) covariance of the predictors, but for the effects of unseen levels."""
        layout, first, values = self.layout, self.own_slots, self.values
        classes, width = range(layout.n_sets), self.phi.shape[1]
        shape = len(classes), first, len(classes), first
        own = precision.level_covariance(layout, layout.largest).reshape(-1, *shape)
        among, count = precision.rest_covariance, layout.n_coefficients
        of_coefficients = among[-count:, -count:].reshape(len(classes), width, len(classes), width)
        with_coefficients = precision.with_last(count).reshape(-1, len(classes), width)
        levels, others = np.maximum(self.codes[layout.largest], 0), self.places[:, first:]
        half = np.empty((len(classes), len(classes), self.rows.n_rows))
        for k, j in product(classes, classes):
            loadings = self.phi @ (of_coefficients[k, :, j] / 2)
            for places, value in zip(self.places[k], values, strict=True):
                loadings += with_coefficients[:, j][places] * value[:, None]
            half[k, j] = np.einsum("nm,nm->n", loadings, self.phi)
            pairs = own[:, k, :, j][levels]
            half[k, j] += np.einsum("nab,an,bn->n", pairs, values[:first], values[:first]) / 2
            if others.size:
                rest = others - layout.n_own
                cross = precision.cross_covariance(self.places[k, :first, None], rest[j])
                pairs = np.concatenate([cross, among[rest[k, :, None], rest[j]] / 2])
                half[k, j] += np.einsum("abn,an,bn->n", pairs, values, values[first:])
        return half + half.swapaxes(0, 1)

    def unseen_variance(self, roots: list[Array]) -> Array:
        """(..., n): what unseen levels add to a predictor's variance, under (..., q, q) roots."""
        total = np.zeros((*roots[0].shape[:-2], self.rows.n_rows))
        for codes, slopes, root in zip(self.codes, self.slopes, roots, strict=True):
            if (codes < 0).any():
                total += ((root.swapaxes(-1, -2) @ (slopes * (codes < 0))) ** 2).sum(axis=-2)
        return total

    @cached_property
    def of_class(self) -> list[Array]:
        """For each class, the places of its effects in theta."""
        layout, spans = self.layout, self.layout.spans
        parts = [
            np.arange(spans[f].start, spans[f].stop).reshape(
                -1, layout.n_sets, layout.factors[f].width
            )
            for f in layout.order
        ]
        return [np.concatenate([p[:, k].ravel() for p in parts]) for k in range(len(self.places))]

    @cached_property
    def effects_by_row(self) -> tuple[Array, Array]:
        effects = np.searchsorted(self.of_class[0], self.places[0].T.ravel())
        return effects, np.arange(self.rows.n_rows + 1) * len(self.values)

    @cached_property
    def _among_others(self) -> Array:
        others = self.places[:, self.own_slots :] - self.layout.n_own
        return (
            others[:, :, None, None] * (self.layout.n_effects - self.layout.n_own) + others
        ).ravel()

    @cached_property
    def _pattern(self) -> tuple[Array, Array, int]:
        """The filled cells of the coupling, and the one that each term of `_joined` adds to."""
        layout, first = self.layout, self.own_slots
        n_rest, others = layout.size - layout.n_own, self.places[:, first:] - layout.n_own
        with_others = self.places[:, :first, None, None] * n_rest + others
        with_coefficients = (np.arange(layout.n_own)[:, None] + 1) * n_rest
        with_coefficients = with_coefficients + np.arange(-layout.n_coefficients, 0)
        terms = np.concatenate([with_others.ravel(), with_coefficients.ravel()])
        cells, targets = np.unique(terms, return_inverse=True)
        return cells, targets, n_rest

    def _joined(self, with_others: Array, with_coefficients: Array) -> Any:
        (cells, targets, n_rest), n_own = self._pattern, self.layout.n_own
        sums = np.bincount(
            targets, np.concatenate([with_others.ravel(), with_coefficients.ravel()])
        )
        if n_own * n_rest <= max(DENSE_CELLS, len(cells) / DENSE_SHARE):
            return np.bincount(cells, sums, n_own * n_rest).reshape(n_own, n_rest)
        starts = np.searchsorted(cells, np.arange(n_own + 1) * n_rest)
        return sparse.csr_array((sums, cells % n_rest, starts), (n_own, n_rest))
