"""Features that are numbers already: arrays, sparse matrices and numeric frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from bayes_linclass._checks import counted
from bayes_linclass._dialect import numbered
from bayes_linclass.data.tables.frames import (
    as_frame,
    as_numbers,
    holds_numbers,
    select,
    unknown_column,
)
from bayes_linclass.numerics.rows import Rows, Terms


@dataclass(frozen=True, eq=False)
class MatrixEncoder:
    """Passes numbers through. Columns are matched by name if `named` and given as a table."""

    columns: list[str]
    named: bool
    kind = "numbers"

    @property
    def names(self) -> list[str]:
        return self.columns

    @property
    def levels(self) -> dict[str, list[Any]]:
        return {}

    def encode(self, data: Any, owner: str) -> Rows:
        frame = as_frame(data)
        if frame is not None and self.named and frame.columns.tolist() != self.columns:
            frame = select(frame, self.columns)
        features = as_matrix(data) if frame is None else frame_to_matrix(frame)
        require_width(features.shape[1], len(self.columns), owner)
        return Rows(features)


def some_columns(rows: Rows, columns: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """Of a matrix with these columns, only the named ones are made dense."""
    if (places := pd.Index(columns).get_indexer(names)).min(initial=0) < 0:
        raise unknown_column(names[places.argmin()], columns)
    return pd.DataFrame(replace(rows, features=rows.features[:, places]).dense(), None, names)


def positional_names(width: int) -> list[str]:
    return [f"x{j}" for j in range(width)]


def require_width(width: int, expected: int, owner: str) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {expected} features as input."
        )


def as_matrix(data: Any) -> Any:
    """A 2-D array or CSR matrix of numbers, without a copy where it is one already."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiub" and data.shape[1]:
        return data
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        matrix = check_array(
            data,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=0,
        )
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(f"X must hold numbers ({error}). For categories, pass a frame.") from None
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def frame_to_matrix(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and holds_numbers(dtype) for dtype in dtypes):
        return frame.to_numpy(dtype=np.float64)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return sparse.csr_array(frame.sparse.to_coo(), dtype=np.float64)
    return np.column_stack([as_numbers(column) for _, column in frame.items()])


def require_finite(rows: Rows, names: Sequence[str], index: pd.Index | None, cure: str) -> None:
    def total(block: Rows) -> Terms:
        with np.errstate(all="ignore"):
            return (float((block.features @ np.ones(len(names))).sum()),)

    if np.isfinite(rows.sum(total)[0]):
        return
    if rows.is_sparse:
        entries = rows.features.tocoo()
        bad = ~np.isfinite(entries.data)
        row, column, values = entries.row[bad], entries.col[bad], entries.data[bad]
    else:
        row, column = np.nonzero(~np.isfinite(rows.features))
        values = rows.features[row, column]
    if not len(row):
        raise ValueError("X holds numbers too large to add up. Rescale its columns.")
    missing = np.isnan(values)
    what = "Missing values (NaN)" if missing.any() else "Infinite values (inf)"
    if missing.any():
        row, column = row[missing], column[missing]
    counts = [f"{n:,} in {names[j]!r}" for j, n in enumerate(np.bincount(column)) if n]
    row = np.unique(row)
    raise ValueError(
        f"{what} in {counted(len(row), 'row')}: {', '.join(counts[:12])}; "
        f"see row {numbered(row[:5] if index is None else index[row[:5]])}. "
        + (cure if missing.any() else "Correct or remove them.")
    )
