"""Writing files whole or not at all, and printing their names safely."""

import contextlib
import errno
import os
import shutil
import unicodedata
import uuid
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

# Controls, undecodable bytes and line breaks; and the marks that reorder the text after them.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE_DIRECTIONS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")

_open_drafts: set[Path] = set()


@contextlib.contextmanager
def whole_or_nothing(path: PathLike) -> Iterator[Path]:
    """Yields a hidden draft to write to, which becomes `path` if the block ends without error.

    The draft has the suffix of `path`, so writers that choose their format by name work on it.
    Missing folders are made. An existing file keeps its permissions, and a link its target.

    Raises:
        OSError: Naming `path`, not the draft.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".draft-{uuid.uuid4().hex}{Path(path).suffix}")
    _open_drafts.add(draft)
    try:
        _check_replaceable(target)
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or draft) in (str(draft), str(target)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        _discard(draft)


def discard_drafts() -> None:
    """Removes every unfinished file, for a signal handler that is about to end the process."""
    for draft in list(_open_drafts):
        _discard(draft)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Writes a file whole or not at all."""
    with whole_or_nothing(path) as draft:
        draft.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Writes a UTF-8 file whole or not at all."""
    write_bytes(path, text.encode())


def printable(text: str) -> str:
    """Escapes whatever in a file's name could break a line or steer a terminal."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _UNSAFE_DIRECTIONS
        else character
        for character in text
    )


def _discard(draft: Path) -> None:
    with contextlib.suppress(OSError):
        draft.unlink()
    _open_drafts.discard(draft)


def _check_replaceable(target: Path) -> None:
    """A rename would replace what an ordinary write respects: devices and read-only files."""
    if not target.exists():
        return
    if not target.is_file():
        raise OSError(errno.EEXIST, "Exists and is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
