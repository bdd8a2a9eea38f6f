"""A model's encoded columns, as sums of expressions in its raw ones."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import plain
from bayes_linclass._warnings import quietly
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.factors import evaluate
from bayes_linclass.data.formulas.functions import CONSTANT, FUNCTIONS
from bayes_linclass.data.formulas.smooth_bases import SmoothBasis
from bayes_linclass.data.formulas.term_products import Coding, Product, in_column_order
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.equation.sums import (
    ONE,
    Sum,
    added,
    less,
    multiplied,
    piecewise,
    sums_of,
    thin_plates,
)

SPLINES, SCALINGS = ("bs", "cr", "cs", "cc", "poly"), ("center", "scale", "standardize")
LOGICAL = {ast.BitAnd: "logical_and", ast.BitOr: "logical_or", ast.BitXor: "logical_xor"}
# The names that an equation uses for itself.
RESERVED = {
    "abs",
    "at_most",
    "erf",
    "exp",
    "int",
    "max",
    "pi",
    "predict",
    "radial",
    "score",
    "sqrt",
    "str",
    "sum",
    "top",
    "total",
}
_POINTS = "_column_999999_"


def variable_names(columns: Sequence[str]) -> dict[str, str]:
    """Each column's name as Python can have it."""
    found: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", column))
        name = name if name.isidentifier() else f"x_{name.encode('ascii', 'ignore').decode()}"
        is_a_function = isinstance(vars(np).get(name), np.ufunc) or name in (
            "clip",
            "where",
            "round",
        )
        name += "_" * (is_a_function or keyword.iskeyword(name) or name in RESERVED)
        while name in found.values():
            name += "_"
        found[column] = name
    return found


def is_level(expression: str, level: Any) -> str:
    if isinstance(level := plain(level), str | int | float):
        return f"({expression} == {level!r})"
    return f"(str({expression}) == {str(level)!r})"


