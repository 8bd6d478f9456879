"""Error diffusion a row at a time, with one image in each vector lane.

This serves any kernel and scan order. The errors from the rows above are summed for a whole row
in vector form; only those from the same row remain for the serial run along it. Rows are laid
out [column, lane]. Past rows live in a ring, between margins of zeros that swallow the shares
that leave the image.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.methods.diffusion.arithmetic import BLOCK, Quantizer, Taps, read_row, write_row
from halftone_jax.methods.diffusion.layout import per_word, read_pixels, to_words
from halftone_jax.methods.diffusion.weighting import Notes, Weighting
from halftone_jax.xla import as_one_kernel

SCALAR_UNROLL = 2
"""With a single lane, a turn of the loop costs more than a pixel, so each turn does several."""


def diffuse(
    pixels: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    taps: Taps,
    serpentine: bool,
) -> jax.Array:
    """The packed rows of [lanes, height, width] images, of which `size` is real."""
    scan = functools.partial(_scan, taps=taps, serpentine=serpentine, dtype=pixels.dtype)
    by_row = to_words(pixels, axis=1).swapaxes(0, 1)
    if len(pixels) > 1:
        # A kernel that does nothing keeps XLA from fusing the two transposes. Fused, they read
        # the lanes a whole image apart, and those reads compete for the same cache lines.
        by_row = as_one_kernel(lambda rows: rows)(by_row)
    words = by_row.swapaxes(1, 2)
    return as_one_kernel(scan)(words, weighting, size, quantizer).transpose(2, 0, 1)


def _scan(
    words: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    *,
    taps: Taps,
    serpentine: bool,
    dtype: jnp.dtype,
) -> jax.Array:
    """Returns bytes [row, byte, lane]."""
    height, (width, lanes) = len(words) * per_word(dtype), words.shape[1:]
    margin = max(abs(ahead) for _, ahead in taps)
    slots = taps[-1][0] + 1

    def direction(row: jax.Array) -> Any:
        return 1 - 2 * (row & 1) if serpentine else 1

    def from_above(row: jax.Array, past: tuple[Any, ...]) -> jax.Array:
        total = jnp.zeros((width, lanes), jnp.int32)
        for tap, (down, ahead) in enumerate(taps):
            if down:
                slot, start = (
                    (row - down) % slots,
                    margin - ahead * direction(row - down),
                )
                errors, shares = _read(past, slot, start, width)
                total += weighting.share(tap, shares) * errors
        return total

    def run_row(row: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        past_errors, past_shares, results, out = state
        notes = weighting.notes(read_pixels(words, row, dtype), row)
        slot = row % slots
        if notes.shares is not None:
            past_shares = write_row(past_shares, slot, margin, notes.shares)
        received = from_above(row, (past_errors, past_shares))
        results = _run_along(
            results, notes, received, direction(row), size[1], weighting, quantizer, taps
        )
        out = write_row(out, row, 0, quantizer.pack(results & 255))
        return write_row(past_errors, slot, margin, results >> 8), past_shares, results, out

    ring = jnp.zeros((slots, width + 2 * margin, lanes), jnp.int32)
    out = jnp.zeros((height, width // BLOCK * quantizer.bytes_per_block, lanes), jnp.uint8)
    # The columns of the padding are never visited, so they keep an error of 0.
    start = ring, ring, jnp.zeros((width, lanes), jnp.int32), out
    return lax.fori_loop(0, size[0], run_row, start)[-1]


def _run_along(
    results: jax.Array,
    notes: Notes,
    from_above: jax.Array,
    direction: Any,
    length: jax.Array,
    weighting: Weighting,
    quantizer: Quantizer,
    taps: Taps,
) -> jax.Array:
    """The serial part: sets the first `length` of `results` to error << 8 | gray index."""
    lanes = results.shape[1]
    same_row = [(tap, ahead) for tap, (down, ahead) in enumerate(taps) if not down]
    first = jnp.where(direction > 0, 0, length - 1)

    def run_pixel(step: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        pending, results = state  # pending[k] is what the pixel k ahead has received in this row.
        col = first + direction * step
        note, received = _read((notes, from_above), col, 0, lanes)
        value = quantizer.value(note.pixel, received + pending[0])
        gray, index = quantizer.round(note.judged(value))
        error = value - gray
        pending = [*pending[1:], jnp.zeros_like(error)]
        for tap, ahead in same_row:
            pending[ahead - 1] += weighting.share(tap, note.shares) * error
        return pending, write_row(results, col, 0, error << 8 | index)

    def run_several(turn: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        for offset in range(SCALAR_UNROLL):
            state = run_pixel(turn * SCALAR_UNROLL + offset, state)
        return state

    reach = max((ahead for _, ahead in same_row), default=1)
    state = [jnp.zeros(lanes, jnp.int32)] * reach, results
    if lanes > 1:
        return lax.fori_loop(0, length, run_pixel, state)[1]
    turns = length // SCALAR_UNROLL
    state = lax.fori_loop(0, turns, run_several, state)
    return lax.fori_loop(turns * SCALAR_UNROLL, length, run_pixel, state)[1]


def _read(arrays: Any, row: Any, start: Any, count: int) -> Any:
    return jax.tree.map(lambda array: read_row(array, row, start, count), arrays)
