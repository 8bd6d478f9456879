"""The answer for one area: are its dots digital, resampled or printed, and what made them?"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from halftone_jax.core.pixels import is_two_level
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.channels import channels_of, strongest_channel
from halftone_jax.features.strokes import (
    has_strokes,
    is_barred,
    is_even_noise,
    is_flat,
    shows_a_picture,
)
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.prints import Dpi, PrintScreen, find_screens, repeats_exactly
from halftone_jax.forensics.identify.resampling import looks_shrunk
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.forensics.regions import Area

_SURE_NAME, _SURE_FIT = 0.9, 0.7  # From the network alone, and of a screen checked outright.
_SURE_AREA, _SURE_TINT = 0.99, 0.997  # At which the region network's word alone is evidence.
_LIKELY_AREA, _CLEAR_AREA = 0.95, 0.975
_LIKELY_FAMILY, _CLEAR_FAMILY = 0.85, 0.97  # Edge drawings get less; and 1-bit scans.
_SURE_FAMILY = 0.99  # A scan of a flawless print seldom gets more, and line art hardly ever.
_COARSE = 3  # A pitch at which a scan's screen is sure to be measured.
_LEAST_PRINT = 300 * 300  # Pixels, for a 1-bit file in which no screen can be measured.
_MOST_MODULES = 200  # Along a side of a code, with its margin.
_NO_HALFTONE = Identification("not_halftone")
Screens = tuple[PrintScreen, ...]


def identify_area(
    crop: np.ndarray, area: Area, dpi: Dpi = None, model: Identifier | None = None
) -> Identification:
    """Takes the dots of a uint8 crop as digital, or as a print where that explains them better."""
    dots = most_telling([identify_dots(channel, model) for channel in channels_of(crop)])
    least = _SURE_NAME if dots.thresholds is None else _SURE_FIT
    grid, is_sure = dots.grid, dots.verdict == "known" and dots.confidence > least
    dots = dataclasses.replace(
        dots, medium="resampled" if grid and grid.is_resampled else "digital"
    )
    if _is_code(crop, dots):
        return _NO_HALFTONE
    if is_sure and dots.thresholds is None:
        return dots
    screens = find_screens(crop, dpi)
    # One channel of digital dots has one screen, whose harmonics can pass for more.
    with_screens = dataclasses.replace(dots, screens=screens[:1] if crop.ndim == 2 else screens)
    if is_sure:
        return with_screens
    if _is_line_art(crop, area, dots, screens):
        return _NO_HALFTONE

    repeats = (
        grid and grid.scale == 1 and repeats_exactly(grid.dots(strongest_channel(crop)), screens)
    )
    is_coarse = screens and screens[0].pitch >= _COARSE
    is_sure_screen = is_coarse and dots.family == "ordered" and dots.confidence > _SURE_FAMILY
    on_pixels = (
        repeats or is_sure_screen or (grid and grid.scale > 1) or dots.family == "dot_diffusion"
    )
    printed = as_print(screens, area.confidence)
    if is_coarse and not on_pixels:
        return printed  # Dots that drift against the pixels went through paper.
    # The identifier has a name for any 1-bit scan, so the region network must agree with it.
    is_clear = dots.medium == "resampled" or (dots.confidence > _CLEAR_FAMILY and not screens)
    if dots.family and (area.medium != "print" or is_clear or repeats or is_sure_screen):
        if not screens and max(dots.confidence, area.confidence) < _SURE_NAME:
            return _NO_HALFTONE
        return with_screens if dots.family in ("ordered", "multitone") else dots
    if repeats:
        return dataclasses.replace(
            printed, medium="digital", grid=grid, screens=with_screens.screens
        )
    if grid and area.medium == "digital":
        return _unnamed_dots(with_screens, area)
    medium = "resampled" if area.medium == "digital" else area.medium
    if screens:
        return dataclasses.replace(printed, medium=medium)
    return _blurred_dots(crop, area, dots, medium)


def _blurred_dots(
    crop: np.ndarray, area: Area, dots: Identification, medium: str
) -> Identification:
    """Dots without a grid or a screen need more than a likely area to count as a halftone."""
    if is_two_level(crop):  # A threshold leaves a fine screen too few dots to measure.
        is_allowed = medium == "print" and dots.verdict != "not_halftone"
        is_enough = area.is_inset or area.mask.size > _LEAST_PRINT or area.confidence > _LIKELY_AREA
        is_halftone = (is_allowed and is_enough) or area.confidence > _SURE_TINT
    elif looks_shrunk(busy_tiles(strongest_channel(crop))):
        is_halftone, medium = area.confidence > _LIKELY_AREA, "resampled"
    else:
        is_halftone = area.confidence > _SURE_AREA
    return too_blurred(medium) if is_halftone else _NO_HALFTONE


def as_print(screens: Screens, confidence: float) -> Identification:
    """The answer for a print whose screens were measured."""
    return Identification("unknown", confidence, family="ordered", medium="print", screens=screens)


def too_blurred(medium: str) -> Identification:
    """The answer for a halftone that shows neither a grid nor a screen."""
    return Identification("undecided", medium=medium, reason="the dots are too blurred to name")


def _unnamed_dots(dots: Identification, area: Area) -> Identification:
    """Clean dots are a halftone if either network is sure of that, and the other allows it."""
    is_ruled_out = dots.verdict == "not_halftone" and not dots.screens
    if not _is_some_method(dots) and (is_ruled_out or area.confidence < _SURE_AREA):
        return _NO_HALFTONE
    return dataclasses.replace(
        dots, verdict="undecided", confidence=0, reason="no method fits clearly"
    )


def _is_some_method(dots: Identification) -> bool:
    """Whether it has a name that bars and codes never get, or likely names to hesitate between."""
    is_sure = dots.method or dots.confidence > _SURE_FAMILY
    if is_sure and dots.family in ("error_diffusion", "dot_diffusion"):
        return True
    return sum(other.confidence for other in dots.alternatives) > 0.5


def _is_line_art(crop: np.ndarray, area: Area, dots: Identification, screens: Screens) -> bool:
    """An even tone, or a tangle of no sure family, counts only as dots that leave no doubt."""
    if not dots.grid or len(dots.grid.grays) != 2:
        return False
    if dots.family == "ordered" and not screens and is_speckle(crop, dots, [area]):
        return True
    is_likely_screen = dots.family == "ordered" and dots.confidence > _SURE_FIT
    is_orderly = dots.method or screens or is_likely_screen
    is_tangle = not is_orderly and dots.confidence < _LIKELY_FAMILY and area.medium == "digital"
    if is_tangle and area.confidence < _CLEAR_AREA:
        return True
    if _is_some_method(dots) and not is_tangle:
        return False
    pitch = screens[0].pitch / dots.grid.scale if screens else 0
    is_light = dots.grid.dots(strongest_channel(crop)) > 0
    return is_flat(is_light, pitch) and (
        area.confidence < _SURE_TINT or has_strokes(is_light, pitch)
    )


def is_speckle(crop: np.ndarray, dots: Identification, areas: Sequence[Area]) -> bool:
    """An edge filter's specks pass for a screen without a period, but not for clean dots."""
    is_blurred = bool(areas) and all(area.medium == "resampled" for area in areas)
    is_unsure = dots.scale == 1 and not dots.method and dots.confidence < _CLEAR_FAMILY
    if not (is_blurred and is_unsure):
        return False
    gray = strongest_channel(crop)
    return not shows_a_picture(gray > gray.mean(), least_cover=0.6)


def _is_code(crop: np.ndarray, dots: Identification) -> bool:
    """Bars can pass for a screen or a kernel, and a code's modules for dots without order."""
    if not (grid := dots.grid) or len(grid.grays) != 2:
        return False
    modules, is_sure = grid.sample(strongest_channel(crop)), dots.confidence > _SURE_NAME
    is_named = dots.method and (dots.family != "ordered" or dots.confidence > _SURE_FAMILY)
    if not is_named and is_barred(modules):
        return True
    is_doubtful_search = dots.family == "iterative" and dots.confidence < _CLEAR_FAMILY
    if (dots.method or is_sure) and dots.family != "random" and not is_doubtful_search:
        return False
    return max(modules.shape) <= _MOST_MODULES and is_even_noise(grid.indices(modules) > 0)


def most_telling(answers: list[Identification]) -> Identification:
    """Of the answers for each channel. One may be flat, as in red dots on black, or too faint."""
    halftones = [answer for answer in answers if answer.verdict != "not_halftone"]
    if any(answer.family for answer in halftones) or 2 * len(halftones) > len(answers):
        answers = halftones
    return max(answers, key=lambda answer: answer.confidence)
