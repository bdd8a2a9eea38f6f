"""Python values as JSON and a list of arrays, and back. Only listed kinds can come back."""

import datetime
import decimal
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass.numerics.rows import Array

# Kinds of category level that are stored as their text.
_TEXTUAL: dict[str, tuple[type, Any]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}
# Records share some arrays, such as a standardiser's. But each use of one can become a copy.
MOST_USES = 8


class Section(dict):
    """Fields that the format names. Unlike a user's mapping, it is written as a JSON object."""


class Packer:
    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        self._uses = Counter[int]()
        self.arrays: list[Array] = []

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range | pd.Index):
            return [self.pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value))}
        if sparse.issparse(value):
            return {"csr": self.pack([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, Section):
            return {name: self.pack(item) for name, item in value.items()}
        if isinstance(value, Mapping | pd.Series):
            return {"mapping": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, pd.DataFrame):
            return {"frame": self._frame(value)}
        if isinstance(value, pd.Interval):
            return {"interval": self.pack([value.left, value.right, value.closed])}
        for tag, (kind, _) in _TEXTUAL.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        raise ValueError(
            f"A saved model cannot hold {value!r}, a {type(value).__name__}. Convert such values "
            "to text or numbers and refit."
        )

    def _array(self, value: Array) -> Any:
        if value.dtype.kind not in "biufU":
            return {"objects": self.pack(value.astype(object).tolist())}
        if self._uses[id(value)] % MOST_USES == 0:
            self._places[id(value)] = len(self.arrays)
            self.arrays.append(value)
        self._uses[id(value)] += 1
        return {"array": self._places[id(value)]}

    def _frame(self, frame: pd.DataFrame) -> Any:
        def cells(column: Any) -> Any:
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
                return self.pack(column.to_numpy())
            return self.pack(np.where(pd.isna(column), None, column.astype(object)))

        columns = [[self.pack(name), cells(column)] for name, column in frame.items()]
        return [cells(frame.index.to_flat_index()), columns]


def unpack(value: Any, arrays: Sequence[Array]) -> Any:
    uses = [0] * len(arrays)

    def items(content: Any) -> list[Any]:
        if not isinstance(content, list):
            raise TypeError("something other than a list stands for a list")
        return inner(content)

    def inner(value: Any) -> Any:
        if isinstance(value, list):
            return [inner(item) for item in value]
        if not isinstance(value, dict):
            return value
        if len(value) != 1:
            return {name: inner(item) for name, item in value.items()}
        ((tag, content),) = value.items()
        match tag:
            case "float":
                return float(content)
            case "tuple":
                return tuple(items(content))
            case "mapping":
                return {inner(key): inner(item) for key, item in content}
            case "array":
                uses[content] += 1
                if uses[content] > MOST_USES:
                    raise ValueError(f"array {content} is used more than {MOST_USES} times")
                return arrays[content]
            case "objects":
                return np.fromiter(items(content), dtype=object)
            case "frame":
                return _frame(inner(content[0]), dict(items(content[1])))
            case "csr":
                data, indices, pointers, shape = items(content)
                matrix = sparse.csr_array((data, indices, pointers), shape)
                matrix.check_format(full_check=True)
                return matrix
            case "interval":
                return pd.Interval(*items(content))
            case "record":
                return {name: inner(v) for name, v in content[1].items()} | {"record": content[0]}
        return _TEXTUAL[tag][1](content) if tag in _TEXTUAL else {tag: inner(content)}

    return inner(value)


def _frame(index: Array, columns: dict[Any, Array]) -> pd.DataFrame:
    # pandas would repeat a single value down the whole index.
    if any(
        not isinstance(c, np.ndarray) or c.shape != (len(index),)
        for c in [index, *columns.values()]
    ):
        raise ValueError("a table's columns are not as long as its index")
    return pd.DataFrame(columns, index=index)
