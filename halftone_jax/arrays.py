"""What counts as an image array, and conversions between its ranges."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

Image = jax.Array | np.ndarray
"""[..., height, width]: unsigned integers over their full range, floats in [0, 1], or bool."""

WHITE = 65535
"""White on the 16-bit scale that the integer methods compute on."""


def as_image(image: ArrayLike, *, check_range: bool = True) -> Image:
    """Checks an image, or a batch of them, and leaves it on the host or device where it is.

    Args:
        image: See `Image`.
        check_range: Whether to refuse floats outside [0, 1]. NaN and infinity are always refused.
            Traced values cannot be checked.

    Raises:
        ValueError: For a wrong shape or range.
        TypeError: For a dtype whose white is not defined.
    """
    if isinstance(image, str | os.PathLike):
        raise TypeError(f"expected pixels, got the path {image}. images.read_gray reads a file")
    array = image if isinstance(image, jax.Array) else np.asarray(image)
    if array.ndim < 2 or 0 in array.shape[-2:]:
        raise ValueError(f"an image needs the shape [..., height, width], got {array.shape}")
    if array.ndim > 2 and array.shape[-1] in (3, 4):
        raise ValueError(
            f"an array of shape {array.shape} looks like colour. Convert it to gray, or move the "
            "channels first with np.moveaxis(image, -1, -3) to treat each on its own. For a "
            "batch of images that really are this narrow, use jax.vmap"
        )
    if array.dtype == bool:
        # Pillow's 1-bit arrays store True as the byte 255, which XLA does not read as 1.
        return array.view(np.uint8) != 0 if isinstance(array, np.ndarray) else array
    if jnp.issubdtype(array.dtype, jnp.floating):
        _check_values(array, check_range)
    elif not jnp.issubdtype(array.dtype, jnp.unsignedinteger) or array.dtype.itemsize > 4:
        raise TypeError(
            f"images are uint8, uint16, uint32, float or bool, got {array.dtype}. "
            "For values from 0 to 255, use image.astype('uint8')"
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _check_values(array: Image, check_range: bool) -> None:
    if isinstance(array, jax.core.Tracer) or not array.size:
        return
    with jax.ensure_compile_time_eval():
        low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or infinity")
    if check_range and (low < 0 or high > 1):
        raise ValueError(
            f"a float image must lie in [0, 1], got {low:g} to {high:g}. Rescale or clip it"
        )


def white_of(dtype: DTypeLike) -> int:
    """The value of white in an image of this dtype."""
    return int(jnp.iinfo(dtype).max) if jnp.issubdtype(dtype, jnp.unsignedinteger) else 1


def to_unit(image: Image) -> jax.Array:
    """Float32 gray levels from 0 (black) to 1 (white)."""
    return jnp.asarray(image, jnp.float32) / float(white_of(image.dtype))


def to_fixed(image: Image) -> jax.Array:
    """Int32 gray levels from 0 to `WHITE`. An 8-bit p and the float p / 255 give the same."""
    pixels = jnp.asarray(image)
    if jnp.issubdtype(pixels.dtype, jnp.floating):
        return jnp.round(jnp.clip(pixels.astype(jnp.float32), 0, 1) * WHITE).astype(jnp.int32)
    if pixels.dtype == jnp.uint32:
        return (pixels >> 16).astype(jnp.int32)
    return pixels.astype(jnp.int32) * (WHITE // white_of(pixels.dtype))


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Rounds a NumPy image of any dtype to uint8."""
    if image.dtype == np.uint8:
        return image
    if image.dtype == np.uint16:  # By table, because floats would take twice the memory.
        return to_bytes(np.arange(WHITE + 1) / WHITE)[image]
    return np.round(image * np.float32(255 / white_of(image.dtype))).astype(np.uint8)
