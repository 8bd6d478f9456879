"""`identify`: from a page to its regions, and from each region to an answer."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from halftone_jax.core import files, storage
from halftone_jax.core.pixels import as_pixels, is_two_level, to_bytes, with_ones_as_white
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.channels import channels_of, strongest_channel
from halftone_jax.features.palette_patterns import colours_of
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.grid import MIN_SIDE, grid_of
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.media import identify_area, most_telling
from halftone_jax.forensics.identify.palette_verdicts import identify_palette
from halftone_jax.forensics.identify.prints import Dpi
from halftone_jax.forensics.identify.splices import find_splice, without_seam
from halftone_jax.forensics.identify.traced_prints import screened_pictures, with_traced_print
from halftone_jax.forensics.identify.whole_files import filling_area
from halftone_jax.forensics.regions import Area, Layout, find_areas

Model = Identifier | Callable[[np.ndarray], Identification]
"""The second kind, one of the papers' classifiers, answers for a whole page [height, width]."""

_LARGEST_DOT = 4  # Pixels. The region network has seen no digital dots larger than this.
_MOST_SPLICES = 16


def identify(
    halftone: ArrayLike,
    model: Model | None = None,
    *,
    channel_axis: int | None = None,
    dpi: float | Dpi = None,
) -> Any:
    """Finds the halftones on a page and names their methods. Not for use under `jit`.

    A halftone may be turned, flipped, inverted, recoloured, resized, saved as JPEG, printed and
    scanned, or set among type and photos.

    Args:
        halftone: [..., height, width], in any image dtype.
        model: From `load_model`; by default the shipped one.
        channel_axis: For colour, the axis that holds red, green and blue: mostly -1.
        dpi: The page's resolution, or a pair across and down. It gives a print's screens their lpi.

    Returns:
        An `Identification`, or nested lists of them for a batch.
    """
    pages, axes = as_pages(halftone, channel_axis), 2 if channel_axis is None else 3
    resolution = None
    if dpi is not None:
        across, down = np.broadcast_to(np.asarray(dpi, float), 2).tolist()
        if not (0 < across < math.inf and 0 < down < math.inf):
            raise ValueError(f"dpi must be above 0, got {dpi}")
        resolution = across, down

    def each(pages: np.ndarray) -> Any:
        return (
            identify_page(pages, resolution, model) if pages.ndim == axes else [*map(each, pages)]
        )

    return each(pages)


def as_pages(image: ArrayLike, channel_axis: int | None) -> np.ndarray:
    """Checked pixels [..., height, width], or [..., 3, height, width] if there is such an axis."""
    if channel_axis is None:
        return as_pixels(image)
    last = image if channel_axis == -1 else np.moveaxis(np.asarray(image), channel_axis, -1)
    return np.moveaxis(as_pixels(last, colour=True), -1, -3)


def load_model(path: files.PathLike, code: str | None = None) -> Model:
    """The model of an identifier, SRKDA or CNN run: the run's folder, or its model.npz.

    Args:
        path: The folder or the file.
        code: "FILE.py:NAME" of your own feature or network, if the model needs one. It is run.
    """
    file = storage.model_path(path)
    if storage.kind_of(file) == identifier.KIND:
        return identifier.load(file)
    from halftone_jax.forensics.identify import paper_models  # Imports Flax.

    return paper_models.load(file, code)


def identify_page(page: np.ndarray, dpi: Dpi = None, model: Model | None = None) -> Identification:
    """`identify` for one checked page, [height, width] or [3, height, width]."""
    model = model or identifier.shipped()
    if not isinstance(model, Identifier):
        answer = most_telling([*map(model, channels_of(page))])
        regions = [Region.of(answer, Area.whole(page.shape), page.shape)] if answer.method else []
        return dataclasses.replace(answer, regions=tuple(regions))
    if min(page.shape[-2:]) < MIN_SIDE:
        return Identification("undecided", reason="too small")
    page = to_bytes(with_ones_as_white(page))
    layout = layout_of(page, model)
    regions = [region for area in layout.areas for region in _regions(page, area, dpi, model)]
    regions += screened_pictures(page, layout.pictures, dpi)
    regions = with_traced_print(page, regions, dpi)
    if palette := _palette_answer(page, regions):
        regions = [Region.of(palette, Area.whole(page.shape), page.shape)]
    if not regions:
        doubts = [area.confidence / 2 for area in layout.areas]
        return Identification("not_halftone", min(layout.confidence, 1 - max(doubts, default=0)))
    regions.sort(key=lambda region: -np.count_nonzero(region.area.mask))
    return dataclasses.replace(regions[0].answer(), regions=tuple(regions))


def layout_of(page: np.ndarray, model: Identifier | None = None) -> Layout:
    """The areas of a uint8 page, whatever its two colours and however much it was enlarged."""
    gray = strongest_channel(page)
    if not (grid := grid_of(busy_tiles(gray))):
        return find_areas(gray)
    stretched = gray
    if np.ptp(grid.grays) < 0.5:
        stretch = np.interp(np.arange(256) / 255, (grid.grays[0], grid.grays[-1]), (0, 255))
        stretched = stretch.round().astype(np.uint8)[gray]
    layout = find_areas(stretched, step=math.ceil(grid.scale / _LARGEST_DOT))
    whole = filling_area(gray, grid, layout, model or identifier.shipped())
    return layout._replace(areas=[whole], pictures=[]) if whole else layout


def _palette_answer(page: np.ndarray, regions: Sequence[Region]) -> Identification | None:
    """For a uint8 page that was dithered to a palette, unless its regions explain it as well."""
    largest = max(regions, key=lambda region: region.area.mask.size, default=None)
    if (
        largest
        and largest.grid
        and largest.family
        and _is_separable(page[..., *largest.area.window])
    ):
        return None
    if is_two_level(page) and page.ndim == 2:  # Spares a 1-bit page the count of its colours.
        return None
    answer = identify_palette(np.broadcast_to(page, (3, *page.shape[-2:])))
    return dataclasses.replace(answer, medium="digital") if answer and answer.family else None


def _is_separable(crop: np.ndarray) -> bool:
    """Whether it is gray, of two colours, or of all that its channels' own levels can make."""
    if crop.ndim == 2 or (colours := colours_of(crop)) is None:
        return True
    return len(colours) in (2, math.prod(len(set(levels)) for levels in colours.T))


def _regions(page: np.ndarray, area: Area, dpi: Dpi, model: Identifier) -> Iterator[Region]:
    """An area as one region, or as several if something was spliced into it; or as none."""
    pending, splices = [(area, area.cut_from(page))], 0
    while pending:
        area, crop = pending.pop()
        answer, splice = identify_area(crop, area, dpi, model), None
        # A screen in two phases fits no tile, and can pass for a 1-bit scan of a print.
        if (answer.medium == "digital" or is_two_level(crop)) and splices < _MOST_SPLICES:
            splice = find_splice(strongest_channel(crop), answer, model)
        if splice is not None and (area.mask & splice).any() and (area.mask & ~splice).any():
            crop, splices = without_seam(crop, splice), splices + 1
            for part in area.part(splice), area.part(~splice):
                pending.append((part, part.within(area).cut_from(crop)))
        elif answer.verdict != "not_halftone":
            yield Region.of(answer, area, page.shape)
