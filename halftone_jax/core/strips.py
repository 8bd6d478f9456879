"""Runs NumPy code on a page in strips, which stay in the cache and share the cores. No JAX."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_STRIPS_A_THREAD = 3


def in_strips(
    function: Callable[..., Sequence[Any]], maps: Sequence[Any], height: int, *, reach: int = 0
) -> Sequence[Any]:
    """`function(*maps)`. JAX's arrays are passed whole.

    Args:
        function: Takes and gives maps [n, rows, ...] of the same page, each at any resolution.
        maps: Its inputs. `height` and `reach` count the rows of the last.
        height: Of a strip.
        reach: How far up and down a result depends on the inputs.
    """
    total = maps[-1].shape[1]
    if total <= height or not isinstance(maps[-1], np.ndarray):
        return function(*maps)

    def strip(top: int) -> list[np.ndarray]:
        first, end = max(top - reach, 0), min(top + height + reach, total)
        parts = function(*(_rows(one, first, end, total) for one in maps))
        return [_rows(part, top - first, top - first + height, end - first) for part in parts]

    def store(top: int, parts: list[np.ndarray]) -> None:
        for result, part in zip(results, parts, strict=True):
            _rows(result, top, top + height, total)[...] = part

    parts, tops = strip(0), range(height, total, height)
    results = [
        np.empty((len(part), part.shape[1] * total // height, *part.shape[2:]), part.dtype)
        for part in parts
    ]
    store(0, parts)
    with ThreadPoolExecutor(threads := min(CORES, len(tops) // _STRIPS_A_THREAD) or 1) as pool:
        list((pool.map if threads > 1 else map)(lambda top: store(top, strip(top)), tops))
    return results


def _rows(maps: np.ndarray, top: int, bottom: int, total: int) -> np.ndarray:
    return maps[:, top * maps.shape[1] // total : bottom * maps.shape[1] // total]
