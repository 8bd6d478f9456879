"""Error diffusion of pictures [n, height, width], each by its own kernel, table or path."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from halftone_jax.core.xla import as_one_kernel
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.diffusion.tap_grid import GRID, ORIGIN
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.riemersma import hilbert

_ROWS, _REACH = GRID[0], ORIGIN


class Rounding(NamedTuple):
    """How each image's program rounds and clamps.

    Attributes:
        step: The error is first cut to a multiple of this, as by `error / divisor * weight`.
        truncates: Whether each share is cut to a whole number.
        clamps_receivers: Whether a pixel is clamped whenever it receives, as in an 8-bit buffer.
    """

    step: Any
    truncates: Any
    clamps_receivers: Any


def exact(
    gray: np.ndarray, grids: np.ndarray, serpentine: bool, clamp: bool = False, levels: int = 2
) -> np.ndarray:
    """The halftones that `halftone` makes, with one compilation for all kernels."""
    is_wide = grids[:, -1].any() or grids[..., [0, -1]].any()
    grids = grids if is_wide else grids[:, :-1, 1:-1]  # Half the work.
    return np.asarray(_exact(gray, grids.astype(np.float32), serpentine, clamp, levels))


@jax.jit(static_argnums=(2, 3, 4))
def _exact(gray: Any, grids: Any, serpentine: bool, clamp: bool, levels: int) -> jax.Array:
    def one(picture: jax.Array, grid: jax.Array) -> jax.Array:
        kernel = Kernel(grid, grid.shape[1] // 2, 1, serpentine, clamp=clamp)
        return halftone(picture, kernel, levels)

    return jax.vmap(one)(gray, grids)


@jax.jit(static_argnames="serpentine")
def in_eight_bits(gray: Any, grids: Any, rounding: Rounding, *, serpentine: bool) -> jax.Array:
    """Bool dots as many programs make them: in whole numbers, losing error as they round."""

    def scan(gray: jax.Array, grids: jax.Array, rounding: Rounding) -> jax.Array:
        def threshold(value: jax.Array) -> tuple[jax.Array, jax.Array]:
            white = value >= 128
            return white, jnp.trunc((value - 255 * white) / rounding.step) * rounding.step

        return scan_rows(gray, grids, rounding, serpentine, threshold)

    lanes = jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1).astype("float32"), (gray, grids))
    return jnp.moveaxis(as_one_kernel(scan)(*lanes, rounding), -1, 0)


@jax.jit(static_argnames="serpentine")
def with_thresholds(gray: Any, thresholds: Any, grids: Any, *, serpentine: bool) -> jax.Array:
    """Bool dots, where each pixel has its own threshold, on the scale of 0 to 255."""

    def scan(rows: jax.Array, shares: jax.Array) -> jax.Array:
        def threshold(pixel: jax.Array) -> tuple[jax.Array, jax.Array]:
            white = pixel[0] > pixel[1]
            return white, (pixel[0] - 255 * white)[None]

        return scan_rows(rows, shares, Rounding(1, False, False), serpentine, threshold)

    # The threshold rides along as a second channel, which receives no error.
    rows, shares = (
        jnp.moveaxis(jnp.stack(pair, -1).astype("float32"), 0, -1)
        for pair in ((gray, thresholds), (grids, 0 * grids))
    )
    return jnp.moveaxis(as_one_kernel(scan)(rows, shares), -1, 0)


class Habits(NamedTuple):
    """What each picture's program does besides looking up a table.

    Attributes:
        by_value: Whether the pixel with its error picks the table's row, or else the input.
        serpentine: Whether odd rows run backwards.
        hysteresis: How strongly a dot is drawn to those before and above it (Levien, 1993).
        wobble: How much error moves at random between the shares ahead and below (Ulichney, 1987).
    """

    by_value: Any
    serpentine: Any
    hysteresis: Any
    wobble: Any


@jax.jit
def by_tables(gray: Any, noise: Any, tables: Any, habits: Habits) -> jax.Array:
    """Bool dots of variable kernels.

    Args:
        gray: uint8 [n, height, width].
        noise: From 0 to 127. It raises each pixel's threshold at full modulation, and wobbles.
        tables: [n, 256, 5]: for each gray, the shares ahead, below-behind, below and below-ahead,
            and the strength of the modulation.
        habits: Each [n].
    """
    flat, starts = tables.reshape(-1, 5).astype("float32"), 256 * jnp.arange(len(gray))

    def run_pixel(behind: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        (carried, dot_behind), (pixel, above, dot_above, noise) = behind, inputs
        value = pixel + above + carried
        index = jnp.where(habits.by_value, value.round().clip(0, 255), pixel).astype("int32")
        entry = flat.at[starts + index].get(mode="promise_in_bounds").T
        pull = 127.5 * habits.hysteresis * (dot_behind + dot_above - 1)
        white = value + pull > 127.5 + noise * entry[4]
        moved = habits.wobble * (noise / 63.5 - 1) * jnp.minimum(entry[0], entry[2])
        shares = entry[:4].at[0].add(moved).at[2].add(-moved) * (value - 255 * white)[None]
        return jnp.stack([shares[0], white]), jnp.concatenate([white[None], shares[1:]])

    def run_row(above: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        pixels, noise, is_odd = inputs

        def turned(row: jax.Array) -> jax.Array:
            return jnp.where((is_odd & habits.serpentine)[None], row[::-1], row)

        line = jnp.stack([*map(turned, (pixels, *above)), noise], 1)
        out = jnp.pad(lax.scan(run_pixel, 0 * above[:, 0], line)[1], [(1, 1), (0, 0), (0, 0)])
        errors, dots = turned(out[2:, 1] + out[1:-1, 2] + out[:-2, 3]), turned(out[1:-1, 0])
        return jnp.stack([errors, dots]), dots > 0

    rows, noise = (jnp.moveaxis(array, 0, -1).astype("float32") for array in (gray, noise))
    odd = jnp.arange(len(rows)) % 2 == 1
    return jnp.moveaxis(lax.scan(run_row, 0 * rows[:2], (rows, noise, odd))[1], -1, 0)


def along_curve(gray: np.ndarray, cluster: int) -> np.ndarray:
    """Bool dots of one uint8 picture: a run of white in each stretch of a Hilbert curve.

    Each stretch has `cluster` pixels, and hands its error to the next (Velho and Gomes, 1991).
    """
    order = _hilbert_order(gray.shape)
    totals = np.rint(np.cumsum(np.pad(gray.flat[order], (1, cluster))) / 255)
    stretches, places = np.divmod(np.arange(gray.size), cluster)
    dots = np.empty(gray.shape, bool)
    dots.flat[order] = places < np.diff(totals[::cluster])[stretches]
    return dots


@functools.lru_cache(maxsize=4)
def _hilbert_order(shape: tuple[int, ...]) -> np.ndarray:
    rows, cols = np.indices(shape).reshape(2, -1)
    return np.lexsort(hilbert(rows, cols, (max(shape) - 1).bit_length(), np.zeros_like(rows))[0])


def by_classes(gray: np.ndarray, classes: Any, weights: Any) -> np.ndarray:
    """Bool dots of one dot diffusion for all. `halftone` would compile for each class matrix."""
    (height, width), side = gray.shape[1:], len(classes)
    values = np.pad(np.moveaxis(gray, 0, -1), [(1, 1), (1, 1), (0, 0)]).astype(np.float32)
    order = np.pad(np.pad(classes, [(0, height), (0, width)], "wrap")[:height, :width], 1)
    later = np.lib.stride_tricks.sliding_window_view(order, (3, 3)) > order[1:-1, 1:-1, None, None]
    shares = later * np.asarray(weights, np.float32)
    shares = shares / np.maximum(shares.sum((2, 3), keepdims=True), 1e-9)
    for row, col in zip(*np.divmod(np.argsort(classes, None), side), strict=True):
        own = values[row + 1 : height + 1 : side, col + 1 : width + 1 : side]
        white = np.float32(255) * (own > 127.5)
        error, own[:], given = own - white, white, shares[row::side, col::side]
        for down, right in np.argwhere(given.any((0, 1))):
            receivers = values[
                row + down : height + down : side, col + right : width + right : side
            ]
            receivers += error * given[..., down, right, None]
    return np.moveaxis(values[1:-1, 1:-1] > 0, -1, 0)


def scan_rows(
    rows: jax.Array,
    shares: jax.Array,
    rounding: Rounding,
    serpentine: Any,
    quantise: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
) -> jax.Array:
    """Diffuses [height, width, ..., n] by shares [4, 7, ..., n], with a picture in each lane.

    `quantise` maps a pixel's value to its code and its error. The codes are returned.
    """
    width, rows = rows.shape[1], jnp.concatenate([rows, jnp.zeros_like(rows[:_ROWS])])

    def receive(value: jax.Array, amount: jax.Array) -> jax.Array:
        value += jnp.where(rounding.truncates, jnp.trunc(amount * 1.00001), amount)
        return jnp.where(rounding.clamps_receivers, value.clip(0, 255), value)

    def run_pixel(window: list, entering: jax.Array) -> tuple[list, tuple]:
        value, *ahead = *window, entering
        code, error = quantise(value)
        ahead = [receive(v, error * shares[0, _REACH + 1 + k]) for k, v in enumerate(ahead)]
        return ahead, (code, error)

    def run_row(window: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        entering, backwards = inputs

        def turned(array: jax.Array, axis: int = 0) -> jax.Array:
            mirrored = jnp.where(backwards & serpentine, jnp.flip(array, axis), array)
            return array if serpentine is False else mirrored

        line = turned(window[0])
        _, (codes, errors) = lax.scan(run_pixel, list(line[:_REACH]), jnp.roll(line, -_REACH, 0))
        errors = jnp.pad(errors, [(_REACH, _REACH)] + [(0, 0)] * (errors.ndim - 1))
        below = turned(window[1:], 1)
        for col in reversed(range(2 * _REACH + 1)):  # In the order in which the shares arrive.
            start = 2 * _REACH - col
            below = receive(below, errors[None, start : start + width] * shares[1:, col, None])
        return jnp.concatenate([turned(below, 1), entering[None]]), turned(codes)

    odd = jnp.arange(len(rows) - _ROWS) % 2 == 1
    return lax.scan(run_row, rows[:_ROWS], (rows[_ROWS:], odd))[1]
