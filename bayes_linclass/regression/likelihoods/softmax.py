"""More than two classes, each against the first (Bishop 4.3.4)."""

import numpy as np

from bayes_linclass.numerics.logs import log_normalise, log_sum, own_class
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.likelihoods.base import Condensed, Likelihood
from bayes_linclass.regression.likelihoods.quadrature import lattice_predictors, log_average
from bayes_linclass.regression.protocols import RowCurvature, SoftmaxCurvature

LATTICE_POINTS = 2_048
# With this many predictors, and no contrast's variance above this, a few points that have the exact
# covariance are more accurate than all of those.
FEW_POINTS, FEW_SUFFICE, NARROW = 256, range(9, 61), 0.3
# Classes of a row that quadrature can tell apart. The others are taken together.
MOST_APART = 8
SAFE_EXPONENT = 700.0


class Softmax(Likelihood):
    link, kind = "logit", "softmax"

    def __init__(self, n_classes: int) -> None:
        self.n_predictors = self.n_sets = n_classes - 1

    def log_probabilities(self, predictor: Array) -> Array:
        return log_normalise(_with_baseline(predictor))

    def probabilities(self, predictor: Array) -> Array:
        odds = _with_baseline(predictor)
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds

    def slope(self, predictor: Array, target: Array) -> Array:
        observed = target == np.arange(1, len(predictor) + 1, dtype=target.dtype)[:, None]
        return observed - self.probabilities(predictor)[1:]

    def log_likelihood(self, predictor: Array, target: Array) -> Array:
        own = np.where(target > 0, own_class(predictor, np.maximum(target, 1) - 1), 0.0)
        top = np.maximum(predictor.max(axis=0), 0.0)
        odds = predictor - top
        return own - top - np.log(np.exp(odds, out=odds).sum(axis=0) + np.exp(-top))

    def summed(self, predictor: Array, block: Rows) -> Array:
        # Importance sampling spends its time here, and seldom needs a guard against overflow.
        if not predictor.max(initial=0.0) < SAFE_EXPONENT:
            return super().summed(predictor, block)
        rows, weights = np.flatnonzero(block.target), block.frequencies
        own = weights[rows] @ predictor[block.target[rows] - 1, :, rows]
        return own - np.log1p(np.exp(predictor, out=predictor).sum(axis=0)).dot(weights)

    def value_and_slope(self, predictor: Array, target: Array) -> tuple[Array, Array]:
        log_p = self.log_probabilities(predictor)
        observed = target == np.arange(1, len(log_p))[:, None]
        return own_class(log_p, target), observed - np.exp(log_p[1:])

    def curvature(self, predictor: Array, target: Array) -> Array:
        every = self.probabilities(predictor)
        p = every[1:]
        curvature = -p[:, None] * p
        diagonal = np.arange(len(p))
        # p (1 - p) as a sum over the rivals, which stays exact when p is all but one.
        curvature[diagonal, diagonal] = 0.0
        curvature[diagonal, diagonal] = p * every[0] - curvature.sum(axis=1)
        return curvature

    def compact_derivatives(
        self, predictor: Array, target: Array
    ) -> tuple[Array, Array, RowCurvature]:
        log_p = self.log_probabilities(predictor)
        every, observed = np.exp(log_p), target == np.arange(1, len(log_p))[:, None]
        return own_class(log_p, target), observed - every[1:], _compact(every)

    def compact_curvature(self, predictor: Array, target: Array) -> RowCurvature:
        return _compact(self.probabilities(predictor))

    def mean_curvature(self, predictors: Array, target: Array) -> Array:
        every = np.ascontiguousarray(self.probabilities(predictors).transpose(2, 0, 1))
        curvature = (every @ every.swapaxes(1, 2)).T / -predictors.shape[1]
        diagonal = np.arange(len(curvature))
        curvature[diagonal, diagonal] = 0.0
        curvature[diagonal, diagonal] = -curvature.sum(axis=1)
        return curvature[1:, 1:]

    def skew(self, predictor: Array, target: Array, covariance: Array) -> Array:
        p = self.probabilities(predictor)[1:]
        spread = np.einsum("kkn->kn", covariance) - 2 * np.einsum("kjn,jn->kn", covariance, p)
        return -p * (spread - (p * spread).sum(axis=0))

    def moderated(self, mean: Array, covariance: Array) -> Array:
        return _moderated(mean, self.contrast_variances(covariance))

    def chances_and_contrasts(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        contrasts = self.contrast_variances(covariance)
        # Single precision halves the work, which is a number for every pair of classes.
        if max(np.abs(mean).max(initial=0.0), contrasts.max(initial=0.0)) < 1e4:
            mean, contrasts = mean.astype(np.float32), contrasts.astype(np.float32)
        return np.exp(_moderated(mean, contrasts)), contrasts

    def condensed(self, mean: Array, covariance: Array, target: Array) -> Condensed | None:
        """Its own class and its likeliest uncertain rivals, each against all of the rest."""
        if self.n_predictors <= MOST_APART:
            return None
        chances, contrasts = self.chances_and_contrasts(mean, covariance)
        stakes, rows = chances * np.einsum("kjn,jn->kn", contrasts, chances), np.arange(len(target))
        stakes[target, rows] = np.inf
        apart = np.argsort(-stakes, axis=0, kind="stable")[:MOST_APART]
        scores = _with_baseline(mean)
        rest = scores.copy()
        rest[apart, rows] = -np.inf
        mixing = np.eye(len(scores))[apart.T] - np.exp(log_normalise(rest)).T[:, None]
        predictors, own = scores[apart, rows] - log_sum(rest), np.ones_like(target)
        return Condensed(Softmax(MOST_APART + 1), own, predictors, mixing[..., 1:])

    def integrated(self, mean: Array, covariance: Array) -> Array:
        narrow = np.zeros(mean.shape[1], dtype=bool)
        if self.n_predictors in FEW_SUFFICE:
            narrow = self.contrast_variances(covariance).max(axis=(0, 1)) <= NARROW
        logs = np.empty((len(mean) + 1, len(narrow)))
        for rows, points in ((narrow, FEW_POINTS), (~narrow, LATTICE_POINTS)):
            if rows.any():
                moments = mean[:, rows], covariance[..., rows]
                predictors = lattice_predictors(*moments, points, exact=points == FEW_POINTS)
                logs[:, rows] = log_average(self, predictors)
        return logs


def _with_baseline(predictor: Array) -> Array:
    return np.concatenate([np.zeros_like(predictor[:1]), predictor])


def _compact(probabilities: Array) -> SoftmaxCurvature:
    # Only a class that leads can be so near 1 that its rivals have to be added up.
    leads = probabilities > 0.5
    rivals = np.where(leads, (probabilities * ~leads).sum(axis=0), 1 - probabilities)
    return SoftmaxCurvature(probabilities[1:] * rivals[1:], probabilities[1:])


def _moderated(mean: Array, contrasts: Array) -> Array:
    """Each pairwise difference is moderated by its own variance, so no class is special."""
    mean, lead = _with_baseline(mean), contrasts * (np.pi / 8)
    lead += 1
    np.divide(mean[:, None] - mean, np.sqrt(lead, out=lead), out=lead)
    top = lead.max(axis=0)
    lead -= top
    return log_normalise(-top - np.log(np.exp(lead, out=lead).sum(axis=0)))
