"""Raster error diffusion, many rows at a time.

A row can start as soon as the row above is a few pixels ahead. So each vector lane runs one row,
a block of eight pixels behind the lane before it. A lane that ends its row goes on `lanes` rows
further down, so none idles:

    time ->   0    1    2    3    4    5    6    7
    lane 0   r0b0 r0b1 r0b2 r0b3 r2b0 r2b1 r2b2 r2b3        (row, block)
    lane 1        r1b0 r1b1 r1b2 r1b3 r3b0 r3b1 r3b2 ...

The error from `down` rows up and `ahead` columns back is then always that of lane - down,
8 * down + ahead pixels ago: one contiguous slice of a small ring of recent errors. The first lanes
need the last lanes' errors from the previous round, which a delay line copies in front of them.

Narrow images have too few rows under way to fill the lanes, so several take them in turn.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core import backend
from halftone_jax.core.xla import apart, as_one_kernel, entries_at
from halftone_jax.methods.diffusion.arithmetic import BLOCK, Quantizer, Taps
from halftone_jax.methods.diffusion.layout import (
    in_whole_blocks,
    per_word,
    read_pixels,
    read_row,
    to_words,
    write_row,
)


def suits(taps: Taps, height: int, width: int) -> bool:
    """Whether the kernel's errors arrive in time, and the image fills enough lanes."""
    in_time = all(BLOCK * down + ahead > 0 for down, ahead in taps)
    return in_time and rows_under_way(taps, height, width) >= max(8, taps[-1][0])


