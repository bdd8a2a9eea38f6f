"""The calibration slope and intercept: regressions of the labels on their own predictions."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array

STEPS, HALVINGS = 60, 40


class Coefficient(NamedTuple):
    """`variance` takes all trials as independent. `influence` is what each row adds to it."""

    estimate: float
    variance: float
    influence: Array


def calibration_intercept(log_odds: Array, events: Array, others: Array) -> Coefficient:
    """What must be added to every log odds for the expected count to be the observed one."""

    def residuals(shift: float) -> Array:
        return events * expit(-log_odds - shift) - others * expit(log_odds + shift)

    reach = np.abs(log_odds).max() + 800
    shift = brentq(lambda shift: residuals(shift).sum(), -reach, reach, xtol=1e-12, maxiter=500)
    information = (events + others) @ (expit(log_odds + shift) * expit(-log_odds - shift))
    information = max(information, 1e-100)
    return Coefficient(shift, 1 / information, residuals(shift) / information)


def calibration_slope(logs: Array, tallies: Array) -> Coefficient | None:
    """b in softmax(a + b ln p), which for two classes is a logistic regression on the log odds.

    `tallies` are the (K, n) weights of the classes. None if the predictions separate those, so that
    no finite slope is best.
    """
    logs, weights = logs - logs.mean(axis=0), tallies.sum(axis=0)
    logs = logs - logs @ weights[:, None] / weights.sum()
    unit = float(np.sqrt((logs**2).mean(axis=0) @ weights / weights.sum()))
    if unit < 1e-12:
        return None
    logs = logs / unit

    def fitted(theta: Array) -> Array:
        """The slope stands in the place of the first class's intercept, which is zero."""
        return log_normalise(theta[0] * logs + np.append(0, theta[1:])[:, None])

    theta = np.log(tallies.sum(axis=1) / tallies[0].sum())
    for _ in range(STEPS):
        chances = np.exp(now := fitted(theta))
        scores, information = _derivatives(logs, tallies, weights, chances)
        if np.linalg.eigvalsh(information)[0] < 1e-12 * weights.sum():
            return None
        covariance = np.linalg.inv(information)
        step = covariance @ scores.sum(axis=1)
        if np.abs(step).max() < 1e-8 * (1 + np.abs(theta).max()):
            variance, influence = covariance[0, 0] / unit**2, covariance[0] @ scores / unit
            return Coefficient(theta[0] / unit, variance, influence)
        least = np.vdot(now, tallies) - 1e-12 * weights.sum()
        for _ in range(HALVINGS):
            if np.vdot(fitted(theta + step), tallies) >= least:
                break
            step /= 2
        theta = theta + step
    return None


def _derivatives(
    logs: Array, tallies: Array, weights: Array, chances: Array
) -> tuple[Array, Array]:
    """Each row's score, and the information of all."""
    apart, scores = logs - (chances * logs).sum(axis=0), tallies - weights * chances
    scores[0] = (tallies * apart).sum(axis=0)
    information = np.diag(chances @ weights) - (chances * weights) @ chances.T
    information[0] = information[:, 0] = (chances * apart) @ weights
    information[0, 0] = (chances * apart**2).sum(axis=0) @ weights
    return scores, information
