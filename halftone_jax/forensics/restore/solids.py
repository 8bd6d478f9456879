"""Eases a restored picture into the solid areas of a method that prints light grays as paper.

Atkinson's kernel makes no dots above a gray of 7/8. So the picture stops short of white where the
dots end, and beside paper that stays white this would be a step. Beside type it does not stop
short, and nothing changes.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from halftone_jax.core.pixels import white_of
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.regions import Area
from halftone_jax.forensics.restore.seams import mask_in
from halftone_jax.forensics.restore.tiling import Tile, blend, map_tiles

FAINT_STEP = 0.04
"""A method that comes this close to black or white leaves no step worth easing."""

_RIM, _TRUSTED, _FADED = 3, 8, 40  # Pixels from the nearest dot.
_BOX = 39  # Two box filters of this size reach from any fading pixel to the rim.
_SIDE = 256
_LAST_DOTS = 0.04  # How much darker than the method's lightest gray its last dots may look.


def solid_within(weights: np.ndarray | None, thresholds: np.ndarray | None) -> tuple[float, float]:
    """How far from black and from white a kernel that loses error, or a screen, makes no dots."""
    if thresholds is not None:
        return float(thresholds.min()), float(1 - thresholds.max())
    lost = 0 if weights is None else float(1 - weights.sum())
    return lost / 2, lost / 2


def eased(gray: np.ndarray, dots: np.ndarray, grid: Grid, ends: Sequence[int]) -> np.ndarray:
    """The restored `gray` of `dots`, both [height, width], faded into solids of these grays.

    Args:
        gray: In any image dtype but bool.
        dots: At their own pixels.
        grid: For their grays.
        ends: Indices into those: of the lightest, the darkest, or both.
    """
    white = white_of(gray.dtype)

    def ease(tile: Tile) -> np.ndarray:
        indices, result = grid.indices(tile.outer), gray[tile.window]
        for end in ends:
            solid = indices == end
            if solid.all() or not ndimage.minimum_filter(solid, 2 * _RIM - 1).any():
                continue
            distances = ndimage.distance_transform_edt(solid)
            is_rim, tone = (distances > _RIM) & (distances < _TRUSTED), white * grid.grays[end]
            shortfall = _spread(is_rim * (result.astype(float) - tone))
            shortfall /= np.maximum(_spread(is_rim * 1.0), 1e-6)
            faded = tone + shortfall * _rise(distances, _FADED, _TRUSTED)
            shares = _rise(distances, _RIM, _TRUSTED) * (distances < _FADED)
            result = blend(result, faded, shares)
        return tile.without_halo(result)

    return map_tiles(ease, dots, np.empty_like(gray), halo=_FADED + _TRUSTED, side=_SIDE)


def fade_into_surround(
    pixels: np.ndarray, area: Area, areas: Sequence[Area], end: int, within: float
) -> None:
    """Where a highlight or a shadow runs out of its area, fades it: the outside must not change.

    Args:
        pixels: A page [..., height, width], which is changed in place.
        area: One of the restored `areas`.
        areas: What is no surround, whatever its gray.
        end: 0 for black, or 1 for white.
        within: How far from that the area's method makes no dots.
    """
    if within <= FAINT_STEP:
        return
    white, limit = white_of(pixels.dtype), within + _LAST_DOTS
    left, top = np.maximum(np.subtract(area.box[:2], 1), 0).tolist()
    near = pixels[..., top : area.box[3] + 1, left : area.box[2] + 1]
    box = left, top, left + near.shape[-1], top + near.shape[-2]
    surround = (near == end * white).reshape(-1, *near.shape[-2:]).all(0)
    for other in areas:
        surround &= ~mask_in(other, box)

    def fade(tile: Tile) -> np.ndarray:
        (own, outside), gray = tile.outer, near[..., *tile.window]
        if own.any() and outside.any():
            distances, gaps = (
                ndimage.distance_transform_edt(~outside),
                abs(end - gray / float(white)),
            )
            # The very last pixel is unsure, so its neighbours speak for it.
            usual = ndimage.median_filter(gaps.astype(np.float32), 3, axes=(-2, -1))
            gaps = np.where(distances == 1, usual, gaps)
            shares = own * _rise(distances, _FADED, 1) * _rise(gaps, 2 * limit, limit)
            gray = blend(gray, end * white, shares)
        return tile.without_halo(gray)

    map_tiles(fade, np.stack([mask_in(area, box), surround]), near, halo=_FADED, side=_SIDE)


def _rise(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Smoothly from 0 at `start` to 1 at `end`."""
    share = ((values - start) / (end - start)).clip(0, 1)
    return share**2 * (3 - 2 * share)


def _spread(values: np.ndarray) -> np.ndarray:
    once = ndimage.uniform_filter(values, _BOX, float, "constant")
    return ndimage.uniform_filter(once, _BOX, float, "constant")
