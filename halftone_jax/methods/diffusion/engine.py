"""Picks the scan that suits a kernel and a batch, and spreads the batch over it."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.methods.diffusion import rows, wavefront
from halftone_jax.methods.diffusion.arithmetic import Quantizer, Taps
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.diffusion.layout import in_whole_blocks
from halftone_jax.methods.diffusion.weighting import FixedWeighting, VariableWeighting, Weighting
from halftone_jax.methods.tones import Tones

CPU_LANES = 64
"""Images in one row scan: enough to fill the vector units, few enough to stay in the cache."""
NARROW = 384
"""Up to this width, a wavefront has too few rows under way to beat a full row scan."""


def diffuse_fixed(
    gray: jax.Array,
    shares: jax.Array,
    size: jax.Array,
    *,
    taps: Taps,
    serpentine: bool,
    tones: Tones,
    bounds: tuple[int, int] | None,
) -> jax.Array:
    """The gray index of each pixel of [n, height, width], given shares [n, taps]."""
    quantizer = Quantizer.of(tones, bounds)
    crowd = len(gray) >= CPU_LANES and gray.shape[2] <= NARROW and jax.default_backend() == "cpu"
    if serpentine or crowd or not wavefront.suits(taps, *gray.shape[1:]):
        return _by_rows(
            gray, shares, lambda s: FixedWeighting(s.T), size, quantizer, taps, serpentine
        )

    def one_image(pixels: jax.Array, shares: jax.Array) -> jax.Array:
        return wavefront.diffuse(pixels, shares, size, quantizer, taps, gray.shape[2])

    if jax.default_backend() == "cpu":
        packed = lax.map(lambda args: one_image(*args), (in_whole_blocks(gray, 2), shares))
    else:
        packed = jax.vmap(one_image)(in_whole_blocks(gray, 2), shares)
    return quantizer.unpack(packed, gray.shape[2])


def diffuse_variable(
    gray: jax.Array, seeds: jax.Array, size: jax.Array, *, kernel: VariableKernel, tones: Tones
) -> jax.Array:
    """The gray index of each pixel of [n, height, width], with a seed per image."""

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
    count, height, width = gray.shape
    lanes = _lane_count(count)

    def in_groups(array: jax.Array) -> jax.Array:
        padding = [(0, -count % lanes)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(-1, lanes, *array.shape[1:])

    def one_group(args: tuple[jax.Array, jax.Array]) -> jax.Array:
        return rows.diffuse(args[0], weighting(args[1]), size, quantizer, taps, serpentine)

    packed = lax.map(one_group, (in_groups(in_whole_blocks(gray, 1, 2)), in_groups(per_image)))
    return quantizer.unpack(lax.collapse(packed, 0, 2)[:count, :height], width)


def _lane_count(count: int) -> int:
    """Equal groups that fill whole vectors. Two images are faster one after the other."""
    if jax.default_backend() != "cpu":
        return count
    if count <= 2:
        return 1
    lanes = math.ceil(count / math.ceil(count / CPU_LANES))
    return lanes + -lanes % 8
