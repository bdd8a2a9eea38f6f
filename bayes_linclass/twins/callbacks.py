"""The C functions that nutpie calls, so that chains run side by side without Python.

They are told of the data and the whitening by a table of addresses. So one function serves models
of any size, where `nutpie.compile_pymc_model` fixes the number of parameters.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from scipy import sparse

from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.whitening import Whitening

NUMBERS, ADDRESSES = types.CPointer(types.float64), types.CPointer(types.voidptr)
# What nutpie takes for a divergence.
FAILED = 1
# The places in the table. After DATA come the kernel's other arguments.
SIZES, FINISHED, CENTRE, MOVES, STARTS, COLUMNS, ENTRIES, DATA = range(8)

# Numba needs each of the kernel's arguments and results written out. Anything more inside the
# `try` makes this much slower to compile.
SOURCE = """
def density(size, z, slope, result, table):
    sizes = numba.carray(table[SIZES], {n_sizes}, np.intp)
    point = np.empty(size)
    _spread(size, sizes[0], z, table, point)
    arguments = ({arguments},)
    try:
        found = kernel(*arguments)
    except Exception:
        return FAILED
    result[0], gradient = found[0].item(), np.empty(size)
    {gathered}
    finite = _loadings(size, sizes[0], gradient, table, slope)
    return 0 if finite and np.isfinite(result[0]) else FAILED
"""


class Table:
    """The addresses of a run's arrays, which it keeps alive.

    Its sizes are the side of the whitening's `moves`, the edges of the free variables, and then
    the shapes of the data.
    """

    def __init__(self, whitening: Whitening, lengths: Sequence[int], data: list[Array]) -> None:
        size = len(whitening.centre)
        mixing = sparse.eye_array(size) if whitening.mixing is None else whitening.mixing
        mixing = sparse.csr_array(mixing)
        shapes = [length for array in data for length in array.shape]
        sizes = [len(whitening.moves), *np.cumsum([0, *lengths]), *shapes]
        # Unsigned positions spare Numba its test for negative ones.
        typed: list[tuple[Any, Any]] = [
            (sizes, np.intp),
            ([0], np.intp),
            (whitening.centre, np.float64),
            (whitening.moves, np.float64),
            (mixing.indptr, np.uintp),
            (mixing.indices, np.uint32),
            (mixing.data, np.float64),
        ]
        self._arrays = [*(np.ascontiguousarray(*each) for each in typed), *data]
        self.addresses = np.array([array.ctypes.data for array in self._arrays], np.uintp)

    @property
    def finished(self) -> int:
        """The draws so far. Chains count without a lock, so a few may be missed."""
        return int(self._arrays[FINISHED][0])


def density_callback(kernel: Any, n_free: int, kinds: Sequence[tuple[str, int]]) -> Any:
    """`kernel` takes the free variables and then arrays of these dtypes and ranks, and gives the
    log density and a gradient for each free variable."""
    arguments = [f"point[sizes[{j}]:sizes[{j + 1}]]" for j in range(1, n_free + 1)]
    gathered = [f"_put(found[{j}], gradient, sizes[{j}])" for j in range(1, n_free + 1)]
    n_sizes = n_free + 2
    for j, (dtype, rank) in enumerate(kinds, DATA):
        shape = "".join(f"sizes[{n_sizes + axis}], " for axis in range(rank))
        arguments.append(f"numba.carray(table[{j}], ({shape}), np.{np.dtype(dtype).type.__name__})")
        n_sizes += rank
    source = SOURCE.format(
        n_sizes=n_sizes, arguments=", ".join(arguments), gathered="; ".join(gathered)
    )
    scope = globals() | {"kernel": kernel}
    exec(source, scope)
    signature = types.int64(types.intp, NUMBERS, NUMBERS, NUMBERS, ADDRESSES)
    return numba.cfunc(signature)(scope["density"])


def in_python(callback: Any, table: Table) -> Callable[[Array], tuple[float, Array]]:
    """The same log density and gradient, for an optimiser."""

    def density(z: Array) -> tuple[float, Array]:
        arrays = np.ascontiguousarray(z), np.full(len(z), np.nan), np.array(np.nan), table.addresses
        kinds = callback.ctypes.argtypes[1:]
        callback.ctypes(len(z), *(a.ctypes.data_as(k) for a, k in zip(arrays, kinds, strict=True)))
        return float(arrays[2]), arrays[1]

    return density


@cache
def draw_callback() -> Any:
    """It keeps a draw as it is, and counts it."""

    def keep(size: int, n_kept: int, z: Any, kept: Any, table: Any) -> int:
        for i in range(size):
            kept[i] = z[i]
        numba.carray(table[FINISHED], 1, np.intp)[0] += 1
        return 0

    return numba.cfunc(types.int64(types.intp, types.intp, NUMBERS, NUMBERS, ADDRESSES))(keep)


_helper = numba.njit(
    fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@_helper
def _parts(size: int, dense: int, table: Any) -> tuple[Array, Array, Array, Array]:
    starts = numba.carray(table[STARTS], size + 1, np.uintp)
    return (
        numba.carray(table[MOVES], (dense, dense), np.float64),
        starts,
        numba.carray(table[COLUMNS], starts[size], np.uint32),
        numba.carray(table[ENTRIES], starts[size], np.float64),
    )


@_helper
def _spread(size: int, dense: int, z: Any, table: Any, point: Array) -> None:
    """Sets `point` to the free variables at z, as `Whitening` defines them."""
    moves, starts, columns, entries = _parts(size, dense, table)
    centre, moved = numba.carray(table[CENTRE], size, np.float64), np.empty(size)
    plain = size - dense
    for i in range(size):
        moved[i] = z[i] if i < plain else 0.0
    last = moved[plain:]
    for i in range(dense):
        normal = z[plain + i]
        for j in range(dense):
            last[j] += normal * moves[i, j]
    for i in range(size):
        total = centre[i]
        for k in range(starts[i], starts[i + 1]):
            total += entries[k] * moved[columns[k]]
        point[i] = total


@_helper
def _loadings(size: int, dense: int, gradient: Array, table: Any, slope: Any) -> bool:
    """Sets `slope` to the gradient in z, and says whether it is finite."""
    moves, starts, columns, entries = _parts(size, dense, table)
    moved, plain, finite = np.empty(size), size - dense, True
    for i in range(size):
        moved[i] = 0.0
    for i in range(size):
        for k in range(starts[i], starts[i + 1]):
            moved[columns[k]] += entries[k] * gradient[i]
    last = moved[plain:]
    for i in range(size):
        total = moved[i]
        if i >= plain:
            total = 0.0
            for j in range(dense):
                total += moves[i - plain, j] * last[j]
        slope[i] = total
        finite &= np.isfinite(total)
    return finite


@_helper
def _put(part: Array, whole: Array, start: int) -> None:
    for i in range(len(part)):
        whole[start + i] = part[i]
