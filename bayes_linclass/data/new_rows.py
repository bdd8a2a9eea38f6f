"""Rows to predict, encoded as the training rows were."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from bayes_linclass.data.design import BY_FORMULA, cure_for_nan
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.extrapolation import each_spline_once
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.data.schema import Encoder
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import require_finite
from bayes_linclass.data.tables.states import StateEncoder
from bayes_linclass.numerics.rows import Rows, RowSource


def new_rows(encoder: Encoder, data: Any, owner: str, new_groups: bool = False) -> RowSource:
    """With `new_groups`, every level of a grouping is unseen, and its column may be absent."""
    if not frames.is_dask(data):
        return _checked_rows(encoder, owner, new_groups, data)
    from bayes_linclass.data.partitioned import rows_to_predict

    return rows_to_predict(data, partial(_checked_rows, encoder, owner, new_groups))


@each_spline_once
def scenario_rows(encoder: Encoder, frame: pd.DataFrame) -> Rows:
    """Rows with some columns set to other values. The caller says which groups they are in."""
    encode = encoder.encode_terms if isinstance(encoder, GroupedEncoder) else encoder.encode
    with turn_with(frame, encoder.formula if isinstance(encoder, BY_FORMULA) else None):
        rows = encode(frame, "model")
    return _finite(rows, encoder, frame)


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


@each_spline_once
def _checked_rows(
    encoder: Encoder, owner: str, new_groups: bool, data: Any, partition: int = 0
) -> Rows:
    with turn_with(data, encoder.formula if isinstance(encoder, BY_FORMULA) else None):
        if isinstance(encoder, GroupedEncoder):
            rows = encoder.encode(data, owner, True, new_groups, partition)
        elif isinstance(encoder, FormulaEncoder):
            rows = encoder.encode(data, owner, note=True)
        else:
            rows = encoder.encode(data, owner)
    return _finite(rows, encoder, data)


def _finite(rows: Rows, encoder: Encoder, data: Any) -> Rows:
    if not isinstance(encoder, StateEncoder):
        cure = cure_for_nan(encoder, "Fill in or remove those rows.")
        require_finite(rows, encoder.names, index_of(data), cure)
    return rows
