"""Runs a job on every page of many files: ahead on threads, in order, each file failing alone."""

import collections
import contextlib
import errno
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from tqdm import tqdm

from halftone_jax import images
from halftone_jax.cli import console
from halftone_jax.images import ImageError, Page
from halftone_jax.images.reading import count_pixels

T = TypeVar("T")
NO_IMAGES = "no image files in this folder"

_FILES_AHEAD = min(2 * (os.cpu_count() or 1), 16)
# Larger pages run alone, so that a folder of them needs no more memory than one.
_PIXELS_AHEAD = 64_000_000
# After these every later file would fail too.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EPIPE)


def expand(arguments: Iterable[str]) -> list[Path]:
    """The files named, and the images under the folders named.

    A folder without images stays in the list, to fail in its turn like any other bad input.
    """
    paths = []
    for path in map(Path, arguments):
        found = []
        if os.path.isdir(path):
            with contextlib.suppress(ImageError):
                found = images_under(path)
        paths += found or [path]
    return paths


def images_under(folder: Path) -> list[Path]:
    """The images and the unreadable subfolders of a folder. Says what it leaves out."""
    kept: list[Path] = []
    skipped: list[Path] = []
    for path in images.find_files(folder):
        (kept if images.is_image_name(path) or os.path.isdir(path) else skipped).append(path)
    if skipped:
        others = f" and {len(skipped) - 1} more" if skipped[1:] else ""
        console.warn(f"skipping {skipped[0]}{others}: not named as an image that we read")
    return kept


def for_each_file(
    paths: Sequence[Path],
    work: Callable[[Path, Page], T],
    finish: Callable[[Path, Iterator[T]], object],
    *,
    colour: bool = False,
) -> int:
    """Returns the exit status: 1 if any file failed, after one line about each that did.

    Args:
        paths: Image files.
        work: The heavy part, called for each page on the thread that read it. It must neither
            write nor print results, because Ctrl-C does not wait for it.
        finish: Called for each file in turn, on this thread, with its pages' results as they
            come. If reading or `work` fails, the iterator raises `ImageError`.
        colour: See `read_pages`.
    """
    weighed = ((path, _weight(path)) for path in paths)
    waiting = next(weighed, None)
    running: collections.deque[_Job[T]] = collections.deque()
    status = 0
    try:
        for _ in tqdm(paths, unit="file", leave=False, delay=1, disable=None):
            while waiting and _has_room(running, waiting[1]):
                running.append(_Job(*waiting, work, colour))
                waiting = next(weighed, None)
            try:
                finish(running[0].path, running[0].results)
            except (ImageError, OSError) as error:
                if isinstance(error, OSError) and error.errno in _FATAL:
                    raise
                console.warn(error)
                status = 1
            running.popleft().stop()
    except Exception:
        for job in running:
            job.stop()
        raise
    return status


class _Job(Generic[T]):
    """One file's thread, which stays at most two pages ahead of whoever takes its results."""

    def __init__(
        self, path: Path, pixels: int, work: Callable[[Path, Page], T], colour: bool
    ) -> None:
        self.path, self.pixels = path, pixels
        self.results = self._take()
        self._queue: queue.Queue[tuple[T] | Exception | None] = queue.Queue(maxsize=1)
        self._stopping = False
        self._thread = threading.Thread(target=self._produce, args=(work, colour), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Drops the results that were not taken, and waits for the page under way."""
        self._stopping = True
        with contextlib.suppress(Exception):
            collections.deque(self.results, maxlen=0)
        self._thread.join()

    def _take(self) -> Iterator[T]:
        while (item := self._queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item[0]

    def _produce(self, work: Callable[[Path, Page], T], colour: bool) -> None:
        try:
            if self.path.is_dir():
                os.listdir(self.path)  # Raises if the cause is another.
                raise ImageError(self.path, NO_IMAGES)
            for page in images.read_pages(self.path, colour=colour):
                self._queue.put((work(self.path, page),))
                del page  # Or it would stay in memory while the next is read.
                if self._stopping:
                    break
        except ImageError as error:
            self._queue.put(error)
        except (ValueError, MemoryError, RuntimeError) as error:  # The last is XLA's.
            self._queue.put(ImageError(self.path, str(error) or "not enough memory"))
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)


def _has_room(running: Sequence[_Job[T]], pixels: int) -> bool:
    total = pixels + sum(job.pixels for job in running)
    return not running or (len(running) < _FILES_AHEAD and total <= _PIXELS_AHEAD)


def _weight(path: Path) -> int:
    try:
        return count_pixels(path)
    except ImageError:  # Its job will say why.
        return 0
