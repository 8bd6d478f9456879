"""Puts together the PNGs that Pillow cannot write, or writes slowly.

Those are 16-bit colour, and dots: Pillow tries PNG's row filters on them, which take time and make
the file larger.
"""

import io
import struct
import zlib

import numpy as np
from PIL import PngImagePlugin
from PIL.ExifTags import Base as Tag

from halftone_jax.images.page import INCHES_PER_METRE, Dpi, StoredPage

ZLIB_LEVEL = 1  # Dots are close to noise: trying harder costs time and saves little.
_COLOUR_TYPES = {"L": 0, "RGB": 2, "P": 3, "LA": 4, "RGBA": 6}
_NO_FILTER, _SUB_FILTER = 0, 1


def pack_rows(values: np.ndarray, depth: int) -> np.ndarray:
    """[height, width] to rows of bytes, with `depth` bits a pixel and the leftmost highest."""
    if depth == 1:
        return np.packbits(values, axis=1)
    per_byte = 8 // depth
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % per_byte)))
    packed = padded[:, ::per_byte]
    for place in range(1, per_byte):
        packed = packed << depth | padded[:, place::per_byte]
    return packed


def encode_dots(
    values: np.ndarray,
    depth: int,
    dpi: Dpi | None,
    palette: np.ndarray | None = None,
    clear: int | None = None,
) -> bytes:
    """Indices into `palette`, of which one may be clear, or else even grays."""
    chunks = [] if palette is None else [(b"PLTE", palette.tobytes())]
    if clear is not None:
        chunks.append((b"tRNS", b"\xff" * clear + b"\0"))
    mode = "L" if palette is None else "P"
    return _assemble(pack_rows(values, depth), _NO_FILTER, values.shape, depth, mode, dpi, chunks)


def can_hold(page: StoredPage) -> bool:
    return page.mode in _COLOUR_TYPES and page.samples.dtype in (bool, np.uint8, np.uint16)


def encode_stored(page: StoredPage) -> bytes:
    """A page that `can_hold` accepts, with its profile and tags."""
    info = PngImagePlugin.PngInfo()
    if page.profile:
        info.add(b"iCCP", b"ICC profile\0\0" + zlib.compress(page.profile))
    if page.palette is not None:
        info.add(b"PLTE", page.palette[:, :3].tobytes())
        if page.palette.shape[1] == 4:
            info.add(b"tRNS", page.palette[:, 3].tobytes())
    if isinstance(xmp := page.tags.pop(Tag.XMLPacket, None), bytes):
        info.add_itxt("XML:com.adobe.xmp", xmp)
    if page.tags:
        info.add(b"eXIf", page.tags.tobytes().removeprefix(b"Exif\0\0"))
    samples, chunks = page.samples, [chunk[:2] for chunk in info.chunks]
    if samples.dtype == bool:
        rows, row_filter, depth = pack_rows(samples[..., 0], 1), _NO_FILTER, 1
    else:
        octets = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">")).view(np.uint8)
        rows = np.diff(octets, axis=1, prepend=np.uint8(0)).reshape(len(samples), -1)
        row_filter, depth = _SUB_FILTER, 8 * samples.itemsize
    return _assemble(rows, row_filter, samples.shape, depth, page.mode, page.dpi, chunks)


def _assemble(
    rows: np.ndarray,
    row_filter: int,
    shape: tuple[int, ...],
    depth: int,
    mode: str,
    dpi: Dpi | None,
    chunks: list[tuple[bytes, bytes]],
) -> bytes:
    header = struct.pack(">IIBB3x", shape[1], shape[0], depth, _COLOUR_TYPES[mode])
    chunks = [(b"IHDR", header), *chunks]
    if dpi:
        per_metre = (round(value * INCHES_PER_METRE) for value in dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    lines = np.pad(rows, ((0, 0), (1, 0)), constant_values=row_filter)
    chunks += [(b"IDAT", zlib.compress(lines.tobytes(), ZLIB_LEVEL)), (b"IEND", b"")]
    encoded = io.BytesIO()
    encoded.write(b"\x89PNG\r\n\x1a\n")
    for name, content in chunks:
        PngImagePlugin.putchunk(encoded, name, content)
    return encoded.getvalue()
