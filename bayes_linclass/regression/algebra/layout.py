"""Where each level's effects and the coefficients lie in theta, and what they are in raw units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.gaussian import LEAST_SCALE


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping factor. `sizes` are those of its runs of correlated columns.

    Raw effects are `to_raw @ effects`, and so the standardised columns are `columns @ to_raw`.
    """

    n_levels: int
    sizes: list[int]
    to_raw: Array

    @property
    def width(self) -> int:
        return len(self.to_raw)

    @cached_property
    def runs(self) -> list[range]:
        return [range(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns whose effects correlate."""
        return [pair for run in self.runs for pair in combinations(run, 2)]


def factor_of(
    n_levels: int, sizes: Sequence[int], intercepts: Sequence[bool], columns: Array, weights: Array
) -> Factor:
    """A column is centred only if its effect correlates with an intercept's."""
    mean = weights @ columns / weights.sum()
    sd = np.sqrt(weights @ (columns - mean) ** 2 / weights.sum())
    low, high = columns.min(axis=0), columns.max(axis=0)
    two_valued = ((columns == low) | (columns == high)).all(axis=0)
    scale = np.where(high > low, np.maximum(sd, two_valued * LEAST_SCALE * (high - low)), 1.0)
    factor = Factor(n_levels, list(sizes), np.diag(1 / scale))
    for (first, *slopes), has_intercept in zip(factor.runs, intercepts, strict=True):
        if has_intercept:
            factor.to_raw[first, slopes] = -mean[slopes] / scale[slopes]
    return factor


@dataclass(frozen=True, eq=False)
class Layout:
    """Theta holds the largest factor's effects, then the *rest*: other factors', and coefficients.

    Effects run by level, then class, then column. In raw units the factors keep their own order.
    The *variation* is every factor's raw sds, and then every factor's correlations.
    """

    columns: Columns
    factors: Sequence[Factor] = ()

    @property
    def standardiser(self) -> Standardiser:
        return self.columns.standardiser

    @property
    def n_sets(self) -> int:
        """How many effects a level has for each column: one if the predictors share it."""
        return self.columns.n_sets

    @cached_property
    def order(self) -> list[int]:
        sizes = [factor.n_levels * factor.width for factor in self.factors]
        return sorted(range(len(sizes)), key=lambda f: -sizes[f])

    @property
    def largest(self) -> int:
        return self.order[0]

    def shape(self, f: int) -> tuple[int, int]:
        """A factor's levels, and the effects of each."""
        return self.factors[f].n_levels, self.n_sets * self.factors[f].width

    @cached_property
    def spans(self) -> list[slice]:
        ends = accumulate((int(np.prod(self.shape(f))) for f in self.order), initial=0)
        found = dict(zip(self.order, pairwise(ends), strict=True))
        return [slice(*found[f]) for f in range(len(self.factors))]

    def in_the_rest(self, f: int) -> Array:
        """The (G, b) places of a smaller factor's effects."""
        places = np.arange(self.spans[f].start, self.spans[f].stop) - self.n_own
        return places.reshape(self.shape(f))

    @cached_property
    def n_own(self) -> int:
        """The largest factor's effects."""
        return self.spans[self.largest].stop if self.factors else 0

    @cached_property
    def n_effects(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    @property
    def n_coefficients(self) -> int:
        return self.columns.size

    @property
    def size(self) -> int:
        return self.n_effects + self.n_coefficients

    @property
    def n_sds(self) -> int:
        return sum(factor.width for factor in self.factors)

    @property
    def n_variation(self) -> int:
        return self.n_sds + sum(len(factor.pairs) for factor in self.factors)

    def raw_effects(self, theta: Array) -> Array:
        """Along the last axis."""
        parts = zip(self.spans, self.factors, strict=True)
        return np.concatenate([_mapped(theta[..., at], f.to_raw) for at, f in parts], axis=-1)

    def standardised_effects(self, effects: Array) -> Array:
        ends = np.cumsum([span.stop - span.start for span in self.spans])[:-1]
        raw = np.split(effects, ends, axis=-1)
        parts = [_mapped(raw[f], np.linalg.inv(self.factors[f].to_raw)) for f in self.order]
        return np.concatenate(parts, axis=-1)

    def variation(self, roots: list[Array]) -> Array:
        """From (..., q, q) square roots of each factor's standardised covariance."""
        sds, correlations = [], []
        for factor, root in zip(self.factors, roots, strict=True):
            raw = factor.to_raw @ root
            sds.append(np.linalg.norm(raw, axis=-1))
            unit = raw / sds[-1][..., None]
            correlations += [(unit[..., i, :] * unit[..., j, :]).sum(-1) for i, j in factor.pairs]
        return np.concatenate([*sds, *(each[..., None] for each in correlations)], axis=-1)

    def roots(self, variation: Array) -> list[Array]:
        """The inverse of `variation`, with lower triangular roots. Later entries are ignored."""
        sds = iter(np.moveaxis(variation[..., : self.n_sds], -1, 0))
        correlations = iter(np.moveaxis(variation[..., self.n_sds :], -1, 0))
        roots = []
        for factor in self.factors:
            sd = np.stack([next(sds) for _ in range(factor.width)], axis=-1)
            matrix = np.zeros((*sd.shape, factor.width)) + np.eye(factor.width)
            for i, j in factor.pairs:
                matrix[..., i, j] = matrix[..., j, i] = next(correlations)
            # A slope far from zero can round its correlation with the intercept to one.
            values, axes = np.linalg.eigh(matrix)
            raw = sd[..., None] * axes * np.sqrt(np.maximum(values, 1e-17))[..., None, :]
            upper = np.linalg.qr((np.linalg.inv(factor.to_raw) @ raw).swapaxes(-1, -2), mode="r")
            signs = np.sign(np.diagonal(upper, axis1=-2, axis2=-1))
            roots.append(upper.swapaxes(-1, -2) * signs[..., None, :])
        return roots


def _mapped(effects: Array, matrix: Array) -> Array:
    if len(matrix) == 1:
        return effects * matrix[0, 0]
    return (effects.reshape(-1, len(matrix)) @ matrix.T).reshape(effects.shape)
