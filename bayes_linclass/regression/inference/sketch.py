"""The variances of many rows' predictors from a few random directions, and what that misses."""

from collections.abc import Callable

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior, Moments
from bayes_linclass.regression.inference.objective import Objective

# A screening pass takes variances from this many random directions. It works a row's out exactly
# if it is some times the usual one, within these bounds: a rare level shows there.
PROBES, UNUSUAL, SKETCHED, CHECKED_EVERY = 15, 2.5, (0.01, 0.04), 61
# The most rows on which a sketch's own error is measured, and the standard errors allowed for.
MOST_CHECKED, STANDARD_ERRORS = 2_000, 4


def sketched(laplace: GaussianPosterior, source: RowSource) -> Callable[[Rows], Moments]:
    """Unbiased moments from a few random directions, made exact in rows where they are large."""
    probed, exact = _probed(laplace), laplace.predictor_moments(source)
    width = laplace.width(source.is_sparse)

    def moments(block: Rows) -> tuple[Array, Array]:
        mean, covariance, usual = probed(block)
        chosen = np.flatnonzero(~usual | (np.arange(len(usual)) % CHECKED_EVERY == 0))
        found = block.take(chosen).collect(lambda part: exact(part)[1], width)
        covariance *= _shortfall(found, covariance[..., chosen], usual[chosen])
        covariance[..., chosen] = found
        return mean, covariance

    return moments


def sketch_error(objective: Objective, laplace: GaussianPosterior) -> float:
    """How far the sketch may put the estimated error of any mean from the exact one, in sd.

    It is measured on no more rows than the sketch is scaled by, so it covers that noise too.
    """
    source, predictors = objective.rows, laplace.predictors
    rows = source.subsample(min(source.n_rows // CHECKED_EVERY, MOST_CHECKED))
    mean, covariance, usual = _probed(laplace)(rows)
    moments = laplace.predictor_moments(rows)
    exact = rows.collect(lambda block: moments(block)[1], laplace.width(rows.is_sparse))
    missed = (exact - covariance * _shortfall(exact, covariance, usual)) * usual
    pull = rows.weighted(objective.likelihood.skew(mean, rows.target, missed)) / 2
    # How far a unit of pull on a row's predictor moves each raw coefficient.
    response = predictors.function((predictors.to_raw(laplace.precision.covariance) / laplace.sd).T)

    def terms(block: Rows) -> tuple[Array, Array]:
        unit = predictors.at(block).predictors(response, offset=False)
        moves = np.einsum("kpn,kn->pn", unit, pull[:, block.span])
        return moves.sum(axis=1), np.square(moves).sum(axis=1)

    total, squares = rows.sum(terms, len(mean) * len(laplace.sd))
    return float(np.max(np.abs(total) + STANDARD_ERRORS * np.sqrt(squares)))


def _probed(laplace: GaussianPosterior) -> Callable[[Rows], tuple[Array, Array, Array]]:
    """The exact means, the sketched covariances, and the rows in which those are small."""
    probes = np.random.default_rng(0).standard_normal((len(laplace.location), PROBES))
    few, predictors = laplace.precision.spread(probes.T) / np.sqrt(PROBES), laplace.predictors
    # With the mean they make one product, of a width at which BLAS is fast.
    function = predictors.function(np.vstack([laplace.location, few]))

    def moments(block: Rows) -> tuple[Array, Array, Array]:
        values = predictors.at(block).predictors(function, offset=False)
        mean = values[:, 0] if block.offset is None else values[:, 0] + block.offset
        covariance = np.einsum("kpn,jpn->kjn", values[:, 1:], values[:, 1:])
        variance = np.einsum("kkn->kn", covariance).max(axis=0)
        return mean, covariance, variance <= np.clip(UNUSUAL * variance.mean(), *SKETCHED)

    return moments


def _shortfall(exact: Array, sketch: Array, usual: Array) -> float:
    """The sketches that are kept are the low ones. A few exact rows show by what factor."""
    true, found = (np.einsum("kkn,n->", each, usual) for each in (exact, sketch))
    return float(true / found) if found > 0 else 1.0
