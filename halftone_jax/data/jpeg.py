"""The loss of baseline JPEG, as array functions that `jit` and `vmap` can take."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

# The standard luminance table, which libjpeg uses at quality 50.
_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
).ravel()
_COSINES = np.cos(np.pi / 8 * np.outer(np.arange(8), np.arange(8) + 0.5))
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_DCT = np.kron(_COSINES, _COSINES).astype(np.float32)  # Of a whole 8x8 block, flattened.
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)


def round_trip(image: Float[Array, "h w"], quality: ArrayLike) -> Float[Array, "h w"]:
    """Gray levels in [0, 1] as they come back from a file saved at libjpeg's quality 1 to 100."""
    height, width = image.shape
    quality = jnp.asarray(quality, jnp.int32)
    percent = jnp.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    steps = jnp.clip((percent * _STEPS[None] + 50) // 100, 1, 255)

    padded = jnp.pad(image, ((0, -height % 8), (0, -width % 8)), mode="edge")
    levels = jnp.round(255 * jnp.clip(padded, 0, 1)) - 128
    blocks = levels.reshape(len(levels) // 8, 8, -1, 8).swapaxes(1, 2)
    spectra = jnp.matmul(blocks.reshape(-1, 64), _DCT.T, precision="highest")
    decoded = jnp.matmul(jnp.round(spectra / steps) * steps, _DCT, precision="highest")
    levels = decoded.reshape(blocks.shape).swapaxes(1, 2).reshape(padded.shape)
    return jnp.clip(jnp.round(levels[:height, :width]) + 128, 0, 255) / 255


def round_trip_planes(planes: Float[Array, "c h w"], quality: ArrayLike) -> Float[Array, "c h w"]:
    """`round_trip` for one gray plane, or for red, green and blue.

    Colour keeps its chroma at full size, and quantises it by the luminance table.
    """
    each = jax.vmap(round_trip, (0, None))
    if len(planes) == 1:
        return each(planes, quality)
    neutral = np.array([0, 128 / 255, 128 / 255], np.float32)[:, None, None]
    coded = each(jnp.tensordot(_TO_YCBCR, planes, 1, precision="highest") + neutral, quality)
    return jnp.tensordot(np.linalg.inv(_TO_YCBCR), coded - neutral, 1, precision="highest")
