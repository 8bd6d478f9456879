"""Finds a piece of a halftone that another method made, or the same screen out of phase.

Tiles are probed all over the picture. Around one that disagrees with the whole, a rectangle grows
for as long as the strips beside it side with the tile. It counts as a splice only if it and the
rest, each identified on its own, then surely differ.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageFilter

from halftone_jax.core.pixels import is_two_level
from halftone_jax.features.busy_tiles import BLOCK, SIDE, Tiles
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.verdicts import (
    class_of,
    identify_dots,
    log_odds,
    odds_by_tile,
)

Box = list[int]  # Top, left, bottom and right.

SURELY_FOUND = 3 * SIDE
"""The side of a splice that always holds a probe."""
_LEAST_SIDE, _SEAM = 112, 4
_PROBES_AT_ONCE, _MOST_SUSPECTS = 120, 6
_SURE, _SURE_PHASE = 0.97, 6.0  # A probability, and a number of standard deviations.
LEAST_FIT = 0.35  # Of the most that dots can agree with thresholds. Other methods have about 0.
_BETTER_PHASE = 1.02
_LEAST_VARIETY = 0.015  # A flat tone can settle into a pattern that several methods share.


def find_splice(page: np.ndarray, whole: Identification, model: Identifier) -> np.ndarray | None:
    """The mask of one splice, if any, in uint8 [height, width] that got the answer `whole`."""
    is_small = min(page.shape) < _LEAST_SIDE or max(page.shape) <= SURELY_FOUND
    if is_small or (whole.grid and whole.grid.scale != 1):
        return None
    corners = _probe_corners(page.shape)
    # A splice can rob the whole of its name, or give it its own.
    host = whole if whole.method else _local_answer(page, corners, model) or whole
    for _ in range(2):
        for corner in _suspects(page, corners, host, model):
            if not (
                outline := _outline(page, [*corner, *(at + SIDE for at in corner)], host, model)
            ):
                continue
            box, guest = outline
            if _holds(page, box, model):
                return _mask(page.shape, box)
            if _mask(page.shape, box).mean() > 0.5:
                host = guest
                break
        else:
            break
    return None


def without_seam(page: np.ndarray, splice: np.ndarray) -> np.ndarray:
    """Blanks the band around a splice's edge, where one method's grays could hide the other's."""
    if is_two_level(page):
        return page
    rows, cols = (np.flatnonzero(splice.any(axis)) for axis in (1, 0))
    box = np.array([rows[0], cols[0], rows[-1] + 1, cols[-1] + 1])
    inward = _SEAM * np.array([1, 1, -1, -1]) * (box != (0, 0, *splice.shape))
    outer, inner = (_mask(splice.shape, (box + sign * inward).clip(0).tolist()) for sign in (-1, 1))
    return np.where(outer & ~inner, page.max((-2, -1), keepdims=True), page)


def _local_answer(
    page: np.ndarray, corners: np.ndarray, model: Identifier
) -> Identification | None:
    """The first sure name that the dots around a few probes get."""
    for top, left in corners[np.unique(np.linspace(0, len(corners) - 1, 3).astype(int))].tolist():
        box = [max(top - SIDE, 0), max(left - SIDE, 0), top + SIDE, left + SIDE]
        if _is_sure(answer := _answer_in(page, box, model)) and answer.method and answer.scale == 1:
            return answer
    return None


def _answer_in(page: np.ndarray, box: Box, model: Identifier) -> Identification:
    """With any screen as it lies from the page's top left."""
    answer = identify_dots(page[box[0] : box[2], box[1] : box[3]], model)
    if answer.thresholds is None:
        return answer
    return dataclasses.replace(answer, thresholds=np.roll(answer.thresholds, box[:2], (0, 1)))


def _is_sure(answer: Identification) -> bool:
    return answer.thresholds is not None or (
        answer.family is not None and answer.confidence > _SURE
    )


