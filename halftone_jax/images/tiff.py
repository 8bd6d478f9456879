"""TIFF, through tifffile and libtiff. Pillow lacks some layouts, and garbles others."""

import contextlib
import io
import math
import mmap
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from halftone_jax.core import pillow_images
from halftone_jax.core.pillow_images import SIGNED_PIXELS, Refusal, to_16_bits, upright
from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.images.frames import (
    TRUNCATED,
    Frame,
    Unsupported,
    check_size,
    descriptive_tags,
    upright_dpi,
)
from halftone_jax.images.page import Dpi, Page, StoredPage
from halftone_jax.images.pillow_frames import PillowFrame

_EXTENSIONS = ("tif", "tiff")
_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",  # The JPEG decoder converts it.
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
}
_PHOTOMETRICS = {"L": "minisblack", "RGB": "rgb", "P": "palette", "CMYK": "separated", "LAB": 8}
_ALPHAS = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6)
_MAX_CHANNELS = 16
_SIGNED = 2  # A SampleFormat.


def frames(file: BinaryIO, size: int) -> Iterator[Frame]:
    """Yields the pages, without thumbnails and masks, once it is sure that all are there."""
    with tifffile.TiffFile(file) as tiff:
        directories = [tiff.pages.get(index) for index in range(len(tiff.pages))]
        # tifffile takes the last directory that it can reach for the last that there is.
        file.seek(tiff.pages.next_page_offset or 0)
        if not directories or file.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise Refusal(TRUNCATED)
        pages = [page for directory in directories for page in _pictures(directory)]
        pages = pages or directories[:1]
        for page in pages:
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            if max(ends, default=math.inf) > size:
                raise Refusal(TRUNCATED)
        for page in pages:
            yield _TiffFrame(page, file)


def _pictures(directory: Any) -> list[Any]:
    """The page itself or, if it is a thumbnail, the full pictures in its SubIFDs."""
    candidates = (directory.pages or []) if directory.is_reduced else [directory]
    return [page for page in candidates if not (page.is_reduced or page.is_mask)]


