"""The columns that treatment coding leaves out, as combinations of those that it keeps.

Every column is expanded in *monomials*: products of numbers and of the indicators of levels other
than the first. The encoded columns and the intercept are a basis of the monomials that they
involve, so one sparse solve gives the others. No row is read.
"""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.formula import INTERCEPT
from bayes_linclass.data.formulas.term_products import Coding, Product, in_column_order
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array

# A sum of monomials, as their weights. A monomial is a set of (factor, level or column).
Expansion = dict[frozenset[tuple[str, Any]], float]
CONSTANT: frozenset[tuple[str, Any]] = frozenset()
_BATCH, _ROUNDING = 256, 1e-12


class OmittedLevels(NamedTuple):
    """The r omitted columns are `features @ combinations + constants`.

    `sets` numbers the p given columns and then the omitted ones. Those that differ only in their
    factors' levels share a number, and one that is in no such set has -1.
    """

    combinations: sparse.csr_array
    constants: Array
    names: list[str]
    sets: Array


class _Column(NamedTuple):
    name: str
    expansion: Expansion
    # Equal for columns that differ only in their levels.
    set_key: tuple[int, ...]


def omitted_levels(schema: Schema) -> OmittedLevels | None:
    """None if no column is omitted and none is in a set. The encoder must have encoded rows."""
    encoder = getattr(schema.encoder, "population", schema.encoder)
    if not isinstance(encoder, FormulaEncoder) or not encoder.categories:
        return None
    intercept = INTERCEPT in encoder.formula.terms
    given, omitted = list[_Column](), list[_Column]()
    for number, product in enumerate(vars(encoder)["plan"].features):
        # A change of a lone indicator's reference only flips its sign and moves the intercept.
        lone = intercept and len(product.codings) == 1 and product.width == 1
        for places, expansion in _in_full(product):
            pairs = list(zip(product.codings, places, strict=True))
            name = ":".join((coding.indicators or coding.names)[place] for coding, place in pairs)
            set_key = (number, *(place for coding, place in pairs if not coding.indicators))
            if all(place < coding.width for coding, place in pairs):
                given.append(_Column(name, expansion, set_key))
            elif not lone:
                omitted.append(_Column(name, expansion, set_key))

    basis = [each.expansion for each in given] + [{CONSTANT: 1.0}] * intercept
    rows = {monomial: j for j, monomial in enumerate(dict.fromkeys(m for e in basis for m in e))}
    # Beside the user's own contrasts, a reference level may be outside the model.
    omitted = [each for each in omitted if each.expansion.keys() <= rows.keys()]
    sets = _sets([each.set_key for each in given + omitted])
    if sets.max(initial=-1) < 0:
        return None
    weights = _solve(_matrix(basis, rows), _matrix([each.expansion for each in omitted], rows))
    constants = weights[[-1]].toarray()[0] if intercept else np.zeros(len(omitted))
    names = [encoder.formula.spelled_out(each.name) for each in omitted]
    return OmittedLevels(weights[: len(given)], constants, names, sets)


def _in_full(product: Product) -> Iterator[tuple[tuple[int, ...], Expansion]]:
    """Each column, omitted ones too: its place in each factor, and its expansion."""
    factors = [_expansions(coding) for coding in product.codings]
    for places in in_column_order([range(len(factor)) for factor in factors]):
        parts = (factor[place] for factor, place in zip(factors, places, strict=True))
        yield places, reduce(_times, parts, {CONSTANT: product.scale})


def _times(first: Expansion, second: Expansion) -> Expansion:
    return {m | n: v * w for m, v in first.items() for n, w in second.items()}


def _expansions(coding: Coding) -> list[Expansion]:
    """Of each of a factor's columns, and last of its reference level if that has none."""
    factor, width = coding.factor, coding.width
    if not coding.spans_constant:
        return [{frozenset([(factor, f"column {j}")]): 1.0} for j in range(width)]
    # A spline that sums to 1 behaves as indicators do, and loses its first column if reduced.
    n_levels = width + coding.reduced
    others = [frozenset([(factor, level)]) for level in range(1, n_levels)]
    indicators = [{CONSTANT: 1.0} | dict.fromkeys(others, -1.0), *({m: 1.0} for m in others)]
    if coding.by_level is None:
        return indicators[coding.reduced :]
    table = coding.by_level.values
    if coding.indicators:
        # Columns keep the order of their levels, and the level with no entry is the reference.
        return [indicators[k] for k in np.argsort(table[0] == 0, kind="stable")]
    return [{CONSTANT: t[0]} | dict(zip(others, t[1:] - t[0], strict=True)) for t in table]


def _sets(keys: list[tuple[int, ...]]) -> Array:
    shared = (key for key, size in Counter(keys).items() if size > 1)
    numbers = {key: number for number, key in enumerate(shared)}
    return np.array([numbers.get(key, -1) for key in keys], dtype=np.intp)


def _matrix(columns: list[Expansion], rows: dict[Any, int]) -> sparse.csc_array:
    places = [rows[monomial] for column in columns for monomial in column]
    weights = [weight for column in columns for weight in column.values()]
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csc_array((weights, places, starts), (len(rows), len(columns)), np.float64)


def _solve(basis: sparse.csc_array, wanted: sparse.csc_array) -> sparse.csr_array:
    """A few columns at a time, since each is solved for as a dense one."""
    factors, parts = splu(basis), []
    for first in range(0, wanted.shape[1] + 1, _BATCH):
        weights = factors.solve(wanted[:, first : first + _BATCH].toarray())
        parts.append(sparse.csr_array(np.where(np.abs(weights) < _ROUNDING, 0.0, weights)))
    return sparse.hstack(parts, format="csr")
