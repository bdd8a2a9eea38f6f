"""Running a command: warnings become notes, and bad input one message and exit status 2."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bayes_linclass._dialect import ON_THE_COMMAND_LINE
from bayes_linclass._warnings import Remark, setting
from bayes_linclass.cli import commands
from bayes_linclass.cli.arguments import parser

BAD_INPUT = 2


def run(argv: Sequence[str] | None) -> int:
    options = parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    notes: list[str] = []

    def note(message: Any, category: Any, *details: Any, **more: Any) -> None:
        text = str(message)
        # Other libraries' warnings speak to programmers.
        if issubclass(category, Remark) and text not in notes:
            notes.append(text)
            print(f"note: {text}", file=sys.stderr)

    try:
        with setting(ON_THE_COMMAND_LINE, True), warnings.catch_warnings():
            warnings.showwarning = note
            warnings.simplefilter("always", Remark)
            getattr(commands, options.command)(options)
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print(f"error: {_explained(error)}", file=sys.stderr)
        return BAD_INPUT
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'A file'}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns."
    return str(error)
