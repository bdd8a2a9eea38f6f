"""Codes that look like numbers, such as 00310, and levels that can be spelled in two ways."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass.cli.files.columns import NUMBER, TEXT, as_floats, cell_text
from bayes_linclass.data.tables.lookalikes import lookalikes, merged, respellings

_PADDED = "0[0-9]"
# A float cannot tell such numbers apart.
_TOO_LONG = "[0-9]{16,}$"


def refuse_codes(cells: pd.Series) -> None:
    """With two values, a slope and categories are the same model."""
    padded = cells[cells.str.match(_PADDED)]
    if len(padded) and cells.nunique() > 2:
        raise ValueError(
            f"Column {cells.name!r} has leading zeros as codes do ({padded.iloc[0]!r} on line "
            f"{padded.index[0]}). For a level for each code, name it in --categorical, or in C() "
            "in the formula. For one slope, name it in --numeric."
        )


def refuse_lookalikes(texts: pd.Series) -> None:
    """The case of one or two letters can mean something, as in the genotypes AA, Aa and aa."""
    for first, second, *_ in lookalikes(merged(texts.dropna().unique().tolist())):
        if len(first) > 2 or first.lower() != second.lower():
            lines = [(texts == text).idxmax() for text in (first, second)]
            raise ValueError(
                f"In column {texts.name!r}, {first!r} on line {lines[0]} and {second!r} on line "
                f"{lines[1]} differ only in case or the like. If they mean the same, "
                "make them the same. To keep them apart, name the column in --categorical."
            )


def as_codes(cells: pd.Series, numbers: pd.Series, notes: list[str]) -> pd.Series:
    """Numbers that serve as categories: as they are spelled, if a number would lose that."""
    cells = cells.where(numbers.notna())
    distinct = numbers[cells.dropna().drop_duplicates().sort_values().index].sort_values(
        kind="stable"
    )
    spelled = cells[distinct.index]
    repeats = distinct.index[distinct.duplicated(keep=False) & (distinct.abs() < 2**53)]
    kept = spelled.str.match(f"{_PADDED}|{_TOO_LONG}").any()
    if len(repeats):
        outcome = "kept apart" if kept else "one level; --categorical keeps them apart"
        notes.append(
            f"In column {cells.name!r}, lines {min(repeats[:2])} and {max(repeats[:2])} spell one "
            f"number in two ways, and are {outcome}. If they mean the same, make them the same."
        )
    # The reference level stays the lowest number.
    return cells.astype(pd.CategoricalDtype(spelled.tolist())) if kept else numbers


def in_order_of_numbers(texts: pd.Series, decimal: str) -> pd.Series:
    """Text as categories. If it all spells numbers, 9 comes before 10."""
    if isinstance(texts.dtype, pd.CategoricalDtype):
        return texts
    levels = pd.Series(sorted(texts.dropna().unique()), dtype=TEXT)
    if levels.str.fullmatch(NUMBER[decimal]).all():
        levels = levels.iloc[as_floats(levels, decimal).argsort(kind="stable")]
    return texts.astype(pd.CategoricalDtype(levels.tolist()))


def level_meant(text: str, levels: Collection[Any]) -> Any:
    """The one level that differs from `text` at most in leading zeros or its accents' encoding."""
    return respellings([text], levels, _bare).get(text, text)


def as_levels(values: pd.Series, levels: Collection[Any], notes: list[str]) -> pd.Series:
    """Text as a fitted model spells it."""
    changes = respellings(values.dropna().unique().tolist(), levels, _bare)
    padded = [text for text in changes if text.isdigit() and text != cell_text(changes[text])]
    if padded:
        notes.append(
            f"In column {values.name!r}, {padded[0]!r} was taken for the level "
            f"{changes[padded[0]]!r}, which differs only in leading zeros. If it is another "
            "code, remove its rows."
        )
    return values.map(lambda text: changes.get(text, text)) if changes else values


def _bare(cell: Any) -> str:
    """A number without what its storage adds: zeros, or the digits of single precision."""
    text = cell_text(cell)
    if re.fullmatch(r"-?[0-9]+\.([0-9]{3}0?|[0-9]{9,})", text):
        single = np.float32(text)
        return str(single if single.item() == float(text) else float(text))
    return re.sub(r"^0+(?=[0-9]+$)", "", text)
