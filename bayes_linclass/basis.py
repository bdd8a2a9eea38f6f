"""Fixed basis functions (Bishop 3.1, 4.3.1), to put before any model in a `Pipeline`.

None adds a constant column: the models have their own intercept.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from bayes_linclass import _checks
from bayes_linclass.data.formulas.extrapolation import SplineInput, point_out_extrapolation
from bayes_linclass.numerics.rows import Array

__all__ = ["GaussianBasis", "PolynomialBasis", "SigmoidalBasis", "SplineBasis"]


class GaussianBasis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Bumps exp(-|x - centre|² / (2 width²)), one for each centre (3.4).

    Parameters
    ----------
    centres : how many to place by k-means, or an array with a row for each.
    width : in the units of X. By default each column is measured in its own sd, and the width is
        the mean distance from a centre to its nearest neighbour.
    random_state : fixes k-means.
    """

    def __init__(
        self, centres: Any = 10, width: float | None = None, random_state: _checks.Seed = 0
    ) -> None:
        self.centres = centres
        self.width = width
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=np.float64)
        units = _spread(X) if self.width is None else np.ones(X.shape[1])
        if isinstance(self.centres, Integral):
            size = min(_checks.count("centres", self.centres), len(np.unique(X, axis=0)))
            clusters = KMeans(size, random_state=_checks.seed_of_a_fit(self.random_state))
            centres = clusters.fit(X / units).cluster_centers_ * units
        else:
            centres = np.asarray(self.centres, dtype=np.float64)
            centres = check_array(centres[:, None] if centres.ndim == 1 else centres)
            if centres.shape[1] != X.shape[1]:
                raise ValueError(f"Each centre needs {X.shape[1]} values, not {centres.shape[1]}.")
        if self.width is None:
            gaps = np.sort(cdist(centres / units, centres / units), axis=1)
            width = (gaps[:, 1].mean() if len(centres) > 1 else 0.0) or 1.0
        else:
            width = _checks.positive("width", self.width)
        self.centres_, self.widths_, self._n_features_out = centres, width * units, len(centres)
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.exp(-cdist(X / self.widths_, self.centres_ / self.widths_, "sqeuclidean") / 2)


class SigmoidalBasis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Steps sigmoid((x - centre) / width) along each column (3.5).

    Parameters
    ----------
    centres : how many for each column, at evenly spaced quantiles, or their positions.
    width : in the units of X. By default it is the column's sd over the number of centres.
    """

    def __init__(self, centres: Any = 5, width: float | None = None) -> None:
        self.centres = centres
        self.width = width

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=np.float64)
        if isinstance(self.centres, Integral):
            size = _checks.count("centres", self.centres)
            centres = np.quantile(X, (np.arange(size) + 0.5) / size, axis=0)
        else:
            centres = check_array(np.reshape(self.centres, (len(self.centres), -1)))
            if centres.shape[1] not in (1, X.shape[1]):
                raise ValueError(
                    f"centres needs one column or {X.shape[1]}, not {centres.shape[1]}."
                )
        if self.width is None:
            self.widths_ = _spread(X) / len(centres)
        else:
            self.widths_ = np.full(X.shape[1], _checks.positive("width", self.width))
        self.centres_, self._n_features_out = centres, len(centres) * X.shape[1]
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return expit((X[:, :, None] - self.centres_.T) / self.widths_[:, None]).reshape(len(X), -1)


class PolynomialBasis(PolynomialFeatures):
    """scikit-learn's `PolynomialFeatures`: all products of columns up to `degree`."""

    def __init__(self, degree: int = 2, interaction_only: bool = False) -> None:
        super().__init__(degree, interaction_only=interaction_only, include_bias=False)


class SplineBasis(SplineTransformer):
    """scikit-learn's `SplineTransformer`: B-splines of each column, straight beyond the data.

    Rows more than a tenth of a column's training range beyond it give a `DataWarning`.
    """

    def __init__(self, n_knots: int = 5, degree: int = 3, knots: Any = "uniform") -> None:
        super().__init__(n_knots, degree, knots=knots, extrapolation="linear", include_bias=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        values = np.asarray(X, dtype=np.float64)
        self._ranges = np.column_stack([values.min(axis=0), values.max(axis=0)])
        return self

    def transform(self, X: Any) -> Any:
        basis = super().transform(X)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        columns = zip(names, np.asarray(X, dtype=np.float64).T, self._ranges, strict=True)
        point_out_extrapolation(SplineInput(name, x, *ends) for name, x, ends in columns)
        return basis


def _spread(X: Array) -> Array:
    return np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
