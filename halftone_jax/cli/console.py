"""What the command prints, and keeping its libraries from printing."""

import faulthandler
import os
import sys
from collections.abc import Sequence

from tqdm import tqdm

from halftone_jax.core.files import printable

PROGRAM = "halftone-jax"


class UsageError(Exception):
    """A command line that cannot be run."""


def warn(message: str | Exception) -> None:
    """Prints one line, above the progress bar if there is one."""
    if isinstance(message, OSError) and message.strerror:
        message = f"{message.filename or 'cannot write'}: {message.strerror}"
    tqdm.write(f"{PROGRAM}: {printable(str(message))}", file=sys.stderr)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Prints aligned columns to standard output."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def silence_native_libraries() -> None:
    """Points descriptor 2, where libtiff and XLA chatter, away from `sys.stderr`."""
    ours = os.dup(2)
    sys.stderr = os.fdopen(ours, "w", 1, sys.stderr.encoding, "backslashreplace")
    faulthandler.enable(sys.stderr)  # A crash must still be heard.
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
