"""Ending a program cleanly on Ctrl-C, `kill` or a closed pipe. It imports nothing slow."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import NoReturn

from halftone_jax.core import files

_cleanups: list[Callable[[], None]] = []


def handle_signals() -> None:
    """Call it first: Ctrl-C in the middle of an import would otherwise print a traceback."""
    for number in signal.Signals:
        ends_us = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        if ends_us and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: die_of(number))


@contextlib.contextmanager
def on_signal(cleanup: Callable[[], None]) -> Iterator[None]:
    """Has `die_of` call this, since it runs no `finally` block."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


def die_of_closed_pipe() -> NoReturn:
    """Ends quietly once the reader of our output has gone. Windows has no signal for that."""
    if hasattr(signal, "SIGPIPE"):
        die_of(signal.SIGPIPE)
    _clean_up()
    os._exit(1)


def die_of(number: int) -> NoReturn:
    """Ends at once and by the signal itself, so that a shell loop around us stops too.

    Raising `KeyboardInterrupt` instead would wait for XLA, or get lost in a library's callback.
    """
    _clean_up()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)


def _clean_up() -> None:
    files.settle_drafts()
    for cleanup in _cleanups:
        with contextlib.suppress(OSError):
            cleanup()
