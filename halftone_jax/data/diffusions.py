"""Error diffusion of pictures [n, height, width], each by its own kernel on the `tap_grid`."""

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
