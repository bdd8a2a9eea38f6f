"""What importance sampling draws from: Student-t scores, adapted to the posterior by pilots."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, ndtri

from bayes_linclass.numerics.logs import log_student_t
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import of_covariance

WIDE_DEGREES = 4.0
# How much wider the wide draws of h are than those of the coefficients.
WIDER = 1.4


@dataclass(frozen=True, eq=False)
class Proposal:
    """A Student-t with a share of much wider draws, which bound the weights in a long tail."""

    location: Array
    precision: Any
    degrees: float
    wide_every: int = 8
    wide_scale: float = 1.2

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, in adjacent mirrored pairs, and their log density."""
        dimension, pairs = len(self.location), size // 2
        wide = np.arange(pairs)[:, None] % self.wide_every == 0
        degrees = np.where(wide, WIDE_DEGREES, self.degrees)
        half = rng.standard_normal((pairs, dimension)) / np.sqrt(rng.chisquare(degrees) / degrees)
        half *= np.where(wide, self.wide_scale, 1.0)
        log_density = self.log_standard_density(half) + self.precision.log_determinant / 2
        offsets = self.precision.spread(half)
        mirrored = np.stack([offsets, -offsets], axis=1).reshape(-1, dimension)
        return self.location + mirrored, np.repeat(log_density, 2)

    def log_standard_density(self, points: Array) -> Array:
        squares, dimension = (points**2).sum(axis=1), points.shape[1]
        narrow = log_student_t(squares, self.degrees, dimension) + np.log1p(-1 / self.wide_every)
        broad = log_student_t(squares / self.wide_scale**2, WIDE_DEGREES, dimension)
        broad -= dimension * np.log(self.wide_scale) + np.log(self.wide_every)
        return np.logaddexp(narrow, broad)

    def towards(self, moments: tuple[Array, Array], ess: float, caution: float = 1.0) -> Self:
        """Few effective draws say little about many dimensions, so it moves part of the way."""
        (mean, covariance), dimension = moments, len(self.location)
        to_mean, to_covariance = (ess / (ess + n) for n in (dimension, caution * dimension**2))
        blend = to_covariance * covariance + (1 - to_covariance) * self.precision.covariance
        location = self.location + to_mean * (mean - self.location)
        return replace(self, location=location, precision=of_covariance(blend))


@dataclass(frozen=True, eq=False)
class PairedProposal(Proposal):
    """The first `n_h` scores are h's, and the others the coefficients'.

    Each part has wide draws of its own: where an sd may be zero its correlations are free, and h
    has a long tail that the coefficients do not share. Draws are scrambled Sobol points. A pair
    shares its h, and so one factorisation, and is mirrored in the coefficients.
    """

    n_h: int = field(kw_only=True)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import qmc

        pairs, dimension = size // 2, len(self.location)
        shares = qmc.Sobol(dimension + 4, rng=rng).random_base2((pairs - 1).bit_length())[:pairs]
        shares, log_density = shares.clip(1e-12), np.full(pairs, self.precision.log_determinant / 2)
        parts = np.split(shares, [self.n_h + 2], axis=1)
        for j, scale in enumerate([WIDER * self.wide_scale, self.wide_scale]):
            wide = parts[j][:, -1:] < 1 / self.wide_every
            degrees = np.where(wide, WIDE_DEGREES, self.degrees)
            stretch = np.where(wide, scale, 1.0) * np.sqrt(
                degrees / chdtri(degrees, parts[j][:, -2:-1])
            )
            parts[j] = ndtri(parts[j][:, :-2]) * stretch
            log_density += replace(self, wide_scale=scale).log_standard_density(parts[j])
        points = np.stack([np.hstack(parts), np.hstack([parts[0], -parts[1]])], axis=1)
        draws = self.location + self.precision.spread(points.reshape(-1, dimension))
        return draws, np.repeat(log_density, 2)
