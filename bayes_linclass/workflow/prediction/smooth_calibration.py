"""A calibration curve without bins: a logistic regression on a spline of the predicted log odds."""

import numpy as np
from scipy.special import expit, logit

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.splines import NaturalCubic
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.gaussian import default_prior
from bayes_linclass.regression.inference.newton import newton
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.likelihoods.logit import Logit
from bayes_linclass.workflow.prediction.performance import Sampling

# Harrell's quantiles for the knots. With few rows of the rarer side there are only three.
KNOTS, FEW_KNOTS, FEW_EVENTS = (0.05, 0.35, 0.65, 0.95), (0.1, 0.5, 0.9), 50
POINTS, SHOWN, LARGEST_LOG_ODDS = 50, (0.01, 0.99), 15.0
# Times the default prior's sd, for the curve's departure from the diagonal. It keeps it finite.
LOOSENESS = 4.0


def smooth_curve(sampling: Sampling, k: int, chances: Array) -> dict[str, Array]:
    """For class k, whose probabilities these are."""
    scores, odds = sampling.scores, logit(chances).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
    events, others = scores.sides(k)
    marks = FEW_KNOTS if min(events.sum(), others.sum()) < FEW_EVENTS else KNOTS
    low, high, *inner = np.quantile(
        odds, (*SHOWN, *marks), weights=scores.trials, method="inverted_cdf"
    )
    knots = np.unique(np.round(inner, 3))[:, None]

    def basis(points: Array) -> Array:
        if len(knots) == 1:
            return np.ones((len(points), 1))
        return NaturalCubic().through(knots, np.eye(len(knots)))(points[:, None])

    size, columns = len(knots), basis(odds)
    both = Rows(
        np.vstack([columns] * 2),
        np.repeat([1, 0], len(odds)),
        np.append(events, others),
        np.tile(odds, 2),
    )
    predictors = Columns(Standardiser(np.zeros(size), np.ones(size), False), 1)
    prior = default_prior(size, 1).widened(LOOSENESS)
    rows = both.take(np.flatnonzero(both.frequencies))
    found = newton(Objective(rows, predictors, Logit(), prior), np.zeros(size), 200)
    covariance = found.precision.covariance
    predicted = np.unique(np.linspace(expit(low), expit(high), POINTS))
    at = basis(logit(predicted))
    variances = np.einsum("pj,pj->p", at @ covariance, at)
    if not scores.are_of_single_rows:
        moves = (
            columns
            @ covariance
            * (events - scores.trials * expit(odds + columns @ found.point))[:, None]
        )
        variances = np.maximum(variances, [scores.variance(moves @ point) for point in at])
    centre, margins = (
        logit(predicted) + at @ found.point,
        np.array(list(map(sampling.margin, variances))),
    )
    ends = {"lower": expit(centre - margins), "upper": expit(centre + margins)}
    return {"predicted": predicted, "observed": expit(centre), **ends}
