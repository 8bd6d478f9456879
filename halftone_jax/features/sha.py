"""Stochastic halftone analysis (SHA), after Lau and Arce, as Guo and Sankarasrinivasan use it.

The points of a patch are its minority pixels, of density q. A(d) is the number of point pairs at
offset d over the number of pixel pairs at that offset. P(f) is |DFT|^2 over the number of pixels.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import backend, cores, jax_pixels

SECTORS = 8
"""Sector a of the directional distribution is centred on a * 22.5 degrees, anticlockwise."""

SMALLEST = 8
_OUTER_RADIUS = 8
_NO_POWER = 1e-9  # Above the FFT's rounding noise, and far below the power of a single dot.
BYTES_PER_PIXEL = 85  # Of working memory. With less, a CPU's FFT would use threads, at a loss.


class SHA(NamedTuple):
    """The statistics of patches of side n. Where one is undefined, as on a blank patch, it is 0.

    Attributes:
        ddf: Directional distribution: the mean of A in each sector of a ring, over the mean that
            it would have if A depended on |d| alone. 1 if isotropic.
        rapsd: Radially averaged power spectrum: the mean of P on each ring of `ring_frequencies`.
            g (1 - g) for white noise of gray level g.
        anisotropy: The variance of P on each ring, over the square of its mean. 1 / K for an
            isotropic pattern averaged over K patches.
        pair_correlation: The mean of A over r <= |d| < r + 1 for r = 1 .. n / 2 - 1, over q^2.
            1 for white noise.
    """

    ddf: Float[Array, "*b sectors"]
    rapsd: Float[Array, "*b rings"]
    anisotropy: Float[Array, "*b rings"]
    pair_correlation: Float[Array, "*b radii"]


def ring_frequencies(size: int) -> np.ndarray:
    """The centres of the spectral rings, one DFT bin apart, in cycles per pixel."""
    return np.arange(1, int(size / np.sqrt(2))) / size


def sha(
    patches: ArrayLike,
    *,
    average: bool = False,
    radii: tuple[float, float] | None = None,
    by_distance: bool = True,
) -> SHA:
    """Measures square patches of halftones.

    Args:
        patches: [..., n, n], in any image dtype. Gray pixels count as fractions of a point.
        average: Whether to pool the patches along the last batch axis into one estimate, as for
            the tiles of one pattern. The anisotropy of a single patch is mostly noise.
        radii: The directional distribution's ring r1 <= |d| < r2, within n / 2. By default from 1
            to 8, or to n / 2 if that is less. Sparse dots need a ring wider than their spacing,
            but a ring much wider than that dilutes a direction.
        by_distance: Whether an offset is compared with those of its own length, or else with the
            whole ring, as in the paper's eq. 1. On a grid the sectors hold different lengths, so
            eq. 1 finds directions in isotropic dots. By distance, none is found in a pattern that
            has all the symmetries of a square.
    """
    pixels = jax_pixels.as_dots(patches)
    height, width = pixels.shape[-2:]
    if height != width or width < SMALLEST:
        raise ValueError(
            f"SHA takes square patches of {SMALLEST}x{SMALLEST} or more, got {height}x{width}. "
            "Cut them with halftone_jax.features.patches.tiles"
        )
    if average and (pixels.ndim < 3 or not pixels.shape[-3]):
        raise ValueError(f"average=True needs a batch of patches, got the shape {pixels.shape}")
    inner, outer = radii or (1, min(_OUTER_RADIUS, width // 2))
    if not 0 < inner < outer <= width // 2:
        raise ValueError(f"radii need 0 < r1 < r2 <= {width // 2}, got {radii}")
    groups = pixels if average else pixels[..., None, :, :]
    measure = _measurer(_Directions(float(inner), float(outer), by_distance))
    return cores.over_batch(measure, groups.shape[:-3], groups, work=4)


class _Directions(NamedTuple):
    inner: float
    outer: float
    by_distance: bool


@functools.cache
def _measurer(directions: _Directions) -> Partial:
    return Partial(jax.jit(functools.partial(_measure, directions)))


def _measure(directions: _Directions, groups: Array) -> SHA:
    """The statistics of [..., K, n, n]."""
    *batch, count, size, _ = groups.shape
    flat, memory = groups.reshape(-1, count, size, size), BYTES_PER_PIXEL * count * size * size
    of_group = functools.partial(_of_group, directions)
    curves = backend.map_items(of_group, flat, item_bytes=memory, alone=False)
    return jax.tree.map(lambda curve: curve.reshape(*batch, curve.shape[-1]), curves)


def _of_group(directions: _Directions, patches: Array) -> SHA:
    size = patches.shape[-1]
    gray = jax_pixels.to_unit(patches)
    points = jnp.where(gray.mean((1, 2), keepdims=True) > 0.5, 1 - gray, gray)
    power = _power(points, size) / size**2

    rings, counts = _rings(size)
    rapsd, mean_square = (jnp.dot(p, rings, precision="highest") for p in (power, power**2))
    spread = jnp.maximum(mean_square - rapsd**2, 0) * (counts / (counts - 1))

    padded_power = _power(points, _padded(size))
    means = jnp.dot(padded_power, _autocorrelation_means(size, directions), precision="highest")
    means = jnp.where(means > 0.01 / size**3, means, 0)  # Less than one pair is rounding noise.
    sectors, expected, radial = jnp.split(means, [SECTORS, 2 * SECTORS])
    return SHA(
        ddf=_ratio(sectors, expected, expected > 0),
        rapsd=jnp.where(rapsd > _NO_POWER, rapsd, 0),
        anisotropy=_ratio(spread, rapsd**2, rapsd > _NO_POWER),
        pair_correlation=_ratio(radial, (points.mean((1, 2)) ** 2).mean(), points.any()),
    )


def _power(points: Array, side: int) -> Array:
    """The mean of |DFT|^2 over patches padded with zeros to `side`, in a real FFT's bins."""
    spectra = jnp.fft.rfft2(points, (side, side)).reshape(len(points), -1)
    return (spectra.real**2 + spectra.imag**2).mean(0)


