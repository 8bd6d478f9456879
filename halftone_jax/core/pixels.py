"""What counts as pixels. It needs no JAX, so reading and identifying a file need not import it."""

import functools
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

WHITE = 65535
"""White on the 16-bit scale that the integer methods compute on."""

_GLANCE, _RUN = 1 << 10, 1 << 17  # Pixels to look at first, and at a time.


def as_pixels(image: Any, *, check_range: bool = True, colour: bool = False) -> np.ndarray:
    """Checks an image, or a batch of them, and brings it to the host. See `jax_pixels.as_image`."""
    if isinstance(image, str | os.PathLike):
        raise TypeError(f"expected pixels, got the path {image}. images.read_gray reads a file")
    array = _of_pillow(image, colour) if hasattr(image, "getbands") else np.asarray(image)
    check_form(array, colour)
    check_values(array, check_range)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _of_pillow(image: Any, colour: bool) -> np.ndarray:
    """What the reader of files would give. NumPy alone would give a palette's indices."""
    from halftone_jax.core.pillow_images import to_pixels

    pixels = to_pixels(image, colour=colour)
    if colour:
        return np.stack([pixels] * 3 if pixels.ndim == 2 else [*pixels], axis=-1)
    return pixels > 0 if image.mode == "1" else pixels


def check_form(array: Any, colour: bool = False) -> None:
    """Refuses a NumPy or JAX array by its shape or dtype."""
    if colour:
        if array.ndim < 3 or array.shape[-1] != 3 or 0 in array.shape[-3:]:
            raise ValueError(
                f"a colour image needs the shape [..., height, width, 3], got {array.shape}"
            )
    elif array.ndim < 2 or 0 in array.shape[-2:]:
        raise ValueError(f"an image needs the shape [..., height, width], got {array.shape}")
    elif array.ndim > 2 and array.shape[-1] == 1 and array.size:
        raise ValueError(
            f"an array of shape {array.shape} looks like gray with a channel axis. Drop that with "
            "image[..., 0]. For a batch of images that really are one pixel wide, use jax.vmap"
        )
    elif array.ndim > 2 and array.shape[-1] in (2, 3, 4):
        raise ValueError(
            f"an array of shape {array.shape} looks like colour. Convert it to gray, or move the "
            "channels first with np.moveaxis(image, -1, -3) to treat each on its own. For a "
            "batch of images that really are this narrow, use jax.vmap"
        )
    if not _is_float(array) and _name_of(array.dtype) not in ("bool", "uint8", "uint16", "uint32"):
        raise TypeError(
            f"images are uint8, uint16, uint32, float or bool, got {array.dtype}. "
            "For values from 0 to 255, use image.astype('uint8')"
        )


def check_values(array: Any, check_range: bool) -> None:
    """Refuses concrete floats that are not finite or, if asked, not in [0, 1]."""
    if not _is_float(array) or not array.size:
        return
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or infinity")
    if check_range and (low < 0 or high > 1):
        raise ValueError(
            f"a float image must lie in [0, 1], got {low:g} to {high:g}. Rescale or clip it"
        )


def white_of(dtype: DTypeLike) -> int:
    """The value of white in an image of this dtype."""
    return 256 ** np.dtype(dtype).itemsize - 1 if np.dtype(dtype).kind == "u" else 1


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Rounds a NumPy image of any dtype to uint8."""
    if image.dtype == np.uint8:
        return image
    if image.dtype == bool:
        return (image.view(np.uint8) != 0) * np.uint8(255)
    if image.dtype == np.uint16:  # By table, because floats would take twice the memory.
        return to_bytes(np.arange(WHITE + 1) / WHITE)[image]
    return np.round(image * np.float32(255 / white_of(image.dtype))).astype(np.uint8)


def with_ones_as_white(dots: np.ndarray) -> np.ndarray:
    """Unsigned dots of 0 and 1 over their dtype's full range, and any other image as it is."""
    return dots * dots.dtype.type(white_of(dots.dtype)) if is_zeros_and_ones(dots) else dots


def is_zeros_and_ones(image: np.ndarray) -> bool:
    """Whether it is unsigned, with 1 as its largest value. Most fail after their first rows."""
    if image.dtype.kind != "u" or not image.size or image.flat[:_GLANCE].max() > 1:
        return False
    return bool(image.max() == 1)


def is_two_level(image: np.ndarray) -> bool:
    """Whether every pixel is black or white. A gray picture is found out after its first rows."""
    flat, white = image.reshape(-1), white_of(image.dtype)
    parts = (flat[start : start + _RUN] for start in range(0, len(flat), _RUN))
    return image.dtype == bool or all(((part == 0) | (part == white)).all() for part in parts)


def _is_float(array: Any) -> bool:
    return "float" in _name_of(array.dtype)  # NumPy's own tests do not know bfloat16.


@functools.cache
def _name_of(dtype: np.dtype) -> str:
    return dtype.name  # It takes microseconds, which shows beside a screen on a small picture.
