"""Recognising tables and their columns, whichever library they come from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from scipy import sparse

from bayes_linclass import _limits
from bayes_linclass._checks import all_as_written, counted, listing, plain, suggestion
from bayes_linclass._dialect import numbered, spelled
from bayes_linclass._exclusive import exclusive
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.tables import arrow_columns, dates

IDENTIFIER_ROWS = 20


def library_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def is_dask(data: Any) -> bool:
    return library_of(data) in ("dask", "dask_expr")


def is_dask_frame(data: Any) -> bool:
    # The class is asked, since a frame also answers to the names of its columns.
    return is_dask(data) and hasattr(type(data), "iloc")


def in_pandas(data: Any) -> Any:
    """Another library's table or column, as pandas'. Anything else stays as it is.

    A table may still hold Arrow's types. `select` converts the columns that are used.
    """
    if isinstance(data, pd.Series):
        return arrow_columns.converted_column(data)
    if isinstance(data, pd.arrays.ArrowExtensionArray | pa.Array | pa.ChunkedArray):
        wrapped = data if library_of(data) == "pandas" else pd.arrays.ArrowExtensionArray(data)
        return in_pandas(pd.Series(wrapped))
    if isinstance(data, pa.Table | pa.RecordBatch):
        return arrow_columns.wrap_arrow(pa.table(data))
    if library_of(data) in ("builtins", "numpy", "pandas") or is_dask(data):
        return data
    known = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(known, nw.LazyFrame):
        return in_pandas(known.collect().to_native())
    if not isinstance(known, nw.DataFrame | nw.Series):
        return data
    if not known.implementation.is_polars():
        return known.to_pandas()
    if isinstance(known, nw.Series):
        return in_pandas(arrow_columns.wrap_polars(known.to_frame()).iloc[:, 0])
    return arrow_columns.wrap_polars(known)


def as_frame(data: Any) -> pd.DataFrame | None:
    """The data as a pandas frame with text for column names, or None if it is no table."""
    frame = _frame(data)
    return None if frame is None else arrow_columns.without_views(frame)


def _frame(data: Any) -> pd.DataFrame | None:
    data = in_pandas(data)
    if isinstance(data, Mapping) and not sparse.issparse(data):
        columns = {name: _by_position(column) for name, column in data.items()}
        one_row = all(np.ndim(column) == 0 for column in columns.values())
        data = pd.DataFrame([columns] if one_row else columns)
    elif isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        return None
    if not all(isinstance(name, str) for name in data.columns):
        data = data.set_axis([str(name) for name in data.columns], axis=1)
    return data


def _by_position(column: Any) -> Any:
    """Only pandas' own columns have an index to be aligned by."""
    own = in_pandas(column)
    return own.array if isinstance(own, pd.Series) and not isinstance(column, pd.Series) else own


def as_table(data: Any) -> Any:
    """A Dask frame as it is; otherwise as `as_frame`, for a caller outside `exclusive`."""
    if is_dask_frame(data):
        return data
    frame = _frame(data)
    with exclusive():
        return as_frame(frame)


def select(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    present = list(frame.columns)
    absent = [name for name in columns if name not in frame.columns]
    if absent:
        raise unknown_column(absent[0], present)
    if not frame.columns.is_unique:
        repeated = [name for name in dict.fromkeys(columns) if present.count(name) > 1]
        if repeated:
            raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    chosen = frame.copy(deep=False) if list(columns) == present else frame[list(columns)]
    return arrow_columns.converted(chosen)


def unknown_column(name: str, known: Iterable[str], owner: str = "data") -> ValueError:
    known = list(known)
    return ValueError(
        f"The {owner} has no column {name!r}.{suggestion(name, known)} "
        f"Its columns are {listing(known, 12)}."
    )


def holds_numbers(dtype: Any) -> bool:
    # pandas does not count Arrow's booleans as numbers, though it does all others.
    return dtype.kind == "b" or (types.is_numeric_dtype(dtype) and dtype.kind != "c")


def is_numeric(column: pd.Series) -> bool:
    if column.dtype != object:
        return holds_numbers(column.dtype)
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return types.infer_dtype(column) in kinds


def is_boolean(column: pd.Series) -> bool:
    kind = column.dtype.kind
    return kind == "b" or (column.dtype == object and types.infer_dtype(column) == "boolean")


def at_full_width(column: pd.Series) -> np.ndarray:
    """A complete column of numbers as NumPy's booleans, 64-bit whole numbers or 64-bit floats."""
    numbers = as_numbers(column).to_numpy()
    if is_boolean(column):
        return numbers == 1
    whole = types.infer_dtype(column) == "integer" and (np.abs(numbers) < 2.0**63).all()
    return column.to_numpy(dtype=np.int64) if whole else numbers


def as_numbers(column: pd.Series) -> pd.Series:
    if not is_numeric(column) and column.notna().any():
        values = column.astype(object)
        words = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
        row, value = next(iter((words if len(words) else values.dropna()).items()))
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but row {numbered([row])} holds {value!r}. "
            "Correct it, or convert the column with pandas.to_numeric."
        )
    numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    return pd.Series(numbers, column.index, name=column.name)


