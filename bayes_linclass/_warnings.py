"""The package's warning classes, and a way to raise them at the user's own line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from typing import TypeVar

T = TypeVar("T")
_PACKAGE = str(Path(__file__).parent)
_QUIET = ContextVar("quiet", default=False)
_NOTED: ContextVar[list[str] | None] = ContextVar("noted", default=None)


class Remark(UserWarning):
    """Any warning of this package."""


class ConvergenceWarning(Remark):
    """A solver or sampler stopped short of an answer that can be trusted."""


class ApproximationWarning(Remark):
    """A fit knows its posterior to be poor, or could not confirm it."""


class SeparationWarning(Remark):
    """The classes are separated, so maximum-likelihood coefficients do not exist."""


class AliasingWarning(Remark):
    """Columns are linearly dependent, so their coefficients are not identified."""


class DataWarning(Remark):
    """The data can be used, but something in it looks like a mistake."""


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def quietly() -> AbstractContextManager[bool]:
    """Hold back our own warnings, in this thread alone."""
    return setting(_QUIET, True)


def noting() -> AbstractContextManager[list[str] | None]:
    """Keep our warnings for `noted`. Within another such block, add to its list."""
    outer = _NOTED.get()
    return setting(_NOTED, [] if outer is None else outer)


def noted() -> list[str]:
    return list(_NOTED.get() or [])


def warn(message: str, category: type[Warning]) -> str:
    """Warn, pointing at the first caller outside this package, and give the message back."""
    if _QUIET.get():
        return message
    if issubclass(category, Remark) and (kept := _NOTED.get()) is not None:
        kept.append(message)
    files = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
    ours = list(takewhile(lambda name: name.startswith(_PACKAGE), files))
    warnings.warn(message, category, stacklevel=len(ours) + 1)
    return message


def called_from(package: str) -> bool:
    """In a call from scikit-learn's own tools, what looks like a slip may be meant."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    return any(name.startswith(f"{package}.") for name in modules)
