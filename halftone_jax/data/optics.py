"""What a scanner does to a sheet: blur, sampling, warp, sharpening and noise.

Each function takes float planes [..., height, width], and strengths that may be traced.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.methods import noise

Planes = Float[Array, "*b h w"]

_WARP_WAVE = 400  # Pixels. Paper buckles, and a carriage wavers, over a few centimetres.


def gaussian_blur(planes: Planes, sigma: ArrayLike, *, radius: int, stride: int = 1) -> Array:
    """Blurs by `sigma` pixels, cut off at `radius`, with the border pixels repeated.

    An odd `stride` keeps the middle pixel of each square of that side, which must divide the size.
    """
    offsets = np.arange(-radius, radius + 1, dtype=np.float32)
    taps = jnp.exp(-0.5 * (offsets / jnp.maximum(sigma, 1e-3)) ** 2)
    taps /= taps.sum()

    def down_columns(planes: Array) -> Array:
        padding = [(0, 0)] * (planes.ndim - 2) + [(radius, radius), (0, 0)]
        # Or XLA would compute the planes anew for every tap.
        padded = jax.lax.optimization_barrier(jnp.pad(planes, padding, "edge"))
        span = planes.shape[-2] - stride + 1
        terms = [
            tap * jax.lax.slice_in_dim(padded, start, start + span, stride, -2)
            for start, tap in enumerate(taps, stride // 2)
        ]
        return sum(terms[1:], terms[0])

    return down_columns(down_columns(planes).mT).mT


def sharpen(planes: Planes, amount: ArrayLike) -> Planes:
    """An unsharp mask: adds `amount` times what a blur of one pixel takes away."""
    return planes + amount * (planes - gaussian_blur(planes, 1.0, radius=3))


def normal_noise(key: jax.Array, shape: tuple[int, ...]) -> Array:
    """The distribution of `jax.random.normal`, which is several times slower on a CPU."""
    rows = int(np.prod(shape[:-1]))
    bits = noise.pixel_noise(noise.seeds_of(key, ()), *jnp.indices((rows, shape[-1]), sparse=True))
    uniform = ((bits >> 9).astype(jnp.float32) + 0.5) / 2**22 - 1
    return 2**0.5 * jax.lax.erf_inv(uniform).reshape(shape)


def grain(key: jax.Array, shape: tuple[int, ...]) -> Array:
    """The unevenness of paper: normal noise of variance 1, in clumps a few pixels wide."""
    return gaussian_blur(normal_noise(key, shape), 1.0, radius=2) / 0.287


def places_on_sheet(
    key: jax.Array,
    shape: tuple[int, ...],
    *,
    skew: ArrayLike = 0.0,
    warp: ArrayLike = 0.0,
    fineness: int = 1,
) -> tuple[Array, Array]:
    """The row and column of the sheet that each pixel of a scan shows.

    Args:
        key: Shifts the warp's waves.
        shape: Of the scan.
        skew: The sheet is turned anticlockwise about its middle by these degrees.
        warp: The most, in pixels, that long waves move a place along each axis.
        fineness: Gives this many places to a pixel, along each axis.
    """
    middle_row, middle_col = ((length - 1) / 2 for length in shape)
    y, x = (
        (jnp.arange(length * fineness, dtype=jnp.float32) + 0.5) / fineness - length / 2
        for length in shape
    )
    shifts = noise.pixel_noise(noise.seeds_of(key, ()), jnp.arange(4), jnp.zeros(4)) / 2.0**32
    waves = [
        warp / 2 * jnp.sin(2 * np.pi * (along / _WARP_WAVE + shift))
        for along, shift in zip((y, x, y, x), shifts, strict=True)
    ]
    cos, sin = jnp.cos(jnp.radians(skew)), jnp.sin(jnp.radians(skew))
    parts = jax.lax.optimization_barrier(
        (y * cos + waves[0], x * sin + waves[1], waves[2] - y * sin, x * cos + waves[3])
    )
    return (
        middle_row + parts[0][:, None] + parts[1][None],
        middle_col + parts[2][:, None] + parts[3][None],
    )


def look_up(planes: Planes, rows: Array, cols: Array) -> Array:
    """The planes at these places, bilinearly. Beyond the border they repeat its pixels."""
    height, width = planes.shape[-2:]
    (row, down), (col, right) = split_place(rows, height), split_place(cols, width)
    pixels = planes.reshape(*planes.shape[:-2], -1)
    a, b, c, d = (
        jnp.take(pixels, row * width + col + offset, axis=-1, mode="clip")
        for offset in (0, 1, width, width + 1)
    )
    down, right = (jnp.broadcast_to(weight, a.shape) for weight in (down, right))
    return (1 - down) * (a + right * (b - a)) + down * (c + right * (d - c))


def split_place(places: Array, size: int) -> tuple[Array, Array]:
    """The pixel at or before each place, and the weight of the one after it."""
    inside = jnp.clip(places, 0, size - 1)
    return inside.astype(jnp.int32), inside - jnp.floor(inside)
