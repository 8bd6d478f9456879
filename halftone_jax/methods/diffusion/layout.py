"""Pixels joined into 32-bit words. Both scans transpose their input, and words move faster."""

import jax
import jax.numpy as jnp

from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.methods.diffusion.arithmetic import read_row


def in_whole_blocks(gray: jax.Array, block: tuple[int, int, int]) -> jax.Array:
    """8-bit or 16-bit pixels, padded to whole blocks of this shape. Channels follow as they are."""
    pixels = gray if gray.dtype == jnp.uint8 else to_fixed(gray).astype(jnp.uint16)
    shape = [length + -length % side for length, side in zip(gray.shape, block, strict=False)]
    zeros = jnp.zeros((*shape, *gray.shape[3:]), pixels.dtype)
    return jax.lax.dynamic_update_slice(zeros, pixels, [0] * gray.ndim)


def to_words(pixels: jax.Array, axis: int) -> jax.Array:
    """Joins neighbours along an axis into 32-bit words, the first pixel lowest."""
    bits, count = 8 * pixels.itemsize, per_word(pixels.dtype)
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
