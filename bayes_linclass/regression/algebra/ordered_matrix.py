"""The same matrix for ordered classes, whose predictors share every effect and every slope."""

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.blocked import BlockedPrecision, Blocks
from bayes_linclass.regression.algebra.cutpoints import less_cutpoints
from bayes_linclass.regression.algebra.grouped_matrix import GroupedMatrix
from bayes_linclass.regression.algebra.layout import Layout


class OrderedMatrix(GroupedMatrix):
    """Its parent gives the shared predictor, in which the cutpoints have columns of zeros."""

    def __init__(self, layout: Layout, rows: Rows) -> None:
        super().__init__(layout, rows)
        self.count = layout.columns.n_predictors
        self.phi = np.pad(self.phi[:, 1:], ((0, 0), (self.count, 0)))
        self.cutpoints = slice(layout.n_effects, layout.n_effects + self.count)

    def at_point(self, theta: Array) -> Array:
        return super().at_point(theta) - theta[self.cutpoints, None]

    def at_draws(self, theta: Array, part: slice = slice(None), own: bool = True) -> Array:
        cutpoints = theta[-self.layout.n_coefficients :][: self.count]
        return super().at_draws(theta, part, own) - cutpoints[:, None]

    def shared(self, theta: Array, part: slice = slice(None), own: bool = True) -> Array:
        """The (n, S) values of w.x, before any cutpoint is taken from them."""
        return super().at_draws(theta, part, own)[0]

    def gradient(self, slope: Array) -> Array:
        gradient = super().gradient(slope.sum(axis=0)[None])
        gradient[self.cutpoints] = -self.rows.weighted(slope).sum(axis=1)
        return gradient

    def curvature(self, bend: Array, more: Array | float = 0.0) -> Blocks:
        layout, by_cutpoint = self.layout, bend.sum(axis=1)
        added = np.zeros((layout.size, layout.n_coefficients))
        for k, own in enumerate(by_cutpoint):
            added[:, k] = -super().gradient(own[None])
        added[self.cutpoints] = added[layout.n_effects :, : self.count].T
        added[self.cutpoints, : self.count] = self.rows.weighted(bend).sum(axis=2)
        return super().curvature(by_cutpoint.sum(axis=0)[None, None], added + more)

    def covariance(self, precision: BlockedPrecision) -> Array:
        size = self.layout.n_coefficients
        parts = precision.with_last(size), precision.rest_covariance[-size:, -size:]
        with_theta = np.vstack(parts)[:, : self.count]
        with_rows = self.phi @ with_theta[-size:]
        for places, values in zip(self.places[0], self.values, strict=True):
            with_rows += with_theta[places] * values[:, None]
        variance = super().covariance(precision)[0, 0]
        return less_cutpoints(variance, with_rows.T, with_theta[self.cutpoints])
