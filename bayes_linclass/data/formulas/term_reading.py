"""Reading a formula's terms, and refusing operators that do not do what they seem to."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from formulaic import Formula as FormulaicFormula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

from bayes_linclass import _limits
from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.tables.frames import unknown_column

MOST_PRODUCTS = 10**7
# Each term has a column at least. Some may yet be removed, so this is above the limit on columns.
MOST_TERMS = 2 * _limits.COEFFICIENTS

Terms = list[list[str]]


class TermError(SyntaxError):
    """Its message holds the cure too."""


def read_terms(
    right: str, available: Sequence[str], columns: Sequence[str]
) -> tuple[Terms, list[str]]:
    """Each term's factors, and remarks. A dot stands for the `available` aliases."""
    text, remarks = f"_label_ ~ {right}", []
    context = {"__formulaic_variables_available__": available}
    if any(symbol in right for symbol in "*^:/-%"):
        tree = DefaultFormulaParser().get_ast(text, context=context)
        context["__formulaic_variables_used_lhs__"] = []
        for node in _inside_out(tree):
            remarks += _checked(node, context, columns)
    parsed = FormulaicFormula(text, _context=context).rhs
    if isinstance(parsed, tuple):
        raise SyntaxError("'|' has no meaning among the features")
    return [[factor.expr for factor in term.factors] for term in parsed], remarks


def _inside_out(tree: Any) -> list[Any]:
    nodes = [tree] if isinstance(tree, ASTNode) else []
    for node in nodes:
        nodes += [arg for arg in node.args if isinstance(arg, ASTNode)]
    return nodes[::-1]


def _checked(node: Any, context: Mapping[str, Any], columns: Sequence[str]) -> list[str]:
    """Raises for an operator that cannot be meant, and remarks on one that may not be."""
    symbol = node.operator.symbol
    if symbol not in ("**", "^", "*", ":", "/", "in", "-"):
        return []
    if len(node.args) == 1:
        _check_removal([], _terms_under(node.args[0], context), False, columns)
        return []
    left, right = (_terms_under(arg, context) for arg in node.args)
    # In `a * .` or `. - weights`, the writer need not know what the dot stands for.
    dotted = any(inner.operator.symbol == "." for inner in _inside_out(node))
    if symbol == "-":
        _check_removal(left, right, dotted, columns)
    elif symbol in ("**", "^"):
        _check_power(left, symbol, getattr(node.args[1], "token", ""), dotted)
    else:
        if symbol in ("*", ":"):
            _crossed(left, right)
        return [] if dotted else list(_self_crossings(left, right))
    return []


def _terms_under(node: Any, context: Mapping[str, Any]) -> Terms:
    """The factors of each term, without the intercept."""
    terms = node.to_terms(context=context)
    named = ([f.expr for f in term.factors if f.expr not in ("0", "1")] for term in terms)
    return [factors for factors in named if factors]


def _check_removal(left: Terms, right: Terms, dotted: bool, columns: Sequence[str]) -> None:
    present = set(map(frozenset, left))
    for term in right:
        name = ":".join(term)
        if frozenset(term) in present or (dotted and ALIAS.fullmatch(name)):
            continue
        for factor in term:
            if factor in columns:
                raise TermError(f"{factor} is read as a number. For the column, write `{factor}`")
            if "(" not in factor and not ALIAS.search(factor):
                raise unknown_column(factor, columns)
        raise TermError(
            f"'- {name}' would do nothing, because in a formula - removes a term, and that one "
            "does not come before it. To leave a column out, write . - b; for a difference, "
            "I(a - b)"
        )


def _check_power(base: Terms, symbol: str, power: str, dotted: bool) -> None:
    if not power.isdigit():
        raise SyntaxError("a power of a column goes inside I(), as in I(x**0.5)")
    if len(base) == 1 and not dotted and int(power) > 1:
        name = base[0][0] if len(base[0]) == 1 else f"({' * '.join(base[0])})"
        raise TermError(
            f"{name}{symbol}{power} would be only {name}, because in a formula {symbol} crosses "
            f"terms. For the power, write I({name}**{power})"
        )
    if int(power) > 1000 or len(base) ** int(power) > MOST_PRODUCTS:
        raise SyntaxError(f"{symbol}{power} makes too many terms. A power goes inside I()")
    crossed = base
    for _ in range(min(int(power), len(base)) - 1):
        crossed = _crossed(crossed, base)


def _crossed(left: Terms, right: Terms) -> Terms:
    """Their distinct products. Too many are refused here, before formulaic spends minutes."""
    found: set[frozenset[str]] = set()
    for first, second in product(left, right):
        found.add(frozenset(first + second))
        if len(found) > MOST_TERMS:
            raise TermError(
                f"its interactions make too many terms, over {MOST_TERMS:,}, and the limit on "
                f"columns is {_limits.COEFFICIENTS:,}. Cross fewer columns, or only in pairs, as "
                "in (a + b + c)**2"
            )
    return [list(term) for term in found]


def _self_crossings(left: Terms, right: Terms) -> Iterator[str]:
    """a:a can only be meant as a square, but a * (a + b) may be short for a * b."""
    if min(len(left), len(right)) != 1:
        return
    others = {factor for term in right for factor in term}
    for name in sorted({factor for term in left for factor in term} & others):
        remark = f"{name} crossed with itself is only {name}. For its square, write I({name}**2)"
        if len(left) == len(right):
            raise TermError(remark)
        yield f"{remark}."
