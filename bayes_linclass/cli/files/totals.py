"""Rows of totals and subtotals, found by their sums and not by any word.

One cell may equal a sum by chance, as 3 does below 1 and 2. So each column gives odds that a row is
a total, by how unlikely its match is, and only a row with high odds overall is pointed out.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import NUMBER, TEXT, as_floats
from bayes_linclass.data.frames import holds_numbers
from bayes_linclass.numerics.rows import Array

# Log odds for a total at the table's end, and for one link in a chain of subtotals.
CONVINCING, PLAUSIBLE = np.log(150), np.log(4)
# A total leaves about half of its columns without a sum: averages, rates, years.
UNSUMMED = np.log(0.5)
# A tidy design, such as log doses, adds up to any precision. So precision counts only so far.
MOST_PER_TERM = np.log(30)
SAMPLE_CELLS = 40_000
END_ROWS = 2
LONGEST_CHAIN = 9


@dataclass(frozen=True, eq=False)
class Numbers:
    """`last_digit` is each cell's precision, `unit` each column's: 25 for 25, 50, 100.

    `oddity` is the log odds that a row earns by having gaps where other rows have none.
    """

    values: Array
    last_digit: Array
    unit: Array
    oddity: Array

    def __getitem__(self, rows: slice) -> "Numbers":
        return Numbers(self.values[rows], self.last_digit[rows], self.unit, self.oddity[rows])


def point_out_totals(cells: pd.DataFrame, decimal: str, notes: list[str]) -> None:
    if len(cells) < 3 or not len(cells.columns):
        return
    with np.errstate(all="ignore"):
        cells = _worth_searching(cells, decimal)
        numbers = _numbers(cells, decimal)
        for direction, side in [(1, "above"), (-1, "below")]:
            found = _totals(numbers[::direction])
            if found:
                lines = sorted(cells.index[::direction][list(found)])
                names = cells.columns[np.any(list(found.values()), axis=0)]
                notes.append(
                    f"Line {listing(lines, LONGEST_CHAIN - 1)} looks like a row of totals: in "
                    f"column {listing(names, 4)} it holds the sum of rows {side} it. It is read as "
                    "data; remove every total and subtotal from the file."
                )
                return


def _worth_searching(cells: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """Of a long table, its two ends; or the columns in which an end row towers over the rest."""
    half = max(SAMPLE_CELLS // len(cells.columns) // 2, 50)
    if len(cells) <= 2 * half:
        return cells
    sample = cells.iloc[np.r_[:half, -half:0]]
    sizes = np.abs(np.nan_to_num(_floats(sample, decimal)))
    # Not the very largest of the rest, which may be subtotals.
    usual = np.sort(sizes[END_ROWS:-END_ROWS], axis=0)[-3]
    towering = np.nan_to_num(sizes[np.r_[:END_ROWS, -END_ROWS:0]].max(axis=0) / usual, posinf=0)
    columns = [j for j in np.argsort(-towering)[:3] if towering[j] > 3]
    return cells.iloc[:, sorted(columns)] if columns else sample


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
    return np.where(np.isfinite(values), values, np.nan)


def _numbers(cells: pd.DataFrame, decimal: str) -> Numbers:
    values = _floats(cells, decimal)
    filled, last_digit = np.nan_to_num(values), np.full(values.shape, 1e-6)
    for digits in range(5, -1, -1):
        last_digit[np.isclose(filled, filled.round(digits), 2e-7, 0)] = 10.0**-digits
    finest = last_digit.min(axis=0)
    common = np.gcd.reduce(np.rint(filled / finest).clip(-1e18, 1e18).astype(np.int64))
    unit = finest * np.where(common % 5 == 0, common, 1)
    gaps = np.isnan(values)
    # Where most cells are words, only an empty one is a gap.
    words = gaps.mean(axis=0) >= 0.5
    gaps[:, words] = cells.iloc[:, words].isna() | cells.iloc[:, words].isin([""])
    gapped = gaps[:, gaps.mean(axis=0) < 0.5].any(axis=1)
    return Numbers(values, last_digit, unit, np.where(gapped, -np.log(gapped.mean()), 0).clip(0, 2))


def _totals(numbers: Numbers) -> dict[int, Array]:
    """The positions of the totals of the rows above them, each with its summed columns."""
    size = len(numbers.values)
    found, start, chain_odds = dict[int, Array](), 0, 0.0
    while len(found) < LONGEST_CHAIN and start < size:
        odds, summed = _odds_of_totals(numbers[start:], 1)
        # One column may repeat a design, such as 5, 10, 15, 30, in every group.
        backed = (summed.sum(axis=1) > 1) | (numbers.oddity[start:] > 0)
        links = np.flatnonzero(odds > np.where(backed, PLAUSIBLE, CONVINCING + np.log(size)))
        if not len(links):
            break
        found[start + links[0]] = summed[links[0]]
        start, chain_odds = start + links[0] + 1, chain_odds + odds[links[0]] - PLAUSIBLE
    # A chain can begin at any row, so it has that many more chances to arise by accident.
    if chain_odds + PLAUSIBLE < CONVINCING + np.log(size):
        found = {}
    # Above a grand total, subtotals make everything count twice.
    for times in (1, 2):
        odds, summed = _odds_of_totals(numbers, times)
        found |= {i: summed[i] for i in range(size - END_ROWS, size) if odds[i] > CONVINCING}
    return found


def _odds_of_totals(numbers: Numbers, times: int) -> tuple[Array, Array]:
    """Each row's log odds that the rows above add up to `times` it, and the columns that do."""
    cell, unit = np.nan_to_num(numbers.values), numbers.unit
    before, size = _shifted(cell), np.abs(cell)
    terms = np.cumsum(before != 0, axis=0)
    largest = np.maximum.accumulate(np.abs(before))
    gap = np.abs(np.cumsum(before, axis=0) / times - cell)
    rounding = 0.75 * unit * np.sqrt(terms) + numbers.last_digit / 2 + 2e-7 * size
    matches = (gap <= rounding) & ((times == 1) | (size > largest))

    # How many other values the cell could as well have had, and how far it exceeds its terms.
    others = np.minimum(size, 2 * (np.cumsum(np.abs(before), axis=0) - largest)) / (2 * gap + unit)
    odds = UNSUMMED + np.log(others * np.maximum(size / largest, 1) ** 2)
    odds = np.minimum(np.nan_to_num(odds).clip(0), MOST_PER_TERM * (terms - 1).clip(0))
    # The next in a series, such as 1, 2, 3 or 4, 8, 16, is no surprise.
    earlier = _shifted(before)
    expected = np.isclose(cell + earlier, 2 * before, 0.01, 0)
    odds[expected | np.isclose(cell * earlier, before**2, 0.05, 0)] = 0

    empty = np.isnan(numbers.values)
    odds = np.where(empty, 0, np.where(matches, odds, UNSUMMED))
    summed = odds > 0
    # To sum every column is one choice, not one for each.
    throughout = (matches | empty).all(axis=1) * (summed.sum(axis=1) - 1) * -UNSUMMED
    overall = odds.sum(axis=1) + throughout + numbers.oddity
    return np.where(summed.any(axis=1), overall, -np.inf), summed


def _shifted(values: Array) -> Array:
    return np.vstack([np.zeros(values.shape[1]), values[:-1]])
