"""What a formula may call, and the narrower list that a saved formula may call."""

import ast
import re
from typing import Any

from formulaic.transforms import TRANSFORMS, stateful_transform

# Columns go to formulaic under such names, so that no column's name can be read as code.
ALIAS = re.compile(r"_column_\d+_")

_ELEMENTWISE = (
    "abs ceil clip cos exp exp2 expm1 floor log log10 log1p log2 maximum minimum power sign sin "
    "sqrt square tan tanh where"
)
_TERMS = "C I Treatment bs cc center cr cs offset poly scale standardize"
SAVEABLE_CALLS = frozenset(
    [*_TERMS.split(), "abs", "exp", "exp2", "log", "log10", "log1p", "log2", "sqrt"]
    + [f"np.{name}" for name in _ELEMENTWISE.split()]
    + [f"contr.{name}" for name in ("diff", "helmert", "poly", "sum", "treatment")]
)
_SAVEABLE_SYNTAX = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Constant, ast.List, ast.Tuple, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.unaryop, ast.cmpop),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
)


@stateful_transform
def _spline(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
    """As in R, a spline continues beyond the training range and does not refuse new rows."""
    if len(args) < 7:
        options.setdefault("extrapolation", "extend")
    return TRANSFORMS["bs"](x, *args, _state=_state, **options)


EXTRA_FUNCTIONS = {
    "abs": TRANSFORMS["np"].abs,
    "bs": _spline,
    "log1p": TRANSFORMS["np"].log1p,
    "offset": TRANSFORMS["I"],
    "sqrt": TRANSFORMS["np"].sqrt,
}
FUNCTIONS = {**TRANSFORMS, **EXTRA_FUNCTIONS}


def unlisted_part(expression: str) -> str | None:
    """The first part of an expression that is not a column, a constant or a listed call."""
    return "`" if "`" in expression else _unlisted(ast.parse(expression, mode="eval"))


def _unlisted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name | ast.Attribute):
        name = ast.unparse(node)
        return None if name in SAVEABLE_CALLS or name == "np.pi" or ALIAS.fullmatch(name) else name
    if not isinstance(node, _SAVEABLE_SYNTAX):
        return ast.unparse(node) or type(node).__name__
    if isinstance(node, ast.Constant) and re.search(r"""['"\\]""", str(node.value)):
        # formulaic pastes a call's source into quotes, from which such text could break out.
        return ast.unparse(node)
    if isinstance(node, ast.Call) and ast.unparse(node.func) not in SAVEABLE_CALLS:
        return ast.unparse(node.func)
    if isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
        return ast.unparse(node)
    if isinstance(node, ast.BinOp) and _could_be_huge(node):
        return ast.unparse(node)
    return next(filter(None, map(_unlisted, ast.iter_child_nodes(node))), None)


def _could_be_huge(node: ast.BinOp) -> bool:
    """Towers of powers and repeated lists or text: short to write, endless to compute."""
    sides = (node.left, node.right)
    if any(isinstance(getattr(side, "value", 0), str | bytes) for side in sides):
        return True
    if any(isinstance(side, ast.List | ast.Tuple) for side in sides):
        return True
    if not isinstance(node.op, ast.Pow) or ALIAS.search(ast.unparse(node)):
        return False
    return not all(isinstance(side, ast.Constant) and len(ast.unparse(side)) < 4 for side in sides)
