"""Whether probabilities come true as often as they say."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.performance import Sampling
from bayes_linclass.workflow.prediction.scores import Scores
from bayes_linclass.workflow.prediction.smooth_calibration import smooth_curve

STRATEGIES = ("uniform", "quantile")
FEW_TIES, ROUNDING, COARSEST = 0.002, 8.0, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed):
    """The result of `calibration()`.

    Attributes
    ----------
    curve : a row per bin: the mean `predicted` probability, the `observed` share, and the band
        (`lower`, `upper`) in which a calibrated model would put that share. For counts,
        those are of a bin's `trials`, and the band allows for their sharing `rows`.
    smooth : the same without bins, from a spline. Its `lower` and `upper` are its own interval.
    observed_to_expected : the ratio of those counts, for the event or by class.
    log_loss, brier : as in `performance()`.
    by_groups : with `data` and group terms, the same for known and for new groups.
    """

    curve: pd.DataFrame
    log_loss: float
    brier: float
    smooth: pd.DataFrame
    observed_to_expected: float | dict[Any, float]
    by_groups: dict[str, "Calibration"]
    _scheme: str
    _notes: list[str]

    def _card(self) -> Card:
        inside = self.curve["observed"].between(self.curve["lower"], self.curve["upper"]).sum()
        lines = [self._figures(self._scheme)]
        lines += [each._figures(f"for {name}") for name, each in self.by_groups.items()]
        lines += [f"{inside} of {len(self.curve)} bins lie inside the band of a calibrated model."]
        return Card("Calibration", lines, self.curve, self._notes)

    def _figures(self, scheme: str) -> str:
        text = f"Log loss {self.log_loss:.4f} and Brier score {self.brier:.4f}, {scheme}."
        if self.curve.attrs["left_out"] or isinstance(self.observed_to_expected, dict):
            return text
        return f"{text} There are {self.observed_to_expected:.2f} times as many events as expected."


def calibration_of(judged: Judged, bins: int, level: float, strategy: str) -> Calibration:
    tails, schema, scores = _checks.tails(level), judged.schema, judged.scores
    curves, smooths, ratios = [], [], {}
    for k in schema.reported_classes:
        keys, label = (
            scores.pooled_where_alike(np.exp(scores.aligned_logs[k]), bins),
            schema.class_labels[k],
        )
        if strategy == "uniform":
            place = np.minimum((keys * bins).astype(np.intp), bins - 1)
        else:
            place = _of_equal_count(keys, scores, k, bins)
        curves.append(pd.DataFrame({"class": label} | _curve(scores, k, place, tails)))
        smooths.append(
            pd.DataFrame({"class": label} | smooth_curve(Sampling(scores, tails[0]), k, keys))
        )
        ratios[label] = float(
            scores.tallies[k].sum() / max(scores.trials @ scores.probabilities[k], 1e-300)
        )
    curve, smooth = (
        schema.captioned(pd.concat(each, ignore_index=True)) for each in (curves, smooths)
    )
    curve.attrs["left_out"], total = scores.are_left_out, scores.trials.sum()
    notes = [*filter(None, [judged.caution]), *judged.notes, schema.describe_classes()]
    notes += [*[schema.describe_rows()] * scores.are_left_out, *filter(None, [judged.unreliable])]
    return Calibration(
        curve,
        float(scores.log_losses.sum() / total),
        float(scores.squared_errors.sum() / total),
        smooth,
        ratios if schema.event is None else ratios[schema.class_labels[schema.event]],
        {name: calibration_of(each, bins, level, strategy) for name, each in judged.parts},
        f"by {judged.short_scheme}" if scores.are_left_out else judged.scheme,
        notes,
    )


def _of_equal_count(keys: Array, scores: Scores, k: int, bins: int) -> Array:
    """Each row's bin. Among small sets of like rows, the same sorting is avoided by rounding."""
    events, others = (np.bincount(scores.patterns, side) for side in scores.sides(k))
    has_ties = events @ others > FEW_TIES * events.sum() * others.sum()
    if scores.are_left_out and scores.are_of_single_rows and has_ties:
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
            np.bincount(place, scores.weights / scores.trial_weights),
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
    """Where rows share clusters: the independent trials whose share would vary as much in each bin,
    but no more than any survey weights would leave."""
    trials, residuals = scores.trials, scores.residuals[k]
    size, squares = np.bincount(place, trials), np.bincount(place, trials * scores.trial_weights)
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
