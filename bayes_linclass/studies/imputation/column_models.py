"""The regression of one predictor on the others, by which its gaps are filled."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_linclass.data.gaps.imputer import Imputer, regressors_of, spans_of
from bayes_linclass.data.gaps.margins import Margin, Nominal, Ranked, Regression
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.dense import DensePrecision, factorised
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD, default_prior
from bayes_linclass.regression.inference.newton import newton
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.likelihoods import likelihood_for

# A mode need only be found to well within the spread of a draw around it.
TOLERANCE, MOST_STEPS = 0.02, 100
# Of a score's regression: in each sweep of a chain, and for a fit that stands alone.
ROUNDS, FIRST_ROUNDS = 1, 12


class LeastSquares:
    """On regressors that are near unit scale, under a weak Gaussian prior."""

    def __init__(self, regressors: Array, weights: Array) -> None:
        self.matrix, self.weights = np.column_stack([np.ones(len(weights)), regressors]), weights
        self.weighted = self.matrix.T * weights
        gram = self.weighted @ self.matrix
        precision = factorised(gram + np.eye(len(gram)) / DEFAULT_SD**2)
        assert precision is not None
        self.precision: DensePrecision = precision

    def fitted(self, target: Array, rng: np.random.Generator | None) -> tuple[Array, float]:
        """The coefficients and the sd: with `rng` a draw of them, and otherwise their centre."""
        coefficients = self.precision.solve(self.weighted @ target)
        squares = self.weights @ (target - self.matrix @ coefficients) ** 2
        degrees = max(self.weights.sum() - len(coefficients), 3.0)
        if rng is None:
            return coefficients, float(np.sqrt(squares / degrees))
        sd = float(np.sqrt(squares / rng.chisquare(degrees)))
        return coefficients + sd * self.precision.spread(rng.standard_normal(len(coefficients))), sd


def regression_of(
    margin: Margin,
    values: Array,
    regressors: Array,
    weights: Array,
    rng: np.random.Generator,
    last: Regression | None = None,
    drawn: bool = True,
) -> Regression:
    """A draw from its posterior, or the centre. `last` is one for much the same rows."""
    if isinstance(margin, Nominal):
        return _of_categories(margin, values, regressors, weights, rng if drawn else None, last)
    return _of_scores(margin, values, LeastSquares(regressors, weights), rng, last, drawn)


def _of_scores(
    margin: Ranked,
    values: Array,
    solver: LeastSquares,
    rng: np.random.Generator,
    last: Regression | None,
    drawn: bool,
) -> Regression:
    """Some rising function of the column is taken to be linear in the others, with normal errors.

    In turn: the function is set so that the column has the distribution that the regression
    implies; tied values, which only bound their scores, have those drawn; and it is fitted again.
    """
    in_order, size = np.sort(values), len(values)
    coefficients, sd = (
        (last.coefficients[0], last.sd) if last else (np.zeros(solver.matrix.shape[1]), 1.0)
    )
    for _ in range(ROUNDS if last else FIRST_ROUNDS):
        mean, sd = solver.matrix @ coefficients, max(sd, 1e-3)
        implied = np.sort(mean + sd * rng.standard_normal(size))
        centre, unit = implied.mean(), implied.std() or 1.0
        at_knots = margin.scores_matching(in_order, (implied - centre) / unit)
        scores, high = margin.bounds(values, at_knots)
        tied = np.flatnonzero(scores < high)
        ends, mean, sd = (
            np.array([scores[tied], high[tied]]),
            (mean[tied] - centre) / unit,
            sd / unit,
        )
        low, top = ndtr((ends - mean) / sd)
        normals = ndtri(low + rng.random(size)[tied] * (top - low)).clip(-8, 8)
        scores[tied] = (mean + sd * normals).clip(*ends)
        coefficients, sd = solver.fitted(scores, rng if drawn else None)
    return Regression(coefficients[None], sd, at_knots)


def _of_categories(
    margin: Nominal,
    values: Array,
    regressors: Array,
    weights: Array,
    rng: np.random.Generator | None,
    last: Regression | None,
) -> Regression:
    size, width = regressors.shape[1], margin.width
    columns = Columns(Standardiser(np.zeros(size), np.ones(size), True), width)
    rows = Rows(regressors, np.searchsorted(margin.values, values).clip(max=width), weights)
    likelihood = likelihood_for("logit", range(width + 1), False)
    objective = Objective(rows, columns, likelihood, default_prior(size + 1, width))
    start = np.zeros(columns.size) if last is None else last.coefficients.ravel()
    return Regression(near_the_mode(objective, start, rng).reshape(width, -1), 1.0, np.empty(0))


def near_the_mode(objective: Objective, start: Array, rng: np.random.Generator | None) -> Array:
    """The mode, or with `rng` a draw from Laplace's Gaussian around it."""
    found = newton(objective, start, MOST_STEPS, TOLERANCE)
    if rng is None or found.precision is None:
        return found.point
    offsets = found.precision.spread(rng.standard_normal((1, len(start))))
    return objective.predictors.admissible(found.point + offsets)[0]


def imputer_of(margins: list[Margin], values: Array, weights: Array) -> Imputer:
    """From complete coded rows."""
    regressors, rng, found = regressors_of(margins, values), np.random.default_rng(0), []
    for margin, span, own in zip(margins, spans_of(margins), values.T, strict=True):
        others = np.delete(regressors, span, axis=1)
        each = regression_of(margin, own, others, weights, rng, drawn=False)
        padded = np.insert(each.coefficients, [1 + span.start] * margin.width, 0.0, axis=1)
        found.append(replace(each, coefficients=padded))
    return Imputer(tuple(margins), tuple(found))
