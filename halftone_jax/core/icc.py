"""Brings a picture with an ICC profile to sRGB, through LittleCMS, unless that would harm it.

Pixels stay exactly as they are if the profile is sRGB under any name, if they are the dots of a
halftone, or if the profile is broken or meant for other channels, which viewers pass over too.
"""

import functools
import io
import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image

from halftone_jax.core.pixels import WHITE, to_bytes

Conversion = Callable[[Image.Image], Image.Image]

_SPACES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}
_PROFILE_MODES = {"L": "L", "LA": "L", "La": "L", "CMYK": "CMYK"} | dict.fromkeys(
    ("P", "PA", "RGB", "RGBA", "RGBa", "RGBX"), "RGB"
)
_SRGB_SLACK = 3  # Of 255. The compact sRGB profiles of phones and web sites are this far off.
_MAX_LEVELS = 16  # Of a channel of a halftone.
_TILE = 32


def conversion_for(image: Image.Image) -> Conversion | None:
    """What takes any part of an 8-bit image to sRGB, or None if it is to stay as it is."""
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes) or image.mode not in _PROFILE_MODES:
        return None
    mode = _PROFILE_MODES[image.mode]
    if _SPACES.get(profile[16:20]) != mode or not (convert := _conversion(profile, mode)):
        return None
    return None if _is_dots(image) else convert


def deep_gray_to_srgb(gray: np.ndarray, profile: object) -> np.ndarray:
    """The same for uint16 [height, width]."""
    if not isinstance(profile, bytes) or not _conversion(profile, "L"):
        return gray
    return gray if _is_dots(Image.fromarray(to_bytes(gray))) else _deep_curve(profile)[gray]


@functools.lru_cache(maxsize=8)
def _conversion(profile: bytes, mode: str) -> Conversion | None:
    if not (transform := _transform(profile, mode)):
        return None
    if mode == "CMYK":
        return transform
    if mode == "L":
        curve = np.asarray(transform(Image.frombytes("L", (256, 1), bytes(range(256)))))[0, :, 1]
        if np.abs(curve - np.arange(256)).max() <= _SRGB_SLACK:
            return None
        return lambda image: image.convert("L").point(curve.tolist())
    probe = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
    # In linear light: near zero, the least error in a primary is many steps of a dark channel.
    before, after = (
        (np.asarray(rgb) / 255) ** 2.2 for rgb in (probe, transform(Image.fromarray(probe)))
    )
    if np.abs(after - before).max() * 255 <= _SRGB_SLACK and _keeps_grays(transform):
        return None
    return lambda image: transform(image.convert("RGB"))


def _keeps_grays(transform: Conversion) -> bool:
    ramp = Image.frombytes("L", (256, 1), bytes(range(256))).convert("RGB")
    return bool(np.abs(np.asarray(transform(ramp), int) - np.asarray(ramp)).max() <= _SRGB_SLACK)


@functools.lru_cache(maxsize=8)
def _deep_curve(profile: bytes) -> np.ndarray:
    """Pillow's transforms end in 8 bits, so this joins the middles of their 256 steps."""
    levels = np.arange(WHITE + 1, dtype=np.uint16)
    transform = _transform(profile, "I;16")
    assert transform
    steps = np.asarray(transform(Image.fromarray(levels[None])))[0, :, 1]
    counts = np.bincount(steps)
    used = np.flatnonzero(counts)
    middles = np.bincount(steps, levels)[used] / counts[used]
    middles[steps[0] == used], middles[steps[-1] == used] = 0, WHITE
    order = np.argsort(middles)
    return np.rint(np.interp(levels, middles[order], used[order] * 257)).astype(np.uint16)


def _transform(profile: bytes, mode: str) -> Conversion | None:
    from PIL import ImageCms

    flags = ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE  # Threads share it.
    if mode in ("L", "I;16"):  # The shortcut, a coarse table, is far off in the shadows.
        flags |= ImageCms.Flags.NOOPTIMIZE
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags,
        ).apply
    except OSError, ImageCms.PyCMSError:
        return None


def _is_dots(image: Image.Image) -> bool:
    """Whether there are few colours, which somewhere alternate as flat patches do not."""
    levels = np.count_nonzero(np.reshape(image.histogram(), (-1, 256)), axis=1)
    if levels.max() > _MAX_LEVELS:
        colours = image.convert("RGB").getcolors(min(256, image.width * image.height // 16))
        if not colours or all(len(set(colour)) == 1 for _, colour in colours):  # type: ignore[arg-type]
            return False
    pixels = np.atleast_3d(np.asarray(image))
    changes = (pixels[1:, 1:] != pixels[:-1, :-1]).any(axis=2)
    if not changes.size:
        return False
    down, across = (min(_TILE, side) for side in changes.shape)
    rows, columns = changes.shape[0] // down, changes.shape[1] // across
    tiles = changes[: rows * down, : columns * across].reshape(rows, down, columns, across)
    return bool(tiles.mean(axis=(1, 3)).max() > 1 / 7)
