"""The answer for one area: are its dots digital, resampled or printed, and what made them?"""

import dataclasses

import numpy as np

from halftone_jax.features.channels import channels_of, strongest_channel
from halftone_jax.features.strokes import has_strokes, is_flat
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.identify.identifier import Identifier
from halftone_jax.forensics.identify.prints import Dpi, PrintScreen, find_screens, repeats_exactly
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.forensics.regions import Area

_SURE_AREA = 0.99  # The region network's confidence at which its word alone is evidence.
_SURE_NAME, _SURE_TINT = 0.9, 0.997


def identify_area(
    crop: np.ndarray, area: Area, dpi: Dpi = None, model: Identifier | None = None
) -> Identification:
    """Takes the dots of a uint8 crop as digital, or as a print where that explains them better."""
    dots = most_telling([identify_dots(channel, model) for channel in channels_of(crop)])
    grid, is_sure = dots.grid, dots.verdict == "known" and dots.confidence > _SURE_NAME
    dots = dataclasses.replace(
        dots, medium="resampled" if grid and grid.is_resampled else "digital"
    )
    if is_sure and dots.thresholds is None:
        return dots
    screens = find_screens(crop, dpi)
    if grid and len(grid.grays) == 2 and not is_sure and _is_line_art(crop, grid, screens, area):
        return Identification("not_halftone")
    # One channel of digital dots has one screen, whose harmonics can pass for more.
    own = screens[:1] if crop.ndim == 2 else screens
    # The identifier has a name for any 1-bit scan, so the region network must agree with it.
    if is_sure or (dots.family and (area.medium != "print" or dots.medium == "resampled")):
        return dataclasses.replace(
            dots, screens=own if dots.family in ("ordered", "multitone") else ()
        )
    screened = Identification("unknown", area.confidence, family="ordered", screens=screens)
    if grid and grid.scale == 1 and repeats_exactly(grid.dots(strongest_channel(crop)), screens):
        return dataclasses.replace(screened, medium="digital", grid=grid, screens=own)
    has_clean_dots = grid is not None and area.medium == "digital"
    if has_clean_dots and dots.verdict == "not_halftone" and not screens:
        return dots
    if screens and not has_clean_dots:
        return dataclasses.replace(
            screened, medium="print" if area.medium == "digital" else area.medium
        )
    is_some_method = has_clean_dots and sum(other.confidence for other in dots.alternatives) > 0.5
    if area.confidence < _SURE_AREA and not is_some_method:
        return Identification("not_halftone")
    undecided = Identification("undecided", screens=screens)
    if has_clean_dots:
        named = {"alternatives": dots.alternatives, "grid": grid, "medium": dots.medium}
        return dataclasses.replace(undecided, reason="no method fits clearly", **named)  # type: ignore[arg-type]
    medium = "resampled" if area.medium == "digital" else area.medium
    return dataclasses.replace(undecided, reason="the dots are too blurred to name", medium=medium)


def _is_line_art(
    crop: np.ndarray, grid: Grid, screens: tuple[PrintScreen, ...], area: Area
) -> bool:
    """An even tone is a tint if it is made of dots, and the region network has no doubt."""
    pitch = screens[0].pitch / grid.scale if screens else 0
    dots = grid.dots(strongest_channel(crop)) > 0
    return is_flat(dots, pitch) and (area.confidence < _SURE_TINT or has_strokes(dots, pitch))


def most_telling(answers: list[Identification]) -> Identification:
    """Of the answers for each channel. One may be flat, as in red dots on black, or too faint."""
    halftones = [answer for answer in answers if answer.verdict != "not_halftone"]
    if any(answer.family for answer in halftones) or 2 * len(halftones) > len(answers):
        answers = halftones
    return max(answers, key=lambda answer: answer.confidence)
