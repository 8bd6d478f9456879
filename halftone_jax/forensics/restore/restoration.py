"""`restore`: turns each halftoned region of a page back into continuous tone, and nothing else."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core.pixels import is_two_level, to_bytes, with_ones_as_white
from halftone_jax.features.channels import channels_of
from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.grid import MIN_SIDE, Grid
from halftone_jax.forensics.identify.media import identify_area
from halftone_jax.forensics.identify.pages import as_pages, identify_page, layout_of
from halftone_jax.forensics.identify.prints import Dpi, PrintScreen
from halftone_jax.forensics.regions import Area
from halftone_jax.forensics.restore.descreening import descreen
from halftone_jax.forensics.restore.experts import as_dtype, blurred, first_fit, run_plan
from halftone_jax.forensics.restore.plans import (
    Experts,
    Knowledge,
    NotRestorable,
    found,
    given,
    plans,
)
from halftone_jax.forensics.restore.seams import mend_seams
from halftone_jax.forensics.restore.solids import fade_into_surround
from halftone_jax.forensics.restore.undithering import undither
from halftone_jax.forensics.weights import path_of
from halftone_jax.methods.catalog import METHODS, Spec, lookup
from halftone_jax.models import restorer
from halftone_jax.models.recipes import BLIND

_NOT_LOOKED_AT = Identification("not_halftone")
_SURE_DOTS = 0.97
_COARSE = 4  # Pixels from dot to dot.


class Restored(NamedTuple):
    """A page, and the areas in which it differs from the halftone.

    Attributes:
        may_be_linear: Whether any of their dots fit a program that mixes them in linear light.
    """

    pixels: np.ndarray
    areas: list[Area]
    may_be_linear: bool = False


class _Options(NamedTuple):
    """What the jobs of a page share. They note the `solid_within` of each area's plan."""

    experts: Experts
    linear: bool
    solid_within: dict[Area, tuple[float, float]]


def restore(
    halftone: ArrayLike,
    method: str | Spec | None = None,
    *,
    channel_axis: int | None = None,
    linear: bool = False,
    fast: bool = False,
    experts: Experts | None = None,
) -> jax.Array:
    """Estimates the picture behind each halftone on a page. Not for use under `jit`.

    All else stays exactly as it is. A page without a halftone comes back so, with a warning.

    Args:
        halftone: [..., height, width], in any image dtype. See `identify` for what it may be.
        method: By default each region is identified, with its orientation. A name or a spec is
            tried first, and takes the dots as upright; a screen is looked for at every phase.
            "blind" uses no knowledge of the method.
        channel_axis: For colour, the axis that holds red, green and blue: mostly -1.
        linear: Whether digital dots were mixed in linear light. The result is then encoded as sRGB.
        fast: Takes the smaller of the two shipped sets of experts for digital dots.
        experts: From `models.restorer.load`, in place of the shipped ones.

    Returns:
        The picture, with the halftone's shape, dtype and range. Bool becomes float32.
    """
    pages, spec = as_pages(halftone, channel_axis), check_method(method)
    chosen = shipped(fast) if experts is None else experts
    restored = np.empty(pages.shape, _gray_dtype(pages))
    for index in np.ndindex(pages.shape[: -2 if channel_axis is None else -3]):
        try:
            restored[index] = restore_page(pages[index], spec, linear=linear, experts=chosen).pixels
        except NotRestorable as reason:
            warnings.warn(f"left alone: {reason}", stacklevel=2)
            restored[index] = pages[index]
    return jnp.asarray(
        restored if channel_axis is None else np.moveaxis(restored, -3, channel_axis)
    )


def check_method(method: str | Spec | None) -> str | Spec | None:
    """Returns `restore`'s method, or refuses a wrong one."""
    is_blind = isinstance(method, str) and method == BLIND
    return method if method is None or is_blind else lookup(method)


def restore_page(
    page: np.ndarray,
    method: str | Spec | None = None,
    *,
    dpi: Dpi = None,
    linear: bool = False,
    experts: Experts,
) -> Restored:
    """`restore` for one checked page, [height, width] or [3, height, width], on the host.

    Raises:
        NotRestorable: If nothing on it can be restored.
    """
    page = with_ones_as_white(page)
    # A colour page is identified even if its method is given, since it may have a palette.
    answer = identify_page(page, dpi) if method is None or page.ndim == 3 else _NOT_LOOKED_AT
    reason, options = answer.reason or "it is not a halftone", _Options(experts, linear, {})
    jobs: dict[Area, Callable[[np.ndarray], np.ndarray]]
    if method is None:
        jobs = {r.area: functools.partial(_undo_region, r, options) for r in answer.regions}
    elif answer.medium == "digital" and answer.grid is None:
        name = next((name for name, spec in METHODS.items() if spec == method), None)
        told = Identification("known", 1, name, getattr(method, "family", "error_diffusion"))
        jobs = {Area.whole(page.shape): functools.partial(_undithered, answer=told)}
    else:  # The user's word is evidence enough of a halftone, but not of where it lies.
        areas = [region.area for region in answer.regions] or _areas(page)
        jobs = {area: functools.partial(_undo_method, method, area, options) for area in areas}

    pixels, done = page.astype(_gray_dtype(page)), []
    for area, job in jobs.items():
        try:
            restored = job(page[..., *area.window])
            np.copyto(pixels[..., *area.window], restored, "unsafe", area.mask)
            done.append(area)
        except NotRestorable as error:
            reason = str(error)
    if not done:
        raise NotRestorable(reason)
    mend_seams(pixels, done)
    for area, ends in options.solid_within.items():
        for end, within in enumerate(ends):
            fade_into_surround(pixels, area, done, end, within)
    return Restored(pixels, done, any(region.may_be_linear for region in answer.regions))


