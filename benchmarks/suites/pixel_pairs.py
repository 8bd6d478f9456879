"""Pixel pairs of bool images with L = 11, beside NumPy's `packbits` and `bitwise_count`."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import timing
from halftone_jax.features.pixel_pairs import pixel_pairs

SHAPES = ((64, 64), (512, 512), (2047, 3001), (3, 256, 256), (257, 256, 256), (64, 512, 512))
_PIXELS_AT_ONCE = 1 << 21


def numpy_pairs(halftones: np.ndarray, radius: int = 5) -> np.ndarray:
    """M00, M10 and M11 as [3, n, L, L], taking as many images at a time as suit the cache."""
    images = halftones.reshape(-1, *halftones.shape[-2:])
    step = max(_PIXELS_AT_ONCE // images[0].size, 1)
    parts = [_count(images[start : start + step], radius) for start in range(0, len(images), step)]
    counts = np.concatenate(parts, axis=1)
    return counts / np.maximum(counts.sum((-2, -1), keepdims=True), 1)


def _count(images: np.ndarray, radius: int) -> np.ndarray:
    """Takes our shortcuts: white pairs only, half of the offsets, and sums along the borders."""
    count, height, width = images.shape
    packed = np.packbits(images, axis=-1, bitorder="little")
    stride = (width + radius) // 64 + 1  # Words in a row, with a margin of zeros.
    packed = np.pad(packed, ((0, 0), (0, 0), (0, 8 * stride - packed.shape[-1])))
    words = packed.view(np.uint64).reshape(count, -1)
    around = np.pad(words, ((0, 0), (1, 1)))
    white = np.zeros((count, 2 * radius + 1, 2 * radius + 1), np.int64)
    for dx in range(-radius, radius + 1):
        if dx >= 0:
            moved = words >> dx | around[:, 2:] << (64 - dx)
        else:
            moved = words << -dx | around[:, :-2] >> (64 + dx)
        for dy in range(dx < 0, radius + 1):
            both = words[:, : (height - dy) * stride] & moved[:, dy * stride :]
            total = np.bitwise_count(both).sum(-1, dtype=np.uint32)
            white[:, radius + dy, radius + dx] = white[:, radius - dy, radius - dx] = total

    edge = np.r_[:radius, -radius:0]
    offsets = np.arange(-radius, radius + 1)
    lost = np.where(edge >= 0, edge < -offsets[:, None], edge >= -offsets[:, None]).astype(int)
    with_partner = (
        white[:, radius, radius, None, None]
        - (images[:, edge].sum(2) @ lost.T)[:, :, None]
        - (images[:, :, edge].sum(1) @ lost.T)[:, None, :]
        + lost @ images[:, edge][:, :, edge] @ lost.T
    )
    unlike = with_partner + with_partner[:, ::-1, ::-1] - 2 * white
    pairs = np.outer(height - abs(offsets), width - abs(offsets))
    return np.stack([pairs - unlike - white, unlike, white])


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """The time does not depend on the picture, so the dots are random."""
    for shape in SHAPES:
        dots = np.random.default_rng(0).integers(0, 2, shape, dtype=bool)
        comparison = timing.compare(
            f"pixel pairs, {'x'.join(map(str, shape))}",
            functools.partial(pixel_pairs, dots),
            {"NumPy": functools.partial(numpy_pairs, dots)},
            rounds=12,  # On shared cores, XLA's threads have slow spells that last a second.
        )
        expected = numpy_pairs(dots)
        np.testing.assert_allclose(np.reshape(pixel_pairs(dots), expected.shape), expected, 1e-5)
        yield comparison
