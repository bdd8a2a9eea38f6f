"""Features, labels and weights of the rows to be fitted, before anything is encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import plain
from bayes_linclass.data import frames
from bayes_linclass.data.formula import Formula
from bayes_linclass.data.labels import as_labels, as_weights
from bayes_linclass.data.matrices import as_matrix, positional_names
from bayes_linclass.data.states import state_frame
from bayes_linclass.data.transforms import FUNCTIONS

DROP_THEM = "Pass missing='drop' to blc.fit to leave those rows out, or fill them in."


@dataclass(frozen=True, eq=False)
class Table:
    """`features` is a frame or a matrix; `named` says whether its columns have the user's names."""

    features: Any
    labels: Any
    weights: np.ndarray | None
    label_name: str
    named: bool
    dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)

    @property
    def index(self) -> pd.Index | None:
        return self.features.index if isinstance(self.features, pd.DataFrame) else None

    def without_weightless_rows(self) -> "Table":
        if self.weights is None or self.weights.all():
            return self
        kept = np.flatnonzero(self.weights)
        source = self.features.iloc if isinstance(self.features, pd.DataFrame) else self.features
        return replace(
            self, features=source[kept], labels=self.labels[kept], weights=self.weights[kept]
        )


def table_from_arrays(X: Any, y: Any, weights: Any, discrete: bool) -> Table:
    features = frames.as_frame(X)
    named = features is not None and not (
        isinstance(X, pd.DataFrame) and list(X.columns) == list(range(X.shape[1]))
    )
    if features is None:
        features = state_frame(X) if discrete and not hasattr(X, "nnz") else as_matrix(X)
    elif features.shape[1] == 0:
        raise ValueError("X has no columns. Give at least one feature.")
    elif not named and (discrete or all(map(frames.holds_numbers, features.dtypes))):
        features = features.set_axis(positional_names(features.shape[1]), axis=1)
    else:
        features = frames.select(features, list(features.columns))
    n_rows = features.shape[0]
    name = str(getattr(y, "name", None) or "y")
    table = Table(features, as_labels(y, n_rows), as_weights(weights, n_rows), name, named)
    return table.without_weightless_rows()


def table_from_formula(
    formula: Formula, frame: pd.DataFrame, weights: Any, missing: str, discrete: bool
) -> Table:
    """A discrete model sums a missing feature out, so there only the label must be present."""
    needed: Sequence[str] = formula.columns_in(formula.response)
    if isinstance(weights, str):
        needed, weights = [*needed, weights], frames.select(frame, [weights])[weights]
    used = frames.select(frame, list(dict.fromkeys([*needed, *formula.feature_columns])))
    required = used[list(dict.fromkeys(needed))] if discrete else used
    incomplete = required.isna().to_numpy().any(axis=1)
    if incomplete.any() and missing == "raise":
        raise frames.missing_values_error(required, DROP_THEM)
    if isinstance(weights, pd.Series) and len(weights) == len(frame):
        weights = frames.as_numbers(weights).where(~incomplete, 0.0)
    weights = as_weights(weights, len(frame))
    counts = {}
    if incomplete.any():
        counts, used = frames.missing_by_column(required), used[~incomplete]
        weights = None if weights is None else weights[~incomplete]

    features, response = used[formula.feature_columns], _evaluate_response(formula, used)
    name = formula.spelled_out(formula.response[0])
    if len(response) == 1:
        labels = as_labels(response[0], len(used))
    else:
        outcomes = _counts(response, name)
        features = features.iloc[np.repeat(np.arange(len(used)), 2)]
        labels = np.tile([1, 0], len(used))
        weights = (outcomes if weights is None else outcomes * weights[:, None]).ravel()
    table = Table(features, labels, weights, name, True, int(incomplete.sum()), counts)
    return table.without_weightless_rows()


def _evaluate_response(formula: Formula, frame: pd.DataFrame) -> list[pd.Series]:
    columns = {alias: frame[name] for alias, name in formula.aliases.items()}
    try:
        # The text is the user's own, or a saved one that was checked against the listed transforms.
        values = [
            columns[text] if text in columns else eval(text, {**FUNCTIONS, **columns})
            for text in formula.response
        ]
        return [v if isinstance(v, pd.Series) else pd.Series(v, frame.index) for v in values]
    except Exception as error:
        cause = formula.spelled_out(str(error))
        raise ValueError(f"Cannot compute the label of {formula.text!r}: {cause}") from None


def _counts(response: list[pd.Series], name: str) -> np.ndarray:
    counts = np.column_stack([frames.as_numbers(column) for column in response])
    valid = (np.isfinite(counts) & (counts >= 0) & np.isclose(counts, counts.round())).all(axis=1)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"Counts of {name!r} must be whole numbers, with no more successes than trials. Row "
            f"{plain(response[0].index[row])!r} has {counts[row, 0]:g} successes and "
            f"{counts[row, 1]:g} failures."
        )
    return counts.round()
