"""Dask arrays and frames as rows to sum over: each partition is encoded where it lives."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass._checks import listing
from bayes_linclass._dialect import drop_them
from bayes_linclass.data.classes import labels
from bayes_linclass.data.design import (
    Design,
    Needs,
    encode_table,
    finish_design,
    learn_encoder,
    new_schema,
    require_rows,
    require_terms_allowed,
)
from bayes_linclass.data.formulas.factor_checks import require_steady_label, telling_rows
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.matrices import require_finite
from bayes_linclass.data.tables.pairing import INDEXED, order_marks, refuse_if_reordered
from bayes_linclass.data.tables.states import state_frame
from bayes_linclass.data.training import Table, table_of_repeats, table_with_labels
from bayes_linclass.numerics.rows import Array, Rows, Terms, add_terms
from bayes_linclass.numerics.threads import borrowed_threads, single_threaded

FAN_IN = 8
EXAMPLE_ROWS = 16


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """`encode` turns the pieces of one partition into rows. Nothing is kept between passes."""

    partitions: list[tuple[Any, ...]]
    encode: Callable[..., Rows]
    sizes: list[int] | None = None
    # Finding out would take a pass, and what suits dense rows is right for any.
    is_sparse = False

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
        stack = partial(sparse.vstack, format="csr") if parts[0].is_sparse else np.vstack
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("target", "offset", "levels", "slopes", "counts")
            if getattr(parts[0], name) is not None
        }
        rows = Rows(stack([part.features for part in parts]), **joined)
        return replace(rows, weights=np.concatenate([part.frequencies for part in parts]))

    def in_memory(self, purpose: str) -> Rows:
        raise ValueError(
            f"{purpose} needs the rows in memory, and this is Dask data. Call .compute() on it, "
            "or on a sample. The Laplace and importance methods work on Dask data as it is."
        )

    def _each(self, action: Callable[[Rows], Any]) -> list[Any]:
        task = dask.delayed(partial(_on_one_thread, self.encode, action), pure=False)
        return [task(*pieces) for pieces in self.partitions]


def _on_one_thread(encode: Callable[..., Any], action: Callable[[Any], Any], *pieces: Any) -> Any:
    with single_threaded():
        return action(encode(*pieces))


def _compute(tasks: list[Any]) -> list[Any]:
    # Held here, the limit lasts through all the tasks that run on this process's threads.
    with borrowed_threads():
        return list(dask.compute(*tasks))


def by_partition(data: Any, work: Callable[[Any], Any]) -> list[Any]:
    task = dask.delayed(partial(_on_one_thread, lambda piece: piece, work), pure=False)
    return _compute([task(piece) for piece in _pieces(data)])


def _is_array(collection: Any) -> bool:
    # The class is asked, since a frame also answers to the names of its columns.
    return hasattr(type(collection), "chunks")


def _pieces(collection: Any, alone: bool = False) -> list[Any]:
    if not _is_array(collection):
        # Optimising merges a narrow frame's partitions, after which they match no other's.
        return list(collection.to_delayed(optimize_graph=alone))
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())


def _lengths(collection: Any) -> list[int]:
    if _is_array(collection) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return _compute([dask.delayed(len)(piece) for piece in _pieces(collection)])


def _aligned(column: Any, like: Any, name: str) -> list[Any]:
    """The pieces of a label or weight column that go with the partitions of the features."""
    if column is None:
        return [None] * len(_pieces(like))
    lazy = frames.is_dask(column)
    if lazy and not (_is_array(column) or _is_array(like)) and column.divisions == like.divisions:
        return _pieces(column)
    wanted, given = _lengths(like), _lengths(column) if lazy else [len(column)]
    if sum(wanted) != sum(given):
        raise ValueError(f"X has {sum(wanted):,} rows and {name} has {sum(given):,}.")
    pieces = _pieces(column) if lazy else [_in_memory(column)]
    starts, ends, aligned = np.cumsum([0, *given[:-1]]), np.cumsum(wanted), []
    for first, last in zip(ends - wanted, ends, strict=True):
        inside = np.flatnonzero((starts <= last) & (starts + given >= first))
        cuts = [(pieces[j], slice(max(first - starts[j], 0), last - starts[j])) for j in inside]
        parts = [(dask.delayed(_cut) if lazy else _cut)(piece, cut) for piece, cut in cuts]
        aligned.append(dask.delayed(_joined)(parts))
    return aligned


def _in_memory(column: Any) -> Any:
    """As something to cut by position, with any order that it declares."""
    if isinstance(column, INDEXED):
        return column
    own = frames.in_pandas(column)
    return np.asarray(own) if labels.declared_order(own) is None else pd.Categorical(own)


def _cut(piece: Any, rows: slice) -> Any:
    return piece.iloc[rows] if isinstance(piece, INDEXED) else piece[rows]


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return pd.concat(parts) if isinstance(parts[0], INDEXED) else np.concatenate(parts)


def rows_to_predict(data: Any, encode: Callable[[Any, int], Rows]) -> PartitionedRows:
    return PartitionedRows([(piece, k) for k, piece in enumerate(_pieces(data))], encode)


def design_from_arrays(
    X: Any, y: Any, weights: Any, needs: Needs, formula: Formula | None = None
) -> Design:
    partitions = zip(_pieces(X), _aligned(y, X, "y"), _aligned(weights, X, "weights"), strict=True)
    prepare = partial(table_with_labels, formula, discrete=needs.discrete)
    return _design(list(partitions), prepare, needs, formula, ["y", "sample_weight"])


def design_from_formula(
    formula: Formula, data: Any, weights: Any, missing: str, needs: Needs
) -> Design:
    by_name = isinstance(weights, str)
    columns = list(dict.fromkeys([*formula.aliases.values(), *[weights] * by_name]))
    if by_name and weights not in data.columns:
        raise frames.unknown_column(weights, data.columns)
    pieces = _pieces(data[columns], alone=by_name or weights is None)
    each = [weights] * len(pieces) if by_name else _aligned(weights, data, "weights")
    prepare = partial(table_of_repeats, formula, missing=missing, discrete=needs.discrete)
    return _design(list(zip(pieces, each, strict=True)), prepare, needs, formula, ["weights"])


def _design(
    partitions: list[tuple[Any, ...]],
    prepare: Callable[..., Table],
    needs: Needs,
    formula: Formula | None,
    paired: list[str],
) -> Design:
    """A partition is a piece of the table, then a piece of each column named in `paired`."""
    require_terms_allowed(formula, needs)
    if formula is not None and formula.groups:
        raise ValueError(
            "Group terms cannot be fitted to Dask data, because a group's rows are needed "
            "together. Call .compute() on it first."
        )
    if formula is not None and formula.smooths:
        raise ValueError(
            "A smooth cannot be fitted to Dask data, because its knots and columns are learned "
            "from all rows at once. Call .compute() on it first, or on a sample."
        )
    survey = dask.delayed(partial(_survey, prepare, needs, formula), pure=False)
    surveys = _compute([survey(*pieces) for pieces in partitions])
    tables, sizes = [each.table for each in surveys], [each.n_rows for each in surveys]
    for j, name in enumerate(paired):
        refuse_if_reordered(name, [each.marks[j] for each in surveys])
    dropped = sum(table.dropped for table in tables)
    missing = dict(sum((Counter(table.missing) for table in tables), Counter()))
    require_rows(sum(sizes), missing, tables[0].weights is not None)
    if formula is not None and "y" not in paired:
        require_steady_label(formula, pd.concat(s.label_rows for s in surveys), "partition")
    examples = [table.features for table in tables if len(table.labels)]
    features = pd.concat(examples) if isinstance(examples[0], pd.DataFrame) else examples[0]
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
        new_schema(encoder, formula, tables[0].label_name, classes, surveys[0].declared, needs),
        n_rows=sum(sizes),
        total_weight=sum(each.weight for each in surveys),
        dropped=dropped,
        missing=missing,
    ).with_count_rows(sum(each.count_rows for each in surveys))
    rows = PartitionedRows(partitions, partial(_encode, prepare, schema, needs), sizes)
    return finish_design(schema, rows, None, needs)


class _Survey(NamedTuple):
    """`table` is a partition cut down to its distinct labels and to a few example rows."""

    table: Table
    n_rows: int
    weight: float
    marks: list[tuple[bool, int]]
    declared: pd.CategoricalDtype | None
    label_rows: pd.DataFrame | None
    count_rows: int


def _survey(
    prepare: Callable[..., Table], needs: Needs, formula: Formula | None, piece: Any, *paired: Any
) -> _Survey:
    with turn_with(piece, formula):
        table = prepare(piece, *paired)
        n_rows, count_rows, features = len(table.labels), table.count_rows, table.features
        if needs.discrete:
            features = state_frame(features)
        if isinstance(features, pd.DataFrame):
            features = _example_rows(features, needs.discrete, formula)
        else:
            features = features[:1].copy()
    total = float(n_rows if table.weights is None else table.weights.sum())
    seen, declared = labels.distinct_labels(table.labels)[1], labels.declared_order(table.labels)
    weights = None if table.weights is None else np.empty(0)
    table = Table(
        features, seen, weights, table.label_name, table.named, table.dropped, table.missing
    )
    label_rows = None
    if formula is not None:
        label_rows = piece.filter(formula.columns_in(formula.response)).dropna()
        label_rows = label_rows.iloc[telling_rows(label_rows, EXAMPLE_ROWS)]
    marks = [order_marks(piece, p) for p in paired]
    return _Survey(table, n_rows, total, marks, declared, label_rows, count_rows)


def _example_rows(features: pd.DataFrame, discrete: bool, formula: Formula | None) -> pd.DataFrame:
    """Rows that show every level, and enough others to try the formula's functions on."""
    computed = [] if formula is None else formula.computed_factors
    wrapped = [factor for factor in computed if factor.startswith("C(")]
    declared = [] if formula is None else formula.columns_in(wrapped)
    chosen = np.arange(len(features)) < 1
    if computed and not discrete:
        chosen[telling_rows(features, EXAMPLE_ROWS)] = True
    for name, column in features.items():
        if discrete or name in declared or not frames.is_numeric(column):
            frames.levels_of(column, declared=name in declared)
            chosen |= ~column.duplicated().to_numpy()
    # Twice each, or a column of examples would be mistaken for an identifier.
    return features[chosen].iloc[np.repeat(np.arange(chosen.sum()), 2)]


def _encode(prepare: Callable[..., Table], schema: Schema, needs: Needs, *pieces: Any) -> Rows:
    with turn_with(pieces[0], schema.formula):
        table = prepare(*pieces)
        rows = encode_table(schema, table, needs.owner)
    if not needs.discrete:
        require_finite(rows, schema.encoder.names, table.index, drop_them())
    return rows
