"""A progress bar that appears only once work has proved to be slow."""

import time
from typing import Any

QUIET_SECONDS = 3.0


class Progress:
    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self._settings = {"desc": label, "unit": f" {unit}", "total": total, "leave": False}
        self._started = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() - self._started >= QUIET_SECONDS:
            from tqdm import tqdm

            self._bar = tqdm(initial=self._done, mininterval=1.0, **self._settings)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
