"""The same calls with JAX's accelerator and without it, from NumPy array to NumPy array.

Each side has a process of its own, and shows its first call and the best of three more. The last
column gives the largest difference between their results, as a share of the largest value.
"""

import functools
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import halftone_jax as hj
from benchmarks import sizes
from benchmarks.pictures import label, picture
from benchmarks.timing import duration, seconds_of
from halftone_jax.core import backend

HEADER = "| Work | With it | CPU alone | Gain | Difference |\n|---|---|---|---|---|"
_PAGE, _PHOTO, _BATCH = (2851, 3487), (901, 1103), (1024, 256, 256)


def _halftoning(method: str) -> sizes.Job:
    return lambda gray, dots: functools.partial(hj.halftone, gray, method)


JOBS = sizes.JOBS | {
    f"halftone {name}": _halftoning(name)
    for name in ("floyd_steinberg", "jarvis_serpentine", "ostromoukhov", "knuth", "bayer_8")
}
CASES: list[tuple[str, tuple[int, ...]]] = [
    ("halftone floyd_steinberg", _PAGE),
    ("halftone floyd_steinberg", _BATCH),
    ("halftone jarvis_serpentine", _BATCH),
    ("halftone ostromoukhov", (20_000, 32, 32)),
    ("halftone bayer_8", _BATCH),
    ("halftone knuth", _PAGE),
    ("halftone knuth", _BATCH),
    ("halftone dbs", _PHOTO),
    ("halftone dbs", (64, 256, 256)),
    ("halftone jarvis, palette", _PHOTO),
    ("pixel_pairs, bool", _PAGE),
    ("pixel_pairs, bool", _BATCH),
    ("pixel_pairs, uint8 grays", _PAGE),
    ("srkda.fit", _PHOTO),
    ("srkda.predict", _PAGE),
    ("sha, every patch", _PAGE),
    ("select_patches", _PAGE),
    ("CNN, every patch", _PAGE),
    ("identify", _PHOTO),
    ("restore", (256, 256)),
    ("restore", _PAGE),
    ("restore, a print", _PAGE),
    ("restore, a palette", _PHOTO),
    ("quality", _PAGE),
]


def rows(words: list[str]) -> Iterator[str]:
    """Those whose names hold one of these words, or else all."""
    pool = functools.partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    with pool() as both, pool(initializer=_hide_accelerator) as alone:
        for name, shape in CASES:
            if not words or any(word in name for word in words):
                sides = [side.submit(_timed, name, shape).result() for side in (both, alone)]
                (_, ours, found), (_, theirs, expected) = sides
                times = " | ".join(", ".join(map(duration, side[:2])) for side in sides)
                gap = max(map(_difference, found, expected, strict=True), default=0)
                yield f"| `{name}`, {label(shape)} | {times} | {theirs / ours:.1f}x | {gap:.1g} |"


def _hide_accelerator() -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax.config.update("jax_platforms", "cpu")


def _timed(name: str, shape: tuple[int, ...]) -> tuple[float, float, list[np.ndarray]]:
    call = JOBS[name](picture(*shape), _dots(shape))
    latest: list[Any] = []

    def run() -> None:
        latest[:] = jax.tree.leaves(jax.device_get(call()))

    first, *later = (seconds_of(run) for _ in range(4))
    numbers = (np.asarray(getattr(leaf, "confidence", leaf)) for leaf in latest)
    return first, min(later), [array for array in numbers if array.dtype.kind in "buif"]


@functools.cache
def _dots(shape: tuple[int, ...]) -> np.ndarray:
    with backend.on_cpu():
        return np.asarray(hj.halftone(picture(*shape), "stucki")) > 0


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if np.array_equal(found, expected, equal_nan=True):
        return 0
    found, expected = found.astype(np.float32), expected.astype(np.float32)
    return float(np.nanmax(abs(found - expected)) / np.nanmax(abs(expected)))
