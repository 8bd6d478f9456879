"""Where on a page is there a halftone? It needs no JAX."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8

from halftone_jax.features.components import dilated, label
from halftone_jax.forensics.weights import path_of
from halftone_jax.models import region_network
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.region_network import CELL, FINE, MEDIA, MULTIPLE, Marks

Window = tuple[slice, slice]

_LEAST_SIDE, _LEAST_PIXELS = 12, 40 * 40
_LEAST_PICTURE = 96  # The side on which a screen can be measured in spite of gaps.
_LEAST_INSET = 200 * 200
_LEAST_CONFIDENCE = 0.85
_SURELY_OTHER, _SURELY_PRINT = 1.0, 0.5  # Logits.
_BRIDGE, _RIM = 4, 2 * CELL // FINE  # In cells, and in squares.
_STRAY, _ALL_ALONG = 0.15, 0.7  # Shares of a line that is marked. Type nearby gets a few marks.
_DOUBTFUL_SQUARES = 24
_SLACK = 8  # The network places an edge to within this many pixels.


@dataclasses.dataclass(frozen=True, eq=False)
class Area:
    """A part of a page.

    Attributes:
        box: Left, top, right and bottom, in the page's pixels.
        mask: Which pixels of the box belong to it.
        confidence: The network's, that it is a halftone.
        medium: The network's choice among `MEDIA`.
        is_inset: Whether it is a picture of some size that leaves most of the page to other things.
    """

    box: tuple[int, int, int, int]
    mask: Bool[np.ndarray, "h w"] = dataclasses.field(repr=False)
    confidence: float = 1.0
    medium: str = MEDIA[0]
    is_inset: bool = False

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Area:
        """All of a page [..., height, width]."""
        return cls((0, 0, shape[-1], shape[-2]), np.broadcast_to(True, shape[-2:]))

    @property
    def window(self) -> Window:
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    def cut_from(self, page: np.ndarray) -> np.ndarray:
        """The box of a page [..., height, width], blank where it is not the area's."""
        crop = page[..., *self.window]
        if self.mask.all():
            return crop
        return np.where(self.mask, crop, (crop * self.mask).max((-2, -1), keepdims=True))

    def paint(self, page: np.ndarray, gray: int, *, margin: int = 0) -> None:
        """Fills the area, and a margin around its box, as far as they lie on [height, width]."""
        corner = np.array(self.box[1::-1])
        starts = (corner - margin).clip(0, page.shape)
        ends = (corner + self.mask.shape + margin).clip(0, page.shape)
        rows, cols = map(np.arange, starts - corner, ends - corner, strict=True)
        if len(rows) and len(cols):
            inside = self.mask[
                np.ix_(rows.clip(0, len(self.mask) - 1), cols.clip(0, self.mask.shape[1] - 1))
            ]
            page[starts[0] : ends[0], starts[1] : ends[1]][inside] = gray

    def within(self, outer: Area) -> Area:
        """The same area, in the pixels of another's box."""
        left, top, right, bottom = np.subtract(self.box, 2 * outer.box[:2]).tolist()
        return dataclasses.replace(self, box=(left, top, right, bottom))

    def part(self, mask: np.ndarray) -> Area:
        """The part of the area, not empty, that lies in a mask of the size of its box."""
        mask = mask & self.mask
        rows, cols = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
        left, top, right, bottom = int(cols[0]), int(rows[0]), int(cols[-1]) + 1, int(rows[-1]) + 1
        box = self.box[0] + left, self.box[1] + top, self.box[0] + right, self.box[1] + bottom
        return dataclasses.replace(self, box=box, mask=mask[top:bottom, left:right])


class Layout(NamedTuple):
    """What the network makes of a page.

    Attributes:
        areas: The halftones.
        pictures: What looks like a printed picture, but shows the network too few dots.
        confidence: That what was passed over holds none.
        corners_by_doubt: The row and column of some 64-pixel squares, those likeliest to hold
            type, line art or a photo first.
    """

    areas: list[Area]
    pictures: list[Area]
    confidence: float
    corners_by_doubt: np.ndarray


