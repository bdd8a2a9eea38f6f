"""Advice in its reader's terms: Python's arguments, or the command line's flags and files."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from bayes_linclass._checks import listing

ON_THE_COMMAND_LINE = ContextVar("on_the_command_line", default=False)


def option(name: str, value: str) -> str:
    return f"--{name} {value}" if ON_THE_COMMAND_LINE.get() else f"{name}={value!r}"


def numbered(rows: Iterable[Any]) -> str:
    """Rows by their index, which on the command line is their number in the file."""
    return listing(rows) + (" of the file" if ON_THE_COMMAND_LINE.get() else "")


def drop_them() -> str:
    where = "" if ON_THE_COMMAND_LINE.get() else " to blc.fit"
    return f"Pass {option('missing', 'drop')}{where} to leave those rows out, or fill them in."
