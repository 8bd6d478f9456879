"""Progress bars and remarks, on standard error and from the first process only."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from experiments import hosts
from halftone_jax.core.files import printable


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar, which redraws rarely when it goes to a log."""
    interval = 0.1 if sys.stderr.isatty() else 10
    return tqdm(items, description, disable=not hosts.is_first(), mininterval=interval, **options)


def info(message: str) -> None:
    """Prints one line above the progress bars."""
    if hosts.is_first():
        tqdm.write(printable(message), file=sys.stderr)
