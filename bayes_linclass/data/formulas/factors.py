"""Computing a formula's factors and labels from columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.parser.types import Factor

from bayes_linclass import _limits
from bayes_linclass.data.formulas.arithmetic import as_on_floats
from bayes_linclass.data.formulas.expressions import ALIAS, run
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.functions import FUNCTIONS, is_stateful, width_asked
from bayes_linclass.data.formulas.spellings import our_spelling
from bayes_linclass.data.formulas.transforms import require_bounded, unlisted_part
from bayes_linclass.data.tables import frames

# NumPy or pandas arrays of one length, by alias.
Columns = Mapping[str, Any]


def evaluate(
    formula: Formula,
    expression: str,
    columns: Columns,
    state: dict[str, Any],
    learning: bool = False,
) -> Any:
    """Transforms take what they learned from `state`, or leave it there. Equal calls share it."""
    if expression in columns:
        return columns[expression]

    def step(source: str, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        # Only an expression that could have come from a file is held to a bounded cost.
        if unlisted_part(expression) is None:
            require_bounded(function, args, options)
        if is_stateful(function):
            width = width_asked(function, args, options) if args else None
            if width is not None and learning:
                require_room(width, len(next(iter(columns.values()))), "Ask for fewer.")
            return function(*args, **options, _state=state.setdefault(source, {}))
        return as_on_floats(function, args, options)

    # Copies, with no index but their order: a function can neither change nor align the data.
    series = {a: pd.Series(columns[a], name=a, copy=True) for a in set(ALIAS.findall(expression))}
    try:
        with np.errstate(all="ignore"):
            return run(expression, FUNCTIONS | formula.context | series, step)
    except Exception as error:
        raise cannot_compute(formula, expression, error) from None


def cannot_compute(formula: Formula, expression: str, cause: Any) -> ValueError:
    what = "label of" if expression in formula.response else "formula"
    message = f"Cannot compute the {what} {formula.text!r} on this data. "
    message += formula.spelled_out(f"In {expression}: {str(cause).rstrip('.')}.")
    return ValueError(message + our_spelling(expression))


def require_room(width: int, n_rows: int, cure: str, filled: int | None = None) -> None:
    """`filled` is how many numbers are held for a row, if not all of them."""
    _limits.require(width, _limits.COEFFICIENTS, "columns from the formula", cure)
    cure = "Pass a Dask frame, or a sparse matrix in place of the formula."
    _limits.require(
        (filled or width) * n_rows, _limits.CELLS, "cells in the formula's matrix", cure
    )


def is_categorical(values: Any) -> bool:
    if isinstance(values, FactorValues):
        return values.__formulaic_metadata__.kind is Factor.Kind.CATEGORICAL
    return isinstance(values, pd.Series | pd.Categorical) and values.dtype.kind in "OU"


def spans_intercept(values: Any) -> bool:
    """Whether formulaic drops one of the factor's columns where other terms span their sum."""
    if isinstance(values, FactorValues):
        return values.__formulaic_metadata__.spans_intercept
    return is_categorical(values)


def label_columns(formula: Formula, frame: pd.DataFrame) -> Columns:
    """The columns that the label is computed from, with numbers at full width."""
    columns = {}
    for alias in set(ALIAS.findall(" ".join(formula.response))):
        column = frame[formula.aliases[alias]]
        columns[alias] = frames.at_full_width(column) if frames.is_numeric(column) else column.array
    return columns
