"""Features, labels and weights of the rows to be fitted, before anything is encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass._dialect import drop_or_impute, drop_them, numbered, spelled
from bayes_linclass.data.classes.labels import as_labels, as_weights
from bayes_linclass.data.formulas.factors import cannot_compute, evaluate, label_columns
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.functions import unwrapped
from bayes_linclass.data.groups.group_labels import blanks_as_missing, missing_labels_error
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import as_matrix, positional_names
from bayes_linclass.data.tables.pairing import require_same_order
from bayes_linclass.data.tables.states import state_frame
from bayes_linclass.numerics.rows import Rows


@dataclass(frozen=True, eq=False)
class Table:
    """`features` is a frame or a matrix; `named` says whether its columns have the user's names.

    `given` is the frame that a formula took its columns from. `origins` has each row's position
    there, unless the rows are all of its own. `counts` are as in `Rows`.
    """

    features: Any
    labels: Any
    weights: np.ndarray | None
    label_name: str
    named: bool
    dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    given: pd.DataFrame | None = None
    origins: np.ndarray | None = None
    counts: np.ndarray | None = None

    @property
    def index(self) -> pd.Index | None:
        return self.features.index if isinstance(self.features, pd.DataFrame) else None

    @property
    def count_rows(self) -> int:
        """How many rows of counts it holds."""
        return 0 if self.counts is None else int(self.opens_a_row.sum())

    @property
    def opens_a_row(self) -> np.ndarray:
        """As in `Rows`."""
        return Rows(np.empty((len(self.labels), 0)), self.labels, counts=self.counts).opens_a_row

    @property
    def positions(self) -> np.ndarray:
        return np.arange(len(self.labels)) if self.origins is None else self.origins

    def take(self, places: np.ndarray) -> "Table":
        source = self.features.iloc if isinstance(self.features, pd.DataFrame) else self.features
        weights, counts = (
            None if each is None else each[places] for each in (self.weights, self.counts)
        )
        table = replace(
            self, features=source[places], origins=self.positions[places], counts=counts
        )
        return replace(table, labels=self.labels[places], weights=weights)

    def without_weightless_rows(self) -> "Table":
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))


def table_of(
    formula: Formula | None, X: Any, y: Any, weights: Any, discrete: bool, missing: str = "raise"
) -> Table:
    """The arguments of an estimator's `fit`. Given no `y`, a formula computes its own label."""
    require_same_order(X, y=y, sample_weight=weights)
    if formula is not None and y is None and (frame := frames.as_frame(X)) is not None:
        return table_from_formula(formula, frame, weights, missing, discrete)
    return table_with_labels(formula, X, y, weights, discrete, missing)


def table_with_labels(
    formula: Formula | None, X: Any, y: Any, weights: Any, discrete: bool, missing: str = "raise"
) -> Table:
    """With labels that are given apart. A formula chooses the features, if `X` is a table."""
    frame = frames.as_frame(X)
    if formula is None or frame is None:
        name, given = "y", None
        features, named = _every_column(X, frame, discrete)
    else:
        name, given, named = formula.spelled_out(formula.response[0]), frame, True
        grouping = formula.grouping_columns
        blankless = formula.feature_columns if missing == "impute" else grouping
        features = blanks_as_missing(frames.select(frame, formula.feature_columns), blankless)
        required = features[grouping] if missing == "impute" else features
        if not discrete and required.isna().to_numpy().any():
            raise missing_labels_error(required, grouping, "Fill in or remove those rows.")
    # A frame has no name, but would answer with a column that is called so.
    if not isinstance(y, pd.DataFrame):
        name = str(getattr(y, "name", None) or name)
    labels, weights = as_labels(y, features.shape[0]), as_weights(weights, features.shape[0])
    return Table(features, labels, weights, name, named, given=given).without_weightless_rows()


def _every_column(X: Any, frame: pd.DataFrame | None, discrete: bool) -> tuple[Any, bool]:
    """The features, and whether they have the user's names. `frame` is `X`, if that is a table."""
    if frame is None:
        return state_frame(X) if discrete and not sparse.issparse(X) else as_matrix(X), False
    if frame.shape[1] == 0:
        raise ValueError("X has no columns. Give at least one feature.")
    named = not (isinstance(X, pd.DataFrame) and list(X.columns) == list(range(X.shape[1])))
    if not named and (discrete or all(map(frames.holds_numbers, frame.dtypes))):
        return frame.set_axis(positional_names(frame.shape[1]), axis=1), False
    return frames.select(frame, list(frame.columns)), named


