"""A model's predictions for a table that it was not fitted to, beside that table's labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data import survey as surveys
from bayes_linclass.data.classes import labels
from bayes_linclass.data.formulas.factor_checks import require_steady_label
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import as_matrix
from bayes_linclass.data.tables.pairing import require_same_order
from bayes_linclass.data.training import table_from_formula
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.moves import LEAST_LOG
from bayes_linclass.workflow.prediction.scores import OfOtherRows

# From rows, and whether to take all of their groups as new, to (K, n) log probabilities and the
# rows' codes in each grouping.
Predict = Callable[[Any, bool], tuple[Array, Array | None]]
# With fewer new groups, nothing shows how they differ, and intervals are for these groups alone.
FEWEST_GROUPS = 10


def on_other_rows(schema: Schema, predict: Predict, data: Any, weights: Any) -> Judged:
    """`data` is a table with its labels, or a pair (X, y). `weights` may be a `Survey`."""
    X, y = data if isinstance(data, tuple | list) and len(data) == 2 else (data, None)
    if frames.is_dask(X):
        raise TypeError("data must be in memory. Call compute() on it, or on a sample of it.")
    frame = frames.as_table(X)
    if frame is None and len(np.shape(X)) != 2:
        raise TypeError(
            f"data must be a table with its labels or a pair (X, y), not a {type(data).__name__}."
        )
    n_rows = np.shape(X)[0] if frame is None else len(frame)
    counts, clusters = _weights_of(
        schema, pd.DataFrame(index=range(n_rows)) if frame is None else frame, weights
    )
    require_same_order(X, y=y)
    used = np.flatnonzero(counts)
    if len(used) < n_rows:
        frame = None if frame is None else frame.iloc[used]
        X = as_matrix(X)[used] if frame is None else frame
        y = None if y is None else labels.as_labels(y, n_rows)[used]
    if not len(used):
        raise ValueError("data has no rows to judge the model on.")
    target, kept = outcomes_in(schema, frame) if y is None else _given(schema, y, len(used))
    absent = [c for g in schema.groups for c in g.columns if frame is not None and c not in frame]
    logs, levels = predict(X, bool(absent))
    used, levels = used[kept], None if levels is None else levels[kept]
    units = None if clusters is None else np.unique(clusters[used], return_inverse=True)[1]
    if units is not None and units.max() < surveys.FEWEST_DEGREES:
        raise ValueError(
            f"data has only {counted(int(units.max()) + 1, 'cluster')}, too few to show how they "
            "differ. Leave clusters out of its Survey, for intervals that hold for these alone."
        )
    weighed = counts[used] / counts[used].mean() if isinstance(weights, Survey) else counts[used]
    scores = OfOtherRows(
        np.maximum(logs[:, kept], LEAST_LOG),
        target,
        weighed,
        units,
        schema.reported_classes,
        is_a_survey=clusters is not None,
    )
    if (scores.shares > 0).sum() < 2:
        raise ValueError(
            f"data has only one class of {schema.label!r}. It needs rows of at least two."
        )
    if lacking := [schema.class_labels[k] for k in np.flatnonzero(scores.shares == 0)]:
        warn(
            f"data has no row of {listing(lacking)}, so that has no AUC or sensitivity.",
            DataWarning,
        )
    whole = Judged(schema, scores, f"on {counted(len(used), 'other row')}")
    if levels is None:
        return whole
    if absent:
        note = f"The table has no column {listing(absent)}, so every group is taken as new."
        return replace(whole, scheme=f"{whole.scheme}, of new groups", notes=[note])
    return _by_groups(whole, levels, lambda: predict(X, True)[0][:, kept])


def outcomes_in(schema: Schema, frame: pd.DataFrame | None) -> tuple[Array, Array]:
    """Each row's class or (failures, successes), and the positions of the rows with a trial."""
    formula = schema.formula
    needed = [schema.label] if formula is None else formula.columns_in(formula.response)
    if frame is None or not set(needed) <= set(frame.columns):
        raise ValueError(
            f"data needs the labels: a table with the column {listing(needed)}, or the pair (X, y)."
        )
    if (own := frames.select(frame, needed)).isna().to_numpy().any():
        raise frames.missing_values_error(
            own, "A row without its label cannot be judged. Remove it."
        )
    if formula is None:
        return _given(schema, own[schema.label], len(own))
    require_steady_label(formula, own, "table")
    table = table_from_formula(
        replace(formula, terms=[], groups=(), smooths=()), own, None, "raise", False
    )
    firsts = table.opens_a_row
    if table.counts is None:
        return _given(schema, table.labels, len(own))
    return table.counts[firsts], table.positions[firsts]


