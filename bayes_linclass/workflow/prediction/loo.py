"""Leave-one-out prediction of each row's label from its features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array, HeldOut, Rows, RowSource
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.report.cards import Card, Displayed
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.moves import LEAST_LOG, Source
from bayes_linclass.workflow.prediction.scores import Scores
from bayes_linclass.workflow.prediction.vocabulary import vocabulary_leak


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Displayed):
    """The result of `loo()`. A row of counts is left out whole, with all of its trials.

    Attributes
    ----------
    elpd, se : the summed log probability of each label with its row left out, and its error.
    pointwise : that log probability for each row. A row of weight 2 enters `elpd` twice. For
        counts, it is the binomial probability of the row's successes.
    flagged : for each row, whether its value is unreliable.
    probabilities : (n, K) left-out class probabilities, in the order of `classes_`.
    index : the rows' labels in the training data.
    method : how they were worked out.
    """

    elpd: float
    se: float
    pointwise: Array
    flagged: Array
    probabilities: Array
    index: pd.Index
    method: str
    _schema: Schema
    _scores: Scores
    _caution: str | None
    _leak: str | None
    # The grouping whose levels were left out whole, if any.
    _grouping: str | None

    def _card(self) -> Card:
        lines = [f"elpd {self.elpd:.2f} ± {self.se:.2f}, by {self.method}."]
        if self.flagged.any():
            lines.append(
                f"Unreliable in {counted(self.flagged.sum(), 'row')}, which `flagged` marks. Such "
                f"a row moves the posterior much, and could not be refitted here. {self._cure}"
            )
        else:
            lines.append("No row is flagged as unreliable.")
        title = "Leave-one-out" if self._grouping is None else f"Leave one {self._grouping} out"
        return Card(title, lines, None, self._notes)

    @property
    def _notes(self) -> list[str]:
        doubts, schema = filter(None, [self._caution, self._leak]), self._schema
        return [*doubts, schema.describe_classes(), schema.describe_rows()]

    @property
    def _cure(self) -> str:
        # scikit-learn takes one label for each row.
        other = "" if self._schema.is_of_counts else ", or with cross_val_score"
        return f"Confirm these figures on held-out rows{other}."

    @property
    def _unreliable(self) -> str | None:
        if not self.flagged.any():
            return None
        text = f"Leave-one-out is unreliable in {counted(self.flagged.sum(), 'row')}"
        many = f"{text} of {len(self.flagged):,}. {self._cure}"
        return many if self.flagged.mean() > 0.1 else f"{text}."

    @property
    def _ranks_are_noise(self) -> bool:
        """With no skill the probabilities hardly differ, and the shortcut's error ranks them."""
        if self.flagged.mean() <= 0.5:
            return False
        gain, error = self._scores.total_and_error(self._scores.gains / self._scores.weights)
        return gain < error

    @property
    def _judged(self) -> Judged:
        scheme, notes = f"each {self._grouping or 'row'} left out", [*filter(None, [self._leak])]
        doubts = self._caution, self._unreliable, self._ranks_are_noise
        return Judged(self._schema, self._scores, scheme, notes, *doubts)


def leave_one_out(fit: BayesianFit, design: Design) -> LeaveOneOut:
    rows, index = _table_rows(design)
    if not design.schema.is_of_counts:
        return _scored(Source(fit, design, rows, None), index, fit.held_out(design))
    key = f"held out {fit.seed} {fit.method.name}"
    if key not in design.worked_out:
        with borrowed_threads():
            design.worked_out[key] = fit.held_out_counts(design, rows.in_memory("A refit"))
    return _scored(Source(fit, design, rows, None), index, design.worked_out[key])


def leave_one_group_out(fit: BayesianFit, design: Design, factor: int) -> LeaveOneOut:
    rows, index = _table_rows(design)
    return _scored(Source(fit, design, rows, factor), index, fit.held_out(design, factor))


def _table_rows(design: Design) -> tuple[RowSource, pd.Index]:
    design.require_table_rows("Leave-one-out")
    rows, schema = design.rows, design.schema
    if not schema.is_of_counts:
        return rows, design.index
    if isinstance(rows, Rows):
        return rows.as_in_the_table(), design.index[rows.opens_a_row]
    cells, cure = schema.n_rows * len(schema.encoder.names), "Fit a sample of the rows."
    _limits.require(cells, _limits.CELLS, "cells to gather from Dask, to leave out counts", cure)
    return rows.subsample(schema.n_rows).as_in_the_table(), pd.RangeIndex(schema.rows_used)


def _scored(source: Source, index: pd.Index, held_out: HeldOut) -> LeaveOneOut:
    fit, design, rows, factor = source.fit, source.design, source.rows, source.unseen
    logs, schema = held_out.log_probabilities, design.schema
    if held_out.unlabelled is not None:
        source = replace(source, rows=held_out.unlabelled[0], known=held_out.unlabelled[1])
    if held_out.of_counts is None:
        target, weights = rows.collect(lambda block: np.stack([block.target, block.frequencies]))
        pointwise = own_class(logs, target := target.astype(np.intp))
    else:
        rows = rows.in_memory("Leave-one-out")
        target, weights, pointwise = rows.target, rows.frequencies, held_out.of_counts.copy()
    groups = None if factor is None else rows.in_memory("A group").levels[:, factor]  # type: ignore[index]
    grouping = None if factor is None else schema.groups[factor].name
    if design.clusters is not None and schema.survey is not None:
        groups = design.clusters.of_rows[design.rows.in_memory("A survey").opens_a_row]
        grouping = "cluster" if schema.survey.n_clusters else None
    scores = Scores(
        np.maximum(logs, LEAST_LOG),
        target,
        weights,
        groups,
        schema.reported_classes,
        source,
        schema.survey is not None,
    )
    elpd, se = scores.total_and_error(pointwise)
    if leak := vocabulary_leak(design):
        warn(leak, DataWarning)
    by_row = pointwise, held_out.flagged.copy(), np.exp(logs).T, index
    doubts = fit.caution(design), leak
    return LeaveOneOut(elpd, se, *by_row, held_out.method, schema, scores, *doubts, grouping)
