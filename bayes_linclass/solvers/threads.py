"""Threads over row blocks, in place of BLAS's threads inside each small product."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Blas:
    """BLAS's thread count is global to the process, so its borrowers are counted."""

    lock = threading.Lock()
    controller: Any = None
    limiter: Any = None
    borrowers = 0
    threads = 1


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold BLAS to one thread and yield how many it had, which respects the user's limits."""
    with _Blas.lock:
        if _Blas.borrowers == 0:
            if _Blas.controller is None:
                _Blas.controller = ThreadpoolController().select(user_api="blas")
            libraries = _Blas.controller.lib_controllers
            _Blas.threads = min((library.num_threads for library in libraries), default=1)
            _Blas.limiter = _Blas.controller.limit(limits=1)
        _Blas.borrowers += 1
    try:
        yield _Blas.threads
    finally:
        with _Blas.lock:
            _Blas.borrowers -= 1
            if _Blas.borrowers == 0:
                _Blas.limiter.restore_original_limits()


def in_order(work: Callable[[T], R], items: Sequence[T], threaded: bool = True) -> Iterator[R]:
    """Apply `work` to the items in parallel. Results keep their order, so sums are repeatable."""
    if len(items) < 2 or not threaded:
        yield from map(work, items)
        return
    with borrowed_threads() as threads:
        if threads == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(min(threads, len(items)))
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)
