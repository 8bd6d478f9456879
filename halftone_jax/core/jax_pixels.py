"""Images as JAX takes them, and conversions between their ranges."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core import backend
from halftone_jax.core.pixels import (
    WHITE,
    as_pixels,
    check_form,
    check_values,
    is_zeros_and_ones,
    white_of,
)

type Image = jax.Array | np.ndarray
"""[..., height, width]: unsigned integers over their full range, floats in [0, 1], or bool."""


def as_image(image: ArrayLike, *, check_range: bool = True, colour: bool = False) -> Image:
    """Checks an image, or a batch of them, and leaves it on the host or device where it is.

    Args:
        image: See `Image`.
        check_range: Whether to refuse floats outside [0, 1]. NaN and infinity are always refused.
            Traced values cannot be checked.
        colour: Whether it is RGB, [..., height, width, 3].

    Raises:
        ValueError: For a wrong shape or range.
        TypeError: For a dtype whose white is not defined.
    """
    if not isinstance(image, jax.Array):
        array = as_pixels(image, check_range=check_range, colour=colour)
        # Pillow's 1-bit arrays store True as the byte 255, which XLA does not read as 1.
        return array.view(np.uint8) != 0 if array.dtype == bool else array
    check_form(image, colour)
    if not isinstance(image, jax.core.Tracer):
        with jax.ensure_compile_time_eval():
            check_values(image, check_range)
    return image


def as_dots(halftone: ArrayLike, *, check_range: bool = True) -> Image:
    """`as_image`, but an unsigned array whose largest value is 1 has its ones made white."""
    image = as_image(halftone, check_range=check_range)
    if image.dtype.kind != "u":
        return image
    white = image.dtype.type(white_of(image.dtype))
    if is_at_hand(image):
        return image * white if is_zeros_and_ones(np.asarray(image)) else image
    return jnp.where(jnp.max(image, initial=0) == 1, image * white, image)


def is_at_hand(image: Image) -> bool:
    """Whether NumPy can read the pixels without fetching them."""
    if isinstance(image, np.ndarray):
        return True
    is_concrete = not isinstance(image, jax.core.Tracer)
    return is_concrete and backend.policy().is_cpu and len(image.devices()) == 1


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
