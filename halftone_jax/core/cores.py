"""Spreads a plain call over the CPU's cores, where XLA would run its loops on one."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.tree_util import Partial

from halftone_jax.core import backend, meshes

T = TypeVar("T")

COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_ALIGNMENT = 64
_FRESH_BYTES = 1 << 25  # From this size, malloc always asks the system for new pages.
_POOL = ThreadPoolExecutor(COUNT)


def each(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` on a thread for each core. The function must not call this in turn."""
    # JAX keeps these by thread.
    x64, device, assumed = jax.enable_x64.value, jax.default_device.value, backend.assuming.value

    def call(item: Any) -> T:
        with jax.enable_x64(x64), jax.default_device(device), backend.assuming(assumed):
            return jax.block_until_ready(function(item))

    return list(_POOL.map(call, items))


def over_batch(
    function: Partial, batch: tuple[int, ...], *arrays: Any, work: int, item_bytes: int = 1
) -> Any:
    """`function(*arrays)`, in parts that cores or devices share and that fit in memory.

    It is done with NumPy arrays when it returns. JAX would go on reading them in the background,
    while the caller fills them again.

    Args:
        function: Compiled. It treats each item of the batch on its own.
        batch: The leading axes that the arrays and the results share.
        arrays: Any but the first may be None.
        work: For an element of the first array, in pixels of Floyd-Steinberg.
        item_bytes: For a function whose memory grows with the batch, what an item adds.
    """
    on_devices = [array for array in arrays if isinstance(array, jax.Array)]
    if sharding := next(filter(None, (meshes.sharding_of(a, batch) for a in on_devices)), None):
        result = meshes.on_each_device(sharding, function, *arrays)
    else:
        result = _in_parts(function, batch, arrays, work, item_bytes)
    if any(isinstance(array, np.ndarray) for array in arrays):
        first = jax.tree.leaves(result)[0]  # One computation makes them all.
        if not isinstance(first, jax.core.Tracer):
            first.block_until_ready()
    return result


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def _in_parts(
    function: Partial, batch: tuple[int, ...], arrays: tuple[Any, ...], work: int, item_bytes: int
) -> Any:
    count, policy = math.prod(batch), backend.policy()
    if count == 1:
        return function(*map(_aligned, arrays))
    threads = COUNT if policy.is_cpu and jax.device_count() == 1 else 1
    parts = min(threads, count, arrays[0].size * work // policy.thread_work)
    parts = max(parts, math.ceil(count * item_bytes / policy.call_bytes))
    if parts < 2 or is_traced(function, arrays):
        return function(*arrays)
    items = jax.tree.map(lambda a: np.asarray(a).reshape(count, *a.shape[len(batch) :]), arrays)
    starts, length = backend.equal_parts(count, parts)

    def of_part(start: int) -> Any:
        return function(*jax.tree.map(lambda array: array[start : start + length], items))

    def joined(*parts: jax.Array) -> jax.Array:
        """The cores share the copying too, into an array that a CPU device takes as it is."""
        whole = _aligned_empty((count, *parts[0].shape[1:]), parts[0].dtype)
        run(lambda k: np.copyto(whole[starts[k] : starts[k] + length], parts[k]), range(len(parts)))
        return jax.device_put(whole.reshape(*batch, *whole.shape[1:]), may_alias=True)

    run: Any = each if threads > 1 else lambda function, items: [*map(function, items)]
    with jax.core.eval_context():  # Constants, as on the other threads, even under a caller's jit.
        return jax.tree.map(joined, *run(of_part, starts))


def _aligned(array: Any) -> Any:
    """A large array, where JAX can use it in place. Its own copy would lack NumPy's huge pages."""
    if not isinstance(array, np.ndarray) or array.nbytes < _FRESH_BYTES:
        return array
    copy = _aligned_empty(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))
    copy[...] = array
    return copy


def _aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)
