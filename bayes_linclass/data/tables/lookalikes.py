"""Labels that print alike, and so are one level; and labels that may be slips for another."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.tables import frames

# Besides control and format characters, these print as nothing: fillers and variation selectors.
_INKLESS = re.compile(
    "[\u034f\u115f\u1160\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Shorter words are too often one letter apart by design.
FEWEST_LETTERS = 4


def as_seen(label: Any) -> Any:
    """Text without padding or invisible characters, and with its accents in one encoding."""
    if isinstance(label, tuple):
        return tuple(map(as_seen, label))
    if not isinstance(label, str):
        return label
    if not (label.isascii() and label.isprintable()):
        shown = (c for c in label if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
        label = unicodedata.normalize("NFC", _INKLESS.sub("", "".join(shown)))
    return " ".join(label.split())


def merged(levels: Sequence[Any]) -> list[Any]:
    """One of each set that prints alike: the plain spelling if it occurs, or else the first."""
    kept: dict[Any, Any] = {}
    for level in levels:
        seen = as_seen(level)
        if seen not in kept or seen == level:
            kept[seen] = level
    chosen = set(kept.values())
    return [level for level in levels if level in chosen]


def merged_levels(levels: Sequence[Any], column: Any) -> list[Any]:
    """With a note that gives only a count, since the labels may be people's."""
    kept = merged(levels)
    if len(kept) < len(levels):
        warn(
            f"In column {column!r}, labels that differ only in padding or invisible characters "
            f"are taken for one level, so its {len(levels):,} spellings make {len(kept):,} levels.",
            DataWarning,
        )
    return kept


def level_codes(column: pd.Series, levels: Sequence[Any], note: bool = False) -> np.ndarray:
    """As `frames.codes_of`, but a value also finds the one level that prints as it does."""
    try:
        return frames.codes_of(column, levels)
    except ValueError:
        meant = respellings(column.dropna().unique().tolist(), levels)
        if not meant:
            raise
    codes = frames.codes_of(column.astype(object).replace(meant), levels)
    if note:
        note_respellings(meant, str(column.name), "padding or invisible characters")
    return codes


def respellings(values: Iterable[Any], levels: Sequence[Any]) -> dict[Any, Any]:
    """For each value that is no level, the one level that prints alike, if there is one."""
    known, alike = set(levels), defaultdict(list)
    for level in levels:
        alike[as_seen(level)].append(level)
    fitting = ((value, alike[as_seen(value)]) for value in values if value not in known)
    return {value: fits[0] for value, fits in fitting if len(fits) == 1}


def note_respellings(meant: dict[Any, Any], name: str, difference: str) -> None:
    (label, level), *others = meant.items()
    more = f" The same holds for {len(others):,} more." if others else ""
    warn(
        f"The label {label!r} of {name!r} is taken for the known level {level!r}, which differs "
        f"only in {difference}.{more}",
        DataWarning,
    )


class Typos:
    """Finds the one level that a label may be a slip for: of a letter, an accent or punctuation.

    The digits must agree, because numbered groups are always one digit from the next.
    """

    def __init__(self, levels: Iterable[Any]) -> None:
        self.by_letters: dict[tuple[str, str], list[Any]] = defaultdict(list)
        self.by_shortened: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for level in levels:
            digits, letters = _digits_and_letters(level)
            self.by_letters[digits, letters].append(level)
            for short in _shortened(letters) if len(letters) >= FEWEST_LETTERS else ():
                self.by_shortened[digits, short].append(level)

    def level_near(self, label: Any) -> Any:
        """None if there is none, or if there are several, as when wards are lettered."""
        digits, letters = _digits_and_letters(label)
        near = self.by_letters.get((digits, letters)) or [
            level
            for short in _shortened(letters)
            for level in self.by_shortened.get((digits, short), ())
        ]
        return near[0] if letters and len(set(near)) == 1 else None


def _digits_and_letters(label: Any) -> tuple[str, str]:
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = unicodedata.normalize("NFKD", text).casefold()
    return " ".join(re.findall(r"0*(\d+)", text)), "".join(filter(str.isalpha, text))


def _shortened(letters: str) -> set[str]:
    """Two words share one of these if a letter was dropped, added, changed or moved."""
    return {letters, *(letters[:j] + letters[j + 1 :] for j in range(len(letters)))}
