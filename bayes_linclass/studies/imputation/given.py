"""Completed tables that were made elsewhere. Their gaps are the cells in which they differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted
from bayes_linclass._dialect import numbered
from bayes_linclass.data.design import Design
from bayes_linclass.data.gaps.coding import coded, predictors_of
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array


def tables_among(data: Any) -> list[pd.DataFrame] | None:
    """None unless it is a list of tables. A list of mappings of single values is one table."""
    if isinstance(data, dict) and any(isinstance(each, pd.DataFrame) for each in data.values()):
        raise TypeError("Give completed tables as a list, such as list(tables.values()).")
    if not (isinstance(data, list | tuple) and data):
        return None
    if isinstance(data[0], dict) and not all(map(np.ndim, data[0].values())):
        return None
    tables = [frames.as_table(each) for each in data]
    return tables if all(isinstance(each, pd.DataFrame) for each in tables) else None


def require_completed(tables: Sequence[pd.DataFrame], columns: list[str]) -> None:
    """Dropping the first table's incomplete rows would drop all that was imputed."""
    first, last = (frames.select(tables[k], columns).count().sum() for k in (0, -1))
    if first < last and len(tables[0]) == len(tables[-1]):
        raise ValueError(
            "The first table has missing values that the others do not, like the original that "
            "mice puts first. Give only the completed tables."
        )


def require_same_rows(tables: Sequence[pd.DataFrame], fixed: list[str]) -> None:
    """The `fixed` columns are those of the label, the groups, the weights and any survey."""
    first = frames.select(tables[0], fixed).astype(object).to_numpy(na_value=None)
    for number, table in enumerate(tables[1:], 2):
        if len(table) != len(first):
            raise ValueError(
                f"Completed table {number} has {counted(len(table), 'row')}, and the first has "
                f"{len(first):,}. Each must have the same rows, in the same order."
            )
        differs = frames.select(table, fixed).astype(object).to_numpy(na_value=None) != first
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise ValueError(
                f"Completed table {number} differs from the first in {fixed[column]!r}, in row "
                f"{numbered(tables[0].index[[row]])}. Only predictors may be imputed, never a "
                "label, a group or a weight. Remove those rows from every table, and keep the "
                "others in one order."
            )


def gaps_of(
    tables: Sequence[pd.DataFrame], design: Design, positions: Array
) -> tuple[Array, Array]:
    """The fields of `Completions`. `design` has the first table's rows at `positions`."""
    encoder: Any = design.schema.encoder
    columns = predictors_of(encoder)

    def values_of(number: int) -> Array:
        try:
            frame = frames.select(tables[number], columns).iloc[positions]
            values = coded(frame, columns, encoder.levels)
            if not np.isfinite(values).all():
                raise frames.missing_values_error(frame.where(np.isfinite(values)), "Fill them in.")
        except ValueError as error:
            raise ValueError(f"In completed table {number + 1}: {error}") from None
        return values

    first, numbers = values_of(0), range(len(tables))
    missing = np.zeros(first.shape, dtype=bool)
    for number in numbers[1:]:
        missing |= values_of(number) != first
    return missing, np.array([values_of(number)[missing] for number in numbers])
