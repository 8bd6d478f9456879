"""Mean products of two, three and four nearby dots, in bands of tone and of detail.

A kernel leaves its mark on every such product, but so does the picture. Sorting 8x8 blocks into
bands keeps the picture's share apart. Pairs look the same upside down; triples do not, and show
which way the errors went. With dots as -1 and 1, a product is an XOR, and 32 of them are a word.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from halftone_jax.core import backend

SIDE = 256
"""Of the tiles that `band_sums` takes."""

BLOCK = 8
BLOCKS = SIDE // BLOCK - 1
"""Along each side. Shapes reach up and to the right, so the top and the right edge start none."""

_REACH = 5
_WINDOWS = (2, (5, _REACH + 1)), (4, (3, 3)), (4, (2, 4)), (3, (3, 5))  # Dots, and where they lie.
_CONTRASTS = np.linspace(0, 1, 7)  # |2 * gray - 1| at each band's peak. The last has no band.
_DETAILS = np.log([0.04, 0.1, 0.25])  # The deviation of the blurred dots, likewise.
_STRIDE, _BLUR, _BLOCK_BLUR = 4, 1.8, 3.5
_TILE_BYTES = 1 << 23  # The memory that one tile works on.
_PRIOR_BLOCKS = 2  # Pulls the means of nearly empty bands to 0.

Shape = frozenset[tuple[int, int]]


def _at_origin(points: list[tuple[int, int]]) -> Shape:
    low_up, low_right = np.min(points, axis=0).tolist()
    return frozenset((up - low_up, right - low_right) for up, right in points)


def _shapes() -> list[Shape]:
    """Sets of (rows up, columns right), each once up to a shift: the even-sized ones first."""
    choices = (itertools.combinations(np.ndindex(window), size) for size, window in _WINDOWS)
    return list(dict.fromkeys(_at_origin([*points]) for points in itertools.chain(*choices)))


SHAPES = _shapes()
BANDS = (len(_CONTRASTS) - 1) * len(_DETAILS)
FEATURES = len(SHAPES) + 3
_SIZES = np.array([len(shape) for shape in SHAPES])
_MIRRORED = [SHAPES.index(_at_origin([(up, -right) for up, right in shape])) for shape in SHAPES]


@jax.jit
def band_sums(
    tiles: Bool[ArrayLike, "n side side"], sizes: Int[ArrayLike, "n 2"]
) -> Float[Array, "n 2 bands features"]:
    """Sums over the blocks of each tile, for even and for odd rows. Those of several tiles add up.

    Args:
        tiles: True is white.
        sizes: The height and width of each tile's real part, at its top left.

    Returns:
        Along the last axis, each shape's mean product less that of independent dots, and then the
        contrast, the detail and the number of blocks.
    """
    return backend.map_items(_sums_of_tile, tiles, sizes, item_bytes=_TILE_BYTES, alone=True)


def band_features(
    sums: Float[np.ndarray, "*b 2 bands features"], *, serpentine: bool
) -> Float[np.ndarray, "*b bands features"]:
    """The means of each band, and last its number of blocks, as if of one tile at most.

    On the assumption of a serpentine scan, odd rows count in mirror image.
    """
    even, odd = sums[..., 0, :, :], sums[..., 1, :, :]
    totals = even + (odd[..., [*_MIRRORED, -3, -2, -1]] if serpentine else odd)
    counts = totals[..., -1:]
    counts_in_tile = counts / np.maximum(counts.sum(-2, keepdims=True) / BLOCKS**2, 1)
    means = totals[..., :-1] / np.maximum(counts, 1e-9)
    trust = counts_in_tile / (counts_in_tile + _PRIOR_BLOCKS)
    return np.concatenate([means * trust, counts_in_tile], axis=-1)


def _sums_of_tile(dots: Array, size: Array) -> Array:
    ends = BLOCK * jnp.arange(2, BLOCKS + 2)
    used = jnp.outer(ends <= size[0], ends <= size[1])
    tone, detail = _tone_and_detail(dots)
    contrast = abs(tone)
    members = _hats(contrast, _CONTRASTS)[:-1, None] * _hats(detail, _DETAILS)[None]
    members = members.reshape(BANDS, -1) * used.reshape(1, -1)
    means = 1 - _black_is_odd(dots).astype(jnp.float32) / 16
    # Inverting the picture inverts the products of three, and nothing else.
    even, odd = jnp.split(means, [int(np.sum(_SIZES % 2 == 0))])
    sums = jnp.concatenate(
        [
            jnp.einsum("spn,bn->pbs", even, members, precision="highest"),
            jnp.einsum("spn,bn->pbs", odd, members * jnp.sign(tone)[None], precision="highest"),
        ],
        axis=-1,
    )
    others = jnp.stack(
        [contrast**2, contrast**3, contrast**4, contrast, detail, jnp.ones_like(tone)], 1
    )
    others = jnp.broadcast_to(jnp.matmul(members, others, precision="highest"), (2, BANDS, 6))
    return jnp.concatenate([sums - others[..., _SIZES - 2], others[..., 3:]], axis=-1) / 2


def _black_is_odd(dots: Array) -> Array:
    """[shape, row parity, block]: at how many of 32 places the shape covers an odd number."""
    octets = jnp.packbits(~dots, axis=1, bitorder="little").astype(jnp.uint32)
    shifts = np.arange(_REACH + 1, dtype=np.uint32)[:, None, None]
    octets = (octets[:, :-1] | octets[:, 1:] << 8)[None] >> shifts & 255
    words = sum(octets[:, k : SIDE - 6 + k] << 4 * k for k in (0, 2, 4, 6))  # Rows of one parity.
    starts = range(BLOCK - _REACH, BLOCK + 2)
    planes = jnp.stack([words[:, start::BLOCK][:, :BLOCKS] for start in starts])  # type: ignore[index]
    planes = jnp.pad(planes.reshape(-1, BLOCKS**2), ((0, 1), (0, 0)))  # Zeros fill small shapes.
    planes = lax.optimization_barrier(planes)

    rows = np.full((4, len(SHAPES), 2), len(planes) - 1)
    for index, shape in enumerate(SHAPES):
        for point, (up, right) in enumerate(shape):
            rows[point, index] = (_REACH - up + np.arange(2)) * (_REACH + 1) + right
    first, second, third, fourth = (planes.at[row].get(mode="promise_in_bounds") for row in rows)
    return lax.population_count(first ^ second ^ third ^ fourth).astype(jnp.int32)


def _tone_and_detail(dots: Array) -> tuple[Array, Array]:
    """For each block, the mean of the blurred dots from -1 to 1, and the log of their deviation."""
    pixels, samples = np.arange(SIDE), np.arange(1.5, SIDE, _STRIDE)
    centres = BLOCK * np.arange(BLOCKS) + 3.5
    blur = _gaussians(samples, pixels, _BLUR)
    down = _gaussians(centres + BLOCK - 1, samples, _BLOCK_BLUR)
    across = _gaussians(centres + 1, samples, _BLOCK_BLUR)
    with jax.default_matmul_precision("highest"):
        blurred = blur @ jnp.where(dots, jnp.float32(1), -1) @ blur.T
        mean, square = ((down @ power @ across.T).ravel() for power in (blurred, blurred**2))
    return mean, jnp.log(jnp.maximum(square - mean**2, 1e-4)) / 2


def _gaussians(centres: np.ndarray, places: np.ndarray, sigma: float) -> Array:
    distances = abs(centres[:, None] - places) / sigma
    weights = np.exp(-0.5 * distances**2) * (distances < 4)  # Subnormal tails would be slow.
    return jnp.asarray(weights / weights.sum(1, keepdims=True), jnp.float32)


def _hats(values: Array, peaks: np.ndarray) -> Array:
    """[peak, value]: shares that fall linearly from each of the evenly spaced peaks to the next."""
    position = jnp.clip((values - float(peaks[0])) / float(peaks[1] - peaks[0]), 0, len(peaks) - 1)
    return jnp.maximum(
        1 - abs(position[None] - np.arange(len(peaks), dtype=np.float32)[:, None]), 0
    )
