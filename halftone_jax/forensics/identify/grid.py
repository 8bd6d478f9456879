"""Finds a halftone's own pixels and grays in a file that enlarged, recoloured or compressed it."""

import dataclasses

import numpy as np

from halftone_jax.core.pixels import to_bytes
from halftone_jax.features.busy_tiles import BLOCK, Tiles, busy_tiles
from halftone_jax.forensics.identify.grays import find_grays, histogram_of, two_means

MIN_SIDE = 2 * BLOCK
MAX_SCALE = 16


@dataclasses.dataclass(frozen=True)
class Grid:
    """How a halftone lies in a file.

    Attributes:
        grays: Those in use, rising, from 0 to 1.
        scale: The side of one dot, in the file's pixels.
        offset: The row and column, below `scale`, at which the first whole dot starts.
    """

    grays: tuple[float, ...]
    scale: int = 1
    offset: tuple[int, int] = (0, 0)

    def sample(self, pixels: np.ndarray) -> np.ndarray:
        """The middle pixel of each whole dot of [..., height, width]."""
        rows, cols = (
            slice(start + self.scale // 2, length - (length - start) % self.scale, self.scale)
            for start, length in zip(self.offset, pixels.shape[-2:], strict=True)
        )
        return pixels[..., rows, cols]

    def indices(self, pixels: np.ndarray) -> np.ndarray:
        """The index in `grays` of each pixel, as uint8."""
        pixels, grays = to_bytes(pixels), 255 * np.array(self.grays)
        indices = np.zeros(pixels.shape, np.uint8)
        for midpoint in (grays[:-1] + grays[1:]) / 2:
            indices += pixels > int(midpoint)
        return indices

    def dots(self, pixels: np.ndarray) -> np.ndarray:
        """The halftone as it was made, as indices into `grays`."""
        return self.indices(self.sample(np.asarray(pixels)))


def find_grid(pixels: np.ndarray) -> Grid | None:
    """The grid of a page [height, width]. None if it is tiny, blank or of continuous tone."""
    return grid_of(busy_tiles(pixels)) if min(pixels.shape) >= MIN_SIDE else None


def grid_of(tiles: Tiles) -> Grid | None:
    """`find_grid`, from a page's tiles."""
    grays = find_grays(tiles.pixels)
    if grays is None:
        return None
    grid = Grid(tuple((grays / 255).tolist()))
    return Grid(grid.grays, *_enlargement(grid.indices(tiles.pixels), tiles.corners))


def light_and_dark(tiles: Tiles) -> Grid:
    """The two grays that best stand for tiles of continuous tone."""
    return Grid(tuple((two_means(histogram_of(tiles.pixels)) / 255).tolist()))


def _enlargement(indices: np.ndarray, corners: np.ndarray) -> tuple[int, tuple[int, int]]:
    """The largest scale on whose grid nearly all edges lie, and that grid's offset."""
    edges = (
        (indices[:, 1:] != indices[:, :-1]).view(np.uint8).sum(2, dtype=np.uint8),
        (indices[:, :, 1:] != indices[:, :, :-1]).view(np.uint8).sum(1, dtype=np.uint8),
    )
    # In a picture at its own size, many edges are followed by another at once.
    if any(np.minimum(e[:, 1:], e[:, :-1]).sum() > 0.3 * e.sum() for e in edges):
        return 1, (0, 0)
    for scale in range(MAX_SCALE, 1, -1):
        offsets = []
        for counts, starts in zip(edges, corners.T, strict=True):
            places = (starts[:, None] + np.arange(1, counts.shape[1] + 1)) % scale
            by_place = np.bincount(places.ravel(), counts.ravel(), scale)
            if by_place.max() > 0.9 * by_place.sum():
                offsets.append(int(by_place.argmax()))
        if len(offsets) == 2:
            return scale, (offsets[0], offsets[1])
    return 1, (0, 0)
