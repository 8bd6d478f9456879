"""What the command prints, and keeping its libraries from printing."""

import faulthandler
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from tqdm import tqdm

from halftone_jax.core.files import printable

PROGRAM = "halftone-jax"
_BACK_END_LOGGER = "jax._src.xla_bridge"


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
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


class _BackEndWarnings(logging.Handler):
    """Passes on what JAX says of a GPU or TPU that it cannot use, as one line each."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == _BACK_END_LOGGER:
            warn(" ".join(record.getMessage().split()))


def silence_libraries() -> None:
    """Hides their warnings, except that JAX has fallen back to the CPU."""
    warnings.showwarning = lambda *_, **__: None
    logging.basicConfig(handlers=[_BackEndWarnings(logging.WARNING)], force=True)
    # libtiff and XLA chatter on descriptor 2, so `sys.stderr` moves away from it.
    ours = os.dup(2)
    sys.stderr = os.fdopen(ours, "w", 1, sys.stderr.encoding, "backslashreplace")
    faulthandler.enable(sys.stderr)  # A crash must still be heard.
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
