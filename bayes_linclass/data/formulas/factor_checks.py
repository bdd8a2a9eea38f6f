"""Finding, by what they do, the factors that would give wrong or unsteady predictions."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted
from bayes_linclass._warnings import AliasingWarning, DataWarning, warn
from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.factors import (
    Columns,
    evaluate,
    is_categorical,
    label_columns,
    spans_intercept,
)
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.functions import CONSTANT, USABLE_DEGREE, columns_of
from bayes_linclass.data.formulas.term_algebra import repeating_factors
from bayes_linclass.numerics.rows import spread_positions

TRIAL_ROWS = 5_000

# One factor's columns on other data, or None if it cannot be computed there.
Trial = Callable[[Columns], list[np.ndarray] | None]


def check_factor(
    formula: Formula, factor: str, columns: Columns, state: dict[str, Any], values: Any
) -> None:
    """`values` are the factor's on all the rows of `columns`."""
    columns = {alias: columns[alias] for alias in ALIAS.findall(factor)}
    name, trial = formula.spelled_out(factor), partial(_trial, formula, factor, state)
    found, categorical = columns_of(values), is_categorical(values)
    if _depends_on_other_rows(trial, columns, found):
        column = next(iter(formula.columns_in([factor])), "x")
        column = column if column.isidentifier() else f"`{column}`"
        raise ValueError(
            f"The value of {name} for a row depends on the other rows, so predictions and effects "
            f"would change with the rows that they are asked for. Use center({column}), "
            f"scale({column}) or a spline, which remember the training rows; write the numbers "
            "out; or add the result to the data as a column."
        )
    if not categorical and _is_rounding_noise(trial, columns, found):
        raise ValueError(
            f"{name} varies only by rounding error, which the fit would scale up as if it were "
            "data. Leave it out."
        )
    if _depends_on_storage(trial, columns, found, categorical):
        warn(
            f"The value of {name} depends on how its columns are stored: it differs on floats, "
            "as a sum of booleans does. Convert the columns with astype(float), or add the result "
            "to the data as a column.",
            DataWarning,
        )


def require_steady_label(formula: Formula, frame: pd.DataFrame, part: str) -> None:
    """For rows that are seen one `part` at a time, where a label must not need the others."""
    for expression in formula.response:
        if len(frame) and ALIAS.search(expression) and not ALIAS.fullmatch(expression):
            # A batch of one row has no others to be tried with.
            columns = label_columns(formula, frame.iloc[[0, 0, 0]] if len(frame) == 1 else frame)
            found = columns_of(evaluate(formula, expression, columns, {}))
            if _depends_on_other_rows(partial(_trial, formula, expression, {}), columns, found):
                raise ValueError(
                    f"The label {formula.spelled_out(expression)} depends on the other rows, so it "
                    f"would mean something else in each {part}. Write the numbers out, or add it "
                    "to the data as a column."
                )


def point_out_constants(formula: Formula, state: Mapping[str, Any]) -> None:
    for call, learned in state.items():
        name = formula.spelled_out(call)
        if CONSTANT in learned or learned.get(USABLE_DEGREE) == 0:
            warn(
                f"The input of {name} does not vary, so it is taken as 0 in every row, new ones "
                "included. Leave it out.",
                DataWarning,
            )
        elif USABLE_DEGREE in learned:
            degree = learned[USABLE_DEGREE]
            warn(
                f"The input of {name} has only {counted(degree + 1, 'distinct value')}, so the "
                f"columns past degree {degree} are taken as 0. Lower the degree.",
                DataWarning,
            )


def point_out_repeats(formula: Formula, values: Mapping[str, Any]) -> None:
    reduced = {factor for factor, each in values.items() if spans_intercept(each)}
    summing = [f for f, each in values.items() if f not in reduced and _adds_up_to_one(each)]
    for factor in repeating_factors(formula.variable_terms, reduced, summing) if summing else ():
        cure = "Drop one of them."
        if factor.startswith(("cr(", "cc(", "cs(")):
            cure = "Add constraints='center' to its arguments."
        elif factor.startswith("bs("):
            cure = "Lower df, or give knots that lie above the column's least value."
        warn(
            f"The columns of {formula.spelled_out(factor)} add up to 1, so they repeat the "
            f"intercept or another term, and the data cannot tell their coefficients apart. {cure}",
            AliasingWarning,
        )


