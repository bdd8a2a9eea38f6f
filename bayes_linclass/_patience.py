"""How long a step may take when nobody asked for it by name, as under method="auto".

Times are estimated from sizes, for two cores. No clock is read, so every machine chooses alike.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# For each of EP, its check, and importance sampling; and for one batch of a partial fit.
STEP_SECONDS, BATCH_SECONDS = 15.0, 3.0
# For the draws behind a report or leave-one-out, where the user has asked for them but not by name.
CHECK_SECONDS = 120.0
# Where no approximation could be kept in the place of draws.
SOLE_SECONDS = 200.0

_SECONDS = ContextVar("seconds", default=math.inf)


@contextmanager
def unasked(seconds: float = STEP_SECONDS) -> Iterator[None]:
    token = _SECONDS.set(min(seconds, _SECONDS.get()))
    try:
        yield
    finally:
        _SECONDS.reset(token)


def is_limited() -> bool:
    return _SECONDS.get() < math.inf


def affordable(seconds_each: float, most: int, setup: float = 0.0) -> int:
    """How many of something there is time for, up to `most`."""
    return int(min(most, max(_SECONDS.get() - setup, 0.0) / max(seconds_each, 1e-12)))
