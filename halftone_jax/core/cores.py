"""Runs a plain call where it is fastest: on all cores, or on an accelerator in parts that fit."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from halftone_jax.core import backend, meshes, strips

COUNT = strips.CORES
_ALIGNMENT = 64
_FRESH_BYTES = 1 << 25  # From this size, malloc always asks the system for new pages.
_POOL = ThreadPoolExecutor(COUNT)
_FEEDERS = ThreadPoolExecutor(2)  # They keep an accelerator busy. More would fill its memory.


def each[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` on a thread for each core. The function must not call this in turn."""
    # JAX keeps these by thread.
    x64, device, assumed = jax.enable_x64.value, jax.default_device.value, backend.assuming.value

    def call(item: Any) -> T:
        with jax.enable_x64(x64), jax.default_device(device), backend.assuming(assumed):
            return jax.block_until_ready(function(item))

    return list((_POOL if backend.policy().is_cpu else _FEEDERS).map(call, items))


def over_batch(
    function: Partial,
    batch: tuple[int, ...],
    *arrays: Any,
    work: int,
    item_bytes: int = 1,
    at_once: int | None = None,
) -> Any:
    """`function(*arrays)`, in parts that cores or devices share and that fit in memory.

    It is done with NumPy arrays when it returns. JAX would go on reading them in the background,
    while the caller fills them again.

    Args:
        function: Compiled. It treats each item of the batch on its own.
        batch: The leading axes that the arrays and the results share.
        arrays: Any but the first may be None.
        work: For an element of the first array, in pixels of Floyd-Steinberg; 0 if it takes no
            longer than a copy.
        item_bytes: For a function whose memory grows with the batch, what an item adds.
        at_once: For a serial algorithm, how many pixels of an item it decides in one step.
    """
    on_devices = [array for array in arrays if isinstance(array, jax.Array)]
    if sharding := next(filter(None, (meshes.sharding_of(a, batch) for a in on_devices)), None):
        result = meshes.on_each_device(sharding, function, *arrays)
    else:
        count, policy = math.prod(batch), backend.policy()
        if isinstance(arrays[0], np.ndarray):
            item_bytes = max(item_bytes, policy.pixel_bytes * arrays[0].size // max(count, 1))
        step = _useful_step(function, arrays[0], count, work, item_bytes, at_once)
        with backend.placed(step, function, arrays):
            result = _in_parts(function, batch, arrays, work, item_bytes)
    if any(isinstance(array, np.ndarray) for array in arrays):
        first = jax.tree.leaves(result)[0]  # One computation makes them all.
        if not isinstance(first, jax.core.Tracer):
            first.block_until_ready()
    return result


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def _useful_step(
    function: Partial, first: Any, count: int, work: int, item_bytes: int, at_once: int | None
) -> int:
    """The pixels in each step of an accelerator; 0 if the work is too small or too large for it."""
    policy = backend.policy()
    if policy.is_cpu:
        return 0
    weights = sum(np.size(leaf) for leaf in jax.tree.leaves(function))
    if isinstance(first, np.ndarray) and first.size * work + weights < policy.least_work:
        return 0
    return min(count, policy.call_bytes // item_bytes) * (at_once or policy.least_step)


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
    items = jax.tree.map(lambda a: _on_host(a).reshape(count, *a.shape[len(batch) :]), arrays)
    starts, length = backend.equal_parts(count, parts)

    def of_part(start: int) -> Any:
        part = jax.tree.map(lambda array: array[start : start + length], items)
        return jax.device_get(function(*part))

    def joined(*parts: np.ndarray) -> jax.Array:
        """The cores share the copying too, into an array that a CPU device takes as it is."""
        whole = _aligned_empty((count, *parts[0].shape[1:]), parts[0].dtype)
        run(lambda k: np.copyto(whole[starts[k] : starts[k] + length], parts[k]), range(len(parts)))
        return jax.device_put(whole.reshape(*batch, *whole.shape[1:]), may_alias=True)

    run: Any = each if threads > 1 else lambda function, items: [*map(function, items)]
    with jax.core.eval_context():  # Constants, as on the other threads, even under a caller's jit.
        results = run(of_part, starts)
        with backend.placed(0, function, arrays):  # The whole may not fit on an accelerator.
            return jax.tree.map(joined, *results)


def _on_host(array: Any) -> Any:
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return array if is_key else np.asarray(array)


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
