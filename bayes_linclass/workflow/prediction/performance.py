"""How well rows are predicted, with confidence intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.discrimination import Ranking
from bayes_linclass.workflow.prediction.judged import NOISE, Judged
from bayes_linclass.workflow.prediction.recalibration import (
    Coefficient,
    calibration_intercept,
    calibration_slope,
)
from bayes_linclass.workflow.prediction.scores import Scores, log_odds

Interval = tuple[float, float, float]
NO_SLOPE = (
    "There is no calibration slope, and it is given as NaN: the probabilities separate "
    "the classes perfectly, or the model gives every row the same probability."
)
TITLES = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "observed_to_expected": "Observed / expected",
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

    def of_mean(self, values: Array) -> Interval:
        """For a trial, of values that are summed over each row's."""
        scores, total = self.scores, self.scores.trials.sum()
        mean = values.sum() / total
        margin = self.margin(scores.variance(values - mean * scores.trials)) / total
        return mean, mean - margin, mean + margin

    def of_share(self, part: Array, whole: Array) -> Interval:
        """Wilson's, for as many independent trials as would leave the share this uncertain."""
        if not (size := whole.sum()):
            return np.nan, np.nan, np.nan
        share = float(np.clip(part.sum() / size, 0, 1))
        if not self.scores.are_of_single_rows:
            # Unequal weights cost precision even where every row agrees.
            least = whole @ self.scores.trial_weights
            variance = self.scores.variance(part - share * whole) / max(share * (1 - share), 1e-300)
            size = size**2 / max(variance, least)
        spread = self.margin(1 / size) ** 2
        margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
        centre = (share + spread / 2) / (1 + spread)
        return (
            share,
            float(np.clip(centre - margin, 0, share)),
            float(np.clip(centre + margin, share, 1)),
        )

    def of_ratio(self, k: int) -> Interval:
        """Of a class's observed count to its expected one, worked out on the log scale."""
        observed, expected = (
            self.scores.tallies[k],
            self.scores.trials * self.scores.probabilities[k],
        )
        ratio = observed.sum() / expected.sum()
        factor = np.exp(
            self.margin(self.scores.variance(observed - ratio * expected)) / observed.sum()
        )
        return ratio, ratio / factor, ratio * factor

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
    measure, bracket, labels = name.partition("[")
    return TITLES.get(measure, measure) + (
        f": {labels[:-1].replace('][', ', ')}" if bracket else ""
    )


def performance_of(judged: Judged, level: float) -> pd.DataFrame:
    """`attrs["doubts"]` has what a user must be told, and `attrs["notes"]` what may be."""
    rows = _measures(judged, level)
    for part, own in judged.parts:
        rows |= {f"{name}[{part}]": found for name, found in _measures(own, level).items()}
    table = pd.DataFrame(rows.values(), list(rows), ["estimate", "lower", "upper"])
    doubts = judged.doubts + [NO_SLOPE] * bool(table["estimate"].isna().any())
    if judged.ranks_are_noise:
        table[table.index.str.startswith(("auc", "calibration_slope"))] = np.nan
        doubts = [
            *filter(None, [judged.caution]),
            f"The AUC and the calibration slope are not given. {NOISE}",
        ]
    notes = [*judged.notes, *[ALIGNED] * judged.scores.are_aligned]
    table.attrs |= {"level": level, "doubts": doubts, "notes": notes}
    return judged.schema.captioned(table, judged.scheme)


def _measures(judged: Judged, level: float) -> dict[str, Interval]:
    schema, scores = judged.schema, judged.scores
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
    if not scores.are_left_out:
        # On its own rows a model's is always near 1.
        rows |= {f"observed_to_expected{suffixes[k]}": sampling.of_ratio(k) for k in rankings}
    if schema.event is None:
        rows |= {f"auc{suffixes[k]}": sampling.of_areas([k], inflation) for k in rankings}
    return rows


def _brier_gradient(scores: Scores) -> Array:
    """Of the summed squared errors, in the log probabilities before they are normalised."""
    reported = np.isin(np.arange(len(scores.logs)), scores.reported)[:, None]
    pulls = -2 * scores.residuals * reported * scores.probabilities
    return pulls - scores.probabilities * pulls.sum(axis=0)
