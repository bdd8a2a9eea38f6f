"""The same matrix for many unordered classes, which never holds all pairs of them for all rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Basis, Standardiser
from bayes_linclass.regression.algebra import class_pairs
from bayes_linclass.regression.algebra.blocked import BlockedPrecision, Blocks
from bayes_linclass.regression.algebra.grouped_matrix import GroupedMatrix
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.protocols import SoftmaxCurvature

# Rows times pairs of classes in one block.
CELLS = 2**21


class LevelBlock(NamedTuple):
    """Rows of one level of the largest factor, as a small regression of their own.

    `places` are its coefficients' positions in theta, of which those marked `own` are the level's.
    """

    rows: Array
    level: int
    basis: Basis
    places: Array
    own: Array


class ManyClassMatrix(GroupedMatrix):
    def curvature(self, bend: Any, more: Array | float = 0.0) -> Blocks:
        (n_levels, size), n_own = self.layout.shape(self.layout.largest), self.layout.n_own
        n_rest, (diagonal, shares) = self.layout.size - n_own, self.rows.weighted(bend)
        own, coupling = np.zeros((n_levels, size, size)), np.zeros((n_levels, size, n_rest))
        rest = np.zeros((n_rest, n_rest))
        for rows, level, basis, places, is_own in self._blocks:
            gram = class_pairs.softmax_gram(
                basis, SoftmaxCurvature(diagonal[:, rows], shares[:, rows])
            )
            others = places[~is_own] - n_own
            own[level] += gram[np.ix_(is_own, is_own)]
            coupling[level][:, others] += gram[np.ix_(is_own, ~is_own)]
            rest[np.ix_(others, others)] += gram[np.ix_(~is_own, ~is_own)]
        return Blocks(own, coupling.reshape(n_own, n_rest), rest)

    def covariance(self, precision: BlockedPrecision) -> Array:
        found = np.empty((self.layout.n_sets, self.layout.n_sets, self.rows.n_rows))
        for rows, covariance in self._covariances(precision):
            found[..., rows] = covariance
        return found

    def skew(self, likelihood: Likelihood, theta: Array, precision: BlockedPrecision) -> Array:
        found, target = self.predictors(theta), self.rows.target
        for rows, covariance in self._covariances(precision):
            found[:, rows] = likelihood.skew(found[:, rows], target[rows], covariance)
        return found

    def _covariances(self, precision: BlockedPrecision) -> Iterator[tuple[Array, Array]]:
        layout = self.layout
        of_levels = precision.level_covariance(layout, layout.largest)
        for rows, level, basis, places, is_own in self._blocks:
            others, joint = places[~is_own] - layout.n_own, np.empty((len(places), len(places)))
            cross = precision.cross_covariance(places[is_own, None], others)
            joint[np.ix_(is_own, is_own)] = of_levels[level]
            joint[np.ix_(is_own, ~is_own)], joint[np.ix_(~is_own, is_own)] = cross, cross.T
            joint[np.ix_(~is_own, ~is_own)] = precision.rest_covariance[np.ix_(others, others)]
            yield rows, class_pairs.covariance(basis, joint)

    @cached_property
    def _blocks(self) -> list[LevelBlock]:
        layout, levels = self.layout, np.maximum(self.codes[self.layout.largest], 0)
        # By the other factors too, so that a block holds few of their levels.
        order = np.lexsort([*self.codes, levels])
        step = max(CELLS // layout.n_sets**2, 16)
        runs = np.split(order, np.flatnonzero(np.diff(levels[order])) + 1)
        cuts = (run[first : first + step] for run in runs for first in range(0, len(run), step))
        return [self._block(rows, int(levels[rows[0]])) for rows in cuts]

    def _block(self, rows: Array, level: int) -> LevelBlock:
        layout, places = self.layout, self.places[..., rows]
        _, first, columns = np.unique(places[0], return_index=True, return_inverse=True)
        effects = np.zeros((len(rows), len(first)))
        effects[np.arange(len(rows)), columns.reshape(-1, len(rows))] = self.values[:, rows]
        coefficients = np.arange(layout.n_effects, layout.size).reshape(layout.n_sets, -1)
        places = np.hstack([places.reshape(layout.n_sets, -1)[:, first], coefficients]).ravel()
        design = np.hstack([effects, self.phi[rows]])
        as_it_is = Standardiser(np.zeros(design.shape[1]), np.ones(design.shape[1]), False)
        return LevelBlock(rows, level, Basis(as_it_is, design), places, places < layout.n_own)
