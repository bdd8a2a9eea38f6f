"""Pointing out new rows that lie far beyond the data that a spline was fitted to."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from bayes_linclass._checks import counted
from bayes_linclass._warnings import DataWarning, setting, warn
from bayes_linclass.data.formulas.factors import Columns, evaluate
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.functions import CONSTANT, DATA_RANGE, unwrapped
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis
from bayes_linclass.numerics.rows import Array

# As a share of the training range.
FAR = 0.1
MOST_NAMED = 5
P = ParamSpec("P")
R = TypeVar("R")
_SPLINES = ("bs", "cr", "cs")
_WATCHER: ContextVar[list[Array] | None] = ContextVar("watcher", default=None)
_SAID: ContextVar[set[str] | None] = ContextVar("said", default=None)


class SplineInput(NamedTuple):
    """What a spline is given now, and the range of what it was fitted to."""

    name: str
    values: Array
    low: float
    high: float

    @property
    def excess(self) -> Array:
        """How far each value is beyond the range. One that is not finite is refused elsewhere."""
        excess = np.maximum(self.low - self.values, self.values - self.high)
        return np.where(np.isfinite(excess), excess, 0.0)


def spline_inputs(
    formula: Formula, columns: Columns, state: dict[str, Any]
) -> Iterator[SplineInput]:
    """Calls are taken from the factors, since in a loaded model only those are checked as code."""
    for factor in formula.computed_factors if state else ():
        for call, argument in _spline_calls(factor):
            if (ends := _training_range(state.get(call, {}))) is not None:
                values = unwrapped(evaluate(formula, argument, columns, state))
                yield SplineInput(formula.spelled_out(argument), np.asarray(values, float), *ends)


def smooth_inputs(
    formula: Formula, bases: Iterable[SmoothBasis], values: Mapping[str, Any]
) -> Iterator[SplineInput]:
    for basis in (basis for basis in bases if basis.term.period is None):
        for factor, low, high in zip(basis.term.inputs, basis.low, basis.high, strict=True):
            given = np.asarray(unwrapped(values[factor]), float)
            yield SplineInput(formula.spelled_out(factor), given, low, high)


def point_out_extrapolation(inputs: Iterable[SplineInput]) -> None:
    far, watcher, said = {}, _WATCHER.get(), _SAID.get()
    for each in inputs:
        excess, width = each.excess, each.high - each.low
        if watcher is not None:
            watcher.append(excess > 0)
        if excess.max(initial=0.0) > FAR * width > 0:
            far[each.name] = each
    if names := [name for name in far if name not in (said or ())]:
        if said is not None:
            said.update(names)
        parts = [_described(far[name]) for name in names[:MOST_NAMED]]
        if len(names) > MOST_NAMED:
            parts.append(f"The same holds for {counted(len(names) - MOST_NAMED, 'more column')}.")
        warn(
            f"{' '.join(parts)} No data supports a spline out there, so those predictions may be "
            "far off. Check the values and their units, keep to the range, or refit with rows "
            "that cover them.",
            DataWarning,
        )


def each_spline_once(function: Callable[P, R]) -> Callable[P, R]:
    """For a call that encodes its rows many times: for intervals, subgroups or scenarios."""

    @wraps(function)
    def wrapped(*args: P.args, **options: P.kwargs) -> R:
        with setting(_SAID, set() if _SAID.get() is None else _SAID.get()):
            return function(*args, **options)

    return wrapped


def rows_beyond() -> AbstractContextManager[Any]:
    """Collects a mask of the rows beyond its data from each spline, however deep in a pipeline."""
    return setting(_WATCHER, [])


def _described(spline: SplineInput) -> str:
    excess, width = spline.excess, spline.high - spline.low
    return (
        f"The spline of {spline.name!r} was fitted to values from {spline.low:.6g} to "
        f"{spline.high:.6g}, and is used far outside them in "
        f"{counted(int((excess > FAR * width).sum()), 'row')}: the furthest, "
        f"{spline.values.flat[excess.argmax()]:.6g}, is {excess.max() / width:,.0%} of that range "
        "beyond it."
    )


@lru_cache(maxsize=1024)
def _spline_calls(factor: str) -> list[tuple[str, str]]:
    """Each as its state is filed, with its first argument."""
    calls = []
    for node in ast.walk(ast.parse(factor, mode="eval")):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in _SPLINES:
            given = [*node.args, *(each.value for each in node.keywords if each.arg == "data")]
            if given and not isinstance(given[0], ast.Starred):
                calls.append((ast.unparse(node).replace("\n", " "), ast.unparse(given[0])))
    return calls


def _training_range(state: Mapping[str, Any]) -> tuple[float, float] | None:
    if state.get("cyclic") or CONSTANT in state or "upper_bound" not in state:
        return None
    low, high = state.get(DATA_RANGE, (state["lower_bound"], state["upper_bound"]))
    return float(low), float(high)
