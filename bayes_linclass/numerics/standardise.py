"""Centred and scaled columns, applied by algebra so that the data is never copied."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms

# Centring by algebra loses (mean / sd)^2 in precision. Past this, it is done by subtraction.
FAR_FROM_ZERO = 8.0
# Its multiples have fractions that are all different, and far apart in neighbouring rows.
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Affine(NamedTuple):
    """R linear functions of a row, in the form that `Basis.apply` evaluates fastest."""

    slopes: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Standardiser:
    """The map from a row x to phi = (1, (x - centre) / scale), or x / scale with no intercept."""

    centre: Array
    scale: Array
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.scale) + self.intercept

    @cached_property
    def shift(self) -> Array:
        return np.where(np.abs(self.centre) > FAR_FROM_ZERO * self.scale, self.centre, 0.0)

    @cached_property
    def remainder(self) -> Array:
        return self.centre - self.shift

    def at(self, block: Rows) -> "Basis":
        return Basis(self, subtract(block.features, self.shift))

    def dense(self, block: Rows) -> Array:
        """The matrix Phi itself, for the few algorithms that work row by row."""
        columns = (block.dense() - self.centre) / self.scale
        return np.column_stack([np.ones(block.n_rows), columns]) if self.intercept else columns

    def affine(self, theta: Array) -> Affine:
        """Prepare every run of M coefficients in `theta` as one linear function."""
        theta = theta.reshape(-1, self.size)
        slopes = np.ascontiguousarray((theta[:, self.intercept :] / self.scale).T)
        bias = theta[:, 0] - self.remainder @ slopes if self.intercept else np.zeros(len(theta))
        return Affine(slopes, bias[:, None])

    def to_raw(self, theta: Array) -> Array:
        """Coefficients of the raw columns; the last axis may hold several classes."""
        raw = np.array(theta, dtype=np.float64, order="C").reshape(-1, self.size)
        raw[:, self.intercept :] /= self.scale
        if self.intercept:
            raw[:, 0] -= raw[:, 1:] @ self.centre
        return raw.reshape(theta.shape)

    def from_raw(self, raw: Array) -> Array:
        theta = np.array(raw, dtype=np.float64, order="C").reshape(-1, self.size)
        if self.intercept:
            theta[:, 0] += theta[:, 1:] @ self.centre
        theta[:, self.intercept :] *= self.scale
        return theta.reshape(raw.shape)


@dataclass(frozen=True, eq=False)
class Basis:
    """Products with the matrix Phi of one block."""

    standardiser: Standardiser
    shifted: Any

    def apply(self, function: Affine) -> Array:
        """The (R, n) values of R linear functions."""
        if sparse.issparse(self.shifted):
            values = (self.shifted @ function.slopes).T
        else:
            values = function.slopes.T @ self.shifted.T
        values += function.bias
        return values

    def project(self, values: Array) -> Array:
        """`values @ Phi` for (R, n) values."""
        by = self.standardiser
        totals = values.sum(axis=1, keepdims=True)
        # Unlike `@`, `dot` lets other threads run during a product with so small a result.
        products = (
            values @ self.shifted if sparse.issparse(self.shifted) else values.dot(self.shifted)
        )
        slopes = (products - totals * by.remainder) / by.scale
        return np.concatenate([totals, slopes], axis=1) if by.intercept else slopes

    def gram(self, weights: Array) -> Array:
        """`Phi.T @ diag(weights) @ Phi` for weights >= 0, as one symmetric rank-k update."""
        by, root = self.standardiser, np.sqrt(weights)
        if sparse.issparse(self.shifted):
            scaled = sparse.diags_array(root) @ self.shifted
            inner = (scaled.T @ scaled).toarray()
        else:
            scaled = self.shifted * root[:, None]
            inner = scaled.T.dot(scaled)
        gram = np.empty((by.size, by.size))
        if by.intercept:
            total, sums = weights.sum(), scaled.T.dot(root)
            correction = np.outer(by.remainder, sums - 0.5 * total * by.remainder)
            inner -= correction
            inner -= correction.T
            gram[0, 0] = total
            gram[0, 1:] = gram[1:, 0] = (sums - total * by.remainder) / by.scale
        inner /= by.scale
        np.divide(inner, by.scale[:, None], out=gram[by.intercept :, by.intercept :])
        return gram


def column_statistics(rows: RowSource) -> tuple[Array, Array, Array]:
    """Weighted means and sds, and a fingerprint that any change of a row or its place moves."""
    sample = rows.subsample(64).dense()
    with np.errstate(all="ignore"):
        # A value that occurs in the column makes a constant column's variance exactly zero.
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        far = np.abs(middle) > FAR_FROM_ZERO * np.ptp(sample, axis=0) / 4
        shift = np.where(far, middle, 0.0)

    def sums(block: Rows) -> Terms:
        with np.errstate(all="ignore"):
            values, weights = subtract(block.features, shift), block.frequencies
            if sparse.issparse(values):
                squares = weights @ values.multiply(values)
            elif block.weights is None:
                squares = np.einsum("ij,ij->j", values, values)
            else:
                squares = weights @ (values * values)
            probe = np.arange(block.start, block.start + block.n_rows) * GOLDEN_RATIO
            probe -= np.rint(probe)
            return weights.sum(), values.T.dot(weights), squares, values.T.dot(probe)

    with np.errstate(all="ignore"):
        total, first, second, fingerprint = rows.sum(sums)
        variance = np.maximum(second / total - (first / total) ** 2, 0.0)
        return shift + first / total, np.sqrt(variance), fingerprint / np.sqrt(rows.n_rows)


def standardiser_for(mean: Array, sd: Array, intercept: bool) -> Standardiser:
    # Differences in the last bits of a column are rounding, not variation.
    constant = sd <= 4 * np.finfo(np.float64).eps * np.abs(mean)
    centre = mean if intercept else np.zeros_like(mean)
    return Standardiser(centre, np.where(constant, 1.0, sd), intercept)


def subtract(features: Any, shift: Array) -> Any:
    if not shift.any():
        return features.astype(np.float64, copy=False)
    if not sparse.issparse(features):
        return features - shift
    # A column far from zero is all but full already, so this adds few entries.
    ones = sparse.csr_array(np.ones((features.shape[0], 1)))
    return features - ones @ sparse.csr_array(shift[None, :])
