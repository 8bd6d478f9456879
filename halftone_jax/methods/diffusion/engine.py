"""Picks the scan that suits a kernel and a batch, and spreads the batch over it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.methods.diffusion import rows, wavefront
from halftone_jax.methods.diffusion.arithmetic import Quantizer, Taps
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.diffusion.weighting import FixedWeighting, VariableWeighting, Weighting
from halftone_jax.methods.tones import Tones

CPU_LANES = 32
"""Images in one row scan: enough to fill the vector units, few enough to stay in the cache."""


def diffuse_fixed(
    gray: jax.Array,
    shares: jax.Array,
    size: jax.Array,
    *,
    taps: Taps,
    serpentine: bool,
    quantizer: Quantizer,
) -> jax.Array:
    """The gray index of each pixel of [n, height, width], given shares [n, taps]."""
    if serpentine or not wavefront.suits(taps, *gray.shape[1:]):
        return _by_rows(gray, shares, FixedWeighting, size, quantizer, taps, serpentine)

    def one_image(gray: jax.Array, shares: jax.Array) -> jax.Array:
        return wavefront.diffuse(gray, shares, size, quantizer, taps)

    if jax.default_backend() == "cpu":
        packed = lax.map(lambda args: one_image(*args), (gray, shares))
    else:
        packed = jax.vmap(one_image)(gray, shares)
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
    lanes = count if jax.default_backend() != "cpu" else min(CPU_LANES, 1 << (count - 1).bit_length())

    def in_groups(array: jax.Array) -> jax.Array:
        padding = [(0, -count % lanes)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(-1, lanes, *array.shape[1:])

    def one_group(args: tuple[jax.Array, jax.Array]) -> jax.Array:
        return rows.diffuse(args[0], weighting(args[1]), size, quantizer, taps, serpentine)

    packed = lax.map(one_group, (in_groups(gray), in_groups(per_image)))
    return quantizer.unpack(packed.reshape(-1, height, packed.shape[-1])[:count], width)
