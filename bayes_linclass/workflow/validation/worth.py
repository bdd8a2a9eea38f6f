"""What a report says of how well the model predicts: rows left out, and another table."""

from typing import Any

import numpy as np

from bayes_linclass.workflow.prediction.calibration import calibration_of
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.loo import LeaveOneOut
from bayes_linclass.workflow.prediction.performance import measure_title, performance_of
from bayes_linclass.workflow.prediction.thresholds import net_benefits, thresholds_of

# Fewer than this in a bin would make a calibration curve mostly noise.
BINS, TRIALS_PER_BIN, ROWS_PER_BIN = 10, 20, 2
DECISION_COLUMNS = [
    "class",
    "net_benefit",
    "net_benefit_lower",
    "net_benefit_upper",
    "net_benefit_all",
]


def of_rows_left_out(loo: LeaveOneOut | None, level: float) -> dict[str, Any]:
    if loo is None:
        return {"loo": None, "calibration": None, "performance": None}
    measures = _measures(loo._judged, level)
    measures["doubts"] = [*filter(None, [loo._leak]), *measures["doubts"]]
    measures["notes"] = [note for note in measures["notes"] if note != loo._leak]
    return {
        "loo": {"elpd": loo.elpd, "se": loo.se, "flagged": loo.flagged.sum(), "method": loo.method},
        "calibration": _calibration(loo._judged, level),
        "performance": measures,
    }


def of_another_table(judged: Judged | None, level: float) -> dict[str, Any]:
    if judged is None:
        return {}
    found = {
        "scheme": judged.scheme,
        "calibration": _calibration(judged, level),
        "thresholds": thresholds_of(judged, None, None, level).reset_index(),
        "decision_curve": net_benefits(judged, None, level)[DECISION_COLUMNS].reset_index(),
    }
    return {"other_table": _measures(judged, level) | found}


def _measures(judged: Judged, level: float) -> dict[str, Any]:
    table, schema, shares = performance_of(judged, level), judged.schema, judged.scores.shares
    reported, present = shares[schema.reported_classes], shares[shares > 0]
    titled = table.assign(title=list(map(measure_title, table.index)))
    return {
        "table": titled.rename_axis("name").reset_index(),
        # The scores of giving every row the classes' overall shares.
        "baseline": {"log_loss": -present @ np.log(present), "brier": reported @ (1 - reported)},
        "doubts": table.attrs["doubts"],
        "notes": table.attrs["notes"],
        "outcome": schema.outcome,
        "of_counts": schema.is_of_counts,
    }


def _calibration(judged: Judged, level: float) -> dict[str, Any]:
    trials, rows = judged.scores.trials.sum(), judged.scores.weights.sum()
    bins = int(np.clip(min(trials // TRIALS_PER_BIN, rows // ROWS_PER_BIN), 2, BINS))
    found = calibration_of(judged, bins, level, "quantile")
    figures = {name: getattr(found, name) for name in ("log_loss", "brier", "curve", "smooth")}
    return figures | {"caution": judged.caution}
