"""Dithers to palettes as real programs do, with their shortcuts.

Pillow, ImageMagick and GIMP clamp a pixel before they look its colour up, in a coarse table.
ffmpeg diffuses in an 8-bit buffer, and adds a faint Bayer pattern to all channels alike.
pngquant weighs the channels, and passes on less of the error near edges. Here each picture draws
its own mixture of these.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from halftone_jax.core.xla import as_one_kernel
from halftone_jax.data import diffusions, random_methods
from halftone_jax.methods import riemersma
from halftone_jax.methods.catalog import KERNELS, METHODS
from halftone_jax.methods.diffusion.tap_grid import GRID, ORIGIN, weights_of
from halftone_jax.methods.ordered import Screen

type Random = np.random.Generator
UNDITHERED, ANY_SCREEN, OTHER_KERNEL = "undithered", "a screen", "another kernel"
"""What `dithered` takes besides the names of kernels, `riemersma` and `random`."""

_SCREENS = {n: s.tile for n, s in METHODS.items() if type(s) is Screen and s.tile.size > 1}
_BAYERS = [tile for name, tile in _SCREENS.items() if name.startswith("bayer_")]
_KNOWN = np.stack([weights_of(kernel) for kernel in KERNELS.values()])


def dithered(
    random: Random, pictures: np.ndarray, palettes: Sequence[np.ndarray], methods: Sequence[str]
) -> np.ndarray:
    """Square uint8 pictures [n, 3, side, side], each in its own palette and by its own method."""
    slots = 32 if max(map(len, palettes)) <= 32 else 256  # Each number compiles anew.
    colours = np.stack([np.resize(palette, (slots, 3)) for palette in palettes]).astype(np.uint8)
    jobs = [_job(random, *each) for each in zip(pictures, palettes, methods, strict=True)]
    lanes = jax.tree.map(lambda *parts: np.array(parts, np.float32), *jobs)
    codes = np.moveaxis(np.asarray(_diffuse(lanes, colours.astype(np.float32))), -1, 0).copy()
    for plane in (codes[index] for index, name in enumerate(methods) if name == "riemersma"):
        plane.ravel()[_curve(len(plane))] = plane.flatten()
    return np.stack([palette.T[:, plane] for palette, plane in zip(colours, codes, strict=True)])


class _Job(NamedTuple):
    """One picture, and how its program treats it.

    Attributes:
        pixels: [side, side, 4]: red, green, blue, and the share of the error that is passed on.
        grid: The kernel.
        serpentine: Whether odd rows run backwards.
        in_bytes: Whether errors are added up in an 8-bit buffer.
        slack: How far beyond black and white a value may go.
        most_error: Where an error is cut off, against bleeding.
        cell: The step of the table in which colours are looked up.
        weights: Of the channels, in the distance to a colour.
    """

    pixels: Any
    grid: Any
    serpentine: Any
    in_bytes: Any
    slack: Any
    most_error: Any
    cell: Any
    weights: Any


def _job(random: Random, rgb: np.ndarray, palette: np.ndarray, method: str) -> _Job:
    pixels = np.ones((*rgb.shape[1:], 4), np.float32)
    pixels[..., :3], grid = rgb.transpose(1, 2, 0), np.zeros(GRID)
    serpentine = method.endswith("_serpentine") or (
        method == OTHER_KERNEL and random.random() < 0.3
    )
    if method in (ANY_SCREEN, "random"):
        pixels[..., :3] += _offsets(random, len(pixels), palette, method)
    elif method == "riemersma":  # Along the curve, it is a kernel of one row.
        pixels = pixels.reshape(-1, 4)[_curve(len(pixels))].reshape(pixels.shape)
        fading = random.uniform(0.45, 0.85) ** np.arange(ORIGIN)
        total = random.choice([1, random.uniform(0.4, 1)], p=[0.7, 0.3])
        grid[0, ORIGIN + 1 :] = total * fading / fading.sum()
    elif method != UNDITHERED:
        known = method != OTHER_KERNEL
        grid = (
            weights_of(KERNELS[method])
            if known
            else random_methods.other_kernel(random, _KNOWN, 0.1)
        )
        if random.random() < (0.4 if method == "floyd_steinberg_serpentine" else 0.05):
            slopes = np.hypot(*np.gradient(pixels[..., 1]))
            pixels[..., 3] = 0.94 - 0.5 * np.tanh(slopes / random.uniform(3, 20))
        elif random.random() < 0.1:
            pixels[..., 3] = random.uniform(0.7, 1)
    in_bytes = not serpentine and random.random() < 0.4
    return _Job(
        pixels,
        grid[..., None],
        serpentine,
        in_bytes,
        slack=random.choice([0, 30, 128], p=[0.7, 0.15, 0.15]),
        most_error=random.uniform(24, 96) if random.random() < 0.15 and len(palette) > 8 else 255,
        cell=1 if in_bytes else random.choice([1, 4, 8, 16], p=[0.4, 0.45, 0.1, 0.05]),
        weights=np.ones(3) if random.random() < 0.7 else random.uniform([0.3, 1, 0.1], 1),
    )


def _offsets(random: Random, side: int, palette: np.ndarray, method: str) -> np.ndarray:
    """What an ordered or a random dither adds to the pixels."""
    if method == "random":
        pattern = random.random((side, side, random.choice([1, 3])))
    else:
        tiles = _BAYERS if random.random() < 0.65 else [*_SCREENS.values()]
        is_new = random.random() < 0.1
        tile = random_methods.screen(random) if is_new else tiles[random.integers(len(tiles))]
        pattern = np.pad(tile, (0, side), "wrap")[:side, :side, None]
    gaps = np.linalg.norm(palette[:, None] / 1 - palette, axis=-1)
    step = np.median(np.where(gaps > 0, gaps, 255).min(1))
    is_faint = method == ANY_SCREEN and random.random() < 0.5
    spread = random.choice([8, 16, 16, 16, 32, 64]) if is_faint else step * random.uniform(0.5, 1.2)
    return spread * (pattern - 0.5)


@functools.cache
def _curve(side: int) -> np.ndarray:
    """The flat pixels of a square in the order of a Hilbert curve."""
    rows, cols = np.indices((side, side)).reshape(2, -1)
    return np.lexsort(riemersma.hilbert(rows, cols, side.bit_length(), np.zeros(1, int))[0])


@jax.jit
def _diffuse(jobs: _Job, colours: jax.Array) -> jax.Array:
    lanes = jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), jobs)
    return as_one_kernel(_scan)(lanes, colours.T)


def _scan(job: _Job, colours: jax.Array) -> jax.Array:
    """The index of each pixel's colour, among `colours` [3, slots, n]. The pictures come last."""
    slots = jnp.arange(colours.shape[1])[:, None]

    def nearest(value: jax.Array) -> tuple[jax.Array, jax.Array]:
        rgb = value[:3].clip(-job.slack[None], 255 + job.slack[None])
        looked_up = (jnp.floor(rgb / job.cell[None]) + 0.5) * job.cell[None] - 0.5
        distances = sum(
            job.weights[c, None] * (colours[c] - looked_up[c, None]) ** 2 for c in range(3)
        )
        index = (jnp.int32(distances) << 8 | slots).min(0) & 255  # Faster than argmin.
        error = rgb - jnp.take_along_axis(colours, index[None, None], 1)[:, 0]
        error = value[3:] * error.clip(-job.most_error[None], job.most_error[None])
        return index.astype(jnp.uint8), jnp.pad(error, ((0, 1), (0, 0)))

    rounding = diffusions.Rounding(1, job.in_bytes > 0, job.in_bytes > 0)
    return diffusions.scan_rows(job.pixels, job.grid, rounding, job.serpentine > 0, nearest)
