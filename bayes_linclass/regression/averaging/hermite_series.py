"""The average of a link over draws, from the first moments of a row's predictor.

The predictor's density is written as a normal one times a series of Hermite polynomials (Gram and
Charlier). Its skewness and kurtosis follow from sums over the draws that all rows share.
"""

from collections.abc import Callable
from math import factorial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood

# From some predictors' places to their series' coefficients of the third degree and any fourth.
Terms = Callable[[Array], Array]

# The most coefficients for which a row's third moment, and its fourth, cost less than the draws.
MOST_FOR_SKEWNESS, MOST_FOR_KURTOSIS = 64, 24
# Past this sd of its predictor, a row's probability can rest on a tail that no few moments show.
WIDEST = 3.5
# The size of the terms that are left out: this much, or more without the kurtosis, and a share of
# those that are known.
NOISE, SHARE, WITH_NONE_KNOWN = 0.03, 0.7, 0.3
# An error for which it is not worth working out any term.
NEGLIGIBLE = 5e-4

_NODES, _MASSES = hermite_e.hermegauss(24)
_MASSES = _MASSES / _MASSES.sum()
_ORTHONORMAL = hermite_e.hermevander(_NODES, 4).T / np.sqrt([[factorial(k)] for k in range(5)])
_PROJECTION, _UP_TO = _ORTHONORMAL * _MASSES, np.tri(5)[2:]


class HermiteSeries(NamedTuple):
    """Moments of whitened draws: of each coordinate with each pair, and of pair with pair.

    Either is None if it would cost too much.
    """

    third: Any
    fourth: Any

    def terms(self, loadings: Array, sd: Array) -> Terms | None:
        """For the predictors with these (P, n) loadings."""
        if self.third is None:
            return None
        return lambda wide: self._terms((loadings.take(wide, 1) / sd[wide]).astype(np.float32))

    def _terms(self, directions: Array) -> Array:
        """The series' coefficients of the third degree and, if it is known, the fourth."""
        pairs = _pairs(directions)
        terms = [np.einsum("pn,pn->n", self.third @ pairs, directions) / np.sqrt(6)]
        if self.fourth is not None:
            terms.append((np.einsum("fn,fn->n", self.fourth @ pairs, pairs) - 3) / np.sqrt(24))
        return np.array(terms)


def link_average(
    link: BinaryLikelihood, mean: Array, sd: Array, terms: Terms | None, negligible: float
) -> Array:
    """(3, n): F's average under a Gaussian, that by the series, and a bound on the latter's error.

    F is worked out in the precision of `mean`. No term is, where the bound is already `negligible`.
    """
    chances = link.cdf(mean + np.multiply(sd, _NODES[:, None], dtype=mean.dtype))
    chances = chances.astype(np.float64, copy=False)
    parts = _PROJECTION @ chances
    # What a series up to each degree leaves of the link. By Cauchy and Schwarz, that times what
    # it leaves of the density bounds the error.
    squares = _MASSES @ np.square(chances, out=chances)
    left = np.sqrt(np.abs(squares - _UP_TO @ parts**2))
    found, bound = parts[0].copy(), left[0] * WITH_NONE_KNOWN
    wide = ((bound >= negligible) & (sd <= WIDEST)).nonzero()[0]
    if terms is not None and len(wide):
        known = terms(wide)
        found[wide] += (parts[3 : 3 + len(known)].take(wide, 1) * known).sum(axis=0)
        unknown = NOISE * (3 if len(known) == 1 else 1) + SHARE * np.sqrt((known**2).sum(axis=0))
        bound[wide] = left[len(known)][wide] * unknown
    return np.array([parts[0], found, np.where(sd <= WIDEST, bound, np.inf)])


def series_of(normals: Array) -> HermiteSeries:
    """From (N, P) draws with mean zero and unit covariance."""
    size, dimension = normals.shape
    if dimension > MOST_FOR_SKEWNESS:
        return HermiteSeries(None, None)
    third, fourth = 0.0, 0.0
    for part in np.array_split(normals, size * dimension**2 // 2**21 + 1):
        # A pair of two different coordinates stands for both of its orders.
        pairs = _pairs(part.T.copy()) * (2 - np.eye(dimension))[np.tril_indices(dimension)][:, None]
        third += (pairs @ part).T / size
        fourth += pairs @ pairs.T / size if dimension <= MOST_FOR_KURTOSIS else 0.0
    return HermiteSeries(np.float32(third), np.float32(fourth) if np.ndim(fourth) else None)


def _pairs(values: Array) -> Array:
    """Of (P, n) values, in the order of a lower triangle."""
    found = np.empty((len(values) * (len(values) + 1) // 2, values.shape[1]), values.dtype)
    first = 0
    for count, own in enumerate(values, start=1):
        np.multiply(values[:count], own, out=found[first : first + count])
        first += count
    return found
