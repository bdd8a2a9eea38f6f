"""The sufficient statistics of least squares, Fisher's discriminant and the Gaussian models."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms
from bayes_linclass.numerics.standardise import Standardiser, standardiser_for


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """Of standardised columns: counts (K,), means (K, d) and scatter about those means.

    The scatter is (1, d, d) if "shared", (K, d, d) if "per_class" and (K, d) if "diagonal".
    """

    form: str
    counts: Array
    means: Array
    scatter: Array

    def squares(self, vectors: Array, weights: Array) -> Array:
        """Weighted outer products of one vector per class, in the scatter's shape."""
        if self.form == "diagonal":
            return weights[:, None] * vectors**2
        if self.form == "shared":
            return (vectors.T @ (weights[:, None] * vectors))[None]
        return weights[:, None, None] * vectors[:, :, None] * vectors[:, None, :]

    @property
    def scatter_counts(self) -> Array:
        """The rows that went into each scatter."""
        return self.counts.sum(keepdims=True) if self.form == "shared" else self.counts

    @property
    def between(self) -> Array:
        """S_B of Bishop 4.46."""
        centred = self.means - self.counts @ self.means / self.counts.sum()
        return centred.T @ (self.counts[:, None] * centred)

    @property
    def pooled_variance(self) -> Array:
        squares = self.scatter if self.form == "diagonal" else self.scatter.diagonal(0, 1, 2)
        return squares.sum(axis=0) / self.counts.sum()

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        counts = self.counts + other.counts
        share = np.divide(other.counts, counts, out=np.zeros_like(counts), where=counts > 0)
        gap = other.means - self.means
        scatter = self.scatter + other.scatter + self.squares(gap, self.counts * share)
        return ClassMoments(self.form, counts, self.means + share[:, None] * gap, scatter)

    def restandardised(self, old: Standardiser) -> tuple[Standardiser, "ClassMoments"]:
        """The same rows, standardised by their own mean and sd in place of `old`."""
        total = self.counts.sum()
        centre = self.counts @ self.means / total
        sd = np.sqrt(self.pooled_variance + self.counts @ (self.means - centre) ** 2 / total)
        new = standardiser_for(old.centre + centre * old.scale, sd * old.scale, True)
        ratio = old.scale / new.scale
        scatter = self.scatter * (ratio**2 if self.form == "diagonal" else np.outer(ratio, ratio))
        return new, ClassMoments(self.form, self.counts, (self.means - centre) * ratio, scatter)


def class_moments(
    rows: RowSource, standardiser: Standardiser, n_classes: int, form: str
) -> ClassMoments:
    """Two passes, so that a class with no spread gets a scatter of zero and not of rounding."""
    classes, d = np.arange(n_classes)[:, None], len(standardiser.scale)

    def membership(block: Rows) -> Array:
        return block.weighted((block.target == classes).astype(np.float64))

    sums = rows.sum(lambda b: (standardiser.at(b).project(membership(b)),), max(n_classes, d))[0]
    counts = sums[:, 0]
    means = sums[:, 1:] / np.where(counts > 0, counts, 1.0)[:, None]
    raw_means = standardiser.centre + means * standardiser.scale

    def scatter(block: Rows) -> Terms:
        residual = raw_means[block.target]
        np.subtract(block.dense(), residual, out=residual)
        if form == "diagonal":
            return (membership(block) @ np.square(residual, out=residual),)
        if block.weights is not None:
            residual *= np.sqrt(block.weights)[:, None]
        groups = (
            [residual] if form == "shared" else (residual[own] for own in block.target == classes)
        )
        return (np.stack([group.T @ group for group in groups]),)

    scale = standardiser.scale
    units = scale**2 if form == "diagonal" else np.outer(scale, scale)
    return ClassMoments(form, counts, means, rows.sum(scatter, max(n_classes, d))[0] / units)