def table_of_repeats(
    formula: Formula, frame: pd.DataFrame, weights: Any, missing: str, discrete: bool
) -> Table:
    """The weights of `blc.fit` count repeats. A survey's would pass for many more rows."""
    table = table_from_formula(formula, frame, weights, missing, discrete)
    if table.weights is not None:
        rows = Rows(table.weights[:, None], table.labels, table.weights, counts=table.counts)
        own = rows.as_in_the_table().frequencies
        if len(fractions := np.flatnonzero(np.abs(own - own.round()) > 1e-9 * own)):
            row = numbered(table.features.index[table.opens_a_row][fractions[:1]])
            raise ValueError(
                f"{spelled('weights=', '--weights')} says how many times each row occurs, so it "
                f"must hold whole numbers, and row {row} has {own[fractions[0]]:.10g}. For "
                "survey or inverse-probability weights, use "
                f"{spelled('survey=blc.Survey(weights=...)', '--survey-weights')}."
            )
    return table


def table_from_formula(
    formula: Formula, frame: pd.DataFrame, weights: Any, missing: str, discrete: bool
) -> Table:
    """A discrete model sums a missing feature out, so there only the label must be present.

    With "impute", the features keep their gaps, and a row without its label or group is dropped.
    """
    needed: Sequence[str] = formula.columns_in(formula.response)
    if isinstance(weights, str):
        needed, weights = [*needed, weights], frames.select(frame, [weights])[weights]
    used = frames.select(frame, list(dict.fromkeys([*needed, *formula.feature_columns])))
    grouping = [] if discrete else formula.grouping_columns
    used = blanks_as_missing(used, formula.feature_columns if missing == "impute" else grouping)
    keeps_gaps = discrete or missing == "impute"
    required = used[list(dict.fromkeys([*needed, *grouping]))] if keeps_gaps else used
    incomplete = required.isna().to_numpy().any(axis=1)
    if incomplete.any() and missing == "raise":
        raise missing_labels_error(
            required, grouping, drop_them() if discrete else drop_or_impute()
        )
    if isinstance(weights, pd.Series) and len(weights) == len(frame):
        weights = frames.as_numbers(weights).where(~incomplete, 0.0)
    weights = as_weights(weights, len(frame))
    gaps, origins, counts = {}, None, None
    if incomplete.any():
        gaps, used = frames.missing_by_column(required), used[~incomplete]
        weights = None if weights is None else weights[~incomplete]
        origins = np.flatnonzero(~incomplete)

    features, response = used[formula.feature_columns], _evaluate_response(formula, used)
    name = formula.spelled_out(formula.response[0])
    if len(response) == 1:
        labels = as_labels(response[0], len(used))
    else:
        outcomes = _counts(response, name)
        features = features.iloc[np.repeat(np.arange(len(used)), 2)]
        origins = np.repeat(np.flatnonzero(~incomplete), 2)
        labels, counts = np.tile([1, 0], len(used)), np.repeat(outcomes[:, ::-1], 2, axis=0)
        weights = (outcomes if weights is None else outcomes * weights[:, None]).ravel()
    table = Table(
        features, labels, weights, name, True, int(incomplete.sum()), gaps, frame, origins, counts
    )
    return table.without_weightless_rows()


def _evaluate_response(formula: Formula, frame: pd.DataFrame) -> list[pd.Series]:
    response = []
    for text in formula.response:
        if text in formula.aliases:
            response.append(frame[formula.aliases[text]])
            continue
        values = unwrapped(evaluate(formula, text, label_columns(formula, frame), {}))
        values = values.array if isinstance(values, pd.Series) else values
        try:
            response.append(pd.Series(values, frame.index))
        except ValueError as error:
            raise cannot_compute(formula, text, error) from None
    return response


def _counts(response: list[pd.Series], name: str) -> np.ndarray:
    counts = np.column_stack([frames.as_numbers(column) for column in response])
    valid = (np.isfinite(counts) & (counts >= 0) & np.isclose(counts, counts.round())).all(axis=1)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"Counts of {name!r} must be whole numbers, with no more successes than trials. Row "
            f"{numbered([response[0].index[row]])} has {counts[row, 0]:g} successes and "
            f"{counts[row, 1]:g} failures."
        )
    return counts.round()
