"""Columns of text as numbers, booleans or categories, with nothing guessed in silence."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing

# Compared without case. The second group can be a real category, so it applies to numbers only.
MISSING = ("na", "n/a", "#n/a", "nan", "null", "<na>", "\\n", "?", ".")
MISSING_NUMBER = ("none", "missing", "nil", "n.a.", "-", "--", "–", "—")

_SPACES = "[ \u00a0\u202f\u2009'’]"


def _number(decimal: str, grouping: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{grouping}|{_SPACES})[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+"
    return rf"[+\-−]?(?:(?:{digits})(?:[eE][+\-]?[0-9]+)?|[iI]nf(?:inity)?)"


NUMBER = {".": _number(r"\.", ","), ",": _number(",", r"\.")}
_ANY_NUMBER = re.compile(f"{NUMBER['.']}|{NUMBER[',']}")
_WITH_UNIT = r"[$€£(]?\s?[+\-]?[$€£]?[0-9][0-9.,\s]*(?:%|[$€£)]|-)?"
_WITH_WORD = r"[+\-]?[0-9][0-9.,]*\s?[A-Za-zµ°/²³]{1,8}"


def looks_numeric(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell.strip()) is not None


def decimal_mark(grid: pd.DataFrame, separator: str) -> str | None:
    """The mark that the file's unambiguous numbers use; None if they do not settle it."""
    votes = dict.fromkeys(NUMBER, 0)
    for _, column in grid.iloc[:5000].items():
        point, comma = (column.str.fullmatch(pattern) for pattern in NUMBER.values())
        if (point | comma).mean() > 0.5:
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    return "." if separator == "," else None


def convert(
    cells: pd.Series,
    decimal: str | None,
    markers: Sequence[str] | None,
    levels: Collection[object] | None,
    notes: list[str],
) -> pd.Series:
    """One column, by line. `markers` replaces the usual spellings of missing.

    With `levels`, even none, it is text whatever it looks like.
    """
    lowered, as_text = cells.str.lower(), levels is not None

    def marked(usual: Collection[str]) -> pd.Series:
        return (cells == "") | (lowered.isin(usual) if markers is None else cells.isin(markers))

    absent = marked([*MISSING, *MISSING_NUMBER])
    values = None if as_text else _numbers(cells[~absent], decimal)
    if values is None:
        absent = marked(MISSING) & ~cells.isin([str(level) for level in levels or ()])
        values = cells[~absent].astype(object)
        if not as_text and len(values) and lowered[~absent].isin(["true", "false"]).all():
            values = (lowered[~absent] == "true").astype(bool)
    spelled = cells[absent & (cells != "")]
    if len(spelled):
        notes.append(
            f"In column {cells.name!r}, {listing(spelled.unique())} was read as missing "
            f"({len(spelled):,} of {len(cells):,} cells); --na-values changes that."
        )
    if absent.any() and values.dtype.kind in "ib":
        values = values.astype("Int64" if values.dtype.kind == "i" else "boolean")
    return values.reindex(cells.index)


def _numbers(cells: pd.Series, decimal: str | None) -> pd.Series | None:
    """The column as numbers, or None if it is text."""
    fits = {mark: cells.str.fullmatch(pattern).astype(bool) for mark, pattern in NUMBER.items()}
    numeric = fits["."] | fits[","]
    if not numeric.all():
        _refuse_strays(cells, numeric)
        return None
    if decimal is None:
        possible = [mark for mark in NUMBER if fits[mark].all()]
        unclear = cells[cells.str.contains("[.,]")]
        if len(possible) == 2 and len(unclear):
            raise ValueError(
                f"In column {cells.name!r}, {unclear.iloc[0]!r} on line {unclear.index[0]} could "
                "have a decimal mark or a thousands separator. Say which with --decimal . or "
                "--decimal ,"
            )
        decimal = possible[0] if possible else "."
    if not fits[decimal].all():
        line = fits[decimal].idxmin()
        raise ValueError(
            f"In column {cells.name!r}, {cells[line]!r} on line {line} does not use the file's "
            f"decimal mark {decimal!r}. Use one mark throughout, or name it with --decimal."
        )
    grouping = "," if decimal == "." else r"\."
    text = cells.str.replace(f"{grouping}|{_SPACES}", "", regex=True).str.replace("−", "-")
    text = text.str.replace(",", ".").str.removeprefix("+")
    numbers = pd.Series(text.astype("float64[pyarrow]").to_numpy(np.float64), cells.index)
    whole = (numbers.abs() < 2**53).all() and (numbers == numbers.round()).all()
    return numbers.astype(np.int64) if whole else numbers


def _refuse_strays(cells: pd.Series, numeric: pd.Series) -> None:
    distinct = cells[numeric].nunique()
    mostly_numbers = numeric.mean() > 0.9 or (numeric.mean() > 0.5 and distinct >= 4)
    mostly_numbers = mostly_numbers or distinct >= 10 > cells[~numeric].nunique()
    # A few values such as "10 mg" may well be categories; many are measurements.
    measured = cells.str.fullmatch(_WITH_WORD).all() and cells.nunique() >= 10
    if mostly_numbers or measured or cells.str.fullmatch(_WITH_UNIT).all():
        strays = cells[~numeric]
        more = f" (and {len(strays) - 1:,} more)" if len(strays) > 1 else ""
        raise ValueError(
            f"Column {cells.name!r} holds numbers, but line {strays.index[0]} has "
            f"{strays.iloc[0]!r}{more}. Make it a plain number, list it in --na-values if it means "
            "missing, or name the column in --categorical."
        )
