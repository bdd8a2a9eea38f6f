"""Records from a file hold what their fields declare, and no NaN where a number is needed."""

from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from scipy import sparse

from bayes_linclass.numerics.rows import Array

# By the field's name, in any record. Levels are the user's own, and diagnostics may be undefined.
_ANY_NUMBER = frozenset(["categories", "diagnostics", "levels"])
_MAY_BE_INFINITE = frozenset(["error", "losses"])
_POSITIVE = frozenset(["prior_scale", "scale", "student_t"])
_NOT_NEGATIVE = frozenset(["alpha", "class_prior", "class_totals", "counts", "total_weight"])
# Any other single number, such as an evidence or a criterion, is only reported.
_FINITE = _POSITIVE | _NOT_NEGATIVE | {"threshold"}


def require_sound(record: Any, infinite: bool = False) -> None:
    for field in fields(record):
        name, value = field.name, getattr(record, field.name)
        if not _conforms(value, field.type):
            raise TypeError(f"{name!r} holds the wrong kind of value")
        if name in _ANY_NUMBER or (isinstance(value, float) and name not in _FINITE):
            continue
        _require_numbers(name, value, infinite or name in _MAY_BE_INFINITE)
        if value is not None and name in _POSITIVE | _NOT_NEGATIVE:
            lowest = np.min(value, initial=1)
            if lowest < 0 or (lowest == 0 and name in _POSITIVE):
                raise ValueError(f"{name!r} holds {lowest:g}")


def _require_numbers(name: str, value: Any, infinite: bool) -> None:
    if sparse.issparse(value):
        value = value.data
    if is_dataclass(value):
        require_sound(value, infinite)
    elif isinstance(value, dict):
        _require_numbers(name, list(value.items()), infinite)
    elif isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for item in value:
            _require_numbers(name, item, infinite)
    elif isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f":
        wrong = np.isnan(value) if infinite else ~np.isfinite(value)
        if wrong.any():
            raise ValueError(f"{name!r} holds NaN or infinity")


def _conforms(value: Any, declared: Any) -> bool:
    kind = np.ndarray if declared == Array else get_origin(declared) or declared
    parts = get_args(declared)
    if kind in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if kind in (int, float):
        return isinstance(value, int | float) and (kind is float or value % 1 == 0)
    if kind is list and parts:
        return isinstance(value, list) and all(_conforms(item, parts[0]) for item in value)
    if kind is dict and parts:
        return isinstance(value, dict) and all(
            _conforms(key, parts[0]) and _conforms(item, parts[1]) for key, item in value.items()
        )
    checkable = (
        isinstance(kind, type) and kind is not Any and not getattr(kind, "_is_protocol", False)
    )
    return not checkable or isinstance(value, kind)
