"""Rows to predict, encoded as the training rows were."""

from functools import partial
from typing import Any

import pandas as pd

from bayes_linclass.data import frames
from bayes_linclass.data.design import Encoder, cure_for_nan
from bayes_linclass.data.matrices import require_finite
from bayes_linclass.data.states import StateEncoder
from bayes_linclass.solvers.rows import Rows, RowSource


def new_rows(encoder: Encoder, data: Any, owner: str) -> RowSource:
    if not frames.is_dask(data):
        return _checked_rows(encoder, owner, data)
    from bayes_linclass.data.partitioned import rows_to_predict

    return rows_to_predict(data, partial(_checked_rows, encoder, owner))


def index_of(data: Any) -> pd.Index | None:
    if isinstance(data, pd.DataFrame):
        return data.index
    return data.index.compute() if frames.is_dask(data) and hasattr(data, "index") else None


def _checked_rows(encoder: Encoder, owner: str, data: Any) -> Rows:
    rows = encoder.encode(data, owner)
    if not isinstance(encoder, StateEncoder):
        cure = cure_for_nan(encoder, "Fill in or remove those rows.")
        require_finite(rows, encoder.names, index_of(data), cure)
    return rows
