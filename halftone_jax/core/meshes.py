"""Runs a function of single images on a batch that is spread over a mesh of devices.

Left to itself, XLA would split the loops inside such a function, and exchange data at each step.
"""

from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.tree_util import Partial


def sharding_of(array: Any, batch: tuple[int, ...]) -> NamedSharding | None:
    """How to share out the batch of an array that lies on a mesh, so that images stay whole."""
    is_traced = isinstance(array, jax.core.Tracer)
    placed = jax.typeof(array).sharding if is_traced else array.sharding
    if not isinstance(placed, NamedSharding) or placed.mesh.empty or placed.mesh.manual_axes:
        return None
    mesh, spec = placed.mesh, tuple(placed.spec)[: len(batch)]
    if is_traced and not mesh.explicit_axes and batch and batch[0] % mesh.size == 0:
        spec = (mesh.axis_names,)  # The compiler has yet to choose.
    return NamedSharding(mesh, PartitionSpec(*spec))


@jax.jit(static_argnums=0)
def on_each_device(sharding: NamedSharding, function: Partial, *arrays: Any) -> Any:
    """`function(*arrays)`, with each device taking its own part of their leading axes."""
    mesh, specs = sharding.mesh, (PartitionSpec(), *[sharding.spec] * len(arrays))
    if mesh.explicit_axes:
        arrays = jax.sharding.reshard(arrays, sharding)
    options: Any = {"mesh": mesh, "in_specs": specs, "out_specs": sharding.spec, "check_vma": False}
    return jax.shard_map(lambda function, *arrays: function(*arrays), **options)(function, *arrays)


def varying_axes(*trees: Any) -> set[Any]:
    """Inside a caller's `shard_map`, the axes along which these differ from device to device."""
    tracers = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, jax.core.Tracer)]
    return {axis for leaf in tracers for axis in jax.typeof(leaf).manual_axis_type.varying}


@jax.jit
def unchecked(function: Partial, *arrays: Any) -> Any:
    """For a function without a gradient, whose loops `shard_map` would refuse.

    Its check wants a loop's state to differ between devices from the start, and zeros do not.
    """
    from jax._src.config import _check_vma  # Only a `shard_map` over more axes may lift it.

    with _check_vma(False):
        result = function(*arrays)
    return lax.pcast(lax.stop_gradient(result), tuple(varying_axes(function, arrays)), to="varying")
