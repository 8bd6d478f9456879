"""The features of the baselines that do not use pixel pairs."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from halftone_jax.core import jax_pixels

LAGS = 16
BLOCK = 32


def enhanced_correlation(halftones: jax.Array) -> Float[Array, "n 32"]:
    """The autocorrelation along rows, then along columns, at lags 1 to 16.

    Each curve has its mean removed and its largest magnitude scaled to 1.
    """
    _require_side(halftones, LAGS + 1)
    curves = jax.lax.map(_autocorrelations, halftones)
    curves -= curves.mean(-1, keepdims=True)
    peaks = abs(curves).max(-1, keepdims=True)
    return (curves / jnp.maximum(peaks, 1e-6)).reshape(len(halftones), -1)


def block_spectrum(halftones: jax.Array) -> Float[Array, "n 544"]:
    """The magnitude spectrum averaged over 32x32 blocks: the half that does not repeat."""
    _require_side(halftones, BLOCK)
    return jax.lax.map(_mean_spectrum, halftones)


def _autocorrelations(halftone: jax.Array) -> Float[Array, "2 lags"]:
    gray = jax_pixels.to_unit(halftone)
    return jnp.stack([_down_columns(gray.T), _down_columns(gray)])


def _down_columns(gray: Float[Array, "h w"]) -> Float[Array, " lags"]:
    """One matrix product holds the products of every two rows; a lag is one of its diagonals."""
    products = jnp.matmul(gray, gray.T, precision="highest") / gray.shape[1]
    rows, lags = np.arange(len(gray)), np.arange(1, LAGS + 1)
    diagonals = products.at[rows, rows + lags[:, None]].get(mode="fill", fill_value=0)
    return diagonals.sum(1) / (len(gray) - lags)


def _mean_spectrum(halftone: jax.Array) -> Float[Array, " 544"]:
    rows, cols = (side // BLOCK for side in halftone.shape)
    gray = jax_pixels.to_unit(halftone)[: rows * BLOCK, : cols * BLOCK]
    blocks = gray.reshape(rows, BLOCK, cols, BLOCK)
    return abs(jnp.fft.rfft2(blocks, axes=(1, 3))).mean((0, 2)).ravel()


def _require_side(halftones: jax.Array, side: int) -> None:
    if min(halftones.shape[1:]) < side:
        raise ValueError(f"this baseline needs halftones of at least {side}x{side}")
