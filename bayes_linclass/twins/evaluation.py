"""Any graph of PyMC's as a function, compiled only if that will pay."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import pytensor
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode

from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.loading import in_pymc

# With all rewrites, since without them PyMC 5 rounds a confident row's log probability to -inf.
# But fused operations would run entry by entry.
IN_NUMPY = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace")
# About what Numba takes to compile, after which a call is a hundred times as quick.
COMPILING_SECONDS = 6.0
TIMED_CALLS = 10


@contextmanager
def without_c() -> Iterator[None]:
    """Even in its other modes PyTensor would run a C compiler, a second at a time, on subgraphs."""
    with in_pymc(), pytensor.config.change_flags(cxx=""):
        yield


@contextmanager
def without_advice() -> Iterator[None]:
    """PyTensor and Numba advise on speed in terms that our users cannot act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(BLAS|Numba|Cannot cache|is faster on|Loop fusion).*")
        yield


class Evaluator:
    """It runs on NumPy, unless its first calls show that the `expected` number would take long."""

    def __init__(self, inputs: list[Any], outputs: list[Any], expected: int) -> None:
        self.graph, self.expected, self.times = (inputs, outputs), expected, list[float]()
        self.function = self._built(IN_NUMPY)

    def __call__(self, *values: Array) -> list[Array]:
        if len(self.times) == TIMED_CALLS:
            return self.function(*values)
        began, found = perf_counter(), self.function(*values)
        self.times.append(perf_counter() - began)
        if len(self.times) == TIMED_CALLS and min(self.times) * self.expected > COMPILING_SECONDS:
            with without_c(), without_advice():
                self.function = self._built("NUMBA")
                self.function(*values)
        return found

    def _built(self, mode: Any) -> Any:
        options = {"on_unused_input": "ignore", "allow_input_downcast": True}
        with without_c():
            return compile_graph(*self.graph, mode=mode, **options)
