"""What both logistic estimators say of their curves."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.fits import curves


class WithCurves:
    _fit: Any

    def curve(
        self,
        column: str,
        at: Any = None,
        *,
        reference: Any = None,
        holding: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The log odds at values of a raw column, less those at a reference value, with intervals.

        It sums every term that the column is in. Under another link it is of the linear predictor.
        There is a curve for each level of any factor that the column interacts with, and for each
        unordered class against the baseline. `blc.manuscript_table` shows it as odds ratios.

        Parameters
        ----------
        at : the values; by default its levels, or some values across the training data.
        reference : by default its first level, or its middle value.
        holding : values for the columns that it interacts with; by default a number's median.
        """
        _checks.tails(level)
        curve = curves.asked_curve(self._fit, column, at, reference, holding)
        return self._in_own_words(curves.curve_table(self._fit, curve, level))

    def _summary_for_readers(
        self, level: float, odds_ratios: bool, **options: bool
    ) -> pd.DataFrame:
        """With contrasts in the place of the columns of curved terms."""
        table, schema = self._coefficients(level, odds_ratios, **options), self._fit.schema
        if not slopes_for_readers(schema).curves:
            return table
        contrasts = self._completed(curves.contrast_figures(self._fit, level), odds_ratios)
        return curves.with_contrasts(table, contrasts, schema)

    def _in_own_words(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    @abstractmethod
    def _coefficients(self, level: float, odds_ratios: bool) -> pd.DataFrame:
        """A row for each plain coefficient."""

    @abstractmethod
    def _completed(self, figures: pd.DataFrame, odds_ratios: bool) -> pd.DataFrame:
        """From the figures of contrasts, all of the columns that those rows can have."""
