"""Picks the scan that suits a kernel and a batch, and spreads the batch over it."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from halftone_jax.core import backend
from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.diffusion import rows, wavefront
from halftone_jax.methods.diffusion.arithmetic import BLOCK, Quantizer, Taps
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.diffusion.layout import in_whole_blocks
from halftone_jax.methods.diffusion.weighting import FixedWeighting, VariableWeighting, Weighting
from halftone_jax.methods.tones import Tones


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
    quantizer, policy = Quantizer.of(tones, bounds), backend.policy()
    fills_row_scan = len(gray) >= policy.lanes // 2 and gray.shape[2] <= policy.scan_width
    if serpentine or fills_row_scan or not wavefront.suits(taps, *gray.shape[1:3]):
        return _by_rows(
            gray, shares, lambda s: FixedWeighting(s.T), size, quantizer, taps, serpentine
        )

    height, width = gray.shape[1:3]
    most = policy.lanes // wavefront.rows_under_way(taps, height, width)
    images = _group_size(gray, most)

    def one_group(pixels: jax.Array, shares: jax.Array) -> jax.Array:
        return wavefront.diffuse(pixels, shares, size, quantizer, taps)

    padded = in_whole_blocks(gray, (images, 1, 1)) if len(gray) % images else gray
    packed = _over_groups(one_group, padded, shares, images)
    return quantizer.unpack(packed, width)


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
    _, height, width, *channels = gray.shape
    images, strips, strip_width = _lanes(gray, taps)

    def one_group(pixels: jax.Array, per_image: jax.Array) -> jax.Array:
        in_strips = pixels.reshape(images, -1, strips, strip_width, *channels)
        per_lane = jnp.concatenate([per_image] * strips)
        return rows.diffuse(in_strips, weighting(per_lane), size, quantizer, taps, serpentine)

    pixels = in_whole_blocks(gray, (images, BLOCK, strips * strip_width))
    return quantizer.unpack(_over_groups(one_group, pixels, per_image, images)[:, :height], width)


def _over_groups(
    scan: Callable[..., jax.Array], padded: jax.Array, per_image: jax.Array, images: int
) -> jax.Array:
    """Runs a scan on each group of so many images, and drops those that pad the last."""
    count = len(per_image)
    per_image = jnp.pad(per_image, [(0, -count % images)] + [(0, 0)] * (per_image.ndim - 1))
    groups = [array.reshape(-1, images, *array.shape[1:]) for array in (padded, per_image)]
    return lax.collapse(lax.map(lambda group: scan(*group), groups), 0, 2)[:count]


def _group_size(gray: jax.Array, most: int) -> int:
    """Of about equal groups. A CPU streams the images, so that only their lanes count."""
    policy = backend.policy()
    most = most if policy.is_cpu else min(most, policy.per_step(4 * gray[0].size))
    return backend.equal_parts(len(gray), math.ceil(len(gray) / most))[1]


def _lanes(gray: jax.Array, taps: Taps) -> tuple[int, int, int]:
    """The images in a group, the strips of each and their width, so as to fill whole vectors."""
    policy, count, width = backend.policy(), len(gray), gray.shape[2]
    vector, strips = policy.vector, policy.least_lanes
    # A row scan keeps twice as much for each lane as a wavefront.
    images = _group_size(gray, policy.lanes // 2)
    if policy.is_cpu:
        if count * width < policy.strip_pixels and count < vector:
            return 1, 1, _whole(width, BLOCK)
        if images > strips - vector or width <= BLOCK:
            return _whole(images, vector), 1, _whole(width, BLOCK)
        images = _whole(images, vector) if images > 2 * vector else images
        strips = _whole(math.ceil(strips / images), vector // math.gcd(images, vector))
    strip_width = _whole(max(math.ceil(width / strips), *(abs(ahead) for _, ahead in taps)), BLOCK)
    return images, strips, strip_width


def _whole(number: int, step: int) -> int:
    return number + -number % step
