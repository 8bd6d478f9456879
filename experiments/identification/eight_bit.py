"""Error diffusion as many programs do it: in whole 8-bit numbers, losing error as they round."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core.xla import as_one_kernel
from halftone_jax.models.kernel_network import GRID, ORIGIN

ROWS, REACH = GRID[0], ORIGIN


class Habits(NamedTuple):
    """How each image's program rounds and clamps.

    Attributes:
        step: The error is first cut to a multiple of this, as by `error / divisor * weight`.
        truncates: Whether each share is cut to a whole number.
        clamps_receivers: Whether a pixel is clamped whenever it receives, as in an 8-bit buffer.
    """

    step: Any
    truncates: Any
    clamps_receivers: Any


@functools.partial(jax.jit, static_argnames="serpentine")
def diffuse(gray: jax.Array, shares: jax.Array, habits: Habits, *, serpentine: bool) -> jax.Array:
    """Bool dots for uint8 [n, height, width], by shares [n, 4, 7] around the pixel [0, 3]."""
    rows = jnp.pad(gray.transpose(1, 2, 0), ((0, ROWS), (0, 0), (0, 0))).astype(jnp.float32)
    scan = as_one_kernel(functools.partial(_scan, serpentine=serpentine))
    return scan(rows, shares.transpose(1, 2, 0), habits).transpose(2, 0, 1)


def _scan(rows: jax.Array, shares: jax.Array, habits: Habits, *, serpentine: bool) -> jax.Array:
    width = rows.shape[1]

    def receive(value: jax.Array, amount: jax.Array) -> jax.Array:
        value += jnp.where(habits.truncates, jnp.trunc(amount * 1.00001), amount)
        return jnp.where(habits.clamps_receivers, value.clip(0, 255), value)

    def run_pixel(window: list, entering: jax.Array) -> tuple[list, tuple]:
        value, *ahead = *window, entering
        white = value >= 128
        error = jnp.trunc((value - 255 * white) / habits.step) * habits.step
        ahead = [receive(v, error * shares[0, REACH + 1 + k]) for k, v in enumerate(ahead)]
        return ahead, (white, error)

    def run_row(window: jax.Array, inputs: tuple) -> tuple[jax.Array, jax.Array]:
        entering, backwards = inputs

        def turned(array: jax.Array) -> jax.Array:
            return jnp.where(backwards, array[..., ::-1, :], array) if serpentine else array

        line = turned(window[0])
        _, (white, errors) = lax.scan(run_pixel, list(line[:REACH]), jnp.roll(line, -REACH, 0))
        errors, below = jnp.pad(errors, ((REACH, REACH), (0, 0))), turned(window[1:])
        for col in reversed(range(2 * REACH + 1)):  # In the order in which the shares arrive.
            start = 2 * REACH - col
            below = receive(below, errors[None, start : start + width] * shares[1:, col, None])
        return jnp.concatenate([turned(below), entering[None]]), turned(white)

    odd = jnp.arange(len(rows) - ROWS) % 2 == 1
    return lax.scan(run_row, rows[:ROWS], (rows[ROWS:], odd))[1]
