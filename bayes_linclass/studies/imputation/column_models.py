"""The regression of one predictor on the others, by which its gaps are filled."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_linclass.data.gaps.imputer import Imputer, Regression, regressors_of, spans_of
from bayes_linclass.data.gaps.margins import Margin, Nominal, Ranked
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
# Rounds of drawing tied values' scores: in each sweep of a chain, and for a fit that stands alone.
TIE_ROUNDS, FIRST_TIE_ROUNDS = 2, 10


class LeastSquares:
    """On regressors that are near unit scale, under a weak Gaussian prior."""

    def __init__(self, regressors: Array, weights: Array) -> None:
        self.matrix, self.weights = np.column_stack([np.ones(len(weights)), regressors]), weights
        self.weighted = self.matrix.T * weights
        gram = self.weighted @ self.matrix
        precision = factorised(gram + np.eye(len(gram)) / DEFAULT_SD**2)
        assert precision is not None
        self.precision: DensePrecision = precision

    def fitted(self, target: Array, rng: np.random.Generator | None) -> Regression:
        """With `rng` a draw from the posterior, and otherwise its centre."""
        coefficients = self.precision.solve(self.weighted @ target)
        squares = self.weights @ (target - self.matrix @ coefficients) ** 2
        degrees = max(self.weights.sum() - len(coefficients), 3.0)
        if rng is None:
            return Regression(coefficients[None], float(np.sqrt(squares / degrees)))
        sd = float(np.sqrt(squares / rng.chisquare(degrees)))
        offsets = self.precision.spread(rng.standard_normal(len(coefficients)))
        return Regression((coefficients + sd * offsets)[None], sd)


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
    """A tied value says only that its score lies in a stretch, so that is drawn (Hoff, 2007)."""
    scores, high = margin.bounds(values)
    tied = np.flatnonzero(scores < high)
    ends, own = np.array([scores[tied], high[tied]]), solver.matrix[tied]
    found = last or Regression(np.zeros((1, own.shape[1])), 1.0)
    for _ in range(TIE_ROUNDS if last else FIRST_TIE_ROUNDS):
        mean, sd = own @ found.coefficients[0], max(found.sd, 1e-6)
        low, top = ndtr((ends - mean) / sd)
        scores[tied] = (mean + sd * ndtri(low + rng.random(len(values))[tied] * (top - low))).clip(
            *ends
        )
        found = solver.fitted(scores, rng if drawn else None)
    return found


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
    return Regression(near_the_mode(objective, start, rng).reshape(width, -1), 1.0)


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
        found.append(Regression(padded, each.sd))
    return Imputer(tuple(margins), tuple(found))
