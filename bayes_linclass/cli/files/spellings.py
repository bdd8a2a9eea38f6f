"""Codes that look like numbers, such as 00310, and levels that can be spelled in two ways."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import pandas as pd

from bayes_linclass.cli.files.columns import cell_text

_PADDED = "0[0-9]"
# A float cannot tell such numbers apart.
_TOO_LONG = "[0-9]{16,}$"


def point_out_codes(cells: pd.Series, notes: list[str]) -> None:
    padded = cells[cells.str.match(_PADDED)]
    if len(padded):
        notes.append(
            f"Column {cells.name!r} is used as a number, but has leading zeros as codes do "
            f"({padded.iloc[0]!r} on line {padded.index[0]}). For a level for each code, fit with "
            "the column in --categorical, or in C() in the formula."
        )


def as_codes(cells: pd.Series, numbers: pd.Series, notes: list[str]) -> pd.Series:
    """Numbers that serve as categories: as they are spelled, if a number would lose that."""
    cells = cells.where(numbers.notna())
    distinct = numbers[cells.dropna().drop_duplicates().sort_values().index].sort_values(
        kind="stable"
    )
    spelled = cells[distinct.index]
    twins = spelled[distinct.duplicated(keep=False) & (distinct.abs() < 2**53)]
    kept = spelled.str.match(f"{_PADDED}|{_TOO_LONG}").any()
    if len(twins):
        outcome = "kept apart" if kept else "one level; --categorical keeps them apart"
        notes.append(
            f"In column {cells.name!r}, {twins.iloc[0]!r} and {twins.iloc[1]!r} are one number "
            f"spelled in two ways, and are {outcome}. If they mean the same, make them the same."
        )
    if not kept:
        return numbers
    # The reference level stays the lowest number.
    in_order = spelled.is_monotonic_increasing
    return cells.astype(object if in_order else pd.CategoricalDtype(spelled.tolist()))


def level_meant(text: str, levels: Collection[Any]) -> Any:
    """The one level that differs from `text` at most in leading zeros or its accents' encoding."""
    return _respellings([text], levels).get(text, text)


def as_levels(values: pd.Series, levels: Collection[Any], notes: list[str]) -> pd.Series:
    """Text as a fitted model spells it."""
    changes = _respellings(values.dropna().unique().tolist(), levels)
    unpadded = [text for text, level in changes.items() if text != cell_text(level)]
    if unpadded:
        notes.append(
            f"In column {values.name!r}, {unpadded[0]!r} was taken for the level "
            f"{changes[unpadded[0]]!r}, which differs only in leading zeros. If it is another "
            "code, remove its rows."
        )
    return values.map(lambda text: changes.get(text, text)) if changes else values


def _respellings(texts: list[str], levels: Collection[Any]) -> dict[str, Any]:
    def bare(text: Any) -> str:
        return re.sub(r"^0+(?=[0-9]+$)", "", cell_text(text))

    known, counts = set(levels), Counter(map(bare, levels))
    only = {bare(level): level for level in levels if counts[bare(level)] == 1}
    return {text: only[bare(text)] for text in texts if text not in known and bare(text) in only}
