"""Group-level terms: each level's effects are normal, with exponential sds and LKJ correlations."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import betaincinv, ndtr, ndtri

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.blocked import BlockedPrecision
from bayes_linclass.regression.algebra.diagonal import class_root
from bayes_linclass.regression.algebra.layout import Factor, Layout
from bayes_linclass.regression.terms.base import Term, exponential_at

# Nearer to one, a correlation would make a covariance singular.
LEAST_GAP = 1e-6


@dataclass(frozen=True, eq=False)
class Groups(Term):
    """`sd_means` has an entry for each standardised column of each factor, and `lkj` for each
    factor. h has the order of the variation: the sds, and then a vine's partial correlations."""

    layout: Layout
    sd_means: Array
    lkj: Array

    kind, phrase = "groups", "groups"

    @property
    def start(self) -> Array:
        """No correlation, and sds near 0.6 unless the prior holds them below it."""
        h = np.zeros(self.layout.n_variation)
        h[: len(self.sd_means)] = ndtri(-np.expm1(-0.6 / np.maximum(self.sd_means, 1.0)))
        return h

    @property
    def information(self) -> Array:
        factors = self.layout.factors
        counts = [f.n_levels for f in factors for _ in range(f.width)]
        return 1 + np.array(counts + [f.n_levels for f in factors for _ in f.pairs]) / 4

    def hyper(self, h: Array) -> Array:
        return self.layout.variation(self.roots(h))

    @property
    def effects_to_raw(self) -> Array:
        return block_diag(*(factor.to_raw for factor in self.layout.factors))

    @property
    def beta_shapes(self) -> Array:
        """Partial correlations are independent and symmetric Beta (Lewandowski et al., 2009)."""
        return np.array(
            [
                shape + (run.stop - 2 - i) / 2
                for factor, shape in zip(self.layout.factors, self.lkj, strict=True)
                for run in factor.runs
                for i in run
                for _ in range(i + 1, run.stop)
            ]
        )

    def sds(self, h: Array) -> Array:
        return self.sd_means * exponential_at(h)

    @staticmethod
    def partial_correlations(h: Array, shapes: Array) -> Array:
        share = np.maximum(betaincinv(shapes, shapes, ndtr(-np.abs(h))), LEAST_GAP)
        return np.sign(h) * (1 - 2 * share)

    def roots(self, h: Array) -> list[Array]:
        """For (..., H) values, the Cholesky factor of each factor's standardised covariance."""
        sds, partial = np.split(h[..., : self.layout.n_variation], [len(self.sd_means)], axis=-1)
        if partial.shape[-1]:
            partial = self.partial_correlations(partial, self.beta_shapes)
        return roots_of(self.layout, self.sds(sds), partial)

    def levels(self, h: Array) -> list[tuple[Array, Array]]:
        return [level_precision(root, self.layout.n_sets) for root in self.roots(h)]

    def draw(self, h: Array, rng: np.random.Generator) -> list[Array]:
        """Each factor's effects under (S, H) values, in theta's order."""
        layout, roots, parts = self.layout, self.roots(h), []
        for f in layout.order:
            normals = rng.standard_normal((len(h), *layout.shape(f)))
            spread = for_classes(roots[f], layout.n_sets).swapaxes(1, 2)
            parts.append((normals @ spread).reshape(len(h), -1))
        return parts

    def expected_log_density(
        self, h: Array, location: Array, moved: Array, precision: BlockedPrecision
    ) -> Array:
        """Under (S, H) values, where theta's second moments are its covariance plus the products
        of `location` and `moved`."""
        layout, total = self.layout, np.zeros(len(h))
        for f, (inverse, height) in enumerate(self.levels(h)):
            first, second = (v[layout.spans[f]].reshape(layout.shape(f)) for v in (location, moved))
            squares = first.T @ second + precision.level_covariance(layout, f).sum(axis=0)
            total += len(first) * height - (inverse * squares).sum(axis=(1, 2)) / 2
        return total


def roots_of(layout: Layout, sds: Array, partial: Array) -> list[Array]:
    """From the standardised sds and the partial correlations, along the last axis."""
    roots = []
    for factor in layout.factors:
        roots.append(_vine(factor, sds[..., : factor.width], partial))
        sds, partial = sds[..., factor.width :], partial[..., len(factor.pairs) :]
    return roots


def _vine(factor: Factor, sds: Array, partial: Array) -> Array:
    root, left = np.zeros((*sds.shape, factor.width)), sds.copy()
    for place, (i, j) in enumerate(factor.pairs):
        root[..., j, i] = left[..., j] * partial[..., place]
        left[..., j] *= np.sqrt(1 - partial[..., place] ** 2)
    diagonal = np.arange(factor.width)
    root[..., diagonal, diagonal] = left
    return root


def for_classes(root: Array, n_sets: int) -> Array:
    """From a (..., q, q) root for one predictor, that of all of a level's effects."""
    if n_sets == 1:
        return root
    size = n_sets * root.shape[-1]
    product = np.einsum("kl,...ab->...kalb", class_root(n_sets), root)
    return product.reshape(*root.shape[:-2], size, size)


def level_precision(root: Array, n_sets: int) -> tuple[Array, Array]:
    """The precision of one level's effects, and the log of their density's height."""
    root = for_classes(root, n_sets)
    inverse = 1 / root if root.shape[-1] == 1 else np.linalg.inv(root)
    diagonal = np.diagonal(root, axis1=-2, axis2=-1)
    return inverse.swapaxes(-1, -2) @ inverse, -np.log(np.sqrt(2 * np.pi) * diagonal).sum(axis=-1)


def with_jitter(precision: Array) -> Array:
    """For a proposal: sure to factorise, even at a far draw whose correlations are all but one."""
    return precision * (1 + 1e-9 * np.eye(precision.shape[-1]))
