"""The design: encoded rows, and the schema that says what they and their classes mean."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import counted, listing
from bayes_linclass.data import frames, labels
from bayes_linclass.data.formula import INTERCEPT, Formula, formula_of_columns
from bayes_linclass.data.formula_encoder import FormulaEncoder, learn_formula
from bayes_linclass.data.matrices import MatrixEncoder, positional_names, require_finite
from bayes_linclass.data.states import StateEncoder, learn_states
from bayes_linclass.data.tables import DROP_THEM, Table
from bayes_linclass.data.transforms import ALIAS, unlisted_part
from bayes_linclass.solvers.rows import Rows, RowSource
from bayes_linclass.solvers.standardise import Standardiser, column_statistics, standardiser_for
from bayes_linclass.solvers.two_valued import TwoValued, two_valued

Encoder = MatrixEncoder | FormulaEncoder | StateEncoder


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of its design."""

    owner: str
    event: Any = None
    intercept: bool = True
    regression: bool = False
    discrete: bool = False
    categories: Mapping[Any, Sequence[Any]] | None = None


@dataclass(frozen=True, eq=False)
class Schema:
    """All that a fitted model remembers of its data. Classes are sorted.

    `switches` are the raw columns that held 0 and 1 only; None if a saved model does not say.
    """

    encoder: Encoder
    formula: Formula | None
    label: str
    classes: np.ndarray
    event: int | None
    intercept: bool
    n_rows: int
    total_weight: float
    dropped: int
    missing: dict[str, int]
    switches: list[str] | None = None

    @property
    def class_names(self) -> list[str]:
        return [str(label) for label in self.classes.tolist()]

    @property
    def contrast_order(self) -> list[int]:
        """The classes with the baseline first, so that with two the event is second."""
        return [1, 0] if self.event == 0 else list(range(len(self.classes)))

    @property
    def column_names(self) -> list[str]:
        return unique_names(["Intercept"] * self.intercept + self.encoder.names)

    @property
    def coefficient_names(self) -> list[str]:
        if self.event is not None:
            return self.column_names
        columns = self.column_names
        return [f"{label}: {name}" for label in self.class_names[1:] for name in columns]

    @property
    def reported_classes(self) -> list[int]:
        """The classes that a table speaks of: the event alone, if there are two."""
        return list(range(len(self.classes))) if self.event is None else [self.event]

    def describe_classes(self) -> str:
        baseline, *others = self.classes[self.contrast_order].tolist()
        if self.event is not None:
            return f"The event is {self.label} = {others[0]!r}, against {baseline!r}."
        return f"The classes of {self.label} are {listing([baseline, *others])}."

    def describe_rows(self) -> str:
        text = f"{counted(self.n_rows, 'row')} used"
        if self.total_weight != self.n_rows:
            text += f", with a total weight of {self.total_weight:,.10g}"
        if self.dropped:
            by_column = ", ".join(f"{name}: {n:,}" for name, n in self.missing.items())
            text += f"; {self.dropped:,} dropped for missing values ({by_column})"
        return text + "."

    def after(self, earlier: "Schema") -> "Schema":
        """With the counts of an earlier batch of rows added."""
        return replace(
            self,
            n_rows=self.n_rows + earlier.n_rows,
            total_weight=self.total_weight + earlier.total_weight,
            dropped=self.dropped + earlier.dropped,
            missing=dict(Counter(self.missing) + Counter(earlier.missing)),
        )

    def require_saveable(self) -> None:
        formulas = [self.formula, getattr(self.encoder, "formula", None)]
        for formula in filter(None, formulas):
            if formula.context or not all(map(ALIAS.fullmatch, formula.aliases)):
                raise ValueError(
                    "A saved formula may use only the listed transforms (docs/saving.md), not "
                    f"{listing(formula.context or formula.aliases)}. Write a constant out; add a "
                    "function's result to the data as a column; or use pickle for a file that "
                    "only you will open."
                )
            for expression in [*formula.factors, *formula.response]:
                part = unlisted_part(expression)
                if part is not None:
                    raise ValueError(
                        f"A saved formula may use only the listed transforms (docs/saving.md), and "
                        f"{formula.spelled_out(part)!r} in {formula.spelled_out(expression)!r} is "
                        "not one. Add its result to the data as a column and refit, or use pickle "
                        "for a file that only you will open."
                    )


