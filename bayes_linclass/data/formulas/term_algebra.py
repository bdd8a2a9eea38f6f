"""The blocks of columns that a formula's terms make, and how many columns that comes to."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from math import prod


def blocks_of(terms: Iterable[Sequence[str]], optional: Collection[str]) -> set[frozenset[str]]:
    """The matrix has a block of columns for each term less any of its `optional` factors.

    Those are the factors whose columns add up to 1, as the indicators of a category do.
    """
    blocks = set()
    for term in terms:
        whole = frozenset(term)
        spare = [factor for factor in whole if factor in optional]
        for size in range(len(spare) + 1):
            blocks |= {whole.difference(left_out) for left_out in combinations(spare, size)}
    return blocks


def count_columns(
    terms: Sequence[Sequence[str]], widths: Mapping[str, int], levels: Mapping[str, int], most: int
) -> int:
    """The matrix's width with its intercept; or, if that is over `most`, some number that is."""
    for term in terms:
        alone = prod(max(levels[f], 2) if f in levels else widths.get(f, 1) for f in set(term))
        if alone > most:
            return alone
    reduced = {**widths, **{factor: count - 1 for factor, count in levels.items()}}
    return sum(prod(reduced.get(f, 1) for f in block) for block in blocks_of(terms, levels))


def repeating_factors(
    terms: Sequence[Sequence[str]], categorical: Collection[str], summing: Collection[str]
) -> list[str]:
    """Those of the `summing` factors, whose columns add up to 1, that repeat another block."""
    blocks = blocks_of(terms, categorical)
    implied = {block: blocks_of([list(block)], summing) for block in blocks}
    times = Counter(each for within in implied.values() for each in within)
    repeating = {
        factor
        for block, within in implied.items()
        for each in within
        if times[each] > 1
        for factor in block - each
    }
    return [factor for factor in summing if factor in repeating]
