"""A progress bar that appears only once work has proved to be slow."""

from tqdm.std import TqdmDefaultWriteLock, tqdm

QUIET_SECONDS = 3.0


class _Bar(tqdm):
    # By default the first bar starts a thread, and fixes how the program may start processes.
    monitor_interval, _lock = 0, TqdmDefaultWriteLock.th_lock


def progress_bar(label: str, unit: str, total: int | None = None) -> tqdm:
    return _Bar(desc=label, unit=f" {unit}", total=total, delay=QUIET_SECONDS, leave=False)