@dataclass(frozen=True, eq=False)
class Design:
    """`source` is the raw frame behind the rows, if any. The arrays are of the rows' columns."""

    schema: Schema
    rows: RowSource
    source: pd.DataFrame | None
    mean: np.ndarray
    sd: np.ndarray
    fingerprint: np.ndarray | None = None

    @property
    def standardiser(self) -> Standardiser:
        return standardiser_for(self.mean, self.sd, self.schema.intercept)

    @cached_property
    def two_valued(self) -> TwoValued:
        return two_valued(self.rows, self.mean, self.sd, len(self.schema.classes))

    @property
    def mean_offset(self) -> float:
        if not _has_offset(self.schema.formula):
            return 0.0
        total = self.rows.sum(lambda block: (np.dot(block.frequencies, block.offset),))[0]  # type: ignore[arg-type]
        return float(total / self.schema.total_weight)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.rows.n_rows) if self.source is None else self.source.index

    @property
    def partitioned(self) -> bool:
        return not isinstance(self.rows, Rows)

    def raw_rows(self, positions: np.ndarray) -> pd.DataFrame:
        """Rows as the user gave them, under the names that the encoder takes."""
        encoder = self.schema.encoder
        if self.source is not None and isinstance(encoder, FormulaEncoder):
            return self.source.iloc[positions]
        # From the encoded rows, which are checked: the source may have been changed in place.
        values = self.rows.in_memory("Working with the raw columns").take(positions).dense()
        frame = pd.DataFrame(values, self.index[positions], encoder.columns)
        for name, levels in encoder.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
        if self.source is not None and not encoder.levels:
            kinds = zip(encoder.columns, self.source.dtypes, strict=True)
            frame = frame.astype({name: bool for name, dtype in kinds if dtype.kind == "b"})
        return frame

    def require_unchanged(self) -> None:
        """The rows are held by reference, so their owner may have altered them since the fit."""
        if not len(self.mean) or self.partitioned:
            return
        allowed = 1e-9 * (self.sd + 1e-5 * np.abs(self.mean))
        pairs = zip(
            column_statistics(self.rows), (self.mean, self.sd, self.fingerprint), strict=True
        )
        if not all(then is None or (np.abs(now - then) <= allowed).all() for now, then in pairs):
            raise ValueError(
                "The array that this model was fitted to has been changed or reordered since. "
                "Fit the model again, to a copy if the array is to be reused."
            )


def build_design(
    table: Table, needs: Needs, formula: Formula | None = None, classes: Any = None
) -> Design:
    require_rows(len(table.labels), table.missing, table.weights is not None)
    encoder = learn_encoder(table, needs, formula)
    seen = pd.unique(table.labels) if classes is None else np.asarray(classes)
    if pd.isna(seen).any():
        labels.distinct_labels(table.labels)
    found = labels.classes_among(labels.distinct_labels(seen)[1], table.label_name)
    return design_under(new_schema(encoder, formula, table.label_name, found, needs), table, needs)


def design_under(schema: Schema, table: Table, needs: Needs) -> Design:
    """Encode a table as an existing schema prescribes."""
    require_rows(len(table.labels), table.missing, table.weights is not None)
    rows = encode_table(schema, table, needs.owner)
    total = float(rows.n_rows if rows.weights is None else rows.weights.sum())
    schema = replace(
        schema, n_rows=rows.n_rows, total_weight=total, dropped=table.dropped, missing=table.missing
    )
    source = table.features if isinstance(table.features, pd.DataFrame) else None
    if source is not None and isinstance(schema.encoder, FormulaEncoder):
        # Effects are worked out from it, so it must stay as it was encoded.
        source = source.copy()
    return finish_design(schema, rows, source, needs)


def encode_table(schema: Schema, table: Table, owner: str) -> Rows:
    rows = schema.encoder.encode(table.features, owner)
    target = labels.class_codes(*labels.distinct_labels(table.labels), schema.classes.tolist())
    return replace(rows, target=target, weights=table.weights)


def finish_design(
    schema: Schema, rows: RowSource, source: pd.DataFrame | None, needs: Needs
) -> Design:
    if needs.discrete:
        return Design(schema, rows, source, np.empty(0), np.empty(0))
    mean, sd, fingerprint = column_statistics(rows)
    finite = np.isfinite(mean) & np.isfinite(sd)
    if not finite.all():
        names = schema.encoder.names
        if isinstance(rows, Rows):
            index = None if source is None else source.index
            require_finite(rows, names, index, cure_for_nan(schema.encoder, DROP_THEM))
        bad = [name for name, good in zip(names, finite, strict=True) if not good]
        raise ValueError(f"The values of {listing(bad)} are too large to square. Rescale them.")
    design = Design(schema, rows, source, mean, sd, fingerprint)
    if schema.switches is not None:
        return design
    return replace(design, schema=replace(schema, switches=_switches(design)))


