"""A second opinion on a file that may be one digital halftone from edge to edge.

The region network can take random dots for grain, and a harsh picture for line art. The identifier
knows those better, so it is asked about the parts that the network left out.
"""

import numpy as np

from halftone_jax.features.busy_tiles import BLOCK, SIDE, Tiles, busy_tiles
from halftone_jax.features.strokes import has_strokes, is_flat, shows_a_picture, tone_variety
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.media import is_speckle
from halftone_jax.forensics.identify.prints import find_screens
from halftone_jax.forensics.identify.splices import LEAST_FIT, screen_fits
from halftone_jax.forensics.identify.verdicts import class_of, identify_dots, odds_by_tile
from halftone_jax.forensics.regions import Area, Layout

_MOST_TILES = 8
_LIKELY = 0.75  # Enough, where the region network has found a part.
_SMALL_FILE = 1 << 20  # Pixels.
# Log odds: by which a tile may be likelier no halftone, and likelier of another class.
_VETO, _MOST_SHORTFALL = 3.0, 1.5
_SURE, _SURE_NAMED, _SURE_UNNAMED = 0.97, 0.88, 0.99
_LIKELY_NOISE, _LIKELY_LINES = 0.87, 0.7
_LEAST_VARIETY, _BOLD = 0.04, 0.06


def filling_area(gray: np.ndarray, grid: Grid, layout: Layout, model: Identifier) -> Area | None:
    """One area in place of the network's, if what that left out of a uint8 page is more dots."""
    if len(layout.areas) == 1 and np.count_nonzero(layout.areas[0].mask) == gray.size:
        return None
    doubtful = _left_out(gray, grid, layout)
    if not len(doubtful.pixels) or (gray.size > _SMALL_FILE and _is_no_halftone(doubtful, model)):
        return None
    answer = identify_dots(gray, model)
    # Small type and edge drawings can pass for an unnamed kernel.
    if not answer.family or not (
        answer.method or answer.family == "ordered" or answer.confidence > _SURE
    ):
        return None
    is_backed = (
        layout.areas and answer.confidence > _LIKELY and not is_speckle(gray, answer, layout.areas)
    )
    if not (is_backed or _is_evidence(gray, answer)):
        return None
    box: tuple[int, ...]
    if _explained(answer, doubtful, model).all():
        box, slack = Area.whole(gray.shape).part(gray < gray.max()).box, BLOCK
    elif found := _around_the_dots(gray, answer, layout, model):
        box, slack = found, SIDE
    else:
        return None
    # A picture's own first rows may be without dots.
    ends = zip(box, (0, 0, *gray.shape[::-1]), strict=True)
    left, top, right, bottom = (edge if abs(edge - at) <= slack else at for at, edge in ends)
    return Area((left, top, right, bottom), np.broadcast_to(True, (bottom - top, right - left)))


def _is_no_halftone(tiles: Tiles, model: Identifier) -> bool:
    """Whether the most doubtful tile is surely none, which settles a page with type at once."""
    [odds], none = (
        odds_by_tile(tiles.pixels[:1], model),
        model.classes.index(identifier.NOT_HALFTONE),
    )
    return bool(np.ptp(tiles.pixels[0]) and odds[none] - np.delete(odds, none).max() > _VETO)


def _around_the_dots(
    gray: np.ndarray, answer: Identification, layout: Layout, model: Identifier
) -> tuple[int, ...] | None:
    """The bounds of a small file's dots, where its solid parts look like line art."""
    if gray.size > _SMALL_FILE or answer.scale != 1 or not answer.grid or len(layout.areas) > 3:
        return None
    rest = gray.copy()
    for area in layout.areas:
        area.paint(rest, 255, margin=BLOCK)
    pixels, corners = busy_tiles(rest)
    is_dots = _explained(answer, Tiles(answer.grid.indices(pixels), corners), model, flat=False)
    if is_dots.mean() < 0.5:
        return None
    boxes = [(x, y, x + pixels.shape[2], y + pixels.shape[1]) for y, x in corners[is_dots].tolist()]
    sides = np.array([*boxes, *(area.box for area in layout.areas)])
    return (*sides[:, :2].min(0).tolist(), *sides[:, 2:].max(0).tolist())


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


def _explained(
    answer: Identification, tiles: Tiles, model: Identifier, *, flat: bool = True
) -> np.ndarray:
    """For each tile, whether the method made it; `flat` for one without any dots.

    Small type can pass for some method, but hardly for the very one that made the picture.
    """
    odds = odds_by_tile(tiles.pixels, model)
    own = odds[:, class_of(answer, model)]
    if answer.thresholds is None or answer.scale != 1:
        is_own = odds.max(1) - own < _MOST_SHORTFALL
    else:  # Lines of type can fall in step with a screen, but fit it less well than its dots do.
        # A dispersed screen has more edges, and so fits half as well as a clustered one.
        is_dispersed = np.diff(answer.thresholds > np.median(answer.thresholds)).mean() > 0.6
        is_own = screen_fits(tiles, answer.thresholds)[:, 0, 0] > (2 - is_dispersed) * LEAST_FIT
        is_own &= odds[:, model.classes.index(identifier.NOT_HALFTONE)] - own < _VETO
    return np.where(tiles.pixels.min((1, 2)) < tiles.pixels.max((1, 2)), is_own, flat)


def _is_evidence(crop: np.ndarray, answer: Identification) -> bool:
    """Bars, checks, hatching and codes also fit a screen or random dots, but show no picture."""
    assert answer.grid
    if answer.family == "ordered" and answer.thresholds is None:
        pitch = next((screen.pitch for screen in find_screens(crop)), 0)
        is_light = crop > crop.mean()
        # Wavy lines have no pitch, and level ones are measured only if finer than type.
        is_bold = tone_variety(is_light, 2 * BLOCK) > _BOLD and has_strokes(is_light, 0)
        has_lines = is_bold and answer.confidence > _LIKELY_LINES
        has_lines = has_lines or shows_a_picture(is_light, least_cover=0.95)
        is_screen = ((pitch or has_lines) and answer.scale == 1) or answer.confidence > _SURE
        return bool(is_screen) and not is_flat(is_light, pitch)
    cells = 0 if answer.thresholds is None else answer.thresholds.size
    if 16 <= cells < 64 and answer.confidence > _SURE and len(answer.grid.grays) == 2:
        return not is_flat(answer.grid.dots(crop) > 0, cells**0.5)
    if answer.family == "random" or 0 < cells < 64:
        dots = answer.grid.dots(crop) / np.float32(len(answer.grid.grays) - 1)
        is_likely = answer.family != "random" or answer.confidence > _LIKELY_NOISE
        room = 2 * np.sqrt(dots.mean() * (1 - dots.mean()))  # A very dark picture can vary less.
        return is_likely and tone_variety(dots, 2 * BLOCK) > _LEAST_VARIETY * room
    return answer.confidence > (_SURE_NAMED if answer.method else _SURE_UNNAMED)
