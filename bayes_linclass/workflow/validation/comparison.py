"""Several posteriors of one model against one reference, as `compare_posteriors` returns them."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass._dialect import option
from bayes_linclass.checks import sentences, tables
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.reference import Reference
from bayes_linclass.data.design import Design
from bayes_linclass.methods.ladder import formula_cure
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.report.templating import figure_text
from bayes_linclass.workflow.validation.record import delivered, record_of, require_page_options
from bayes_linclass.workflow.validation.verdict import Validation


class TimedRuns:
    """References, of which the first is drawn at once. `seconds` is the latest one's time."""

    def __init__(self, references: Iterator[Reference]) -> None:
        self.references, self.seconds = references, 0.0
        self.first = self._next()

    def __iter__(self) -> Iterator[Reference]:
        reference = self.first
        while reference is not None:
            yield reference
            reference = self._next()

    def _next(self) -> Reference | None:
        began = perf_counter()
        if (reference := next(self.references, None)) is not None:
            # Our chains go on from where they were, and NUTS starts again.
            self.seconds = self.seconds * (reference.method == "chains") + perf_counter() - began
        return reference


class PosteriorComparison(Displayed):
    """Posteriors of one model, each set against the same reference.

    Attributes
    ----------
    table : a row for each, with its `verdict` and its `seconds`. `mean_error` is the largest error
        of a mean, in reference sd; `sd_error` that of an sd, as a share of it; and
        `probability_error` that of a predicted probability. What is not known is NaN.
    checks : `{name: Validation}`, with every figure and the reasons for each verdict.
    """

    def __init__(
        self,
        agreements: Mapping[Hashable, Agreement],
        seconds: Sequence[float],
        reference_seconds: float,
        design: Design | None,
        index: pd.Index,
        level: float,
        notes: Sequence[str],
    ) -> None:
        agreements = _seconded(agreements)
        rows = [{"verdict": a.verdict} | tables.largest_errors(a) for a in agreements.values()]
        names = pd.Index(list(agreements), tupleize_cols=False)
        self.table = pd.DataFrame(rows, names).assign(seconds=list(seconds))
        self._reference_seconds, self._notes = reference_seconds, list(notes)
        self.checks = {
            name: Validation(each, design, index, level, self._cure)
            for name, each in agreements.items()
        }

    @property
    def reference(self) -> Any:
        """The reference draws, in ArviZ's container."""
        return self._first.reference

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str | None = None
    ) -> str | None:
        """Write a report with ArviZ's diagnostics as one file, or return it if there is no path."""
        from bayes_linclass.report.page import render_comparison

        require_page_options(path, title)
        record = record_of(self._first, self._first._agreement, None)
        return delivered(render_comparison(record, self, title), path)

    def _repr_html_(self) -> str:
        return replace(self._card(), figures=self._images).html()

    @cached_property
    def _images(self) -> list[tuple[str, list[str]]]:
        from bayes_linclass.report.page import comparison_images

        return comparison_images(self)

    @property
    def _first(self) -> Validation:
        return next(iter(self.checks.values()))

    @property
    def _good(self) -> list[Hashable]:
        """The quickest first."""
        good = self.table[self.table["verdict"] == "good"]
        return list(good.sort_values("seconds", kind="stable").index)

    def _cure(self, agreement: Agreement) -> str | None:
        if advice := formula_cure(agreement):
            return advice
        if self._good:
            return f"Against the same draws, {self._good[0]!r} is good."
        if not agreement.parameters.are_coefficients:
            return None
        return f"No entry is good. Refit with {option('method', agreement.reference.method)}."

    def _card(self) -> Card:
        agreement = self._first._agreement
        reference, fit = agreement.reference, agreement.parameters.fit
        figures = (f"{name} {figure_text(value)}" for name, value in reference.diagnostics.items())
        notes = [_limits_in_words(agreement), *self._notes, *sentences.scope(agreement)]
        notes.append(f"Reference: {', '.join(figures)}, seconds {self._reference_seconds:.3g}.")
        table = self.table.round({"mean_error": 3, "sd_error": 3, "probability_error": 4})
        table["seconds"] = [float(f"{seconds:.2g}") for seconds in table["seconds"]]
        table = table.dropna(axis=1, how="all")
        if table.isna().any(axis=None):
            table = table.astype(object).where(table.notna(), "–")
        subject = "A PyMC model" if fit is None else fit.model_name
        lines = self._findings() if agreement.is_sound else sentences.no_verdict(agreement)
        return Card(f"{subject}: posteriors against {reference.name}", lines, table, notes)

    def _findings(self) -> list[str]:
        """Which are good, and why any verdict is not what its row of the table suggests."""
        good = self._good
        is_timed = self.table["seconds"][self.table["verdict"] == "good"].notna().all()
        order = ", the quickest first" if is_timed and len(good) > 1 else ""
        lines = [f"Good: {listing(good, 12)}{order}." if good else "None is shown to be good."]
        for name, check in self.checks.items():
            if check.verdict == "inconclusive":
                lines.append(f"{name!r} is inconclusive. {check._advice[0]}")
            elif not check._agreement.band.settled:
                lines.append(
                    f"{name!r} is a close call, and gets the worse band. {check._advice[0]}"
                )
        return lines


def _limits_in_words(agreement: Agreement) -> str:
    limits = agreement.tolerances
    of_rows = f" and {limits.probability[0]:g} in a probability" if agreement.predictions else ""
    return (
        f"Each error is the largest of its kind. Good is up to {limits.mean[0]:g} sd in a mean, "
        f"{100 * (limits.sd[0][1] - 1):.3g}% in an sd{of_rows}."
    )


def _seconded(agreements: Mapping[Hashable, Agreement]) -> dict[Hashable, Agreement]:
    """The reference can clear a fit by its own method once another method has agreed with it."""
    others = (a for a in agreements.values() if not (a.is_of_itself or a.is_of_draws))
    second = next((each.candidate.title for each in others if each.verdict == "good"), None)
    return {n: replace(a, second=second) if a.is_of_itself else a for n, a in agreements.items()}