def _switches(design: Design) -> list[str]:
    encoder, mean = design.schema.encoder, design.mean
    # Of whole numbers, only 0 and 1 have this variance.
    fits = np.abs(design.sd**2 - mean * (1 - mean)) < 1e-9 * design.sd**2
    if fits.any():
        fits &= np.isin(design.rows.subsample(64).dense(), (0, 1)).all(axis=0)
    encoded = dict(zip(encoder.names, fits, strict=True))

    def is_switch(name: str) -> bool:
        if name in encoded or name in encoder.levels or design.source is None:
            return encoded.get(name, False)
        values = frames.as_numbers(design.source[name]).to_numpy()
        return bool(((values == 0) | (values == 1)).all() and np.ptp(values))

    return list(filter(is_switch, encoder.columns))


def _has_offset(formula: Formula | None) -> bool:
    return formula is not None and any(f.startswith("offset(") for f in formula.factors)


def cure_for_nan(encoder: Encoder, otherwise: str) -> str:
    if isinstance(encoder, FormulaEncoder):
        return "The formula's transform is not defined there. Change it, or remove those rows."
    return otherwise


def require_rows(n_rows: int, missing: Mapping[str, int], weighted: bool) -> None:
    if n_rows:
        return
    if missing:
        worst = max(missing, key=missing.__getitem__)
        raise ValueError(f"Every row has a missing value, most of all in {worst!r}. Leave it out.")
    if weighted:
        raise ValueError("Every weight is zero, so there are no rows to fit.")
    raise ValueError("There are no rows to fit: the data has 0 samples.")


def learn_encoder(table: Table, needs: Needs, formula: Formula | None) -> Encoder:
    features = table.features
    if needs.discrete:
        _require_plain_terms(formula)
        return learn_states(features, table.named, needs.categories)
    if formula is not None:
        return learn_formula(formula, features, table.weights)
    if not isinstance(features, pd.DataFrame):
        return MatrixEncoder(positional_names(features.shape[1]), named=False)
    columns = list(features.columns)
    if not all(map(frames.holds_numbers, set(features.dtypes))):
        if features.isna().to_numpy().any():
            raise frames.missing_values_error(features, DROP_THEM)
        return learn_formula(formula_of_columns(columns, needs.intercept), features, table.weights)
    for name, dtype in zip(columns, features.dtypes, strict=True):
        if table.named and dtype.kind in "iu":
            frames.point_out_identifier(features[name])
    return MatrixEncoder(columns, table.named)


def new_schema(
    encoder: Encoder, formula: Formula | None, label: str, classes: np.ndarray, needs: Needs
) -> Schema:
    intercept = needs.intercept
    if formula is not None and needs.regression:
        intercept = INTERCEPT in formula.terms
    if _has_offset(formula) and not (needs.regression and len(classes) == 2):
        raise ValueError("offset() needs a logistic or probit model of two classes. Remove it.")
    if not encoder.names and not (needs.regression and intercept):
        raise ValueError("The model has no features. Name at least one column that varies.")
    if not needs.discrete:
        size = (len(encoder.names) + intercept) * (len(classes) - 1 if needs.regression else 1)
        cure = "Use fewer columns or classes: the covariance has an entry for every pair."
        _limits.require(size, _limits.COEFFICIENTS, "coefficients", cure)
    event = labels.event_index(needs.event, classes)
    return Schema(encoder, formula, label, classes, event, intercept, 0, 0.0, 0, {})


def unique_names(names: Sequence[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "'"
        unique[name] = None
    return list(unique)


def _require_plain_terms(formula: Formula | None) -> None:
    if formula is None:
        return
    for term in formula.terms:
        bare = term[0].removeprefix("C(").removesuffix(")")
        if term != INTERCEPT and (len(term) > 1 or not ALIAS.fullmatch(bare)):
            raise ValueError(
                f"Naive Bayes takes plain columns, not {formula.spelled_out(':'.join(term))!r}. "
                "Add it to the data as a column."
            )
    if not formula.feature_columns:
        raise ValueError("The model has no features. Name at least one column.")
