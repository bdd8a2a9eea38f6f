"""The columns of a formula's terms: their names, and their values for any rows.

formulaic makes each column on its own, which for a factor of many levels costs rows times levels,
and it makes none for a level whose name starts with "__". Here a level is looked up, so a row
costs only as much as its entries that are not zero.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product as every_combination
from math import prod
from typing import Any, NamedTuple

import numpy as np
from formulaic import FactorValues, ModelSpec
from formulaic.transforms.contrasts import C, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns
from scipy import sparse

from bayes_linclass.data.formulas.factors import is_categorical, spans_intercept
from bayes_linclass.data.formulas.functions import unwrapped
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

    `spans_constant` says that the factor's columns, unreduced, add up to 1. For a category,
    `by_level` has a column for each level. If its columns are indicators, `indicators` names them,
    and ends with that of the reference level if that has no column.
    """

    factor: str
    reduced: bool
    names: list[str]
    spans_constant: bool
    by_level: Entries | None = None
    indicators: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def filled(self) -> int:
        return self.width if self.by_level is None else len(self.by_level.places)

    def of(self, values: Any) -> Entries:
        if self.by_level is not None:
            codes = unwrapped(values).codes
            places, entries = (each[:, codes] for each in self.by_level[:2])
            return Entries(places, entries, self.width)
        columns = _named_columns(self.factor, _encoded(values, self.reduced, {}), self.reduced)
        if len(columns) != self.width:
            raise ValueError(f"{self.factor} has {len(columns)} columns, and had {self.width}.")
        numbers = np.array([column for _, column in columns], dtype=np.float64)
        return Entries(np.arange(self.width)[:, None], numbers, self.width)


class Product(NamedTuple):
    """A run of the matrix's columns: every product of one column from each coding."""

    scale: float
    codings: list[Coding]

    @property
    def width(self) -> int:
        return prod(each.width for each in self.codings)

    @property
    def names(self) -> list[str]:
        return list(map(":".join, in_column_order([each.names for each in self.codings])))

    def entries(self, values: Mapping[str, Any]) -> Entries:
        found = Entries(np.zeros((1, 1), np.int32), np.full((1, 1), self.scale), 1)
        for each in self.codings:
            found = found.times(each.of(values[each.factor]))
        return found


def in_column_order(factors: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Every choice of one item from each factor. The first varies fastest, as in formulaic."""
    return (items[::-1] for items in every_combination(*factors[::-1]))


def as_array(products: list[Product], values: Mapping[str, Any], n_rows: int) -> Array:
    matrix, first = np.zeros((n_rows, sum(each.width for each in products))), 0
    rows = np.arange(n_rows)
    for places, numbers, width in (each.entries(values) for each in products):
        if places.shape == (width, 1) and n_rows > 1:
            matrix[:, first : first + width] = numbers.T
        else:
            matrix[rows, first + places] = numbers
        first += width
    return matrix


def as_sparse(products: list[Product], values: Mapping[str, Any], n_rows: int) -> sparse.csr_array:
    filled = sum(prod(coding.filled for coding in each.codings) for each in products)
    index = sparse.get_index_dtype(maxval=n_rows * filled)
    places, numbers = np.empty((n_rows, filled), index), np.empty((n_rows, filled))
    width = end = 0
    for entries in (each.entries(values) for each in products):
        run = slice(end, end := end + len(entries.places))
        places[:, run], numbers[:, run] = width + entries.places.T, entries.values.T
        width += entries.width
    starts = np.arange(n_rows + 1, dtype=index) * filled
    matrix = sparse.csr_array((numbers.ravel(), places.ravel(), starts), (n_rows, width))
    matrix.eliminate_zeros()
    return matrix


def coding_of(factor: str, values: Any, reduced: bool, legacy: bool) -> Coding:
    """With `legacy`, a category has only those columns that formulaic would make."""
    spans, state = spans_intercept(values), dict[str, Any]()
    if is_categorical(values):
        # Only C()'s encoder knows the contrasts, and one row is enough for it to tell.
        declared = values if getattr(_metadata(values), "encoder", None) else C(values)
        values = FactorValues(unwrapped(values)[:1], _metadata(declared))
    encoded = _encoded(values, reduced, state)
    if "contrasts" in state:
        return _category_coding(factor, reduced, spans, state["contrasts"], legacy)
    columns = _named_columns(factor, encoded, reduced)
    if any(column.dtype.kind in "SUMm" for _, column in columns):
        raise TypeError(f"{factor} gives text or dates. Make it a number, or put it in C().")
    # Objects that are not numbers are refused here.
    np.array([column[:1] for _, column in columns], dtype=np.float64)
    return Coding(factor, reduced, [name for name, _ in columns], spans)


def _metadata(values: Any) -> Any:
    return getattr(values, "__formulaic_metadata__", None)


def _encoded(values: Any, reduced: bool, state: dict[str, Any]) -> Any:
    """C() brings an encoder, and so may a caller's own transform."""
    if (encoder := getattr(_metadata(values), "encoder", None)) is None:
        return values
    spec = ModelSpec([], output="numpy")
    return encoder(values, reduced_rank=reduced, drop_rows=[], encoder_state=state, model_spec=spec)


def _named_columns(name: str, values: Any, reduced: bool = False) -> list[tuple[str, Array]]:
    """A reduced spline loses one column."""
    parts, metadata = as_columns(values), _metadata(values)
    if not isinstance(parts, dict):
        return [(name, np.asarray(unwrapped(parts)))]
    if reduced and spans_intercept(parts):
        parts = {key: part for key, part in parts.items() if key != metadata.drop_field}
        metadata = metadata.replace(reduced=True)
    form = "{name}[{field}]" if metadata is None else metadata.get_format()
    return [
        column
        for key, part in parts.items()
        for column in _named_columns(form.format(name=name, field=key), part)
    ]


def _category_coding(factor: str, reduced: bool, spans: bool, state: Any, legacy: bool) -> Coding:
    """A level's row of the coding matrix is an indicator's one entry, or else the whole row."""
    contrasts, levels = state.contrasts, state.levels
    if reduced and len(levels) < 2:
        return Coding(factor, reduced, [], spans)
    form = contrasts.get_factor_format(levels, reduced_rank=reduced)
    fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
    kept = list(range(len(fields)))
    if legacy:
        # formulaic makes one column for each distinct name, and none for a name like "__this".
        kept = [j for name, j in {str(fields[j]): j for j in kept}.items() if name[:2] != "__"]
    names, width = [form.format(name=factor, field=fields[j]) for j in kept], len(kept)
    spans = spans and width == len(fields) and not isinstance(contrasts, CustomContrasts)
    if isinstance(contrasts, TreatmentContrasts) or (spans and not reduced):
        coding = state.get_coding_matrix(reduced, sparse=True).tocsc()[:, kept]
        places, filled = (coding @ np.arange(width)).astype(np.int32), coding @ np.ones(width)
        absent = [form.format(name=factor, field=levels[k]) for k in np.flatnonzero(filled == 0)]
        by_level = Entries(places[None], filled[None], width)
        return Coding(factor, reduced, names, spans, by_level, names + absent if spans else [])
    coding = np.asarray(state.get_coding_matrix(reduced), dtype=np.float64).T[kept]
    places = np.broadcast_to(np.arange(width)[:, None], coding.shape)
    return Coding(factor, reduced, names, spans, Entries(places, coding, width))
