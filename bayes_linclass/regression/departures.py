"""Ordered classes with one column's slopes free to differ between cutpoints, and a score test."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from bayes_linclass._progress import progress_bar
from bayes_linclass.data.design import Design
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD
from bayes_linclass.regression.inference.newton import improves
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.problem import Problem
from bayes_linclass.regression.protocols import Linear

LEVEL = 0.05
MOST_REFITS, MOST_STEPS, SMALL_GAIN = 10, 20, 1e-3


class Fitted(NamedTuple):
    """With or without groups. `solver` inverts the precision under rows' (C, C, n) curvatures."""

    likelihood: Likelihood
    rows: Rows
    mode: Array
    predictors: Callable[[Array], Array]
    gradient: Callable[[Array], Array]
    log_prior: Callable[[Array], tuple[float, Array]]
    solver: Callable[[Array], Linear]
    # From theta to the slopes of the standardised columns.
    slopes: Linear

    @property
    def apart(self) -> Array:
        """(C, C - 1) orthonormal ways in which a column's slopes can depart from their mean."""
        return null_space(np.ones((1, self.likelihood.n_predictors)))


class Freed(NamedTuple):
    """What the rows say of one column's departures, with theta free to follow by -`response`.

    The information is in eigenvalues and axes. Values below `least` are rounding.
    """

    score: Array
    values: Array
    axes: Array
    least: float
    response: Array

    @property
    def covariance(self) -> Array:
        """The default prior keeps a departure finite where the rows say nothing of it."""
        return self.axes / (np.maximum(self.values, 0.0) + DEFAULT_SD**-2) @ self.axes.T

    @property
    def p_value(self) -> float:
        seen = self.values > self.least
        statistic = np.sum((self.score @ self.axes[:, seen]) ** 2 / self.values[seen])
        return float(chdtrc(seen.sum(), statistic)) if seen.any() else 1.0


def _fitted(problem: Problem, scales: Array | None, design: Design) -> Fitted:
    """With groups, at their likeliest sds."""
    model, rows = problem.model, design.rows.in_memory("proportional_odds()")
    h = problem.guide.rough.centre.h[: model.layout.n_variation] if model.groups else np.empty(0)
    if scales is not None:
        problem = problem.but(model=replace(model, base=model.base.widened(scales), scaled=()))
    objective, count = problem.conditional.at(h), model.columns.size
    block, prior = model.predictors.at(rows.alone()), objective.prior
    return Fitted(
        problem.conditional.likelihood,
        rows,
        problem.conditional.by_laplace(h).state if model.terms else problem.mode.location,
        lambda theta: block.predictors(model.predictors.function(theta)),
        block.gradient,
        lambda theta: (float(prior.log_kernel(theta)), prior.gradient(theta)),
        lambda bend: objective.factorise(block.curvature(bend) + prior.curvature).solve,
        lambda theta: (
            model.columns.to_raw(theta[..., -count:])[..., model.columns.n_fixed :]
            * design.standardiser.scale
        ),
    )


def each_slope_freed(
    problem: Problem, scales: Array | None, design: Design
) -> tuple[Array, Array, Array]:
    """For each column, how far its slopes depart from the shared one, after a zero for that one
    itself; what they add to its variance; and the p-value. `scales` fix any scaled terms."""
    model, order = _fitted(problem, scales, design), design.schema.order
    columns = design.standardiser.dense(model.rows).T[1 : 1 + design.schema.n_plain]
    predictor, apart = model.predictors(model.mode), model.apart
    slope = model.likelihood.slope(predictor, model.rows.target)
    bend = _information(model.likelihood, predictor, order)
    solve, p_values = model.solver(bend), np.empty(len(columns))
    departures, variances = np.zeros((2, len(columns), len(order)))

    def record(j: int, freed: Freed, moved: Array, free: Array) -> None:
        loadings = apart - model.slopes(freed.response)[:, j]
        departures[j, 1:] = model.slopes(moved)[j] + apart @ free
        variances[j, 1:] = np.sum(loadings @ freed.covariance * loadings, axis=1)

    with progress_bar("Freeing each slope", "slopes", len(columns)) as progress:
        for j, column in enumerate(columns):
            freed = _freed(model, column, slope, bend, solve)
            free, p_values[j] = freed.covariance @ freed.score, freed.p_value
            record(j, freed, -free @ freed.response, free)
            progress.update()
    # One step is enough for a small departure, but can miss a third of a large one.
    for j in np.argsort(p_values)[: min(MOST_REFITS, np.sum(p_values < LEVEL))]:
        record(j, *_refitted(model, columns[j]))
    return departures, variances, p_values


def _information(likelihood: Likelihood, predictor: Array, order: tuple[int, ...]) -> Array:
    bend = np.zeros((len(predictor), *predictor.shape))
    for rank, code in enumerate(order):
        value, slope = likelihood.value_and_slope(predictor, np.full(predictor.shape[1], code))
        own = slice(max(rank - 1, 0), rank + 1)
        scaled = np.exp(value / 2) * slope[own]
        bend[own, own] += scaled[:, None] * scaled
    return bend


def _freed(model: Fitted, column: Array, slope: Array, bend: Array, solve: Linear) -> Freed:
    apart, weighted = model.apart, model.rows.weighted(column)
    moved = np.einsum("kjn,jd->dkn", bend, apart) * column
    coupling = np.array([model.gradient(each) for each in moved])
    response = np.array([solve(each) for each in coupling])
    whole = moved @ weighted @ apart
    values, axes = np.linalg.eigh(whole - coupling @ response.T)
    return Freed(apart.T @ (slope @ weighted), values, axes, 1e-9 * np.trace(whole), response)


def _refitted(model: Fitted, column: Array) -> tuple[Freed, Array, Array]:
    """Newton's method with this column's slopes free: how far theta moves, and the departures."""
    likelihood, rows, apart = model.likelihood, model.rows, model.apart

    def at(theta: Array, free: Array) -> tuple[float, Array]:
        predictor = model.predictors(theta) + np.outer(apart @ free, column)
        value = rows.weighted(likelihood.log_likelihood(predictor, rows.target)).sum()
        return value + model.log_prior(theta)[0] - free @ free / (2 * DEFAULT_SD**2), predictor

    theta, free = model.mode, np.zeros(apart.shape[1])
    value, predictor = at(theta, free)
    for _ in range(MOST_STEPS):
        slope, bend = likelihood.derivatives(predictor, rows.target)[1:]
        solve, gradient = model.solver(bend), model.gradient(slope) + model.log_prior(theta)[1]
        freed, alone = _freed(model, column, slope, bend, solve), solve(gradient)
        score = freed.score - free / DEFAULT_SD**2 - freed.response @ gradient
        step = freed.covariance @ score
        gain = gradient @ alone + score @ step
        if gain < SMALL_GAIN:
            break
        for length in 0.5 ** np.arange(MOST_STEPS):
            trial = theta + length * (alone - step @ freed.response), free + length * step
            if improves((there := at(*trial))[0], value, length * gain):
                (theta, free), (value, predictor) = trial, there
                break
    return freed, theta - model.mode, free