def diffuse(
    pixels: jax.Array,
    shares: jax.Array,
    size: jax.Array,
    quantizer: Quantizer,
    taps: Taps,
) -> jax.Array:
    """The packed rows of images [image, height, width, ...], of which `size` is real."""
    images, height, width = pixels.shape[:3]
    rows = rows_under_way(taps, height, width)
    scan = functools.partial(_scan, taps=taps, rows=rows)
    shares = shares[0] if images == 1 else jnp.tile(shares.T, (1, rows))
    skewed = as_one_kernel(scan)(lax.collapse(pixels, 2), shares, size, quantizer)

    image, row, pack = jnp.ogrid[:images, :height, : -(-width // BLOCK) * quantizer.packs_per_block]
    period = jnp.maximum(_blocks_per_row(taps, size[1]), rows)
    first = ((row // rows * period + row % rows) * quantizer.packs_per_block) * rows + row % rows
    return entries_at(skewed.ravel(), apart(jnp.add)(first * images, image) + pack * rows * images)


def _blocks_per_row(taps: Taps, width: int | jax.Array) -> int | jax.Array:
    """Includes a dead margin that keeps a row's errors from the next row in its lane."""
    margin = max(abs(ahead) for _, ahead in taps)
    return (width + margin + BLOCK - 1) // BLOCK


def rows_under_way(taps: Taps, height: int, width: int) -> int:
    """A power of two, to fill vectors. The first lane must not catch up with the last."""
    most = min(int(_blocks_per_row(taps, width)), height, backend.policy().lanes)
    return 1 << most.bit_length() - 1


def _scan(
    pixels: jax.Array,
    shares: jax.Array,
    size: jax.Array,
    quantizer: Quantizer,
    *,
    taps: Taps,
    rows: int,
) -> jax.Array:
    """Runs the wavefront, and returns packs [time, packs per block, lane]."""
    channels, samples = quantizer.channels, math.prod(quantizer.channels)
    images, height, width = *pixels.shape[:2], pixels.shape[2] // samples
    lanes, depth = rows * images, taps[-1][0] * images
    front = depth + -depth % (2 * backend.policy().vector)  # The delayed lanes, in cache lines.
    longest = int(_blocks_per_row(taps, width))
    period = jnp.maximum(_blocks_per_row(taps, size[1]), rows)
    # Both rings have power-of-two lengths, so that a mask wraps their indices.
    ring_mask = (1 << max(BLOCK * down + ahead for down, ahead in taps).bit_length()) - 1
    delay_mask = (1 << (BLOCK * (longest - rows)).bit_length()) - 1
    dtype = jnp.dtype(jnp.uint8 if pixels.dtype == jnp.uint8 else jnp.uint16)
    words_per_block = BLOCK * samples // per_word(dtype)
    words_per_row = -(-width // BLOCK) * words_per_block
    first_row, image = jnp.divmod(jnp.arange(lanes, dtype=jnp.int32), images)

    def run_round(number: jax.Array, state: Any) -> Any:
        # Only two rounds' rows are held as words. A copy of the whole would cost page faults.
        words, *rest = state
        top = jnp.minimum(number * rows, height - rows)
        band = lax.dynamic_slice_in_dim(pixels, top, rows, axis=1, allow_negative_indices=False)
        band = in_whole_blocks(band, (1, 1, BLOCK * samples)).ravel()
        slot = number % 2 * lanes
        band = apart(functools.partial(to_words, axis=0))(band)
        words = lax.dynamic_update_slice(words, band, [slot * words_per_row])
        starts = (slot + image * rows + first_row + number * rows - top) * words_per_row
        step = functools.partial(run_block, words, starts)
        end = jnp.minimum((number + 1) * period, duration(size[0], period))
        return words, *lax.fori_loop(number * period, end, step, tuple(rest))

    def run_block(words: jax.Array, starts: jax.Array, time: jax.Array, state: Any) -> Any:
        ring, delay_line, values, choices, first, col, out = state
        first = jnp.where(col == 0, starts, first + words_per_block)
        block = entries_at(words, first, words_per_block).T

        def run_pixel(k: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            ring, delay_line, values, choices = state
            now = time * BLOCK + k
            received: Any = sum(
                jnp.broadcast_to(share, (*channels, lanes))
                * read_row(
                    ring, now - BLOCK * down - ahead & ring_mask, front - down * images, lanes
                )
                for share, (down, ahead) in zip(shares, taps, strict=True)
            )
            pixel = jnp.stack([read_pixels(block, k * samples + c, dtype) for c in range(samples)])
            # Reading them back keeps XLA from computing them again for each of their uses.
            values = write_row(values, k, quantizer.value(pixel.reshape(*channels, -1), received))
            value = choice = read_row(values, k)
            if channels:
                choices = write_row(choices, k, quantizer.choose(value))
                choice = read_row(choices, k)
            inside = (col + k >= 0) & (col + k < size[1])
            error = jnp.where(inside, quantizer.error(value, choice), 0)
            ring = write_row(ring, now & ring_mask, error, front)

            last_lanes = read_row(ring, now & ring_mask, front + lanes - depth, depth)
            delay_line = write_row(delay_line, now & delay_mask, last_lanes)
            delayed = read_row(delay_line, now - BLOCK * (period - rows) & delay_mask)
            ring = write_row(ring, now & ring_mask, delayed, front - depth)
            return ring, delay_line, values, choices

        ring, delay_line, values, choices = lax.fori_loop(
            0, BLOCK, run_pixel, (ring, delay_line, values, choices), unroll=2
        )
        out = write_row(out, time, quantizer.pack(quantizer.index(choices if channels else values)))
        col = jnp.where(col + BLOCK == period * BLOCK, 0, col + BLOCK)
        return ring, delay_line, values, choices, first, col, out

    def duration(height: int | jax.Array, period: int | jax.Array) -> int | jax.Array:
        return (height + rows - 1) // rows * period + rows

    start = (
        jnp.zeros(2 * lanes * words_per_row, jnp.uint32),
        jnp.zeros((ring_mask + 1, *channels, front + lanes), jnp.int32),
        jnp.zeros((delay_mask + 1, *channels, depth), jnp.int32),
        jnp.zeros((BLOCK, *channels, lanes), jnp.int32),
        jnp.zeros((BLOCK, lanes), jnp.int32),
        jnp.zeros(lanes, jnp.int32),
        -BLOCK * first_row,
        quantizer.no_packs(int(duration(height, longest)), BLOCK, lanes),
    )
    return lax.fori_loop(0, (size[0] + rows - 1) // rows + 1, run_round, start)[-1]
