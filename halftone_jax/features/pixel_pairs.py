"""How often two pixels at each offset are both black, unlike or both white (Zeng et al., 2016).

Only white pairs are counted, and only for half of the offsets. The other half is their mirror
image, and the other two matrices follow from how many white pixels have a partner at all.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Num

from halftone_jax.core import backend, cores, jax_pixels, xla
from halftone_jax.core.pixels import is_two_level

MAX_RADIUS = 64
_WORD = 32
_SLICES = 15
_STRETCH = _SLICES << 8  # Its counts stay below 2**24, where float32 is exact.


class PixelPairs(NamedTuple):
    """Matrices [..., L, L]. The entry [R + dy, R + dx] is for partners dy down and dx across."""

    m00: Float[Array, "*b l l"]
    m10: Float[Array, "*b l l"]
    m11: Float[Array, "*b l l"]


def pixel_pairs(
    halftone: ArrayLike,
    radius: int = 5,
    *,
    block: int | None = None,
    normalize: bool = True,
    check_range: bool = True,
) -> PixelPairs:
    """The pixel-pair matrices M00, M10 and M11 of Zeng et al., section 3.

    Args:
        halftone: [..., height, width], see `jax_pixels.Image`. Gray levels p and q in [0, 1] add
            pq to M11, (1 - p)(1 - q) to M00 and the rest to M10. Black and white is counted as
            bits, which is much faster; under `jit`, pass it as bool for that.
        radius: R, the greatest offset along each axis. The matrices have the side L = 2R + 1.
        block: The paper's K: pairs stay inside K x K blocks, and pixels left over at the right
            and bottom are ignored. By default the whole image is one block.
        normalize: Whether each matrix sums to 1, as in the paper; one without pairs is zeros.
            Otherwise they hold counts: int32 for bool input, and float32 for any other.
        check_range: Pass False for floats that stray outside [0, 1], such as noisy pixels.
    """
    # NumPy's bools go as bytes and are compared on the device, which saves a copy.
    as_bytes = isinstance(halftone, np.ndarray) and halftone.dtype == bool
    pixels = np.asarray(halftone).view(np.uint8) if as_bytes else halftone
    image = (jax_pixels.as_image if as_bytes else jax_pixels.as_dots)(
        pixels, check_range=check_range
    )
    if not 0 <= operator.index(radius) <= MAX_RADIUS:
        raise ValueError(f"radius must be from 0 to {MAX_RADIUS}, got {radius}")
    if block is not None and operator.index(block) < 1:
        raise ValueError(f"block must be at least 1, got {block}")
    if image.shape[-2] * image.shape[-1] >= 2**31:
        raise ValueError(f"pairs are counted in int32, too few for an image of {image.shape[-2:]}")
    is_bool = as_bytes or image.dtype == bool
    bits = is_bool or (jax_pixels.is_at_hand(image) and is_two_level(np.asarray(image)))
    count = _counter(int(radius), block, normalize, bits, "i4" if is_bool else "f4")
    return cores.over_batch(count, image.shape[:-2], image, work=0 if bits else 8)


def normalized(counts: Num[Array, "*b l l"]) -> Float[Array, "*b l l"]:
    """Scales each matrix to sum to 1, or to zeros if it has no pairs."""
    counts = jnp.asarray(counts, jnp.float32)
    total = counts.sum((-2, -1), keepdims=True)
    return jnp.where(total > 0, counts / jnp.where(total > 0, total, 1), 0)


@functools.cache
def _counter(*settings: Any) -> Partial:
    return Partial(jax.jit(functools.partial(_pixel_pairs, *settings)))


def _pixel_pairs(
    radius: int, block: int | None, normalize: bool, bits: bool, dtype: str, images: Array
) -> PixelPairs:
    *batch, height, width = images.shape
    count = functools.partial(_count_image, radius=radius, block=block, bits=bits)
    flat = images.reshape(-1, height, width)
    memory = height * width * (1 if bits else 16)
    counts = backend.map_items(count, flat, item_bytes=memory, alone=False)
    counts = counts.reshape(*batch, *counts.shape[1:]).astype(dtype)
    return PixelPairs(*jnp.moveaxis(normalized(counts) if normalize else counts, -3, 0))


def _count_image(image: Array, radius: int, block: int | None, bits: bool) -> Num[Array, "3 l l"]:
    count = _count_bits if bits else _count_grays
    if block is None:
        return count(image, radius)
    height, width = (min(block, side) for side in image.shape)
    rows, cols = image.shape[0] // height, image.shape[1] // width
    blocks = image[: rows * height, : cols * width].reshape(rows, height, cols, width)
    blocks = blocks.swapaxes(1, 2).reshape(-1, height, width)
    return jax.vmap(lambda one: count(one, radius))(blocks).sum(0)


def _count_bits(image: Array, radius: int) -> Num[Array, "3 l l"]:
    """Counts 32 pairs with one AND and one population count.

    The image is cut into 32 bands, and bit k of every word belongs to band k. So neighbouring
    pixels lie in neighbouring words, at the same bit, and an offset is a plain slice. Below the
    last row of words come the first rows again, shifted by one band.
    """
    depth = -(-len(image) // _WORD)
    whole = len(image) // depth
    words = _as_bits(image, depth)
    if missing := -len(image) % depth:  # Padding only the last band saves a copy of the image.
        words |= (
            jnp.pad(image[whole * depth :] != 0, ((0, missing), (0, 0))).astype(jnp.uint32) << whole
        )
    joined = _join_rows(words, radius)
    partners = xla.apart(jnp.concatenate)([joined >> k for k in range(2 + radius // depth)])
    sums = _correlate(joined, partners, _offsets(image, radius), _common_bits)
    white = _mirrored(sums.astype(jnp.int32).sum(0), radius)
    return _complete(image != 0, white, white[radius, radius])


def _as_bits(image: Array, depth: int) -> Array:
    """Whole band k as bit k. By way of bytes, since a sum over all bands does not vectorise."""

    def joined(parts: Any, bits: int, dtype: jax.typing.DTypeLike) -> Array:
        return functools.reduce(
            operator.or_, (p.astype(dtype) << bits * k for k, p in enumerate(parts))
        )

    def to_bytes(pixels: Array) -> list[Array]:
        size = depth * image.shape[1]
        bands = [pixels[k * size : (k + 1) * size] != 0 for k in range(len(image) // depth)]
        return [joined(bands[k : k + 8], 1, jnp.uint8) for k in range(0, len(bands), 8)]

    parts = xla.apart(to_bytes)(image.ravel())
    return xla.apart(lambda parts: joined(parts, 8, jnp.uint32))(parts).reshape(depth, -1)


def _common_bits(pairs: list[tuple[Array, Array]]) -> Array:
    """Without AVX-512, a population count is dear. Full adders (Harley and Seal) leave four."""
    words, total, power = [ours & theirs for ours, theirs in pairs], jnp.uint32(0), 0
    while words:
        carries = []
        while len(words) > 2:
            a, b, c, *words = words
            words.append(a ^ b ^ c)
            carries.append(a & b | (a ^ b) & c)
        total += sum(map(lax.population_count, words)) << power
        words, power = carries, power + 1
    return total


def _count_grays(image: Array, radius: int) -> Num[Array, "3 l l"]:
    # Count the rarer colour: as a small difference of large sums it would be lost to rounding.
    inverted = _sum(jax_pixels.to_unit(image)) > image.size / 2
    negative = 1 - image if jnp.issubdtype(image.dtype, jnp.floating) else ~image
    image = jnp.where(inverted, negative, image)
    joined = _join_rows(image, radius)
    sums = _correlate(joined, joined, _offsets(image, radius), _products, jax_pixels.to_unit)
    gray = jax_pixels.to_unit(image)
    counts = _complete(gray, _mirrored(sums.sum(0), radius), _sum(gray))
    return jnp.where(inverted, counts[::-1], counts)


def _products(pairs: list[tuple[Array, Array]]) -> Array:
    return functools.reduce(operator.add, (ours * theirs for ours, theirs in pairs))


def _join_rows(plane: Array, radius: int) -> Array:
    """The rows end to end, with zeros between them so that no pair wraps round."""
    return xla.zero_extended(plane, radius, axis=1).ravel()


def _offsets(image: Array, radius: int) -> np.ndarray:
    """How far along the joined rows each partner lies, from the matrix's centre to its end."""
    down = np.arange(radius + 1) * (image.shape[1] + radius)
    return np.add.outer(down, np.arange(-radius, radius + 1)).ravel()[radius:]


