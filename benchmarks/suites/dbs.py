"""Direct binary search beside a Numba loop, both run until nothing changes."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jax
import numba
import numpy as np
from scipy import ndimage

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare

EYE = np.exp(-0.5 * np.arange(-3, 4) ** 2)
EYE /= EYE.sum()


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    return (against_numba(shape) for shape in [(1201, 1801), (32, 256, 256)])


def against_numba(shape: tuple[int, ...]) -> Comparison:
    gray = picture(*shape)
    images = gray.reshape(-1, *shape[-2:])

    keys = jax.random.split(jax.random.key(0), shape[:-2])

    def ours() -> np.ndarray:
        return np.asarray(hj.halftone(gray, "dbs", key=keys))

    def theirs() -> np.ndarray:
        return np.reshape([numba_dbs(image, seed) for seed, image in enumerate(images)], shape)

    timed = compare(f"dbs, {label(shape)}", ours, {"Numba": theirs}, rounds=1)
    excess = visual_error(gray, ours()) / visual_error(gray, theirs()) - 1
    return dataclasses.replace(timed, work=f"{timed.work} (our error {excess:+.1%})")


def numba_dbs(gray: np.ndarray, seed: int) -> np.ndarray:
    """Raster sweeps from white noise on one 8-bit image."""
    unit = gray.astype(np.float32) / 255
    white = np.random.default_rng(seed).random(gray.shape, np.float32) < unit
    taps = np.convolve(EYE, EYE).astype(np.float32)
    c_pe = np.pad(white - unit, len(taps) // 2)
    for axis in (0, 1):
        c_pe = ndimage.correlate1d(c_pe, taps, axis, mode="constant")
    _search(white, c_pe, np.outer(taps, taps))
    return white.astype(np.uint8) * 255


@numba.njit
def _search(white: np.ndarray, c_pe: np.ndarray, c_pp: np.ndarray) -> None:
    height, width = white.shape
    r = len(c_pp) // 2
    changed = True
    while changed:
        changed = False
        for row in range(height):
            for col in range(width):
                own, here = white[row, col], c_pe[row + r, col + r]
                sign = np.float32(-1 if own else 1)
                best, to_row, to_col = c_pp[r, r] / 2 + sign * here, row, col
                for y in range(max(row - 1, 0), min(row + 2, height)):
                    for x in range(max(col - 1, 0), min(col + 2, width)):
                        if white[y, x] != own:
                            change = c_pp[r, r] - c_pp[y - row + r, x - col + r]
                            change += sign * (here - c_pe[y + r, x + r])
                            if change < best:
                                best, to_row, to_col = change, y, x
                if best < -1e-7:
                    changed = True
                    _flip(white, c_pe, c_pp, row, col)
                    if (to_row, to_col) != (row, col):
                        _flip(white, c_pe, c_pp, to_row, to_col)


@numba.njit
def _flip(white: np.ndarray, c_pe: np.ndarray, c_pp: np.ndarray, row: int, col: int) -> None:
    sign = np.float32(-1 if white[row, col] else 1)
    white[row, col] = not white[row, col]
    for y in range(len(c_pp)):
        for x in range(len(c_pp)):
            c_pe[row + y, col + x] += sign * c_pp[y, x]


def visual_error(gray: np.ndarray, dots: np.ndarray) -> float:
    """The sum that both searches minimise, over 8-bit images."""
    error = (dots.astype(float) - gray) / 255
    blurred = np.pad(error, [(0, 0)] * (gray.ndim - 2) + [(len(EYE) // 2,) * 2] * 2)
    for axis in (-2, -1):
        blurred = ndimage.correlate1d(blurred, EYE, axis, mode="constant")
    return float(np.sum(blurred**2))
