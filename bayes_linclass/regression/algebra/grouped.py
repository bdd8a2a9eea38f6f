"""The predictor map of a model with groups, and its prior at fixed sds and correlations."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.blocked import BlockedPrecision, Blocks, factorised
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.algebra.gaussian import Gaussian
from bayes_linclass.regression.algebra.grouped_matrix import GroupedMatrix
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.algebra.many_class_matrix import ManyClassMatrix
from bayes_linclass.regression.algebra.ordered_matrix import OrderedMatrix

MANY_SETS, MOST_CELLS = 8, 2**24


@dataclass(frozen=True, eq=False)
class GroupedColumns:
    layout: Layout

    @property
    def n_predictors(self) -> int:
        return self.layout.columns.n_predictors

    def function(self, theta: Array) -> Array:
        return np.ascontiguousarray(theta.T)

    def at(self, rows: Rows) -> GroupedMatrix:
        layout = self.layout
        if isinstance(layout.columns, Cutpoints):
            return OrderedMatrix(layout, rows)
        # One loops over the pairs of classes and holds them for all rows; the other, over levels.
        pairs, levels = layout.n_sets**2, min(layout.shape(layout.largest)[0], rows.n_rows)
        many = layout.n_sets >= MANY_SETS and (pairs > levels or pairs * rows.n_rows > MOST_CELLS)
        return (ManyClassMatrix if many else GroupedMatrix)(layout, rows)

    def factorise(self, curvature: Blocks) -> BlockedPrecision | None:
        return factorised(curvature)

    def admissible(self, theta: Array) -> Array:
        effects, coefficients = np.split(theta, [self.layout.n_effects], axis=-1)
        return np.concatenate([effects, self.layout.columns.admissible(coefficients)], axis=-1)


@dataclass(frozen=True, eq=False)
class GroupedGaussian:
    """`levels` has, for each factor, one level's precision and the log of its density's height."""

    layout: Layout
    coefficients: Gaussian
    levels: list[tuple[Array, Array]]

    @property
    def mean(self) -> Array:
        return np.append(np.zeros(self.layout.n_effects), self.coefficients.mean)

    @property
    def log_normaliser(self) -> float:
        pairs = zip(self.layout.factors, self.levels, strict=True)
        return self.coefficients.log_normaliser + sum(f.n_levels * h for f, (_, h) in pairs)

    @property
    def curvature(self) -> Blocks:
        layout, count = self.layout, self.layout.n_coefficients
        rest = np.zeros((layout.size - layout.n_own,) * 2)
        rest[-count:, -count:] = self.coefficients.curvature
        for f in layout.order[1:]:
            add_blocks(rest, layout.in_the_rest(f), self.levels[f][0])
        return Blocks(self.levels[layout.largest][0], None, rest)

    def log_kernel(self, theta: Array) -> Array:
        effects, coefficients = np.split(theta, [self.layout.n_effects])
        return effects @ self._of_effects(theta) / 2 + self.coefficients.log_kernel(coefficients)

    def gradient(self, theta: Array) -> Array:
        of_coefficients = self.coefficients.gradient(theta[self.layout.n_effects :])
        return np.concatenate([self._of_effects(theta), of_coefficients])

    def _of_effects(self, theta: Array) -> Array:
        gradient = np.empty(self.layout.n_effects)
        for span, (precision, _) in zip(self.layout.spans, self.levels, strict=True):
            gradient[span] = -(theta[span].reshape(-1, len(precision)) @ precision).ravel()
        return gradient


def predictors_of(layout: Layout) -> Columns | GroupedColumns:
    return GroupedColumns(layout) if layout.factors else layout.columns


def add_blocks(matrix: Array, places: Array, blocks: Array) -> None:
    """To (..., R, R) matrices, (..., G, b, b) blocks at (G, b) places. One block may serve all."""
    matrix[..., places[:, :, None], places[:, None, :]] += blocks
