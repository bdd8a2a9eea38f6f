"""Columns of text as numbers, booleans or categories, with nothing guessed in silence."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.data.tables.dates import are_dates

# Compared without case. The second group can be a real category, so it applies to numbers only.
MISSING = ("na", "n/a", "#n/a", "nan", "null", "<na>", "\\n", "?", ".")
MISSING_NUMBER = ("none", "missing", "nil", "n.a.", "-", "--", "–", "—")
# What a spreadsheet shows for a formula that failed.
ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
TEXT = "string[pyarrow]"

_SPACES = "[ \u00a0\u202f\u2009'’]"


def _number(decimal: str, grouping: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{grouping}|{_SPACES})[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+"
    return rf"[+\-−]?(?:(?:{digits})(?:[eE][+\-]?[0-9]+)?|[iI]nf(?:inity)?)"


NUMBER = {".": _number(r"\.", ","), ",": _number(",", r"\.")}
_ANY_NUMBER = re.compile(f"{NUMBER['.']}|{NUMBER[',']}")
_WITH_UNIT = r"[$€£(]?\s?[+\-]?[$€£]?[0-9][0-9.,\s]*(?:%|[$€£)]|-)?"
_WITH_WORD = r"[+\-]?[0-9][0-9.,]*\s?[A-Za-zµ°/²³]{1,8}"


@dataclass(frozen=True)
class Notation:
    """How a file writes its cells. `markers` replaces the usual spellings of missing.

    Where nothing settles the `decimal` mark, a point is assumed if `point_is_usual`.
    """

    decimal: str | None
    point_is_usual: bool
    markers: Sequence[str] | None


def looks_numeric(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell.strip()) is not None


def cell_text(cell: Any) -> str:
    """A value as a text file would hold it."""
    if not isinstance(cell, float):
        return unicodedata.normalize("NFC", str(cell))
    if cell.is_integer():
        return str(int(cell))
    # A fourth decimal keeps a true number such as 1.234 from being taken for a thousand.
    text = str(cell)
    return text + "0" * (len(text.partition(".")[2]) == 3 and "e" not in text)


def recoded(cells: pd.Series, meaning: Callable[[Any], Any]) -> pd.Series:
    """Each distinct value is looked up once. Unlike `map`, it leaves the results' types alone."""
    codes, distinct = pd.factorize(cells)
    values = np.array([*map(meaning, distinct.tolist()), None], dtype=object)
    return pd.Series(values[codes], cells.index, object, cells.name)


def decimal_mark(grid: pd.DataFrame) -> str | None:
    """The mark that the file's unambiguous numbers use; None if they do not settle it."""
    votes = dict.fromkeys(NUMBER, 0)
    for _, column in grid.iloc[:5000].items():
        point, comma = (column.str.fullmatch(pattern) for pattern in NUMBER.values())
        if (point | comma).mean() > 0.5:
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
    return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None


def convert(
    cells: pd.Series, notation: Notation, levels: Collection[object] | None, notes: list[str]
) -> pd.Series:
    """One column, by line. With `levels`, even none, it is text whatever it looks like."""
    lowered, as_text, markers = cells.str.lower(), levels is not None, notation.markers
    failed = lowered.isin(ERRORS)
    empty = (cells == "") | failed

    def marked(usual: Collection[str]) -> pd.Series:
        return empty | (lowered.isin(usual) if markers is None else cells.isin(markers))

    absent = marked([*MISSING, *MISSING_NUMBER])
    values = None if as_text else _numbers(cells[~absent], notation, notes)
    if values is None:
        absent = marked(MISSING) & ~cells.isin([str(level) for level in levels or ()])
        values = cells[~absent].astype(object)
        if not as_text and len(values) and lowered[~absent].isin(["true", "false"]).all():
            values = (lowered[~absent] == "true").astype(bool)
    spelled, errors = cells[absent & ~empty], cells[absent & failed]
    if len(spelled):
        notes.append(
            f"In column {cells.name!r}, {listing(spelled.unique())} was read as missing "
            f"({len(spelled):,} of {len(cells):,} cells); --na-values changes that."
        )
    if len(errors):
        notes.append(
            f"In column {cells.name!r}, the spreadsheet error {listing(errors.unique())} was read "
            f"as missing ({len(errors):,} of {len(cells):,} cells, first on line "
            f"{errors.index[0]}). Correct the formula there, or empty the cell."
        )
    if absent.any() and values.dtype.kind in "ib":
        values = values.astype("Int64" if values.dtype.kind == "i" else "boolean")
    return values.reindex(cells.index)


