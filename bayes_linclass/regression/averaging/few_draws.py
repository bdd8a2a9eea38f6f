"""The average of the class probabilities over a posterior's draws, to within 0.002.

Every draw for every row would take minutes for a million rows. So a row tries a formula, then ever
more of the draws, until its own error is small enough. No row's answer depends on the other rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.averaging.hermite_series import HermiteSeries, series_of
from bayes_linclass.regression.averaging.thinning import Thinned, thinned
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood, Likelihood

# From rows to their (K, n) log probabilities, NaN where those would not be accurate.
Attempt = Callable[[Rows], Array]

THINNED_DRAWS = (256, 1_024, 4_096)
MOST_BOUND, MOST_STANDARD_ERROR = 1.3e-3, 3e-4
# Up to this variance of what decides between two classes, the probit formula is close enough.
NARROW = 0.1
# With tails longer than this, as under a Cauchy prior, a few moments say little.
MOST_KURTOSIS = 10
# Below this a probability has lost its digits, and is worked out again in logarithms.
SMALLEST = 1e-6


@dataclass(frozen=True, eq=False)
class FewDraws:
    """Draws with their `moments`, and what is worked out once to stand for them."""

    moments: GaussianPosterior
    draws: Array
    thinnings: dict[int, Thinned | None] = field(default_factory=dict)

    @cached_property
    def kurtosis(self) -> float:
        return float(np.mean(np.square(self._whitened**2), axis=0).max())

    @cached_property
    def series(self) -> HermiteSeries:
        return series_of(self._whitened)

    def thinned(self, size: int) -> Thinned | None:
        if size not in self.thinnings:
            self.thinnings[size] = thinned(self._whitened, size)
        return self.thinnings[size]

    @property
    def _whitened(self) -> Array:
        return self.moments.precision.whiten(self.draws - self.moments.location)


def log_average_of_few(
    of: FewDraws, likelihood: Likelihood, over_all: Attempt, block: Rows
) -> Array:
    """`over_all` takes every draw, for the rows that nothing less will do for."""
    logs, left = np.empty((likelihood.n_predictors + 1, block.n_rows)), np.arange(block.n_rows)
    for attempt, width in _attempts(of, likelihood, block):
        logs[:, left] = found = block.take(left).alone().collect(attempt, width)
        if not len(left := left[np.isnan(found[0])]):
            return logs
    logs[:, left] = over_all(block.take(left).alone())
    return logs


def _attempts(of: FewDraws, likelihood: Likelihood, block: Rows) -> Iterator[tuple[Attempt, int]]:
    """Each with the numbers that it allocates for a row."""
    posterior, has_moments = of.moments, of.kurtosis <= MOST_KURTOSIS
    if has_moments and isinstance(likelihood, BinaryLikelihood):
        width = min(len(posterior.location) ** 2 // 4, 512) + 128
        yield partial(_by_the_series, of, likelihood), width
    elif has_moments and likelihood.link == "logit":
        moments = posterior.predictor_moments(block)
        yield (
            lambda rows: _by_the_formula(likelihood, *moments(rows)),
            posterior.width(block.is_sparse),
        )
    for size in THINNED_DRAWS:
        if (few := of.thinned(size)) is not None:
            at_draws = predictors_under(posterior.predictors, of.draws[few.chosen])
            yield (
                partial(_by_thinning, likelihood, few, at_draws),
                2 * size * likelihood.n_predictors,
            )


def _by_the_series(of: FewDraws, likelihood: BinaryLikelihood, rows: Rows) -> Array:
    posterior, predictors = of.moments, of.moments.predictors
    mean = predictors_under(predictors, posterior.location)(rows)[0]
    loadings = posterior.precision.row_loadings(predictors)(predictors.at(rows))[0]
    found, bound = of.series.average(likelihood, mean, loadings)
    logs = np.log(np.maximum(found, SMALLEST))
    if (extreme := (found.min(axis=0) < SMALLEST) & (bound <= MOST_BOUND)).any():
        variance = (loadings[:, extreme] ** 2).sum(axis=0)
        logs[:, extreme] = likelihood.integrated(mean[None, extreme], variance[None, None])
    return np.where(bound <= MOST_BOUND, logs, np.nan)


def _by_the_formula(likelihood: Likelihood, mean: Array, covariance: Array) -> Array:
    logs = np.full((len(mean) + 1, mean.shape[1]), np.nan)
    variance = likelihood.contrast_variances(covariance).max(axis=(0, 1))
    if (narrow := variance <= NARROW).any():
        logs[:, narrow] = likelihood.moderated(mean[:, narrow], covariance[..., narrow])
    return logs


def _by_thinning(likelihood: Likelihood, few: Thinned, at_draws: Attempt, rows: Rows) -> Array:
    predictor = at_draws(rows)
    # The link's exponentials take most of the time, and a third as long in single precision.
    with np.errstate(all="ignore"):
        average, error = few.average(likelihood.probabilities(predictor.astype(np.float32)))
    accurate, logs = error <= MOST_STANDARD_ERROR, np.log(np.maximum(average, SMALLEST))
    if (extreme := (average.min(axis=0) < SMALLEST) & accurate).any():
        each = likelihood.log_probabilities(predictor[..., extreme])
        exact = log_sum(each + np.log(few.probes[0], dtype=np.float64)[:, None], axis=1)
        logs[:, extreme] = np.where(average[:, extreme] < SMALLEST, exact, logs[:, extreme])
    return np.where(accurate, log_normalise(logs), np.nan)
