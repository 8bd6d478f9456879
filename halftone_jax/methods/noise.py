"""Noise that depends only on a seed and a position, so padding and batching cannot change it."""

import jax
import jax.numpy as jnp


def pixel_noise(seed: jax.Array, row: jax.Array, col: jax.Array) -> jax.Array:
    """32 uniform bits for each broadcast combination of a uint32 seed, a row and a column."""
    with jax.numpy_rank_promotion("allow"):
        return _mix(_mix(seed ^ _mix(row.astype(jnp.uint32))) + col.astype(jnp.uint32))


@jax.jit(static_argnums=1)
def seeds_of(key: jax.Array | None, batch_shape: tuple[int, ...]) -> jax.Array:
    """A uint32 seed for each image, from one JAX key or one per image. None is key 0."""
    words = jnp.zeros(2, jnp.uint32) if key is None else jax.random.key_data(key)
    if words.shape[:-1] not in ((), batch_shape):
        raise ValueError(f"give one key or keys of shape {batch_shape}, not {words.shape[:-1]}")
    # The hash maps 0 to 0, so start elsewhere.
    seeds = pixel_noise(jnp.uint32(0x9E3779B9), words[..., -2], words[..., -1])
    return jnp.broadcast_to(seeds, batch_shape)


def _mix(bits: jax.Array) -> jax.Array:
    """A bijective hash with the multipliers of Appleby's MurmurHash3 finaliser."""
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