def _suspects(
    page: np.ndarray, corners: np.ndarray, host: Identification, model: Identifier
) -> list[list[int]]:
    """The corners of the few probes that the host's method explains worst, if it fails on any."""
    if not (host.grid and host.family):
        return []
    windows, doubts = sliding_window_view(page, (SIDE, SIDE)), []
    for some in np.array_split(corners, -(-len(corners) // _PROBES_AT_ONCE)):
        doubts += _doubts(
            Tiles(host.grid.indices(windows[some[:, 0], some[:, 1]]), some), host, model
        ).tolist()
    return [
        corners[at].tolist() for at in np.argsort(doubts)[::-1][:_MOST_SUSPECTS] if doubts[at] > 0
    ]


def _probe_corners(shape: tuple[int, ...]) -> np.ndarray:
    gap = SURELY_FOUND - SIDE
    # Closer probes also find smaller splices, which a picture of modest size can afford.
    gap = gap * 3 // 4 if 400**2 < np.prod(shape) < 1000**2 else gap
    counts = [max((length - SIDE) // gap, 1) for length in shape]
    rows, cols = (
        (np.arange(count) + 1) * (length - SIDE) // (count + 1)
        for count, length in zip(counts, shape, strict=True)
    )
    return np.stack([rows.repeat(len(cols)), np.tile(cols, len(rows))], 1)


def _doubts(probes: Tiles, host: Identification, model: Identifier) -> np.ndarray:
    """Above 0 for the probes that the host's method does not explain."""
    has_dots = (np.diff(probes.pixels) != 0).mean((1, 2)) > 0.02
    if host.thresholds is None:
        odds = odds_by_tile(probes.pixels, model)
        rivals = np.delete(
            odds,
            [model.classes.index(name) for name in (identifier.NOT_HALFTONE, identifier.RESAMPLED)],
            1,
        )
        return has_dots * (rivals.max(1) - odds[:, class_of(host, model)] - 1)
    fits = screen_fits(probes, host.thresholds)
    own, best = fits[:, 0, 0], fits.max((1, 2))
    return has_dots * np.maximum(best - _BETTER_PHASE * own, LEAST_FIT - own)


def screen_fits(dots: Tiles, thresholds: np.ndarray) -> np.ndarray:
    """[tile, rows down, columns across]: about 1 where the screen, so shifted, made the dots."""
    tile = _evenly_ranked(thresholds)
    detail = dots.pixels - dots.pixels.mean((1, 2), np.float32, keepdims=True)
    rows, cols = (
        np.eye(period, dtype=np.float32)[(starts[:, None] + np.arange(length)) % period]
        for period, starts, length in zip(tile.shape, dots.corners.T, detail.shape[1:], strict=True)
    )
    spectra = np.fft.rfft2(rows.mT @ detail @ cols) * np.fft.rfft2(tile).conj()
    edges = (np.diff(dots.pixels) != 0).sum((1, 2), keepdims=True).clip(1)
    return -np.fft.irfft2(spectra, tile.shape) / (edges / 4)


def _outline(
    page: np.ndarray, box: Box, host: Identification, model: Identifier
) -> tuple[Box, Identification] | None:
    """Grows a probe into the rectangle that its method made, and says which that is."""
    guest = _answer_in(page, box, model)
    for is_last in False, True:
        if guest.thresholds is not None or (guest.family and host.thresholds is not None):
            weigh = functools.partial(_agreement_sum, page, _tile_of(guest), _tile_of(host))
            box = _grown(box, page.shape, weigh, (64, 32, 16, 8, 4, 2, 1))
        elif guest.family and class_of(guest, model) != class_of(host, model):
            box = _grown(box, page.shape, _by_patterns(page, guest, host, model), (64, 32, 16))
        else:
            return None
        if min(box[2] - box[0], box[3] - box[1]) < _LEAST_SIDE:
            return None
        # More dots may give a better name, and so a better outline.
        if is_last or (again := _answer_in(page, box, model)).method in (None, guest.method):
            break
        guest = again
    return box, guest


def _grown(
    box: Box, shape: tuple[int, ...], weigh: Callable[[Box], float], steps: tuple[int, ...]
) -> Box:
    """Moves each side over the strips that weigh above 0, and back over those that weigh less."""
    box = box.copy()

    def moves(side: int, step: int) -> bool:
        outward = 1 if side > 1 else -1
        place = min(max(box[side] + outward * step, 0), shape[side % 2])
        if place == box[side] or outward * (place - box[side - 2]) < SIDE // 2:
            return False
        strip = box.copy()
        strip[side % 2], strip[side % 2 + 2] = sorted((box[side], place))
        # A sliver at the page's edge tells nothing, and goes with its neighbour.
        is_sliver = 0 < outward * (place - box[side]) < min(step, 2 * BLOCK)
        if not is_sliver and step * weigh(strip) <= 0:
            return False
        box[side] = place
        return True

    for step in steps:
        while [side for side in range(4) if moves(side, step)]:
            pass
        for side in range(4):
            if step < steps[0]:
                moves(side, -step)
    # So thin a rim of the host is more likely a row without dots.
    edges = 0, 0, *shape
    return [edge if abs(edge - at) < BLOCK else at for at, edge in zip(box, edges, strict=True)]


def _by_patterns(
    page: np.ndarray, guest: Identification, host: Identification, model: Identifier
) -> Callable[[Box], float]:
    def weigh(box: Box) -> float:
        assert host.grid
        strip = page[box[0] : box[2], box[1] : box[3]]
        if min(strip.shape) < 2 * BLOCK:
            return 0
        shape = [min(SIDE, length // BLOCK * BLOCK) for length in strip.shape]
        tiles = sliding_window_view(strip, shape)[:: shape[0], :: shape[1]].reshape(-1, *shape)
        dots = Tiles(host.grid.indices(tiles), np.zeros((len(tiles), 2), int))
        [odds] = log_odds(identifier.network_input(dots)[None], model)
        return (
            float(odds[class_of(guest, model)] - odds[class_of(host, model)])
            if tiles.min() < tiles.max()
            else 0
        )

    return weigh


def _agreement_sum(
    page: np.ndarray, one: np.ndarray | None, other: np.ndarray | None, box: Box
) -> float:
    return float(_agreement(page, box, one, other).sum())


def _agreement(
    page: np.ndarray, box: Box, one: np.ndarray | None, other: np.ndarray | None
) -> np.ndarray:
    """For each pixel, how much better one tile explains it than the other. None is no screen."""
    top, left = max(box[0] - BLOCK, 0), max(box[1] - BLOCK, 0)
    around = page[top : box[2] + BLOCK, left : box[3] + BLOCK]
    detail = around - np.asarray(Image.fromarray(around).filter(ImageFilter.BoxBlur(4)), np.float32)
    detail = detail[box[0] - top : box[2] - top, box[1] - left : box[3] - left]

    def fit(tile: np.ndarray | None) -> np.ndarray:
        if tile is None:
            return LEAST_FIT * abs(detail) / 4
        rows, cols = np.arange(box[0], box[2]), np.arange(box[1], box[3])
        return -detail * tile.take(cols, 1, mode="wrap").take(rows, 0, mode="wrap")

    return fit(one) - fit(other)


def _holds(page: np.ndarray, box: Box, model: Identifier) -> bool:
    """Whether the box and the rest of the page surely differ."""
    inside, mask = page[box[0] : box[2], box[1] : box[3]], _mask(page.shape, box)
    tones = np.asarray(Image.fromarray(inside).reduce(2 * BLOCK))
    if mask.size - inside.size < _LEAST_SIDE**2 or tones[:-1, :-1].std() < _LEAST_VARIETY * np.ptp(
        inside
    ):
        return False
    apart = without_seam(page, mask)
    guest, host = (
        _answer_in(apart, box, model),
        identify_dots(np.where(mask, page.max(), apart), model),
    )
    if not all(_is_sure(answer) and answer.scale == 1 for answer in (guest, host)):
        return False
    if guest.thresholds is not None and host.thresholds is not None:
        agreement = _agreement(page, box, _tile_of(guest), _tile_of(host))
        return bool(agreement.sum() > _SURE_PHASE * np.sqrt((agreement**2).sum()))
    # A method outside the catalog may pass for one name in the shadows and for another elsewhere.
    return (
        guest.method != host.method if guest.method and host.method else guest.family != host.family
    )


def _tile_of(answer: Identification) -> np.ndarray | None:
    return None if answer.thresholds is None else _evenly_ranked(answer.thresholds)


def _evenly_ranked(thresholds: np.ndarray) -> np.ndarray:
    """From -1/2 to 1/2, so that screens with different tone curves compare fairly."""
    rising = np.sort(thresholds, None)
    ranks = np.searchsorted(rising, thresholds) + np.searchsorted(rising, thresholds, "right")
    return (ranks / (2 * thresholds.size) - 0.5).astype(np.float32)


def _mask(shape: tuple[int, ...], box: Box) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[box[0] : box[2], box[1] : box[3]] = True
    return mask
