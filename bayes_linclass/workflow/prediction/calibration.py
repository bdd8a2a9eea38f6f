"""Whether left-out probabilities come true as often as they say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.workflow.prediction.loo import LeaveOneOut
from bayes_linclass.workflow.prediction.scores import Scores

STRATEGIES = ("uniform", "quantile")
FEW_TIES, FEWEST_POOLED, ROUNDING, COARSEST = 0.002, 5, 8.0, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed):
    """The result of `calibration()`.

    Attributes
    ----------
    curve : a row per bin: the mean `predicted` probability, the `observed` share, and the band
        (`lower`, `upper`) in which a calibrated model would put that share. For counts,
        those are of a bin's `trials`, and the band allows for their sharing `rows`.
    log_loss : minus the mean left-out log probability of the label, or for counts of a trial.
    brier : the mean squared error of the event's probability; with more classes, summed over them.
    """

    curve: pd.DataFrame
    log_loss: float
    brier: float
    _notes: list[str]

    def _card(self) -> Card:
        inside = self.curve["observed"].between(self.curve["lower"], self.curve["upper"]).sum()
        lines = [
            f"Log loss {self.log_loss:.4f} and Brier score {self.brier:.4f}, by leave-one-out.",
            f"{inside} of {len(self.curve)} bins lie inside the band of a calibrated model.",
        ]
        return Card("Calibration", lines, self.curve, self._notes)


def calibration_of(loo: LeaveOneOut, bins: int, level: float, strategy: str) -> Calibration:
    tails, schema, scores = _checks.tails(level), loo._schema, loo._scores
    curves = []
    for k in schema.reported_classes:
        keys = _unswayed(scores, k, bins)
        if strategy == "uniform":
            place = np.minimum((keys * bins).astype(np.intp), bins - 1)
        else:
            place = _of_equal_count(keys, scores, k, bins)
        curves.append(pd.DataFrame({"class": schema.classes[k]} | _curve(scores, k, place, tails)))
    notes = [*loo._notes, *filter(None, [loo._unreliable])]
    table, total = schema.captioned(pd.concat(curves, ignore_index=True)), scores.trials.sum()
    log_loss, brier = scores.log_losses.sum() / total, scores.squared_errors.sum() / total
    return Calibration(table, float(log_loss), float(brier), notes)


def _unswayed(scores: Scores, k: int, bins: int) -> Array:
    """The probabilities by which rows are binned.

    Leaving a row out moves its probability away from its own label, so an edge among rows of one
    risk would sort them by their outcome. A large set of rows with the same columns is therefore
    pooled. Pooling small sets would hide overfitting.
    """
    chances, patterns, trials = np.exp(scores.aligned_logs[k]), scores.patterns, scores.trials
    sizes, rows = np.bincount(patterns, trials), np.bincount(patterns, scores.weights)
    large = (sizes >= trials.sum() / bins / 4) & (rows >= FEWEST_POOLED)
    pooled = np.bincount(patterns, trials * chances) / sizes
    return np.where(large[patterns], pooled[patterns], chances).clip(0, 1)


def _of_equal_count(keys: Array, scores: Scores, k: int, bins: int) -> Array:
    """Each row's bin. Among small sets of like rows, the same sorting is avoided by rounding."""
    events, others = (np.bincount(scores.patterns, side) for side in scores.sides(k))
    if scores.are_of_single_rows and events @ others > FEW_TIES * events.sum() * others.sum():
        # One row moves every log odds by about the inverse of this.
        information = max(scores.trials @ (keys * (1 - keys)), 1.0)
        keys = np.round(logit(keys) / min(ROUNDING / information, COARSEST))
    ranks = np.unique(keys, return_inverse=True)[1]
    counts = np.bincount(ranks, scores.trials)
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    return np.minimum((middles * bins).astype(np.intp), bins - 1)[ranks]


def _curve(scores: Scores, k: int, place: Array, tails: tuple[float, float]) -> dict[str, Array]:
    from scipy.stats import binom

    place, trials = np.unique(place, return_inverse=True)[1], scores.trials
    parts = scores.weights, trials, trials * scores.probabilities[k], scores.tallies[k]
    rows, size, expected, observed = (np.bincount(place, each) for each in parts)
    chance = np.clip(expected / size, 0, 1)
    columns, independent = dict[str, Array](rows=rows), size
    if scores.target.ndim == 2:
        columns["trials"] = size
        independent = size**2 / np.bincount(place, trials * _design_effects(scores, k))
    if scores.groups is not None:
        columns["rows"], independent = (
            np.bincount(place),
            _effective_sizes(scores, k, place, chance),
        )
    independent = np.maximum(independent.round(), 1)
    lower, upper = (binom.ppf(tail, independent, chance) / independent for tail in tails)
    return columns | {
        "predicted": chance,
        "observed": observed / size,
        "lower": lower,
        "upper": upper,
    }


def _effective_sizes(scores: Scores, k: int, place: Array, chance: Array) -> Array:
    """Of a survey's bins: the independent trials whose share would vary as much, but no more than
    the weights alone would leave."""
    trials, residuals = scores.trials, scores.residuals[k]
    size, squares = np.bincount(place, trials), np.bincount(place, trials * scores.weights)
    residuals = residuals - trials * (np.bincount(place, residuals) / size)[place]
    variances = [scores.variance(residuals * (place == each)) for each in range(len(size))]
    return size**2 / np.maximum(variances / np.maximum(chance * (1 - chance), 1e-300), squares)


def _design_effects(scores: Scores, k: int) -> Array:
    """How many times more than a binomial each row's count varies, if its trials are correlated.

    One correlation serves all rows, and comes from their squared residuals (Williams, 1982).
    """
    further, weights = scores.target.sum(axis=1) - 1, scores.weights
    binomial = scores.trials * scores.probabilities[k] * (1 - scores.probabilities[k])
    excess = (scores.residuals[k] ** 2 / weights - binomial) @ (1 / (further + 1))
    most = binomial @ (further / (further + 1))
    return 1 + further * np.clip(excess / max(most, 1e-300), 0, 1)
