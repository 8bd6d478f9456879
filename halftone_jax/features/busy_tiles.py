"""Samples a page of any size by the tiles that hold the most dots."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8
from numpy.lib.stride_tricks import sliding_window_view

from halftone_jax.core.pixels import to_bytes

SIDE = 64
BLOCK = 8
"""A page narrower than `SIDE` gets narrower tiles, in whole blocks of this side."""
MOST_TILES = 32
_MOST_CANDIDATES = 400


class Tiles(NamedTuple):
    """Pieces of a page, and the row and column at which each starts."""

    pixels: UInt8[np.ndarray, "n h w"]
    corners: Int[np.ndarray, "n 2"]

    def spread(self, most: int) -> Tiles:
        """At most this many of the tiles, evenly spread."""
        count = len(self.pixels)
        if count <= most:
            return self
        kept = np.arange(most) * count // most
        return Tiles(self.pixels[kept], self.corners[kept])


def busy_tiles(page: np.ndarray) -> Tiles:
    """Up to `MOST_TILES` tiles of a page [height, width], leaving out margins and flat areas."""
    shape = [min(SIDE, length - length % BLOCK) for length in page.shape]
    counts = np.maximum(1, np.round(np.divide(page.shape, shape)))
    counts = np.ceil(counts * min(1, np.sqrt(_MOST_CANDIDATES / counts.prod()))).astype(int)
    rows, cols = (
        np.arange(count) * (length - side) // max(1, count - 1)
        for count, length, side in zip(counts, page.shape, shape, strict=True)
    )
    corners = np.stack([rows.repeat(len(cols)), np.tile(cols, len(rows))], 1)
    pixels = to_bytes(sliding_window_view(page, shape)[corners[:, 0], corners[:, 1]])
    edges = _edge_counts(pixels)
    # Text is less busy than most dots, so be choosy when there is enough to choose from.
    kept = edges >= edges.max() / 2
    if kept.sum() < MOST_TILES // 2:
        kept = edges >= edges.max() / 4
    return Tiles(pixels[kept], corners[kept]).spread(MOST_TILES)


def _edge_counts(tiles: np.ndarray) -> np.ndarray:
    """How often neighbours differ by more than a JPEG's ripple, on every third row and column."""
    ripple = (int(tiles.max()) - int(tiles.min())) // 20
    pairs = (tiles[:, ::3, 1:], tiles[:, ::3, :-1]), (tiles[:, 1::3], tiles[:, :-1:3])
    return np.add(*((np.maximum(*pair) - np.minimum(*pair) > ripple).sum((1, 2)) for pair in pairs))
