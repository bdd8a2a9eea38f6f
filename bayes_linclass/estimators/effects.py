"""What a Bayesian model implies: average probabilities, their changes, and its equation."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from bayes_linclass import _checks
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.formulas.extrapolation import each_spline_once
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.workflow.effects import averaging, changes, hypotheses, subgroups
from bayes_linclass.workflow.effects.wide_averaging import given_matrix, is_wide_matrix
from bayes_linclass.workflow.equation.text import equation_of
from bayes_linclass.workflow.outcomes import outcomes_of


class WithEffects:
    _fit: Any

    def hypothesis(
        self, text: str | Sequence[str], *, level: float = 0.95, as_draws: bool = False
    ) -> pd.DataFrame:
        """The probability of an inequality between sums of parameters, or of each in a list.

        Names are those of `summary()`, as in ``"`rx[T.drug]` + 2 * age < 0"``. A row has the
        `mean`, `sd`, `lower` and `upper` of the left side less the right, and the `probability`.
        """
        self._fit.require_posterior()
        if as_draws:
            return hypotheses.hypothesis_draws(self._fit, text)
        return hypotheses.hypothesis_table(self._fit, text, level)

    @each_spline_once
    def average(
        self,
        X: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        at_least: Any = None,
        level: float = 0.95,
        as_draws: bool = False,
    ) -> pd.DataFrame:
        """The mean probability over some rows, such as the cells of a census.

        Parameters
        ----------
        X : by default the training rows, with their weights.
        by : columns, for a mean within each of their levels, or each quarter of a measurement.
            The table then gives each subgroup's `rows`, its `events` if the labels are at hand,
            and `p_differs`: the probability of the likelier sign of its difference from the rest.
        weights : of X: a column's name or an array.
        at_least : one of ordered classes, for the probability of it or any above it.
        as_draws : gives the draws instead, a column for each row of the table. Row i is the same
            draw of the posterior in every call, so columns can be compared.
        """
        _checks.tails(level)
        outcomes = outcomes_of(self._fit.schema, at_least)
        found = changes.average(self._fit, *self._averaged_over(X, weights, by), outcomes)
        return found.draws() if as_draws else found.table(level)

    @each_spline_once
    def marginal_effects(
        self: Any,
        X: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        level: float = 0.95,
        as_draws: bool = False,
    ) -> pd.DataFrame:
        """The average change in probability per unit of each raw column, or from level to level.

        A column that held 0 and 1 in training is changed from 0 to 1. One with no slope, as in
        I(age > 40), is changed from its lower to its upper quartile. Of a matrix with more than
        5,000 columns, only the strongest 100 are given. The arguments are those of `average`.
        """
        _checks.tails(level)
        averaged, sets = self._averaged_over(X, weights, by)
        if isinstance(averaged, Rows):
            found = changes.wide_marginal_effects(self._fit, averaged, sets)
        else:
            training = averaged
            if X is not None:
                # A loaded model, or one of Dask data, has no training rows at hand.
                with suppress(ValueError):
                    training = averaging.training_rows(self._fit, self._training("An effect"))
            found = changes.marginal_effects(self._fit, averaged, training, sets)
        return found.draws() if as_draws else found.table(level)

    @each_spline_once
    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        X: Any = None,
        *,
        scale: str = "difference",
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        at_least: Any = None,
        level: float = 0.95,
        as_draws: bool = False,
    ) -> pd.DataFrame:
        """The average probability with columns set as in `first`, against that with `second`.

        `scale` is "difference", "ratio" (the risk ratio) or "odds_ratio" (the marginal one). A
        ratio is of the two averages, draw by draw. The other arguments are those of `average`.
        """
        _checks.tails(level)
        _checks.choice("scale", scale, list(changes.SCALES))
        outcomes = outcomes_of(self._fit.schema, at_least)
        averaged, sets = self._averaged_over(X, weights, by)
        found = changes.contrast(self._fit, first, second, averaged, outcomes, scale, sets)
        return found.draws() if as_draws else found.table(level)

    def equation(self: Any, X: Any = None) -> str:
        """The model as the text of a Python function, for someone who lacks this package.

        It uses one value of each coefficient. Its comments say how far that is from
        `predict_proba`, on the training rows or on X.
        """
        self._fit.require_posterior()
        if X is not None:
            return equation_of(self._fit, self._rows_and_gaps(X)[0], "given rows")
        kept = self._design and self._training("equation() without X").rows
        return equation_of(self._fit, kept, "training rows")

    def _averaged_over(self: Any, X: Any, weights: Any, by: Any) -> tuple[Any, Any]:
        """The rows, and their sets. A wide matrix stays as it is, and others become a table."""
        wide, schema = is_wide_matrix(self._fit), self._fit.schema
        if X is not None:
            if weights is None and schema.survey and schema.survey.weighted:
                warn(
                    "The model was fitted with survey weights, and X has none, so each of its rows "
                    "counts once. Give weights=, or weights=1 if that is meant.",
                    DataWarning,
                )
            given = (given_matrix if wide else averaging.given_rows)(self._fit, X, weights)
            return given, None if by is None else subgroups.of_given_rows(schema, by, given)
        if weights is not None:
            raise ValueError("weights go with X. The training rows keep the weights of the fit.")
        design = self._training("An average without X")
        rows = design.rows if wide else averaging.training_rows(self._fit, design)
        return rows, None if by is None else subgroups.of_training_rows(design, by)