def _mirrored(half: Array, radius: int) -> Num[Array, "l l"]:
    return jnp.concatenate([half[:0:-1], half]).reshape(2 * radius + 1, -1)


def _correlate(
    ours: Array,
    theirs: Array,
    offsets: np.ndarray,
    sum_of_products: Callable[[list[tuple[Array, Array]]], Array],
    widen: Callable[[Array], Array] = lambda values: values,
) -> Float[Array, "stretches offsets"]:
    """The sum of the products of ours[i] and theirs[i + offset], over each stretch of i.

    XLA adds slices far faster than it reduces, and reduces floats far faster than integers. So a
    stretch's `_SLICES` parts are added first, and what remains is summed in float32.
    """
    stretches, vector = -(-len(ours) // _STRETCH), backend.policy().vector
    lanes = -(-len(ours) // (stretches * _SLICES * vector)) * vector
    length = stretches * _SLICES * lanes
    ours = xla.zero_extended(ours, length - len(ours)).reshape(stretches, _SLICES, lanes)
    theirs = widen(xla.zero_extended(theirs, length + int(offsets[-1]) - len(theirs)))

    @jax.vmap
    def theirs_from(start: Array) -> Array:
        return lax.dynamic_slice_in_dim(theirs, start, lanes, allow_negative_indices=False)

    def add_stretch(start: Array, parts: Array) -> Array:
        parts = xla.apart(widen)(parts)
        pairs = [(parts[k][None], theirs_from(start + k * lanes + offsets)) for k in range(_SLICES)]
        return _sum(sum_of_products(pairs).astype(jnp.float32), axis=-1)

    starts = jnp.arange(0, length, _SLICES * lanes)
    return backend.map_items(
        add_stretch, starts, ours, item_bytes=4 * lanes * len(offsets), alone=True
    )


def _sum(values: Array, axis: int | None = None) -> Array:
    # Rounding changes no value here. It keeps the work before it out of the library call that XLA
    # makes for a sum, which would first write each operand to memory.
    return lax.reduce_precision(values, exponent_bits=8, mantissa_bits=23).sum(axis)


def _complete(image: Array, both_white: Num[Array, "l l"], white: Array) -> Num[Array, "3 l l"]:
    """M00, M10 and M11, from M11 and the sum of the image."""
    radius, dtype = len(both_white) // 2, both_white.dtype
    rows, lonely_rows = _border(image.shape[0], radius)
    cols, lonely_cols = _border(image.shape[1], radius)
    row_strip, col_strip = image[rows].astype(dtype), image[:, cols].astype(dtype)
    dot = functools.partial(jnp.matmul, precision="highest")
    with_partner = (
        white
        - dot(lonely_rows, row_strip.sum(1))[:, None]
        - dot(lonely_cols, col_strip.sum(0))[None, :]
        + dot(dot(lonely_rows, row_strip[:, cols]), lonely_cols.T)
    )
    pairs = np.outer(image.shape[0] - lonely_rows.sum(1), image.shape[1] - lonely_cols.sum(1))
    white_black = with_partner - both_white
    unlike = white_black + white_black[::-1, ::-1]
    counts = jnp.stack([pairs - both_white - unlike, unlike, both_white])
    return jnp.where(pairs > 0, counts, 0)


def _border(size: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The places near the ends of an axis, and for each offset which of them have no partner."""
    places = np.union1d(np.arange(min(radius, size)), np.arange(max(size - radius, 0), size))
    partners = places + np.arange(-radius, radius + 1)[:, None]
    return places, (partners < 0) | (partners >= size)
