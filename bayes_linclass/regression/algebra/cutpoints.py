"""Predictors that share their slopes, and differ by a cutpoint each."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Affine
from bayes_linclass.regression.algebra.columns import Columns, ColumnsAt


@dataclass(eq=False)
class Cutpoints(Columns):
    """Theta is the cutpoints at the column means, and then the standardised slopes."""

    kind: ClassVar[str] = "cutpoints"

    @property
    def n_sets(self) -> int:
        return 1

    @property
    def size(self) -> int:
        return self.n_predictors + len(self.standardiser.scale)

    def function(self, theta: Array) -> tuple[Affine, Array]:
        cutpoints, slopes = self._parts(theta)
        return self.standardiser.affine(_without_intercept(slopes)), cutpoints.T[..., None]

    def at(self, rows: Rows) -> ColumnsAt:
        return CutpointsAt(self.standardiser.at(rows), rows)

    def to_raw(self, theta: Array) -> Array:
        cutpoints, slopes = self._parts(theta)
        slopes = slopes / self.standardiser.scale
        raw = np.concatenate([cutpoints + self._at_the_means(slopes), slopes], axis=-1)
        return self.standardiser.folded(raw)

    def from_raw(self, raw: Array, omitted: Array | None = None) -> Array:
        cutpoints, slopes = self._parts(self.standardiser.unfolded(raw, omitted))
        centred = cutpoints - self._at_the_means(slopes)
        return np.concatenate([centred, slopes * self.standardiser.scale], axis=-1)

    def of_columns(self, theta: Array) -> Array:
        cutpoints, slopes = self._parts(theta)
        return np.column_stack([-cutpoints, np.tile(slopes, (len(cutpoints), 1))])

    def spanned(self, directions: Array) -> Array:
        cutpoints = -np.repeat(directions[:1], self.n_predictors, axis=0)
        return np.vstack([cutpoints, directions[1:]])

    def admissible(self, theta: Array) -> Array:
        cutpoints, slopes = self._parts(theta)
        return np.concatenate([np.sort(cutpoints, axis=-1), slopes], axis=-1)

    def _parts(self, theta: Array) -> tuple[Array, Array]:
        return theta[..., : self.n_predictors], theta[..., self.n_predictors :]

    def _at_the_means(self, raw_slopes: Array) -> Array:
        return (raw_slopes @ self.standardiser.centre)[..., None]


class CutpointsAt(ColumnsAt):
    def predictors(self, function: tuple[Affine, Array], offset: bool = True) -> Array:
        shared = self.basis.apply(function[0])
        if offset and self.rows.offset is not None:
            shared += self.rows.offset
        return shared - function[1]

    def shared(self, function: tuple[Affine, Array]) -> Array:
        """The (n, S) values of w.x, before any cutpoint is taken from them."""
        found = self.basis.shifted @ function[0].slopes
        found += function[0].bias.T
        if self.rows.offset is not None:
            found += self.rows.offset[:, None]
        return found

    def chosen(self, function: tuple[Affine, Array], which: Array) -> Array:
        """Under draws, only the predictors of each row's (c, n) cutpoints."""
        cutpoints = function[1][which, :, 0].swapaxes(1, 2)
        return self.predictors((function[0], np.ascontiguousarray(cutpoints)))

    def gradient(self, slope: Array) -> Array:
        slope = self.rows.weighted(slope)
        return np.append(-slope.sum(axis=1), self.basis.project(slope.sum(axis=0)[None])[0, 1:])

    def curvature(self, bend: Any) -> Array:
        bend = self.rows.weighted(bend)
        by_cutpoint = bend.sum(axis=1)
        # Only rounding can make a row's whole curvature negative.
        slopes = self.basis.gram(np.maximum(by_cutpoint.sum(axis=0), 0.0))[1:, 1:]
        cross = -self.basis.project(by_cutpoint)[:, 1:]
        return np.block([[bend.sum(axis=2), cross], [cross.T, slopes]])

    def covariance(self, of_theta: Array) -> Array:
        basis, count = self.basis, len(of_theta) - len(self.basis.standardiser.scale)
        shared = basis.quadratic(np.pad(of_theta[count:, count:], (1, 0)))
        cross = basis.apply(basis.standardiser.affine(_without_intercept(of_theta[:count, count:])))
        return less_cutpoints(shared, cross, of_theta[:count, :count])


def less_cutpoints(variance: Array, with_cutpoints: Array, of_cutpoints: Array) -> Array:
    """The (C, C, n) covariance of a shared predictor less each cutpoint, from its three parts."""
    return variance - with_cutpoints[:, None] - with_cutpoints + of_cutpoints[..., None]


def _without_intercept(slopes: Array) -> Array:
    return np.concatenate([np.zeros((*slopes.shape[:-1], 1)), slopes], axis=-1)
