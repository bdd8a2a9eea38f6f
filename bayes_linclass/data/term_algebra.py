"""A formula's terms: reading them, noticing those that vanish, and counting their columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import prod
from typing import Any

from formulaic import Formula as FormulaicFormula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

MOST_PRODUCTS = 10**7


def read_terms(right: str, available: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """Each term's factors, and a remark on each part of the text that has no effect."""
    text, remarks = f"_label_ ~ {right}", []
    context = {"__formulaic_variables_available__": available}
    if any(symbol in right for symbol in "*^:/-%"):
        tree = DefaultFormulaParser().get_ast(text, context=context)
        context["__formulaic_variables_used_lhs__"] = []
        remarks = [remark for node in _inside_out(tree) for remark in _remarks(node, context)]
    parsed = FormulaicFormula(text, _context=context).rhs
    if isinstance(parsed, tuple):
        raise SyntaxError("'|' has no meaning among the features")
    return [[factor.expr for factor in term.factors] for term in parsed], remarks


def _inside_out(tree: Any) -> list[Any]:
    nodes = [tree] if isinstance(tree, ASTNode) else []
    for node in nodes:
        nodes += [arg for arg in node.args if isinstance(arg, ASTNode)]
    return nodes[::-1]


def _remarks(node: Any, context: Mapping[str, Any]) -> Iterator[str]:
    symbol = node.operator.symbol
    if symbol not in ("**", "^", "*", ":", "/", "in", "-") or len(node.args) != 2:
        return
    left, right = (_factor_sets(arg, context) for arg in node.args)
    # In `a * .` or `. - weights`, the writer need not know what the dot stands for.
    dotted = any(inner.operator.symbol == "." for inner in _inside_out(node))
    if symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        if not power.isdigit():
            raise SyntaxError("a power of a column goes inside I(), as in I(x**0.5)")
        if len(left) == 1 and not dotted and int(power) > 1:
            name = " * ".join(left[0])
            name = name if len(left[0]) == 1 else f"({name})"
            yield (
                f"{name}{symbol}{power} is only {name}, because in a formula {symbol} crosses "
                f"terms. For the power, write I({name}**{power})."
            )
        if int(power) > 1000 or len(left) ** int(power) > MOST_PRODUCTS:
            raise SyntaxError(f"{symbol}{power} makes too many terms. A power goes inside I()")
    elif dotted:
        return
    elif symbol == "-":
        for term in right:
            if set(term) not in map(set, left):
                yield (
                    f"'- {':'.join(term)}' does nothing, because in a formula - removes a term, "
                    "and that one is not there. For a difference, write I(a - b)."
                )
    elif min(len(left), len(right)) == 1:
        others = {factor for term in right for factor in term}
        for name in sorted({factor for term in left for factor in term} & others):
            yield (
                f"{name} crossed with itself is only {name}. For its square, write I({name}**2)."
            )


def _factor_sets(node: Any, context: Mapping[str, Any]) -> list[list[str]]:
    """The factors of each term under a node, without the intercept and other numbers."""
    terms = node.to_terms(context=context)
    named = ([f.expr for f in term.factors if f.eval_method.value != "literal"] for term in terms)
    return [factors for factors in named if factors]


def blocks_of(terms: Iterable[Sequence[str]], optional: Collection[str]) -> set[frozenset[str]]:
    """The matrix has a block of columns for each term less any of its `optional` factors.

    Those are the factors whose columns add up to 1, as the indicators of a category do.
    """
    blocks = set()
    for term in terms:
        whole = frozenset(term)
        spare = [factor for factor in whole if factor in optional]
        for size in range(len(spare) + 1):
            blocks |= {whole.difference(left_out) for left_out in combinations(spare, size)}
    return blocks


def count_columns(
    terms: Sequence[Sequence[str]], widths: Mapping[str, int], levels: Mapping[str, int], most: int
) -> int:
    """The matrix's width with its intercept; or, if that is over `most`, some number that is."""
    for term in terms:
        alone = prod(max(levels[f], 2) if f in levels else widths.get(f, 1) for f in set(term))
        if alone > most:
            return alone
    reduced = {**widths, **{factor: count - 1 for factor, count in levels.items()}}
    return sum(prod(reduced.get(f, 1) for f in block) for block in blocks_of(terms, levels))


def repeating_factors(
    terms: Sequence[Sequence[str]], categorical: Collection[str], summing: Collection[str]
) -> list[str]:
    """Those of the `summing` factors, whose columns add up to 1, that repeat another block."""
    blocks = blocks_of(terms, categorical)
    implied = {block: blocks_of([list(block)], summing) for block in blocks}
    times = Counter(each for within in implied.values() for each in within)
    repeating = {
        factor
        for block, within in implied.items()
        for each in within
        if times[each] > 1
        for factor in block - each
    }
    return [factor for factor in summing if factor in repeating]
