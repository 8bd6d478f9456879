"""Mends the line along which two restored regions meet.

Each was restored as if the page ended there, and its last pixels are the least sure. Where the
picture is smooth, their errors would show as a line, so they are filled in from their own side.
Detail that is stronger than those errors is kept, and so is an edge between two pictures.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from halftone_jax.core.pixels import white_of
from halftone_jax.forensics.regions import Area
from halftone_jax.forensics.restore.tiling import Tile, blend, map_tiles

_LAST_ERROR, _NEXT_ERROR = 0.09, 0.035  # To be expected in the last two pixels, of white.
_FILL, _ALONG, _REACH = 1.0, 3.0, 20  # The widths of two Gaussians, and how far both reach.


def mend_seams(pixels: np.ndarray, areas: Sequence[Area]) -> None:
    """Changes a page [..., height, width] in place."""
    for area, other in itertools.permutations(areas, 2):
        left, top = np.maximum(np.maximum(area.box[:2], other.box[:2]) - _REACH, 0).tolist()
        ends = np.minimum(area.box[2:], other.box[2:]) + _REACH
        right, bottom = np.minimum(ends, pixels.shape[:-3:-1]).tolist()
        if left < right and top < bottom:
            masks = np.stack([mask_in(one, (left, top, right, bottom)) for one in (area, other)])
            _mend(pixels[..., top:bottom, left:right], masks)


def mask_in(area: Area, box: tuple[int, int, int, int]) -> np.ndarray:
    """Which pixels of any box on the page belong to the area."""
    canvas = np.zeros((box[3] - box[1], box[2] - box[0]), bool)
    area.within(Area(box, canvas)).paint(canvas, True)
    return canvas


def _mend(pixels: np.ndarray, masks: np.ndarray) -> None:
    """The pixels of the first mask that lie beside the second."""

    white, source = white_of(pixels.dtype), pixels.copy()

    def mend(tile: Tile) -> np.ndarray:
        (own, other), near = tile.outer, source[..., *tile.window]
        if other.any() and (band := own & ndimage.maximum_filter(other, 5)).any():
            detail = np.nan_to_num(near - _mean(near, own & ~band, _FILL))
            error = white * np.where(ndimage.maximum_filter(other, 3), _LAST_ERROR, _NEXT_ERROR)
            strength = _mean((detail / error) ** 2, band, _ALONG)
            shares = np.where(band, 1 / np.maximum(strength - 1, 1), 0)  # Wiener's, but bolder.
            near = blend(near, near - detail, shares)
        return tile.without_halo(near)

    map_tiles(mend, masks, pixels, halo=_REACH)


def _mean(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Around each pixel, of those in the mask. NaN where there are none."""
    sums, weights = (
        ndimage.gaussian_filter(plane, sigma, axes=(-2, -1))
        for plane in (values * mask.astype(float), mask.astype(float))
    )
    return sums / np.where(weights > 1e-4, weights, np.nan)
