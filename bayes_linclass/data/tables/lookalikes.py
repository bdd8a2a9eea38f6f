"""Labels that print alike, and so are one level; and labels that may be slips for another."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass._dialect import numbered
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
    """Each value's position among the levels, -1 if missing. An unknown value is an error.

    A value also finds the one level that prints as it does, or that it is in another precision.
    """
    codes, seen = pd.factorize(column)
    values, respelled = frames.distinct_values(seen), {}
    places, new = frames.places_among(values, levels)
    if new:
        respelled = respellings(new, levels)
        meant = in_other_precision(levels) | respelled
        places, new = frames.places_among([meant.get(value, value) for value in values], levels)
    if new:
        row = column.index[np.argmax(codes == places.argmin())]
        raise ValueError(
            f"Column {column.name!r} has the level {listing(new)} (first in row "
            f"{numbered([row])}), which the model was not fitted with. It knows {listing(levels)}. "
            "Correct or remove those rows, or refit with the level present."
        )
    if note and respelled:
        note_respellings(respelled, str(column.name), "padding or invisible characters")
    return np.append(places, -1).astype(np.int16)[codes]


def in_other_precision(levels: Iterable[Any]) -> dict[float, float]:
    """What each fractional level becomes if it is stored in single precision, or printed so."""
    fractions = [level for level in levels if isinstance(level, float) and level % 1 > 0]
    single = np.array(fractions, dtype=np.float32)
    others = np.where(single == fractions, frames.as_printed(single), single).tolist()
    counts = Counter([*others, *fractions])
    return {other: at for other, at in zip(others, fractions, strict=True) if counts[other] == 1}


def grouped_by(key: Callable[[Any], Any], labels: Iterable[Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for label in labels:
        groups.setdefault(key(label), []).append(label)
    return groups


def respellings(
    values: Iterable[Any], levels: Iterable[Any], key: Callable[[Any], Any] = as_seen
) -> dict[Any, Any]:
    """For each value that is no level, the one level that has its `key`, if there is one."""
    known = dict.fromkeys(levels)
    alike = grouped_by(key, known)
    fitting = ((value, alike.get(key(value), [])) for value in values if value not in known)
    return {value: fits[0] for value, fits in fitting if len(fits) == 1}


def lookalikes(values: Iterable[Any]) -> list[list[str]]:
    """Sets of texts that differ only in case, padding or closing punctuation."""

    def bare(text: str) -> str:
        folded = unicodedata.normalize("NFKC", text).casefold()
        return " ".join(folded.strip().rstrip(".,;").split())

    groups = grouped_by(bare, (value for value in values if isinstance(value, str)))
    return [group for group in groups.values() if len(group) > 1]


def point_out_lookalikes(values: Iterable[Any], where: str) -> None:
    for group in lookalikes(values):
        warn(
            f"In {where}, {listing(group)} differ only in case or padding or the like, and are "
            "kept apart. If they mean the same, make them the same.",
            DataWarning,
        )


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
