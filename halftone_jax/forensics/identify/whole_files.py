"""A second opinion on a file that may be one digital halftone from edge to edge.

The region network can take random dots for grain, and faint ones for a photo. The identifier
knows those better, so it is asked about the parts that the network left out.
"""

import numpy as np

from halftone_jax.features.busy_tiles import BLOCK, SIDE, Tiles
from halftone_jax.features.strokes import tone_variety
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.splices import LEAST_FIT, screen_fits
from halftone_jax.forensics.identify.verdicts import class_of, identify_dots, odds_by_tile
from halftone_jax.forensics.regions import Area, Layout

_MOST_TILES = 8
_VETO = 2.0  # The log odds at which one tile proves that there is more than a halftone.
_MOST_SHORTFALL = 1.0  # In log odds, on average, of the method behind the likeliest class.
_SURE = 0.97
_LEAST_VARIETY = 0.04


def filling_area(gray: np.ndarray, grid: Grid, layout: Layout, model: Identifier) -> Area | None:
    """All of a uint8 page within its white margins, if the network left out only more dots."""
    if len(layout.areas) == 1 and np.count_nonzero(layout.areas[0].mask) == gray.size:
        return None
    tiles = _left_out(gray, grid, layout)
    if not len(tiles.pixels):
        return None
    answer = identify_dots(gray, model)
    if answer.verdict != "known" or not _explains(answer, tiles, model):
        return None
    if not (layout.areas or _is_evidence(gray, answer)):
        return None
    # A picture's own first rows may be white.
    ends = zip(
        Area.whole(gray.shape).part(gray < gray.max()).box, (0, 0, *gray.shape[::-1]), strict=True
    )
    left, top, right, bottom = (edge if abs(edge - at) <= BLOCK else at for at, edge in ends)
    return Area((left, top, right, bottom), np.broadcast_to(True, (bottom - top, right - left)))


def _left_out(gray: np.ndarray, grid: Grid, layout: Layout) -> Tiles:
    """Gray indices of the tiles outside the areas that are not white, and likeliest to be type."""
    scale = round(grid.scale)
    sides = [min(SIDE, length // (scale * BLOCK) * BLOCK) * scale for length in gray.shape]
    corners = np.minimum(layout.corners_by_doubt, np.subtract(gray.shape, sides))
    tiles, kept = [], []
    for top, left in corners.tolist() if min(sides) >= 2 * BLOCK * scale else ():
        tile = Area((left, top, left + sides[1], top + sides[0]), np.empty(0))
        pixels = gray[tile.window].copy()
        for area in layout.areas:
            area.within(tile).paint(pixels, 255, margin=BLOCK)
        if ((dots := grid.indices(pixels[::scale, ::scale])) < len(grid.grays) - 1).mean() > 0.01:
            tiles.append(dots)
            kept.append((top, left))
        if len(tiles) == _MOST_TILES:
            break
    return Tiles(np.array(tiles), np.array(kept))


def _explains(answer: Identification, tiles: Tiles, model: Identifier) -> bool:
    """Small type can pass for some method, but hardly for the very one that made the picture."""
    is_busy = tiles.pixels.min((1, 2)) < tiles.pixels.max((1, 2))
    if not is_busy.any():
        return True
    busy = Tiles(tiles.pixels[is_busy], tiles.corners[is_busy])
    odds = odds_by_tile(busy.pixels, model)
    own = odds[:, class_of(answer, model)]
    against = odds[:, model.classes.index(identifier.NOT_HALFTONE)] - own
    if answer.thresholds is None or answer.scale != 1:
        return bool((odds.max(1) - own).mean() < _MOST_SHORTFALL and against.max() < _VETO)
    # Lines of type can fall in step with a screen, but fit it far less well than its own dots do.
    fits = screen_fits(busy, answer.thresholds)[:, 0, 0]
    return bool(
        fits.min() > LEAST_FIT / 3 and fits.mean() > 2 * LEAST_FIT and against.mean() < _VETO
    )


def _is_evidence(crop: np.ndarray, answer: Identification) -> bool:
    """Bars, checks and codes also fit a small screen or random dots, but show no picture."""
    assert answer.grid
    if answer.family == "random" or (answer.thresholds is not None and answer.thresholds.size < 64):
        dots = answer.grid.dots(crop) / np.float32(len(answer.grid.grays) - 1)
        return tone_variety(dots, 2 * BLOCK) > _LEAST_VARIETY
    return answer.confidence > _SURE
