"""Estimators that give probabilities."""

from copy import copy
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._warnings import quietly
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.new_rows import in_parts, index_of, indexed_table
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array, RowSource
from bayes_linclass.regression.maximum_likelihood import MaximumLikelihoodFit
from bayes_linclass.studies.incomplete import Incomplete, gaps_in, repeated_and_filled
from bayes_linclass.workflow.prediction.decisions import decisions

P = TypeVar("P", bound=BayesianFit | MaximumLikelihoodFit)


class ProbabilisticClassifier(Classifier[P]):
    def predict_proba(self, X: Any) -> Array:
        """(n, K) probabilities, in the order of `classes_`."""
        return as_probabilities(self._logs_by_part(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms, exact even where a probability is too small for a float."""
        return self._logs_by_part(X).T

    def predict_table(self, X: Any, *, level: float = 0.95) -> pd.DataFrame:
        """A frame with X's index: `class`, then `p_`, `lower_` and `upper_` for each class.

        The intervals are left out where a maximum-likelihood model has none.
        """
        return indexed_table(X, partial(self._without_rows()._table, _checks.tails(level)))

    def decide(self, X: Any, loss: Any = None, *, reject_cost: float | None = None) -> pd.DataFrame:
        """The `decision` of least `expected_loss` for each row (Bishop 1.5).

        `loss[k][j]` is the cost of deciding class j when the truth is k; by default 1 for any
        mistake. A row whose best decision costs more than `reject_cost` is `rejected`.
        """
        return indexed_table(X, partial(self._without_rows()._decisions, loss, reject_cost))

    def _table(self, tails: tuple[float, float], X: Any) -> pd.DataFrame:
        logs = self._log_probabilities(X)
        with quietly():
            # What there is to say of these rows has just been said.
            rows, gaps = self._rows_and_gaps(X)
        ends = self._fit.intervals(rows, tails) if gaps is None else gaps.intervals(tails)
        columns = {"class": self.classes_[logs.argmax(axis=0)]}
        names = self._schema.class_names
        for k, name in ((k, names[k]) for k in self._schema.shown_order):
            columns[f"p_{name}"] = np.exp(logs[k])
            if ends is not None:
                columns[f"lower_{name}"], columns[f"upper_{name}"] = ends[:, k]
        for j, factor in enumerate(self._schema.groups):
            levels: Any = rows.in_memory("A group").levels
            columns[f"new_{factor.name}"] = levels[:, j] < 0
        return pd.DataFrame(columns, index=index_of(X))

    def _decisions(self, loss: Any, reject_cost: float | None, X: Any) -> pd.DataFrame:
        probabilities, index = self.predict_proba(X), index_of(X)
        with turn_with(probabilities):
            return decisions(probabilities, self.classes_, loss, reject_cost, index)

    def _without_rows(self) -> Self:
        """A copy that is light enough to send to a cluster's workers."""
        return copy(self)._hold(self._fit, None)

    def _rows_and_gaps(self, X: Any) -> tuple[RowSource, Incomplete | None]:
        """Where X has gaps that the model can fill, the rows have one value in each."""
        if (gaps := gaps_in(self._schema, X)) is None:
            return self._rows(X), None
        rows = self._rows(repeated_and_filled(self._schema, *gaps, 1)[0]).in_memory("A gap")
        fit: Any = self._fit
        return rows, Incomplete(fit, rows, gaps[1])

    def _log_probabilities(self, X: Any, method: str | None = None) -> Array:
        (rows, gaps), options = self._rows_and_gaps(X), [method] * (method is not None)
        return (
            self._fit.log_predictive(rows, *options)
            if gaps is None
            else gaps.log_probabilities(method)
        )

    def _scores(self, X: Any) -> Array:
        return self._logs_by_part(X)

    def _logs_by_part(self, X: Any, method: str | None = None) -> Array:
        parts = in_parts(X, partial(self._without_rows()._log_probabilities, method=method))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def as_probabilities(logs: Array) -> Array:
    return np.exp(logs, out=logs).T
