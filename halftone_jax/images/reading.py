"""The one image reader: any file to upright pages, or to a one-line error."""

import contextlib
import io
import os
import re
import stat
import threading
from collections.abc import Callable, Generator, Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from halftone_jax.core.pillow_images import Refusal
from halftone_jax.images import pillow_frames
from halftone_jax.images.frames import (
    MAX_PIXELS,
    TOO_LARGE,
    TRUNCATED,
    Frame,
    Unsupported,
    check_size,
)
from halftone_jax.images.page import FileInMemory, ImageError, Page, Source

# Pillow knows more, but some of those run other programs (EPS) or are hardly pictures (HDF5).
_PILLOW_FORMATS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PPM": ".pbm .pgm .ppm .pnm .pfm",
    "GIF": ".gif",
    "BMP": ".bmp",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2 .j2k .jpx",
    "PCX": ".pcx",
    "PSD": ".psd",
    "SUN": ".ras",
    "XBM": ".xbm",
    "TGA": ".tga",
}
IMAGE_SUFFIXES = frozenset(
    " ".join([*_PILLOW_FORMATS.values(), ".tif .tiff .heic .heif .hif"]).split()
)
_FORMATS_READ = (
    "the formats that are read are PNG, JPEG, TIFF, PDF, HEIC, netpbm, GIF, BMP, WebP, AVIF, "
    "JPEG 2000, PCX, PSD, Sun raster, XBM and TGA"
)
_START_BYTES = 64
_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
_PDF = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-")
_HEIC = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1(?!.*avi[fs]))", re.DOTALL)
_NOT_IMPLEMENTED = re.compile("unsupported|not supported|not implemented", re.IGNORECASE)


def read_pages(
    path: Source,
    *,
    colour: bool = False,
    transparency: bool = False,
    on_skip: Callable[[ImageError], object] | None = None,
) -> Generator[Page]:
    """Yields the pages of a file one by one: upright, in sRGB, and laid over white.

    Of a PDF it yields the embedded pictures, each at its own pixels.

    Args:
        path: Its content decides the format, not its name.
        colour: Whether a page that has colour comes as [3, height, width]. Otherwise it is
            reduced to its luma, as by Pillow's `convert("L")`. Gray pages are always 2-D.
        transparency: Whether to fill in `Page.opaque`.
        on_skip: Hears of a PDF without pictures, or of a picture in it that is in a form that is
            not read. By default these are errors.

    Raises:
        ImageError: For a missing, empty, damaged or oversized file, or one that is no image.
    """

    def skip(error: ImageError) -> None:
        if on_skip is None:
            raise error
        on_skip(error)

    is_empty = True
    with contextlib.closing(read_frames(path)) as frames:
        for frame in frames:
            is_empty = False
            try:
                with reading(path):
                    page = frame.decode(colour, transparency)
            except ImageError as error:
                if "pdf" not in frame.extensions or not isinstance(error.__cause__, Unsupported):
                    raise
                skip(ImageError(path, f"page {frame.number}: {error.__cause__}"))
                continue
            yield page
            del page
    if is_empty:
        skip(ImageError(path, "the file holds no picture"))


def read_gray(path: Source) -> np.ndarray:
    """The first page of a file as gray [height, width]. See `read_pages`."""
    with contextlib.closing(read_pages(path)) as pages:
        return next(pages).pixels


def read_frames(path: Source, *, verify: bool = True) -> Generator[Frame]:
    """Yields the pages undecoded; decode them within `reading`. Raises as `read_pages` does.

    Args:
        path: Its content decides the format, not its name.
        verify: Whether to go through a PNG for its checksums first, which decoding alone skips.
    """
    with reading(path):
        file, size = open_source(path)
    with file, contextlib.closing(_frames(file, size, verify)) as frames:
        while True:
            with reading(path):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame


def first_frames(path: Source, count: int = 1) -> list[Frame]:
    """A quick look at a file, for its size and format. It leaves any error to `read_pages`."""
    with (
        contextlib.suppress(ImageError),
        contextlib.closing(read_frames(path, verify=False)) as all_,
    ):
        return [frame for _, frame in zip(range(count), all_, strict=False)]
    return []


def is_pdf(path: Source) -> bool:
    """Whether a file starts as a PDF does. It leaves any error to `read_pages`."""
    with contextlib.suppress(OSError, Refusal), open_source(path)[0] as file:
        return bool(_PDF.match(file.read(_START_BYTES)))
    return False


def open_source(path: Source) -> tuple[BinaryIO, int]:
    """The open file, and its size."""
    if isinstance(path, FileInMemory):
        size = len(path.content)
    else:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise Refusal("a folder, not an image file")
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe could wait for ever.
            raise Refusal("not a regular file")
        size = status.st_size
    if not size:
        raise Refusal("the file is empty")
    return io.BytesIO(path.content) if isinstance(path, FileInMemory) else open(path, "rb"), size


def _frames(file: BinaryIO, size: int, verify: bool) -> Generator[Frame]:
    """Each library is imported by the first file that needs it."""
    start = file.read(_START_BYTES)
    file.seek(0)
    if _PDF.match(start):
        from halftone_jax.images import pdf

        yield from pdf.frames(file)
        return
    if _TIFF.match(start):
        from halftone_jax.images import tiff

        frames = tiff.frames(file, size)
    elif _HEIC.match(start):
        from pi_heif.as_plugin import HeifImageFile

        frames = pillow_frames.frames(HeifImageFile(file), file, size)
    else:
        frames = pillow_frames.frames(_open_in_pillow(file, verify), file, size)
    for number, frame in enumerate(frames, 1):
        frame.number = number
        yield frame


def _open_in_pillow(file: BinaryIO, verify: bool) -> ImageFile.ImageFile:
    image = Image.open(file, formats=list(_PILLOW_FORMATS))
    if verify and image.format == "PNG":
        check_size(*image.size)
        image.verify()
        return Image.open(file, formats=["PNG"])
    return image


@contextlib.contextmanager
def reading(path: Source) -> Iterator[None]:
    """Applies our size limit in place of Pillow's, and turns any failure into `ImageError`."""
    try:
        with _OUR_LIMIT:
            yield
    except ImageError:
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged data.
        raise ImageError(path, _cause(error)) from error


def _cause(error: Exception) -> str:
    match error:
        case Unsupported():
            return f"{error} is not read; {_FORMATS_READ}"
        case Refusal():
            return str(error)
        case UnidentifiedImageError():
            return f"not an image in a form that is read; {_FORMATS_READ}"
        case Image.DecompressionBombError():
            return f"the image is {TOO_LARGE}"
        case MemoryError():
            return "not enough memory"
        case OSError(strerror=str(reason)):
            return reason
    detail = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, NotImplementedError) or _NOT_IMPLEMENTED.search(detail):
        return f"this form of the format is not read ({detail}); {_FORMATS_READ}"
    if "truncated" in detail.lower():
        return TRUNCATED
    return f"the file is damaged or truncated ({detail})"


class _PixelLimit:
    """Puts our size limit in place of Pillow's global one, only while some thread is reading."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._saved: list[int | None] = []

    def __enter__(self) -> None:
        with self._lock:
            self._saved.append(Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS

    def __exit__(self, *_: object) -> None:
        with self._lock:
            Image.MAX_IMAGE_PIXELS = self._saved.pop()


_OUR_LIMIT = _PixelLimit()
