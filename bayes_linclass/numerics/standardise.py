"""Centred and scaled columns, applied by algebra so that the data is never copied."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.sparse_products import Split

# Centring by algebra loses (mean / sd)^2 in precision. Past this, it is done by subtraction.
FAR_FROM_ZERO = 8.0
# Its multiples have fractions that are all different, and far apart in neighbouring rows.
GOLDEN_RATIO = (1 + 5**0.5) / 2
STRIP_CELLS = 2**15


class Affine(NamedTuple):
    """R linear functions of a row, in the form that `Basis.apply` evaluates fastest."""

    slopes: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Standardiser:
    """The map from a row x to phi = (1, (x - centre) / scale), or x / scale with no intercept.

    With `omitted`, x is followed by `x @ omitted`: the columns of reference levels, which a
    shrinkage prior treats like any other level. Their slopes are reported as part of x's.
    """

    centre: Array
    scale: Array
    intercept: bool
    omitted: Any = None
    omitted_names: Sequence[str] = ()

    @property
    def size(self) -> int:
        return len(self.scale) + self.intercept

    @cached_property
    def shift(self) -> Array:
        return np.where(np.abs(self.centre) > FAR_FROM_ZERO * self.scale, self.centre, 0.0)

    @cached_property
    def remainder(self) -> Array:
        return self.centre - self.shift

    @property
    def n_omitted(self) -> int:
        return len(self.omitted_names)

    def completed(self, features: Any) -> Any:
        if self.omitted is None:
            return features
        parts = [features, features @ self.omitted]
        return sparse.hstack(parts, format="csr") if sparse.issparse(features) else np.hstack(parts)

    def at(self, block: Rows) -> "Basis":
        return Basis(self, subtract(self.completed(block.features), self.shift))

    def dense(self, block: Rows) -> Array:
        """The matrix Phi itself, for the few algorithms that work row by row."""
        columns = (self.completed(block.dense()) - self.centre) / self.scale
        return np.column_stack([np.ones(block.n_rows), columns]) if self.intercept else columns

    def affine(self, theta: Array) -> Affine:
        """Prepare every run of M coefficients in `theta` as one linear function."""
        theta = theta.reshape(-1, self.size)
        slopes = np.divide(theta[:, self.intercept :].T, self.scale[:, None], order="C")
        bias = theta[:, 0] - self.remainder @ slopes if self.intercept else np.zeros(len(theta))
        return Affine(slopes, bias[:, None])

    def to_raw(self, theta: Array) -> Array:
        """Coefficients of the raw columns; the last axis may hold several classes."""
        raw = np.array(theta, dtype=np.float64, order="C").reshape(-1, self.size)
        raw[:, self.intercept :] /= self.scale
        if self.intercept:
            raw[:, 0] -= raw[:, 1:] @ self.centre
        raw = self.folded(raw)
        return raw.reshape(*theta.shape[:-1], theta.shape[-1] // self.size * raw.shape[1])

    def from_raw(self, raw: Array, omitted: Array | None = None) -> Array:
        given = np.array(raw, dtype=np.float64, order="C").reshape(-1, self.size - self.n_omitted)
        theta = self.unfolded(given, omitted)
        if self.intercept:
            theta[:, 0] += theta[:, 1:] @ self.centre
        theta[:, self.intercept :] *= self.scale
        return theta.reshape(*raw.shape[:-1], -1)

    def folded(self, raw: Array) -> Array:
        """Along the last axis: the omitted columns' slopes, added to those of the given ones."""
        if self.omitted is None:
            return raw
        return raw[..., : -self.n_omitted] + self._shares(raw[..., -self.n_omitted :], raw)

    def unfolded(self, raw: Array, omitted: Array | None) -> Array:
        """The inverse, given the omitted columns' slopes. No prediction depends on those."""
        if self.omitted is None:
            return raw
        shape = *raw.shape[:-1], self.n_omitted
        omitted = np.zeros(shape) if omitted is None else omitted.reshape(shape)
        whole = np.concatenate([raw, omitted], axis=-1)
        whole[..., : -self.n_omitted] -= self._shares(omitted, whole)
        return whole

    def _shares(self, omitted: Array, whole: Array) -> Array:
        """With zeros for any intercept or cutpoints that `whole` begins with."""
        shares = omitted.reshape(-1, self.n_omitted) @ self.omitted.T
        shares = np.pad(shares, ((0, 0), (whole.shape[-1] - len(self.scale), 0)))
        return shares.reshape(*omitted.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class Basis:
    """Products with the matrix Phi of one block."""

    standardiser: Standardiser
    shifted: Any

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.shifted, np.ndarray)

    def transposed(self) -> Array:
        """The (M, n) matrix Phi.T itself, of dense rows."""
        by = self.standardiser
        phi = np.ones((by.size, len(self.shifted)))
        columns = np.subtract(self.shifted.T, by.remainder[:, None], out=phi[by.intercept :])
        columns *= 1 / by.scale[:, None]
        return phi

    def apply(self, function: Affine) -> Array:
        """The (R, n) values of R linear functions."""
        if self.is_sparse:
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
        products = values @ self.shifted if self.is_sparse else values.dot(self.shifted)
        slopes = (products - totals * by.remainder) / by.scale
        return np.concatenate([totals, slopes], axis=1) if by.intercept else slopes

    def gram(self, weights: Array) -> Array:
        """`Phi.T @ diag(weights) @ Phi` for weights >= 0, as one symmetric rank-k update.

        With weights in single precision, so is the product of a large dense block.
        """
        if not self.is_sparse and self.shifted.size <= STRIP_CELLS:
            # So small a copy takes less time than the algebra that would avoid it.
            phi = self.transposed()
            phi *= np.sqrt(weights)
            return phi.dot(phi.T)
        by, first = self.standardiser, int(self.standardiser.intercept)
        gram = np.zeros((by.size, by.size))
        if self.is_sparse:
            self._split.gram(weights, gram[first:, first:])
            sums = weights @ self.shifted
        else:
            root = np.sqrt(weights)
            scaled = np.multiply(self.shifted, root[:, None], dtype=root.dtype)
            gram[first:, first:], sums = scaled.T.dot(scaled), scaled.T.dot(root)
        if by.intercept:
            gram[0, 0] = total = weights.sum(dtype=np.float64)
            gram[0, 1:] = gram[1:, 0] = sums - total * by.remainder
            sums = sums - 0.5 * total * by.remainder
        # A strip at a time: with thousands of columns, whole matrices are most of the memory.
        inner, step = gram[first:, first:], max(STRIP_CELLS // by.size, 1) if by.size else 1
        for start in range(0, len(inner), step):
            cut = slice(start, start + step)
            if by.intercept:
                inner[cut] -= by.remainder[cut, None] * sums + sums[cut, None] * by.remainder
            inner[cut] /= by.scale[cut, None] * by.scale
        if by.intercept:
            gram[0, 1:] = gram[1:, 0] = gram[0, 1:] / by.scale
        return gram

    def quadratic(self, matrix: Array) -> Array:
        """`phi @ matrix @ phi` for each row."""
        if not self.is_sparse:
            phi = self.transposed()
            return np.einsum("mn,mn->n", matrix @ phi, phi)
        by, first = self.standardiser, int(self.standardiser.intercept)
        at_zero = np.append(np.ones(first), -by.remainder / by.scale)
        both_ways = matrix @ at_zero + at_zero @ matrix
        linear = self.shifted @ (both_ways[first:] / by.scale) + both_ways @ at_zero / 2
        return self._split.quadratic(matrix[first:, first:], by.scale) + linear

    def squares(self) -> Array:
        """`phi @ phi` for each row."""
        if not self.is_sparse:
            return np.einsum("mn,mn->n", phi := self.transposed(), phi)
        by = self.standardiser
        weights, pull = by.scale**-2.0, by.remainder / by.scale**2
        own = self.shifted.multiply(self.shifted) @ weights - 2 * (self.shifted @ pull)
        return own + by.remainder @ pull + by.intercept

    @cached_property
    def _split(self) -> Split:
        return Split.of(self.shifted)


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
