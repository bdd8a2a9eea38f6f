"""How well a Bayesian model predicts: rows left out, or another table."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass._warnings import (
    ApproximationWarning,
    DataWarning,
    SeparationWarning,
    noted,
    noting,
    quietly,
    warn,
)
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.calibration import STRATEGIES, Calibration, calibration_of
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.other_table import on_other_rows
from bayes_linclass.workflow.prediction.performance import NO_SLOPE, performance_of
from bayes_linclass.workflow.prediction.thresholds import net_benefits, thresholds_of


class WithJudging:
    def performance(
        self,
        groups: str | None = None,
        *,
        data: Any = None,
        weights: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The AUC, log loss, Brier score, and calibration slope and intercept, with intervals.

        They are of the leave-one-out probabilities, unless `data` is given. With more than two
        classes, "auc" is the mean over each class against the rest.

        Parameters
        ----------
        groups : a grouping whose levels are left out whole, as in `loo`.
        data : another table with its labels, or a pair (X, y). It adds `observed_to_expected`, and
            with group terms the figures of known and of new groups.
        weights : of `data`: how many times each row occurs, or a `Survey`.
        """
        _checks.tails(level)
        table = performance_of(self._judged(data, weights, groups), level)
        for doubt in table.attrs["doubts"]:
            warn(doubt, SeparationWarning if doubt == NO_SLOPE else ApproximationWarning)
        return table

    def calibration(
        self,
        bins: int = 10,
        *,
        data: Any = None,
        weights: Any = None,
        groups: str | None = None,
        level: float = 0.95,
        strategy: str = "uniform",
    ) -> Calibration:
        """Whether probabilities come true as often as they say, on the rows of `performance`.

        The bins are of equal width, or with `strategy="quantile"` of equal count.
        """
        _checks.choice("strategy", strategy, STRATEGIES)
        _limits.require(_checks.count("bins", bins), _limits.BINS, "bins", "Ask for fewer.")
        _checks.tails(level)
        judged = self._judged(data, weights, groups)
        if judged.caution is not None:
            warn(judged.caution, ApproximationWarning)
        return calibration_of(judged, bins, level, strategy)

    def thresholds(
        self,
        at: Any = None,
        *,
        data: Any = None,
        weights: Any = None,
        groups: str | None = None,
        at_least: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """What follows from acting where the probability is `at` or more, on `performance`'s rows.

        Each threshold has a `sensitivity`, `specificity`, `ppv`, `npv` and `net_benefit`, with
        `_lower` and `_upper` ends. `net_benefit_all` is that of acting on every row. Each class is
        set against the rest; or of ordered ones, that named by `at_least` and all above it.
        """
        _checks.tails(level)
        judged = self._judged(data, weights, groups)
        table = thresholds_of(judged, at, at_least, level)
        for doubt in table.attrs["doubts"]:
            warn(doubt, ApproximationWarning if doubt in judged.doubts else DataWarning)
        return table

    def _net_benefits(self, data: Any, weights: Any, at_least: Any) -> pd.DataFrame:
        judged = self._judged(data, weights)
        for doubt in judged.doubts:
            warn(doubt, ApproximationWarning)
        return net_benefits(judged, at_least, 0.95)

    def _judged(self: Any, data: Any, weights: Any, groups: str | None = None) -> Judged:
        if data is None and weights is not None:
            raise ValueError("weights go with data. The training rows keep the weights of the fit.")
        if groups is not None and not isinstance(groups, str):
            raise TypeError("groups is a grouping's name. Give another table by keyword, as data=.")
        if groups is not None and data is not None:
            raise ValueError("groups leaves out training rows. With data, leave it out.")
        if data is not None:
            self._fit.require_posterior()
            with noting():
                found = on_other_rows(self._schema, self._with_groups, data, weights)
                # So that a report says what was warned of, such as a spline used beyond its data.
                return replace(found, notes=list(dict.fromkeys([*found.notes, *noted()])))
        if groups is not None and not self._regression:
            raise ValueError("This model has no groups to leave out.")
        return (self.loo() if groups is None else self.loo(groups))._judged

    def _with_groups(self: Any, X: Any, new_groups: bool) -> tuple[Array, Array | None]:
        model = self._as_if(new_groups) if self._schema.groups else self
        logs = model._log_probabilities(X)
        with quietly():
            return logs, model._rows_and_gaps(X)[0].levels if self._schema.groups else None
