"""Discrete features (Bishop 4.2.3): counts, and exact Dirichlet posteriors.

The states of all features lie side by side on one axis. A missing cell has the code -1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, gammaln, xlogy

from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms


@dataclass(frozen=True, eq=False)
class Dirichlets:
    """Independent Dirichlets: `counts` is (K, states), cut into features of the given `sizes`."""

    counts: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def totals(self, values: Array) -> Array:
        """Each feature's sum, repeated for each of its states."""
        return np.repeat(np.add.reduceat(values, self.starts, axis=-1), self.sizes, axis=-1)

    def plus(self, counts: Array | float) -> "Dirichlets":
        return Dirichlets(self.counts + counts, self.sizes)

    @property
    def mean(self) -> Array:
        return self.counts / self.totals(self.counts)

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        """Mean, sd and quantiles of each probability, on a first axis."""
        totals = self.totals(self.counts)
        sd = np.sqrt(self.mean * (1 - self.mean) / (totals + 1))
        ends = [betaincinv(self.counts, totals - self.counts, level) for level in probabilities]
        return np.array([self.mean, sd, *ends])

    def log_normaliser(self) -> float:
        sums = np.add.reduceat(self.counts, self.starts, axis=-1)
        return float(gammaln(self.counts).sum() - gammaln(sums).sum())

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logs, because a small count underflows.
        shape = (size, *self.counts.shape)
        logs = np.log(rng.gamma(self.counts + 1, size=shape))
        logs -= rng.exponential(size=shape) / self.counts
        top = np.repeat(np.maximum.reduceat(logs, self.starts, axis=-1), self.sizes, axis=-1)
        gammas = np.maximum(np.exp(logs - top), np.finfo(np.float64).tiny)
        return gammas / self.totals(gammas)

    def positions(self, codes: Array) -> Array:
        """Each cell's place on the axis of states; a missing cell gets one past the end."""
        return np.where(codes < 0, self.counts.shape[-1], codes + self.starts)

    def summer(self, table: Array) -> Callable[[Array], Array]:
        """From (n, d) codes to (..., n) sums of `table[..., state]` over the cells present."""
        states = table.shape[-1]
        padded = np.vstack([table.reshape(-1, states).T, np.zeros(table.size // states)])
        padded = np.ascontiguousarray(padded)

        def sums(codes: Array) -> Array:
            n, d = codes.shape
            entries = np.ones(n * d), self.positions(codes).ravel(), np.arange(n + 1) * d
            indicator = sparse.csr_array(entries, (n, states + 1))
            return np.ascontiguousarray((indicator @ padded).T).reshape(*table.shape[:-1], n)

        return sums

    def log_predictive_without(self, codes: Array, target: Array, share: Array) -> Array:
        """(K, n) log probabilities of training rows, each with `share` of a copy left out."""
        logs = self.summer(np.log(self.mean))(codes)
        present, cell = codes >= 0, (target[:, None], np.maximum(codes, 0) + self.starts)
        removed = share[:, None] * present
        change = np.log1p(-removed / self.counts[cell])
        change -= np.log1p(-removed / self.totals(self.counts)[cell])
        logs[target, np.arange(len(target))] += change.sum(axis=1)
        return logs

    def log_gain(self, codes: Array, added: Array) -> Array:
        """How the log evidence changes if each of (n, d) rows joins the classes (K, n) times."""
        cells, added = np.maximum(codes, 0) + self.starts, added[..., None] * (codes >= 0)
        own, totals = self.counts[:, cells], self.totals(self.counts)[:, cells]
        gains = log_gamma(own + added) - gammaln(own) - log_gamma(totals + added) + gammaln(totals)
        return gains.sum(axis=(0, 2))


def log_gamma(values: Array) -> Array:
    """NaN unless they are positive, as a density's parameters must be."""
    return gammaln(np.where(values > 0, values, np.nan))


def codes_in(block: Rows) -> Array:
    return block.features.toarray() if block.is_sparse else block.features


def count_states(rows: RowSource, n_classes: int, sizes: Array) -> tuple[Array, Dirichlets]:
    """Weighted counts of the classes, and of each state within each class."""
    empty = Dirichlets(np.zeros((n_classes, sizes.sum())), sizes)
    stride = int(sizes.sum()) + 1

    def counts(block: Rows) -> Terms:
        cells = empty.positions(codes_in(block)) + block.target.astype(np.intp)[:, None] * stride
        weights = None if block.weights is None else np.repeat(block.weights, len(sizes))
        return (
            np.bincount(block.target, block.weights, n_classes),
            np.bincount(cells.ravel(), weights, n_classes * stride),
        )

    classes, states = rows.sum(counts, len(sizes))
    return classes.astype(np.float64), empty.plus(states.reshape(n_classes, stride)[:, :-1])


def log_dirichlet(values: Array, count: float) -> Array:
    """The log density along the last axis, where every state has this prior count."""
    size = values.shape[-1]
    return gammaln(size * count) - size * gammaln(count) + xlogy(count - 1, values).sum(axis=-1)
