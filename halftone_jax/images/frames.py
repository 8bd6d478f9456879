"""Finds the pages of an open file, and checks that they are all there, without decoding them."""

import os
from collections.abc import Iterator
from typing import BinaryIO, Literal

import numpy as np
from PIL import Image, ImageFile, PpmImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from halftone_jax.core.pillow_images import Refusal, to_16_bits
from halftone_jax.core.pixels import to_bytes

MAX_PIXELS = 400_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
TRUNCATED = "the file is truncated"

# Further frames in these are previews, depth maps or layers of the first.
_SINGLE_PAGE_FORMATS = ("MPO", "PSD")
_THUMBNAIL_OR_MASK = 0b101  # Bits of a TIFF's NewSubfileType.
_BIG_TIFF = 43
_RAW_NETPBM = (b"P4", b"P5", b"P6")


def frames(
    image: ImageFile.ImageFile, file: BinaryIO, size: int
) -> Iterator[tuple[Image.Image, bool]]:
    """Yields each page of a file of `size` bytes, and whether it is the last."""
    if image.format == "PPM":
        yield from _netpbm_frames(image, file, size)
        return
    if image.format in _SINGLE_PAGE_FORMATS:
        _check_size(image)
        yield image, True
        return
    indices = _page_indices(image, file, size)
    for index in indices:
        image.seek(index)
        _check_size(image)
        yield image, index == indices[-1]


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Refusal(f"{image.width} x {image.height} pixels is {TOO_LARGE}")


def _page_indices(image: Image.Image, file: BinaryIO, size: int) -> list[int]:
    _check_size(image)
    count = getattr(image, "n_frames", 1)
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return list(range(count))
    pages = []
    for index in range(count):
        image.seek(index)
        tags = image.tag_v2
        starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
        lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
        if any(start + length > size for start, length in zip(starts, lengths, strict=False)):
            raise Refusal(TRUNCATED)
        if not tags.get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
            _check_size(image)
            pages.append(index)
    if _links_onward(file, image.tag_v2.offset):
        raise Refusal(TRUNCATED)
    return pages or [0]


def _links_onward(file: BinaryIO, directory: int) -> bool:
    """Whether a TIFF directory fails to end the file's list of pages.

    Pillow takes one that it could only read in part for the last, and so loses the pages after it.
    """
    file.seek(0)
    header = file.read(4)
    order: Literal["little", "big"] = "little" if header.startswith(b"II") else "big"
    count_bytes, entry_bytes, link_bytes = (8, 20, 8) if _BIG_TIFF in header else (2, 12, 4)
    file.seek(directory)
    file.seek(entry_bytes * int.from_bytes(file.read(count_bytes), order), os.SEEK_CUR)
    return file.read(link_bytes) != bytes(link_bytes)


def _netpbm_frames(
    image: ImageFile.ImageFile, file: BinaryIO, size: int
) -> Iterator[tuple[Image.Image, bool]]:
    """Raw netpbm files may hold one picture after another, of which Pillow sees the first."""
    while True:
        _check_size(image)
        codec, _, start, arguments = image.tile[0]
        if codec == "ppm_plain" or image.mode == "F":
            yield image, True
            return
        white = (
            arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
        )
        dtype = np.dtype(">u2" if white > 255 else "u1")
        samples = -(-image.width // 8) if image.mode == "1" else image.width * len(image.getbands())
        end = start + image.height * samples * dtype.itemsize
        if end > size:
            raise Refusal(TRUNCATED)
        file.seek(end)
        is_last = file.read(2) not in _RAW_NETPBM
        file.seek(start)
        yield (image if codec == "raw" else _rescaled(image, file, dtype, white)), is_last
        if is_last:
            return
        file.seek(end)
        image = PpmImagePlugin.PpmImageFile(file)


def _rescaled(header: Image.Image, file: BinaryIO, dtype: np.dtype, white: int) -> Image.Image:
    """Reads 12-bit and 48-bit scans by rows, where Pillow would loop over pixels in Python."""
    table = to_16_bits(np.arange(1 << 8 * dtype.itemsize), white)
    if header.mode != "I":
        table = to_bytes(table)
    image = Image.new("I;16" if header.mode == "I" else header.mode, header.size)
    row_bytes = header.width * len(header.getbands()) * dtype.itemsize
    for top in range(header.height):
        row = table[np.frombuffer(file.read(row_bytes), dtype)]
        image.paste(Image.frombytes(image.mode, (header.width, 1), row.tobytes()), (0, top))
    return image
