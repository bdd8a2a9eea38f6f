"""What a saved formula may hold: listed calls only, at a cost that its length bounds."""

import ast
import math
import operator
import re
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.formulas.arithmetic import holds_decimals
from bayes_linclass.data.formulas.expressions import ALIAS, OPERATORS, run
from bayes_linclass.data.formulas.functions import FUNCTIONS, is_stateful, width_asked

_ELEMENTWISE = (
    "abs ceil clip cos exp exp2 expm1 floor log log10 log1p log2 maximum minimum power sign sin "
    "sqrt square tan tanh where"
)
_TERMS = "C I Treatment as_stored bs cc center cr cs offset poly scale standardize"
SAVEABLE_CALLS = frozenset(
    [*_TERMS.split(), "abs", "exp", "exp2", "log", "log10", "log1p", "log2", "sqrt"]
    + [f"np.{name}" for name in _ELEMENTWISE.split()]
    + [f"contr.{name}" for name in ("diff", "helmert", "poly", "sum", "treatment")]
)
_SAVEABLE_SYNTAX = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Constant, ast.List, ast.Tuple, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, *OPERATORS),
)
_MULTIPLYING = (operator.mul, operator.mod, operator.pow, np.power, np.square)
_BROADCASTING = (
    *(function for function, _ in OPERATORS.values()),
    *(getattr(np, name) for name in _ELEMENTWISE.split()),
    *(FUNCTIONS[name] for name in ("as_stored", "scale", "standardize")),
)
_TRIAL_ROWS = 3
# Parsing takes hundreds of bytes for each character.
_LONGEST = 200_000


class Unbounded(ValueError):
    """A step that is short to write and could be endless to compute."""


def unlisted_part(expression: str) -> str | None:
    """The first part of an expression that a saved formula may not hold."""
    return _examined(expression)[0]


def widest_step(expression: str) -> int:
    """The most columns that a polynomial or a spline in a saveable expression asks for."""
    return _examined(expression)[1]


def require_bounded(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Refuse a listed step whose result could be far larger than its operands."""
    operands = [*args, *options.values()]
    if function in _MULTIPLYING:
        if all(isinstance(operand, Real) for operand in args):
            _require_finite(function, args)
        elif not all(_is_numbers(operand, function) for operand in args):
            raise Unbounded("only numbers can be multiplied, not text or lists")
    if function in _BROADCASTING:
        shapes = [np.shape(operand) for operand in operands]
        if math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes), default=1):
            raise Unbounded("it pairs every value of one operand with every value of another")


def _require_finite(function: Any, numbers: tuple[Any, ...]) -> None:
    """Python's whole numbers grow without limit, so the step is tried on floats first."""
    try:
        finite = not np.isinf(function(*map(float, numbers)))
    except OverflowError:
        finite = False
    if not finite:
        raise Unbounded("the number is too large")


def _is_numbers(operand: Any, function: Any) -> bool:
    if isinstance(operand, list | tuple) and not isinstance(function, np.ufunc):
        return False
    if isinstance(operand, Real) or holds_decimals(operand):
        return True
    return np.asarray(operand).dtype.kind in "biufcm"


@lru_cache(maxsize=1024)
def _examined(expression: str) -> tuple[str | None, int]:
    if ALIAS.fullmatch(expression):
        return None, 1
    if len(expression) > _LONGEST:
        return expression[:40], 1
    part = "`" if "`" in expression else _unlisted(ast.parse(expression, mode="eval"))
    return _tried(expression) if part is None else (part, 1)


def _unlisted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name | ast.Attribute):
        name = ast.unparse(node)
        return None if name in SAVEABLE_CALLS or name == "np.pi" or ALIAS.fullmatch(name) else name
    if not isinstance(node, _SAVEABLE_SYNTAX):
        return ast.unparse(node) or type(node).__name__
    if isinstance(node, ast.Constant) and re.search(r"""['"\\]""", str(node.value)):
        return ast.unparse(node)
    if isinstance(node, ast.Call) and ast.unparse(node.func) not in SAVEABLE_CALLS:
        return ast.unparse(node.func)
    if isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
        return ast.unparse(node)
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        return ast.unparse(node)
    return next(filter(None, map(_unlisted, ast.iter_child_nodes(node))), None)


def _tried(expression: str) -> tuple[str | None, int]:
    """Run listed steps on a few rows of ones, to find an unbounded one and the widest."""
    widths, unbounded = [1], []

    def step(source: str, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        try:
            require_bounded(function, args, options)
            width = width_asked(function, args, options)
            if width is None:
                return args[0] if is_stateful(function) else function(*args, **options)
            if width > _limits.COEFFICIENTS:
                raise Unbounded
            widths.append(width)
            return np.ones((_TRIAL_ROWS, width))
        except Unbounded:
            unbounded.append(source)
        except Exception:
            # Ones are not the model's data. The steps that follow must still be seen.
            pass
        return np.ones(_TRIAL_ROWS)

    columns = {alias: np.ones(_TRIAL_ROWS) for alias in ALIAS.findall(expression)}
    with np.errstate(all="ignore"):
        run(expression, FUNCTIONS | columns, step)
    return next(iter(unbounded), None), max(widths)
