"""The schema: what a model's columns and classes mean."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import as_written, counted, listing
from bayes_linclass.data.formulas.empty_cells import EmptyCells
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis
from bayes_linclass.data.formulas.transforms import unlisted_part
from bayes_linclass.data.gaps.imputer import Imputer
from bayes_linclass.data.gaps.record import GapCounts
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.survey import SurveyCounts
from bayes_linclass.data.tables.matrices import MatrixEncoder
from bayes_linclass.data.tables.states import StateEncoder

Encoder = MatrixEncoder | FormulaEncoder | GroupedEncoder | StateEncoder


@dataclass(frozen=True, eq=False)
class Schema:
    """All that a fitted model remembers of its data. Classes are sorted.

    `switches` are the raw columns that held 0 and 1 only; None if a saved model does not say.
    `quartiles` are those of the raw columns that a formula transforms, and `percentiles` are the
    rounded values at which a column's curve is shown. `event`, `reference` and
    `order` are positions among the classes; a reference that is the first class is None.
    `warnings` are those that the fit gave. `value_labels` has, by column and code, the labels
    from a Stata or SPSS file. A row of counts is up to two of `n_rows`. Under a formula of counts,
    `count_rows` is their number: 0 with plain labels, and None if a file does not say.
    `gaps` are those of the training rows, and the `imputer` fills those of new ones.
    `class_counts` are by repeats, and not by a survey's weights. They are None if not recorded.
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
    quartiles: dict[str, list[float]] = field(default_factory=dict)
    reference: int | None = None
    order: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    empty_cells: tuple[EmptyCells, ...] = ()
    value_labels: dict[str, dict[float | str, str]] | None = None
    count_rows: int | None = None
    percentiles: dict[str, list[float]] | None = None
    survey: SurveyCounts | None = None
    gaps: GapCounts | None = None
    imputer: Imputer | None = None
    class_counts: list[float] | None = None

    @property
    def is_of_counts(self) -> bool:
        return self.formula is not None and len(self.formula.response) == 2 and self.count_rows != 0

    @property
    def lost_its_table_rows(self) -> bool:
        return self.is_of_counts and self.count_rows is None

    @property
    def rows_used(self) -> int:
        return self.count_rows or self.n_rows

    def with_count_rows(self, count: int) -> "Schema":
        counts = self.formula is not None and len(self.formula.response) == 2
        return replace(self, count_rows=count) if counts else self

    @property
    def groups(self) -> tuple[GroupFactor, ...]:
        return self.encoder.factors if isinstance(self.encoder, GroupedEncoder) else ()

    @property
    def by_formula(self) -> FormulaEncoder | None:
        """The encoder of a formula's population-level columns."""
        encoder = self.encoder
        if isinstance(encoder, GroupedEncoder):
            return encoder.population
        return encoder if isinstance(encoder, FormulaEncoder) else None

    @property
    def smooths(self) -> tuple[SmoothBasis, ...]:
        return () if self.by_formula is None else self.by_formula.smooths

    @property
    def smooth_names(self) -> list[str]:
        if (encoder := self.by_formula) is None:
            return []
        return unique_names([encoder.formula.spelled_out(b.term.label) for b in encoder.smooths])

    @property
    def n_plain(self) -> int:
        """How many encoded columns come before the smooths' penalised ones."""
        return len(self.encoder.names) if self.by_formula is None else self.by_formula.n_plain

    @property
    def columns_in_terms(self) -> list[str]:
        """The raw columns, without those that only say which group a row is in."""
        if not isinstance(self.encoder, GroupedEncoder):
            return self.encoder.columns
        return self.encoder.formula.columns_in(self.encoder.formula.every_factor)

    @property
    def class_names(self) -> list[str]:
        return list(map(str, self.class_labels))

    @property
    def class_labels(self) -> list[Any]:
        return list(map(as_written, self.classes.tolist()))

    @property
    def contrast_order(self) -> list[int]:
        """The classes with the baseline first, so that with two the event is second."""
        if self.order:
            return list(self.order)
        first = (self.reference or 0) if self.event is None else 1 - self.event
        return [first, *(k for k in range(len(self.classes)) if k != first)]

    @property
    def shown_order(self) -> list[int]:
        """The classes as tables and figures list them."""
        return list(self.order or range(len(self.classes)))

    @property
    def contrast_names(self) -> list[str]:
        names = self.class_names
        return [names[k] for k in self.contrast_order]

    @property
    def n_sets(self) -> int:
        """How many sets of slopes a regression has."""
        return 1 if self.order else len(self.classes) - 1

    @property
    def cutpoint_names(self) -> list[str]:
        """They take the place of the intercept."""
        has_them = self.order and self.intercept
        return [f"{a}|{b}" for a, b in pairwise(self.contrast_names)] if has_them else []

    @cached_property
    def column_names(self) -> list[str]:
        return unique_names(["Intercept"] * self.intercept + self.encoder.names)

    @cached_property
    def coefficient_names(self) -> list[str]:
        if self.order:
            return unique_names([*self.cutpoint_names, *self.encoder.names])
        if self.event is not None:
            return self.column_names
        columns = self.column_names
        return [f"{label}: {name}" for label in self.contrast_names[1:] for name in columns]

    @cached_property
    def plain_coefficient_names(self) -> list[str]:
        """Without those of the smooths' penalised columns."""
        names = self.coefficient_names
        each = len(names) // self.n_sets
        plain = each - len(self.encoder.names) + self.n_plain
        return [name for j, name in enumerate(names) if j % each < plain]

    @property
    def reported_classes(self) -> list[int]:
        """The classes that a table speaks of: the event alone, if there are two."""
        return self.shown_order if self.event is None else [self.event]

    @property
    def outcome(self) -> str:
        """What a positive effect favours, for a caption. Unordered classes each have their own."""
        names = self.contrast_names
        if self.order:
            return f"{self.label} from {names[0]} to {names[-1]}"
        return "" if self.event is None else f"{self.label} = {names[1]}"

    def captioned(self, table: pd.DataFrame, *more: str | None, outcome: str = "") -> pd.DataFrame:
        """A table that names its outcome wherever it is shown or drawn."""
        table.attrs["outcome"] = outcome = outcome or self.outcome
        return table.rename_axis(columns="; ".join(filter(None, [outcome, *more])) or None)

    def describe_classes(self) -> str:
        baseline, *others = (self.class_labels[k] for k in self.contrast_order)
        if self.order:
            return f"The classes of {self.label}, in order, are {listing([baseline, *others], 12)}."
        if self.event is not None:
            return f"The event is {self.label} = {others[0]!r}, against {baseline!r}."
        return f"The classes of {self.label} are {listing([baseline, *others])}."

    def describe_groups(self) -> str:
        counts = ", ".join(f"{counted(len(g.levels), 'level')} of {g.name}" for g in self.groups)
        return counts and f"Groups: {counts}."

    def describe_rows(self) -> str:
        text, trials = f"{counted(self.rows_used, 'row')} used", f"{self.total_weight:,.12g} trials"
        if self.is_of_counts and self.survey is None:
            text = f"{text}, with {trials} in all" if self.count_rows else f"{trials} used"
        elif self.total_weight != self.n_rows and self.survey is None:
            text += f", with a total weight of {self.total_weight:,.10g}"
        if self.dropped:
            by_column = ", ".join(f"{name}: {n:,}" for name, n in self.missing.items())
            text += f"; {self.dropped:,} dropped for missing values ({by_column})"
        return " ".join(
            [f"{text}.", *(each.describe() for each in (self.survey, self.gaps) if each)]
        )

    def after(self, earlier: "Schema") -> "Schema":
        """With the counts of an earlier batch of rows added."""
        known = self.count_rows and earlier.count_rows
        counts: Any = self.class_counts, earlier.class_counts
        return replace(
            self,
            n_rows=self.n_rows + earlier.n_rows,
            count_rows=known and self.rows_used + earlier.rows_used,
            total_weight=self.total_weight + earlier.total_weight,
            dropped=self.dropped + earlier.dropped,
            class_counts=np.add(*counts).tolist() if None not in counts else None,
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
            if any(not {*g.grouping} <= formula.aliases.keys() for g in formula.groups):
                raise ValueError("A formula's groupings must be columns.")
            for expression in [*formula.every_factor, *formula.response]:
                part = unlisted_part(expression)
                if part is not None:
                    raise ValueError(
                        f"A saved formula may use only the listed transforms (docs/saving.md), and "
                        f"{formula.spelled_out(part)!r} in {formula.spelled_out(expression)!r} is "
                        "not one. Add its result to the data as a column and refit, or use pickle "
                        "for a file that only you will open."
                    )


def unique_names(names: Sequence[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "'"
        unique[name] = None
    return list(unique)
