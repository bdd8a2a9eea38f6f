"""Multiplying out a formula's terms, as formulaic laid them out once, for any rows.

formulaic makes each column on its own, which for a factor of many levels costs rows times levels.
Here a level is looked up, so a row costs only as much as its entries that are not zero.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from formulaic.transforms.contrasts import TreatmentContrasts
from scipy import sparse

from bayes_linclass.data.formulas.functions import columns_of, unwrapped
from bayes_linclass.numerics.rows import Array


class Entries(NamedTuple):
    """Each row's k places among `width` columns, and their values. Both broadcast to (k, n)."""

    places: Array
    values: Array
    width: int

    def times(self, other: "Entries") -> "Entries":
        """Every product of two columns. Its own vary fastest, as in formulaic."""
        places = self.places + self.width * other.places[:, None]
        values = self.values * other.values[:, None]
        places, values = (each.reshape(-1, each.shape[-1]) for each in (places, values))
        return Entries(places, values, self.width * other.width)


class Coding(NamedTuple):
    """One factor in a product. For a category, `by_level` has a column for each level."""

    factor: str
    width: int
    by_level: Entries | None

    def of(self, values: Any) -> Entries:
        if self.by_level is not None:
            codes = unwrapped(values).codes
            places, entries = (each[:, codes] for each in self.by_level[:2])
            return Entries(places, entries, self.width)
        numbers = np.array(columns_of(values), dtype=np.float64)
        if len(numbers) != self.width:
            raise ValueError(f"{self.factor} has {len(numbers)} columns, and had {self.width}.")
        return Entries(np.arange(self.width)[:, None], numbers, self.width)

    @property
    def filled(self) -> int:
        return self.width if self.by_level is None else len(self.by_level.places)


# By factor, and by whether its rank is reduced.
Codings = dict[tuple[str, bool], Coding]


def codings_of(spec: Any, values: Mapping[str, Any]) -> Codings | None:
    """From a model spec and the values that made it. None if only formulaic can code them."""
    contrasts = {factor.expr: state for factor, state in spec.factor_contrasts.items()}
    scoped = [part for each in spec.structure for part in each.scoped_terms]
    uses = {(each.factor.expr, each.reduced) for part in scoped for each in part.factors}
    codings = {}
    for factor, reduced in uses:
        state, own = contrasts.get(factor), values[factor]
        if state is None:
            if reduced or _codes_itself(own):
                return None
            codings[factor, reduced] = Coding(factor, len(columns_of(own)), None)
        elif not hasattr(unwrapped(own), "codes") or len(state.levels) < 2:
            return None
        elif (factor, not reduced) in uses and not _by_indicators(state):
            # Once it has coded a factor in full, formulaic may ignore its contrasts.
            return None
        else:
            by_level = _by_level(state, reduced)
            codings[factor, reduced] = Coding(factor, by_level.width, by_level)
    return codings


class Product(NamedTuple):
    scale: float
    codings: list[Coding]

    @property
    def width(self) -> int:
        return prod(each.width for each in self.codings)

    def entries(self, values: Mapping[str, Any]) -> Entries:
        found = Entries(np.zeros((1, 1), np.int32), np.full((1, 1), self.scale), 1)
        for each in self.codings:
            found = found.times(each.of(values[each.factor]))
        return found


@dataclass(frozen=True, eq=False)
class Products:
    """The runs of columns of some terms, in order."""

    products: list[Product]

    @classmethod
    def of(cls, spec: Any, codings: Codings, terms: Collection[Any]) -> Self | None:
        """None if they do not come to as many columns as formulaic made."""
        chosen = [each for each in spec.structure if each.term in terms]
        products = [
            Product(float(part.scale), [codings[f.factor.expr, f.reduced] for f in part.factors])
            for each in chosen
            for part in each.scoped_terms
        ]
        found = cls([each for each in products if each.width])
        return found if found.width == sum(len(each.columns) for each in chosen) else None

    @property
    def width(self) -> int:
        return sum(each.width for each in self.products)

    def as_array(self, values: Mapping[str, Any], n_rows: int) -> Array:
        matrix, rows = np.zeros((n_rows, self.width)), np.arange(n_rows)
        for first, (places, numbers, width) in self._runs(values):
            if places.shape == (width, 1) and n_rows > 1:
                matrix[:, first : first + width] = numbers.T
            else:
                matrix[rows, first + places] = numbers
        return matrix

    def as_sparse(self, values: Mapping[str, Any], n_rows: int) -> sparse.csr_array:
        filled = sum(prod(coding.filled for coding in each.codings) for each in self.products)
        index = sparse.get_index_dtype(maxval=n_rows * filled)
        places, numbers, end = np.empty((n_rows, filled), index), np.empty((n_rows, filled)), 0
        for first, entries in self._runs(values):
            run = slice(end, end := end + len(entries.places))
            places[:, run], numbers[:, run] = first + entries.places.T, entries.values.T
        starts = np.arange(n_rows + 1, dtype=index) * filled
        matrix = sparse.csr_array((numbers.ravel(), places.ravel(), starts), (n_rows, self.width))
        matrix.eliminate_zeros()
        return matrix

    def _runs(self, values: Mapping[str, Any]) -> Iterator[tuple[int, Entries]]:
        first = 0
        for each in self.products:
            yield first, each.entries(values)
            first += each.width


def _codes_itself(values: Any) -> bool:
    return getattr(getattr(values, "__formulaic_metadata__", None), "encoder", None) is not None


def _by_indicators(state: Any) -> bool:
    return isinstance(state.contrasts, TreatmentContrasts)


def _by_level(state: Any, reduced: bool) -> Entries:
    """A level's row of the coding matrix: an indicator's one entry, or else the whole row."""
    if _by_indicators(state):
        coding = state.get_coding_matrix(reduced, sparse=True)
        width = coding.shape[1]
        places = (coding @ np.arange(width)).astype(np.int32)
        return Entries(places[None], (coding @ np.ones(width))[None], width)
    coding = np.asarray(state.get_coding_matrix(reduced), dtype=np.float64).T
    places = np.broadcast_to(np.arange(len(coding))[:, None], coding.shape)
    return Entries(places, coding, len(coding))