def find_areas(
    gray: UInt8[np.ndarray, "h w"], *, step: int = 1, network: Frozen | None = None
) -> Layout:
    """Finds the halftoned pictures and tints of a page. No two areas share a pixel.

    Args:
        gray: The page, best with the full range of contrast.
        step: Look at every this many pixels, for dots that were enlarged over four times.
        network: From `models.region_network.load`; by default the shipped one.
    """
    marks = region_network.mark_page(network or shipped(), gray[::step, ::step])
    rows, cols = (-(-length // (step * FINE)) for length in gray.shape)
    logits = marks.halftone[0, :rows, :cols]
    # On a small page, a halftone need not be larger than the page.
    least = min(_LEAST_PIXELS, gray.size // (2 * step**2)) / FINE**2
    is_print = _is_print(marks)
    is_picture = (logits > 0) | _in_squares(is_print)[:rows, :cols]
    # A cell that is part picture and part type is neither for sure, so its neighbours speak for it.
    is_other = dilated(marks.other[0] > _SURELY_OTHER) & ~is_print
    labels, windows = label(is_picture)
    found, dotless, doubt = [], [], 0.0
    for number, window in enumerate(windows, 1):
        if min(labels[window].shape) * FINE < _LEAST_SIDE or labels[window].size < least:
            continue
        has_dots = (labels[window] == number) & (logits[window] > 0)
        own = logits[window][has_dots]
        confidence = _confidence(own)
        if len(own) >= least and confidence >= _LEAST_CONFIDENCE:
            found.append(_trimmed(window, has_dots))
        else:
            dotless += [window] * (min(labels[window].shape) * FINE >= _LEAST_PICTURE)
            doubt = max(doubt, (2 * confidence - 1) * min(len(own) / least, 1) / 2)
    found = _joined(found)
    dotless = [one for one in _joined(dotless) if not any(_overlap(one, at) for at in found)]
    areas, pictures = (
        _without_overlaps([_area(gray, marks, is_other, window, step) for window in windows])
        for windows in (found, dotless)
    )
    cells = MULTIPLE // CELL
    others = marks.other[0].reshape(-1, cells, marks.other.shape[2] // cells, cells).max((1, 3))
    squares = np.unravel_index(np.argsort(-others, None)[:_DOUBTFUL_SQUARES], others.shape)
    return Layout(areas, pictures, 1 - doubt, np.stack(squares, 1) * MULTIPLE * step)


@functools.cache
def shipped() -> Frozen:
    """The network that comes with the package."""
    return region_network.load(path_of("region_network"))


def _is_print(marks: Marks) -> np.ndarray:
    """The cells of printed pictures, also where a threshold has left only solid ink and paper."""
    digital, resampled, printed = np.moveaxis(marks.medium[0], -1, 0)
    cells = printed > np.maximum(np.maximum(digital, resampled), 0) + _SURELY_PRINT
    # Rules, captions and the scanner's shadow hang on a picture by thin bridges.
    return dilated(~dilated(~cells, _BRIDGE // 2), _BRIDGE // 2)


def _in_squares(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(CELL // FINE, 1).repeat(CELL // FINE, 0)


def _confidence(logits: np.ndarray) -> float:
    """That an area is a halftone, from the logits of its marked squares."""
    if not len(logits):
        return 0.5
    sample = np.sort(logits[:: len(logits) // 4096 | 1])
    return float(0.5 + 0.5 * np.tanh(sample[len(sample) * 3 // 5] / 2))


def _trimmed(window: Window, has_dots: np.ndarray) -> Window:
    """Where dots run all along a side, they place it better than the coarse cells of a print."""

    def inset(shares: np.ndarray) -> int:
        first = int((shares[:_RIM] > _STRAY).argmax())
        return first if (shares[first : first + 3] > _ALL_ALONG).any() else 0

    rows, cols = (
        slice(part.start + inset(shares), part.stop - inset(shares[::-1]))
        for part, shares in zip(window, (has_dots.mean(1), has_dots.mean(0)), strict=True)
    )
    return rows, cols


def _joined(windows: list[Window]) -> list[Window]:
    """Solid ink or paper can cut a picture into parts, whose bounds then mostly overlap."""
    joined: list[Window] = []
    for window in windows:
        while other := next((other for other in joined if _overlap(window, other) > 0.2), None):
            joined.remove(other)
            rows, cols = (
                slice(min(a.start, b.start), max(a.stop, b.stop))
                for a, b in zip(window, other, strict=True)
            )
            window = rows, cols
        joined.append(window)
    return joined


def _overlap(one: Window, other: Window) -> float:
    """As a share of the smaller."""
    pairs = list(zip(one, other, strict=True))
    shared = np.prod([max(min(a.stop, b.stop) - max(a.start, b.start), 0) for a, b in pairs])
    return shared / min(np.prod([part.stop - part.start for part in w]) for w in (one, other))


def _area(
    gray: np.ndarray, marks: Marks, other_cells: np.ndarray, window: Window, step: int
) -> Area:
    """The window in the page's pixels, less any type, line art or photo in it."""
    logits = marks.halftone[0][window]
    is_marked = logits > 0
    middles = np.nonzero(is_marked)
    cells = tuple(
        (at[:: len(at) // 1024 | 1] + part.start) * FINE // CELL
        for at, part in zip(middles, window, strict=True)
    )
    media = np.bincount(marks.medium[0][cells].argmax(-1), minlength=len(MEDIA))
    confidence = _confidence(logits[is_marked])

    rows, cols = (slice(part.start * FINE * step, part.stop * FINE * step) for part in window)
    rows = _snapped(gray[:, cols], rows, _SLACK * step)
    cols = _snapped(gray[rows].T, cols, _SLACK * step)
    is_other = _in_squares(other_cells)[window] & ~dilated(is_marked)
    mask = np.broadcast_to(True, gray[rows, cols].shape)
    if is_other.any():
        down, across = (
            np.arange(pixels.start, pixels.stop) // (FINE * step) - squares.start
            for pixels, squares in zip((rows, cols), window, strict=True)
        )
        mask = (~is_other).take(across, 1, mode="clip").take(down, 0, mode="clip")
    box = cols.start, rows.start, cols.stop, rows.stop
    is_inset = _LEAST_INSET < mask.size < gray.size / 2
    return Area(box, mask, confidence, MEDIA[media.argmax()], is_inset)


def _snapped(lines: np.ndarray, span: slice, slack: int) -> slice:
    """Moves both ends of a span of lines to where the picture really begins and ends."""
    slack = min(slack, (span.stop - span.start) // 4)
    start = _first_line(lines, span.start, slack)
    return slice(start, len(lines) - _first_line(lines[::-1], len(lines) - span.stop, slack))


def _first_line(lines: np.ndarray, near: int, slack: int) -> int:
    if near <= slack:
        return 0
    around = lines[near - slack : near + slack].astype(np.float32)
    roughness, tone = abs(np.diff(around)).mean(1), around.mean(1)
    calmest = int(roughness[: slack + 1].argmin())
    unlike = roughness + abs(tone - tone[calmest])
    outside, inside = unlike[calmest], unlike[slack:].mean()
    is_inside = unlike[calmest:] > min(2 * outside + 0.03 * inside, (outside + inside) / 2)
    # The grays of a photo beside clean dots would hide the few grays of those.
    if 1 < len(grays := np.unique(around[-2:])) <= 4:
        is_inside &= np.isin(around[calmest:], grays).mean(1) > 0.7
    return near - slack + calmest + int(is_inside.argmax()) if is_inside.any() else near


def _without_overlaps(areas: list[Area]) -> list[Area]:
    """Where two boxes cross, the smaller keeps the pixels."""
    kept: list[Area] = []
    for area in sorted(areas, key=lambda area: area.mask.size):
        if crossing := [other for other in kept if _overlap(area.window, other.window)]:
            mask = area.mask.copy()
            for other in crossing:
                other.within(area).paint(mask, False)
            if not mask.any():
                continue
            area = area.part(mask)
        kept.append(area)
    return kept