def _padded(size: int) -> int:
    """The side at which no pair within the largest radius wraps around."""
    return size + size // 2


def _ratio(numerator: Array, denominator: Array, defined: Array) -> Array:
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), 0)


def _multiplicity(size: int) -> np.ndarray:
    """How many bins of the whole spectrum each column of a real FFT stands for."""
    return np.where(2 * np.arange(size // 2 + 1) % size == 0, 1, 2)


@functools.cache
def _rings(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that averages a real FFT's bins over each ring, and the rings' sample counts."""
    radius = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    members = np.round(radius * size)[..., None] == np.round(ring_frequencies(size) * size)
    weights = (members * _multiplicity(size)[:, None]).reshape(radius.size, -1)
    return (weights / weights.sum(0)).astype(np.float32), weights.sum(0).astype(np.float32)


@functools.cache
def _autocorrelation_means(size: int, directions: _Directions) -> np.ndarray:
    """The matrix from the padded power to means of A: sectors, as if isotropic, and each radius.

    Those means are linear in the power, so the inverse FFT is done here, once for all patches.
    """
    side = _padded(size)
    offsets = np.fft.fftfreq(side, 1 / side).round()
    down, right = np.meshgrid(offsets, offsets, indexing="ij")
    distance = np.hypot(down, right)
    ring = (directions.inner <= distance) & (distance < directions.outer)
    sector = np.round(np.arctan2(-down, right) / np.pi * SECTORS) % SECTORS
    sectors = [ring & (sector == index) for index in range(SECTORS)]
    peers = (down**2 + right**2 if directions.by_distance else ring).astype(int)
    in_all = np.bincount(peers.ravel())[peers]
    isotropic = [np.bincount(peers.ravel(), part.ravel())[peers] / in_all for part in sectors]
    radial = [np.floor(distance) == radius for radius in range(1, size // 2)]
    regions = np.array([*sectors, *isotropic, *radial])
    pixel_pairs = np.maximum((size - abs(down)) * (size - abs(right)), 1)
    weights = regions / np.maximum(regions.sum((1, 2), keepdims=True), 1) / pixel_pairs
    matrix = np.fft.rfft2(weights).real * _multiplicity(side) / side**2
    return matrix.reshape(len(regions), -1).T.astype(np.float32)
