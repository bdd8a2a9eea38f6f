"""The equal mixture of the completed tables' posteriors, and how many tables it needs."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import chdtri

from bayes_linclass._checks import counted
from bayes_linclass._dialect import spelled
from bayes_linclass.checks.tolerances import BANDS, GOOD, Tolerances
from bayes_linclass.numerics.draws import room_for
from bayes_linclass.numerics.laws import Combinations, Mixed
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Sample, sample_of

DRAWS = 16_000
# A band must hold this many Monte Carlo errors of any mean.
MARGIN = 2
GOOD_NOISE = Tolerances().mean[GOOD] / MARGIN


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the raw coefficients."""

    mean: Array
    covariance: Array

    def law(self, sums: Combinations) -> Mixed:
        return Mixed(np.ones(1), sums.of(self.mean)[None], sums.variances(self.covariance)[None])


@dataclass(frozen=True, eq=False)
class Pooling:
    """`noise` is the largest Monte Carlo error that the number of tables leaves, in sd.

    `between` is the part of the posterior's covariance that is due to the missing values.
    `complete_rows` is the same model's posterior on those rows alone, if it can be fitted.
    """

    n_tables: int
    noise: float
    between: Moments
    complete_rows: Moments | None

    @property
    def band(self) -> int:
        return sum(not self.noise * MARGIN <= limit for limit in Tolerances().mean)

    def describe(self, were_given: bool) -> str:
        text = (
            f"With {counted(self.n_tables, 'completed table')}, the Monte Carlo error of a mean "
            f"or an sd is up to {self.noise:.3f} sd"
        )
        if self.band == GOOD:
            return f"{text}."
        wanted = ceil(self.n_tables * (self.noise / GOOD_NOISE) ** 2 / 10) * 10
        how = "Give" if were_given else f"With {spelled('imputations=', '--imputations')}, ask for"
        return (
            f"{text}, which is {BANDS[self.band]}: good is up to {GOOD_NOISE:g}. {how} about "
            f"{wanted:,} tables."
        )


class Pool:
    """It keeps a few draws of each fit. Ours come from `n_chains` in turn, which are in pairs."""

    def __init__(self, model: Model, n_chains: int | None) -> None:
        self.model, self.n_chains = model, n_chains
        self.total = min(DRAWS, max(room_for(model.layout.size), 4_000))
        self.draws: list[tuple[Array, Array]] = []
        self.locations: list[Array] = []
        self.leading: list[Array] = []

    def __len__(self) -> int:
        return len(self.draws)

    def add(self, fit: RegressionFit, planned: int) -> None:
        size = 2 * ceil(self.total / planned / 2)
        theta, hyper = fit.posterior.representatives(size, fit.seed)
        order = np.random.default_rng(fit.seed).permutation(len(theta))
        self.draws.append((theta[order], hyper[order]))
        self.locations.append(fit.posterior.location)
        self.leading.append(fit.leading(())[1])

    def noise(self, at_most: bool = False) -> float:
        """The largest Monte Carlo error of a mean, in sd, or of an sd, as a share of it.

        Tables that agree by chance give too small an sd and too small an error. So the decision to
        stop takes their spread `at_most` as large as it could well be.
        """
        means, sds = np.array(self.leading).swapaxes(0, 1)
        apart = means - means.mean(axis=0)
        squares = sds**2 + apart**2
        total = np.maximum(squares.mean(axis=0), 1e-300)
        parts = np.hstack([apart / np.sqrt(total), (squares / total - 1) / 2])
        if self.n_chains is None or len(parts) < 2 * self.n_chains:
            return float(parts.std(axis=0, ddof=1).max() / np.sqrt(len(parts)))
        pairs, lag = (
            parts[: len(parts) // 2 * 2].reshape(-1, 2, parts.shape[1]).mean(axis=1),
            self.n_chains // 2,
        )
        variance = np.maximum(pairs.var(axis=0, ddof=1), 1e-300)
        memory = np.clip((pairs[lag:] * pairs[:-lag]).mean(axis=0) / variance, 0.0, 0.8)
        share = ((apart**2).mean(axis=0) / total).max()
        if at_most:
            share /= share + (1 - share) * chdtri(len(pairs), 0.95) / len(pairs)
        # Mirroring does nothing for an sd, whose error follows from the share between the tables.
        least = share**2 / 2
        return float(
            np.sqrt(max(((1 + memory) / (1 - memory) * variance).max(), least) / len(pairs))
        )

    @property
    def _spread(self) -> Array:
        """The tables' means about their own mean, widened for its error as in Rubin's rule."""
        locations, count = np.array(self.locations), len(self)
        return (locations - locations.mean(axis=0)) * np.sqrt((count + 1) / (count - 1))

    def posterior(self) -> Sample:
        size, model = min(len(theta) for theta, _ in self.draws), self.model
        theta, hyper = (np.array([each[k][:size] for each in self.draws]) for k in (0, 1))
        centres = np.mean(self.locations, axis=0) + self._spread
        theta += (centres - self.locations)[:, None]
        if not model.lacks_moments:
            theta += centres.mean(axis=0) - theta.mean(axis=(0, 1))
        # Shuffled, so that any few draws can stand for all.
        order = np.random.default_rng(0).permutation(size * len(self))
        theta = model.predictors.admissible(theta.reshape(len(order), -1)[order])
        hyper = hyper.reshape(len(order), hyper.shape[-1])[order]
        if model.groups is None:
            return sample_of(model, theta, hyper, theta)
        return sample_of(
            model, theta[:, model.layout.n_effects :].copy(), hyper, np.asfortranarray(theta)
        )

    def between(self) -> Moments:
        raw = self.model.columns.to_raw(self._spread[:, self.model.layout.n_effects :])
        return Moments(np.zeros(raw.shape[1]), raw.T @ raw / len(self))
