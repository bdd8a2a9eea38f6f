"""Rows are paired by position. Indexes that would pair them otherwise make that ambiguous."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._warnings import DataWarning, called_from, warn

INDEXED = pd.Series | pd.DataFrame


def require_same_order(table: Any, **columns: Any) -> None:
    """Refuse a column whose index holds the table's own labels, in another order."""
    for name, column in columns.items():
        if isinstance(table, INDEXED) and isinstance(column, INDEXED) and len(table) == len(column):
            refuse_if_reordered(name, [order_marks(table, column)])


def order_marks(table: Any, column: Any) -> tuple[bool, int]:
    """Whether two indexes differ, and a number that sums to 0 over parts with equal labels."""
    if not (isinstance(table, INDEXED) and isinstance(column, INDEXED)):
        return False, 0
    if table.index.equals(column.index):
        return False, 0
    ours, theirs = (_hashes(each.index) for each in (table, column))
    return not np.array_equal(ours, theirs), int(ours.sum()) - int(theirs.sum())


def refuse_if_reordered(name: str, marks: list[tuple[bool, int]]) -> None:
    if not any(differs for differs, _ in marks) or sum(mark for _, mark in marks) % 2**64:
        return
    found = f"{name} has the same index as the features, but in another order"
    cure = (
        f"To pair rows by index, pass {name}.loc[X.index]; to pair them by position, pass "
        f"{name}.to_numpy()."
    )
    if not called_from("sklearn"):
        raise ValueError(f"{found}, so it is not clear which rows belong together. {cure}")
    # permutation_test_score reorders y on purpose, and a pipeline's step may renumber the rows.
    warn(f"{found}. scikit-learn pairs rows by position. {cure}", DataWarning)


def _hashes(index: pd.Index) -> np.ndarray:
    if index.dtype.kind in "iuf":
        # Equal labels must hash alike in any storage.
        index = pd.Index(index.to_numpy(dtype=np.float64, na_value=np.nan))
    return pd.util.hash_pandas_object(index).to_numpy()
