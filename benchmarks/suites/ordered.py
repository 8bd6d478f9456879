"""Ordered dither beside `dithering`, and beside NumPy, which runs at the speed of memory."""

from collections.abc import Iterator
from pathlib import Path

import dithering
import numpy as np

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    yield from map(_against_peers, [(2047, 3001), (256, 256, 256)])


def _against_peers(shape: tuple[int, ...]) -> Comparison:
    gray = picture(*shape)
    screen = hj.METHODS["bayer_8"]
    assert isinstance(screen, hj.Screen)
    tile = (screen.tile * 255).astype(np.uint8)
    page = np.tile(tile, (shape[-2] // 8 + 1, shape[-1] // 8 + 1))[: shape[-2], : shape[-1]].copy()
    images = gray.reshape(-1, *shape[-2:])
    return compare(
        f"bayer_8, {label(shape)}",
        lambda: np.asarray(hj.halftone(gray, "bayer_8")),
        {
            "dithering": lambda: [dithering.dither(image, "bayer8x8") for image in images],
            "NumPy": lambda: (gray > page).view(np.uint8) * np.uint8(255),
        },
    )
