"""Spreads batches over every device of every host.

The mesh has one axis. Every host holds the same NumPy inputs, hands its own devices their part,
and gets whole results back, so a program reads the same on one device and on many hosts.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

AXIS = "batch"
_LARGE = 2**20


def mesh() -> Mesh:
    """All devices in a row."""
    return Mesh(np.array(jax.devices()), (AXIS,), axis_types=(AxisType.Auto,))


def split(batch: PyTree, *, axis: int = 0) -> PyTree:
    """Gives each device an equal part of every array along `axis`."""
    return jax.tree.map(lambda array: _place(array, PartitionSpec(*[None] * axis, AXIS)), batch)


def replicate(tree: PyTree) -> PyTree:
    """Gives each device a copy of every array."""
    return jax.tree.map(lambda array: _place(array, PartitionSpec()), tree)


def split_large(state: PyTree) -> PyTree:
    """Splits large weights along their first axis and copies the small ones.

    Each device then updates its own part of a large matrix, and its gradient is never exchanged.
    """

    def place(array: Any) -> jax.Array:
        large = array.size >= _LARGE and len(array) % jax.device_count() == 0
        return _place(array, PartitionSpec(AXIS) if large else PartitionSpec())

    return jax.tree.map(place, state)


def split_columns(matrix: jax.Array) -> jax.Array:
    """Under a mesh, splits [batch, features] as `split_large` splits the weights it will meet."""
    if not _in_mesh() or matrix.shape[1] % jax.device_count():
        return matrix
    by_rows = jax.lax.with_sharding_constraint(matrix, PartitionSpec(AXIS))
    return jax.lax.with_sharding_constraint(by_rows, PartitionSpec(None, AXIS))


def gather(tree: PyTree) -> PyTree:
    """Whole NumPy copies of sharded arrays, on every host. Random keys stay keys."""

    def fetch(array: jax.Array) -> Any:
        if _is_key(array):
            return _as_keys(fetch(jax.random.key_data(array)), like=array)
        if array.is_fully_addressable:
            return np.array(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(fetch, tree)


def per_device(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Has each device of the current mesh run `function(its part of a batch, *shared)`.

    This is for functions that loop over the batch, which the compiler cannot split by itself.
    """

    def run(batch: PyTree, *shared: PyTree) -> PyTree:
        if not _in_mesh():
            return function(batch, *shared)
        specs = PartitionSpec(AXIS), *[PartitionSpec()] * len(shared)
        mapped = jax.shard_map(function, in_specs=specs, out_specs=specs[0], check_vma=False)
        return mapped(batch, *shared)

    return run


def batched(function: Callable[..., PyTree], *, size: int) -> Callable[..., PyTree]:
    """Compiles `function(batch, *shared)` once, to run on any number of items on all devices.

    Args:
        function: Maps arrays to arrays along their first axis, each item on its own.
        size: How many items a device takes at a time.

    Returns:
        A function of the same arguments, which returns NumPy arrays.
    """
    compiled = jax.jit(per_device(function))

    def run(items: PyTree, *shared: PyTree) -> PyTree:
        count = len(jax.tree.leaves(items)[0])
        step = size * jax.device_count()
        shared, results = replicate(shared), []
        for start in range(0, count, step):
            rows = np.minimum(np.arange(start, start + step), count - 1)  # Repeats fill the last.
            batch = split(jax.tree.map(lambda array, rows=rows: array[rows], items))
            with jax.set_mesh(mesh()):
                result = compiled(batch, *shared)
            results.append(gather(result))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

    return run


def _in_mesh() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().auto_axes


def _place(array: Any, spec: PartitionSpec) -> jax.Array:
    if _is_key(array):
        return _as_keys(_place(jax.random.key_data(array), spec), like=array)
    host = np.array(array)  # A copy, since a CPU device may keep the very memory.
    return jax.make_array_from_callback(host.shape, NamedSharding(mesh(), spec), host.__getitem__)


def _is_key(array: Any) -> bool:
    return isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _as_keys(bits: Any, *, like: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(like))
