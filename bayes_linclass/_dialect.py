"""Advice in its reader's terms: Python's arguments, or the command line's flags and files."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from bayes_linclass._checks import listing

ON_THE_COMMAND_LINE = ContextVar("on_the_command_line", default=False)


def spelled(in_python: str, on_the_command_line: str) -> str:
    return on_the_command_line if ON_THE_COMMAND_LINE.get() else in_python


def option(name: str, value: str) -> str:
    return spelled(f"{name}={value!r}", f"--{name} {value}")


def numbered(rows: Iterable[Any]) -> str:
    """Rows by their index, which on the command line is their number in the file."""
    return listing(rows) + spelled("", " of the file")


def drop_them() -> str:
    how = spelled("missing='drop' to blc.fit", "--missing drop")
    return f"Pass {how} to leave those rows out, or fill them in."


def drop_or_impute() -> str:
    drop, impute = (
        spelled("missing='drop' to blc.fit", "--missing drop"),
        option("missing", "impute"),
    )
    return (
        f"Pass {drop} to leave those rows out, or {impute} to keep those that lack only predictors."
    )
