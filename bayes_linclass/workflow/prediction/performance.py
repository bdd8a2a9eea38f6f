"""How well left-out rows are predicted, with confidence intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.discrimination import Ranking
from bayes_linclass.workflow.prediction.loo import NOISE, LeaveOneOut
from bayes_linclass.workflow.prediction.recalibration import (
    Coefficient,
    calibration_intercept,
    calibration_slope,
)
from bayes_linclass.workflow.prediction.scores import Scores, log_odds

Interval = tuple[float, float, float]
NO_SLOPE = (
    "There is no calibration slope, and it is given as NaN: the left-out probabilities separate "
    "the classes perfectly, or the model gives every row the same probability."
)
TITLES = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
ALIGNED = (
    "Probabilities from different refits are not on one scale, which would make the AUC too low. "
    "So each pair of rows is ranked by the fit that has seen neither."
)


@dataclass(frozen=True, eq=False)
class Sampling:
    """The units that were left out are the ones that a new sample would draw anew."""

    scores: Scores
    tail: float

    def margin(self, variance: float) -> float:
        by_row, degrees = self.scores.are_of_single_rows, max(self.scores.copies.sum() - 1, 1)
        multiple = ndtri(self.tail) if by_row else stdtrit(degrees, self.tail)
        return float(-multiple * np.sqrt(variance))

    def of_losses(self, losses: Array, gradient: Array) -> Interval:
        """Worked out on the log scale, because a few rows can make up most of a loss."""
        scores, total = self.scores, float(losses.sum())
        mean = total / scores.trials.sum()
        variance = scores.variance(losses - mean * scores.trials) + scores.covariance(gradient)
        factor = np.exp(min(self.margin(variance) / total, 700)) if total > 0 else 1.0
        return mean, mean / factor, mean * factor

    def of_areas(self, classes: list[int], inflation: float) -> Interval:
        """Of their mean, worked out on the log odds scale."""
        rankings = [self.scores.rankings[k] for k in classes]
        area = float(np.mean([each.area for each in rankings]))
        if min(area, 1 - area) < 1e-12:
            # Every pair agrees, so their spread says nothing. Disjoint pairs are independent.
            sides = (side.sum() for each in rankings for side in (each.events, each.others))
            bound = self.tail ** (1 / min(self.scores.copies.sum(), *sides))
            return (1.0, bound, 1.0) if area > 0.5 else (0.0, 0.0, 1 - bound)
        variance = inflation * self._variance_of_areas(rankings)
        if self.scores.are_aligned:
            # With slopes near zero every pair is a toss-up, and the pairs' spread vanishes. Yet the
            # fit itself still ranks new rows, and that ranking's area is as uncertain as any.
            fitted = [self.scores.fitted_ranking(k) for k in classes]
            variance = max(variance, self._variance_of_areas(fitted))
        margin = self.margin(variance) / (area * (1 - area))
        return area, expit(logit(area) - margin), expit(logit(area) + margin)

    def _variance_of_areas(self, rankings: list[Ranking]) -> float:
        return self.scores.variance(np.mean([each.influence for each in rankings], axis=0))

    def variance_of(self, found: Coefficient) -> float:
        by_row = self.scores.are_of_single_rows
        return (
            found.variance if by_row else max(self.scores.variance(found.influence), found.variance)
        )

    def of_coefficient(self, found: Coefficient | None, inflation: float = 1.0) -> Interval:
        if found is None:
            return np.nan, np.nan, np.nan
        margin = self.margin(inflation * self.variance_of(found))
        return found.estimate, found.estimate - margin, found.estimate + margin

    def slope(self) -> tuple[Coefficient | None, float]:
        """With the factor by which the dependence between the units multiplies its variance."""
        scores, present = self.scores, self.scores.shares > 0
        if not scores.patterns.any():
            return None, 1.0
        found = calibration_slope(scores.aligned_logs[present], scores.tallies[present])
        if found is None:
            return None, 1.0
        # Not the residuals after recalibration: a steep negative slope would fit those away.
        gradient = found.variance * scores.residuals
        return found, 1 + scores.covariance(gradient, centred=True) / self.variance_of(found)


def measure_title(name: str) -> str:
    measure, bracket, label = name.partition("[")
    return TITLES.get(measure, measure) + (f": {label[:-1]}" if bracket else "")


def performance_of(loo: LeaveOneOut, level: float) -> pd.DataFrame:
    """`attrs["doubts"]` has what a user must be told, and `attrs["notes"]` what may be."""
    schema, scores = loo._schema, loo._scores
    sampling, rankings = Sampling(scores, _checks.tails(level)[0]), scores.rankings
    # The AUC and the slope measure the same agreement of scores and labels, so they share this.
    slope, inflation = sampling.slope()
    rows = {
        "auc": sampling.of_areas(list(rankings), inflation),
        "log_loss": sampling.of_losses(scores.log_losses, -scores.residuals),
        "brier": sampling.of_losses(scores.squared_errors, _brier_gradient(scores)),
        "calibration_slope": sampling.of_coefficient(slope, inflation),
    }
    suffixes = {k: f"[{schema.class_names[k]}]" * (schema.event is None) for k in rankings}
    for k in rankings:
        intercept = calibration_intercept(log_odds(scores.logs, k), *scores.sides(k))
        rows[f"calibration_intercept{suffixes[k]}"] = sampling.of_coefficient(intercept)
    if schema.event is None:
        rows |= {f"auc{suffixes[k]}": sampling.of_areas([k], inflation) for k in rankings}
    table = pd.DataFrame(rows.values(), list(rows), ["estimate", "lower", "upper"])
    doubts = [loo._caution, loo._unreliable, NO_SLOPE if slope is None else None]
    if loo._ranks_are_noise:
        table[table.index.str.startswith(("auc", "calibration_slope"))] = np.nan
        doubts[1:] = [f"The AUC and the calibration slope are not given. {NOISE}"]
    notes = [loo._leak, ALIGNED if scores.are_aligned else None]
    table.attrs |= {
        "level": level,
        "doubts": [*filter(None, doubts)],
        "notes": [*filter(None, notes)],
    }
    return schema.captioned(table, f"each {loo._grouping or 'row'} left out")


def _brier_gradient(scores: Scores) -> Array:
    """Of the summed squared errors, in the log probabilities before they are normalised."""
    reported = np.isin(np.arange(len(scores.logs)), scores.reported)[:, None]
    pulls = -2 * scores.residuals * reported * scores.probabilities
    return pulls - scores.probabilities * pulls.sum(axis=0)
