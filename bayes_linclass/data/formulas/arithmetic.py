"""Arithmetic that gives what it would on floats, however the numbers are stored."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_linclass.data.formulas.expressions import OPERATORS

_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_EXACT_ON_BOOLEANS = (np.multiply, np.maximum, np.minimum, np.absolute)
_ARRAY = pd.Series | np.ndarray | np.generic


def as_on_floats(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call a function. An operator or NumPy ufunc neither overflows nor adds booleans as OR.

    Whole numbers still give whole numbers, so that levels and classes are spelled 1 and not 1.0.
    """
    ufunc = next((u for known, u in OPERATORS.values() if known is function), function)
    if not isinstance(ufunc, np.ufunc) or not any(isinstance(arg, _ARRAY) for arg in args):
        return function(*args, **options)
    if len(args) > ufunc.nin:
        # NumPy would take the next argument as a place for the result, and ignore its values.
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} argument(s), not {len(args)}")
    args = tuple(arg.astype(np.float64) if holds_decimals(arg) else arg for arg in args)
    kinds = {_kind(arg) for arg in args}
    if ufunc in _LOGICAL:
        return function(*_truths(ufunc, args, kinds), **options)
    exact = kinds == {"b"} and ufunc in _EXACT_ON_BOOLEANS
    if exact or options or not kinds <= set("biuf") or not _takes(ufunc, "d"):
        return function(*args, **options)
    result = function(*map(_widened, args))
    if "f" not in kinds and _kind(result) == "f" and _takes(ufunc, "l", "l"):
        values = np.asarray(result)
        if ((np.abs(values) <= 2**53) & (values == values.round())).all():
            return result.astype(np.int64)
    return result


def holds_decimals(value: Any) -> bool:
    return _kind(value) == "O" and isinstance(value, pd.Series) and infer_dtype(value) == "decimal"


def _kind(value: Any) -> str:
    if isinstance(value, _ARRAY):
        return value.dtype.kind
    return {bool: "b", int: "i", float: "f"}.get(type(value), "O")


def _takes(ufunc: np.ufunc, given: str, returned: str = "") -> bool:
    return any(types.startswith(f"{given * ufunc.nin}->{returned}") for types in ufunc.types)


def _widened(value: Any) -> Any:
    narrow = isinstance(value, _ARRAY) and value.dtype != np.float64
    return value.astype(np.float64) if narrow else value


def _truths(ufunc: np.ufunc, args: tuple[Any, ...], kinds: set[str]) -> tuple[Any, ...]:
    """The operands of a logical operator. 0 and 1 are false and true in any storage."""
    if kinds <= {"b"} or (kinds <= set("biu") and ufunc in (np.bitwise_and, np.bitwise_or)):
        return args
    if ufunc is np.bitwise_xor and not all(
        isinstance(arg, _ARRAY) and _binary(arg) for arg in args
    ):
        raise TypeError("^ is not a power here. Write ** for one, as in I(x**2)")
    if not all(map(_binary, args)):
        raise TypeError(
            "&, | and ~ need true or false, or 0 or 1. Put each comparison in brackets, as in "
            "I((a > 1) & (b > 1))"
        )
    return tuple(arg == 1 for arg in args)


def _binary(value: Any) -> bool:
    return bool(np.all((value == 0) | (value == 1)))
