"""Least squares (Bishop 4.1.3) and Fisher's discriminant (4.1.4, 4.1.6), from class moments."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.class_moments import ClassMoments
from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array

# The share of a direction's variance within classes, below which it separates them perfectly.
PERFECT = 1e-12


def least_squares(moments: ClassMoments) -> tuple[Array, int]:
    """(K, M) weights for 1-of-K targets, of least norm on standardised columns, and the rank."""
    total = moments.counts.sum()
    share = moments.counts / total
    centre = share @ moments.means
    columns = spectrum(moments.scatter.sum(axis=0) + moments.between, total)
    slopes = columns.solve((moments.counts[:, None] * (moments.means - centre)).T).T
    return np.column_stack([share - slopes @ centre, slopes]), columns.whitener.shape[1] + 1


@dataclass(frozen=True, eq=False)
class Projection:
    """Directions (L, d) of unit total scatter, and the share of it that lies between classes."""

    directions: Array
    between_share: Array

    @property
    def within_share(self) -> Array:
        return np.maximum(1 - self.between_share, PERFECT)


def fisher_projection(moments: ClassMoments) -> Projection:
    """Solve S_B w = lambda S_W w through the total scatter, which S_W's null space cannot break."""
    between = moments.between
    whitener = spectrum(moments.scatter.sum(axis=0) + between, moments.counts.sum()).whitener
    if whitener.size == 0:
        raise ValueError("Every column is constant, so there is no direction to project onto.")
    shares, vectors = np.linalg.eigh(whitener.T @ between @ whitener)
    leading = np.argsort(shares)[::-1][: len(moments.counts) - 1]
    directions = (whitener @ vectors[:, leading]).T
    # Perfect directions tie. A vanishing ridge would put those of the widest margin first.
    perfect = shares[leading] > 1 - 1e-9
    directions[perfect] = (
        np.linalg.eigh(directions[perfect] @ directions[perfect].T)[1].T @ directions[perfect]
    )
    lower = directions @ (moments.means[-1] - moments.means[0]) < 0
    return Projection(np.where(lower[:, None], -directions, directions), shares[leading])


def nearest_class_weights(moments: ClassMoments, projection: Projection) -> Array:
    """(K, M) weights of Gaussians with one covariance, fitted to the projections."""
    total = moments.counts.sum()
    axes = projection.directions * np.sqrt(total / projection.within_share)[:, None]
    centres = moments.means @ axes.T
    bias = np.log(moments.counts / total) - (centres**2).sum(axis=1) / 2
    return np.column_stack([bias, centres @ axes])


def gaussian_threshold(counts: Array, means: Array, variances: Array) -> float | None:
    """Where the second weighted Gaussian overtakes the first, or None if they never cross."""
    gap, middle = means[1] - means[0], means.mean()
    if variances.min() <= PERFECT * gap**2:
        return float(middle)
    # The log ratio at middle + y is a y^2 + b y + c, and b > 0.
    a = (1 / variances[0] - 1 / variances[1]) / 2
    b = gap * (1 / variances[0] + 1 / variances[1]) / 2
    c = a * gap**2 / 4 + np.log(counts[1] / counts[0]) + np.log(variances[0] / variances[1]) / 2
    discriminant = b * b - 4 * a * c
    if discriminant <= 0:
        return None
    return float(middle - 2 * c / (b + np.sqrt(discriminant)))
