"""A second opinion on where a print lies: wherever its own screen is.

The region network can take the faint dots of a blurred or finely screened print for a photo. Their
waves still stand out in the spectrum of a small block, once it is known where to look.
"""

from collections.abc import Sequence

import numpy as np

from halftone_jax.core.pixels import is_two_level
from halftone_jax.features.channels import strongest_channel
from halftone_jax.features.components import dilated
from halftone_jax.features.spectral_peaks import wave_distances
from halftone_jax.features.strokes import is_flat
from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.media import as_print, too_blurred
from halftone_jax.forensics.identify.prints import Dpi, PrintScreen, find_screens
from halftone_jax.forensics.regions import Area

_LEAST_BLOCK, _DOTS_IN_BLOCK = 32, 8
_LEAST_HEIGHT = 3.2  # Of each wave in a block, over the median of those that are as fast.
_RECTANGULAR = 0.7  # An area that fills this much of its box is given all of it.
_CONFIDENCE = 0.9  # Nominal, for a print that no network vouches for.
_LEAST_MISSED = 0.1  # The share of the screened blocks that must lie outside the region.
_SPECK_BLOCK, _LEAST_SPECKLED, _LEAST_CHANGES = 16, 15, 0.1
_LEAST_SCREENED = 0.3  # The share of all blocks, on a page in which no region was found.


def screened_pictures(page: np.ndarray, pictures: Sequence[Area], dpi: Dpi) -> list[Region]:
    """Those of the areas in which a screen shows, or its last specks, if only in a few midtones."""
    answers = ((area, _screen_in(page, area, dpi)) for area in pictures)
    return [Region.of(answer, area, page.shape) for area, answer in answers if answer]


def _screen_in(page: np.ndarray, area: Area, dpi: Dpi) -> Identification | None:
    screens = find_screens(area.cut_from(page), dpi)
    gray = strongest_channel(page[..., *area.window])
    is_light = gray > gray.mean()
    # Tiny type has the one wave of a line screen, and cross-hatching has no tones.
    if screens and len(screens[0].waves) == 2:
        return None if is_flat(is_light, screens[0].pitch) else as_print(screens, _CONFIDENCE)
    # Specks are evidence only on a page. A file of its own may be a grainy photo.
    if not (area.is_inset and is_two_level(gray)):
        return None
    is_speckled = _speckled_blocks(is_light & area.mask).sum() >= _LEAST_SPECKLED
    return too_blurred("print") if is_speckled else None


def with_traced_print(page: np.ndarray, regions: Sequence[Region], dpi: Dpi) -> list[Region]:
    """The regions of a uint8 page: as they are, or one print, if much or all of it was missed."""
    is_one_print = len(regions) == 1 and regions[0].medium == "print"
    if (regions and not is_one_print) or is_two_level(page):
        return list(regions)
    found = regions[0].mask if regions else np.zeros(page.shape[-2:], bool)
    screens = regions[0].screens if regions else find_screens(page, dpi)
    if not screens or found.all():
        return list(regions)
    side = max(_LEAST_BLOCK, 8 * round(_DOTS_IN_BLOCK * screens[0].pitch / 8))
    if min(found.shape) < 3 * side:
        return list(regions)
    blocks = _screened_blocks(strongest_channel(page), screens, side)
    missed = blocks & ~_as_blocks(found, side).any((2, 3))
    if missed.sum() <= (_LEAST_MISSED * blocks.sum() if regions else _LEAST_SCREENED * blocks.size):
        return list(regions)
    # Solid ink and highlights have no dots, so close the gaps. The last blocks take the remainder.
    closed = (~dilated(~dilated(blocks))).repeat(side, 0).repeat(side, 1)
    margins = [(0, length % side) for length in found.shape]
    area = Area.whole(page.shape).part(found | np.pad(closed, margins, "edge"))
    if area.mask.mean() > _RECTANGULAR:  # Texture hides the dots in places.
        area = Area(area.box, np.broadcast_to(True, area.mask.shape))
    answer = regions[0].answer() if regions else as_print(screens, _CONFIDENCE)
    return [Region.of(answer, area, page.shape)]


def _screened_blocks(gray: np.ndarray, screens: Sequence[PrintScreen], side: int) -> np.ndarray:
    """Which blocks have all the waves of some screen, as two beside them have."""
    bins = np.stack(np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij"), -1)
    bins, window = bins.reshape(-1, 2), np.outer(*[np.hanning(side)] * 2).astype(np.float32)
    speeds, places = np.hypot(*bins.T), []
    for waves in (np.array(screen.waves) for screen in screens):
        speed = np.hypot(*waves[0])
        near = wave_distances(waves, bins) < 0.75 / side + 0.04 * speed  # A page may be curved.
        places.append((near, abs(speeds - speed) < 1.5 / side))
    rows = []
    for blocks in _as_blocks(gray, side):
        centred = (blocks - blocks.mean((1, 2), np.float32, keepdims=True)) * window
        spectra = abs(np.fft.rfft2(centred)).reshape(len(blocks), -1)
        heights = [
            np.min([spectra[:, bins].max(1) for bins in near], 0)
            / (np.median(spectra[:, ring], 1) + 1)
            for near, ring in places
        ]
        rows.append(np.max(heights, 0) > _LEAST_HEIGHT)
    padded = np.pad(rows, 1).astype(int)
    neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return np.array(rows) & (neighbours > 1)


def _speckled_blocks(is_light: np.ndarray) -> np.ndarray:
    """Where neighbours differ as often as by chance. In a thresholded photo they clump."""
    blocks = _as_blocks(is_light, _SPECK_BLOCK)
    changes = np.mean([np.diff(blocks, axis=axis).mean((2, 3)) for axis in (2, 3)], 0)
    light = blocks.mean((2, 3))
    return changes > np.maximum(0.9 * 2 * light * (1 - light), _LEAST_CHANGES)


def _as_blocks(plane: np.ndarray, side: int) -> np.ndarray:
    rows, cols = (length // side for length in plane.shape)
    return plane[: rows * side, : cols * side].reshape(rows, side, cols, side).swapaxes(1, 2)
