"""Fisher's discriminant (Bishop 4.1.4, 4.1.6), from class moments."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.numerics.class_moments import ClassMoments, class_moments
from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array

# The share of a direction's variance within classes, below which it separates them perfectly.
PERFECT = 1e-12


@dataclass(frozen=True, eq=False)
class FisherFit(Discriminants):
    """`directions` are raw and of unit length; `projected` is (share, mean, sd) on the first."""

    directions: Array
    criterion: float
    threshold: float | None
    projected: Array
    title = "Fisher's discriminant"

    def review(self) -> tuple[list[str], str | None]:
        note = f"Criterion J = {self.criterion:.4g}."
        if self.threshold is not None:
            note += f" The threshold on the projection is {self.threshold:.4g}."
        return [note], None


def fit_fisher(design: Design, rule: str | float, n_components: int | None) -> FisherFit:
    standardiser, n_classes = design.standardiser, len(design.schema.classes)
    if n_classes > 2 and rule != "gaussian":
        raise ValueError(f"threshold applies to two classes, and there are {n_classes}.")
    moments = class_moments(design.rows, standardiser, n_classes, "per_class")
    axes, between = fisher_projection(moments)
    if (n_components or 0) > len(axes):
        raise ValueError(f"n_components can be at most {len(axes)} for this data.")
    axes, between = axes[:n_components], between[:n_components]
    within = np.maximum(1 - between, PERFECT)
    lengths = np.linalg.norm(axes / standardiser.scale, axis=1, keepdims=True)
    directions = axes / standardiser.scale / lengths

    first, counts = axes[0] / lengths[0], moments.counts
    origin, means = directions[0] @ standardiser.centre, moments.means @ first
    variances = np.maximum(moments.scatter @ first @ first, 0.0) / counts
    criterion = float(np.sum(between / within))
    if n_classes > 2:
        weights, threshold = nearest_class_weights(moments, axes, within), None
    else:
        # Equation 4.27 leaves out the counts that the K-class scatter has.
        criterion *= counts.sum() / counts.prod()
        if rule == "gaussian":
            cut = gaussian_threshold(counts, means, variances)
        else:
            cut = float(means.mean() if rule == "midpoint" else rule - origin)
        weights, threshold = np.array([np.zeros(standardiser.size), [-cut, *first]]), origin + cut
    projected = np.array([counts / counts.sum(), origin + means, np.sqrt(variances)])
    return FisherFit(
        design.schema, standardiser, weights, directions, criterion, threshold, projected
    )


def fisher_projection(moments: ClassMoments) -> tuple[Array, Array]:
    """Directions (L, d) of unit total scatter, and the share of it that lies between classes.

    S_B w = lambda S_W w is solved through the total scatter, which S_W's null space cannot break.
    """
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
    return np.where(lower[:, None], -directions, directions), shares[leading]


def nearest_class_weights(moments: ClassMoments, directions: Array, within: Array) -> Array:
    """(K, M) weights of Gaussians with one covariance, fitted to the projections."""
    total = moments.counts.sum()
    axes = directions * np.sqrt(total / within)[:, None]
    centres = moments.means @ axes.T
    bias = np.log(moments.counts / total) - (centres**2).sum(axis=1) / 2
    return np.column_stack([bias, centres @ axes])


def gaussian_threshold(counts: Array, means: Array, variances: Array) -> float:
    """Where the second weighted Gaussian overtakes the first. If it never does, the midpoint."""
    gap, middle = means[1] - means[0], means.mean()
    if variances.min() <= PERFECT * gap**2:
        return float(middle)
    # The log ratio at middle + y is a y^2 + b y + c, and b > 0.
    a = (1 / variances[0] - 1 / variances[1]) / 2
    b = gap * (1 / variances[0] + 1 / variances[1]) / 2
    c = a * gap**2 / 4 + np.log(counts[1] / counts[0]) + np.log(variances[0] / variances[1]) / 2
    discriminant = b * b - 4 * a * c
    if discriminant <= 0:
        warn(
            "One class's Gaussian lies above the other's at every projection, so they give no "
            "threshold. The midpoint is used; threshold= sets another.",
            DataWarning,
        )
        return float(middle)
    return float(middle - 2 * c / (b + np.sqrt(discriminant)))
