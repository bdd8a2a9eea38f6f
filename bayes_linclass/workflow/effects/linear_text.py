"""Reading an inequality between sums of parameters, such as "`a[T.b]` + 2 * x < 0"."""

import ast
import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from bayes_linclass import _checks
from bayes_linclass.numerics.laws import Combinations
from bayes_linclass.numerics.rows import Array

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_BRACKETED = re.compile(r"\[.*?\](?=:|$)|\(.*\)", re.DOTALL)
_LOG = re.compile(rf"(?:log|ln)\(\s*({_NUMBER.pattern})\s*\)")
_SIGNS = {"≥": ">=", "≤": "<=", "−": "-"}
_OPERATORS = "+-*/<>=()"
_EXAMPLE = "such as 'a + 2 * b > 0'. Put a name in backticks if it holds an operator."


def inequalities(texts: Sequence[str], names: Sequence[str]) -> tuple[Combinations, Array]:
    """Each left side less its right side, and whether that is said to be above zero."""
    known, used = {name: place for place, name in enumerate(names)}, dict[str, int]()
    trees = [_parsed(text, known, used) for text in texts]
    sums = []
    for text, tree in zip(texts, trees, strict=True):
        with np.errstate(all="ignore"):
            left, right = (_sum(side, len(used), text) for side in (tree.left, *tree.comparators))
            sums.append(left - right)
        if not np.isfinite(sums[-1]).all():
            raise ValueError(f"{text!r} divides by zero, or holds a number that is too large.")
        if not sums[-1][:-1].any():
            raise ValueError(f"{text!r} does not depend on any coefficient. Name one in it.")
    table, places = np.array(sums), np.array([known[name] for name in used])
    above = np.array([isinstance(tree.ops[0], ast.Gt | ast.GtE) for tree in trees])
    return Combinations(places, table[:, :-1], table[:, -1]), above


def _parsed(text: str, known: Collection[str], used: dict[str, int]) -> ast.Compare:
    """Names become _0, _1 and so on, so that Python's parser sees none of the user's own text."""
    parts, start = [], 0
    while start < len(text):
        name, end = _name_at(text, start, known)
        if name is not None:
            parts.append(f" _{used.setdefault(name, len(used))} ")
        elif (number := _NUMBER.match(text, start)) and _ends_a_word(text, number.end()):
            parts.append(f" {min(float(number[0]), 1e308)!r} ")
            end = number.end()
        elif (logged := _LOG.match(text, start)) and 0 < float(logged[1]) < math.inf:
            parts.append(f" ({math.log(float(logged[1]))!r}) ")
            end = logged.end()
        elif text[start] in f"{_OPERATORS}!" or text[start] in _SIGNS or text[start].isspace():
            parts.append(_SIGNS.get(text[start], text[start].strip() or " "))
        else:
            raise _unknown_name(text, start, known)
        start = end
    source = "".join(parts).strip()
    if re.search(r"(?<![<>])=", source):
        raise ValueError(
            f"{text!r} is an equality, and the posterior probability of any one value is zero. "
            "Write < or >. The interval that comes with either shows whether zero is plausible."
        )
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, RecursionError):
        raise ValueError(f"Cannot read {text!r}. Write an inequality, {_EXAMPLE}") from None
    if not isinstance(tree, ast.Compare) or len(tree.ops) > 1:
        raise ValueError(f"{text!r} must have exactly one < or >, {_EXAMPLE}")
    return tree


def _name_at(text: str, start: int, known: Collection[str]) -> tuple[str | None, int]:
    """The longest name that begins here, and where it ends."""
    for end in range(len(text), start, -1):
        part = text[start:end]
        if part[0] == part[-1] == "`" and part[1:-1] in known:
            return part[1:-1], end
        if part in known and _ends_a_word(text, end) and not _could_be_arithmetic(part):
            return part, end
    return None, start + 1


def _ends_a_word(text: str, end: int) -> bool:
    return end == len(text) or text[end].isspace() or text[end] in "+-*/<>=)!≥≤−"


def _could_be_arithmetic(name: str) -> bool:
    outside = _BRACKETED.sub("", name)
    return bool(_NUMBER.fullmatch(name) or set(outside) & set(_OPERATORS)) or not outside


def _unknown_name(text: str, start: int, known: Collection[str]) -> ValueError:
    found = re.match(r"`([^`]*)`|((?:\([^()]*\)|\[.*?\]|[^\s+*/<>=()-])+)", text[start:])
    word = text[start:] if found is None else found[1] or found[0]
    if word.startswith("exp("):
        return ValueError(f"{text!r} is not linear. For an odds ratio above 2, write 'x > log(2)'.")
    if word in ("&", "and", "or"):
        return ValueError(f"{text!r} joins two inequalities. Combine their draws (as_draws=True).")
    close = [name for name in known if word in name]
    hint = f" Did you mean {_checks.listing(close, 4)}?" if close else ""
    if not close and len(known) <= 10_000:
        hint = _checks.suggestion(word, known)
    return ValueError(
        f"The model has no parameter {word!r}, which {text!r} names.{hint} Spell each as summary() "
        f"does, in backticks: {_checks.listing(known)}."
    )


def _sum(node: ast.expr, size: int, text: str) -> Array:
    """A factor for each name, and then the constant."""
    found = np.zeros(size + 1)
    match node:
        case ast.Name(id=name):
            found[int(name[1:])] = 1.0
            return found
        case ast.Constant(value=float(value)):
            found[-1] = value
            return found
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _sum(operand, size, text) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=first, op=operator, right=second):
            left, right = _sum(first, size, text), _sum(second, size, text)
            if isinstance(operator, ast.Add | ast.Sub):
                return left + right if isinstance(operator, ast.Add) else left - right
            if isinstance(operator, ast.Mult | ast.Div) and not right[:-1].any():
                return left * right[-1] if isinstance(operator, ast.Mult) else left / right[-1]
            if isinstance(operator, ast.Mult) and not left[:-1].any():
                return left[-1] * right
    raise ValueError(
        f"{text!r} is not linear: parameters can only be added, subtracted, and multiplied or "
        "divided by numbers. For any other function of them, use as_draws=True."
    )