class _TiffFrame(Frame):
    extensions = _EXTENSIONS

    def __init__(self, page: Any, file: BinaryIO) -> None:
        super().__init__(int(page.imagewidth), int(page.imagelength))
        if page.is_tiled:  # Tiles are decoded whole.
            check_size(page.tilewidth, page.tilelength)
        self._page, self._file = page, file
        self._orientation = int(page.tags.valueof(Tag.Orientation, 1))

    def decode(self, colour: bool, transparency: bool) -> Page:
        stored = self._untagged()
        samples, opaque = stored.samples, None
        if samples.dtype == bool and stored.mode == "L":
            pixels = samples[..., 0].view(np.uint8)
            pixels *= 255
        else:
            pixels = pillow_images.to_pixels(_to_pillow(stored), colour=colour)
        if transparency and stored.mode[-1] in "Aa":
            opaque = samples[..., -1] > white_of(samples.dtype) / 2
        return Page(pixels, stored.dpi, self.number, opaque=opaque)

    def stored(self) -> StoredPage:
        stored, tiff = self._untagged(), self._page.parent
        with contextlib.suppress(Exception):  # Broken tags do not cost the picture.
            exif = Image.Exif()
            exif.endian, exif.bigtiff = tiff.byteorder, tiff.is_bigtiff
            if not (tiff.is_bigtiff and tiff.byteorder == ">"):  # Pillow misreads those.
                exif.load_from_fp(self._file, self._page.offset)
            stored.tags.update(descriptive_tags(exif))
        return stored

    def _untagged(self) -> StoredPage:
        page = self._page
        if (mode := _MODES.get(page.photometric)) is None:
            raise Unsupported(f"a TIFF of {getattr(page.photometric, 'name', 'unknown')} samples")
        is_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
        is_raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and not is_jpeg
        if is_raw_ycbcr or mode == "LAB" or page.compression == COMPRESSION.OJPEG:
            return self._through_pillow()
        samples = self._samples()
        if samples.shape[2] < len(mode) or page.tags.valueof(Tag.InkSet, 1) != 1:
            raise Unsupported("a TIFF of other inks or channels than gray, RGB and CMYK")
        if samples.shape[2] > len(mode):
            mode += _ALPHAS.get(
                page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA, ""
            )
        samples, palette = samples[..., : len(mode)], None
        if mode[0] == "P":
            samples, mode, palette = _with_palette(samples, mode, page)
        else:
            samples = _at_full_range(samples, page.bitspersample)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            _invert(samples[..., 0])
        samples = np.moveaxis(upright(np.moveaxis(samples, 2, 0), self._orientation), 0, 2)
        return StoredPage(samples, mode, self._dpi(), palette, page.iccprofile)

    def _samples(self) -> np.ndarray:
        page = self._page
        if page.sampleformat == _SIGNED:
            raise Refusal(SIGNED_PIXELS)
        if page.dtype is None or page.dtype.kind not in "buf" or page.imagedepth > 1:
            raise Unsupported("a TIFF of such samples")
        if page.samplesperpixel > _MAX_CHANNELS:
            raise Unsupported(f"a TIFF of over {_MAX_CHANNELS} channels")
        if page.compression != 1 and page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise Unsupported(f"a TIFF with the compression {int(page.compression)}")
        if len(page.dataoffsets) < math.prod(page.chunked):
            raise ValueError("strips are missing")
        is_fax = page.compression in _FAX and page.samplesperpixel == page.bitspersample == 1
        if is_fax and not (page.is_tiled or page.is_subifd):
            with _mapped(self._file) as content:  # libtiff is faster, and gets past bad lines.
                return imagecodecs.tiff_decode(content, page.index).reshape(*page.shape, 1)
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)

    def _through_pillow(self) -> StoredPage:
        """For the colour spaces that tifffile leaves unconverted."""
        if self._page.is_subifd or self._page.bitspersample != 8:
            raise Unsupported("a Lab or YCbCr TIFF of this layout")
        image = Image.open(self._file, formats=["TIFF"])
        image.seek(self._page.index)
        stored = PillowFrame(image).stored()
        return StoredPage(stored.samples, stored.mode, self._dpi(), profile=stored.profile)

    def _dpi(self) -> Dpi | None:
        try:
            ratios = (self._page.tags.valueof(tag) for tag in (Tag.XResolution, Tag.YResolution))
            across, down = (top / bottom for top, bottom in ratios)
            return upright_dpi(across, down, self._orientation, self._page.resolutionunit)
        except TypeError, ValueError, ZeroDivisionError:  # Missing or broken tags.
            return None


def _mapped(file: BinaryIO) -> Any:
    if isinstance(file, io.BytesIO):
        return contextlib.nullcontext(file.getvalue())
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _at_full_range(samples: np.ndarray, bits: int | tuple[int, ...]) -> np.ndarray:
    if samples.dtype == bool:
        return samples if samples.shape[2] == 1 else to_bytes(samples)
    if samples.dtype.kind == "f" or isinstance(bits, tuple) or bits == 8 * samples.itemsize:
        return samples
    if bits > 16:
        return to_16_bits(samples, 2**bits - 1)
    table = to_16_bits(np.arange(2**bits), 2**bits - 1)
    return (table if bits > 8 else to_bytes(table))[samples]


def _with_palette(
    samples: np.ndarray, mode: str, page: Any
) -> tuple[np.ndarray, str, np.ndarray | None]:
    colours = page.colormap.T.astype(np.uint16)
    palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    if mode == "P" and len(palette) <= 256:
        return samples.astype(np.uint8), mode, palette
    alpha = to_bytes(_at_full_range(samples[..., 1:], page.bitspersample))
    return np.dstack([palette[samples[..., 0].astype(np.uint16)], alpha]), f"RGB{mode[1:]}", None


def _invert(samples: np.ndarray) -> None:
    if samples.dtype.kind == "f":
        np.subtract(1, samples, out=samples)
    else:
        np.invert(samples, out=samples)


