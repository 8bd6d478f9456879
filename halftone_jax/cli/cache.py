"""Keeps compiled programs between runs, in a folder that only this user can write to."""

import contextlib
import os
import re
from pathlib import Path

import jax

_UNREADABLE_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")
_WRITABLE_BY_OTHERS = 0o022


def enable() -> None:
    """Turns the cache on, unless the user chose one of their own or no safe folder can be made."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        if not (folder := _private_folder()):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def drop_damaged_entries(warning: str) -> None:
    """Removes the program that a warning of JAX's calls unreadable, so that it is stored anew.

    JAX writes entries in place and never replaces one, so a full disk or Ctrl-C would otherwise
    cost a compilation on every later run.
    """
    if (match := _UNREADABLE_ENTRY.match(warning)) and (folder := _private_folder()):
        for entry in folder.glob(f"{match[1]}-*"):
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
