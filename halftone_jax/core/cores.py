"""Spreads a plain call over the CPU's cores, where XLA would run its loops on one."""

import functools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

T = TypeVar("T")

COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_POOL = ThreadPoolExecutor(COUNT)


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` on a thread for each core. The function must not call this in turn."""
    x64 = jax.enable_x64.value  # JAX keeps it by thread.

    def call(item: Any) -> T:
        with jax.enable_x64(x64):
            return jax.block_until_ready(function(item))

    return list(_POOL.map(call, items))


def over_batch(
    function: Callable[..., T], batch: tuple[int, ...], *arrays: Any, least: int, most: int = 0
) -> T:
    """`function(*arrays)`, in parts that the cores share, if that is possible and worth it.

    Args:
        function: Compiled. It treats each item of the batch on its own, and holds no tracer.
        batch: The leading axes that the arrays and the results share.
        arrays: Any but the first may be None.
        least: The fewest elements of the first array that are worth a thread.
        most: If not 0, the most items in a part, for a function whose memory grows with them.
    """
    count = math.prod(batch)
    parts = min(COUNT, count, arrays[0].size // least)
    is_traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
    parts = max(parts, math.ceil(count / most) if most else 1)
    if parts < 2 or is_traced or jax.default_backend() != "cpu" or jax.device_count() > 1:
        return function(*arrays)
    items = jax.tree.map(lambda a: np.asarray(a).reshape(count, *a.shape[len(batch) :]), arrays)
    length = math.ceil(count / parts)
    # The last part is moved back to fit, so that all share one compilation.
    starts = tuple(min(start, count - length) for start in range(0, count, length))
    results = each(lambda at: function(*jax.tree.map(lambda a: a[at : at + length], items)), starts)
    return _joined(results, batch)


@functools.partial(jax.jit, static_argnums=1)
def _joined(results: list[Any], batch: tuple[int, ...]) -> Any:
    def join(*parts: jax.Array) -> jax.Array:
        repeated = sum(map(len, parts)) - math.prod(batch)
        whole = jnp.concatenate([*parts[:-1], lax.slice_in_dim(parts[-1], repeated, None)])
        return whole.reshape(*batch, *whole.shape[1:])

    return jax.tree.map(join, *results)
