"""Turns any Pillow image into gray or RGB pixels, as a viewer would show it on white."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from halftone_jax.core import icc
from halftone_jax.core.pixels import WHITE

# Converting a band of rows at a time keeps the copies small beside a large page.
_BAND_PIXELS = 1 << 22
_GRAY_MODES = ("1", "L", "LA", "La")
_ONE_IS_BLACK = ("XBM", "PSD")  # So say these formats of a bit, but Pillow reads it as white.
_WHITE_IS_ZERO, _SIGNED = 0, 2  # Values of TIFF tags.
_FLOAT_SLACK = 1e-3

# EXIF orientation: the steps (down, across) through the stored pixels. From 5 on, transpose too.
_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 5: (1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}
TRANSPOSED = (5, 6, 7, 8)
SIGNED_PIXELS = "signed pixels have no agreed white; save them unsigned"


class Refusal(ValueError):
    """Why a picture cannot be read, raised by code that does not know its file's name."""


def to_pixels(image: Image.Image, *, colour: bool = False) -> np.ndarray:
    """The picture upright, in sRGB, with anything transparent over white.

    Returns:
        Gray [height, width] of uint8 or uint16, or, if `colour` is wanted and the picture has
        any, [3, height, width] of uint8.
    """
    load(image)
    pixels = _stored_way_up(image, colour)
    if is_negative(image):
        np.invert(pixels, out=pixels)
    return upright(pixels, orientation_of(image))


def to_opaque(image: Image.Image) -> np.ndarray | None:
    """Upright, True where the picture is at least half opaque. None if it has no transparency."""
    load(image)
    if not image.has_transparency_data:
        return None
    if _is_deep(image):
        opaque = np.asarray(image) != image.info["transparency"]
    else:
        opaque = np.asarray(_with_alpha(image).getchannel("A")) >= 128
    return upright(opaque, orientation_of(image))


def load(image: Image.Image) -> None:
    """Decodes. Pillow brings a PNG's pixels to 8 bits, but not the colour that marks clear ones."""
    tiles = getattr(image, "tile", None)
    if image.format == "PNG" and "transparency" in image.info and tiles:
        key, stored_as = image.info["transparency"], tiles[0].args
        if stored_as == "RGB;16B":
            image.info["transparency"] = tuple(value >> 8 for value in key)
        elif (white := {"L;2": 3, "L;4": 15}.get(stored_as)) and key <= white:
            image.info["transparency"] = key * 255 // white
    image.load()


def is_negative(image: Image.Image) -> bool:
    """Whether Pillow has black and white the wrong way round."""
    return image.mode == "1" and image.format in _ONE_IS_BLACK


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation. Like any viewer, it shows a sound picture whose tags are broken."""
    try:
        return int(image.getexif()[Tag.Orientation])
    except Exception:
        return 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turns [..., height, width] as an EXIF orientation asks."""
    if orientation not in _STEPS:
        return pixels
    down, across = _STEPS[orientation]
    pixels = pixels[..., ::down, ::across]
    return np.ascontiguousarray(pixels.mT if orientation in TRANSPOSED else pixels)


def to_16_bits(samples: np.ndarray, white: float) -> np.ndarray:
    """Rescales samples that run from 0 to `white`."""
    if samples.dtype.kind == "f" and not (
        samples.min() >= -_FLOAT_SLACK and samples.max() <= white + _FLOAT_SLACK
    ):
        raise Refusal("floating-point pixels must lie in [0, 1]; rescale them")
    if white == WHITE:
        return samples.astype(np.uint16)
    scale = np.float32(WHITE / white) if samples.dtype == np.float16 else WHITE / white
    return np.rint(np.clip(samples * scale, 0, WHITE)).astype(np.uint16)


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _stored_way_up(image: Image.Image, colour: bool) -> np.ndarray:
    if _is_deep(image):
        gray = _by_bands(image, lambda band: _deep_gray(band, image), (), np.uint16)
        return icc.deep_gray_to_srgb(gray, image.info.get("icc_profile"))
    to_srgb = icc.conversion_for(image)
    if not colour or image.mode in _GRAY_MODES:
        return _by_bands(image, lambda band: _over_white(band, "L", to_srgb), (), np.uint8)
    rgb = _by_bands(
        image, lambda band: np.moveaxis(_over_white(band, "RGB", to_srgb), 2, 0), (3,), np.uint8
    )
    is_gray = all(np.array_equal(rgb[0], channel) for channel in rgb[1:])
    return rgb[0].copy() if is_gray else rgb


def _by_bands(
    image: Image.Image,
    convert: Callable[[Image.Image], np.ndarray],
    channels: tuple[int, ...],
    dtype: type,
) -> np.ndarray:
    width, height = image.size
    pixels: np.ndarray = np.empty((*channels, height, width), dtype)
    rows = max(1, _BAND_PIXELS // max(width, 1))
    for top in range(0, height, rows):
        band = image if height <= rows else image.crop((0, top, width, min(top + rows, height)))
        pixels[..., top : top + rows, :] = convert(band)
    return pixels


def _with_alpha(image: Image.Image) -> Image.Image:
    return (image.convert("LA") if image.mode == "La" else image).convert("RGBA")


def _over_white(band: Image.Image, mode: str, to_srgb: icc.Conversion | None) -> np.ndarray:
    alpha = None
    if band.has_transparency_data:
        band = _with_alpha(band)
        alpha = band.getchannel("A")
    if to_srgb:
        band = to_srgb(band)
    elif band.mode == "LAB":  # Pillow converts it to no other mode.
        band = band.convert("RGB")
    if alpha:
        band = Image.composite(band.convert("RGB"), Image.new("RGB", band.size, "white"), alpha)
    return np.asarray(band if band.mode == mode else band.convert(mode))


def _deep_gray(band: Image.Image, image: Image.Image) -> np.ndarray:
    """Gray of over 8 bits, which Pillow neither rescales, nor inverts, nor makes transparent."""
    tags = getattr(image, "tag_v2", {})
    samples = np.asarray(band)
    if image.mode == "F":
        gray = to_16_bits(samples, 1)
    elif _SIGNED in tags.get(Tag.SampleFormat, ()):
        raise Refusal(SIGNED_PIXELS)
    else:
        unsigned = samples.view(np.uint32) if image.mode == "I" else samples
        gray = to_16_bits(unsigned, 2 ** tags.get(Tag.BitsPerSample, (16,))[0] - 1)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        gray = WHITE - gray
    if "transparency" in image.info:
        gray[samples == image.info["transparency"]] = WHITE
    return gray