def levels_of(column: pd.Series, keep_unused: bool = False, declared: bool = False) -> list[Any]:
    """A categorical's levels in their own order; otherwise the values, sorted.

    NumPy's dates have levels only if the user has `declared` the column to be categories.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column if keep_unused else column.cat.remove_unused_categories()
        levels = distinct_values(used.cat.categories)
    elif column.dtype.kind in ("c" if declared else "mMc"):
        raise ValueError(
            f"Column {column.name!r} has type {column.dtype}, which is neither numbers nor "
            f"categories. {dates.CURE}"
        )
    else:
        try:
            levels = [plain(value) for value in distinct_values(column.dropna().unique())]
        except TypeError as error:
            raise TypeError(
                f"In column {column.name!r} each argument must be a string or a number ({error})."
            ) from None
        levels.sort(key=lambda value: (isinstance(value, str), value))
    cure = "If it identifies rows, leave it out; otherwise merge its rare levels."
    if len(levels) > _limits.LEVELS and dates.are_dates(levels):
        cure = f"It holds dates or times. {dates.CURE}"
    _limits.require(len(levels), _limits.LEVELS, f"levels in column {column.name!r}", cure)
    return all_as_written(levels)


def as_printed(numbers: np.ndarray) -> np.ndarray:
    """Single-precision floats as the doubles that were typed: 0.2, not 0.20000000298."""
    printed = pa.array(numbers).cast(pa.string()).cast(pa.float64()).to_numpy()
    return np.where(numbers == np.round(numbers), numbers, printed)


def distinct_values(distinct: Any) -> list[Any]:
    single = distinct.dtype in (np.float32, pd.Float32Dtype())
    return (as_printed(np.asarray(distinct, np.float32)) if single else distinct).tolist()


def places_among(values: Sequence[Any], levels: Iterable[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the levels, or -1; and the values that have none."""
    position = {level: index for index, level in enumerate(levels)}
    places = np.array([position.get(value, -1) for value in values], dtype=np.intp)
    return places, [value for value in values if value not in position]


def missing_by_column(frame: pd.DataFrame) -> dict[str, int]:
    return {str(name): int(n) for name, n in frame.isna().sum().items() if n}


def missing_values_error(frame: pd.DataFrame, cure: str) -> ValueError:
    rows = frame.index[frame.isna().any(axis=1)]
    by_column = ", ".join(f"{n:,} in {name!r}" for name, n in missing_by_column(frame).items())
    return ValueError(
        f"Missing values (NaN) in {counted(len(rows), 'row')}: {by_column}; "
        f"see row {numbered(rows[:5])}. {cure}"
    )


def refuse_stray_words(column: pd.Series) -> None:
    """Text that is nearly all numbers is a numeric column with a mistake, not categories."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "mMc":
        return
    distinct = pd.Series(column.dropna().astype(str).unique())
    numbers = pd.to_numeric(distinct, errors="coerce").notna()
    if numbers.sum() >= 7 and numbers.mean() > 0.7:
        try:
            as_numbers(column)
        except ValueError as error:
            raise ValueError(f"{error} If it does hold categories, use C() in a formula.") from None


def point_out_identifier(column: pd.Series) -> None:
    """Warn of a column that numbers the rows. One with a different text in each is refused."""
    if len(column) < IDENTIFIER_ROWS:
        return
    found = f"Column {column.name!r} looks like an identifier: it differs in nearly every row."
    if holds_numbers(column.dtype):
        head = column.iloc[:2000].to_numpy(dtype=np.float64, na_value=np.nan)
        if not np.isfinite(head).all() or (head % 1).any() or len(np.unique(head)) < len(head):
            return
        named = str(column.name).lower().replace(" ", "_").split("_")[-1] in ("id", "no", "index")
        suspect = named or np.ptp(head) < 1.2 * len(head)
    else:
        suspect = column.nunique() > 0.9 * len(column)
    if suspect and types.infer_dtype(column) == "string":
        declare = spelled("make it a categorical", "name it in --categorical")
        raise ValueError(
            f"{found} Leave it out, as in the formula 'y ~ . - {column.name}'. For a coefficient "
            f"for each of its values, {declare}."
        )
    if suspect:
        warn(
            f"{found} It is used as a feature; leave it out unless it is meant to predict the "
            "class.",
            DataWarning,
        )
