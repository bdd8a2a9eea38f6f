"""Whether ordered classes share their slopes at every cutpoint, as their model assumes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import chdtrc

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import spelled
from bayes_linclass._progress import progress_bar
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.inference.newton import improves
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.protocols import Linear
from bayes_linclass.report.cards import Card, Displayed

LEVEL = 0.05
# Below this many rows in a class, the chi-squared distribution is a rough guide.
FEW_ROWS = 10
MOST_REFITS, MOST_STEPS, SMALL_GAIN = 10, 20, 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class ProportionalOdds(Displayed):
    """The result of `proportional_odds()`.

    Attributes
    ----------
    table : a row per slope: the `shared` one, about what it would be at each cutpoint if it alone
        were free to differ, and the `p_value` of a score test that it does not.
    sd : how uncertain each of those slopes is.
    differing : the slopes that are shown to differ, at 5% for all of the tests together.
    """

    table: pd.DataFrame
    sd: pd.DataFrame
    differing: list[str]
    _lines: list[str]
    _notes: list[str]

    def _card(self) -> Card:
        return Card("Proportional odds", self._lines, self.table, self._notes)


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


def obstacle(fit: RegressionFit) -> str | None:
    """Why the check does not apply, if it does not."""
    schema = fit.schema
    if len(schema.order) < 3:
        return "needs three or more ordered classes. Fit the model with order=."
    if fit.is_wide:
        return (
            "needs more rows than columns. Check a model with fewer columns, or set this one "
            "against the unordered one with blc.compare."
        )
    return None if schema.encoder.names else "needs a slope to check, and the model has none."


def proportional_odds(fit: RegressionFit, design: Design) -> ProportionalOdds:
    if reason := obstacle(fit):
        raise ValueError(f"proportional_odds() {reason}")
    schema, rows = fit.schema, design.rows.in_memory("proportional_odds()")
    count, standardiser = len(schema.order) - 1, design.standardiser
    cells = rows.n_rows * max(count**2, standardiser.size)
    _limits.require(cells, _limits.CELLS, "cells", "Check a fit to a sample of the rows.")
    model, names = _model(fit, design, rows), schema.coefficient_names[count:]
    departures, variances, p_values = _each_freed(
        model, standardiser.dense(rows).T[1:], schema.order
    )
    mean, sd = (each[count:, None] for each in (fit.posterior.mean, fit.posterior.sd))
    scale = standardiser.scale[:, None]
    *columns, last = unique_names(["shared", *schema.coefficient_names[:count], "p_value"])
    table = pd.DataFrame(mean + departures / scale, names, columns)
    sds = pd.DataFrame(np.sqrt(sd**2 + variances / scale**2), names, columns)
    table[last] = p_values
    differing = _by_holm(table[last])
    counts = np.bincount(rows.target, rows.frequencies)
    notes = [*_cautions(fit, counts), schema.describe_classes(), schema.describe_rows()]
    return ProportionalOdds(table, sds, differing, _finding(table, differing), notes)


def _model(fit: RegressionFit, design: Design, rows: Rows) -> Fitted:
    """With groups, at their likeliest sds. Under a shrinkage prior, at its median scales."""
    model, problem = fit.model, fit.problem(design)
    h = problem.guide.nested.centre.h[: model.layout.n_variation] if model.groups else np.empty(0)
    if model.scaled:
        scales = np.median(model.scales(fit.representatives()), axis=0)
        problem = problem.but(model=replace(model, base=model.base.widened(scales), scaled=()))
    objective, count = problem.conditional.at(h), model.columns.size
    block, prior = model.predictors.at(rows.alone()), objective.prior
    return Fitted(
        fit.likelihood,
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


def _each_freed(
    model: Fitted, columns: Array, order: tuple[int, ...]
) -> tuple[Array, Array, Array]:
    """For each column, how far its slopes depart from the shared one, after a zero for that one
    itself; what they add to its variance; and the p-value."""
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


def _by_holm(p_values: pd.Series) -> list[str]:
    rising = p_values.sort_values(kind="stable")
    passed = np.logical_and.accumulate(rising.to_numpy() * np.arange(len(rising), 0, -1) <= LEVEL)
    return list(rising.index[passed])


def _finding(table: pd.DataFrame, differing: list[str]) -> list[str]:
    assumed = "The model gives each column one slope, shared by all of the cutpoints."
    if not differing:
        shown = "No slope is shown to differ between them, which does not show that none does."
        return [f"{assumed} {shown}"]
    first = table.loc[differing[0]].iloc[1:-1]
    low, high = (f"{first[at]:.3g} at {at}" for at in (first.idxmin(), first.idxmax()))
    whose = "Its slope" if len(differing) == 1 else "The slope of the first"
    compare = spelled("set this model against the unordered one with blc.compare", "omit --order")
    return [
        f"{assumed} The rows speak against that for {listing(differing)}. {whose} runs from about "
        f"{low} to {high}.",
        "With many rows even a slight difference shows. If this one matters, look for a missing "
        f"term, or {compare}.",
    ]


def _cautions(fit: RegressionFit, counts: Array) -> list[str]:
    notes = ["Each line frees one slope. A small p-value, from a score test, says that it differs."]
    if (tests := len(fit.schema.encoder.names)) > 1:
        notes.append(
            f"With {tests:,} tests, none counts unless the least is below {LEVEL / tests:.3g} "
            f"(Holm's rule, at {LEVEL:.0%})."
        )
    if few := [fit.schema.classes[k] for k in fit.schema.order if counts[k] < FEW_ROWS]:
        which = "the class" if len(few) == 1 else "each of the classes"
        notes.append(f"The test is rough: under {FEW_ROWS} rows are of {which} {listing(few)}.")
    return notes
