"""Writes pages without loss, in as few bits as they need, whole or not at all."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from halftone_jax.core import files
from halftone_jax.core.pillow_images import Refusal
from halftone_jax.core.pixels import is_two_level, to_bytes
from halftone_jax.images import indexed, png
from halftone_jax.images.frames import Frame
from halftone_jax.images.page import ImageError, IndexedPage, Page, Source, StoredPage
from halftone_jax.images.reading import reading

Encoded = bytes | Page | IndexedPage
"""A page as a file of its own, or a frame of an animation, which is encoded with the others."""

Create = Callable[[Path], contextlib.AbstractContextManager[BinaryIO]]
"""Opens a new file to write and read."""


@dataclasses.dataclass(frozen=True)
class _Format:
    """Pillow's name for a format, and which of Pillow's modes it holds."""

    name: str
    modes: tuple[str, ...]
    max_side: int = 2**31 - 1


_MODES = {"1": "black and white", "L": "grays", "I;16": "16-bit grays", "RGB": "colour"}
_PNG, _TIFF = _Format("PNG", tuple(_MODES)), _Format("TIFF", tuple(_MODES))
_BMP, _GIF = _Format("BMP", ("1", "L", "RGB")), _Format("GIF", (), max_side=2**16 - 1)
_FORMATS = {
    "png": _PNG,
    "tif": _TIFF,
    "tiff": _TIFF,
    "pbm": _Format("PPM", ("1",)),
    "pgm": _Format("PPM", ("L", "I;16")),
    "ppm": _Format("PPM", ("RGB",)),
    "pnm": _Format("PPM", tuple(_MODES)),
    "bmp": _BMP,
    "gif": _GIF,
}
_LOSSY = ("jpg", "jpeg", "jpe", "jfif", "webp", "avif", "heic", "heif", "jp2", "j2k", "jxl")
OUTPUT_FORMATS = tuple(_FORMATS)


def write_pages(
    path: files.PathLike, pages: Iterable[Page | IndexedPage], *, depth: int | None = None
) -> list[Path]:
    """Writes all the pages or none, and returns the files made.

    The extension sets the format. A black and white page takes one bit a pixel (Group 4 in a
    TIFF). A TIFF holds several pages, and a GIF or PNG the frames of an animation; otherwise
    `out.png` becomes `out-001.png` and so on.

    Args:
        path: The file to write.
        pages: An `IndexedPage` keeps the order of its palette in PNG, GIF, BMP and TIFF.
        depth: For PNG, GIF and BMP, the bits a pixel: 1, 2, 4 or 8.

    Raises:
        ImageError: If the format would lose anything of the pixels.
        OSError: If the disk refuses.
    """
    path = Path(path)
    with files.all_or_nothing() as draft_of:

        @contextlib.contextmanager
        def create(name: Path) -> Iterator[BinaryIO]:
            with draft_of(name) as draft, draft.open("w+b") as file:
                yield file

        return write_encoded(
            path, (encode_page(path, page, depth) for page in pages), create, depth
        )


def check_output(path: Path, depth: int | None = None, transparency: bool = False) -> None:
    """Raises `ImageError` unless the extension is that of a format that we write like this."""
    output = _format_of(path)
    if depth and (depth not in indexed.DEPTHS or output not in (_PNG, _GIF, _BMP)):
        raise ImageError(path, "a depth is 1, 2, 4 or 8 bits, in .png, .gif or .bmp")
    if depth == 2 and output is _BMP:
        raise ImageError(path, ".bmp has a depth of 1, 4 or 8 bits")
    if transparency and output not in (_PNG, _GIF):
        raise ImageError(path, f"{path.suffix} cannot hold transparency; use .png or .gif")


def encode_page(path: Path, page: Page | IndexedPage, depth: int | None = None) -> Encoded:
    """The half of `write_pages` that touches no file, and so can run on any thread."""
    output = _format_of(path)
    check_output(path, depth, page.opaque is not None and not page.opaque.all())
    pixels = page.pixels if isinstance(page, Page) else page.indices
    _check_pixels(pixels)
    if max(pixels.shape) > output.max_side:
        raise ImageError(path, f"{path.suffix} cannot hold over {output.max_side} pixels a side")
    if page.timing and output in (_PNG, _GIF):
        return page
    with _naming(path):
        return _encode_still(path.suffix, output, page, depth)


def encode_frame(path: Path, source: Source, frame: Frame) -> Encoded:
    """A page that is to stay as it is, with as much of its depth, profile and tags as fits."""
    output = _format_of(path)
    stays_animated = frame.is_animated and output in (_PNG, _GIF)
    if not stays_animated and output.name in ("PNG", "TIFF", "PPM"):
        with reading(source):
            stored = frame.stored()
        if output is _TIFF:
            return _encode_tiff(stored)
        if output is _PNG:
            if not png.can_hold(stored):  # Such as CMYK, whose profile fits no other channels.
                with reading(source):
                    shown = _as_stored(frame.decode(True, False))
                stored = dataclasses.replace(shown, tags=stored.tags)
            return png.encode_stored(stored)
        is_deep_colour = stored.mode == "RGB" and stored.samples.dtype == np.uint16
        if is_deep_colour and "RGB" in output.modes and not stored.profile:
            header = "P6\n{1} {0}\n65535\n".format(*stored.samples.shape)
            return header.encode() + stored.samples.astype(">u2").tobytes()
    with reading(source):
        page = frame.decode(True, output in (_PNG, _GIF))
    return encode_page(path, page)


def write_encoded(
    path: Path, pages: Iterable[Encoded], create: Create, depth: int | None = None
) -> list[Path]:
    """The other half of `write_pages`."""
    pages = iter(pages)
    first_two = list(itertools.islice(pages, 2))
    pages = itertools.chain(first_two, pages)
    if not first_two:
        return []
    if not isinstance(first_two[0], bytes):
        frames = [page for page in pages if not isinstance(page, bytes)]
        with _naming(path):
            first_two = [_encode_animation(_format_of(path), frames, depth)]
        pages = iter(first_two)
    stills = (page for page in pages if isinstance(page, bytes))
    if len(first_two) == 1 or _format_of(path) is _TIFF:
        with create(path) as file:
            if len(first_two) == 1:
                file.writelines(stills)
            else:
                _join_tiffs(path, stills, file)
        return [path]
    names = []
    for number, still in enumerate(stills, 1):
        names.append(numbered(path, number))
        with create(names[-1]) as file:
            file.write(still)
    return names


def numbered(path: Path, page_number: int) -> Path:
    """Where a page goes when the format of `path` holds only one."""
    return path.with_stem(f"{path.stem}-{page_number:03}")


def _encode_still(
    suffix: str, output: _Format, page: Page | IndexedPage, depth: int | None
) -> bytes:
    wants_palette = isinstance(page, IndexedPage) or depth or page.opaque is not None
    if output is _GIF:
        return indexed.encode_gif(_for_gif([page], depth))
    if wants_palette and output in (_PNG, _BMP) and (picture := indexed.to_indexed([page], depth)):
        encode = indexed.encode_png if output is _PNG else indexed.encode_bmp
        return encode(picture, page.dpi)
    if output is _TIFF:
        return _encode_tiff(_as_stored(page))
    pixels = indexed.pixels_of(page)
    is_bilevel = pixels.ndim == 2 and is_two_level(pixels)
    if is_bilevel and output is _PNG:
        return png.encode_dots(pixels, 1, page.dpi)
    image = _to_pillow(pixels, is_bilevel)
    if image.mode not in output.modes:
        wider = {"1": ("L", "RGB"), "L": ("RGB",)}.get(image.mode, ())
        if not (mode := next((mode for mode in wider if mode in output.modes), None)):
            raise Refusal(f"{suffix} cannot hold {_MODES[image.mode]}; use .png or .tif")
        image = image.convert(mode)
    if output is _PNG and page.opaque is not None:
        image = _with_alpha(pixels, page.opaque)
    return _save(image, output, dpi=page.dpi or ((0, 0) if output is _BMP else None))


def _encode_animation(
    output: _Format, pages: Sequence[Page | IndexedPage], depth: int | None
) -> bytes:
    timings = [page.timing for page in pages if page.timing]
    if output is _GIF:
        return indexed.encode_gif(_for_gif(pages, depth), timings)
    options: dict[str, Any] = {"dpi": pages[0].dpi, "loop": timings[0].plays}
    if picture := indexed.to_indexed(pages, depth):
        first, *rest = indexed.to_pillow(picture)
        for image in [first, *rest] if picture.clear is not None else []:
            image.info["transparency"] = picture.clear
    else:
        first, *rest = (_with_alpha(indexed.pixels_of(page), page.opaque) for page in pages)
    delays = [timing.milliseconds for timing in timings]
    return _save(first, _PNG, save_all=True, append_images=rest, duration=delays, **options)


def _for_gif(pages: Sequence[Page | IndexedPage], depth: int | None) -> indexed.Indexed:
    if not (picture := indexed.to_indexed(pages, depth)):
        raise Refusal(".gif cannot hold over 256 colours, or 16-bit grays; use .png or .tif")
    return picture


def _encode_tiff(page: StoredPage) -> bytes:
    from halftone_jax.images import tiff  # Slow to import.

    return tiff.encode(page)


def _join_tiffs(path: Path, pages: Iterable[bytes], file: BinaryIO) -> None:
    """Pillow's `save_all` would need every page in memory at once."""
    from PIL.TiffImagePlugin import AppendingTiffWriter

    class Writer(AppendingTiffWriter):
        def close(self) -> None:
            """Each frame is finished already. The collector calls this when the file is closed."""

    tiff = Writer(file)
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
        raise ImageError(path, f"{path.suffix} is lossy, so it is not written; use .png or .tif")
    raise ImageError(path, f"the extension must be one of .{', .'.join(_FORMATS)}")


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise ImageError(path, str(refusal)) from refusal


