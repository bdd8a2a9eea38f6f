"""Running a formula's Python expressions, with every call and operator passed through a hook."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

# Columns are known to expressions by such names, so that no column's name can be read as code.
ALIAS = re.compile(r"_column_\d+_")

# Called with the source of one step, its function, and that function's arguments and keywords.
Hook = Callable[[str, Any, tuple[Any, ...], dict[str, Any]], Any]

# Each one's function and, unless it only compares, the ufunc that does its arithmetic.
OPERATORS: dict[type, tuple[Any, np.ufunc | None]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.mod),
    ast.Pow: (operator.pow, np.power),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.Invert: (operator.invert, np.invert),
    ast.Eq: (operator.eq, None),
    ast.NotEq: (operator.ne, None),
    ast.Lt: (operator.lt, None),
    ast.LtE: (operator.le, None),
    ast.Gt: (operator.gt, None),
    ast.GtE: (operator.ge, None),
}
_BY_NAME = {f"_{kind.__name__}_": function for kind, (function, _) in OPERATORS.items()}


def run(expression: str, names: Mapping[str, Any], hook: Hook) -> Any:
    """The expression is the user's own, or a saved one that `unlisted_part` has passed."""

    def step(source: str, function: Any, /, *args: Any, **options: Any) -> Any:
        return hook(source, function, args, options)

    return eval(_compiled(expression), {**names, **_BY_NAME, "_step_": step})


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> CodeType:
    tree = _Steps().visit(ast.parse(expression, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


class _Steps(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare):
            return self.generic_visit(node)
        # Saved models file what a transform learned under this spelling of its call.
        source = ast.Constant(ast.unparse(node).replace("\n", " "))
        self.generic_visit(node)
        match node:
            case ast.Call(function, args, keywords):
                return ast.Call(_name("step"), [source, function, *args], keywords)
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                operands, kind = [left, right], type(symbol).__name__
            case ast.UnaryOp(sign, operand):
                operands, kind = [operand], type(sign).__name__
            case _:
                return node
        if f"_{kind}_" not in _BY_NAME:
            return node
        return ast.Call(_name("step"), [source, _name(kind), *operands], [])


def _name(word: str) -> ast.Name:
    return ast.Name(f"_{word}_", ast.Load())
