"""The functions that a formula can call: formulaic's, some of them mended, and a few more."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS, stateful_transform

from bayes_linclass._checks import choice
from bayes_linclass.data.tables.frames import places_among

# Keys that we add to a transform's state when its input has too few values to learn from.
CONSTANT, USABLE_DEGREE = "constant", "usable_degree"
# And one for a spline whose bounds were given, and so are not those of its data.
DATA_RANGE = "data_range"
_ROUNDING = 4 * np.finfo(np.float64).eps


def unwrapped(values: Any) -> Any:
    return values.__wrapped__ if isinstance(values, FactorValues) else values


def as_categorical(values: Any, levels: Iterable[Any]) -> pd.Categorical:
    """formulaic would only warn of an unknown level, and then take it for the reference level."""
    levels = list(levels)
    codes, seen = pd.factorize(pd.Series(unwrapped(values)), use_na_sentinel=False)
    places, new = places_among(seen.tolist(), levels)
    if new:
        raise ValueError(
            f"it takes the new level {set(new)}. Correct or remove those rows, or refit with the "
            "level present"
        )
    return pd.Categorical.from_codes(places[codes], levels)


def _category(data: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
    data = data if levels is None else as_categorical(data, levels)
    return TRANSFORMS["C"](data, *args, **options)


def _is_constant(x: np.ndarray) -> Any:
    return np.ptp(x, axis=0) <= _ROUNDING * np.abs(x).max(axis=0)


def _scaling(transform: Callable[..., Any]) -> Any:
    """Centring a constant leaves only rounding error, which scaling would make as large as 1."""

    def scaled(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        x, learning = np.asarray(x, dtype=np.float64), not _state
        result = transform(x, *args, _state=_state, **options)
        centred = (args[0] if args else options.get("center", True)) is True
        if learning and centred and _is_constant(x).any():
            _state |= {CONSTANT: _is_constant(x).tolist(), "scale": None}
        return np.where(_state[CONSTANT], 0.0, result) if CONSTANT in _state else result

    return stateful_transform(scaled)


@stateful_transform
def _polynomial(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """Past the degree that its distinct values support, a basis would be scaled-up rounding."""
    x = np.asarray(x, dtype=np.float64)
    if not (raw or _state) and np.isfinite(x).all():
        ordered = np.sort(x)
        steps = int((np.diff(ordered) > _ROUNDING * np.abs(ordered[1:])).sum())
        if steps < degree:
            _state[USABLE_DEGREE] = steps
    usable = min(_state.get(USABLE_DEGREE, degree), degree)
    basis = TRANSFORMS["poly"](x, usable, raw, _state=_state)
    if usable == degree:
        return basis
    padded = np.pad(unwrapped(basis), ((0, 0), (0, degree - usable)))
    return FactorValues(padded, column_names=tuple(str(k + 1) for k in range(degree)))


def _spline(transform: Callable[..., Any]) -> Any:
    """As in R, a spline continues beyond the training range and does not refuse new rows."""

    def spline(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        x = np.asarray(x, dtype=np.float64)
        if len(args) < 7:
            options.setdefault("extrapolation", "extend")
        learning = not _state
        basis = transform(x, *args, _state=_state, **options)
        if learning and _is_constant(np.array(_state["knots"])):
            _state[CONSTANT] = True
        if learning and len(finite := x[np.isfinite(x)]):
            ends = [float(finite.min()), float(finite.max())]
            if ends != [_state["lower_bound"], _state["upper_bound"]]:
                _state[DATA_RANGE] = ends
        if CONSTANT in _state:
            basis.update({key: np.zeros(len(x)) for key in basis})
        return basis

    return stateful_transform(spline)


def _as_stored(name: str, *operands: Any) -> Any:
    """NumPy's own arithmetic, in which a sum of booleans is their OR. Upgraded files call it."""
    names = ("add", "negative", "cos", "exp", "expm1", "log1p", "sin", "tan", "tanh")
    return getattr(np, choice("The function", name, names))(*operands)


FUNCTIONS = {
    **TRANSFORMS,
    **{name: _scaling(TRANSFORMS[name]) for name in ("center", "scale", "standardize")},
    **{name: _spline(TRANSFORMS[name]) for name in ("bs", "cc", "cr", "cs")},
    "C": _category,
    "abs": np.abs,
    "as_stored": _as_stored,
    # formulaic's own is x to the power of 10.
    "exp10": lambda x: 10.0**x,
    "log1p": np.log1p,
    "offset": TRANSFORMS["I"],
    "poly": _polynomial,
    "sqrt": np.sqrt,
}


def is_stateful(function: Any) -> bool:
    return getattr(function, "__is_stateful_transform__", False) is True


def columns_of(values: Any) -> list[np.ndarray]:
    """The columns in what a function returned: one, a matrix, a frame or a dictionary of these."""
    if isinstance(values, dict | pd.DataFrame):
        return [column for _, part in values.items() for column in columns_of(part)]
    array = np.asarray(unwrapped(values))
    return list(array.T) if array.ndim == 2 else [array]


def width_asked(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> int | None:
    """About how many columns a call to a polynomial or a spline would make; None for others."""
    if function is FUNCTIONS["poly"]:
        sizes = ["degree"]
    elif function is FUNCTIONS["bs"]:
        sizes = ["df", "knots", "degree"]
    elif any(function is FUNCTIONS[name] for name in ("cc", "cr", "cs")):
        sizes = ["df", "knots"]
    else:
        return None
    given = options | dict(zip(sizes, args[1:], strict=False))
    df, knots, degree = (given.get(name) for name in ("df", "knots", "degree"))
    least = (0 if knots is None else np.size(knots)) + operator.index(degree or 0)
    return max(int(df or 1), least) * len(columns_of(args[0]))
