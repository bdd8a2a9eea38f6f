"""A fixed matrix in the form and precision in which its products are quickest."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array

# A sparse product costs about this many times as much for each entry, and this many entries more.
SPARSE_ENTRY, SPARSE_CALL = 12, 10_000


class Operator:
    """It multiplies (columns, S) arrays, and `back` multiplies by its transpose."""

    def __init__(self, matrix: Any, dtype: Any) -> None:
        is_sparse = sparse.issparse(matrix)
        filled = matrix.nnz if is_sparse else np.count_nonzero(matrix)
        self.diagonal: Any = None
        if matrix.shape[0] == matrix.shape[1] == filled == np.count_nonzero(matrix.diagonal()):
            self.diagonal = matrix.diagonal().astype(dtype)[:, None]
        elif SPARSE_ENTRY * filled + SPARSE_CALL < np.prod(matrix.shape):
            self.matrix = sparse.csr_array(matrix, dtype=dtype)
            self.transposed = self.matrix.T.tocsr()
        else:
            self.matrix = np.ascontiguousarray(matrix.toarray() if is_sparse else matrix, dtype)
            self.transposed = self.matrix.T

    def __call__(self, values: Array) -> Array:
        return self.matrix @ values if self.diagonal is None else self._scaled(values)

    def back(self, values: Array) -> Array:
        return self.transposed @ values if self.diagonal is None else self._scaled(values)

    def _scaled(self, values: Array) -> Array:
        # NumPy broadcasts slowly over short rows, so the diagonal is repeated for each chain.
        if (diagonal := self.diagonal).shape != values.shape:
            diagonal = self.diagonal = diagonal[:, :1].repeat(values.shape[1], axis=1)
        return diagonal * values
