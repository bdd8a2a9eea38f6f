"""Lines below the header that describe the columns, such as a survey's questions or units."""

import math
from collections import Counter

import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import ERRORS, MISSING, MISSING_NUMBER, looks_numeric

SAMPLE_ROWS = 300
FEWEST_ROWS = 4
RARE = 0.005
_ABSENT = frozenset(["", *MISSING, *MISSING_NUMBER, *ERRORS])


def point_out_second_header(cells: pd.DataFrame, notes: list[str]) -> None:
    for top in range(min(3, len(cells) - FEWEST_ROWS)):
        unlike = _columns_it_is_unlike(cells.iloc[top : top + SAMPLE_ROWS])
        if not unlike:
            return
        example = cells.iloc[top, unlike[0]][:60]
        notes.append(
            f"Line {cells.index[top]} looks like a second header line: in column "
            f"{listing(cells.columns[unlike], 3)} it is unlike the lines below ({example!r}). It "
            "is read as a row of data; if it is none, remove the line."
        )


def _columns_it_is_unlike(rows: pd.DataFrame) -> list[int]:
    """The columns in which the first row stands alone, if that is too much for chance."""
    chances, alike = {}, 0
    for j, cell in enumerate(rows.iloc[0].tolist()):
        if not isinstance(cell, str):
            alike += pd.isna(cell) is not True
        elif looks_numeric(cell):
            alike += 1
        elif cell.lower() not in _ABSENT:
            below = Counter(str(text) for text in rows.iloc[1:, j].dropna() if text != "")
            if cell in below:
                alike += 1
            elif below and (chance := _chance_of_a_new_word(below)) < 0.5:
                # A question is usually longer than any of its answers.
                chances[j] = chance / 10 if len(cell) > max(map(len, below)) else chance
    return list(chances) if len(chances) > alike and math.prod(chances.values()) < RARE else []


def _chance_of_a_new_word(counts: Counter[str]) -> float:
    """Good and Turing's estimate: the share of cells that hold a word seen only once."""
    alone = sum(n == 1 and not looks_numeric(text) for text, n in counts.items())
    return (alone + 0.5) / (counts.total() + 1)
