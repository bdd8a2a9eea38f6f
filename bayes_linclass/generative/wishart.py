"""The exact posterior of Gaussian classes under a normal-inverse-Wishart prior.

A diagonal covariance is the one-dimensional case, once for each class and column.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, multigammaln, poch, stdtrit

from bayes_linclass.generative.densities import Gaussians
from bayes_linclass.generative.dirichlet import log_gamma
from bayes_linclass.numerics.class_moments import ClassMoments
from bayes_linclass.numerics.logs import log_student_t
from bayes_linclass.numerics.rows import Array

# What the prior knows of a mean, in rows.
MEAN_STRENGTH = 0.01
# Keeps the prior proper for a column that is constant within each class.
VARIANCE_FLOOR = 0.01


@dataclass(frozen=True, eq=False)
class NormalInverseWishart:
    """covariance ~ IW(scale, degrees) and mean ~ N(location, covariance / strength).

    `scale` has the shape of `ClassMoments.scatter`, and `degrees` one entry per matrix.
    """

    location: Array
    strength: Array
    scale: Array
    degrees: Array

    @property
    def diagonal(self) -> bool:
        return self.scale.ndim == 2

    @property
    def dimension(self) -> int:
        return 1 if self.diagonal else self.location.shape[1]

    @cached_property
    def _shape(self) -> Gaussians:
        return Gaussians(self.location[None], self.scale[None])

    @property
    def expected(self) -> Gaussians:
        covariances = (self.scale.T / (self.degrees - self.dimension - 1)).T
        return Gaussians(self.location[None], covariances[None])

    def marginals(self, probabilities: tuple[float, ...]) -> tuple[Array, Array]:
        """Mean, sd and quantiles, on a first axis, of each class mean and of each column's sd."""
        own = self.scale if self.diagonal else self.scale.diagonal(0, 1, 2)
        free = (self.degrees - self.dimension + 1)[:, None]
        levels = np.reshape(probabilities, (-1, 1, 1))
        spread = np.sqrt(own / free / self.strength[:, None])
        means = [self.location, spread * np.sqrt(free / (free - 2))]
        means += list(self.location + spread * stdtrit(free, levels))
        root = np.sqrt(own / 2) / poch((free - 1) / 2, 0.5)
        sds = [root, np.sqrt(np.maximum(own / (free - 2) - root**2, 0.0))]
        sds += list(np.sqrt(own / chdtri(free, levels)))
        return np.array(means), np.array(sds)

    def updated(self, moments: ClassMoments) -> "NormalInverseWishart":
        strength = self.strength + moments.counts
        gap, share = moments.means - self.location, moments.counts / strength
        return NormalInverseWishart(
            self.location + share[:, None] * gap,
            strength,
            self.scale + moments.scatter + moments.squares(gap, self.strength * share),
            self.degrees + moments.scatter_counts,
        )

    def log_normaliser(self) -> float:
        d, p = self.location.shape[1], self.dimension
        log_determinants = -2 * self._shape.log_root_diagonals[0].sum(axis=-1)
        constants = multigammaln(self.degrees / 2, p) * (d // p) + self.degrees * d / 2 * np.log(2)
        means = d / 2 * np.log(2 * np.pi / self.strength).sum()
        return float(np.sum(constants - self.degrees / 2 * log_determinants) + means)

    def log_predictive(self, x: Array) -> Array:
        """(K, n) Student-t densities of (n, d) rows."""
        if self.diagonal:
            distance = self._shape.whitened(x)[0]
            np.square(distance, out=distance)
        else:
            distance = self._shape.distances(x)[0, :, None]
        return self._log_t(distance, self.strength[:, None, None], self.degrees[:, None, None], 0.0)

    def log_predictive_without(self, x: Array, target: Array, share: Array) -> Array:
        """The same for training rows, each with `share` of a copy of itself left out.

        Leaving a row out takes a rank-one term from one scale matrix (Sherman and Morrison).
        """
        z = self._grouped(self._shape.whitened(x)[0])
        own = (np.arange(len(z))[:, None] == target)[:, None, :]
        residual = z[target, :, :, np.arange(len(x))].transpose(1, 2, 0)
        stretch = self.strength[target] / (self.strength[target] - share)
        touched = share * (own if len(self.degrees) > 1 else 1.0)
        kept = np.maximum(1 - touched * stretch * (residual**2).sum(axis=1), 1e-300)
        z = z * np.where(own, stretch, 1.0)[:, :, None, :]
        distance = (z**2).sum(axis=2) + touched * stretch * (z * residual).sum(axis=2) ** 2 / kept
        strength = self.strength[:, None, None] - share * own
        log_shrink = np.log(kept).sum(axis=-2, keepdims=True)
        return self._log_t(distance, strength, self.degrees[:, None, None] - touched, log_shrink)

    def log_gain(self, x: Array, added: Array) -> Array:
        """How the log evidence changes if each of (n, d) rows joins two classes (2, n) times.

        It is NaN where so many are taken away that no density is left.
        """
        z, p = self._grouped(self._shape.whitened(x)[0]), self.dimension
        strength = self.strength[:, None] + added
        # A scale matrix gains a rank-one term for each of its classes.
        sizes = (added * self.strength[:, None] / strength)[:, None]
        growth, joined = 1 + sizes * (z**2).sum(axis=2), added
        if len(self.degrees) == 1:
            whole = growth.prod(axis=0) - sizes.prod(axis=0) * (z[0] * z[1]).sum(axis=1) ** 2
            growth = np.where(growth[0] > 0, whole, np.nan)[None]
            joined = added.sum(axis=0, keepdims=True)
        degrees = (self.degrees[:, None] + joined)[..., None] - np.arange(p)
        before = self.degrees[:, None, None] - np.arange(p)
        gammas = (log_gamma(degrees / 2) - log_gamma(before / 2)).sum(axis=2)
        scales = growth.shape[1] * gammas - degrees[..., 0] * np.log(growth).sum(axis=1) / 2
        scales += joined * (self._shape.log_root_diagonals[0].sum(axis=-1)[:, None])
        means = np.log(strength / self.strength[:, None]) + added * np.log(np.pi)
        return scales.sum(axis=0) - x.shape[1] / 2 * means.sum(axis=0)

    def draw(self, size: int, rng: np.random.Generator) -> Gaussians:
        n_classes, d = self.location.shape
        noise = rng.standard_normal((size, n_classes, d)) / np.sqrt(self.strength)[:, None]
        if self.diagonal:
            variances = self.scale / rng.chisquare(self.degrees[:, None], noise.shape)
            return Gaussians(self.location + noise * np.sqrt(variances), variances)
        bartlett = np.tril(rng.standard_normal((size, len(self.degrees), d, d)), -1)
        axis = np.arange(d)
        squares = rng.chisquare(self.degrees[:, None] - axis, bartlett.shape[:3])
        bartlett[..., axis, axis] = np.sqrt(squares)
        factor = np.linalg.cholesky(self.scale) @ np.linalg.inv(bartlett).swapaxes(-1, -2)
        means = self.location + (factor @ noise[..., None])[..., 0]
        return Gaussians(means, factor @ factor.swapaxes(-1, -2))

    def draw_rows(self, labels: Array, rng: np.random.Generator) -> Array:
        """A row of each given class, from its Student-t predictive."""
        free = np.broadcast_to(self.degrees - self.dimension + 1, self.strength.shape)[labels, None]
        residual = self._shape.draw(labels, rng) - self.location[labels]
        mixing = rng.chisquare(free, residual.shape if self.diagonal else free.shape)
        spread = (1 + 1 / self.strength[labels, None]) / mixing
        return self.location[labels] + residual * np.sqrt(spread)

    def _grouped(self, z: Array) -> Array:
        """(K, d, n) as (K, groups, p, n), where columns are dependent only within a group."""
        return z[:, :, None, :] if self.diagonal else z[:, None]

    def _log_t(
        self, distance: Array, strength: Array, degrees: Array, log_shrink: Array | float
    ) -> Array:
        """(K, n), from (K, groups, n) squared distances, which it overwrites."""
        p, groups = self.dimension, distance.shape[1]
        free = degrees - p + 1
        spread = (strength + 1) / (strength * free)
        peak = groups * (log_student_t(np.zeros(1), free, p) - p / 2 * np.log(spread))
        distance *= 1 / (spread * free)
        # Twice as fast as log1p, and only the absolute error matters in a sum of logs.
        distance += 1
        falls = np.log(distance, out=distance).sum(axis=1, keepdims=True) * (free + p) / 2
        density = (peak - falls - log_shrink / 2)[:, 0]
        return density + self._shape.log_root_diagonals[0].sum(axis=-1)[:, None]


class ColumnPrior(NamedTuple):
    """On standardised columns, the same for every class: the diagonal of the inverse-Wishart's
    scale matrix, its degrees of freedom, and what is known of a mean, in rows."""

    variances: Array
    degrees: float
    strength: float

    def in_full(self, form: str, n_classes: int) -> NormalInverseWishart:
        groups = 1 if form == "shared" else n_classes
        scale = self.variances if form == "diagonal" else np.diag(self.variances)
        return NormalInverseWishart(
            np.zeros((n_classes, len(self.variances))),
            np.full(n_classes, self.strength),
            np.repeat(scale[None], groups, axis=0),
            np.full(groups, self.degrees),
        )


def weakest_prior(form: str, variances: Array) -> ColumnPrior:
    """The weakest whose expected variances are the given ones."""
    degrees = 3.0 if form == "diagonal" else len(variances) + 2.0
    return ColumnPrior(variances, degrees, MEAN_STRENGTH)


def log_evidence(prior: NormalInverseWishart, moments: ClassMoments) -> float:
    """ln p(standardised rows | labels)."""
    cells = moments.counts.sum() * moments.means.shape[1]
    gain = prior.updated(moments).log_normaliser() - prior.log_normaliser()
    return float(gain - cells / 2 * np.log(2 * np.pi))
