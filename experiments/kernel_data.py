"""Random kernels, and the dot moments of their halftones."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from experiments.augmentation import turned, varied_photos
from experiments.runner import logs
from halftone_jax.features import dot_moments
from halftone_jax.forensics.recipe.kernels import weights_of
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone
from halftone_jax.models.kernel_network import GRID, ORIGIN, TAPS, as_grid

CHUNK = 64
_DOWN, _AHEAD = np.indices(GRID).reshape(2, -1)[:, -TAPS:] - [[0], [ORIGIN]]
TWELVE = (_DOWN <= 2) & (abs(_AHEAD) <= 2)
"""The taps of Jarvis's and Stucki's kernels."""

# Shares of the chunks.
_WIDE, _SERPENTINE, _CLAMPED, _NOT_A_KERNEL = 0.12, 0.3, 0.12, 0.02
_CROPPED = 0.12
_OTHER_METHODS = ("bayer_8", "clustered_8", "dbs_screen", "knuth", "mese_8", "random", "riemersma")
_WRONG_EACH = 4  # Halftones of a chunk that are also shown under each kind of wrong assumption.


class Examples(NamedTuple):
    """Band features under an assumed scan, whether that is right, and if so the kernel."""

    bands: np.ndarray
    is_right: np.ndarray
    taps: np.ndarray


def random_taps(random: np.random.Generator, *, wide: bool) -> np.ndarray:
    """A dense, a sparse or a mistyped textbook kernel. Unless `wide`, it stays within `TWELVE`."""
    allowed, kind = TWELVE | wide, random.random()
    if kind < 0.2:
        return _mistyped(random, wide)
    taps = random.gamma(np.exp(random.uniform(np.log(0.6), np.log(3))), size=TAPS) * allowed
    if kind < 0.45:
        taps *= np.hypot(_DOWN, _AHEAD) ** -random.uniform(0, 3)
    if kind < 0.35:
        taps[np.argsort(-taps * random.random(TAPS))[random.integers(2, 10) :]] = 0
    return taps / taps.sum() * (1 if random.random() < 0.8 else random.uniform(0.6, 1.05))


@jax.jit(static_argnums=(2, 3, 4))
def by_own_kernels(
    photos: jax.Array, grids: jax.Array, serpentine: bool, clamp: bool, levels: int = 2
) -> jax.Array:
    """Each photo diffused by its own grid of shares, whose current pixel is at the top centre."""

    def one(photo: jax.Array, grid: jax.Array) -> jax.Array:
        return halftone(photo, Kernel(grid, grid.shape[1] // 2, 1, serpentine, clamp=clamp), levels)

    return jax.vmap(one)(photos, grids)


def diffused(
    photos: np.ndarray, taps: np.ndarray, *, serpentine: bool, clamp: bool = False
) -> np.ndarray:
    """Bool halftones of uint8 photos, each by its own kernel."""
    grids = as_grid(taps.astype(np.float32))
    grids = grids if taps[:, ~TWELVE].any() else grids[:, :3, 1:-1]  # Half the work.
    return np.asarray(by_own_kernels(photos, grids, serpentine, clamp)) > 0


def make_examples(photos: np.ndarray, count: int, random: np.random.Generator) -> Examples:
    """About `count` halftones of varied photos, and a quarter more under wrong assumptions."""
    chunks = range(-(-count // CHUNK))
    parts = [
        part
        for _ in logs.progress(chunks, "kernels", unit="chunk", leave=False)
        for part in _chunk(varied_photos(photos, CHUNK, random), random)
    ]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _mistyped(random: np.random.Generator, wide: bool) -> np.ndarray:
    kernels = _textbook_kernels(wide)
    kernel = kernels[random.integers(len(kernels))]
    taps = _taps_of(kernel)
    used = np.flatnonzero(taps)
    one, other = random.choice(used, 2, replace=False)
    match random.integers(6):
        case 0:
            taps[[one, other]] = taps[[other, one]]
        case 1:
            taps[one] = max(taps[one] + random.choice([-2, -1, 1]) / kernel.divisor, 0)
        case 2:
            taps[used[random.integers(len(used) // 2 + 1, len(used)) :]] = 0
        case 3:
            taps = abs(taps + random.normal(0, 0.04, TAPS) * (taps > 0))
            taps *= _taps_of(kernel).sum() / taps.sum()
        case 4:
            taps *= random.uniform(0.7, 1)
    return taps / (taps.sum() if taps.sum() > 1.07 else 1)


def _taps_of(kernel: Kernel) -> np.ndarray:
    return weights_of(kernel).ravel()[-TAPS:]


@functools.cache
def _textbook_kernels(wide: bool) -> list[Kernel]:
    return [kernel for kernel in KERNELS.values() if _taps_of(kernel)[~TWELVE].any() == wide]


def _chunk(photos: np.ndarray, random: np.random.Generator) -> list[Examples]:
    wide, serpentine, clamp, other = (
        random.random(4) < [_WIDE, _SERPENTINE, _CLAMPED, _NOT_A_KERNEL]
    ).tolist()
    taps = np.array([random_taps(random, wide=wide) for _ in photos], np.float32)
    if other:
        dots = np.asarray(halftone(photos, str(random.choice(_OTHER_METHODS)))) > 0
    else:
        dots = diffused(photos, taps, serpentine=serpentine, clamp=clamp and not wide)

    # The first few come again: mirrored, upside down, on their side, and with the other scan.
    turns = [random.choice(choices) for choices in [(4,), (2, 6), (1, 3, 5, 7)] * _WRONG_EACH]
    dots = np.stack([*dots, *map(turned, dots, turns)])
    sides = random.integers(48, dot_moments.SIDE, (len(dots), 2))
    sides[random.random(len(dots)) > _CROPPED] = dot_moments.SIDE
    sums = np.asarray(dot_moments.band_sums(dots, sides))

    def examples(rows: slice, serpentine: bool, is_right: bool) -> Examples:
        bands = dot_moments.band_features(sums[rows], serpentine=serpentine).astype(np.float16)
        return Examples(bands, np.full(len(bands), is_right), taps[: len(bands)])

    return [
        examples(slice(CHUNK), serpentine, not other),
        examples(slice(CHUNK, None), serpentine, False),
        examples(slice(CHUNK - _WRONG_EACH, CHUNK + _WRONG_EACH // 2), not serpentine, False),
    ]