class Expressions(ast.NodeTransformer):
    """It writes a formula's factors with nothing left to learn. `functions` are NumPy's in them."""

    def __init__(self, encoder: FormulaEncoder, names: dict[str, str], functions: set[str]) -> None:
        self.encoder, self.formula, self.names, self.functions = (
            encoder,
            encoder.formula,
            names,
            functions,
        )

    def of(self, factor: str) -> str:
        """In brackets, unless it can be multiplied as it is."""
        self.factor, node = factor, ast.parse(factor, mode="eval").body
        written = self.visit(node)
        is_whole = isinstance(written, ast.Name | ast.Call)
        return ast.unparse(written) if is_whole else f"({ast.unparse(written)})"

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.formula.aliases:
            return ast.Name(self.names[self.formula.aliases[node.id]])
        if np.isscalar(value := self.formula.context.get(node.id)):
            return ast.parse(f"({plain(value)!r})", mode="eval").body
        raise self.unwritable(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if ast.unparse(node) != "np.pi":
            raise self.unwritable(ast.unparse(node))
        return ast.Constant(np.pi)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        # NumPy's own booleans would add up as an OR.
        return _call("int", self.generic_visit(node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if type(node.op) not in LOGICAL:
            return self.generic_visit(node)
        return _call("int", self._of_numpy(LOGICAL[type(node.op)], [node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Invert):
            return _call("int", self._of_numpy("logical_not", [node.operand]))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name in ("I", "C", "offset"):
            return self.visit(node.args[0])
        if name in SCALINGS:
            state = self.encoder.state[ast.unparse(node)]
            value: Any = ast.Constant(0) if CONSTANT in state else self.visit(node.args[0])
            for key, operator in (("center", ast.Sub()), ("scale", ast.Div())):
                if state.get(key) is not None and CONSTANT not in state:
                    value = ast.BinOp(value, operator, ast.Constant(float(state[key])))
            return value
        own = name.removeprefix("np.")
        is_elementwise = isinstance(getattr(np, own, None), np.ufunc) or own in (
            "clip",
            "where",
            "round",
        )
        if node.keywords or not (is_elementwise and (own != name or own in FUNCTIONS)):
            raise self.unwritable(name)
        return self._of_numpy(own, node.args)

    def _of_numpy(self, name: str, args: Sequence[ast.expr]) -> ast.AST:
        self.functions.add(name)
        return _call(name, *map(self.visit, args))

    def unwritable(self, part: str) -> ValueError:
        whole, own = self.formula.spelled_out(self.factor), self.formula.spelled_out(part)
        return ValueError(
            f"{whole} cannot be written out, because of {own!r}. Add its result to the data as a "
            "column, and refit."
        )


def _call(name: str, *args: Any) -> ast.AST:
    return ast.Call(ast.Name(name), list(args), [])


def columns_of(write: Expressions) -> tuple[list[Sum], Sum]:
    """Each encoded column, and the offset."""
    plan = _plan_of(write.encoder)
    columns = [column for each in plan.features for column in _of_product(write, each)]
    columns += [column for basis in write.encoder.smooths for column in _of_smooth(write, basis)]
    offsets = [column for each in plan.offsets for column in _of_product(write, each)]
    return columns, added(offsets, np.ones(len(offsets)))


def _plan_of(encoder: FormulaEncoder) -> Any:
    """A loaded encoder makes it from the first row that it sees, whatever that holds."""
    row = {name: encoder.levels.get(name, [1.0])[:1] for name in encoder.columns}
    with quietly(), np.errstate(all="ignore"):
        values = encoder.values(encoder.read(pd.DataFrame(row)), deepcopy(encoder.state), 1)
    return encoder.plan_for(values)


def _of_product(write: Expressions, product: Product) -> list[Sum]:
    factors = [_of_coding(write, coding) for coding in product.codings]
    start = added([ONE], [product.scale])
    return [reduce(multiplied, each, start) for each in in_column_order(factors)]


def _of_coding(write: Expressions, coding: Coding) -> list[Sum]:
    node = ast.parse(coding.factor, mode="eval").body
    if coding.by_level is not None:
        expression, levels = write.of(coding.factor), write.encoder.categories[coding.factor]
        matrix = np.zeros((len(levels), coding.width))
        np.add.at(matrix, (np.arange(len(levels)), coding.by_level.places), coding.by_level.values)
        return sums_of([is_level(expression, level) for level in levels], matrix)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in SPLINES:
        return _of_spline(write, coding, node)
    return [{(write.of(coding.factor),): 1.0}]


def _of_spline(write: Expressions, coding: Coding, call: ast.Call) -> list[Sum]:
    """Its pieces are found by evaluating it, so that they are right for any of its options."""
    name, x = ast.unparse(call.func), write.of(ast.unparse(call.args[0]))
    state = write.encoder.state.get(ast.unparse(call), {})
    alone = ast.unparse(ast.Call(call.func, [ast.Name(_POINTS), *call.args[1:]], call.keywords))

    def curves(points: Array) -> Array:
        values = evaluate(write.formula, alone, {_POINTS: points}, {alone: deepcopy(state)})
        return coding.of(values).values.T

    if name == "poly":
        has_scale = 1 in state.get("norms2", {})
        centre = float(f"{state['alpha'][0]:.6g}") if has_scale else 0.0
        reach = 2 * np.sqrt(state["norms2"][1] / state["norms2"][0]) if has_scale else 1.0
        return piecewise(curves, x, centre + np.array([-reach, reach]), coding.width, centre)
    knots = np.unique([state["lower_bound"], *state["knots"], state["upper_bound"]])
    if len(knots) < 2:
        return [{} for _ in range(coding.width)]
    if name == "cc":
        return _cyclic(curves, x, knots)
    # A B-spline repeats its last knot once more than its degree, and again for any tie there.
    degree = np.equal(state["knots"], knots[-1]).sum() - 1 if name == "bs" else 3
    return _open_ended(curves, x, knots, int(degree))


def _open_ended(curves: Callable[[Array], Array], x: str, knots: Array, degree: int) -> list[Sum]:
    """With a piece beyond each end, unless the spline refuses values there."""
    edges = np.concatenate([[2 * knots[0] - knots[1]], knots, [2 * knots[-1] - knots[-2]]])
    try:
        goes_on = bool(np.isfinite(curves(edges[[0, -1]])).all())
    except ValueError:
        goes_on = False
    return piecewise(curves, x, edges if goes_on else knots, degree, knots[0])


def _cyclic(curves: Callable[[Array], Array], x: str, knots: Array) -> list[Sum]:
    """The last knot is one period after the first."""
    phase = f"(({less(x, knots[0])}) % {knots[-1] - knots[0]:.15g})"
    return piecewise(lambda points: curves(knots[0] + points), phase, knots - knots[0], 3, 0.0)


def _of_smooth(write: Expressions, basis: SmoothBasis) -> list[Sum]:
    inputs, found = [write.of(factor) for factor in basis.term.inputs], list[Sum]()
    levels: list[Sum] = (
        [{(is_level(write.of(basis.term.by), each),): 1.0} for each in basis.levels]
        if basis.term.by
        else [ONE]
    )
    for level, values in zip(levels, basis.at_knots, strict=True):
        found += [multiplied(level, each) for each in _of_shapes(basis, values, inputs)]
    return found


def _of_shapes(basis: SmoothBasis, values: Array, inputs: list[str]) -> list[Sum]:
    if len(inputs) == 2:
        parts = zip(inputs, basis.low, basis.units, strict=True)
        return thin_plates(
            basis.knots, values, *(f"(({less(x, a)}) / {b:.15g})" for x, a, b in parts)
        )
    spline, knots = (
        basis.spline.through(basis.knots, values),
        (basis.low + basis.knots * basis.units)[:, 0],
    )

    def curves(points: Array) -> Array:
        return spline((points[:, None] - basis.low) / basis.units)

    if basis.term.period is None:
        return _open_ended(curves, inputs[0], knots, 3)
    return _cyclic(curves, inputs[0], np.append(knots, knots[0] + basis.term.period))
