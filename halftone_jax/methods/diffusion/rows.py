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

from halftone_jax.arrays import to_fixed
from halftone_jax.methods.diffusion.arithmetic import BLOCK, Quantizer, Taps, read_row, write_row
from halftone_jax.methods.diffusion.weighting import Notes, Weighting
from halftone_jax.xla import as_one_kernel


def diffuse(
    gray: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    taps: Taps,
    serpentine: bool,
) -> jax.Array:
    """The packed rows of [lanes, height, width] images, of which `size` is real."""
    gray = jnp.pad(gray, ((0, 0), (0, 0), (0, -gray.shape[2] % BLOCK)))
    scan = functools.partial(_scan, taps=taps, serpentine=serpentine)
    return as_one_kernel(scan)(gray, weighting, size, quantizer).transpose(2, 0, 1)


def _scan(
    gray: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    *,
    taps: Taps,
    serpentine: bool,
) -> jax.Array:
    """Returns bytes [row, byte, lane]."""
    lanes, height, width = gray.shape
    margin = max(abs(ahead) for _, ahead in taps)
    slots = taps[-1][0] + 1
    same_row = [(tap, ahead) for tap, (down, ahead) in enumerate(taps) if down == 0]
    reach = max((ahead for _, ahead in same_row), default=1)
    inside = jnp.arange(width)[:, None] < size[1]

    def direction(row: jax.Array) -> Any:
        return 1 - 2 * (row & 1) if serpentine else 1

    def run_row(row: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        errors, notes, values, out = state
        slot = lax.rem(row, slots)
        pixels = lax.dynamic_index_in_dim(gray, row, 1, False, allow_negative_indices=False).T
        fresh = weighting.notes(to_fixed(pixels), row)
        notes = jax.tree.map(lambda ring, new: write_row(ring, slot, margin, new), notes, fresh)

        from_above = jnp.zeros((width, lanes), jnp.int32)
        for tap, (down, ahead) in list(enumerate(taps))[len(same_row) :]:
            source = lax.rem(row + slots - down, slots), margin - ahead * direction(row - down)
            share = weighting.share(tap, _read_notes(notes, *source, width))
            from_above += share * read_row(errors, *source, width)

        def run_pixel(step: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            pending, values = state  # pending[k]: what the pixel k + 1 ahead has received.
            col = jnp.where(direction(row) > 0, step, size[1] - 1 - step)
            note = _read_notes(notes, slot, margin + col, 1)
            received = read_row(from_above, col, 0, lanes)[None] + pending[0]
            value = quantizer.value(note.pixel, received)
            error = value - quantizer.gray(note.judged(value))
            pending = [*pending[1:], jnp.zeros_like(error)]
            for tap, ahead in same_row:
                pending[ahead - 1] += weighting.share(tap, note) * error
            return pending, write_row(values, col, 0, value[0])

        pending = [jnp.zeros((1, lanes), jnp.int32)] * reach
        _, values = lax.fori_loop(0, size[1], run_pixel, (pending, values))
        judged = _read_notes(notes, slot, margin, width).judged(values)
        error = jnp.where(inside, values - quantizer.gray(judged), 0)
        out = write_row(out, row, 0, quantizer.pack(judged))
        return write_row(errors, slot, margin, error), notes, values, out

    ring = jnp.zeros((slots, width + 2 * margin, lanes), jnp.int32)
    out = jnp.zeros((height, width // BLOCK * quantizer.bytes_per_block, lanes), jnp.uint8)
    values = jnp.zeros((width, lanes), jnp.int32)
    notes = jax.tree.map(lambda _: ring, jax.eval_shape(weighting.notes, values, size[0]))
    start = ring, notes, values, out
    return lax.fori_loop(0, size[0], run_row, start)[-1]


def _read_notes(rings: Notes, slot: Any, start: Any, count: int) -> Notes:
    return jax.tree.map(lambda ring: read_row(ring, slot, start, count), rings)
