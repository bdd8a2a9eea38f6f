"""Formulas of format 2 without their `on_floats`. Plain values go in and come out.

Release 0.1.0 computed in the columns' own storage, and `on_floats` is false in its models. There a
sum of booleans was their OR, minus a boolean was its NOT, and exp() of one had half precision. Its
files do not say which columns were booleans, so each step that may have met them becomes a call of
`as_stored`. Only the encoder's formula is rewritten. The schema's serves a refit, on floats.
"""

import ast
from typing import Any

Fields = dict[str, Any]

_INEXACT_ON_BOOLEANS = ("cos", "exp", "expm1", "log1p", "sin", "tan", "tanh")
_KEEPING_BOOLEANS = ast.Add | ast.Mult | ast.BitAnd | ast.BitOr | ast.BitXor
# A longer expression is refused when it is read, and would be costly to parse.
_LONGEST = 200_000


def without_on_floats(schema: Fields) -> Fields:
    """A `schema` section with equivalent formulas. One that has no `on_floats` stays as it is."""
    encoder = schema["encoder"]
    if encoder.get("kind") == "formula" and encoder["formula"].get("on_floats") is False:
        schema = schema | {"encoder": _encoder(encoder)}
        if cells := schema.get("empty_cells"):
            schema["empty_cells"] = [c | {"factors": _factors(c["factors"])} for c in cells]
    return _stripped(schema)


def _stripped(section: Fields) -> Fields:
    section = {name: value for name, value in section.items() if name != "on_floats"}
    for name in ("formula", "encoder", "population"):
        if isinstance(section.get(name), dict):
            section[name] = _stripped(section[name])
    if "effects" in section:
        section["effects"] = list(map(_stripped, section["effects"]))
    return section


def _encoder(encoder: Fields) -> Fields:
    """Levels and states are filed under the text of their factor or call."""
    formula = encoder["formula"] | {"terms": list(map(_factors, encoder["formula"]["terms"]))}
    filed = {
        name: {_rewritten(text): value for text, value in encoder[name].items()}
        for name in ("categories", "state")
    }
    return encoder | filed | {"formula": formula, "boolean_columns": None}


def _factors(factors: list[str]) -> list[str]:
    return list(map(_rewritten, factors))


def _rewritten(text: str) -> str:
    if len(text) > _LONGEST:
        return text
    rewritten = ast.unparse(_AsStored().visit(ast.parse(text, mode="eval")))
    return rewritten if "as_stored(" in rewritten else text


class _AsStored(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        match self.generic_visit(node):
            case ast.BinOp(left, ast.Add(), right):
                name, operands = "add", [left, right]
            case ast.UnaryOp(ast.USub(), operand):
                name, operands = "negative", [operand]
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [operand], []) if (
                name in _INEXACT_ON_BOOLEANS
            ):
                operands = [operand]
            case _:
                return node
        if not all(map(_may_be_boolean, operands)):
            return node
        return ast.Call(ast.Name("as_stored"), [ast.Constant(name), *operands], [])


def _may_be_boolean(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value):
            return isinstance(value, bool)
        case ast.UnaryOp(_, operand):
            return _may_be_boolean(operand)
        case ast.BinOp(left, operation, right):
            keeps = isinstance(operation, _KEEPING_BOOLEANS)
            return keeps and _may_be_boolean(left) and _may_be_boolean(right)
    return isinstance(node, ast.Name | ast.Compare | ast.Call)
