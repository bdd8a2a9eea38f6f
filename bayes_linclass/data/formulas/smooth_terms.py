"""Smooth terms, such as s(age) or s(dose, k=20, by=sex), taken out of a formula's terms.

A smooth is a straight line and a penalised departure from it. The line becomes an ordinary term.
"""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bayes_linclass import _limits
from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.term_reading import TermError, Terms

CURVE_KNOTS, SURFACE_KNOTS = 10, 30
# Outside these an sd cannot be told from zero, or from no prior at all.
SD_RANGE = (1e-4, 1e4)
OPTIONS = ("k", "by", "period", "sd")

_LEARNED = "How smooth it is, is learned. Leave that out, or narrow the prior, as in s(x, sd=0.3)"
# What to write for the arguments of mgcv, brms and pyGAM.
_OTHER_OPTIONS = {
    "fx": "For a spline with no penalty, write cr(x, df=4, constraints='center')",
    "knots": "Knots are at quantiles, and k= sets their number. For a cycle, give period=",
    **dict.fromkeys(["n_splines", "df"], "Set the number of knots, as in s(x, k=20)"),
    **dict.fromkeys(["sp", "lam", "spar", "m", "id"], _LEARNED),
    "pc": "To measure a curve from one value, use curve(reference=)",
}
_OTHER_BASES = {
    **dict.fromkeys(["cc", "cp"], "For a cycle, give its length, as in s(hour, period=24)"),
    "re": "For an effect of each group, write (1 | g)",
    **dict.fromkeys(["fs", "sz"], "For a curve for each level, write s(x, by=g)"),
    "mrf": "Neighbours are not offered. With each area's centre, write s(east, north)",
}


@dataclass(frozen=True)
class SmoothTerm:
    """`inputs` and `by` are expressions. `sd` is the mean of its sd's exponential prior."""

    inputs: list[str]
    k: int
    by: str | None = None
    period: float | None = None
    sd: float = 1.0

    @property
    def factors(self) -> list[str]:
        return self.inputs if self.by is None else [*self.inputs, self.by]

    @property
    def label(self) -> str:
        """It leaves out `k` and `sd`, which do not tell one smooth from another."""
        parts = self.inputs + [f"by={self.by}"] * (self.by is not None)
        parts += [] if self.period is None else [f"period={self.period:g}"]
        return f"s({', '.join(parts)})"

    @property
    def lines(self) -> Terms:
        """The terms of its unpenalised part, but for those that `by` has alone."""
        if self.period is not None:
            return []
        if self.by is None:
            return [[each] for each in self.inputs]
        # Centred, or the prior of each level's slope would depend on the column's origin.
        return [[f"center({x})", *by] for by in ([], [self.by]) for x in self.inputs]


def split_smooths(
    terms: Terms, value_of: Callable[[str], Any]
) -> tuple[Terms, tuple[SmoothTerm, ...]]:
    """The terms with each smooth's line in its place, and the smooths."""
    smooths, plain = list[SmoothTerm](), list[list[str]]()
    for term in terms:
        if not any(map(calls_a_smooth, term)):
            plain.append(term)
            continue
        call = ast.parse(term[0], mode="eval").body
        if len(term) > 1 or not _is_a_smooth(call) or sum(map(_is_a_smooth, ast.walk(call))) > 1:
            raise TermError(
                f"{':'.join(term)} has a smooth inside another term, but s() can only be added. "
                "For a curve for each level write s(x, by=g), and for two numbers s(a, b)"
            )
        smooths.append(smooth := _read(call, value_of))
        plain += [[factor] for factor in smooth.factors[len(smooth.inputs) :]] + smooth.lines
    _require_distinct(smooths)
    return _each_once(plain, smooths) if smooths else terms, tuple(smooths)


def calls_a_smooth(factor: str) -> bool:
    try:
        return "s(" in factor and any(map(_is_a_smooth, ast.walk(ast.parse(factor, mode="eval"))))
    except SyntaxError:
        return False


def _is_a_smooth(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "s"


def _read(call: Any, value_of: Callable[[str], Any]) -> SmoothTerm:
    written, inputs = ast.unparse(call), [ast.unparse(each) for each in call.args]
    options = {each.arg: ast.unparse(each.value) for each in call.keywords}
    if unknown := [name for name in options if name not in OPTIONS]:
        raise TermError(f"{written} has {unknown[0]}=. {_instead(unknown[0], options[unknown[0]])}")
    by = options.pop("by", None)
    by = None if by in ("None", "NA") else by
    if not 1 <= len(inputs) <= 2 or any(not isinstance(a, _OF_COLUMNS) for a in call.args):
        raise TermError(
            f"{written} must have one column, or two for a surface. Name its other arguments, as "
            "in s(x, k=20)"
        )
    if len({*inputs, by}) <= len(inputs):
        raise TermError(f"{written} has the same column twice. Keep one")
    if by is not None and not ALIAS.search(by) and not by.isidentifier():
        raise TermError(f"in {written}, by= must name a column, without quotes")
    for name, text in options.items():
        if ALIAS.search(text) or text.startswith(("c(", "[", "(")):
            raise TermError(f"in {written}, {name}= must be one number")
    given = {name: value_of(text) for name, text in options.items()}
    k = given.pop("k", CURVE_KNOTS if len(inputs) == 1 else SURFACE_KNOTS)
    numbers = {name: _positive(written, name, v) for name, v in given.items() if v is not None}
    smooth = SmoothTerm(inputs, int(k) if isinstance(k, Integral) else k, by, **numbers)
    if fault := fault_of(smooth):
        raise TermError(f"in {written}, {fault}")
    return smooth


_OF_COLUMNS = ast.Name, ast.Attribute, ast.Call, ast.BinOp, ast.UnaryOp


def fault_of(smooth: SmoothTerm) -> str | None:
    """What is wrong with its options, whether they were written or come from a file."""
    fewest, (least, most) = len(smooth.inputs) + 2, SD_RANGE
    if not (isinstance(smooth.k, int) and fewest <= smooth.k <= _limits.KNOTS):
        return f"k must be a whole number from {fewest} to {_limits.KNOTS}, or be left out"
    if not least <= smooth.sd <= most:
        return f"sd must lie between {least:g} and {most:g}"
    if len(smooth.inputs) not in ((1, 2) if smooth.period is None else (1,)):
        return "a period is for one column. Give each its own smooth"
    return None


def _positive(written: str, name: str, value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise TermError(f"in {written}, {name}= must be a positive number, not {value!r}")
    return float(value)


def _instead(option: str, value: str) -> str:
    if option in ("bs", "basis"):
        usual = "Leave that out: one column gets a cubic spline, and two get a thin plate"
        return _OTHER_BASES.get(value.strip("'"), usual)
    return _OTHER_OPTIONS.get(option, "It takes k=, by=, period= and sd=")


def _require_distinct(smooths: Sequence[SmoothTerm]) -> None:
    seen = set()
    for smooth in smooths:
        if (key := (frozenset(smooth.inputs), smooth.by, smooth.period)) in seen:
            raise TermError(f"it has {smooth.label} twice. Keep one")
        seen.add(key)


def _each_once(terms: Terms, smooths: Sequence[SmoothTerm]) -> Terms:
    """A smooth's line takes the place of the same line written out, centred or not."""
    lines = {
        frozenset([x, *line[1:]]): line
        for smooth in smooths
        for x in smooth.inputs
        for line in smooth.lines
        if line[0] == f"center({x})"
    }
    terms = [lines.get(frozenset(term), term) for term in terms]
    return sorted({frozenset(term): term for term in terms}.values(), key=len)
