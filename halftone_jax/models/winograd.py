"""A stack of convolutions with ReLUs by Winograd's minimal filtering, for the CPU.

A 4x4 tile of outputs of a 3x3 filter takes 36 multiplications instead of 144 (Lavin and Gray,
2016). Three things turn that into time saved under XLA:

- Images go through the whole stack one at a time, so that their activations stay in cache.
- Activations are held by their place in the tile, [row, column, tile row, tile column * channel].
  Neighbouring tiles are then long contiguous slices, and nothing is gathered.
- Every transform is a small matrix times a long one, which XLA runs at the speed of the cache.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from halftone_jax.core import xla

TILE = 4
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
KERNEL_SIZES = range(2, len(_POINTS) - TILE + 3)
"""Wider filters would need interpolation points that lose too many digits in float32."""


def convolve_stack(
    images: Float[Array, "n h w c"],
    layers: Sequence[tuple[Float[Array, "k k _ _"], Float[Array, " _"]]],
) -> Float[Array, "n _ _ _"]:
    """Applies relu(convolution + bias) for each (kernel, bias) in turn, with valid padding."""
    size = len(layers[0][0])
    to_points, filter_to_points, from_points = _toom_cook(size)
    height, width = images.shape[1:3]
    # With one channel, the transforms would cost more than the plain sum that they shorten.
    plain, layers = (layers[:1], layers[1:]) if images.shape[-1] == 1 else ([], layers)
    height, width = (length - len(plain) * (size - 1) for length in (height, width))
    channels = len([*plain, *layers][-1][1])
    prepared = []
    for kernel, bias in layers:
        height, width = height - size + 1, width - size + 1
        rows, columns = -(-height // TILE), -(-width // TILE)
        weights = np.kron(filter_to_points, filter_to_points) @ kernel.reshape(size**2, -1)
        weights = weights.reshape(-1, *kernel.shape[2:])
        prepared.append((weights, jnp.tile(bias, (1, 1, 1, columns)), rows, columns))

    def convolve(image: Array) -> Array:
        tiles = _convolve_gray(image, *plain[0]) if plain else _to_tiles(image)
        for depth, (weights, bias, rows, columns) in enumerate(prepared, len(plain)):
            tiles = jax.nn.relu(tiles) if depth else tiles
            points, inputs, _ = weights.shape
            windows = _windows(tiles, size - 1, rows, columns, inputs)
            spectra = _transform(to_points, windows).reshape(points, -1, inputs)
            sums = _transform(from_points, xla.matmul(spectra, weights))
            tiles = sums.reshape(TILE, TILE, rows, -1) + bias
        return jax.nn.relu(_from_tiles(tiles, height, width, channels))

    return jax.lax.map(convolve, images).reshape(len(images), height, width, channels)


def _convolve_gray(image: Array, kernel: Array, bias: Array) -> Array:
    """Tiles of the convolution of [height, width, 1]. The bias is the weight of a plane of ones."""
    height, width = (length - len(kernel) + 1 for length in image.shape[:2])
    shifted = [image[y : y + height, x : x + width] for y, x in np.ndindex(kernel.shape[:2])]
    taps = _to_tiles(jnp.concatenate([*shifted, jnp.ones_like(shifted[0])], -1))
    weights = jnp.concatenate([kernel.reshape(len(shifted), -1), bias[None]])
    return xla.matmul(taps.reshape(-1, len(weights)), weights).reshape(*taps.shape[:3], -1)


def _toom_cook(size: int) -> tuple[np.ndarray, ...]:
    """The matrices B', G and A' of y = A' (G g * B' d), from evaluating polynomials at points."""
    count = TILE + size - 1

    def evaluation(terms: int) -> np.ndarray:  # The last point is infinity.
        finite = np.vander(_POINTS[: count - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(count)).T.round(12), evaluation(size), evaluation(TILE).T
    return tuple(matrix.astype(np.float32) for matrix in matrices)


def _to_tiles(image: Array) -> Array:
    height, width, channels = image.shape
    padded = jnp.pad(image, ((0, -height % TILE), (0, -width % TILE), (0, 0)))
    rows = padded.shape[0] // TILE
    tiles = padded.reshape(rows, TILE, -1, TILE, channels).transpose(1, 3, 0, 2, 4)
    return tiles.reshape(TILE, TILE, rows, -1)


def _from_tiles(tiles: Array, height: int, width: int, channels: int) -> Array:
    # XLA copies these pieces whole, where a transposition would move one number at a time.
    count = tiles.shape[3] // channels
    columns = [jnp.split(place, count, axis=-1) for place in jnp.unstack(tiles, axis=1)]
    rows = jnp.concatenate([columns[x % TILE][x // TILE] for x in range(width)], axis=-1)
    return rows.swapaxes(0, 1).reshape(-1, width * channels)[:height]


def _windows(tiles: Array, overlap: int, rows: int, columns: int, channels: int) -> Array:
    """Extends each tile with the first rows of the one below and columns of the next one."""
    missing = rows + 1 - tiles.shape[2], (columns + 1) * channels - tiles.shape[3]
    tiles = jnp.pad(tiles, ((0, 0), (0, 0), (0, missing[0]), (0, missing[1])))
    tall = jnp.concatenate([tiles[:, :, :-1], tiles[:overlap, :, 1:]], axis=0)
    return jnp.concatenate([tall[..., :-channels], tall[:, :overlap, :, channels:]], axis=1)


def _transform(matrix: np.ndarray, tiles: Array) -> Array:
    """Computes matrix @ tile @ matrix' for tiles that lie along the leading axes."""

    def apply(matrix: np.ndarray, tiles: Array) -> Array:
        outputs, inputs = matrix.shape
        half = (matrix @ tiles.reshape(inputs, -1)).reshape(outputs, inputs, -1)
        return jnp.matmul(np.broadcast_to(matrix, (outputs, *matrix.shape)), half)

    # The derived gradient would transpose the long operand, which costs more than the product.
    def backward(gradient: Array) -> Array:
        return apply(matrix.T, gradient).reshape(tiles.shape)

    transform = jax.custom_jvp(forward := functools.partial(apply, matrix))
    transform.defjvps(lambda change, *_: xla.linear_map(forward, backward, change))
    return transform(tiles)