def _given(schema: Schema, y: Any, n_rows: int) -> tuple[Array, Array]:
    distinct = labels.distinct_labels(labels.as_labels(y, n_rows))
    return labels.class_codes(*distinct, schema.classes.tolist()).astype(np.intp), np.arange(n_rows)


def _weights_of(schema: Schema, frame: pd.DataFrame, weights: Any) -> tuple[Array, Array | None]:
    """And each row's cluster, if they are a survey's."""
    if isinstance(weights, Survey):
        return surveys.weights_of(weights, frame), surveys.clusters_of(weights, frame)[0].of_rows
    if weights is None:
        survey = schema.survey
        if (
            survey.weighted
            if survey
            else schema.total_weight != schema.n_rows and not schema.is_of_counts
        ):
            warn(
                "The model was fitted with weights, and data has none, so each of its rows counts "
                "once. Give weights=, or weights=1 if that is meant.",
                DataWarning,
            )
        return np.ones(len(frame)), None
    require_same_order(frame, weights=weights)
    own = (
        frames.as_numbers(frames.select(frame, [weights])[weights])
        if isinstance(weights, str)
        else weights
    )
    counts = np.asarray(labels.as_weights(own, len(frame)))
    if (counts % 1).any():
        raise ValueError(
            "weights says how many times each row occurs, so it must hold whole numbers. For "
            "survey or inverse-probability weights, give weights=blc.Survey(weights=...)."
        )
    return counts, None


def _by_groups(whole: Judged, levels: Array, as_new: Callable[[], Array]) -> Judged:
    scores, is_new = whole.scores, (levels < 0).any(axis=1)
    assert isinstance(scores, OfOtherRows)

    def part(which: Array, are_new: bool, logs: Array = scores.logs) -> Judged:
        own = replace(scores, logs=logs).among(np.flatnonzero(which))
        codes = levels[which, int((levels < 0).sum(axis=0).argmax())]
        distinct, units = np.unique(codes, return_inverse=True)
        if are_new and own.groups is None and len(distinct) >= FEWEST_GROUPS:
            own = replace(own, groups=units)
        kind = "new" if are_new else "known"
        return Judged(
            whole.schema, own, f"on {counted(which.sum(), 'other row')}, of {kind} groups"
        )

    if is_new.all():
        return replace(part(is_new, True), notes=["No row is of a group that the model knows."])
    if not is_new.any():
        pretended = part(~is_new, True, np.maximum(as_new(), LEAST_LOG))
        note = "No row is of a new group, so the rows are also predicted as if theirs were new."
        return replace(part(~is_new, False), notes=[note], parts=(("as new groups", pretended),))
    parts = {"known groups": part(~is_new, False), "new groups": part(is_new, True)}
    lacking = [name for name, each in parts.items() if (each.scores.shares > 0).sum() < 2]
    notes = [
        f"The rows of {name} are all of one class, so they are not judged apart."
        for name in lacking
    ]
    every = part(np.ones_like(is_new), True).scores
    kept = tuple((name, each) for name, each in parts.items() if name not in lacking)
    return replace(whole, scores=every, notes=notes, parts=kept)
