"""From the posterior of weighted rows to one with the spread that their design implies.

Everything is in the coordinates in which that posterior's covariance is the identity.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import chdtri, polygamma, softmax

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.survey import Clusters
from bayes_linclass.numerics.rows import BLOCK_CELLS, Array, Rows
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.posterior import HYPER_DRAWS, Mixture, Posterior, sample_of

DRAWS = 16_000
# From here on, a Gaussian with the sd of Student's t has its 95% interval to within 0.2%.
MANY_DEGREES = 100
# A cluster with this leverage in some direction has been fitted so closely that it shows no noise.
HIGH_LEVERAGE = 0.75
# Likewise where the squared scores are this share of what is expected, as in a level with no event.
SILENT = 0.1


def under_the_design(fit: RegressionFit, design: Design) -> Posterior:
    """Williams and Savitsky (2021), with Student's t for the design's degrees of freedom."""
    clusters, model = design.clusters, fit.model
    assert clusters is not None
    if fit.is_gaussian:
        gaussian, drawn = fit.posterior.gaussians.nodes[0], None
    else:
        drawn = fit.posterior.representatives(DRAWS, fit.seed)
        gaussian = sample_of(model, drawn[0], drawn[1], drawn[0]).moments
    root = _square_root(_covariance(fit, gaussian, design, clusters))
    factor = gaussian.precision.spread(root).T
    degrees = clusters.degrees
    # With more classes, a Gaussian as wide as the tail's would put cutpoints out of order.
    if drawn is None and (degrees >= MANY_DEGREES or fit.likelihood.n_predictors == 1):
        return _student_t(fit, replace(gaussian, precision=DensePrecision(factor)), degrees)
    theta, hyper = drawn or fit.posterior.representatives(DRAWS, fit.seed)
    order = np.resize(np.arange(len(theta)), max(len(theta), DRAWS))
    scales = np.sqrt(degrees / chdtri(degrees, (np.arange(len(order)) + 0.5) / len(order)))
    offsets = gaussian.precision.whiten(theta - gaussian.location) @ factor.T
    offsets = offsets[order] * np.random.default_rng(fit.seed).permutation(scales)[:, None]
    theta = model.columns.admissible(gaussian.location + offsets)
    return sample_of(model, theta, hyper[order], theta)


def _covariance(
    fit: RegressionFit, gaussian: GaussianPosterior, design: Design, clusters: Clusters
) -> Array:
    """The design's variance of the total score, plus the part of the precision that is prior."""
    rows, size = design.rows.in_memory("A survey design"), len(gaussian.location)
    cure = "Use fewer columns."
    _limits.require(len(clusters.strata) * size, _limits.CELLS, "clusters times coefficients", cure)
    scores, identity = RowScores(gaussian, fit.likelihood), np.eye(size)
    totals, leverages = np.zeros((len(clusters.strata), size)), np.zeros(len(clusters.strata))
    information, squares = np.zeros((2, size, size))
    # In the order of the clusters, so that each block adds to a short run of them.
    order = np.argsort(clusters.of_rows, kind="stable")
    for part in np.array_split(order, min(scores.cells(len(order)) // BLOCK_CELLS + 1, len(order))):
        block, own = rows.take(part), clusters.of_rows[part]
        loadings, slopes, bent = scores.of(block)
        each = np.einsum("ncp,nc->np", loadings, slopes)
        run, summing = slice(own[0], own[-1] + 1), _summing(own - own[0])
        totals[run] += summing @ each
        leverages[run] += summing @ np.einsum("ncp,ncp->n", loadings, bent)
        information += loadings.reshape(-1, size).T @ bent.reshape(-1, size)
        squares += each.T @ (each / np.maximum(block.frequencies, 1e-300)[:, None])
    dominant = [
        _dominated(scores, rows.take(np.flatnonzero(clusters.of_rows == cluster)))
        for cluster in np.flatnonzero(leverages > HIGH_LEVERAGE)
    ]
    _point_out(fit, gaussian, alone := np.vstack([identity[:0], *dominant]))
    # Where the scores can show no noise, the rows count as independent ones of unequal weight.
    unseen, weights = np.vstack([alone, _silent(information, squares)]), _table_weights(rows)
    floor = unseen.T @ unseen * (weights @ weights / weights.sum())
    return _between(totals, clusters) + floor + _square(_square_root(identity - information))


class RowScores:
    """What each row contributes near a Gaussian's centre."""

    def __init__(self, gaussian: GaussianPosterior, likelihood: Likelihood) -> None:
        self.columns, self.likelihood = gaussian.predictors, likelihood
        self.centre = self.columns.function(gaussian.location)
        self.loadings = gaussian.precision.row_loadings(self.columns)

    def cells(self, n_rows: int) -> int:
        return n_rows * self.columns.size * self.likelihood.n_predictors

    def of(self, rows: Rows) -> tuple[Array, Array, Array]:
        """The predictors' (n, C, P) loadings; the weighted (n, C) slopes of the log likelihood in
        them; and its weighted curvature times the loadings."""
        block = self.columns.at(rows)
        _, slopes, bend = self.likelihood.derivatives(block.predictors(self.centre), rows.target)
        loadings = self.loadings(block).transpose(2, 0, 1)
        return (
            loadings,
            rows.weighted(slopes).T,
            np.einsum("kcn,ncp->nkp", rows.weighted(bend), loadings),
        )


def _between(totals: Array, clusters: Clusters) -> Array:
    """A stratum's lone cluster is set against zero, the mean of all."""
    sizes = clusters.sizes[: clusters.strata.max() + 1]
    factors = np.sqrt(sizes / np.maximum(sizes - 1, 1))
    means = _summing(clusters.strata) @ totals * ((sizes > 1) / np.maximum(sizes, 1))[:, None]
    absent = sizes - np.bincount(clusters.strata)
    present = (totals - means[clusters.strata]) * factors[clusters.strata, None]
    empty = means * (factors * np.sqrt(absent))[:, None]
    return present.T @ present + empty.T @ empty


def _dominated(scores: RowScores, rows: Rows) -> Array:
    """A root of the variance that one cluster's own score cannot show."""
    loadings, _, bent = (each.reshape(-1, each.shape[-1]) for each in scores.of(rows))
    leverages, directions = np.linalg.eigh(loadings.T @ bent)
    return (directions * np.minimum(leverages, 1.0)).T[leverages > HIGH_LEVERAGE]


def _silent(information: Array, squares: Array) -> Array:
    """The same for directions in which no row has a residual to speak of."""
    values, axes = np.linalg.eigh(information)
    axes, roots = axes[:, values > 1e-6], np.sqrt(values[values > 1e-6])
    shares, directions = np.linalg.eigh((axes / roots).T @ squares @ (axes / roots))
    return (axes * roots @ directions).T[shares < SILENT]


def _point_out(fit: RegressionFit, gaussian: GaussianPosterior, alone: Array) -> None:
    assert fit.schema.survey is not None
    if not (len(alone) and fit.schema.survey.n_clusters):
        return
    shares = np.linalg.norm(gaussian.raw.spread(alone), axis=0) / gaussian.sd
    names, shares = np.array(fit.schema.plain_coefficient_names), shares[fit.model.plain_places]
    if (shares > 0.5).any():
        warn(
            f"Too few clusters for {listing(names[shares > 0.5].tolist())}: such a coefficient "
            "rests on a single cluster, so nothing shows how it would differ in another. Its "
            "interval takes that cluster's rows as independent, and may be too narrow. Merge "
            "levels, or leave the term out.",
            DataWarning,
        )


def _student_t(fit: RegressionFit, gaussian: GaussianPosterior, degrees: int) -> Mixture:
    """As Gaussians whose precisions are even steps in the logarithm of a chi-squared."""
    logs = np.log([1 - 2 / degrees])
    if degrees < MANY_DEGREES:
        # The first end is set by the variance, whose tail is longer.
        ends = np.log([chdtri(degrees - 2, 1 - 1e-3), chdtri(degrees, 1e-5)]) - np.log(degrees)
        step = min(np.sqrt(polygamma(1, degrees / 2)), 0.8)
        logs = np.linspace(ends[0], ends[1], int(np.ptp(ends) / step) + 2)
    weights = softmax(degrees / 2 * (logs - np.exp(logs)))
    factor = gaussian.precision.stored
    nodes = [replace(gaussian, precision=DensePrecision(factor * s)) for s in np.exp(-logs / 2)]
    count = HYPER_DRAWS if len(nodes) > 1 else 1
    owners = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + 0.5) / count)
    none = np.empty((len(nodes), 0)), np.empty((count, 0))
    return Mixture(fit.model.layout, weights, nodes, *none, owners)


def _table_weights(rows: Rows) -> Array:
    return rows.as_in_the_table().frequencies


def _summing(codes: Array) -> sparse.csc_array:
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _square_root(matrix: Array) -> Array:
    """The symmetric one, which moves a draw least. What is negative counts as nothing."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(np.maximum(values, 1e-12)) @ axes.T


def _square(root: Array) -> Array:
    return root @ root
