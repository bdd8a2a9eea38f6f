"""Threads over row blocks, in place of BLAS's threads inside each small product."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

ITEMS_PER_THREAD = 4
_IN_A_TASK = ContextVar("in_a_task", default=False)


class _Blas:
    """BLAS's thread count belongs to the process, so one borrower at a time holds the limit."""

    held = threading.Lock()
    controller: Any = None
    threads = 1


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold BLAS to one thread and yield how many it had, which respects the user's limits.

    Only the thread that set a limit can lift it. So the first borrower does both, and any that
    outlast it go on without the limit.
    """
    if not _Blas.held.acquire(blocking=False):
        yield _Blas.threads
        return
    try:
        if _Blas.controller is None:
            _Blas.controller = ThreadpoolController().select(user_api="blas")
        counts = [library.num_threads for library in _Blas.controller.lib_controllers] or [1]
        _Blas.threads = min(counts)
        # A count of 1 may be another thread's passing limit, which we must not restore after it.
        with _Blas.controller.limit(limits=1) if max(counts) > 1 else nullcontext():
            yield _Blas.threads
    finally:
        _Blas.held.release()


@contextmanager
def single_threaded() -> Iterator[None]:
    """For a task whose scheduler supplies the parallelism."""
    token = _IN_A_TASK.set(True)
    try:
        with borrowed_threads():
            yield
    finally:
        _IN_A_TASK.reset(token)


def in_order(work: Callable[[T], R], items: Sequence[T], threaded: bool = True) -> Iterator[R]:
    """Apply `work` to the items in parallel. Results keep their order, so sums are repeatable."""
    if len(items) < 2 or not threaded or _IN_A_TASK.get():
        yield from map(work, items)
        return
    while items:
        # Nothing is held across a yield, since the caller may never come back.
        with borrowed_threads() as threads:
            size = 1 if threads == 1 else threads * ITEMS_PER_THREAD
            results, items = _together(work, items[:size], threads), items[size:]
        while results:
            yield results.pop(0)


def _together(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    if len(items) == 1:
        return [work(items[0])]
    pool = ThreadPoolExecutor(min(threads, len(items)))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
