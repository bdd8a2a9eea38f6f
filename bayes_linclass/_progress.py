"""A progress bar that appears only once work has proved to be slow."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, TypeVar

from tqdm.std import TqdmDefaultWriteLock, tqdm

T = TypeVar("T")

QUIET_SECONDS = 3.0


class _Bar(tqdm):
    """Even unseen, tqdm's own starts a thread, fixes how processes start, and flushes output."""

    monitor_interval, _lock = 0, TqdmDefaultWriteLock.th_lock

    @staticmethod
    def status_printer(file: Any) -> Any:
        printer = cache(lambda: tqdm.status_printer(file))
        return lambda text: printer()(text)


def progress_bar(label: str, unit: str, total: int | None = None) -> tqdm:
    return _Bar(None, label, total, False, unit=f" {unit}", delay=QUIET_SECONDS, mininterval=1.0)


def progress_over(items: Collection[T], label: str, unit: str) -> Iterator[T]:
    with progress_bar(label, unit, len(items)) as progress:
        for item in items:
            yield item
            progress.update()
