"""Picks the scan that suits a kernel and a batch, and spreads the batch over it."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.diffusion import rows, wavefront
from halftone_jax.methods.diffusion.arithmetic import BLOCK, Quantizer, Taps
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.diffusion.layout import in_whole_blocks
from halftone_jax.methods.diffusion.weighting import FixedWeighting, VariableWeighting, Weighting
from halftone_jax.methods.tones import Tones

CPU_LANES = 64
"""Images in one row scan: enough to fill the vector units, few enough to stay in the cache."""
NARROW = 384
"""Up to this width, a wavefront has too few rows under way to beat a full row scan."""
_FULL_VECTORS = 48  # XLA unrolls a loop over fewer lanes, and then does not vectorise it.
_LEAST_FOR_STRIPS = 640  # Pixels in a row of all images. With fewer, one plain lane is as fast.


def diffuse_fixed(
    gray: jax.Array,
    shares: jax.Array,
    size: jax.Array,
    tones: Tones | Inks,
    *,
    taps: Taps,
    serpentine: bool,
    bounds: tuple[int, int] | None,
) -> jax.Array:
    """The index of each pixel of [n, height, width, ...], given shares [n, taps]."""
    quantizer = Quantizer.of(tones, bounds)
    crowd = len(gray) >= CPU_LANES and gray.shape[2] <= NARROW and jax.default_backend() == "cpu"
    if serpentine or crowd or not wavefront.suits(taps, *gray.shape[1:3]):
        return _by_rows(
            gray, shares, lambda s: FixedWeighting(s.T), size, quantizer, taps, serpentine
        )

    def one_image(pixels: jax.Array, shares: jax.Array) -> jax.Array:
        return wavefront.diffuse(pixels, shares, size, quantizer, taps, gray.shape[2])

    pixels = in_whole_blocks(gray, (1, 1, BLOCK))
    if jax.default_backend() == "cpu":
        packed = lax.map(lambda args: one_image(*args), (pixels, shares))
    else:
        packed = jax.vmap(one_image)(pixels, shares)
    return quantizer.unpack(packed, gray.shape[2])


def diffuse_variable(
    gray: jax.Array,
    seeds: jax.Array,
    size: jax.Array,
    tones: Tones | Inks,
    *,
    kernel: VariableKernel,
) -> jax.Array:
    """The index of each pixel of [n, height, width, ...], with a seed per image."""

    def weighting(seeds: jax.Array) -> Weighting:
        return VariableWeighting(seeds, kernel, tones)

    return _by_rows(gray, seeds, weighting, size, Quantizer.of(tones), kernel.taps, True)


def _by_rows(
    gray: jax.Array,
    per_image: jax.Array,
    weighting: Callable[[jax.Array], Weighting],
    size: jax.Array,
    quantizer: Quantizer,
    taps: Taps,
    serpentine: bool,
) -> jax.Array:
    count, height, width, *channels = gray.shape
    images, strips, strip_width = _lanes(count, width, taps)
    pixels = in_whole_blocks(gray, (images, BLOCK, strips * strip_width))
    per_image = jnp.pad(per_image, [(0, -count % images)] + [(0, 0)] * (per_image.ndim - 1))

    def one_group(args: tuple[jax.Array, jax.Array]) -> jax.Array:
        per_lane = jnp.concatenate([args[1]] * strips)
        return rows.diffuse(args[0], weighting(per_lane), size, quantizer, taps, serpentine)

    groups = (
        pixels.reshape(-1, images, pixels.shape[1], strips, strip_width, *channels),
        per_image.reshape(-1, images, *per_image.shape[1:]),
    )
    return quantizer.unpack(lax.collapse(lax.map(one_group, groups), 0, 2)[:count, :height], width)


def _lanes(count: int, width: int, taps: Taps) -> tuple[int, int, int]:
    """The images in a group, the strips of each and their width, so as to fill whole vectors."""
    on_cpu = jax.default_backend() == "cpu"
    images = math.ceil(count / math.ceil(count / CPU_LANES)) if on_cpu else count
    if on_cpu and count * width < _LEAST_FOR_STRIPS and count < 8:
        return 1, 1, _whole(width, BLOCK)
    if images > _FULL_VECTORS - 8 or width <= BLOCK:
        return _whole(images, 8), 1, _whole(width, BLOCK)
    images = _whole(images, 8) if images > 16 else images
    strips = _whole(math.ceil(_FULL_VECTORS / images), 8 // math.gcd(images, 8))
    strip_width = _whole(max(math.ceil(width / strips), *(abs(ahead) for _, ahead in taps)), BLOCK)
    return images, strips, strip_width


def _whole(number: int, step: int) -> int:
    return number + -number % step
