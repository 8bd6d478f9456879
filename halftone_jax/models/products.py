"""A layer's kernel [inputs, outputs] times columns [inputs, n], in full or in half precision."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Product = Callable[[Any, Any], Any]


def full_product(kernel: Any, columns: Any) -> Any:
    """Of NumPy or JAX arrays."""
    if isinstance(columns, jax.Array):
        # XLA would fold the transposition into the product, which then runs at half the speed.
        return lax.optimization_barrier(kernel.T) @ columns
    return kernel.T @ columns


@jax.custom_vjp
def half_product(kernel: jax.Array, columns: jax.Array) -> jax.Array:
    """Multiplies in bfloat16 and adds in float32, in the gradient too."""
    return _forward(kernel, columns)[0]


def _forward(kernel: jax.Array, columns: jax.Array) -> tuple[jax.Array, tuple]:
    kernel, columns = kernel.astype(jnp.bfloat16), columns.astype(jnp.bfloat16)
    return times(lax.optimization_barrier(kernel.T), columns), (kernel, columns)


def _backward(factors: tuple, slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    (kernel, columns), slope = factors, slope.astype(jnp.bfloat16)
    return times(columns, slope, (1, 1)), times(kernel, slope)


def times(left: jax.Array, right: jax.Array, axes: tuple[int, int] = (1, 0)) -> jax.Array:
    """A product of bfloat16 matrices along one axis of each, with sums in float32."""
    return jnp.tensordot(left, right, axes, precision="default", preferred_element_type=jnp.float32)


half_product.defvjp(_forward, _backward)
