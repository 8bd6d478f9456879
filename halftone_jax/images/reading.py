"""The one image reader: any file to upright pages, or to a one-line error."""

import contextlib
import os
import stat
import threading
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from halftone_jax.core.files import PathLike
from halftone_jax.core.pillow_images import TRANSPOSED, Refusal, to_pixels
from halftone_jax.images.frames import MAX_PIXELS, TOO_LARGE, TRUNCATED, frames
from halftone_jax.images.page import INCHES_PER_METRE, Dpi, ImageError, Page

# Pillow knows more, but some of those run other programs (EPS) or are hardly pictures (HDF5).
FORMATS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "TIFF": ".tif .tiff",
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
SUFFIXES = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes.split()}

_PLAUSIBLE_DPI = (2, 1e6)  # Files without a resolution often claim 0 or 1.


def read_pages(path: PathLike, *, colour: bool = False) -> Generator[Page, None, None]:
    """Yields the pages of a file one by one, upright, with anything transparent over white.

    Args:
        path: Its content decides the format, not its name.
        colour: Whether a page that has colour comes as [3, height, width]. Otherwise it is
            reduced to its luma, as by Pillow's `convert("L")`. Gray pages are always 2-D.

    Raises:
        ImageError: For a missing, empty, damaged or oversized file, or one that is no image.
    """
    with _named_errors(path):
        size = _file_size(path)
        with open(path, "rb") as file:
            with _OUR_LIMIT:
                image = Image.open(file, formats=list(FORMATS))
                if image.format == "PNG" and image.width * image.height <= MAX_PIXELS:
                    image.verify()  # Decoding alone skips the checksums.
                    image = Image.open(file, formats=["PNG"])
            pages, is_last = frames(image, file, size), False
            while not is_last:
                with _OUR_LIMIT:
                    frame, is_last = next(pages)
                    page = _decode(frame, colour)
                # Free Pillow's copy while the caller works on ours, unless the next frame is
                # drawn over it, as in an animation.
                if is_last or frame.format in ("TIFF", "PPM", None):
                    frame.im = Image.new("L", (0, 0)).im
                yield page
                del page


def read_gray(path: PathLike) -> np.ndarray:
    """The first page of a file as gray [height, width]. See `read_pages`."""
    with contextlib.closing(read_pages(path)) as pages:
        return next(pages).pixels


def count_pixels(path: PathLike) -> int:
    """The size of the first page, from the header alone. Raises as `read_pages` does."""
    with _named_errors(path), _OUR_LIMIT:
        _file_size(path)
        with Image.open(path, formats=list(FORMATS)) as image:
            return image.width * image.height


def _file_size(path: PathLike) -> int:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise Refusal("a folder, not an image file")
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe could wait for ever.
        raise Refusal("not a regular file")
    if not status.st_size:
        raise Refusal("the file is empty")
    return status.st_size


def _decode(frame: Image.Image, colour: bool) -> Page:
    # Pillow turns a TIFF as it loads and drops the tag, but leaves the resolution unturned.
    turned_by_pillow = getattr(frame, "tag_v2", {}).get(Tag.Orientation)
    dpi = _resolution(frame)
    pixels = to_pixels(frame, colour=colour)
    orientation = _exif_tag(frame, Tag.Orientation)
    if dpi and (orientation in TRANSPOSED or turned_by_pillow in TRANSPOSED):
        dpi = dpi[1], dpi[0]
    frame.info.pop("dpi", None)  # Pillow would carry it over to a next page that has none.
    return Page(pixels, dpi)


def _exif_tag(frame: Image.Image, tag: Tag) -> int | None:
    try:
        return int(frame.getexif()[tag])
    except Exception:  # Like any viewer, show a sound picture whose metadata is broken.
        return None


def _resolution(frame: Image.Image) -> Dpi | None:
    is_jpeg_without_jfif = frame.format in ("JPEG", "MPO") and not frame.info.get("jfif_unit")
    if is_jpeg_without_jfif and not _exif_tag(frame, Tag.XResolution):
        return None  # Pillow makes up 72.
    low, high = _PLAUSIBLE_DPI
    across, down = (float(value) for value in frame.info.get("dpi", (0, 0)))
    if not (low <= across <= high and low <= down <= high):
        return None
    return _snapped(across), _snapped(down)


def _snapped(dpi: float) -> float:
    """PNG and BMP store whole pixels per metre, which makes 300 dpi come back as 299.9994."""
    return float(round(dpi)) if abs(dpi - round(dpi)) * INCHES_PER_METRE <= 1 else dpi


@contextlib.contextmanager
def _named_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Pillow's decoders raise nearly every type on damaged data.
        raise ImageError(path, _cause(error, Path(path))) from error


def _cause(error: Exception, path: Path) -> str:
    match error:
        case Refusal():
            return str(error)
        case UnidentifiedImageError() if name := SUFFIXES.get(path.suffix.lower()):
            return f"not an image, or a truncated, damaged or unsupported {name} file"
        case UnidentifiedImageError():
            return "not an image in a supported format"
        case Image.DecompressionBombError():
            return f"the image is {TOO_LARGE}"
        case MemoryError():
            return "not enough memory"
        case OSError(strerror=str(reason)):
            return reason
    if "truncated" in str(error).lower():
        return TRUNCATED
    return f"the file is damaged or truncated ({str(error) or type(error).__name__})"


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
