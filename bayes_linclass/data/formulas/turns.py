"""Threads take turns with pandas, whose simplest calls swap the process's warning filters."""

from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Any

from bayes_linclass._exclusive import exclusive
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.tables import frames

# On larger tables the swaps take no share of the time, and threads gain by working at once.
MOST_CELLS = 1_000_000


def turn_with(data: Any, formula: Formula | None = None) -> AbstractContextManager[Any]:
    """The user's own functions may be slow or wait for other threads, so they take no turn."""
    if frames.is_dask(data) or (formula is not None and formula.context):
        return nullcontext()
    large = hasattr(type(data), "shape") and prod(data.shape) > MOST_CELLS
    return nullcontext() if large else exclusive()
