"""Rows that are not data: totals, means, and a second header such as a survey's questions.

One cell can equal a sum by chance, as 3 does below 1 and 2. So a total must also call itself one,
or else end the table and hold sums in most of its columns, or the sum of many rows.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import (
    ERRORS,
    MISSING,
    MISSING_NUMBER,
    NUMBER,
    TEXT,
    as_floats,
    looks_numeric,
)
from bayes_linclass.data.tables.frames import holds_numbers
from bayes_linclass.numerics.rows import Array

# The terms of a sum may have been rounded.
TOLERANCE = 0.005
MANY_TERMS = 8
# A total can have a line or two below it, such as a mean and a count.
END_ROWS = 3
SAMPLE_CELLS = 40_000
MOST_SUBTOTALS = 100

# Words that mean a total among two or three others, and those that do only at a cell's start.
_CLEAR = r"\w{0,9}(tota+l[eis]*|summe)|\w{0,3}gesamt\w*|итого|всего|[合总總小][計计]|합계"
_COMMON = r"all|overall|sum|summ?a|somm[ae]|soma|razem|toplam|yhteensä|σ|∑"
_TOTAL = re.compile(rf"(\S+ ){{0,2}}({_CLEAR})\W*( \S+){{0,2}}|({_COMMON})\W*( \S+)?", re.I)
_MEAN = re.compile(r"(mean|average|avg|mittelwert|moyenne|media|promedio)\W*", re.IGNORECASE)

# A second header is compared with this many lines below it.
SAMPLE_ROWS = 300
_ABSENT = frozenset(["", *MISSING, *MISSING_NUMBER, *ERRORS])


class _Total(NamedTuple):
    """`columns` hold the sums. One that is not `sure` counts only in a series that has one."""

    row: int
    columns: Array
    sure: bool


def totals_in(cells: pd.DataFrame, decimal: str) -> str | None:
    """What was found and its cure, if anything was."""
    searched = _worth_searching(cells, decimal)
    values = _floats(cells.iloc[:, searched], decimal)
    words = cells.iloc[:, np.setdiff1d(range(cells.shape[1]), searched[~np.isnan(values).any(0)])]
    for step, side in [(1, "above"), (-1, "below")]:
        rows, numbers = words.iloc[::step], values[::step]
        found = list[_Total]()
        while len(found) < MOST_SUBTOTALS:
            start = found[-1].row + 1 if found else 0
            if (subtotal := next(_totals(rows, numbers, start), None)) is None:
                break
            found.append(subtotal)
        found = found if any(total.sure for total in found) else []
        # Above a grand total, subtotals make everything count twice.
        found += [t for times in (1, 2) for t in _totals(rows, numbers, 0, times) if t.sure]
        if found:
            lines = sorted({rows.index[total.row] for total in found})
            names = cells.columns[searched[np.any([total.columns for total in found], axis=0)]]
            return (
                f"Line {listing(lines)} is a row of totals: in column {listing(names, 4)} it holds "
                f"the sum of rows {side} it. Remove every total and subtotal"
            )
    return None


def mean_in(cells: pd.DataFrame, decimal: str) -> str | None:
    """A last row that alone calls itself a mean, and is one."""
    if len(cells) < 4 or not _says(cells.iloc[-1:], _MEAN) or _says(cells.iloc[:-1], _MEAN):
        return None
    values = pd.DataFrame(_floats(cells, decimal))
    rows, last = values.iloc[:-1], values.iloc[-1]
    if ((last - rows.mean()).abs() < 0.1 * rows.std()).sum() <= last.count() / 2:
        return None
    return f"Line {cells.index[-1]} holds the means of the rows above it. Remove it"


def _totals(words: pd.DataFrame, values: Array, start: int, times: int = 1) -> Iterator[_Total]:
    """The rows that those from `start` down to them add up to, `times` over."""
    cell = np.nan_to_num(values[start:])
    above = np.vstack([np.zeros(cell.shape[1]), cell])[:-1]
    terms, largest = np.cumsum(above != 0, axis=0), np.maximum.accumulate(above)
    gap, allowed = np.abs(above.cumsum(axis=0) / times - cell), TOLERANCE * np.abs(cell)
    summed = (gap < allowed) & (terms > 1) & (np.abs(cell - largest) > allowed)
    for i in np.flatnonzero(summed.any(axis=1)).tolist():
        row, last = start + i, i == len(cell) - 1
        share = summed[i].sum() / np.count_nonzero(cell[i])
        # Columns that repeat one another count once, and a sum of few terms may be chance.
        enough = times * (3 if share == 1 else 4)
        convincing = summed[i] & (cell[i] > largest[i]) & (terms[i] >= enough)
        mostly, n_sums = share >= 0.5, len(set(cell[i, convincing]))
        # Over many terms, errors of rounding cancel.
        long = (terms[i] >= MANY_TERMS) & (cell[i] > 2 * largest[i]) & (gap[i] < allowed[i] / 10)
        # The word says nothing if the rows that are summed have it too.
        named = (mostly or n_sums > 0) and _says(words.iloc[[row]], _TOTAL)
        named = named and (last if times > 1 else not _says(words.iloc[start:row], _TOTAL))
        if named or long.any() or (mostly and n_sums > 1):
            yield _Total(row, summed[i], named or last)


def _says(rows: pd.DataFrame, words: re.Pattern[str]) -> bool:
    texts = rows.loc[:, [dtype.kind in "OU" for dtype in rows.dtypes]].to_numpy().flat
    return any(isinstance(text, str) and words.fullmatch(text) for text in texts)


def _worth_searching(cells: pd.DataFrame, decimal: str) -> Array:
    """Of a long table, only the columns in which a row at either end far exceeds the rest."""
    half = max(SAMPLE_CELLS // max(len(cells.columns), 1) // 2, 50)
    if len(cells) <= 2 * half:
        return np.arange(len(cells.columns))
    sample = np.nan_to_num(_floats(cells.iloc[np.r_[:half, -half:0]], decimal))
    ends = sample[np.r_[:END_ROWS, -END_ROWS:0]].max(axis=0)
    return np.flatnonzero(ends > 2 * np.quantile(sample, 0.9, axis=0).clip(0.5))


def _floats(cells: pd.DataFrame, decimal: str) -> Array:
    """NaN where a cell holds no number."""
    values = np.full(cells.shape, np.nan)
    texts = [j for j, dtype in enumerate(cells.dtypes) if isinstance(dtype, pd.StringDtype)]
    typed = [j for j, dtype in enumerate(cells.dtypes) if holds_numbers(dtype)]
    values[:, typed] = cells.iloc[:, typed].to_numpy(np.float64, na_value=np.nan)
    if texts:
        joined = pd.concat([c for _, c in cells.iloc[:, texts].items()]).astype(TEXT)
        numeric = joined.str.fullmatch(NUMBER[decimal]).to_numpy(bool, na_value=False)
        parsed = np.full(len(joined), np.nan)
        parsed[numeric] = as_floats(joined[numeric], decimal)
        values[:, texts] = parsed.reshape(len(texts), -1).T
    return np.where(np.abs(values) < 1e300, values, np.nan)


def second_header_in(cells: pd.DataFrame) -> str | None:
    """It holds only words that its columns do not, above numbers or two columns of categories."""
    first = cells.iloc[0].tolist() if len(cells) > 2 else []
    words = {j: cell for j, cell in enumerate(first) if _is_filled(cell)}
    if any(map(_is_number, words.values())):
        return None
    numbers, categories = [], []
    for j, word in words.items():
        second, *rest = cells.iloc[1:SAMPLE_ROWS, j].tolist()
        # The next line may be a third header line.
        below = Counter(filter(_is_filled, rest))
        if word in below or (_is_filled(second) and word == second):
            return None
        if below and all(map(_is_number, below)):
            numbers.append(j)
        elif len(below) > 1 and min(below.values()) > 1:
            categories.append(j)
    if not numbers and len(categories) < 2:
        return None
    unlike = numbers or categories
    return (
        f"Line {cells.index[0]} is a second header line: in column "
        f"{listing(cells.columns[unlike], 3)} it is unlike the lines below "
        f"({words[unlike[0]][:60]!r}). Remove every such line"
    )


def _is_filled(cell: Any) -> bool:
    return cell.lower() not in _ABSENT if isinstance(cell, str) else pd.isna(cell) is not True


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or looks_numeric(cell)
