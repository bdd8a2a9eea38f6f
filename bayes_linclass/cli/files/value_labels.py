"""A Stata or SPSS column, whose codes can have labels, as categories or as numbers."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, count, pairwise, takewhile
from math import inf
from typing import Any

import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import cell_text

# From code to label.
Labels = Mapping[Any, str]

_NO_ANSWER = re.compile(
    r"\b(refus|declin|missing|unknown|inapplic|skipped|do(n.?t| not|es not) (know|apply)"
    r"|can(.?t|not) (say|choose)|no (answer|response|opinion|data)|(n/?a|dk|iap)$"
    r"|not (applic|answer|ascert|asked|avail|known|record|report|stated|sure|in universe))",
    re.IGNORECASE,
)
# The ends of a scale are still its ends if nobody chose the two points beside them.
_REACH = 3


def level_names(labels: Labels, codes: Collection[Any]) -> dict[Any, str]:
    """Each code's label, or else the code. Codes that would share a name stay apart."""
    names = {code: labels.get(code, cell_text(code)) for code in [*labels, *codes]}
    times = Counter(names.values())
    return {
        code: with_code(name, code) if times[name] > 1 and code in labels else name
        for code, name in names.items()
    }


def with_code(label: str, code: Any) -> str:
    return f"{label} ({cell_text(code)})"


def codes_in(column: pd.Series) -> list[Any]:
    return sorted(column.dropna().unique().tolist())


def as_categories(column: pd.Series, labels: Labels) -> pd.Series:
    """In the order of the codes. If none that occurs has a label, the codes stay as they are."""
    codes = codes_in(column)
    if labels.keys().isdisjoint(codes):
        return column
    return column.astype("category").cat.rename_categories(level_names(labels, codes))


def quantities(labels: Labels, codes: Collection[Any]) -> set[Any]:
    """The labelled codes that stand for their own number, in a column that holds `codes`.

    The end of a scale does, and 99 for an age that was refused does not.
    """
    plain = sorted(code for code in codes if code not in labels)
    found = _ends(labels, plain) if plain else {c for c in labels if _is_counted(c, labels)}
    found |= {c for c, label in labels.items() if re.search(rf"\b{c}\s*(\+|or |and )", label)}
    return {code for code in found if not _means_otherwise(code, labels[code])}


def require_quantities(column: pd.Series, labels: Labels, allowed: Collection[Any]) -> None:
    doubtful = [code for code in codes_in(column) if code in labels and code not in allowed]
    if doubtful:
        raise ValueError(
            f"Column {column.name!r} would be used as a number, but its code "
            f"{listing(doubtful, 4)} has the label {listing(map(labels.get, doubtful), 4)}, and "
            "may be no quantity. If a label means missing, list it in --na-values. Otherwise name "
            "the column in --numeric to use its codes as they are, or fit with it in --categorical."
        )


def _means_otherwise(code: Any, label: str) -> bool:
    """Its label says that there is no answer, or is another number."""
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label):
        return bool(float(label) != code)
    return _NO_ANSWER.search(label) is not None


def _ends(labels: Labels, plain: list[Any]) -> set[Any]:
    """The codes that continue the unlabelled values, and between two such ends, all codes."""
    low = max((code for code in labels if code < plain[0]), default=-inf)
    high = min((code for code in labels if code > plain[-1]), default=inf)
    gaps = {low: plain[0] - low, high: high - plain[-1]}
    step = max((b - a for a, b in pairwise(plain)), default=1)
    if max(gaps.values()) <= max(step, _REACH) and (high < 10 or not _is_like_missing(high)):
        return {code for code in labels if low <= code <= high}
    return {code for code, gap in gaps.items() if gap <= step and not _is_like_missing(code)}


def _is_counted(code: Any, labels: Labels) -> bool:
    """Whether it is in an unbroken run with ordinary codes: 9 is after 1 to 8, not after 1 to 5."""
    runs = (takewhile(labels.__contains__, count(code, step)) for step in (-1, 1))
    return not all(map(_is_like_missing, chain(*runs)))


def _is_like_missing(code: Any) -> bool:
    return re.fullmatch(r"-[0-9]+|[89]|9+[789]", cell_text(code)) is not None
