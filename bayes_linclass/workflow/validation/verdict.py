"""The `Validation` that `validate()` returns, and the rows that it speaks of."""

import os
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.checks import sentences, tables
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.tolerances import BANDS, FAIR, GOOD, POOR
from bayes_linclass.data.design import Design
from bayes_linclass.data.tables.strongest import strongest
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Rows, RowSource, spread_positions
from bayes_linclass.report.cards import MOST_ROWS as MOST_SHOWN
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.report.templating import figure_text
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.validation.containers import reference_container
from bayes_linclass.workflow.validation.findings import Findings
from bayes_linclass.workflow.validation.record import delivered, record_of, require_page_options

MOST_ROWS = 20_000
SHOWN = ["mean", "reference_mean", "mean_error", "mean_error_mcse", "sd_ratio", "sd_ratio_mcse"]


class Validation(Displayed):
    """A posterior set against a reference, as `validate()` and `compare_posteriors` give it.

    Attributes
    ----------
    verdict : "good", "fair", "poor" or "inconclusive"; the worse of the next two.
    coefficient_verdict, prediction_verdict : the same, for each half. For a `pm.Model` no
        probabilities are compared, and the second is "not shown".
    reasons : sentences that say what is off, by how much, and what to do.
    table : a row per coefficient, and with groups per sd, correlation and level effect.
        `mean_error` is in reference sd; `*_mcse` are Monte Carlo errors.
    probabilities : a row per row checked, and per class if there are more than two.
    diagnostics : the reference's own R-hat, ESS, divergences and BFMI, or Pareto k and ESS.
    tolerances : the bands that were applied.
    """

    def __init__(
        self,
        agreement: Agreement,
        design: Design | None,
        index: pd.Index,
        level: float,
        cure: Callable[[Agreement], str | None],
        reported: BayesianFit | None = None,
    ) -> None:
        self._agreement, self._design, self._level = agreement, design, level
        self._other: Judged | None = None
        self._reported = reported or agreement.parameters.fit
        limit, scope = (GOOD, []) if reported is None else reported.scope
        self.verdict = _at_best(agreement.verdict, limit)
        self.coefficient_verdict = _at_best(agreement.verdict_on(agreement.coefficient_band), limit)
        self.prediction_verdict = "not shown"
        if agreement.predictions is not None:
            self.prediction_verdict = agreement.verdict_on(agreement.prediction_band)
        self.tolerances = agreement.tolerances
        self.diagnostics = agreement.reference.diagnostics
        self.table = tables.coefficient_table(agreement, _checks.tails(level))
        self.probabilities = tables.probability_table(agreement, index)
        self.reasons = [sentences.headline(agreement, agreement.verdict)]
        if self.verdict != agreement.verdict:
            self.reasons = [
                f"The fits are {agreement.verdict}, but there are too few completed tables."
            ]
        if agreement.is_sound:
            self.reasons += sentences.findings(agreement, self.table, self.probabilities)
        self.reasons += sentences.scope(agreement)
        # What to do about the verdict, which a report puts at its top.
        self._advice = [agreement.caveat] if agreement.caveat else []
        if agreement.verdict == "inconclusive":
            self._advice += sentences.no_verdict(agreement)
        elif not agreement.band.settled:
            self._advice.append(sentences.close_call(agreement))
        shown_to_err = agreement.band.best != GOOD and agreement.is_sound
        if shown_to_err and agreement.is_of_draws:
            self._advice += sentences.far_off(agreement)
        if shown_to_err or (agreement.verdict == "fair" and agreement.parameters.are_coefficients):
            self._advice += filter(None, [cure(agreement)])
        self._advice += scope
        self.reasons += self._advice

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """A row per pair of coefficients, sds and correlations, the largest error first."""
        return tables.correlation_table(self._agreement)

    @cached_property
    def reference(self) -> Any:
        """The reference draws in ArviZ's container; importance draws are resampled by weight."""
        source, fit = self._agreement.reference, self._agreement.parameters.fit
        if source.run is not None and source.run.container is not None:
            return source.run.container
        assert fit is not None
        return reference_container(fit, self._design, source)

    def to_dict(self) -> dict[str, Any]:
        """Every figure of the report, as plain values that `json.dumps` accepts."""
        return deepcopy(self._record)

    def _beside(self, other: Judged | None) -> Self:
        """With a section on another table, in a report that is yet to be made."""
        self._other = other
        return self

    @cached_property
    def _findings(self) -> Findings | None:
        """What the model says, which others' draws cannot be asked."""
        fit = self._reported
        return (
            None
            if fit is None or self._agreement.is_of_draws
            else Findings(fit, self._design, self._level, self._other)
        )

    @cached_property
    def _record(self) -> dict[str, Any]:
        if self._design is not None:
            self._design.require_unchanged()
        return record_of(self, self._agreement, self._findings)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str | None = None
    ) -> str | None:
        """Write the report as one self-contained file, or return it if there is no path."""
        from bayes_linclass.report.page import render, render_check

        require_page_options(path, title)
        if self._findings is None:
            return delivered(render_check(self._record, self, title), path)
        return delivered(render(self._record, self._findings, self, title), path)

    @cached_property
    def _samples(self) -> dict[str, Any]:
        """What figures draw from."""
        candidate, source = self._agreement.candidate, self._agreement.reference
        return {
            "label": candidate.title.removeprefix("the "),
            "reference_label": source.name,
            "reference": source.values[source.equally_weighted()],
            "draws": candidate.values(),
            "correlation": candidate.correlation,
            "run": source.run,
            "ends": [0.03, 0.97] if candidate.parameters.by_quantiles else [0.001, 0.999],
        }

    @property
    def _leading(self) -> pd.DataFrame:
        """The table without the effects of single levels."""
        return self.table[: self._agreement.parameters.n_leading]

    def _card(self) -> Card:
        fit = self._agreement.parameters.fit
        notes = [] if fit is None else [fit.schema.describe_classes(), fit.schema.describe_rows()]
        figures = (f"{name} {figure_text(value)}" for name, value in self.diagnostics.items())
        notes.append(f"Reference: {', '.join(figures)}.")
        table = self._leading[SHOWN].round(dict.fromkeys(SHOWN[2:], 3))
        if len(table) > MOST_SHOWN:
            table, note = strongest(table, MOST_SHOWN // 2, by=table["mean_error"].abs())
            notes.insert(0, f"Those furthest off are shown. {note}")
        if hidden := len(self.table) - len(self._leading):
            notes.insert(
                0, f"The verdict covers {hidden:,} level effects too, which are not shown."
            )
        return Card(f"Verdict: {self.verdict}", self.reasons, table, notes, self.verdict)


def _at_best(verdict: str, limit: int) -> str:
    if verdict in BANDS:
        return BANDS[max(BANDS.index(verdict), limit)]
    return BANDS[POOR] if limit == POOR else verdict


def severity(agreement: Agreement) -> tuple[int, float]:
    """By which the worst of several is chosen."""
    order = BANDS[GOOD], BANDS[FAIR], "inconclusive", BANDS[POOR]
    return order.index(agreement.verdict), tables.largest_errors(agreement)["mean_error"]


def sampled_rows(rows: RowSource, index: pd.Index | None) -> tuple[Rows, pd.Index]:
    """The rows whose probabilities are compared, and their labels."""
    if rows.n_rows == 0:
        raise ValueError("X has no rows, so there are no probabilities to check.")
    chosen = rows.subsample(MOST_ROWS)
    if not isinstance(rows, Rows) and chosen.n_rows < rows.n_rows:
        return chosen, pd.Index([f"{place} of a sample" for place in range(chosen.n_rows)])
    positions = spread_positions(rows.n_rows, chosen.n_rows)
    return chosen, pd.Index(positions) if index is None else index[positions]
