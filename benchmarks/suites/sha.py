"""All four SHA statistics of 32x32 patches, beside batched SciPy in float32 on every core."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import fft

from benchmarks import timing
from halftone_jax.features.sha import sha

COUNTS = (10_000, 100_000)
_SIZE = 32
_AT_ONCE = 250


def _averagers() -> tuple[np.ndarray, ...]:
    """Matrices that average the spectrum over rings, and pair counts over sectors and rings."""
    down, right = np.meshgrid(*[np.fft.fftfreq(_SIZE, 1 / _SIZE)] * 2, indexing="ij")
    distance, half = np.hypot(down, right), _SIZE // 2 + 1
    rings = np.array([np.round(distance[:, :half]) == k for k in range(1, 22)])
    rings = (rings * np.r_[1, [2] * (half - 2), 1]).reshape(21, -1).T

    near = (distance >= 1) & (distance < 8)
    sector = np.round(np.arctan2(-down, right) / np.pi * 8) % 8
    radial = [np.floor(distance) == radius for radius in range(1, _SIZE // 2)]
    sectors = [near & (sector == a) for a in range(8)]
    alike = (down**2 + right**2)[..., None, None] == down**2 + right**2
    isotropic = [(alike & part).sum((2, 3)) / alike.sum((2, 3)) for part in sectors]
    regions = np.array([*sectors, *isotropic, *radial])
    weights = regions / regions.sum((1, 2), keepdims=True) / (_SIZE - abs(down))
    pairs = np.zeros((len(regions), 48, 48))
    pairs[:, down.astype(int), right.astype(int)] = weights / (_SIZE - abs(right))
    matrices = rings / rings.sum(0), rings.sum(0), pairs.reshape(len(regions), -1).T
    return tuple(matrix.astype(np.float32) for matrix in matrices)


_RINGS, _COUNTS, _REGIONS = _averagers()


def scipy_sha(patches: np.ndarray) -> np.ndarray:
    """Takes as many patches at a time as suit the cache, and pads no more than the radii need."""
    rows = []
    for chunk in np.split(patches, len(patches) // _AT_ONCE):
        points = (chunk ^ (chunk.mean((1, 2), keepdims=True) > 0.5)).astype(np.float32)
        power = (abs(fft.rfft2(points, workers=-1)) ** 2).reshape(len(chunk), -1) / _SIZE**2
        rapsd = power @ _RINGS
        anisotropy = (power**2 @ _RINGS / rapsd**2 - 1) * _COUNTS / (_COUNTS - 1)
        pairs = fft.irfft2(abs(fft.rfft2(points, (48, 48), workers=-1)) ** 2, workers=-1)
        means = pairs.reshape(len(chunk), -1) @ _REGIONS
        radial = means[:, 16:] / points.mean((1, 2))[:, None] ** 2
        rows.append(np.hstack([means[:, :8] / means[:, 8:16], rapsd, anisotropy, radial]))
    return np.concatenate(rows)


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """The time does not depend on the picture, so the dots are random."""
    for count in COUNTS:
        patches = np.random.default_rng(0).integers(0, 2, (count, _SIZE, _SIZE), dtype=bool)
        comparison = timing.compare(
            f"SHA, {count:,} patches",
            functools.partial(sha, patches),
            {"SciPy": functools.partial(scipy_sha, patches)},
            rounds=7 if count <= 10_000 else 2,
        )
        np.testing.assert_allclose(np.hstack(sha(patches)), scipy_sha(patches), atol=1e-3)
        yield comparison
