"""How well a halftone, or a restored image, stands for its original."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import backend, cores
from halftone_jax.core.jax_pixels import as_dots, as_image, to_unit

EYES = ("gaussian", "kim_allebach", "nasanen")
"""The models of the eye. The first is the one that the method `dbs` optimises."""

_PIXELS_PER_DEGREE = 300 * 9.5 * math.pi / 180  # A 300 dpi print, seen from 9.5 inches.
_KIM_ALLEBACH = ((43.2, 0.0219), (38.7, 0.0598))  # Each Gaussian's height, and width in degrees.
_NASANEN_CUTOFF = 0.525 * math.log(11) + 3.91  # In cycles per degree, at 11 cd/m^2.
_TONE_BLOCK = 16
_SSIM_SIGMA, _SSIM_RADIUS, _SSIM_CONSTANTS = 1.5, 5, (0.01**2, 0.03**2)
_TILE, _HALO = 256, 32  # The eye's filters are cut off at the halo.
_TILE_BYTES = 64 * (_TILE + 2 * _HALO) ** 2


class Quality(NamedTuple):
    """Figures for each image, on a scale from 0 (black) to 1 (white).

    Attributes:
        eye_error: By model in `EYES`, the root mean square of the difference as the eye blurs it.
        tone_error: The mean absolute difference between the means of 16x16 blocks.
        ssim: Structural similarity (Wang et al., 2004), with a Gaussian window of sigma 1.5.
        psnr: Peak signal-to-noise ratio in dB, without any blur. It suits restored images.
    """

    eye_error: dict[str, Float[Array, "*b"]]
    tone_error: Float[Array, "*b"]
    ssim: Float[Array, "*b"]
    psnr: Float[Array, "*b"]


def quality(halftone: ArrayLike, original: ArrayLike) -> Quality:
    """Compares images [..., height, width] of one shape and any dtypes. Works under `jit`."""
    dots = as_dots(halftone)
    # Beside ordinary dots, an original of zeros and ones is a very dark picture.
    images = dots, as_image(original) if dots is halftone else as_dots(original)
    if images[0].shape != images[1].shape:
        raise ValueError(f"the shapes differ: {images[0].shape} and {images[1].shape}")
    if min(images[0].shape[-2:]) <= 2 * _SSIM_RADIUS:
        raise ValueError(f"quality needs over {2 * _SSIM_RADIUS} pixels a side, for SSIM's window")
    return cores.over_batch(Partial(_quality), images[0].shape[:-2], *images, work=16)


@jax.jit
def _quality(halftones: Array, originals: Array) -> Quality:
    *batch, height, width = halftones.shape
    flat = halftones.reshape(-1, height, width), originals.reshape(-1, height, width)
    memory = _TILE_BYTES * -(-height // _TILE) * -(-width // _TILE)
    sums = backend.map_items(_sum_over_tiles, *flat, item_bytes=memory, alone=True)
    *eyes, tone, ssim, square = sums.T.reshape(sums.shape[1], *batch)
    pixels = float(height * width)
    return Quality(
        eye_error={name: jnp.sqrt(eye / pixels) for name, eye in zip(EYES, eyes, strict=True)},
        tone_error=tone / pixels,
        ssim=ssim / float((height - 2 * _SSIM_RADIUS) * (width - 2 * _SSIM_RADIUS)),
        psnr=-10 * jnp.log10(square / pixels),
    )


def _sum_over_tiles(halftone: Array, original: Array) -> Array:
    """Tiles keep the floats of a large page out of memory."""
    side, shape = _TILE + 2 * _HALO, halftone.shape
    padding = [(_HALO, _HALO + -length % _TILE) for length in shape]
    padded = jnp.pad(halftone, padding), jnp.pad(original, padding)

    def of_tile(corner: Array) -> Array:
        ours, theirs = (to_unit(lax.dynamic_slice(a, tuple(corner), (side, side))) for a in padded)
        rows, cols = corner[:, None] + jnp.arange(_TILE)[None]

        def within(margin: int) -> Array:
            down, across = (
                (at >= margin) & (at < n - margin)
                for at, n in zip((rows, cols), shape, strict=True)
            )
            return jnp.outer(down, across)

        error = jnp.where(ours == theirs, 0, ours - theirs)  # Exact, even with fused arithmetic.
        seen = jnp.fft.irfft2(jnp.fft.rfft2(error)[None] * _eye_spectra(side), (side, side))
        error = error[_HALO:-_HALO, _HALO:-_HALO]
        blocks = error.reshape(-1, _TONE_BLOCK, _TILE // _TONE_BLOCK, _TONE_BLOCK).sum((1, 3))
        eyes = (seen[:, _HALO:-_HALO, _HALO:-_HALO] ** 2).sum((1, 2), where=within(0))
        ssim = _ssim_map(ours, theirs).sum(where=within(_SSIM_RADIUS))
        return jnp.stack([*eyes, abs(blocks).sum(), ssim, (error**2).sum()])

    corners = np.mgrid[: shape[0] : _TILE, : shape[1] : _TILE].reshape(2, -1).T
    return backend.map_items(of_tile, jnp.int32(corners), item_bytes=_TILE_BYTES, alone=True).sum(0)


def _ssim_map(ours: Array, theirs: Array) -> Array:
    offsets = np.arange(len(ours)) - np.arange(_HALO, _HALO + _TILE)[:, None]
    window = _gaussian(offsets, _SSIM_SIGMA) * (abs(offsets) <= _SSIM_RADIUS)
    window = (window / window.sum(1, keepdims=True)).astype(np.float32)
    dot: Callable[..., Array] = functools.partial(jnp.matmul, precision="highest")
    x, y = ours - 0.5, theirs - 0.5  # Halves the rounding error of the variances.
    mean_x, mean_y, squares, product = (
        dot(dot(window, a), window.T) for a in (x, y, x * x + y * y, x * y)
    )
    variances, covariance = squares - mean_x**2 - mean_y**2, product - mean_x * mean_y
    mean_x, mean_y, (dark, flat) = mean_x + 0.5, mean_y + 0.5, _SSIM_CONSTANTS
    luminance = (2 * mean_x * mean_y + dark) / (mean_x**2 + mean_y**2 + dark)
    return luminance * (2 * covariance + flat) / (variances + flat)


@functools.cache
def _eye_spectra(side: int) -> np.ndarray:
    """[eye, rows, half the columns]: each filter's spectrum, which passes a flat tone as it is."""
    offsets = np.fft.fftfreq(side, 1 / side)
    radius = np.hypot(offsets[:, None], offsets)
    reach = np.maximum(abs(offsets[:, None]), abs(offsets))
    # Kim and Allebach give the filter's autocorrelation, whose spectrum is the filter's squared.
    autocorrelation = sum(k * _gaussian(radius / _PIXELS_PER_DEGREE, s) for k, s in _KIM_ALLEBACH)
    spectra = [
        np.sqrt(abs(np.fft.fft2(autocorrelation))),
        np.exp(-radius / side * _PIXELS_PER_DEGREE / _NASANEN_CUTOFF),
    ]
    window, small = reach <= _HALO, _gaussian(radius, 1) * (reach <= 3)
    filters = np.fft.ifft2([spectrum / spectrum[0, 0] for spectrum in spectra]).real * window
    # What was cut off is spread over the window, where it touches only the lowest frequencies.
    filters += (1 - filters.sum((1, 2), keepdims=True)) * window / window.sum()
    return np.fft.rfft2([small / small.sum(), *filters]).real.astype(np.float32)


def _gaussian(distance: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * (distance / sigma) ** 2)
