"""Rows to predict, encoded as the training rows were."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from bayes_linclass.data import frames
from bayes_linclass.data.design import cure_for_nan
from bayes_linclass.data.formula_encoder import FormulaEncoder
from bayes_linclass.data.matrices import require_finite
from bayes_linclass.data.schema import Encoder
from bayes_linclass.data.states import StateEncoder
from bayes_linclass.data.turns import turn_with
from bayes_linclass.numerics.rows import Rows, RowSource


def new_rows(encoder: Encoder, data: Any, owner: str) -> RowSource:
    if not frames.is_dask(data):
        return _checked_rows(encoder, owner, data)
    from bayes_linclass.data.partitioned import rows_to_predict

    return rows_to_predict(data, partial(_checked_rows, encoder, owner))


def index_of(data: Any) -> pd.Index | None:
    """Of a Dask frame this takes a pass of its own. To label results, see `in_parts`."""
    if not frames.is_dask_frame(data):
        return data.index if isinstance(data, pd.DataFrame) else None
    return indexed_table(data, lambda part: part[[]]).index


def in_parts(data: Any, work: Callable[[Any], Any]) -> list[Any]:
    """Dask may order a frame's rows anew on each pass, so one task does all of a part's work."""
    if not frames.is_dask_frame(data):
        return [work(data)]
    from bayes_linclass.data.partitioned import by_partition

    return by_partition(data, work)


def indexed_table(data: Any, tabulate: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    first, *rest = in_parts(data, tabulate)
    return pd.concat([each for each in (first, *rest) if len(each)] or [first]) if rest else first


def _checked_rows(encoder: Encoder, owner: str, data: Any) -> Rows:
    with turn_with(data, encoder.formula if isinstance(encoder, FormulaEncoder) else None):
        rows = encoder.encode(data, owner)
    if not isinstance(encoder, StateEncoder):
        cure = cure_for_nan(encoder, "Fill in or remove those rows.")
        require_finite(rows, encoder.names, index_of(data), cure)
    return rows
