"""Noise that depends only on a seed and a position, so padding and batching cannot change it."""

import jax
import jax.numpy as jnp


def pixel_noise(seed: jax.Array, row: jax.Array, col: jax.Array) -> jax.Array:
    """32 uniform bits for each broadcast combination of a uint32 seed, a row and a column."""
    return _mix(_mix(seed ^ _mix(row.astype(jnp.uint32))) + col.astype(jnp.uint32))


def _mix(bits: jax.Array) -> jax.Array:
    """A bijective hash with the multipliers of Appleby's MurmurHash3 finaliser."""
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
