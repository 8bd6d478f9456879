"""Spreads NumPy's work over the CPU's cores. It needs no JAX."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`map` on a thread for each core. The threads are its own, so calls may nest."""
    if min(COUNT, len(items)) < 2:
        return [*map(function, items)]
    with ThreadPoolExecutor(COUNT) as pool:
        return [*pool.map(function, items)]
