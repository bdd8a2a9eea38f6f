"""Group-level terms in lme4's notation, such as (1 + x | g), taken out of a formula's text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.term_reading import TermError, read_terms
from bayes_linclass.data.tables.frames import unknown_column

_MARK = re.compile(r"""'[^']*'|"[^"]*"|\|\|?|[][(){}]""")
_COLUMN = re.compile(r"\s*(?:([\w.]+)|C\(\s*([\w.]+)\s*\))\s*")


@dataclass(frozen=True)
class GroupTerm:
    """The `terms` have an effect for each combination of the `grouping` columns, named by alias."""

    grouping: list[str]
    terms: list[list[str]]
    correlated: bool


@dataclass(frozen=True)
class WrittenTerm:
    """The text on each side of the bar."""

    effects: str
    bar: str
    grouping: str

    def __str__(self) -> str:
        return f"({self.effects} {self.bar} {self.grouping})"


def split_groups(right: str) -> tuple[str, list[WrittenTerm]]:
    """The population's side of the text, and the group terms that were added to it."""
    rest, written, position = "", [], 0
    for start, bars, end in _bracketed_bars(right):
        effects, grouping = right[start + 1 : bars[0].start()], right[bars[0].end() : end - 1]
        whole, before, after = right[start:end], right[:start].strip(), right[end:].strip()
        if len(bars) > 1:
            raise TermError(
                f"{whole} has more than one bar. brms's (1 |p| g) is not supported: put the "
                "effects that are correlated in one term, as in (1 + x | g)"
            )
        if before[-1:] not in ("", "+") or after[:1] not in ("", "+", "-"):
            raise _only_added(whole)
        if not (effects.strip() and grouping.strip()):
            raise TermError(f"{whole} needs effects, a bar and a column, as in (1 | g)")
        written.append(WrittenTerm(effects.strip(), bars[0][0], grouping.strip()))
        # A formula starts with an intercept anyway, so a 1 in first place changes nothing.
        rest += right[position:start].rstrip().removesuffix("+") if before else "1"
        position = end
    return rest + right[position:], written


def _bracketed_bars(text: str) -> Iterator[tuple[int, list[re.Match[str]], int]]:
    """The start, bars and end of each bracket that has a bar. Inside a call, a bar means or."""
    opened: list[tuple[int, bool, list[re.Match[str]]]] = []
    for mark in _MARK.finditer(text):
        if mark[0] in "([{":
            is_call = re.search(r"[\w)\]]$", text[: mark.start()].rstrip()) is not None
            is_code = mark[0] != "(" or is_call or any(code for _, code, _ in opened)
            opened.append((mark.start(), is_code, []))
        elif mark[0] in ")]}" and opened:
            start, is_code, bars = opened.pop()
            if bars and not is_code:
                if opened:
                    raise _only_added(text[start : mark.end()])
                yield start, bars, mark.end()
        elif mark[0][0] == "|":
            if not opened:
                raise TermError(
                    "a bar needs parentheses. Write a group term as in y ~ x + (1 | g), and "
                    "'or' as in I((a > 1) | (b > 1))"
                )
            opened[-1][2].append(mark)


def _only_added(term: str) -> TermError:
    return TermError(
        f"the group term {term} can only be added, with + and outside other brackets. For a slope "
        "that varies by group, write x + (1 + x | g)"
    )


def groupings_of(term: WrittenTerm, columns: Sequence[str]) -> list[list[str]]:
    """a/b stands for a and for a:b."""
    if re.match(r"(gr|mm)\s*\(", term.grouping):
        raise TermError(
            f"{term} uses brms's {term.grouping[:2]}(), which is not supported. Name a column "
            "after the bar, as in (1 | g)"
        )
    groupings: list[list[str]] = []
    aliases: list[str] = []
    for nested in term.grouping.split("/"):
        for part in nested.split(":"):
            match = _COLUMN.fullmatch(part)
            name = "" if match is None else match[1] or match[2]
            if not re.match(r"[^\W\d]", name):
                raise TermError(
                    f"the grouping in {term} must be a column, a:b or a/b. Add an expression's "
                    "result to the data as a column; write crossed groups as (1 | a) + (1 | b); "
                    "and put a name that has spaces or symbols in backticks"
                )
            if not ALIAS.fullmatch(name):
                raise unknown_column(name, columns)
            aliases.append(name)
        groupings.append(list(dict.fromkeys(aliases)))
    return groupings


def read_sides(
    right: str, available: Sequence[str], columns: Sequence[str]
) -> tuple[list[list[str]], tuple[GroupTerm, ...], list[str]]:
    """The population's terms, the group terms, and remarks. A dot leaves out grouping columns."""
    rest, written = split_groups(right)
    groupings = [groupings_of(term, columns) for term in written]
    grouping = {alias for each in groupings for alias in each[-1]}
    available = [alias for alias in available if alias not in grouping]
    terms, remarks = read_terms(rest, available, columns)
    groups: list[GroupTerm] = []
    for term, nested in zip(written, groupings, strict=True):
        effects, more = read_terms(term.effects, available, columns)
        remarks += more
        if not effects:
            raise TermError(f"{term} has no effects. Write (1 | {term.grouping}), or drop it")
        if any(factor.startswith("offset(") for each in effects for factor in each):
            raise TermError(
                f"{term} holds an offset, which has no coefficient to vary by group. Move "
                "offset() out of the group term"
            )
        groups += [GroupTerm(aliases, effects, term.bar == "|") for aliases in nested]
    return terms, tuple(groups), remarks
