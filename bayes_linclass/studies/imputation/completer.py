"""The training rows of any one completed table, without encoding the complete ones again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass.data.design import Design, Needs, finish_design
from bayes_linclass.data.gaps.coding import coded, encoded, filled_in, predictors_of
from bayes_linclass.numerics.rows import Array, Rows

# Incomplete rows that are encoded in one call, which has a large fixed cost.
AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Completer:
    """`design` has some value in every gap. `missing` is (table's rows, predictors).

    A table's row of counts is up to two of the design's rows, and has one value for each gap.
    """

    design: Design
    missing: Array

    @property
    def encoder(self) -> Any:
        return self.design.schema.encoder

    @property
    def rows(self) -> Rows:
        return self.design.rows.in_memory("Imputation")

    @cached_property
    def table_rows(self) -> Rows:
        return self.rows.as_in_the_table()

    @cached_property
    def owners(self) -> Array:
        """The table's row that each of the design's belongs to."""
        return np.cumsum(self.rows.opens_a_row) - 1

    @cached_property
    def incomplete(self) -> Array:
        return np.flatnonzero(self.missing.any(axis=1))

    @cached_property
    def values(self) -> Array:
        """The coded predictors of the table's rows."""
        assert self.design.source is not None
        every = coded(self.design.source, predictors_of(self.encoder), self.encoder.levels)
        return every[self.rows.opens_a_row]

    @property
    def observed(self) -> Array:
        return np.where(self.missing, np.nan, self.values)

    def values_with(self, fills: Array) -> Array:
        values = self.values.copy()
        values[self.missing] = fills
        return values

    def rows_with(self, fills: Array) -> Iterator[Rows]:
        """For each of the (tables, gaps) values."""
        rows, places = self.rows, np.flatnonzero(self.missing.any(axis=1)[self.owners])
        own, like = np.searchsorted(self.incomplete, self.owners[places]), rows.take(places)
        for batch in np.array_split(
            fills, min(len(fills) * len(places) // AT_ONCE + 1, len(fills))
        ):
            values = np.tile(self.values[self.incomplete], (len(batch), 1, 1))
            values[:, self.missing[self.incomplete]] = batch
            every = encoded(values[:, own], self.encoder, like)
            for first in range(0, every.n_rows, len(places)):
                yield with_rows(rows, places, every.take(slice(first, first + len(places))))

    def designs_with(self, fills: Array) -> Iterator[Design]:
        """Enough of each for a fit of the same model."""
        bare = replace(self.design, source=None, fingerprint=None, others=None, completions=None)
        return (replace(bare, rows=rows) for rows in self.rows_with(fills))

    def whole_design_with(self, fills: Array, needs: Needs) -> Design:
        design, values = self.design, self.values_with(fills)[self.owners]
        assert design.source is not None
        source = filled_in(design.source, values, self.encoder, self.missing.any(axis=0))
        (rows,) = self.rows_with(fills[None])
        whole = finish_design(design.schema, rows, source, needs, design.others)
        return replace(whole, clusters=design.clusters)


def with_rows(rows: Rows, places: Array, new: Rows) -> Rows:
    """With the encoded columns of those places replaced."""

    def joined(old: Any, own: Any) -> Any:
        if old is None:
            return None
        if sparse.issparse(old):
            order = np.arange(rows.n_rows)
            order[places] = rows.n_rows + np.arange(len(places))
            return sparse.vstack([old, own], format="csr")[order]
        old = old.copy(order="K")
        old[places] = own
        return old

    parts = "features", "offset", "slopes"
    changed = {part: joined(getattr(rows, part), getattr(new, part)) for part in parts}
    return replace(rows, **changed)
