"""A training table with gaps, made ready for a formula to learn its knots and levels from."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import counted
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.training import Table
from bayes_linclass.numerics.rows import Array, Rows

# Of a column that is imputed: the share and the number of its values that must be known.
LEAST_SHARE, FEWEST_VALUES = 0.1, 10
ASKS_FOR_GAPS = re.compile(r"\b(isnan?|isnull|notna|notnull|fillna|nan_to_num|isfinite)\(")


def require_enough_values(frame: pd.DataFrame) -> None:
    for name, known in frame.count().items():
        if known < min(max(LEAST_SHARE * len(frame), FEWEST_VALUES), len(frame)):
            raise ValueError(
                f"Column {name!r} is nearly all missing: it has {counted(known, 'value')} in "
                f"{len(frame):,} rows. Imputing needs at least {LEAST_SHARE:.0%} of them, and "
                f"{FEWEST_VALUES} or more. Leave the column out."
            )


def refuse_tests_for_gaps(formula: Formula, incomplete: list[str]) -> None:
    for factor in filter(ASKS_FOR_GAPS.search, formula.every_factor):
        if set(formula.columns_in([factor])) & set(incomplete):
            raise ValueError(
                f"{formula.spelled_out(factor)} looks for missing values, and a completed table "
                "has none. Remove it, or add its result to the data as a column."
            )


def with_repeats_apart(table: Table) -> Table:
    """A row of weight 3 is three rows, and each has its own missing value."""
    if table.weights is None:
        return table
    rows = Rows(table.weights[:, None], table.labels, table.weights, counts=table.counts)
    owners = np.cumsum(rows.opens_a_row) - 1
    weights = rows.as_in_the_table().frequencies[owners]
    is_split = table.features.isna().to_numpy().any(axis=1) & (weights % 1 == 0)
    copies = np.where(is_split, weights, 1)
    cure = "If the weights are a survey's, give them as such."
    _limits.require(copies[is_split].sum(), _limits.IMPUTED_REPEATS, "repeats to impute", cure)
    places = np.repeat(np.arange(len(copies)), copies := copies.astype(np.intp))
    nth = np.arange(len(places)) - (np.cumsum(copies) - copies)[places]
    table = replace(table, weights=table.weights / copies)
    return table.take(places[np.lexsort((places, nth, owners[places]))])


def spread_over_gaps(column: pd.Series, opens_a_row: Array) -> pd.Series:
    """With known values of evenly spaced ranks, which leaves quantiles and moments as they were."""
    firsts = np.flatnonzero(opens_a_row)
    is_gap = column.isna().to_numpy()[firsts]
    known = firsts[~is_gap]
    known = known[np.argsort(_ranks(column.iloc[known]), kind="stable")]
    chosen = ((np.arange(is_gap.sum()) + 0.5) / is_gap.sum() * len(known)).astype(np.intp)
    firsts[is_gap] = np.random.default_rng(0).permutation(known[chosen])
    return column.iloc[firsts[np.cumsum(opens_a_row) - 1]].set_axis(column.index)


def _ranks(column: pd.Series) -> Array:
    return pd.factorize(column, sort=True)[0]
