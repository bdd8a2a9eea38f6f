"""Ordered classes under the logit link at many draws, with one exponential for all cutpoints.

Between the cutpoints a and b, and with E = exp(w.x), a class's probability p has

    1 / p = (1 + exp(a - b) + exp(-b) E + exp(a) / E) / (1 - exp(a - b)).

Only E depends on the row. No term is negative, so single precision keeps a small p's digits.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayes_linclass.numerics.logs import IMPOSSIBLE
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import Likelihood

# The size of a predictor or a cutpoint up to which no term overflows, in each precision.
SINGLE_REACH, DOUBLE_REACH = 30.0, 300.0


class OrderedLogit:
    """At (C, S) cutpoints. `shared` is w.x, with the rows first and the draws last.

    A method gives None for what is out of its reach, which is left to `Cumulative`.
    """

    def __init__(self, cutpoints: Array, ranks: Array) -> None:
        self.cutpoints, self.ranks = cutpoints.astype(np.float64), ranks
        self.reach = np.abs(cutpoints).max()

    def log_likelihood(self, shared: Array, target: Array) -> Array | None:
        """In the precision of `shared`, if that will do."""
        if (odds := self._odds(shared, shared.dtype)) is None:
            return None
        with np.errstate(over="ignore"):
            terms = self._terms[:, target].astype(odds.dtype, copy=False)
            level, rising, falling = np.expand_dims(terms, tuple(range(2, shared.ndim)))
            inverse = falling / odds
            inverse += level
            inverse += np.multiply(odds, rising, out=odds)
        logs = np.negative(np.log(inverse, out=inverse), out=inverse)
        return logs if np.isfinite(logs.min()) else np.maximum(logs, IMPOSSIBLE, dtype=np.float64)

    def probabilities(self, shared: Array) -> Array | None:
        """Classes first, in single precision if that will do."""
        if (odds := self._odds(shared, np.float32)) is None:
            return None
        found = np.empty((len(self.ranks), *odds.shape), odds.dtype)
        for own, reciprocal in zip(found, self._each_class(odds), strict=True):
            np.divide(1, reciprocal, out=own)
        return found

    def reciprocals(self, shared: Array) -> Iterator[Array] | None:
        """1 / p for each class in turn, in one array, and in single precision if that will do."""
        odds = self._odds(shared, np.float32)
        return None if odds is None else self._each_class(odds)

    def _each_class(self, odds: Array) -> Iterator[Array]:
        terms = self._single_terms if odds.dtype == np.float32 else self._sorted_terms
        against, own, spare = 1 / odds, np.empty_like(odds), np.empty_like(odds)
        for rank, level, rising, falling in zip(self.ranks, *terms, strict=True):
            with np.errstate(over="ignore"):
                np.multiply(against if rank else odds, falling if rank else rising, out=own)
                if 0 < rank < len(self.cutpoints):
                    own += np.multiply(odds, rising, out=spare)
                own += level
            yield own

    def _odds(self, shared: Array, dtype: type | np.dtype) -> Array | None:
        with np.errstate(over="ignore"):
            values = shared.astype(dtype, order="C")
        reach = np.max([self.reach, values.max(initial=0.0), -values.min(initial=0.0)])
        if not reach <= DOUBLE_REACH:
            return None
        if reach > SINGLE_REACH:
            values = shared.astype(np.float64, order="C")
        return np.exp(values, out=values)

    @cached_property
    def _terms(self) -> Array:
        return _terms_of(self.cutpoints)[:, self.ranks]

    @cached_property
    def _sorted_terms(self) -> Array:
        return _terms_of(np.sort(self.cutpoints, axis=0))[:, self.ranks]

    @cached_property
    def _single_terms(self) -> Array:
        with np.errstate(over="ignore"):
            return self._sorted_terms.astype(np.float32, order="C")


def ordered_logit(likelihood: Likelihood, coefficients: Array) -> OrderedLogit | None:
    """For that likelihood alone, at (P, S) coefficients that begin with the cutpoints."""
    tails = likelihood.as_tails()
    if tails is None or not (likelihood.ordered and likelihood.link == "logit"):
        return None
    return OrderedLogit(coefficients[: likelihood.n_predictors], tails.ranks)


def _terms_of(cutpoints: Array) -> Array:
    """The (3, K, S) factors of 1, E and 1 / E. They are infinite where cutpoints cross."""
    far = np.full_like(cutpoints[:1], np.inf)
    low, high = np.concatenate([-far, cutpoints]), np.concatenate([cutpoints, far])
    share = -np.expm1(np.minimum(low - high, 0.0))
    with np.errstate(divide="ignore", over="ignore"):
        return np.stack([2 - share, np.exp(-high), np.exp(low)]) / np.abs(share)
