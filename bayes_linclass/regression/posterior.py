"""The one form in which every method hands over its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtri

from bayes_linclass.numerics.rows import Array, Rows, spread_positions
from bayes_linclass.numerics.standardise import Affine, Standardiser
from bayes_linclass.regression.objective import predictors

MANY_PREDICTORS = 6


@dataclass(frozen=True, eq=False)
class Posterior:
    """A posterior over coefficients: `mean`, `cov` and `sd` on the raw columns, intercept first.

    With more than two classes they run class by class, each against the first.
    """

    # On standardised columns. The covariance is factor @ factor.T; without draws it is Gaussian.
    standardiser: Standardiser
    location: Array
    factor: Array
    draws: Array | None = None

    @property
    def mean(self) -> Array:
        return self.standardiser.to_raw(self.location)

    @cached_property
    def raw_factor(self) -> Array:
        return self.standardiser.to_raw(self.factor.T).T

    @property
    def cov(self) -> Array:
        return self.raw_factor @ self.raw_factor.T

    @property
    def sd(self) -> Array:
        return np.linalg.norm(self.raw_factor, axis=1)

    def quantiles(self, probabilities: tuple[float, ...]) -> Array:
        if self.draws is None:
            return self.mean + ndtri(probabilities)[:, None] * self.sd
        return np.quantile(self.standardiser.to_raw(self.draws), probabilities, axis=0)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """(size, P) draws on standardised columns."""
        if self.draws is None:
            return self.location + rng.standard_normal((size, len(self.location))) @ self.factor.T
        return self.draws[rng.choice(len(self.draws), size, replace=size > len(self.draws))]

    def representatives(self, size: int, seed: int) -> Array:
        """Up to `size` draws for averaging over, the same at every call."""
        if self.draws is not None:
            return self.draws[spread_positions(len(self.draws), size)]
        half = self.draw(size // 2, np.random.default_rng(seed))
        return np.concatenate([half, 2 * self.location - half])

    def predictor_moments(self) -> Callable[[Rows], tuple[Array, Array]]:
        """A function from a block to its predictors' mean (C, n) and covariance (C, C, n)."""
        standardiser = self.standardiser
        centre = standardiser.affine(self.location)
        if self.factor.shape[1] > MANY_PREDICTORS * standardiser.size:
            return self._moments_by_class(centre)
        by_class = self.factor.reshape(-1, standardiser.size, self.factor.shape[1]).swapaxes(1, 2)
        spread, shape = standardiser.affine(by_class), by_class.shape[:2]

        def moments(block: Rows) -> tuple[Array, Array]:
            basis = standardiser.at(block)
            loadings = basis.apply(spread).reshape(*shape, block.n_rows)
            return predictors(basis, centre, block), np.einsum("kpn,jpn->kjn", loadings, loadings)

        return moments

    @cached_property
    def _covariance(self) -> Array:
        return self.factor @ self.factor.T

    def _moments_by_class(self, centre: Affine) -> Callable[[Rows], tuple[Array, Array]]:
        """From the covariance's blocks: C times less work than from its factor."""
        standardiser, size = self.standardiser, self.standardiser.size
        strips = self._covariance.reshape(-1, size, len(self.location))

        def moments(block: Rows) -> tuple[Array, Array]:
            phi, shape = standardiser.dense(block), (block.n_rows, len(strips), size)
            covariance = [np.einsum("njm,nm->jn", (phi @ s).reshape(shape), phi) for s in strips]
            return predictors(standardiser.at(block), centre, block), np.array(covariance)

        return moments

    @property
    def width(self) -> int:
        """Numbers per row that `predictor_moments` allocates, capped to keep blocks long."""
        return min(len(self.location) ** 2 // self.standardiser.size, 1024)

    def __repr__(self) -> str:
        return f"Posterior(mean={self.mean!r}, sd={self.sd!r})"


def from_precision(standardiser: Standardiser, location: Array, cholesky: Array) -> Posterior:
    return Posterior(standardiser, location, dtrtri(cholesky, lower=True)[0].T)


def from_draws(standardiser: Standardiser, draws: Array) -> Posterior:
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))
    return Posterior(standardiser, draws.mean(axis=0), factor, draws)