@functools.cache
def shipped(fast: bool = False) -> Experts:
    """The experts that come with the package."""
    return restorer.load(path_of("restorer_fast" if fast else "restorer"))


def _gray_dtype(page: np.ndarray) -> np.dtype:
    return np.dtype(np.float32) if page.dtype == bool else jax.dtypes.canonicalize_dtype(page.dtype)


def _areas(page: np.ndarray) -> list[Area]:
    areas = layout_of(to_bytes(page)).areas if min(page.shape[-2:]) >= MIN_SIDE else []
    return areas or [Area.whole(page.shape)]


def _undo_region(region: Region, options: _Options, crop: np.ndarray) -> np.ndarray:
    if crop.ndim == 2 and _may_be_digital(region) and is_two_level(crop):
        # A scan too blurred to show its screen keeps too few dots to make the region network sure.
        is_digital = not region.screens and region.area.confidence > _SURE_DOTS
        medium = "digital" if is_digital else region.medium
        region = dataclasses.replace(region, grid=Grid((0.0, 1.0)), medium=medium)
    if region.grid is None:
        is_palette = region.medium == "digital"
        return _undithered(crop, region) if is_palette else _descreened(crop, region.screens)

    def undo(dots: np.ndarray) -> np.ndarray:
        answer: Identification = region
        if crop.ndim == 3:  # Each channel has its own grays, and may have its own screen.
            answer = identify_area(to_bytes(dots) * region.area.mask, region.area)
        if answer.verdict == "not_halftone" or answer.grid is None:
            raise NotRestorable("it has no clean dots")
        return _undo_dots(dots, found(dots, answer), region.area, options)

    return _by_channel(undo, crop)


def _may_be_digital(region: Region) -> bool:
    """A digital screen that drifts against the pixels is taken for a 1-bit scan of a print.

    That does no harm for the coarse dots of one ink, which the descreener knows best.
    """
    is_usual = [len(s.waves) == 2 and s.pitch >= _COARSE for s in region.screens] == [True]
    return region.medium == "print" and (region.area.medium == "digital" or not is_usual)


def _undo_method(method: str | Spec, area: Area, options: _Options, crop: np.ndarray) -> np.ndarray:
    return _by_channel(lambda dots: _undo_dots(dots, given(dots, method), area, options), crop)


def _undo_dots(dots: np.ndarray, known: Knowledge, area: Area, options: _Options) -> np.ndarray:
    """The result of the first plan that fits the dots."""
    dtype, linear = _gray_dtype(dots), options.linear
    run = functools.partial(run_plan, dots, dtype=dtype, mask=area.mask, linear=linear)
    if chosen := first_fit(plans(area.within(area).cut_from(dots), known, options.experts), run):
        plan, attempt = chosen
        options.solid_within[area] = plan.solid_within
        return attempt.gray
    if known.screens or known.may_be_print:
        return _descreened(dots, known.screens)
    return blurred(dots, known.grid, dtype, linear=linear)


def _descreened(crop: np.ndarray, screens: tuple[PrintScreen, ...]) -> np.ndarray:
    return _like(descreen(to_bytes(crop), screens), crop)


def _undithered(crop: np.ndarray, answer: Identification) -> np.ndarray:
    rgb = undither(np.broadcast_to(to_bytes(crop), (3, *crop.shape[-2:])), answer)
    return _like(rgb if crop.ndim == 3 else rgb[1], crop)


def _like(pixels: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """Bytes on the scale of the crop's dtype."""
    return (
        pixels if crop.dtype == np.uint8 else as_dtype(pixels / np.float32(255), _gray_dtype(crop))
    )


def _by_channel(undo: Callable[[np.ndarray], np.ndarray], crop: np.ndarray) -> np.ndarray:
    """A flat channel, as in red dots on black, stays as it is."""
    channels, errors = list(channels_of(crop)), []
    for index, dots in enumerate(channels):
        try:
            channels[index] = undo(dots)
        except NotRestorable as error:
            errors.append(error)
    if len(errors) == len(channels):
        raise errors[0]
    return channels[0] if crop.ndim == 2 else np.stack(channels)
