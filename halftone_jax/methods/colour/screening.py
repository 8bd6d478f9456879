"""Screens with a palette, by Knoll's pattern dither.

Each pixel becomes a mixture: the colours that error diffusion would give a row of such pixels, with
all the error passed ahead. They are ranked by lightness, and the pixel's threshold picks one.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core import backend, xla
from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.colour.inks import Inks, rank_of

PARTS = 64


def screen_colours(
    rgb: jax.Array, thresholds: jax.Array, inks: Inks, size: jax.Array, *, parts: int = PARTS
) -> jax.Array:
    """The rank of the colour for each pixel of [n, height, width, 3], of which `size` is real.

    Lighter colours take the lower 16-bit thresholds, as white does. One part gives the nearest.
    """
    policy, shape = backend.policy(), rgb.shape[:3]
    count = math.prod(shape)
    lanes = min(2 * policy.lanes, policy.per_step(8 * parts), count)

    def in_lanes(array: jax.Array) -> jax.Array:
        flat = jnp.broadcast_to(array, (*shape, *array.shape[3:])).reshape(count, -1)
        padded = jnp.pad(flat, ((0, -count % lanes), (0, 0)))
        return padded.reshape(-1, lanes, flat.shape[1]).swapaxes(1, 2)

    def scan(pixels: jax.Array, places: jax.Array, is_real: jax.Array, inks: Inks) -> jax.Array:
        def pick(run: tuple[jax.Array, ...]) -> jax.Array:
            return lax.cond(run[2], lambda: _pick(run[0], run[1], inks, parts), lambda: run[1])

        return lax.map(pick, (pixels, places[:, 0], is_real))

    _, rows, cols = jnp.indices(shape, sparse=True)
    is_real = in_lanes((rows < size[0]) & (cols < size[1])).any((1, 2))
    places = (thresholds * parts // WHITE).astype(jnp.uint8)
    ranks = xla.as_one_kernel(scan)(in_lanes(rgb), in_lanes(places), is_real, inks)
    return ranks.ravel()[:count].reshape(shape)


def _pick(pixels: jax.Array, places: jax.Array, inks: Inks, parts: int) -> jax.Array:
    """The rank at this place from the lightest, in the mixtures of pixels [3, lane]."""
    pixels = to_fixed(pixels)

    def add_part(part: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        value, words = state
        words = lax.dynamic_update_index_in_dim(words, inks.nearest(value), part, 0)
        chosen = lax.dynamic_index_in_dim(words, part, keepdims=False)
        return pixels + inks.error(value, chosen), words

    start = pixels, jnp.zeros((parts, pixels.shape[1]), jnp.int32)
    mixture = rank_of(lax.fori_loop(0, parts, add_part, start)[1]).astype(jnp.uint8)

    def halve(step: jax.Array, rank: jax.Array) -> jax.Array:
        higher = rank | (inks.count >> 1 + step).astype(jnp.uint8)
        lighter = functools.reduce(jnp.add, ((row >= higher).astype(jnp.uint8) for row in mixture))
        return jnp.where(lighter > places, higher, rank)

    return lax.fori_loop(0, inks.count.bit_length() - 1, halve, jnp.zeros_like(places))
