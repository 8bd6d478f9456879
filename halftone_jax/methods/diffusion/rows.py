"""Error diffusion a row at a time, with a strip of one image in each vector lane.

This serves any kernel and scan order. The errors from the rows above are summed for a whole row
in vector form; only those from the same row remain for the serial run along it. Rows are laid
out [column, lane]. Past rows live in a ring, between margins that hold the edges of the strips
beside them, or zeros where the image ends.

A large batch fills the lanes with whole images. Otherwise images are cut into upright strips, and
a strip's run needs the error that the one before it hands over. But a run soon forgets how it
began, to the last bit. So the row is run again, from the last run's handovers, until those no
longer change, which on photos takes two or three runs. Strips that do not forget are run one by
one. The dots are exactly a serial scan's.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core import backend
from halftone_jax.core.xla import as_one_kernel
from halftone_jax.methods.diffusion.arithmetic import Quantizer, Taps
from halftone_jax.methods.diffusion.layout import (
    per_word,
    read_pixels,
    read_row,
    to_words,
    write_row,
)
from halftone_jax.methods.diffusion.weighting import Notes, Weighting

Handover = list[jax.Array]
"""For each k, what the pixel k ahead has received from its own row so far."""


def diffuse(
    pixels: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    taps: Taps,
    serpentine: bool,
) -> jax.Array:
    """The packed rows of images [image, height, strip, column, ...], of which `size` is real.

    The lanes of `weighting` go through the images for each strip in turn.
    """
    images, height, strips, width, *channels = pixels.shape
    scan = functools.partial(
        _scan, taps=taps, serpentine=serpentine, dtype=pixels.dtype, images=images
    )
    by_row = to_words(lax.collapse(pixels, 3), axis=1).transpose(1, 2, 0, 3)
    # A kernel that does nothing keeps XLA from fusing the two transposes. Fused, they read the
    # lanes a whole image apart, and those reads compete for the same cache lines.
    words = as_one_kernel(lambda rows: rows)(lax.collapse(by_row, 1, 3)).swapaxes(1, 2)
    words = words.reshape(-1, width, *channels, strips * images)
    packed = as_one_kernel(scan)(words, weighting, size, quantizer)
    return lax.collapse(packed.reshape(height, -1, strips, images).transpose(3, 0, 2, 1), 2)


def _scan(
    words: jax.Array,
    weighting: Weighting,
    size: jax.Array,
    quantizer: Quantizer,
    *,
    taps: Taps,
    serpentine: bool,
    dtype: jnp.dtype,
    images: int,
) -> jax.Array:
    """Returns packs [row, pack, lane]."""
    height, (width, *channels, lanes) = len(words) * per_word(dtype), words.shape[1:]
    margin = max(abs(ahead) for _, ahead in taps)
    slots = taps[-1][0] + 1
    lefts = jnp.arange(lanes, dtype=jnp.int32) // images * width

    def direction(row: jax.Array) -> Any:
        return 1 - 2 * (row & 1) if serpentine else 1

    def from_above(row: jax.Array, past: tuple[Any, ...]) -> jax.Array:
        total = jnp.zeros(words.shape[1:], jnp.int32)
        for tap, (down, ahead) in enumerate(taps):
            if down:
                start = margin - ahead * direction(row - down)
                errors, shares = _read(past, (row - down) % slots, start, width, 1)
                total += _times(weighting.share(tap, shares), errors)
        return total

    def remember(ring: jax.Array, row: jax.Array, values: jax.Array) -> jax.Array:
        ring = write_row(ring, row % slots, values, margin, 1)
        if lanes > images:
            ring = write_row(ring, row % slots, _moved(values[width - margin :], images), 0, 1)
            ring = write_row(ring, row % slots, _moved(values[:margin], -images), margin + width, 1)
        return ring

    def run_row(row: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        past_errors, past_shares, handovers, results, out = state
        cols = lefts[None] + jnp.arange(width)[:, None]
        pixels = read_pixels(words, row, dtype)
        notes = weighting.notes(pixels, row, cols)
        if notes.shares is not None:
            past_shares = remember(past_shares, row, notes.shares)
        given = quantizer.folded(pixels, from_above(row, (past_errors, past_shares)))
        run = _Run(notes, given, size[1] - lefts, weighting, direction(row), quantizer, taps)
        if lanes > images:
            handed, results = _join_strips(run, handovers[0], results, images)
            handovers = [*handovers[1:], handed]
        else:
            _, results = run.along(results)
        out = write_row(out, row, quantizer.pack(results.reshape(width, -1, lanes)[:, 0] & 255))
        return remember(past_errors, row, results >> 8), past_shares, handovers, results, out

    def ring(*channels: int) -> jax.Array:
        return jnp.zeros((slots, width + 2 * margin, *channels, lanes), jnp.int32)

    out = quantizer.no_packs(height, width, lanes)
    results = jnp.zeros(words.shape[1:], jnp.int32)
    handovers = [_nothing_handed(taps, results)] * 2
    start = ring(*channels), ring(*[1] * len(channels)), handovers, results, out
    return lax.fori_loop(0, size[0], run_row, start)[-1]


class _Run(NamedTuple):
    """The serial part of a row. `lengths` are the real pixels in each lane."""

    notes: Notes
    given: tuple[jax.Array | None, jax.Array]  # The pixels, and the errors from above.
    lengths: jax.Array
    weighting: Weighting
    direction: Any
    quantizer: Quantizer
    taps: Taps

    def along(
        self, results: jax.Array, handed: Handover | None = None, lane: Any = None
    ) -> tuple[Handover, jax.Array]:
        """Sets `results` to error << 8 | index, with no error past the real pixels.

        It runs all lanes, or the one that is given.
        """
        width, *_, lanes = results.shape
        start, count = (0, lanes) if lane is None else (lane, 1)
        lengths = _lanes_of(self.lengths, start, count)
        # A single lane skips its padding, since a mask would lengthen the chain between pixels.
        length = jnp.clip(lengths[0], 0, width) if count == 1 else width
        first = jnp.where(self.direction > 0, 0, length - 1)

        def run_pixel(step: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            pending, results = state
            col = first + self.direction * step
            note, (pixel, received) = _read((self.notes, self.given), col, start, count)
            value = self.quantizer.value(pixel, received + pending[0])
            choice = self.quantizer.choose(note.judged(value))
            error = self.quantizer.error(value, choice)
            error = error if count == 1 else jnp.where(col < lengths, error, 0)
            index = jnp.broadcast_to(self.quantizer.index(choice), error.shape)
            results = write_row(results, col, error << 8 | index, start)
            if count > 1:  # Reading it back keeps XLA from computing it again for each of its uses.
                error = read_row(results, col) >> 8
            pending = [*pending[1:], jnp.zeros_like(error)]
            for tap, (down, ahead) in enumerate(self.taps):
                if not down:
                    share = self.weighting.share(tap, note.shares)
                    share = share if share.shape[-1] == count else _lanes_of(share, start)
                    pending[ahead - 1] += _times(share, error)
            return pending, results

        def run_two(turn: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            return run_pixel(2 * turn + 1, run_pixel(2 * turn, state))

        state = handed or _nothing_handed(self.taps, results), results
        if count > 1:
            return lax.fori_loop(0, length, run_pixel, state)
        # With a single lane, a turn of the loop costs more than a pixel.
        state = lax.fori_loop(0, length // 2, run_two, state)
        return lax.fori_loop(length // 2 * 2, length, run_pixel, state)


def _join_strips(run: _Run, guess: Handover, results: jax.Array, images: int) -> tuple[Any, ...]:
    """Runs a row until its handovers hold. Each time, at least one more strip is right.

    Some flat grays never forget. The first guess, from two rows up, serves those whose pattern
    repeats there. Others, such as 2/5, would take a run for each strip. So once a run has put too
    few strips right, or too few are left, the rest are mended one by one.
    """
    lanes, price = results.shape[-1], backend.policy().run_price
    mends = images < price  # A run is sure to put a strip of each image right.

    def run_again(state: tuple[Any, ...]) -> tuple[Any, ...]:
        _, guess, results, changed_before, _ = state
        taken = [jnp.where(run.direction > 0, _moved(g, images), _moved(g, -images)) for g in guess]
        given, results = run.along(results, taken)
        changed = (jnp.stack(given) != jnp.stack(guess)).reshape(-1, lanes).any(0).sum(dtype="i4")
        pays = jnp.minimum(changed, changed_before - changed) >= price if mends else changed > 0
        return taken, given, results, changed, pays

    start = guess, guess, results, jnp.int32(2 * lanes), jnp.array(True)
    taken, given, results, changed, _ = lax.while_loop(lambda state: state[-1], run_again, start)
    if not mends:
        return given, results
    mend = functools.partial(_mend_strip, run, taken, images)
    return lax.fori_loop(0, jnp.where(changed > 0, lanes - images, 0), mend, (given, results))


def _mend_strip(
    run: _Run, taken: Handover, images: int, step: jax.Array, state: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Runs the next strip again if the one before it no longer gives what it has taken."""
    given, results = state
    lane = jnp.where(run.direction > 0, images + step, results.shape[-1] - 1 - images - step)
    handed = [_lanes_of(part, lane - run.direction * images) for part in given]
    differs = (jnp.stack(handed) != jnp.stack([_lanes_of(part, lane) for part in taken])).any()

    def run_again(given: Handover, results: jax.Array) -> tuple[Any, ...]:
        new, results = run.along(results, handed, lane)
        return jax.tree.map(lambda g, n: write_row(g[None], 0, n, lane)[0], given, new), results

    return lax.cond(differs, run_again, lambda *state: state, given, results)


def _lanes_of(values: jax.Array, first: Any, count: int = 1) -> jax.Array:
    return read_row(values[None], 0, first, count)


def _nothing_handed(taps: Taps, row: jax.Array) -> Handover:
    reach = max((ahead for down, ahead in taps if not down), default=1)
    return [jnp.zeros(row.shape[1:], jnp.int32)] * reach


def _moved(values: jax.Array, lanes: int) -> jax.Array:
    """Shifts the last axis this far up, filling with zeros."""
    return lax.pad(values, jnp.int32(0), [(0, 0, 0)] * (values.ndim - 1) + [(lanes, -lanes, 0)])


def _times(shares: jax.Array, errors: jax.Array) -> jax.Array:
    return jnp.broadcast_to(shares, errors.shape) * errors


def _read(arrays: Any, *where: Any) -> Any:
    return jax.tree.map(lambda array: read_row(array, *where), arrays)
