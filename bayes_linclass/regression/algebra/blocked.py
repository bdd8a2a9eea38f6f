"""A precision with a small block for each level of the largest factor, and one dense remainder.

With D those blocks, B their coupling to the rest and A the rest's own part, eliminating the levels
leaves the Schur complement A - B.T @ inv(D) @ B. All work is linear in the number of levels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri, dtrtrs

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision, mirrored
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.protocols import Block

# Numbers of the covariance between the levels and the rest that are formed at once.
CROSS_CELLS = 2**22


class Blocks(NamedTuple):
    """D as (G, b, b), B as (G b, R), which may be sparse, and A."""

    own: Array
    coupling: Any
    rest: Array

    def __add__(self, other: Any) -> "Blocks":  # type: ignore[override]
        """The other is a prior's, which has no coupling."""
        return Blocks(self.own + other.own, self.coupling, self.rest + other.rest)


@dataclass(frozen=True, eq=False)
class BlockedPrecision:
    """Given the rest, a level's effects have the covariance `root @ root.T`, and their mean falls
    by `regression` times the rest. `cholesky` is the lower factor of the Schur complement."""

    kind: ClassVar[str] = "blocked"

    root: Array
    regression: Any
    cholesky: Array

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.bare())

    def bare(self) -> "BlockedPrecision":
        return BlockedPrecision(self.root, self.regression, self.cholesky)

    def last(self, count: int) -> DensePrecision:
        return DensePrecision(cholesky=self.cholesky[-count:, -count:])

    def row_covariance(self, predictors: Any, is_sparse: bool) -> Callable[[Block], Array]:
        return lambda block: block.covariance(self)

    @property
    def cells(self) -> int:
        return int(self.cholesky.size + self.regression.size)

    @property
    def n_own(self) -> int:
        return int(self.regression.shape[0])

    @property
    def log_determinant(self) -> float:
        own = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum()
        return 2 * float(np.log(self.cholesky.diagonal()).sum() - own)

    def spread(self, normals: Array) -> Array:
        """Draws of the Gaussian from standard normal ones, along the last axis."""
        rest = dtrtrs(self.cholesky, normals[..., self.n_own :].T, lower=1, trans=1)[0]
        own = _each_level(self.root, normals[..., : self.n_own]) - (self.regression @ rest).T
        return np.concatenate([own, rest.T], axis=-1)

    def loadings(self, function: Array) -> Array:
        """The transpose of `spread`, for one vector."""
        own, rest = function[: self.n_own], function[self.n_own :]
        rest = dtrtrs(self.cholesky, rest - self._transposed @ own, lower=1)[0]
        return np.concatenate([_each_level(self.root.swapaxes(1, 2), own), rest])

    def solve(self, vector: Array) -> Array:
        return self.spread(self.loadings(vector))

    @cached_property
    def rest_covariance(self) -> Array:
        return mirrored(dpotri(self.cholesky, lower=1)[0])

    def cross_covariance(self, own: Array, rest: Array) -> Array:
        """Between effects of the largest factor and entries of the rest, pair by pair."""
        step = max(CROSS_CELLS // len(self.cholesky), 1)
        if self.n_own <= step:
            return -self._cross[own, rest]
        own, rest = np.broadcast_arrays(own, rest)
        found, (distinct, places) = np.empty(own.shape), np.unique(own.ravel(), return_inverse=True)
        order = np.argsort(places, kind="stable")
        edges = np.searchsorted(places[order], np.arange(0, len(distinct) + step, step))
        for part, first in enumerate(range(0, len(distinct), step)):
            cross = self.regression[distinct[first : first + step]] @ self.rest_covariance
            chosen = order[edges[part] : edges[part + 1]]
            found.flat[chosen] = -cross[places[chosen] - first, rest.flat[chosen]]
        return found

    def with_last(self, count: int) -> Array:
        """The covariance of every effect with the last entries of theta, the coefficients."""
        last = self.rest_covariance[:, -count:]
        return np.concatenate([-(self.regression @ last), last[:-count]])

    def level_covariance(self, layout: Layout, f: int) -> Array:
        """(G, b, b) for any factor."""
        if f == layout.largest:
            return self._own_covariance
        places = layout.in_the_rest(f)
        return self.rest_covariance[places[:, :, None], places[:, None, :]]

    @cached_property
    def _transposed(self) -> Any:
        return self.regression.T

    @cached_property
    def _cross(self) -> Array:
        return self.regression @ self.rest_covariance

    @cached_property
    def _own_covariance(self) -> Array:
        n_levels, size, _ = self.root.shape
        given_rest = np.einsum("gac,gbc->gab", self.root, self.root)
        if not sparse.issparse(self.regression):
            parts = (each.reshape(n_levels, size, -1) for each in (self._cross, self.regression))
            return given_rest + np.einsum("gar,gbr->gab", *parts)
        entries = self.regression.tocoo()
        fellows = entries.row // size * size + np.arange(size)[:, None]
        products = self.cross_covariance(fellows, entries.col) * entries.data
        sums = [np.bincount(entries.row, each, self.n_own) for each in products]
        return given_rest - np.stack(sums, axis=-1).reshape(n_levels, size, size)


def factorised(blocks: Blocks) -> BlockedPrecision | None:
    """None if the precision is not numerically positive definite."""
    try:
        root = inverse_root(blocks.own)
    except np.linalg.LinAlgError:
        return None
    (n_levels, size, _), coupling = root.shape, blocks.coupling
    inverse = np.einsum("gac,gbc->gab", root, root)
    if sparse.issparse(coupling):
        columns = np.repeat(np.arange(n_levels * size).reshape(-1, 1, size), size, axis=1)
        starts = np.arange(n_levels * size + 1) * size
        regression = sparse.csr_array((inverse.ravel(), columns.ravel(), starts)) @ coupling
        explained = (coupling.T @ regression).toarray()
    else:
        regression = np.einsum("gab,gbr->gar", inverse, coupling.reshape(n_levels, size, -1))
        regression = regression.reshape(coupling.shape)
        explained = coupling.T @ regression
    cholesky, failure = dpotrf(blocks.rest - explained, lower=True)
    sound = not failure and np.isfinite(cholesky.trace())
    return BlockedPrecision(root, regression, cholesky) if sound else None


def inverse_root(precisions: Array) -> Array:
    """For (..., b, b) precisions, upper triangular roots of the covariances."""
    if precisions.shape[-1] == 1:
        return 1 / np.sqrt(precisions)
    return np.linalg.inv(np.linalg.cholesky(precisions)).swapaxes(-1, -2)


def _each_level(matrices: Array, effects: Array) -> Array:
    if matrices.shape[1] == 1:
        return effects * matrices.ravel()
    by_level = effects.reshape(*effects.shape[:-1], *matrices.shape[:2])
    return np.einsum("gab,...gb->...ga", matrices, by_level).reshape(effects.shape)
