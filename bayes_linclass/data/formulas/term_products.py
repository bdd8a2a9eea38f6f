"""Multiplying out a formula's terms, as formulaic laid them out once, for any rows.

formulaic makes each column on its own, which for a factor of many levels costs rows times levels.
Here a level is looked up, so a row costs only as much as its entries that are not zero.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from formulaic import ModelSpec
from formulaic.transforms.contrasts import CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns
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
    """One factor in a product. It is `reduced` if other terms span a column of its own.

    For a category, `by_level` has a column for each level. If its columns are indicators, `levels`
    says of what, and ends with the reference level if that has no column. `spans_constant` says
    that the factor's columns, unreduced, add up to 1.
    """

    factor: str
    reduced: bool
    width: int
    spans_constant: bool
    by_level: Entries | None = None
    levels: Sequence[Any] = ()

    def of(self, values: Any) -> Entries:
        if self.by_level is not None:
            codes = unwrapped(values).codes
            places, entries = (each[:, codes] for each in self.by_level[:2])
            return Entries(places, entries, self.width)
        numbers = np.array(_numeric_columns(values, self.reduced), dtype=np.float64)
        if len(numbers) != self.width:
            raise ValueError(f"{self.factor} has {len(numbers)} columns, and had {self.width}.")
        return Entries(np.arange(self.width)[:, None], numbers, self.width)

    @property
    def filled(self) -> int:
        return self.width if self.by_level is None else len(self.by_level.places)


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
    def of(cls, spec: Any, values: Mapping[str, Any], terms: Collection[Any]) -> Self:
        """From formulaic's model spec, and the values that made it."""
        contrasts = {factor.expr: state for factor, state in spec.factor_contrasts.items()}

        @cache
        def coding(factor: str, reduced: bool) -> Coding:
            spans = getattr(_metadata(values[factor]), "spans_intercept", factor in contrasts)
            if factor in contrasts:
                return _category_coding(factor, reduced, spans, contrasts[factor])
            return Coding(factor, reduced, len(_numeric_columns(values[factor], reduced)), spans)

        chosen = [each for each in spec.structure if each.term in terms]
        products = [
            Product(float(part.scale), [coding(f.factor.expr, f.reduced) for f in part.factors])
            for each in chosen
            for part in each.scoped_terms
        ]
        found = cls([each for each in products if each.width])
        if found.width != sum(len(each.columns) for each in chosen):
            raise ValueError("Two of its columns would have the same name. Rename the levels.")
        return found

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


def _metadata(values: Any) -> Any:
    return getattr(values, "__formulaic_metadata__", None)


def _numeric_columns(values: Any, reduced: bool) -> list[Array]:
    """A caller's transform may bring its own encoder. A reduced spline loses one column."""
    if encoder := getattr(_metadata(values), "encoder", None):
        spec = ModelSpec([], output="numpy")
        values = encoder(
            values, reduced_rank=reduced, drop_rows=[], encoder_state={}, model_spec=spec
        )
    columns = as_columns(values)
    if reduced and isinstance(columns, dict) and _metadata(columns).spans_intercept:
        columns = {k: v for k, v in columns.items() if k != _metadata(columns).drop_field}
    return columns_of(columns)


def _category_coding(factor: str, reduced: bool, spans: bool, state: Any) -> Coding:
    """A level's row of the coding matrix is an indicator's one entry, or else the whole row."""
    contrasts, levels = state.contrasts, state.levels
    if reduced and len(levels) < 2:
        return Coding(factor, reduced, 0, spans)
    names = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
    # formulaic makes one column for each distinct name, and none for a name like "__this".
    kept = [j for name, j in {str(n): j for j, n in enumerate(names)}.items() if name[:2] != "__"]
    width = len(kept)
    spans = spans and width == len(names) and not isinstance(contrasts, CustomContrasts)
    if isinstance(contrasts, TreatmentContrasts) or (spans and not reduced):
        coding = state.get_coding_matrix(reduced, sparse=True).tocsc()[:, kept]
        places, filled = (coding @ np.arange(width)).astype(np.int32), coding @ np.ones(width)
        indicated = [*names, *(levels[k] for k in np.flatnonzero(filled == 0))] if spans else []
        by_level = Entries(places[None], filled[None], width)
        return Coding(factor, reduced, width, spans, by_level, indicated)
    coding = np.asarray(state.get_coding_matrix(reduced), dtype=np.float64).T[kept]
    places = np.broadcast_to(np.arange(width)[:, None], coding.shape)
    return Coding(factor, reduced, width, spans, Entries(places, coding, width))
