"""Dask arrays and frames as rows to sum over: each partition is encoded where it lives."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass._checks import listing
from bayes_linclass.data import frames, labels
from bayes_linclass.data.design import (
    Design,
    Needs,
    Schema,
    encode_table,
    finish_design,
    learn_encoder,
    new_schema,
    require_rows,
)
from bayes_linclass.data.formula import Formula
from bayes_linclass.data.matrices import require_finite
from bayes_linclass.data.states import state_frame
from bayes_linclass.data.tables import DROP_THEM, Table, table_from_arrays, table_from_formula
from bayes_linclass.solvers.rows import Array, Rows, Terms, add_terms
from bayes_linclass.solvers.threads import borrowed_threads

FAN_IN = 8


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """`encode` turns the pieces of one partition into rows. Nothing is kept between passes."""

    partitions: list[tuple[Any, ...]]
    encode: Callable[..., Rows]
    sizes: list[int] | None = None

    @property
    def n_rows(self) -> int:
        return sum(self.sizes) if self.sizes else int(self.sum(lambda block: (block.n_rows,))[0])

    def sum(self, work: Callable[[Rows], Terms], width: int = 0) -> Terms:
        parts = self._each(lambda rows: rows.sum(work, width))
        while len(parts) > 1:
            groups = (parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
            parts = [dask.delayed(add_terms)(group) for group in groups]
        return _compute(parts)[0]

    def collect(self, work: Callable[[Rows], Array], width: int = 0) -> Array:
        return np.concatenate(_compute(self._each(lambda rows: rows.collect(work, width))), axis=-1)

    def subsample(self, size: int) -> Rows:
        share = size / self.n_rows
        parts = _compute(self._each(lambda rows: rows.subsample(int(np.ceil(share * rows.n_rows)))))
        parts = [part for part in parts if part.n_rows]
        stack = sparse.vstack if sparse.issparse(parts[0].features) else np.vstack
        return Rows(
            stack([part.features for part in parts]),
            None if parts[0].target is None else np.concatenate([part.target for part in parts]),
            np.concatenate([part.frequencies for part in parts]),
            None if parts[0].offset is None else np.concatenate([part.offset for part in parts]),
        )

    def in_memory(self, purpose: str) -> Rows:
        raise ValueError(
            f"{purpose} needs the rows in memory, and this is Dask data. Call .compute() on it, "
            "or on a sample. The Laplace and importance methods work on Dask data as it is."
        )

    def _each(self, action: Callable[[Rows], Any]) -> list[Any]:
        task = dask.delayed(partial(_act, self.encode, action), pure=False)
        return [task(*pieces) for pieces in self.partitions]


def _act(encode: Callable[..., Rows], action: Callable[[Rows], Any], *pieces: Any) -> Any:
    # The scheduler supplies the parallelism.
    with borrowed_threads():
        return action(replace(encode(*pieces), threaded=False))


def _compute(tasks: list[Any]) -> list[Any]:
    return list(dask.compute(*tasks))


def _pieces(collection: Any, alone: bool = False) -> list[Any]:
    if not hasattr(collection, "chunks"):
        # Optimising merges a narrow frame's partitions, after which they match no other's.
        return list(collection.to_delayed(optimize_graph=alone))
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())


def _lengths(collection: Any) -> list[int]:
    if hasattr(collection, "chunks") and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return _compute([dask.delayed(len)(piece) for piece in _pieces(collection)])


def _aligned(column: Any, like: Any, name: str) -> list[Any]:
    """The pieces of a label or weight column that go with the partitions of the features."""
    if column is None:
        return [None] * len(_pieces(like))
    lazy = frames.is_dask(column)
    if lazy and hasattr(column, "divisions") and column.divisions == getattr(like, "divisions", ()):
        return _pieces(column)
    wanted, given = _lengths(like), _lengths(column) if lazy else [len(column)]
    if sum(wanted) != sum(given):
        raise ValueError(f"X has {sum(wanted):,} rows and {name} has {sum(given):,}.")
    pieces = _pieces(column) if lazy else [np.asarray(column)]
    starts, ends, aligned = np.cumsum([0, *given[:-1]]), np.cumsum(wanted), []
    for first, last in zip(ends - wanted, ends, strict=True):
        inside = np.flatnonzero((starts <= last) & (starts + given >= first))
        cuts = [(pieces[j], slice(max(first - starts[j], 0), last - starts[j])) for j in inside]
        parts = [dask.delayed(np.asarray)(p)[cut] if lazy else p[cut] for p, cut in cuts]
        aligned.append(dask.delayed(np.concatenate)(parts))
    return aligned


def rows_to_predict(data: Any, encode: Callable[[Any], Rows]) -> PartitionedRows:
    return PartitionedRows([(piece,) for piece in _pieces(data)], encode)


def design_from_arrays(X: Any, y: Any, weights: Any, needs: Needs) -> Design:
    partitions = zip(_pieces(X), _aligned(y, X, "y"), _aligned(weights, X, "weights"), strict=True)
    return _design(
        list(partitions), partial(table_from_arrays, discrete=needs.discrete), needs, None
    )


def design_from_formula(
    formula: Formula, data: Any, weights: Any, missing: str, needs: Needs
) -> Design:
    by_name = isinstance(weights, str)
    columns = list(dict.fromkeys([*formula.aliases.values(), *[weights] * by_name]))
    if by_name and weights not in data.columns:
        raise frames.unknown_column(weights, data.columns)
    pieces = _pieces(data[columns], alone=by_name or weights is None)
    each = [weights] * len(pieces) if by_name else _aligned(weights, data, "weights")
    prepare = partial(table_from_formula, formula, missing=missing, discrete=needs.discrete)
    return _design(list(zip(pieces, each, strict=True)), prepare, needs, formula)


def _design(
    partitions: list[tuple[Any, ...]],
    prepare: Callable[..., Table],
    needs: Needs,
    formula: Formula | None,
) -> Design:
    survey = dask.delayed(partial(_survey, prepare, needs, formula), pure=False)
    surveys = _compute([survey(*pieces) for pieces in partitions])
    tables, sizes, totals = (list(column) for column in zip(*surveys, strict=True))
    dropped = sum(table.dropped for table in tables)
    missing = dict(sum((Counter(table.missing) for table in tables), Counter()))
    require_rows(sum(sizes), missing, tables[0].weights is not None)
    witnesses = [table.features for table in tables if len(table.labels)]
    features = pd.concat(witnesses) if isinstance(witnesses[0], pd.DataFrame) else witnesses[0]
    encoder = learn_encoder(replace(tables[0], features=features, weights=None), needs, formula)
    learned = [name for name, state in getattr(encoder, "state", {}).items() if state]
    if learned and formula is not None:
        raise ValueError(
            f"{listing(map(formula.spelled_out, learned))} must learn from all rows at once, which "
            "Dask data does not allow. Add the transformed columns to the data."
        )
    seen = np.concatenate([table.labels for table in tables if len(table.labels)])
    classes = labels.classes_among(pd.unique(seen), tables[0].label_name)
    schema = replace(
        new_schema(encoder, formula, tables[0].label_name, classes, needs),
        n_rows=sum(sizes),
        total_weight=float(sum(totals)),
        dropped=dropped,
        missing=missing,
    )
    rows = PartitionedRows(partitions, partial(_encode, prepare, schema, needs), sizes)
    return finish_design(schema, rows, None, needs)


def _survey(
    prepare: Callable[..., Table], needs: Needs, formula: Formula | None, *pieces: Any
) -> tuple[Table, int, float]:
    """A partition cut down to its distinct labels and to rows that witness every level."""
    table = prepare(*pieces)
    n_rows, features = len(table.labels), table.features
    if needs.discrete:
        features = state_frame(features)
    if isinstance(features, pd.DataFrame):
        wrapped = [] if formula is None else [f for f in formula.factors if f.startswith("C(")]
        declared = [] if formula is None else formula.columns_in(wrapped)
        witness = np.arange(n_rows) < 1
        for name, column in features.items():
            if needs.discrete or name in declared or not frames.is_numeric(column):
                frames.levels_of(column)
                witness |= ~column.duplicated().to_numpy()
        # Twice each, or a column of witnesses would be mistaken for an identifier.
        features = features[witness].iloc[np.repeat(np.arange(witness.sum()), 2)]
    else:
        features = features[:1].copy()
    total = n_rows if table.weights is None else table.weights.sum()
    seen = labels.distinct_labels(table.labels)[1]
    weights = None if table.weights is None else np.empty(0)
    return replace(table, features=features, labels=seen, weights=weights), n_rows, float(total)


def _encode(prepare: Callable[..., Table], schema: Schema, needs: Needs, *pieces: Any) -> Rows:
    table = prepare(*pieces)
    rows = replace(encode_table(schema, table, needs.owner), threaded=False)
    if not needs.discrete:
        require_finite(rows, schema.encoder.names, table.index, DROP_THEM)
    return rows
