"""Writing files whole or not at all, and printing their names safely."""

import contextlib
import errno
import os
import shutil
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

# Controls, undecodable bytes and line breaks; and the marks that reorder the text after them.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE_DIRECTIONS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")

_open_drafts: set[Path] = set()
_due: dict[Path, Path] = {}  # The drafts of groups that are whole, and what each is to become.


@contextlib.contextmanager
def whole_or_nothing(path: PathLike) -> Iterator[Path]:
    """Yields a hidden draft to write to, which becomes `path` if the block ends without error.

    The draft has the suffix of `path`, so writers that choose their format by name work on it.
    Missing folders are made. An existing file keeps its permissions, and a link its target.

    Raises:
        OSError: Naming `path`, not the draft.
    """
    with all_or_nothing() as draft_of, draft_of(path) as draft:
        yield draft


@contextlib.contextmanager
def all_or_nothing() -> Iterator[Callable[[PathLike], contextlib.AbstractContextManager[Path]]]:
    """Yields a `whole_or_nothing` whose files all appear at the end of this block, or none.

    Once the first has its name, not even Ctrl-C keeps the others from theirs. The file that was
    written first appears last, so it shows that the group is whole.
    """
    drafts: list[Path] = []
    whole: list[tuple[Path, Path, PathLike]] = []

    @contextlib.contextmanager
    def draft_of(path: PathLike) -> Iterator[Path]:
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".draft-{uuid.uuid4().hex}{Path(path).suffix}")
        drafts.append(draft)
        _open_drafts.add(draft)
        with _errors_naming(path, draft, target):
            _check_replaceable(target)
            if not target.parent.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
        whole.append((draft, target, path))

    try:
        yield draft_of
        _due.update({draft: target for draft, target, _ in whole})
        for draft, target, path in reversed(whole):
            with _errors_naming(path, draft, target):
                draft.replace(target)
    except OSError:
        for draft in drafts:
            _due.pop(draft, None)
        raise
    finally:
        for draft in reversed(drafts):
            _settle(draft)


def settle_drafts() -> None:
    """Leaves no draft behind, for a signal handler that is about to end the process."""
    for draft in [*reversed(_due), *_open_drafts]:
        _settle(draft)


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


def _settle(draft: Path) -> None:
    """Renames a draft that is due, and removes any other."""
    with contextlib.suppress(OSError, KeyError):
        draft.replace(_due[draft])
    with contextlib.suppress(OSError):
        draft.unlink()
    _due.pop(draft, None)
    _open_drafts.discard(draft)


@contextlib.contextmanager
def _errors_naming(path: PathLike, draft: Path, target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or draft) in (str(draft), str(target)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def _check_replaceable(target: Path) -> None:
    """A rename would replace what an ordinary write respects: devices and read-only files."""
    if not target.exists():
        return
    if not target.is_file():
        raise OSError(errno.EEXIST, "Exists and is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
