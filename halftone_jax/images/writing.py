"""Writes pages without loss, in as few bits as they need, whole or not at all."""

import contextlib
import dataclasses
import io
import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from halftone_jax.core import files
from halftone_jax.core.pixels import is_two_level
from halftone_jax.images.page import INCHES_PER_METRE, ImageError, Page


@dataclasses.dataclass(frozen=True)
class _Format:
    """Pillow's name for a format, and for each of its modes the options to save it with."""

    name: str
    modes: Mapping[str, Mapping[str, Any]]
    max_side: int = 2**31 - 1


_MODES = {"1": "black and white", "L": "grays", "I;16": "16-bit grays", "RGB": "colour"}
_ZLIB_LEVEL = 1  # Dots are close to noise: trying harder costs time and saves little.
_PNG = _Format("PNG", {mode: {"compress_level": _ZLIB_LEVEL} for mode in _MODES})
_TIFF = _Format(
    "TIFF", {mode: {"compression": "group4" if mode == "1" else "tiff_lzw"} for mode in _MODES}
)
_FORMATS = {
    "png": _PNG,
    "tif": _TIFF,
    "tiff": _TIFF,
    "pbm": _Format("PPM", {"1": {}}),
    "pgm": _Format("PPM", {"L": {}, "I;16": {}}),
    "ppm": _Format("PPM", {"RGB": {}}),
    "pnm": _Format("PPM", {mode: {} for mode in _MODES}),
    "bmp": _Format("BMP", {"1": {}, "L": {}, "RGB": {}}),
    "gif": _Format("GIF", {"L": {}}, max_side=2**16 - 1),
}
_LOSSY = ("jpg", "jpeg", "jpe", "jfif", "webp", "avif", "heic", "heif", "jp2", "j2k", "jxl")
OUTPUT_FORMATS = tuple(_FORMATS)


def write_pages(path: files.PathLike, pages: Iterable[Page]) -> list[Path]:
    """Writes all the pages or none, and returns the files made.

    The extension sets the format. A black and white page takes one bit a pixel (Group 4 in a
    TIFF). Only TIFF holds several pages; otherwise `out.png` becomes `out-001.png` and so on.

    Raises:
        ImageError: If the format would lose anything of the pixels.
        OSError: If the disk refuses.
    """
    return write_encoded(Path(path), (encode_page(Path(path), page) for page in pages))


def check_output_name(path: Path) -> None:
    """Raises `ImageError` unless the extension is that of a format we write."""
    _format_of(path)


def encode_page(path: Path, page: Page) -> bytes:
    """The half of `write_pages` that touches no file, and so can run on any thread."""
    output = _format_of(path)
    _check_pixels(page.pixels)
    if max(page.pixels.shape) > output.max_side:
        raise ImageError(path, f"{path.suffix} cannot hold over {output.max_side} pixels a side")
    is_bilevel = page.pixels.ndim == 2 and is_two_level(page.pixels)
    if is_bilevel and output is _PNG:
        return _bilevel_png(page)
    image = _to_pillow(page.pixels, is_bilevel)
    if image.mode not in output.modes:
        wider = {"1": ("L", "RGB"), "L": ("RGB",)}.get(image.mode, ())
        if not (mode := next((mode for mode in wider if mode in output.modes), None)):
            cause = f"{path.suffix} cannot hold {_MODES[image.mode]}; use .png or .tif"
            raise ImageError(path, cause)
        image = image.convert(mode)
    encoded = io.BytesIO()
    resolution = {"dpi": page.dpi} if page.dpi else {}
    image.save(encoded, output.name, **output.modes[image.mode], **resolution)
    return encoded.getvalue()


def write_encoded(
    path: Path, pages: Iterable[bytes], check_name: Callable[[Path], None] = lambda _: None
) -> list[Path]:
    """The other half of `write_pages`. `check_name` sees each file's name first, and may raise."""
    pages = iter(pages)
    first_two = list(itertools.islice(pages, 2))
    pages = itertools.chain(first_two, pages)
    if len(first_two) == 1 or (first_two and _format_of(path) is _TIFF):
        check_name(path)
        if len(first_two) == 1:
            files.write_bytes(path, first_two[0])
        else:
            _write_tiff(path, pages)
        return [path]
    names = []
    with contextlib.ExitStack() as drafts:
        for number, page in enumerate(pages, 1):
            names.append(numbered(path, number))
            check_name(names[-1])
            drafts.enter_context(files.whole_or_nothing(names[-1])).write_bytes(page)
    return names


def numbered(path: Path, page_number: int) -> Path:
    """Where a page goes when the format of `path` holds only one."""
    return path.with_stem(f"{path.stem}-{page_number:03}")


def _write_tiff(path: Path, pages: Iterable[bytes]) -> None:
    """Pillow's `save_all` would need every page in memory at once."""
    with (
        files.whole_or_nothing(path) as draft,
        draft.open("w+b") as file,
        TiffImagePlugin.AppendingTiffWriter(file) as tiff,
    ):
        for page in pages:
            if file.tell() + len(page) >= 2**32 - 16:
                raise ImageError(path, "a TIFF holds at most 4 GiB; use .png")
            tiff.write(page)
            tiff.newFrame()


def _format_of(path: Path) -> _Format:
    extension = path.suffix.lower().removeprefix(".")
    if extension in _FORMATS:
        return _FORMATS[extension]
    if extension in _LOSSY:
        raise ImageError(path, f"{path.suffix} is lossy and would alter the dots; use .png or .tif")
    raise ImageError(path, f"the extension must be one of .{', .'.join(_FORMATS)}")


def _check_pixels(pixels: np.ndarray) -> None:
    is_gray = pixels.ndim == 2 and pixels.dtype in (bool, np.uint8, np.uint16)
    is_colour = pixels.shape[:-2] == (3,) and pixels.dtype == np.uint8
    if not (pixels.size and (is_gray or is_colour)):
        raise ValueError(
            "a page is [height, width] of bool, uint8 or uint16, or [3, height, width] of uint8; "
            f"got {pixels.shape} of {pixels.dtype}"
        )


def _to_pillow(pixels: np.ndarray, is_bilevel: bool) -> Image.Image:
    if is_bilevel:
        return Image.frombytes("1", pixels.shape[::-1], np.packbits(pixels, axis=1).tobytes())
    if pixels.ndim == 3:
        return Image.merge("RGB", [Image.fromarray(channel) for channel in pixels])
    return Image.fromarray(pixels)


def _bilevel_png(page: Page) -> bytes:
    """Pillow always tries PNG's row filters, which on dots are slow and make the file larger."""
    height, width = page.pixels.shape
    unfiltered_rows = np.pad(np.packbits(page.pixels, axis=1), ((0, 0), (1, 0)))
    chunks = {b"IHDR": struct.pack(">IIB4x", width, height, 1)}
    if page.dpi:
        per_metre = (round(dpi * INCHES_PER_METRE) for dpi in page.dpi)
        chunks[b"pHYs"] = struct.pack(">IIB", *per_metre, 1)
    chunks |= {b"IDAT": zlib.compress(unfiltered_rows.tobytes(), _ZLIB_LEVEL), b"IEND": b""}
    encoded = io.BytesIO()
    encoded.write(b"\x89PNG\r\n\x1a\n")
    for name, content in chunks.items():
        PngImagePlugin.putchunk(encoded, name, content)
    return encoded.getvalue()
