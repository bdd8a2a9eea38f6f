"""The average of the class probabilities over a posterior's draws, to within 0.002.

Every draw for every row would take minutes for a million rows. So a row tries a formula, then ever
more of the draws, until its own error is small enough. No row's answer depends on the other rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayes_linclass.numerics.logs import log_normalise, log_sum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.averaging.hermite_series import (
    NEGLIGIBLE,
    HermiteSeries,
    Terms,
    link_average,
    series_of,
)
from bayes_linclass.regression.averaging.thinning import Thinned, thinned
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.likelihoods.base import Likelihood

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
    return by_the_first(_attempts(of, likelihood, block), likelihood, over_all, block)


def by_the_first(
    attempts: Iterable[tuple[Attempt, int]], likelihood: Likelihood, over_all: Attempt, block: Rows
) -> Array:
    """Each row's log probabilities, by the first attempt that is accurate for it."""
    logs, left = np.empty((likelihood.n_predictors + 1, block.n_rows)), np.arange(block.n_rows)
    for attempt, width in attempts:
        rows = block if len(left) == block.n_rows else block.take(left)
        logs[:, left] = found = rows.alone().collect(attempt, width)
        if not len(left := left[np.isnan(found[0])]):
            return logs
    logs[:, left] = over_all(block.take(left).alone())
    return logs


def _attempts(of: FewDraws, likelihood: Likelihood, block: Rows) -> Iterator[tuple[Attempt, int]]:
    """Each with the numbers that it allocates for a row."""
    posterior, has_moments = of.moments, of.kurtosis <= MOST_KURTOSIS
    if has_moments and likelihood.as_tails() is not None:
        width = min(len(posterior.location) ** 2 // 4, 512) + 128
        mean = predictors_under(posterior.predictors, posterior.location)
        loadings = posterior.precision.row_loadings(posterior.predictors)
        yield (
            partial(_by_the_series, of, likelihood, mean, loadings),
            width * -(-likelihood.n_predictors // 3),
        )
    elif has_moments:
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


def _by_the_series(
    of: FewDraws, likelihood: Likelihood, mean: Attempt, loadings: Callable[..., Array], rows: Rows
) -> Array:
    each = np.concatenate(loadings(of.moments.predictors.at(rows)), axis=1)
    sd = np.sqrt(np.einsum("pn,pn->n", each, each))
    return _from_tails(likelihood, mean(rows), sd, of.series.terms(each, sd), NEGLIGIBLE)


def by_the_shape(
    likelihood: Likelihood, mean: Array, sd: Array, skew: Array, excess: Array
) -> Array:
    """An `Attempt`'s answer, from the (C, n) moments of the predictors."""
    terms = np.stack([skew.ravel() / np.sqrt(6), excess.ravel() / np.sqrt(24)])
    logs = _from_tails(likelihood, mean, sd.ravel(), lambda wide: terms.take(wide, 1), 0.0)
    return np.where(excess.max(axis=0) + 3 <= MOST_KURTOSIS, logs, np.nan)


def _from_tails(
    likelihood: Likelihood, mean: Array, sd: Array, terms: Terms | None, negligible: float
) -> Array:
    """A class's probability is a difference of two tails, and each tail has one predictor."""
    tails, count = likelihood.as_tails(), len(mean)
    assert tails is not None
    # The link's exponentials take most of the time, and a third as long in single precision.
    centre = (tails.sign * mean).ravel().astype(np.float32 if count > 1 else np.float64)

    def signed(wide: Array) -> Array:
        assert terms is not None
        found = terms(wide)
        found[0] *= tails.sign
        return found

    with np.errstate(over="ignore", invalid="ignore"):
        each = link_average(tails.link, centre, sd, terms and signed, negligible)
    ends = np.zeros((3, count + 2, mean.shape[1]))
    ends[:, 1:-1], ends[:2, -1] = each.reshape(3, *mean.shape), 1.0
    gaussian, found = (ends[:2, 1:] - ends[:2, :-1]).take(tails.ranks, 1)
    accurate = (ends[2, 1:] + ends[2, :-1]).max(axis=0) <= MOST_BOUND
    # A difference of tails near 1 is lost in rounding before it is as small as that.
    accurate &= (found >= gaussian / 4 - SMALLEST * (count > 1)).all(axis=0)
    logs = np.log(np.fmax(found, SMALLEST))
    if (extreme := (found.min(axis=0) < SMALLEST) & accurate).any():
        covariance = np.eye(count)[..., None] * sd.reshape(mean.shape)[:, extreme] ** 2
        small = np.minimum(likelihood.integrated(mean[:, extreme], covariance), np.log(SMALLEST))
        logs[:, extreme] = log_normalise(
            np.where(found[:, extreme] < SMALLEST, small, logs[:, extreme])
        )
    return np.where(accurate, logs, np.nan)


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
