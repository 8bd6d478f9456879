"""Gets fast loops from XLA. The one place that asks its CPU back end for anything experimental."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.experimental.xla_metadata import set_xla_metadata

from halftone_jax.core import backend

TESTED_VERSIONS = ((0, 12),)


def as_one_kernel(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Has the CPU compile `loop` whole, where it would dispatch each step op by op.

    Results do not depend on it. Wrap only an innermost loop of elementwise work, slices and
    gathers, with all its arrays as arguments: XLA has failed to compile larger programs.
    """
    if not _takes_hints():
        return loop

    # XLA aborts the process if such a kernel has an argument that it never reads, as happens when
    # it folds a constant in or simplifies a use away. So hide the constants, and read everything.
    def reading_everything(*args: Any) -> Any:
        return loop(*args), [leaf.ravel()[:1] for leaf in jax.tree.leaves(args)]

    def kernel(*args: Any) -> Any:
        results = jax.jit(reading_everything)(*lax.optimization_barrier(args))
        marked = set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(marked)[0]

    return kernel


def apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the CPU from fusing `function` with the work before and after it.

    Fused, a result is computed again for each of its uses. Results do not depend on it.
    """
    if not _takes_hints():
        return function

    # Inside `as_one_kernel`, XLA cannot link a call that ends in an operation large enough for
    # several threads. With a second result, it ends in a tuple.
    def call(*args: Any) -> Any:
        results = jax.jit(lambda *args: (function(*args), jnp.uint8(0)))(*args)
        return lax.optimization_barrier(set_xla_metadata(results, inlineable="false"))[0]

    return call


def zero_extended(array: jax.Array, missing: int, axis: int = 0) -> jax.Array:
    """With zeros at the end of an axis. It copies whole rows, where `pad` tests each place."""
    if missing <= 0:
        return array
    zeros = jnp.zeros_like(array, shape=(*array.shape[:axis], missing, *array.shape[axis + 1 :]))
    return apart(functools.partial(jnp.concatenate, axis=axis))([array, zeros])


def entries_at(table: Any, indices: jax.Array, run: int = 0) -> jax.Array:
    """table[indices], with any entry for an index outside it; or a `run` of entries from each.

    A look-up does not vectorise, and would take that from all the work fused with it.
    """
    axes = lax.GatherDimensionNumbers((indices.ndim,) if run else (), () if run else (0,), (0,))

    def look_up(table: jax.Array, indices: jax.Array) -> jax.Array:
        return lax.gather(table, indices[..., None], axes, (run or 1,), mode="clip")

    unsigned = indices if indices.dtype.kind == "u" else indices.astype(jnp.uint32)
    return apart(look_up)(jnp.asarray(table), unsigned)


def split_words(words: jax.Array, count: int, bits: int = 8) -> jax.Array:
    """uint8 [..., count]: the lowest fields of so many bits."""

    def split(flat: jax.Array) -> jax.Array:
        shifts = bits * jnp.arange(count, dtype=flat.dtype)
        return (flat[:, None] >> shifts[None] & (1 << bits) - 1).astype(jnp.uint8)

    return apart(split)(words.ravel()).reshape(*words.shape, count)


def linear_map(forward: Callable[[Any], Any], backward: Callable[[Any], Any], change: Any) -> Any:
    """`forward(change)` in a custom JVP, with `backward` for the transpose that JAX would derive.

    `jax.custom_vjp` would forbid `jax.jvp`, and `linear_call` `jax.vmap`. A linear solve allows
    both, so the map is posed as one: x = change and y - forward(x) = 0.
    """
    result = jax.eval_shape(forward, jax.ShapeDtypeStruct(change.shape, change.dtype))
    if isinstance(change, SymbolicZero):
        return jnp.zeros(result.shape, result.dtype)
    zeros = jnp.pad(change.ravel()[:0], (0, result.size))  # The solve wants them linear in it.
    return lax.custom_linear_solve(
        lambda pair: (pair[0], pair[1] - forward(pair[0])),
        (change, zeros.reshape(result.shape)),
        lambda _, pair: (pair[0], pair[1] + forward(pair[0])),
        lambda _, pair: (pair[0] + backward(pair[1]), pair[1]),
    )[1]


@jax.custom_jvp
def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right`. JAX's own gradient of `right` comes out transposed, which is slow to use."""
    return left @ right


@functools.partial(matmul.defjvp, symbolic_zeros=True)
def _matmul_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    left, right = primals
    # Transposed here, weights are transposed once for a whole loop, and the rest as it is stored.
    left_t, right_t = left.mT, right.mT
    of_left = linear_map(lambda change: change @ right, lambda back: back @ right_t, tangents[0])
    of_right = linear_map(lambda change: left @ change, lambda back: left_t @ back, tangents[1])
    return matmul(left, right), of_left + of_right


def _takes_hints() -> bool:
    return backend.policy().is_cpu and jax.__version_info__[:2] in TESTED_VERSIONS
