"""The features of the baselines that do not use pixel pairs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from halftone_jax import arrays

LAGS = 16
BLOCK = 32


def enhanced_correlation(halftones: jax.Array) -> Float[Array, "n 32"]:
    """The autocorrelation along rows, then along columns, at lags 1 to 16.

    Each curve has its mean removed and its largest magnitude scaled to 1.
    """
    _require_side(halftones, LAGS + 1)
    gray = arrays.to_unit(halftones)
    curves = jnp.stack([_down_columns(gray.mT), _down_columns(gray)], axis=1)
    curves -= curves.mean(-1, keepdims=True)
    peaks = abs(curves).max(-1, keepdims=True)
    return (curves / jnp.maximum(peaks, 1e-6)).reshape(len(gray), -1)


def block_spectrum(halftones: jax.Array) -> Float[Array, "n 544"]:
    """The magnitude spectrum averaged over 32x32 blocks: the half that does not repeat."""
    _require_side(halftones, BLOCK)
    count, rows, cols = len(halftones), *(side // BLOCK for side in halftones.shape[1:])
    gray = arrays.to_unit(halftones)[:, : rows * BLOCK, : cols * BLOCK]
    blocks = gray.reshape(count, rows, BLOCK, cols, BLOCK)
    return abs(jnp.fft.rfft2(blocks, axes=(2, 4))).mean((1, 3)).reshape(count, -1)


def _down_columns(gray: Float[Array, "n h w"]) -> Float[Array, "n lags"]:
    """One matrix product gives the products of every two rows; a lag is one of its diagonals."""
    products = jnp.matmul(gray, gray.mT, precision="highest") / gray.shape[-1]
    lags = range(1, LAGS + 1)
    return jnp.stack([products.diagonal(lag, 1, 2).mean(-1) for lag in lags], axis=-1)


def _require_side(halftones: jax.Array, side: int) -> None:
    if min(halftones.shape[1:]) < side:
        raise ValueError(f"this baseline needs halftones of at least {side}x{side}")
