"""Whether left-out probabilities come true as often as they say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.workflow.loo import LeaveOneOut


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed):
    """The result of `calibration()`.

    Attributes
    ----------
    curve : a row per bin: the mean `predicted` probability, the `observed` share, and the band
        (`lower`, `upper`) in which a calibrated model would put that share.
    log_loss : minus the mean left-out log probability of the label.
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


def calibration_of(loo: LeaveOneOut, bins: int, level: float) -> Calibration:
    tails, schema, weights = _checks.tails(level), loo._schema, loo._weights
    curves, squares = [], 0.0
    for k in schema.reported_classes:
        predicted, happened = loo.probabilities[:, k], loo._target == k
        squares += weights @ (predicted - happened) ** 2
        curve = _curve(predicted, happened, weights, bins, tails)
        curves.append(pd.DataFrame({"class": schema.classes[k]} | curve))
    notes = loo._notes
    if loo.flagged.any():
        notes.append(f"Leave-one-out is unreliable in {_checks.counted(loo.flagged.sum(), 'row')}.")
    total = float(weights.sum())
    table = pd.concat(curves, ignore_index=True)
    return Calibration(table, -loo.elpd / total, float(squares / total), notes)


def _curve(
    predicted: Array, happened: Array, weights: Array, bins: int, tails: tuple[float, float]
) -> dict[str, Array]:
    from scipy.stats import binom

    # Equal widths: leaving a row out moves its probability away from its own label, so narrow
    # bins would sort rows of one probability by their outcome.
    place = np.minimum((predicted * bins).astype(np.intp), bins - 1)
    size, expected, observed = (np.bincount(place, weights * v) for v in (1, predicted, happened))
    size, expected, observed = (values[size > 0] for values in (size, expected, observed))
    chance, trials = np.clip(expected / size, 0, 1), np.maximum(size.round(), 1)
    lower, upper = (binom.ppf(tail, trials, chance) / trials for tail in tails)
    columns = {"rows": size, "predicted": chance, "observed": observed / size}
    return columns | {"lower": lower, "upper": upper}