def as_floats(cells: pd.Series, decimal: str) -> np.ndarray:
    """Cells that match `NUMBER[decimal]`."""
    grouping = "," if decimal == "." else r"\."
    text = cells.str.replace(f"{grouping}|{_SPACES}", "", regex=True).str.replace("−", "-")
    text = text.str.replace(",", ".").str.removeprefix("+")
    return text.astype("float64[pyarrow]").to_numpy(np.float64)


def whole_if_possible(numbers: pd.Series) -> pd.Series:
    whole = (numbers.abs() < 2**53).all() and (numbers == numbers.round()).all()
    return numbers.astype(np.int64) if whole else numbers


def _numbers(cells: pd.Series, notation: Notation, notes: list[str]) -> pd.Series | None:
    """The column as numbers, or None if it is text."""
    fits = {mark: cells.str.fullmatch(pattern).astype(bool) for mark, pattern in NUMBER.items()}
    numeric = fits["."] | fits[","]
    if not numeric.all():
        _refuse_strays(cells, numeric)
        return None
    possible = [mark for mark in NUMBER if fits[mark].all()]
    if notation.decimal is None and len(possible) == 2:
        _point_out_unclear_mark(cells, notation.point_is_usual, notes)
    decimal = notation.decimal or (possible or ["."])[0]
    if not fits[decimal].all():
        line = fits[decimal].idxmin()
        raise ValueError(
            f"In column {cells.name!r}, {cells[line]!r} on line {line} does not use the file's "
            f"decimal mark {decimal!r}. Use one mark throughout, or name it with --decimal."
        )
    return whole_if_possible(pd.Series(as_floats(cells, decimal), cells.index))


def _point_out_unclear_mark(cells: pd.Series, point_is_usual: bool, notes: list[str]) -> None:
    unclear = cells[cells.str.contains("," if point_is_usual else "[.,]")]
    if not len(unclear):
        return
    where, cure = f"on line {unclear.index[0]}", "Say which with --decimal . or --decimal ,"
    if not point_is_usual:
        raise ValueError(
            f"In column {cells.name!r}, {unclear.iloc[0]!r} {where} could have a decimal mark or a "
            f"thousands separator. {cure}"
        )
    notes.append(
        f"In column {cells.name!r}, a comma such as that {where} was read as a thousands "
        f"separator, but could be a decimal mark. {cure}"
    )


def _refuse_strays(cells: pd.Series, numeric: pd.Series) -> None:
    distinct = cells[numeric].nunique()
    mostly_numbers = numeric.mean() > 0.9 or (numeric.mean() > 0.5 and distinct >= 4)
    mostly_numbers = mostly_numbers or distinct >= 10 > cells[~numeric].nunique()
    # A few values such as "10 mg" may well be categories; many are measurements.
    measured = cells.str.fullmatch(_WITH_WORD).all() and cells.nunique() >= 10
    # Dates such as 31.01.2024 are left for the fit to point out.
    priced = cells.str.fullmatch(_WITH_UNIT).all() and not are_dates(cells.unique().tolist())
    if mostly_numbers or measured or priced:
        strays = cells[~numeric]
        more = f" (and {len(strays) - 1:,} more)" if len(strays) > 1 else ""
        raise ValueError(
            f"Column {cells.name!r} holds numbers, but line {strays.index[0]} has "
            f"{strays.iloc[0][:60]!r}{more}. Make it a plain number, list it in --na-values "
            "if it means missing, or name the column in --categorical."
        )
