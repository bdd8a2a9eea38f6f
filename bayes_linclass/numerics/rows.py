"""Data as a solver sees it: something to sum over, one cache-sized block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.threads import in_charge, in_order

Array = NDArray[Any]
Terms = tuple[Any, ...]

BLOCK_CELLS = 2**18
BLOCK_ROWS = 2**15
BLOCKS_PER_TASK = 8


class RowSource(Protocol):
    """Rows in memory or on a cluster. `width` is the numbers per row that `work` allocates."""

    @property
    def n_rows(self) -> int: ...

    @property
    def is_sparse(self) -> bool: ...

    def sum(self, work: Callable[["Rows"], Terms], width: int = 0) -> Terms: ...

    def collect(self, work: Callable[["Rows"], Array], width: int = 0) -> Array: ...

    def subsample(self, size: int) -> "Rows": ...

    def in_memory(self, purpose: str) -> "Rows": ...


@dataclass(frozen=True, eq=False)
class Rows:
    """Features (dense or CSR), class codes, frequency weights and offsets, all by reference.

    With group terms, `levels` has each row's level of each factor, negative if it is unseen, and
    `slopes` the raw effect columns of all the factors, with ones for an intercept.

    A table's row of counts is held as a weighted row for each outcome that it has, successes first.
    `counts` then has, beside each of those, the (failures, successes) of the table's row.
    """

    features: Any
    target: Any = None
    weights: Array | None = None
    offset: Array | None = None
    start: int = 0
    threaded: bool = True
    levels: Array | None = None
    slopes: Array | None = None
    counts: Array | None = None

    @property
    def n_rows(self) -> int:
        return int(self.features.shape[0])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.features, np.ndarray) and bool(sparse.issparse(self.features))

    @property
    def span(self) -> slice:
        """Where this block lies in the rows it was cut from."""
        return slice(self.start, self.start + self.n_rows)

    @property
    def frequencies(self) -> Array:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def left_out_share(self) -> Array:
        """One copy of a repeated row is left out, and the whole of a row that weighs less."""
        return np.minimum(self.frequencies, 1.0)

    @property
    def opens_a_row(self) -> Array:
        """Whether each is the first of those that hold one row of the table."""
        if self.counts is None:
            return np.ones(self.n_rows, dtype=bool)
        return (self.target == 1) | (self.counts[:, 1] == 0)

    def as_in_the_table(self) -> "Rows":
        """One for each row of the table, with its own weight. The `target` of counts is (n, 2)."""
        if self.counts is None:
            return self
        rows = self.take(np.flatnonzero(self.opens_a_row))
        assert rows.counts is not None
        weights = rows.frequencies / np.where(rows.target == 1, *rows.counts.T[::-1])
        # A weight that was multiplied by a count may come back an ulp away from a whole number.
        weights = np.where(np.isclose(weights, weights.round(), 1e-14, 0), weights.round(), weights)
        unweighted = (weights == 1).all()
        return replace(
            rows, target=rows.counts, weights=None if unweighted else weights, counts=None
        )

    def weighted(self, values: Any) -> Any:
        return values if self.weights is None else values * self.weights

    def dense(self) -> Array:
        values = self.features.toarray() if self.is_sparse else self.features
        return np.asarray(values, dtype=np.float64)

    def take(self, which: slice | Array) -> "Rows":
        parts = self.target, self.weights, self.offset, self.levels, self.slopes, self.counts
        target, weights, offset, *more = [None if p is None else p[which] for p in parts]
        start = which.start if isinstance(which, slice) else 0
        features = _taken(self.features, which)
        return Rows(features, target, weights, offset, start, self.threaded, *more)

    def kinds(self, also: Array | None = None) -> tuple[Array, Array]:
        """Each row's kind, whatever its weight, and the first row of each kind."""
        parts = self.dense(), self.target, also, self.offset, self.levels, self.slopes
        table = np.column_stack([part for part in parts if part is not None])
        _, first, kinds = np.unique(table, axis=0, return_index=True, return_inverse=True)
        return kinds.ravel(), first

    def alone(self) -> "Rows":
        """A block that is to be cut again, within the thread that it already has."""
        return replace(self, threaded=False)

    def sum(self, work: Callable[["Rows"], Terms], width: int = 0) -> Terms:
        """Add up, term by term, what `work` returns for each block."""

        def task(cuts: list[slice]) -> Terms:
            return add_terms(work(self.take(cut)) for cut in cuts)

        tasks = self._tasks(width)
        if len(tasks[0]) == len(tasks) == 1:
            return work(self if self.start == 0 else self.take(tasks[0][0]))
        return self._worked(task, tasks, add_terms)

    def collect(self, work: Callable[["Rows"], Array], width: int = 0) -> Array:
        """Join, along the last axis, what `work` returns for each block."""

        def task(cuts: list[slice]) -> Array:
            return np.concatenate([work(self.take(cut)) for cut in cuts], axis=-1)

        tasks = self._tasks(width)
        if len(tasks[0]) == len(tasks) == 1:
            return task(tasks[0])
        return np.concatenate(self._worked(task, tasks, list), axis=-1)

    def subsample(self, size: int) -> "Rows":
        """A fixed random choice of rows, weighted up to stand for all of them."""
        if size >= self.n_rows:
            return self
        chosen = self.take(spread_positions(self.n_rows, size))
        return replace(chosen, weights=chosen.frequencies * (self.n_rows / size))

    def in_memory(self, purpose: str) -> "Rows":
        return self

    def _worked(self, task: Callable[..., Any], tasks: list[list[slice]], gather: Any) -> Any:
        if not (self.threaded and in_charge()):
            return gather(map(task, tasks))
        with progress_bar("Working through the rows", "rows", self.n_rows) as progress:

            def counted(results: Iterable[Any]) -> Iterator[Any]:
                for result, cuts in zip(results, tasks, strict=True):
                    progress.update(min(cuts[-1].stop, self.n_rows) - cuts[0].start)
                    yield result

            return in_order(task, tasks, lambda results: gather(counted(results)))

    def _tasks(self, width: int) -> list[list[slice]]:
        n, columns = self.features.shape
        if self.is_sparse and width < columns:
            # Blocks are long enough for their entries to outweigh a dense Gram matrix.
            long = max(BLOCK_ROWS, columns**2 * n // max(self.features.nnz, 4 * n, 1))
            size = BLOCK_CELLS // width if width else long
        elif width > columns:
            size = min(BLOCK_CELLS // width, BLOCK_ROWS)
        else:
            size = min(max(2 * BLOCK_CELLS // max(columns, 1), 2048), BLOCK_ROWS)
        size = max(size, 4)
        if n <= size:
            return [[slice(0, size)]]
        cuts = [slice(first, first + size) for first in range(0, n, size)]
        step = min(BLOCKS_PER_TASK, -(-len(cuts) // 8)) if len(cuts) > 3 else len(cuts)
        return [cuts[first : first + step] for first in range(0, len(cuts), step)]


class HeldOut(NamedTuple):
    """(K, n) log probabilities of rows left out, and which of them cannot be relied on.

    Of rows of counts, `of_counts` has the log probability of each row's successes and failures.
    Where gaps were imputed, `unlabelled` has the rows completed without their labels, and the log
    probabilities that the whole fit gives them.
    """

    log_probabilities: Array
    flagged: Array
    method: str
    of_counts: Array | None = None
    unlabelled: tuple[Rows, Array] | None = None


def _taken(features: Any, which: slice | Array) -> Any:
    if isinstance(features, np.ndarray) or not isinstance(which, slice) or which.step:
        return features[which]
    # SciPy's own slicing goes through every entry.
    first, last, _ = which.indices(features.shape[0])
    starts = features.indptr[first : max(first, last) + 1]
    own = slice(starts[0], starts[-1])
    parts = features.data[own], features.indices[own], starts - starts[0]
    return sparse.csr_array(parts, (len(starts) - 1, features.shape[1]))


def add_terms(parts: Iterable[Terms]) -> Terms:
    return reduce(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)), parts)


@lru_cache(maxsize=4)
def spread_positions(n_rows: int, size: int) -> Array:
    """One row at random from each of `size` equal stretches: no period in the data can alias it."""
    edges = np.linspace(0, n_rows, min(size, n_rows) + 1).astype(np.intp)
    within = np.random.default_rng(0).random(len(edges) - 1) * np.diff(edges)
    # A view that cannot be written to, since every caller gets the same one.
    return np.broadcast_to(edges[:-1] + within.astype(np.intp), len(within))