def _adds_up_to_one(values: Any) -> bool:
    parts = [] if is_categorical(values) else columns_of(values)
    return len(parts) > 1 and np.allclose(np.sum(parts, axis=0, dtype=float), 1)


def telling_rows(frame: pd.DataFrame, size: int) -> np.ndarray:
    """About `size` rows from all over a frame, with the least and greatest of each column."""
    return _spread_with_ends([column.array for _, column in frame.items()], len(frame), size)


def _spread_with_ends(columns: list[Any], n_rows: int, size: int) -> np.ndarray:
    numeric = [column for column in columns if n_rows and column.dtype.kind in "biuf"]
    ends = [end for column in numeric for end in (column.argmin(), column.argmax())]
    return np.union1d(spread_positions(n_rows, size), np.array(ends, dtype=np.intp))


def _trial(
    formula: Formula, factor: str, state: dict[str, Any], columns: Columns
) -> list[np.ndarray] | None:
    try:
        return columns_of(evaluate(formula, factor, columns, deepcopy(state)))
    except ValueError:
        return None


def _depends_on_other_rows(trial: Trial, columns: Columns, found: list[np.ndarray]) -> bool:
    if not columns or _differs_on_subsets(trial, columns, found):
        return True
    # A constant column hides how its mean is used, until new rows differ from it.
    varied = {
        alias: column + np.arange(len(column)) % 3
        for alias, column in columns.items()
        if column.dtype.kind in "if" and column.min() == column.max()
    }
    whole = trial({**columns, **varied}) if varied else None
    return whole is not None and _differs_on_subsets(trial, {**columns, **varied}, whole)


def _differs_on_subsets(trial: Trial, columns: Columns, whole: list[np.ndarray]) -> bool:
    for rows in _subsets(list(columns.values()), whole[0]):
        part = trial({alias: column[rows] for alias, column in columns.items()})
        if part is None or not _agree(part, [column[rows] for column in whole]):
            return True
    return False


def _subsets(columns: list[Any], result: np.ndarray) -> Iterator[np.ndarray]:
    """The rows' lower and upper halves, in a new order, and then some rows alone."""
    rng, rows = np.random.default_rng(0), spread_positions(len(result), TRIAL_ROWS)
    if columns[0].dtype.kind in "biuf":
        rows = rows[np.argsort(np.asarray(columns[0][rows]), kind="stable")]
    yield from (rng.permutation(half) for half in np.array_split(rows, 2) if len(half))
    yield from _spread_with_ends([*columns, result], len(result), 2)[:, None]


def _is_rounding_noise(trial: Trial, columns: Columns, found: list[np.ndarray]) -> bool:
    """Far smaller than its inputs, and quite different when they change in their last digits."""
    floats = {alias: column for alias, column in columns.items() if column.dtype == np.float64}
    if not floats:
        return False
    values = np.array(found, dtype=float)
    size = np.abs(values).max()
    if not 0 < size < 1e-14 * max(np.abs(column).max() for column in floats.values()):
        return False
    nudged = {alias: column * (1 + 1e-10) for alias, column in floats.items()}
    other = trial({**columns, **nudged})
    return other is not None and np.abs(np.array(other, dtype=float) - values).max() > size / 10


def _depends_on_storage(
    trial: Trial, columns: Columns, found: list[np.ndarray], categorical: bool
) -> bool:
    """Operators are made safe, but the user's functions and pandas's methods cannot be."""
    # Codes past 2**53 would merge as floats.
    floats = {
        alias: column.astype(float)
        for alias, column in columns.items()
        if column.dtype.kind in "bi" and np.abs(column.astype(float)).max() < 2**53
    }
    other = trial({**columns, **floats}) if floats else None
    if other is not None and categorical:
        # Levels may be spelled 1 or 1.0, so only their grouping of the rows is compared.
        found, other = ([pd.factorize(each[0])[0]] for each in (found, other))
    return other is not None and not _agree(found, other)


def _agree(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    if [column.shape for column in found] != [column.shape for column in expected]:
        return False
    first, second = np.array(found), np.array(expected)
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        return bool(((first == second) | (pd.isna(first) & pd.isna(second))).all())
    first, second = first.astype(float), second.astype(float)
    if np.array_equal(first, second, equal_nan=True):
        return True
    # Sums taken in another order differ by rounding, in single precision at worst.
    typical = np.median(np.abs(np.nan_to_num(second)))
    return bool(np.allclose(first, second, 1e-6, 1e-6 * typical + 1e-14, equal_nan=True))
