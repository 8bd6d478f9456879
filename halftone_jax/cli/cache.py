"""Keeps compiled programs between runs, in a folder that only this user can write to."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

_FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_BAD_ENTRY = re.compile(
    r"Error (?P<verb>reading|writing) persistent compilation cache entry for '(?P<program>\w+)'"
)
_WRITABLE_BY_OTHERS = 0o022
_MAX_BYTES = 256 << 20


def enable() -> None:
    """Turns the cache on, in the user's own choice of folder or else in a safe one, if any.

    JAX reads these settings when it is imported, so call it before that.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if _FOLDER_VARIABLE not in os.environ and (folder := _private_folder()):
        os.environ[_FOLDER_VARIABLE] = str(folder)
        warnings.showwarning = functools.partial(_mend_or_show, folder, warnings.showwarning)
        with contextlib.suppress(OSError):  # Another run may be trimming it too.
            _trim(folder)


def _trim(folder: Path) -> None:
    """Removes the programs that were used longest ago, until the rest fit the limit.

    JAX's own limit takes a lock for every entry, and stores nothing more once the folder holds an
    entry that was written without the limit.
    """
    entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -max(pair[0].st_atime, pair[0].st_mtime)):
        total += status.st_size
        if total > _MAX_BYTES:
            entry.unlink()


def _mend_or_show(folder: Path, show: Callable[..., None], warning: object, *where: Any) -> None:
    """Removes the program that a warning of JAX's calls unreadable, so that it is stored anew.

    JAX writes entries in place and never replaces one, so a full disk or Ctrl-C would otherwise
    cost a compilation on every later run.
    """
    if not (match := _BAD_ENTRY.match(str(warning))):
        show(warning, *where)
    elif match["verb"] == "reading":
        for entry in folder.glob(f"{match['program']}-*"):
            with contextlib.suppress(OSError):
                entry.unlink()


def _private_folder() -> Path | None:
    """Whoever can write to the cache can run code as its user."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "halftone-jax")
    if not folder.is_absolute():  # There is no home folder.
        return None
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    if os.name == "posix" and (
        status.st_uid != os.getuid() or status.st_mode & _WRITABLE_BY_OTHERS
    ):
        return None
    return folder
