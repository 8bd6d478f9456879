"""Dot diffusion beside a Numba loop."""

from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for name in ("knuth", "mese_16"):
        yield from (against_numba(name, shape) for shape in [(2047, 3001), (128, 256, 256)])


def against_numba(name: str, shape: tuple[int, ...]) -> Comparison:
    gray, spec = picture(*shape), hj.METHODS[name]
    assert isinstance(spec, hj.DotDiffusion)
    tables = np.array(spec.classes), np.array(spec.weights)
    images = gray.reshape(-1, *shape[-2:])
    return compare(
        f"{name}, {label(shape)}",
        lambda: np.asarray(hj.halftone(gray, name)),
        {"Numba": lambda: [numba_dot_diffusion(image, *tables) for image in images]},
        rounds=2,
    )


@numba.njit
def numba_dot_diffusion(gray: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Knuth's algorithm on one 8-bit image, with the receivers found once per class."""
    height, width = gray.shape
    down, across = classes.shape
    values = gray.astype(np.float32)
    dots = np.empty_like(gray)
    shares = np.empty((3, 3), np.float32)
    for place in np.argsort(classes.ravel()):
        top, left = divmod(place, across)
        for dy, dx in np.ndindex(3, 3):
            higher = classes[(top + dy - 1) % down, (left + dx - 1) % across] > classes[top, left]
            shares[dy, dx] = weights[dy, dx] * higher
        for row in range(top, height, down):
            for col in range(left, width, across):
                dots[row, col] = 255 if values[row, col] > 127.5 else 0
                error = values[row, col] - dots[row, col]
                total = 0.0
                for y in range(max(row - 1, 0), min(row + 2, height)):
                    for x in range(max(col - 1, 0), min(col + 2, width)):
                        total += shares[y - row + 1, x - col + 1]
                if total:
                    for y in range(max(row - 1, 0), min(row + 2, height)):
                        for x in range(max(col - 1, 0), min(col + 2, width)):
                            values[y, x] += error / total * shares[y - row + 1, x - col + 1]
    return dots
