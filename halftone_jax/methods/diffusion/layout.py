"""How the scans hold pixels. They transpose them, which is faster in 32-bit words."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.core.xla import zero_extended


def in_whole_blocks(gray: jax.Array, block: tuple[int, int, int]) -> jax.Array:
    """8-bit or 16-bit pixels, padded to whole blocks of this shape. Channels follow as they are."""
    pixels = gray if gray.dtype == jnp.uint8 else to_fixed(gray).astype(jnp.uint16)
    for axis, side in reversed(list(enumerate(block))):
        pixels = zero_extended(pixels, -pixels.shape[axis] % side, axis)
    return pixels


def to_words(pixels: jax.Array, axis: int, bits: int = 0) -> jax.Array:
    """Joins neighbours along an axis into 32-bit words, the first pixel lowest."""
    bits = bits or 8 * pixels.itemsize
    count = 32 // bits
    grouped = pixels.reshape(*pixels.shape[:axis], -1, count, *pixels.shape[axis + 1 :])
    parts = jnp.unstack(grouped.astype(jnp.uint32), axis=axis + 1)
    return sum((parts[k] << bits * k for k in range(1, count)), parts[0])


def per_word(dtype: jnp.dtype) -> int:
    return 4 // dtype.itemsize


def read_pixels(words: jax.Array, index: jax.Array, dtype: jnp.dtype) -> jax.Array:
    """The pixels, from 0 to `WHITE`, at this index of a first axis that `to_words` has joined."""
    word, place = jnp.divmod(index.astype(jnp.uint32), per_word(dtype))
    pixels = read_row(words, word) >> 8 * dtype.itemsize * place
    return to_fixed(pixels.astype(dtype))


def read_row(
    array: jax.Array, row: Any, start: Any = 0, count: int | None = None, axis: int = -1
) -> jax.Array:
    """array[row], or `count` entries of it along an axis, for traced indices of 0 or more."""
    shape = [1, *array.shape[1:]]
    shape[axis] = count if count is not None else shape[axis]
    return lax.dynamic_slice(array, _corner(array, row, start, axis), shape)[0]


def write_row(
    array: jax.Array, row: Any, values: jax.Array, start: Any = 0, axis: int = -1
) -> jax.Array:
    """Sets what `read_row` reads; XLA does this in place."""
    return lax.dynamic_update_slice(array, values[None], _corner(array, row, start, axis))


def _corner(array: jax.Array, row: Any, start: Any, axis: int) -> list[Any]:
    """Unsigned, which spares XLA the checks for negative indices."""
    indices = [row, *(0 for _ in array.shape[1:])]
    indices[axis] = start
    return [lax.convert_element_type(index, jnp.uint32) for index in indices]