def _to_pillow(stored: StoredPage) -> Image.Image:
    """Gray alone stays at 16 bits. Pillow has no such mode for the others."""
    samples, mode = stored.samples, stored.mode
    if samples.dtype not in (np.uint8, np.uint16):
        samples = to_16_bits(samples, white_of(samples.dtype))
    if mode == "L":
        image = Image.fromarray(samples[..., 0])
    else:
        samples = to_bytes(samples)
        if mode in ("CMYKA", "CMYKa"):  # Over white is as much as less ink.
            ink, alpha = samples[..., :4], samples[..., 4:].astype(np.uint16)
            samples = ((ink * alpha + 127) // 255).astype(np.uint8) if mode[4] == "A" else ink
            mode = "CMYK"
        size = samples.shape[1::-1]
        image = Image.frombuffer(mode, size, np.ascontiguousarray(samples), "raw", mode, 0, 1)
    if stored.palette is not None:
        image.putpalette(stored.palette.tobytes())
    image.info["icc_profile"] = stored.profile
    return image


def encode(page: StoredPage) -> bytes:
    """One page, without loss. Black and white is Group 4 with white as zero, as a fax has it."""
    samples, mode = page.samples, page.mode
    if page.palette is not None and page.palette.shape[1] == 4:  # A TIFF's palette has no alpha.
        samples, mode = page.palette[samples[..., 0]], "RGBA"
    has_alpha = mode not in _PHOTOMETRICS
    options: dict[str, Any] = {
        "photometric": _PHOTOMETRICS[mode[:-1] if has_alpha else mode],
        "extrasamples": [{"A": 2, "a": 1}[mode[-1]]] if has_alpha else None,
        "planarconfig": "contig" if samples.shape[2] > 1 else None,
        "resolution": page.dpi,
        "resolutionunit": "inch" if page.dpi else None,
        "iccprofile": page.profile,
        "byteorder": "<",
        "metadata": None,
        "maxworkers": 1,
        **_tag_options(page.tags),
    }
    if page.palette is not None and mode == "P":
        padded = np.pad(page.palette, ((0, 256 - len(page.palette)), (0, 0)))
        options["colormap"] = padded.T.astype(np.uint16) * 257
    samples = samples[..., 0] if samples.shape[2] == 1 else samples
    encoded = io.BytesIO()
    if samples.dtype != bool:
        predictor = samples.dtype.kind == "u" and mode != "P"
        tifffile.imwrite(encoded, samples, compression="lzw", predictor=predictor, **options)
        return encoded.getvalue()
    # tifffile has no Group 4 encoder, so it takes Pillow's strip under another name.
    options |= {"photometric": "miniswhite", "compression": "lzw", "rowsperstrip": len(samples)}
    strips = iter([_group_4(samples)])
    tifffile.imwrite(encoded, strips, shape=samples.shape, dtype=bool, **options)
    encoded.seek(0)
    with tifffile.TiffFile(encoded) as tiff:
        tiff.pages.first.tags[Tag.Compression].overwrite(COMPRESSION.CCITT_T6)
    return encoded.getvalue()


def _group_4(is_white: np.ndarray) -> bytes:
    """The code for a white run stands for zeros. Pillow would invert by a loop in Python."""
    ink = np.invert(np.packbits(is_white, axis=1))
    encoded = io.BytesIO()
    image = Image.frombytes("1", is_white.shape[::-1], ink.tobytes())
    image.save(encoded, "TIFF", compression="group4", strip_size=ink.size)
    encoded.seek(0)
    with tifffile.TiffFile(encoded) as tiff:
        (start,), (length,) = tiff.pages.first.dataoffsets, tiff.pages.first.databytecounts
    return encoded.getvalue()[start : start + length]


def _tag_options(tags: Image.Exif) -> dict[str, Any]:
    """EXIF tags go beside the others, as in TIFF/EP: pages that are joined keep no subdirectory."""
    if not tags:
        return {"software": False}
    flat = Image.Exif()
    flat.endian = "<"
    flat.update({**tags.get(IFD.Exif, {}), **tags})
    for code in IFD.Exif, IFD.GPSInfo, IFD.MakerNote:
        flat.pop(code, None)
    # EXIF is a TIFF directory, so tifffile reads it, with each value's type and bytes.
    with tifffile.TiffFile(io.BytesIO(flat.tobytes().removeprefix(b"Exif\0\0"))) as tiff:
        extra = [tag.astuple() for tag in tiff.pages.first.tags] if flat else []
    return {"software": False, "extratags": extra}
