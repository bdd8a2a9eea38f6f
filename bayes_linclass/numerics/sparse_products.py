"""Second-order products of sparse rows, at a cost set by their entries and not by their width."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array

# A column filled in more than this share of the rows is multiplied faster as a dense one.
FULL = 0.1


class Split(NamedTuple):
    """A matrix as its `full` columns, which are `dense`, and a `thin` matrix with those emptied."""

    full: Array
    dense: Array
    thin: Any

    @classmethod
    def of(cls, matrix: Any) -> Self:
        is_full = np.bincount(matrix.indices, minlength=matrix.shape[1]) > FULL * matrix.shape[0]
        full = np.flatnonzero(is_full)
        if not len(full):
            return cls(full, np.empty((matrix.shape[0], 0)), matrix)
        return cls(full, matrix[:, full].toarray(), _only(matrix, ~is_full[matrix.indices]))

    def gram(self, weights: Array, out: Array) -> None:
        """Write `X.T @ diag(weights) @ X` over a matrix of zeros."""
        thin, weighted = self.thin, self.dense * weights[:, None]
        by_entry = np.repeat(weights, np.diff(thin.indptr))
        scaled = sparse.csr_array((thin.data * by_entry, thin.indices, thin.indptr), thin.shape)
        pairs = (thin.T @ scaled).tocoo()
        out[pairs.row, pairs.col] = pairs.data
        cross = thin.T @ weighted
        cross[self.full] = self.dense.T @ weighted
        out[:, self.full], out[self.full] = cross, cross.T

    def quadratic(self, matrix: Array, units: Array) -> Array:
        """For each row x, `z @ matrix @ z` where z is `x / units`."""
        (full, dense, thin), counts = self, np.diff(self.thin.indptr)
        cross = matrix[:, full] + matrix[full].T
        dense, columns = dense / units[full], thin.indices
        partners = thin @ (cross / units[:, None]) + dense @ (cross[full] / 2)
        values = thin.data / units[columns]
        sums = values * matrix[columns, columns]
        # Each entry is paired with the next one of its row, then with the one after, and so on.
        ends, first = np.repeat(thin.indptr[1:], counts), np.arange(len(values))
        for gap in range(1, counts.max(initial=0)):
            first = first[first + gap < ends[first]]
            here, there = columns[first], columns[first + gap]
            sums[first] += values[first + gap] * (matrix[here, there] + matrix[there, here])
        rows = np.repeat(np.arange(len(counts)), counts)
        return np.einsum("ij,ij->i", partners, dense) + np.bincount(rows, sums * values, len(dense))


def _only(matrix: Any, entries: Array) -> Any:
    kept = np.flatnonzero(entries)
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)
