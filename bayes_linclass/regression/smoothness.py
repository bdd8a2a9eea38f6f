"""How curved each smooth is, and whether the rows curve more than its knots allow."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayes_linclass.data.design import Design
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array, Rows, spread_positions
from bayes_linclass.regression.inference.smooth_evidence import observations
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Mixture, Posterior

# Residuals are summed within this many cells for each knot: first a few, then many.
CELLS_PER_KNOT = (2, 8)
# A misfit counts if chance would give it less often than this, and if it is this large in the
# predictor. So many rows are enough to show one of that size.
LEVEL, LEAST_MISFIT, MOST_ROWS = 0.001, 0.05, 100_000


class Smoothness(NamedTuple):
    """Of each smooth: a curve's effective degrees of freedom, and the typical distance between it
    and the rows. That is zero unless it is shown to be more."""

    edf: Array
    misfit: Array


def smoothness_of(
    model: Model, near: Mixture, posterior: Posterior, likelihood: Likelihood, design: Design
) -> Smoothness:
    """`near` is any Gaussian fit of the model."""
    bases, encoder, source = design.schema.smooths, design.schema.by_formula, design.source
    assert encoder is not None and source is not None
    used = _degrees_used(model, near, posterior)
    edf = [b.n_unpenalised + own / len(b.at_knots) for b, own in zip(bases, used, strict=True)]
    if design.schema.survey is not None:
        # The test of a misfit takes rows as independent, and so would find one that is not there.
        return Smoothness(np.array(edf), np.zeros(len(edf)))
    chosen = spread_positions(len(source), MOST_ROWS)
    rows = design.rows.in_memory("A smooth").take(chosen)
    scores = _scores(model, posterior.location, likelihood, rows)
    values = encoder.values(
        encoder.read(source[encoder.columns].iloc[chosen]), deepcopy(encoder.state), len(chosen)
    )
    misfits = [
        _misfit(
            basis, basis.points(values), basis.rows_by_level(encoder.formula, values), scores, d
        )
        for basis, d in zip(bases, edf, strict=True)
    ]
    return Smoothness(np.array(edf), np.array(misfits))


def too_few_knots(schema: Schema, found: Smoothness) -> list[str]:
    """A sentence for each smooth that misses the rows."""
    return [
        f"k={basis.term.k} looks too small for {name}: along it the rows depart from the fit by "
        f"about {misfit:.1g} in the linear predictor, which is more than chance explains. Refit "
        f"with k={2 * basis.term.k}. If that does not help, raise its sd=, transform a skewed "
        "column, or look for a jump or for rows that belong together."
        for basis, name, misfit in zip(
            schema.smooths, schema.smooth_names, found.misfit, strict=True
        )
        if misfit
    ]


def _degrees_used(model: Model, near: Mixture, posterior: Posterior) -> list[float]:
    """For each class: the share of each shape's variance that the rows remove, summed over the
    shapes and averaged over the smooth's sd."""
    node, found = int(near.weights.argmax()), []
    for j, _, information, _ in observations(model, near.nodes[node], near.at_nodes[node]):
        sds = np.quantile(posterior.hyper[:, j], (np.arange(100) + 0.5) / 100)
        ratios = np.outer(sds**2, information)
        found.append(float((ratios / (1 + ratios)).sum(axis=1).mean()) / model.columns.n_sets)
    return found


def _scores(model: Model, theta: Array, likelihood: Likelihood, rows: Rows) -> Array:
    """(2, sets, n): each row's slope and curvature in each set's predictor."""

    def of_block(block: Rows) -> Array:
        predictor = model.predictors.at(block).predictors(model.predictors.function(theta))
        _, slope, curvature = likelihood.derivatives(predictor, block.target)
        if likelihood.ordered:
            slope, curvature = slope.sum(axis=0)[None], curvature.sum(axis=(0, 1))[None, None]
        return block.weighted(np.array([slope, np.einsum("kkn->kn", curvature)]))

    return rows.collect(of_block, 4 * likelihood.n_predictors**2)


def _misfit(basis: SmoothBasis, points: Array, levels: list, scores: Array, edf: float) -> float:
    """A score test of giving each cell of nearby rows an effect of its own, with an sd of 1."""
    if len(basis.knots) < basis.term.k:
        # Every distinct value has a knot.
        return 0.0
    points = points if basis.term.period is None else points % 1
    for count in CELLS_PER_KNOT:
        cells = np.empty(len(points), np.intp)
        for number, own in enumerate(levels):
            cells[own] = _cells(points[own], count * basis.term.k) * len(levels) + number
        slope, information = ([np.bincount(cells, each) for each in part] for part in scores)
        shares = np.divide(information, np.add(information, 1))
        statistic = np.sum(np.square(slope) / np.add(information, 1))
        # What the fit has explained is gone from the residuals. The classes' own are correlated.
        fitted = len(shares) * len(levels) * (edf + 1) * shares[shares > 0].mean()
        mean = max(shares.sum() - fitted, shares.sum() / 2)
        scale = np.sum(shares**2) / shares.sum() * (1 + 0.5 * (len(shares) > 1))
        size = np.sqrt(max(statistic - mean, 0.0) / np.sum(shares * information))
        if chdtrc(mean / scale, statistic / scale) < LEVEL and size > LEAST_MISFIT:
            return float(size)
    return 0.0


def _cells(points: Array, count: int) -> Array:
    """About that many, between quantiles of each column."""
    each, cells = round(count ** (1 / points.shape[1])), np.zeros(len(points), np.intp)
    for column in points.T if len(points) else ():
        edges = np.quantile(column, np.arange(1, each) / each, method="lower")
        cells = cells * each + np.searchsorted(edges, column)
    return cells
