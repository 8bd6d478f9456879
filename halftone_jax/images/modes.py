"""Turns any of Pillow's modes into gray or RGB values, as a viewer would show them on white."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from halftone_jax.core.pixels import WHITE
from halftone_jax.images.page import Refusal

# Converting a band of rows at a time keeps the copies small beside a large page.
_BAND_PIXELS = 1 << 22
_GRAY_MODES = ("1", "L", "LA", "La")
_WHITE_IS_ZERO, _SIGNED = 0, 2  # Values of TIFF tags.
_FLOAT_SLACK = 1e-3


def load_pixels(image: Image.Image, *, colour: bool) -> np.ndarray:
    """Decodes a frame to [h, w], or to [3, h, w] if `colour` is wanted and it has any."""
    _rescale_transparent_colour(image)
    image.load()
    if image.mode == "F" or image.mode.startswith("I"):
        return _by_bands(image, lambda band: _deep_gray(band, image), (), np.uint16)
    if not colour or image.mode in _GRAY_MODES:
        return _by_bands(image, lambda band: np.asarray(_over_white(band, "L")), (), np.uint8)
    rgb = _by_bands(
        image, lambda band: np.moveaxis(np.asarray(_over_white(band, "RGB")), 2, 0), (3,), np.uint8
    )
    is_gray = all(np.array_equal(rgb[0], channel) for channel in rgb[1:])
    return rgb[0].copy() if is_gray else rgb


def to_16_bits(samples: np.ndarray, white: float) -> np.ndarray:
    """Rescales samples that run from 0 to `white`."""
    if white == WHITE:
        return samples.astype(np.uint16)
    return np.rint(np.clip(samples * (WHITE / white), 0, WHITE)).astype(np.uint16)


def _by_bands(
    image: Image.Image,
    convert: Callable[[Image.Image], np.ndarray],
    channels: tuple[int, ...],
    dtype: type,
) -> np.ndarray:
    width, height = image.size
    pixels: np.ndarray = np.empty((*channels, height, width), dtype)
    rows = max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        band = image if height <= rows else image.crop((0, top, width, min(top + rows, height)))
        pixels[..., top : top + rows, :] = convert(band)
    return pixels


def _over_white(band: Image.Image, mode: str) -> Image.Image:
    if band.mode == "La":  # Pillow converts these two modes to one other only.
        band = band.convert("LA")
    elif band.mode == "LAB":
        band = band.convert("RGB")
    if band.has_transparency_data:
        band = Image.alpha_composite(Image.new("RGBA", band.size, "white"), band.convert("RGBA"))
    return band if band.mode == mode else band.convert(mode)


def _deep_gray(band: Image.Image, image: Image.Image) -> np.ndarray:
    """Gray of over 8 bits, which Pillow neither rescales, nor inverts, nor makes transparent."""
    tags = getattr(image, "tag_v2", {})
    samples = np.asarray(band)
    if image.mode == "F":
        if not (samples.min() >= -_FLOAT_SLACK and samples.max() <= 1 + _FLOAT_SLACK):
            raise Refusal("floating-point pixels must lie in [0, 1]; rescale them")
        gray = to_16_bits(samples, 1)
    elif _SIGNED in tags.get(Tag.SampleFormat, ()):
        raise Refusal("signed pixels have no agreed white; save them unsigned")
    else:
        unsigned = samples.view(np.uint32) if image.mode == "I" else samples
        gray = to_16_bits(unsigned, 2 ** tags.get(Tag.BitsPerSample, (16,))[0] - 1)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        gray = WHITE - gray
    if "transparency" in image.info:
        gray[samples == image.info["transparency"]] = WHITE
    return gray


def _rescale_transparent_colour(image: Image.Image) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but leaves the colour that marks them as clear."""
    tiles = getattr(image, "tile", None)
    if image.format != "PNG" or "transparency" not in image.info or not tiles:
        return
    key, stored_as = image.info["transparency"], tiles[0].args
    if stored_as == "RGB;16B":
        image.info["transparency"] = tuple(value >> 8 for value in key)
    elif (white := {"L;2": 3, "L;4": 15}.get(stored_as)) and key <= white:
        image.info["transparency"] = key * 255 // white
