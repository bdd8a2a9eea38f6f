"""What follows from acting on every row whose probability reaches a threshold."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.outcomes import Outcome, outcomes_of
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.performance import Interval, Sampling

# As for the bins of a calibration curve, which say how many like rows are pooled.
POOLING_BINS = 10
# A decision curve ends where only this share of the rows would be acted on, or at that threshold.
POINTS, LAST_SHARE, HIGHEST = 60, 0.01, 0.95


def thresholds_of(judged: Judged, given: Any, at_least: Any, level: float) -> pd.DataFrame:
    outcomes, tail = outcomes_of(judged.schema, at_least), _checks.tails(level)[0]
    values = _usual(judged, outcomes) if given is None else _checked(given)
    parts = [("all", judged), *judged.subsets]
    tables = [
        _table(each, outcome, values, tail).assign(**{"groups": name} if judged.subsets else {})
        for name, each in parts
        for outcome in outcomes
    ]
    table = pd.concat(tables)
    empty = table.index[table[["ppv", "npv"]].isna().any(axis=1)].unique()
    doubts = judged.doubts + [
        f"No row is on one side of the threshold {_checks.listing(empty)}, so there a predictive "
        "value does not exist, and is given as NaN."
    ] * bool(len(empty))
    table.attrs |= {"level": level, "doubts": doubts, "notes": list(judged.notes)}
    return outcomes[0].captioned(judged.schema, table, judged.scheme)


def net_benefits(judged: Judged, at_least: Any, level: float) -> pd.DataFrame:
    """At enough thresholds to draw a curve."""
    chances = [
        each.of(judged.scores.probabilities) for each in outcomes_of(judged.schema, at_least)
    ]
    last = np.clip(np.quantile(chances, 1 - LAST_SHARE, axis=1).max(), 1e-6, HIGHEST)
    values = np.linspace(0, last, POINTS + 1)[1:]
    return thresholds_of(replace(judged, parts=()), values, at_least, level)


def _table(judged: Judged, outcome: Outcome, values: Array, tail: float) -> pd.DataFrame:
    scores, sampling = judged.scores, Sampling(judged.scores, tail)
    chances = scores.pooled_where_alike(outcome.of(scores.probabilities), POOLING_BINS)
    events, trials, rows = outcome.of(scores.tallies), scores.trials, []
    others = trials - events
    for threshold in values:
        acts, odds = chances >= threshold, threshold / (1 - threshold)
        found: dict[str, Interval] = {
            "sensitivity": sampling.of_share(events * acts, events),
            "specificity": sampling.of_share(others * ~acts, others),
            "ppv": sampling.of_share(events * acts, trials * acts),
            "npv": sampling.of_share(others * ~acts, trials * ~acts),
            "net_benefit": sampling.of_mean((events - odds * others) * acts),
        }
        row = {"class": outcome.label}
        for name, interval in found.items():
            row |= zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True)
        rows.append(row | {"net_benefit_all": (events - odds * others).sum() / trials.sum()})
    return pd.DataFrame(rows, pd.Index(values, name="threshold"))


def _checked(given: Any) -> Array:
    values = np.atleast_1d(np.asarray(given))
    if not (
        values.dtype.kind == "f"
        and values.ndim == 1
        and len(values)
        and ((values > 0) & (values < 1)).all()
    ):
        raise ValueError(
            f"Thresholds are probabilities above 0 and below 1, such as [0.1, 0.2], not {given!r}."
        )
    _limits.require(len(values), _limits.THRESHOLDS, "thresholds", "Ask for fewer.")
    return values.astype(np.float64)


def _usual(judged: Judged, outcomes: list[Outcome]) -> Array:
    """Round values whose odds are near the overall odds, and a third and three times those."""
    share = np.mean([each.of(judged.scores.shares) for each in outcomes]).clip(1e-6, 1 - 1e-6)
    odds = share / (1 - share) * np.array([1 / 3, 1, 3])
    nearer = [float(f"{each:.1g}") for each in np.minimum(odds, 1) / (1 + odds)]
    values = np.unique(np.where(odds < 1, nearer, 1 - np.array(nearer)).round(12))
    chances = np.array([each.of(judged.scores.probabilities) for each in outcomes])
    divide = (chances.min(axis=1).max() < values) & (values <= chances.max(axis=1).min())
    return values[divide] if divide.any() else values
