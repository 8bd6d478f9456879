"""Spreads a plain call over the CPU's cores, where XLA would run its loops on one."""

import functools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from halftone_jax.core import backend

T = TypeVar("T")

COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_POOL = ThreadPoolExecutor(COUNT)


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` on a thread for each core. The function must not call this in turn."""
    x64, assumed = jax.enable_x64.value, backend.assuming.value  # JAX keeps them by thread.

    def call(item: Any) -> T:
        with jax.enable_x64(x64), backend.assuming(assumed):
            return jax.block_until_ready(function(item))

    return list(_POOL.map(call, items))


def over_batch(
    function: Callable[..., T], batch: tuple[int, ...], *arrays: Any, work: int, item_bytes: int = 1
) -> T:
    """`function(*arrays)`, in parts that the cores share and that fit in memory.

    Args:
        function: Compiled. It treats each item of the batch on its own, and holds no tracer.
        batch: The leading axes that the arrays and the results share.
        arrays: Any but the first may be None.
        work: For an element of the first array, in pixels of Floyd-Steinberg.
        item_bytes: For a function whose memory grows with the batch, what an item adds.
    """
    count, policy = math.prod(batch), backend.policy()
    threads = COUNT if policy.is_cpu and jax.device_count() == 1 else 1
    parts = min(threads, count, arrays[0].size * work // policy.thread_work)
    parts = max(parts, math.ceil(count * item_bytes / policy.call_bytes))
    if parts < 2 or any(isinstance(array, jax.core.Tracer) for array in arrays):
        return function(*arrays)
    items = jax.tree.map(lambda a: np.asarray(a).reshape(count, *a.shape[len(batch) :]), arrays)
    starts, length = backend.equal_parts(count, parts)

    def of_part(start: int) -> T:
        return function(*jax.tree.map(lambda array: array[start : start + length], items))

    return _joined(each(of_part, starts) if threads > 1 else [*map(of_part, starts)], batch)


@functools.partial(jax.jit, static_argnums=1)
def _joined(results: list[Any], batch: tuple[int, ...]) -> Any:
    whole = jax.tree.map(lambda *parts: backend.joined(parts, math.prod(batch)), *results)
    return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), whole)
