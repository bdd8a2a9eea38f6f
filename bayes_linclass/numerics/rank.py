"""Numerical rank of a scatter or Gram matrix of standardised columns."""

from typing import NamedTuple

import numpy as np

from bayes_linclass.numerics.rows import Array

RANK_TOLERANCE = 1e-12


class Spectrum(NamedTuple):
    """`whitener.T @ matrix @ whitener` is the identity; `null` spans what is left."""

    whitener: Array
    null: Array

    @property
    def dependent_columns(self) -> Array:
        return np.flatnonzero(np.linalg.norm(self.null, axis=1) > 1e-5)

    def solve(self, right: Array) -> Array:
        """The solution of least norm."""
        return self.whitener @ (self.whitener.T @ right)


def spectrum(matrix: Array, unit: float) -> Spectrum:
    """`unit` is what a diagonal entry would be for a column of ordinary variation."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > RANK_TOLERANCE * max(values.max(initial=0.0), unit)
    return Spectrum(vectors[:, kept] / np.sqrt(values[kept]), vectors[:, ~kept])
