"""The command line. This module loads at once, so that Ctrl-C gets one line from the start."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        # A library that is loading may swallow an exception, or report it as a broken install.
        with _on_interrupt(lambda *_: os._exit(_interrupted())):
            from bayes_linclass.cli.running import run

        # Now work unwinds, even after a polite kill, and leaves no temporary file.
        with _on_interrupt(signal.default_int_handler):
            return run(argv)
    except KeyboardInterrupt:
        return _interrupted()


def _interrupted() -> int:
    print("Interrupted. No partial file was left.", file=sys.stderr, flush=True)
    return INTERRUPTED


@contextmanager
def _on_interrupt(handler: Callable[..., Any]) -> Iterator[None]:
    # A shell starts a background job with Ctrl-C ignored, and that must stay so.
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    numbers = [signal.SIGTERM] if ignored else [signal.SIGINT, signal.SIGTERM]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
