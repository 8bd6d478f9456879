"""Runs a job on every page of many files: ahead on threads, in order, each file failing alone."""

import collections
import contextlib
import errno
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from halftone_jax import images
from halftone_jax.cli import console
from halftone_jax.images import FileInMemory, ImageError, Page, Source
from halftone_jax.images.reading import first_frames

NO_IMAGES = "no image files in this folder"
STANDARD_STREAM = "-"

_FILES_AHEAD = min(2 * (os.cpu_count() or 1), 16)
# Larger pages run alone, so that a folder of them needs no more memory than one.
_PIXELS_AHEAD = 64_000_000
# After these every later file would fail too.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EPIPE)


def source_of(argument: str) -> Source:
    """The path, or for `-` all of standard input."""
    if argument != STANDARD_STREAM:
        return Path(argument)
    if sys.stdin is None or sys.stdin.isatty():
        raise console.UsageError("- stands for standard input, but nothing is piped in")
    return FileInMemory(sys.stdin.buffer.read())


def is_pdf_name(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def expand(arguments: Iterable[str]) -> list[Source]:
    """The files named, and the images and PDFs under the folders named.

    A folder without images stays in the list, to fail in its turn like any other bad input.
    """
    paths: list[Source] = []
    for path in map(source_of, arguments):
        found = []
        if isinstance(path, Path) and os.path.isdir(path):
            with contextlib.suppress(ImageError):
                found = images_under(path, pdfs=True)
        paths += found or [path]
    return paths


def images_under(folder: Path, *, pdfs: bool) -> list[Path]:
    """The images and the unreadable subfolders of a folder. Says what it leaves out."""
    kept: list[Path] = []
    skipped: list[Path] = []
    for path in images.find_files(folder):
        is_read = images.is_image_name(path) or (pdfs and is_pdf_name(path))
        (kept if is_read or os.path.isdir(path) else skipped).append(path)
    if skipped:
        others = f" and {len(skipped) - 1} more" if skipped[1:] else ""
        console.warn(f"skipping {skipped[0]}{others}: not named as an image that we read")
    return kept


def for_each_file[T](
    paths: Sequence[Source],
    work: Callable[[Source, Page], T],
    finish: Callable[[Source, Iterator[T]], object],
    *,
    colour: bool = False,
    transparency: bool = False,
    may_skip: Callable[[Source], bool] = lambda _: True,
) -> int:
    """Returns the exit status: 1 if any file failed, after one line about each that did.

    Args:
        paths: Image files.
        work: The heavy part, called for each page on the thread that read it. It must neither
            write nor print results, because Ctrl-C does not wait for it.
        finish: Called for each file in turn, on this thread, with its pages' results as they
            come. If reading or `work` fails, the iterator raises `ImageError`.
        colour: See `read_pages`.
        transparency: See `read_pages`.
        may_skip: Whether a PDF without pictures, or with one that is not read, gets a line
            without failing.
    """

    def results_of(path: Source) -> Iterator[T]:
        if isinstance(path, Path) and path.is_dir():
            os.listdir(path)  # Raises if the cause is another.
            raise ImageError(path, NO_IMAGES)
        on_skip = console.warn if may_skip(path) else None
        pages = images.read_pages(path, colour=colour, transparency=transparency, on_skip=on_skip)
        for page in pages:
            yield work(path, page)
            del page  # Or it would stay in memory while the next is read.

    weighed = ((path, _weight(path)) for path in paths)
    waiting = next(weighed, None)
    running: collections.deque[_Job[T]] = collections.deque()
    status = 0
    try:
        for _ in tqdm(paths, unit="file", leave=False, delay=1, disable=None):
            while waiting and _has_room(running, waiting[1]):
                running.append(_Job(*waiting, results_of(waiting[0])))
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


class _Job[T]:
    """One file's thread, which stays at most two pages ahead of whoever takes its results."""

    def __init__(self, path: Source, pixels: int, results: Iterator[T]) -> None:
        self.path, self.pixels = path, pixels
        self.results = self._take()
        self._queue: queue.Queue[tuple[T] | Exception | None] = queue.Queue(maxsize=1)
        self._stopping = False
        self._thread = threading.Thread(target=self._produce, args=(results,), daemon=True)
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

    def _produce(self, results: Iterator[T]) -> None:
        try:
            for result in results:
                self._queue.put((result,))
                del result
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


def _has_room[T](running: Sequence[_Job[T]], pixels: int) -> bool:
    total = pixels + sum(job.pixels for job in running)
    return not running or (len(running) < _FILES_AHEAD and total <= _PIXELS_AHEAD)


def _weight(path: Source) -> int:
    """The pixels of the first page; 0 for a bad file, whose job will say why."""
    return sum(math.prod(frame.size) for frame in first_frames(path))
