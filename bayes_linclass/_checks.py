"""Checks of arguments, with messages that say what would be right."""

import difflib
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

Seed = int | np.random.Generator | np.random.RandomState | None


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}, not {value!r}.")
    return value


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def tails(level: Any) -> tuple[float, float]:
    """The two quantiles that bound a central interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - float(level)) / 2, (1 + float(level)) / 2


def seed_from(random_state: Seed) -> int:
    """One integer that fixes a run, from any of the forms that `random_state` takes."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    seed = count("random_state", random_state, least=0)
    # nutpie and scikit-learn take no larger seed.
    return seed if seed < 2**32 else seed_from(np.random.default_rng(seed))


def seed_of_a_fit(random_state: Seed) -> int:
    """A fit is a computation, not a draw: with no seed too, the same rows give the same answer."""
    return seed_from(0 if random_state is None else random_state)


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that a reader would type."""
    return value.item() if isinstance(value, np.generic) else value


def as_written(label: Any) -> Any:
    """A whole number as one: a gap is enough to make pandas hold a column of them as floats."""
    label = plain(label)
    return (
        int(label) if isinstance(label, float) and label % 1 == 0 and abs(label) < 2**53 else label
    )


def all_as_written(labels: Iterable[Any]) -> list[Any]:
    """Among fractions, a whole number stays a float like them."""
    given = list(map(plain, labels))
    written = list(map(as_written, given))
    return given if any(isinstance(each, float) for each in written) else written


def listing(values: Iterable[Any], most: int = 8) -> str:
    items = [repr(plain(value)) for value in values]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def suggestion(name: Any, known: Iterable[Any]) -> str:
    spellings = {str(item).casefold(): str(item) for item in known}
    close = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}" + ("" if number == 1 else "s")
