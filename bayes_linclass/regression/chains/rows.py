"""The log likelihood of every chain's theta, and its gradient: two matrix products and a kernel."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.grouped_matrix import GroupedMatrix
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.chains.kernels import kernel_for
from bayes_linclass.regression.chains.operators import Operator
from bayes_linclass.regression.likelihoods.base import Likelihood

# Predictors that are worked on at once, so that they stay in the cache.
CELLS = 2**17
# Up to this many cells, sorting the rows takes next to no time.
MERGED_CELLS = 20_000


def distinct(rows: Rows) -> Rows:
    """Of a small table: each kind of row once with its total weight, in an order of their own.

    Chains magnify any rounding, so only then does a weight give just what repeated rows do.
    """
    if np.prod(rows.features.shape) > MERGED_CELLS:
        return rows
    rows = rows.take(np.flatnonzero(rows.frequencies))
    kinds, first = rows.kinds()
    return replace(rows.take(first), weights=np.bincount(kinds, rows.frequencies))


class ChainRows:
    """`position` says where each entry of theta lies among the rows of what it is given."""

    def __init__(
        self,
        rows: Rows,
        likelihood: Likelihood,
        layout: Layout,
        position: Array,
        size: int,
        dtype: Any,
    ) -> None:
        n_cutpoints, by = likelihood.n_predictors * likelihood.ordered, layout.standardiser
        self.cutpoints, slopes = np.split(position[layout.n_effects :], [n_cutpoints])
        # A row for each column of the matrices, and a column for each set of slopes.
        self.places = [np.ascontiguousarray(slopes.reshape(layout.n_sets, -1).T)]
        matrices = [_columns(rows, by, has_intercept=by.intercept and not n_cutpoints)]
        # Sparse columns stay sparse, and their means are taken out of the predictors.
        self.means = np.pad(by.remainder / by.scale, (len(self.places[0]) - len(by.scale), 0))
        self.means = (self.means * (rows.is_sparse and by.intercept)).astype(dtype)
        self.is_centred = not self.means.any()
        if layout.factors:
            places, effects = _effects(rows, layout)
            self.places, matrices = [*self.places, position[places]], [*matrices, effects]
        self.sources = np.argsort(np.concatenate([*map(np.ravel, self.places), self.cutpoints]))
        # Each block's gradient has an entry for every column, which should be the lesser work.
        step = max(CELLS // (size * layout.n_sets), 16, *(len(each) for each in self.places))
        cuts = np.linspace(0, rows.n_rows, max(round(rows.n_rows / step), 1) + 1).astype(int)
        weights = rows.frequencies.astype(dtype)
        self.blocks = [
            (
                [Operator(matrix[part], dtype) for matrix in matrices],
                None if rows.offset is None else rows.offset[part, None].astype(dtype),
                kernel_for(likelihood, rows.target[part], weights[part]),
            )
            for part in map(slice, cuts, cuts[1:])
        ]

    def __call__(self, theta: Array, with_value: bool) -> tuple[Array | float, Array]:
        size, n_sets = theta.shape[1], self.places[0].shape[1]
        parts = [theta.take(at, axis=0).reshape(len(at), n_sets * size) for at in self.places]
        cutpoints, at_means = theta[self.cutpoints], 0 if self.is_centred else self.means @ parts[0]
        total: Any = 0.0
        sums: list[Any] = [0.0] * (len(parts) + 1)
        for matrices, offset, kernel in self.blocks:
            predictor = matrices[0](parts[0])
            for matrix, part in zip(matrices[1:], parts[1:], strict=True):
                predictor += matrix(part)
            if offset is not None:
                predictor += offset
            if not self.is_centred:
                predictor -= at_means
            value, slope, of_cutpoints = kernel(
                predictor.reshape(-1, n_sets, size), cutpoints, with_value
            )
            slope = slope.reshape(predictor.shape)
            found = [*(matrix.back(slope) for matrix in matrices), of_cutpoints]
            if not self.is_centred:
                found[0] -= np.einsum("p,s->ps", self.means, np.einsum("ns->s", slope))
            total = total + value
            sums = found if kernel is self.blocks[0][2] else list(map(np.add, sums, found))
        parts = [each.reshape(-1, size) for each in sums[: None if len(cutpoints) else -1]]
        return total, np.concatenate(parts, dtype=theta.dtype).take(self.sources, axis=0)


def _columns(rows: Rows, by: Standardiser, has_intercept: bool) -> Any:
    if not rows.is_sparse:
        return by.dense(rows)[:, by.intercept - has_intercept :]
    scaled = by.at(rows).shifted @ sparse.diags_array(1 / by.scale)
    return sparse.hstack([np.ones((rows.n_rows, int(has_intercept))), scaled], format="csr")


def _effects(rows: Rows, layout: Layout) -> tuple[Array, sparse.csr_array]:
    """The (effects, sets) places in theta, and the matrix that one set of them multiplies."""
    matrix = GroupedMatrix(layout, rows)
    places = np.array(matrix.of_class).T
    entries = matrix.values.T.ravel(), *matrix.effects_by_row
    return places, sparse.csr_array(entries, (rows.n_rows, len(places)))
