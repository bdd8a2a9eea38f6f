"""Fisher's linear discriminant (Bishop 4.1.4, 4.1.6)."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from bayes_linclass import _checks
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.discriminants import fisher as discriminants
from bayes_linclass.estimators.linear import Discriminant, Discriminants
from bayes_linclass.numerics.class_moments import class_moments
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card


@dataclass(frozen=True, eq=False)
class FisherFit(Discriminants):
    """`directions` are raw and of unit length; `projected` is (share, mean, sd) on the first."""

    directions: Array
    criterion: float
    threshold: float | None
    projected: Array


class FisherDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Discriminant):
    """The projection that best separates the class means, relative to the spread within classes.

    With more than two classes it predicts by Gaussians of one covariance on the projection.

    Parameters
    ----------
    threshold : for two classes: "gaussian", where the projections' fitted Gaussians cross;
        "midpoint" of the projected means; or a number on the scale of `transform`.
    n_components : how many directions to keep; by default all, at most K - 1.
    event : which of two classes the coefficients speak of; by default the second.
    """

    def __init__(
        self,
        threshold: str | float = "gaussian",
        *,
        n_components: int | None = None,
        event: Any = None,
    ) -> None:
        self.threshold = threshold
        self.n_components = n_components
        self.event = event

    @property
    def directions_(self) -> Array:
        """Unit vectors, a row for each, best first. The last class projects above the first."""
        return self._fitted.directions

    @property
    def direction_(self) -> Array:
        """The first of them."""
        return self.directions_[0]

    @property
    def criterion_(self) -> float:
        """J: equation 4.26 for two classes, and the trace of 4.50 for more."""
        return self._fitted.criterion

    @property
    def threshold_(self) -> float:
        """The projection above which the second of two classes is predicted."""
        if self._fitted.threshold is None:
            raise AttributeError("There is a threshold only between two classes.")
        return self._fitted.threshold

    def transform(self, X: Any) -> Array:
        """The rows' projections, `X @ directions_.T`."""
        directions = self.directions_
        return self._rows(X).collect(lambda block: (block.features @ directions.T).T).T

    @property
    def _n_features_out(self) -> int:
        return len(self.directions_)

    def _projected_classes(self) -> Array:
        return self._fitted.projected

    def _check_parameters(self) -> None:
        if not (isinstance(self.threshold, Real) and np.isfinite(float(self.threshold))):
            _checks.choice(
                "threshold, unless it is a number,", self.threshold, ("gaussian", "midpoint")
            )
        if self.n_components is not None:
            _checks.count("n_components", self.n_components)

    def _solve(self, design: Design) -> FisherFit:
        standardiser, n_classes = design.standardiser, len(design.schema.classes)
        if n_classes > 2 and self.threshold != "gaussian":
            raise ValueError(f"threshold applies to two classes, and there are {n_classes}.")
        moments = class_moments(design.rows, standardiser, n_classes, "per_class")
        full = discriminants.fisher_projection(moments)
        kept = slice(self.n_components)
        if (self.n_components or 0) > len(full.directions):
            raise ValueError(f"n_components can be at most {len(full.directions)} for this data.")
        projection = replace(
            full, directions=full.directions[kept], between_share=full.between_share[kept]
        )
        lengths = np.linalg.norm(projection.directions / standardiser.scale, axis=1, keepdims=True)
        directions = projection.directions / standardiser.scale / lengths

        first, counts = projection.directions[0] / lengths[0], moments.counts
        origin, means = directions[0] @ standardiser.centre, moments.means @ first
        variances = np.maximum(moments.scatter @ first @ first, 0.0) / counts
        criterion = float(np.sum(projection.between_share / projection.within_share))
        if n_classes > 2:
            weights, threshold = discriminants.nearest_class_weights(moments, projection), None
        else:
            # Equation 4.27 leaves out the counts that the K-class scatter has.
            criterion *= counts.sum() / counts.prod()
            cut = self._cut(counts, means, variances, origin)
            weights, threshold = (
                np.array([np.zeros(standardiser.size), [-cut, *first]]),
                origin + cut,
            )
        projected = np.array([counts / counts.sum(), origin + means, np.sqrt(variances)])
        return FisherFit(
            design.schema, standardiser, weights, directions, criterion, threshold, projected
        )

    def _cut(self, counts: Array, means: Array, variances: Array, origin: float) -> float:
        if not isinstance(self.threshold, str):
            return float(self.threshold - origin)
        if self.threshold == "gaussian":
            crossing = discriminants.gaussian_threshold(counts, means, variances)
            if crossing is not None:
                return crossing
            warn(
                "One class's Gaussian lies above the other's at every projection, so they give no "
                "threshold. The midpoint is used; threshold= sets another.",
                DataWarning,
            )
        return float(means.mean())

    def _card(self) -> Card:
        note = f"Criterion J = {self.criterion_:.4g}."
        if self._fitted.threshold is not None:
            note += f" The threshold on the projection is {self.threshold_:.4g}."
        return Card("Fisher's discriminant", self._data_lines(), self.summary(), [note])
