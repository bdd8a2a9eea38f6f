"""Polars and Arrow data in pandas, with no value rounded and no declared order lost.

A table's columns are only wrapped, and converted when they are used. So the others can hold
anything.
"""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

_VIEWS = (pa.string_view(), pa.binary_view())


def wrap_arrow(table: pa.Table) -> pd.DataFrame:
    gapped = {column.type for column in table.columns if column.null_count}

    def wrapper(kind: pa.DataType) -> pd.ArrowDtype | None:
        whole = types.is_integer(kind) or types.is_boolean(kind)
        plain = types.is_floating(kind) or (whole and kind not in gapped)
        return None if plain else pd.ArrowDtype(kind)

    frame = table.to_pandas(types_mapper=wrapper)
    for field in filter(_is_dictionary, table.schema):
        places = np.flatnonzero(frame.columns == field.name)
        if len(places) == 1:
            # A wrapped column would no longer say who wrote it.
            marks = b" ".join(field.metadata or ())
            ordered = field.type.ordered or b"_PL_ENUM" in marks
            listed = b"_PL_CATEGORICAL" not in marks and _is_factor(field, table.schema)
            frame.isetitem(places[0], _categorical(table[field.name], ordered, listed))
    return frame


def wrap_polars(table: nw.DataFrame[Any]) -> pd.DataFrame:
    schema = table.schema
    beyond = [name for name, kind in schema.items() if _beyond_arrow(kind)]
    # Polars itself gives pandas a date as a timestamp, and saved models hold such labels.
    days = [name for name, kind in schema.items() if kind == nw.Date]
    rest = table.drop(beyond).with_columns(table[name].cast(nw.Datetime("ms")) for name in days)
    frame = wrap_arrow(rest.to_arrow()).reindex(range(len(table)))
    for name in beyond:
        values = pd.Series(table[name].to_list(), dtype=object)
        frame.insert(table.columns.index(name), name, values)
    return frame


def without_views(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas cannot take rows from a table that has one."""
    return converted(frame, _VIEWS.__contains__)


def converted(
    frame: pd.DataFrame, chosen: Callable[[pa.DataType], bool] = lambda _: True
) -> pd.DataFrame:
    """With pandas' own types in place of Arrow's."""
    kinds = {d for d in frame.dtypes.tolist() if isinstance(d, pd.ArrowDtype)}
    kinds = {kind for kind in kinds if chosen(kind.pyarrow_dtype)}
    if not kinds:
        return frame
    columns = [converted_column(c) if c.dtype in kinds else c for _, c in frame.items()]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def converted_column(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    values = column.array.__arrow_array__()
    if types.is_dictionary(values.type):
        own = pd.Series(_categorical(values, values.type.ordered, _has_own_width(values.type)))
    elif types.is_integer(values.type) and values.null_count:
        # Any cast that pandas offers goes through floats.
        whole, gaps = values.fill_null(0).to_numpy(), values.is_null().to_numpy()
        own = pd.Series(pd.arrays.IntegerArray(whole, gaps, copy=True))
    elif types.is_date(values.type):
        # pandas has no such type, and would hold them as objects.
        return column
    else:
        own = values.to_pandas()
    return own.set_axis(column.index).rename(column.name)


def _categorical(values: pa.ChunkedArray, ordered: bool, listed: bool) -> pd.Categorical:
    """Unless it is `ordered`, or was `listed` by its writer, a dictionary follows the rows."""
    chunks = values.chunks or [pa.array([], values.type)]
    # Chunks need not share a dictionary, and it may hold a null or a value twice.
    entries = [pd.Index(chunk.dictionary.to_pandas(integer_object_nulls=True)) for chunk in chunks]
    levels = entries[0].append(entries[1:]).dropna().unique()
    codes = [
        np.append(levels.get_indexer(own), -1)[chunk.indices.cast("int64").fill_null(-1)]
        for own, chunk in zip(entries, chunks, strict=True)
    ]
    column = pd.Categorical.from_codes(np.concatenate(codes), levels, ordered)
    if ordered or listed:
        return column
    used = column.remove_unused_categories()
    return used.reorder_categories(used.categories.sort_values())


def _is_factor(field: pa.Field, schema: pa.Schema) -> bool:
    """Whether the dictionary lists the levels of a pandas categorical or an R factor."""
    written = (schema.pandas_metadata or {}).get("columns", [])
    kinds = {each.get("field_name"): each.get("pandas_type") for each in written}
    by_r = b"r" in (schema.metadata or {})
    return by_r or kinds.get(field.name) == "categorical" or _has_own_width(field.type)


def _has_own_width(kind: pa.DictionaryType) -> bool:
    """Encoding rows as they come gives 32-bit indices. pandas and R fit theirs to the levels."""
    return bool(kind.index_type.bit_width != 32)


def _is_dictionary(field: pa.Field) -> bool:
    return types.is_dictionary(field.type) and not types.is_nested(field.type.value_type)


def _beyond_arrow(kind: Any) -> bool:
    inside = kind.is_nested() and "Int128" in repr(kind)
    return inside or kind in (nw.Int128, nw.UInt128, nw.Object)