def _check_pixels(pixels: np.ndarray) -> None:
    is_gray = pixels.ndim == 2 and pixels.dtype in (bool, np.uint8, np.uint16)
    is_colour = pixels.shape[:-2] == (3,) and pixels.dtype == np.uint8
    if not (pixels.size and (is_gray or is_colour)):
        raise ValueError(
            "a page is [height, width] of bool, uint8 or uint16, or [3, height, width] of uint8; "
            f"got {pixels.shape} of {pixels.dtype}"
        )


def _as_stored(page: Page | IndexedPage) -> StoredPage:
    if isinstance(page, IndexedPage):
        return StoredPage(page.indices[..., None], "P", page.dpi, page.palette)
    if page.pixels.ndim == 3:
        return StoredPage(np.moveaxis(page.pixels, 0, 2), "RGB", page.dpi)
    gray = page.pixels != 0 if is_two_level(page.pixels) else page.pixels
    return StoredPage(gray[..., None], "L", page.dpi)


def _to_pillow(pixels: np.ndarray, is_bilevel: bool = False) -> Image.Image:
    if is_bilevel:
        return Image.frombytes("1", pixels.shape[::-1], np.packbits(pixels, axis=1).tobytes())
    if pixels.ndim == 3:
        return Image.merge("RGB", [Image.fromarray(channel) for channel in pixels])
    return Image.fromarray(pixels)


def _with_alpha(pixels: np.ndarray, opaque: np.ndarray | None) -> Image.Image:
    image = _to_pillow(to_bytes(pixels)).convert("RGB")
    if opaque is not None:
        image.putalpha(Image.fromarray(opaque))
    return image


def _save(image: Image.Image, output: _Format, **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, output.name, compress_level=png.ZLIB_LEVEL, **options)
    return encoded.getvalue()
