"""`restore`: turns each halftoned region of a page back into continuous tone, and nothing else."""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core.pixels import to_bytes, with_ones_as_white
from halftone_jax.features.channels import channels_of
from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.grid import MIN_SIDE
from halftone_jax.forensics.identify.media import identify_area
from halftone_jax.forensics.identify.pages import as_pages, identify_page, layout_of
from halftone_jax.forensics.identify.prints import Dpi, PrintScreen
from halftone_jax.forensics.regions import Area
from halftone_jax.forensics.restore.descreening import descreen
from halftone_jax.forensics.restore.experts import as_dtype, run_plan
from halftone_jax.forensics.restore.plans import (
    Experts,
    NotRestorable,
    plan_for_answer,
    plan_for_method,
)
from halftone_jax.forensics.restore.undithering import undither
from halftone_jax.forensics.weights import path_of
from halftone_jax.methods.catalog import METHODS, Spec, lookup
from halftone_jax.models import restorer
from halftone_jax.models.restorer import BLIND


class Restored(NamedTuple):
    """A page, and the areas in which it differs from the halftone."""

    pixels: np.ndarray
    areas: list[Area]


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
        method: By default each region is identified, with its orientation. A name or a spec skips
            that, and takes the dots as upright; a screen is still looked for at every phase.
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
    reason = "it is not a halftone"
    jobs: dict[Area, Callable[[np.ndarray], np.ndarray]]
    if method is None:
        answer = identify_page(page, dpi)
        reason = answer.reason or reason
        undo = functools.partial(_undo_region, linear=linear, experts=experts)
        jobs = {region.area: functools.partial(undo, region) for region in answer.regions}
    elif page.ndim == 3 and _is_palette_picture(page):
        name = next((name for name, spec in METHODS.items() if spec == method), None)
        given = Identification("known", 1, name, getattr(method, "family", "error_diffusion"))
        jobs = {Area.whole(page.shape): functools.partial(_undithered, answer=given)}
    else:  # The user's word is evidence enough of a halftone, but not of where it lies.
        areas = layout_of(to_bytes(page)).areas if min(page.shape[-2:]) >= MIN_SIDE else []
        undo = functools.partial(_undo_method, method=method, linear=linear, experts=experts)
        jobs = dict.fromkeys(areas or [Area.whole(page.shape)], undo)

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
    return Restored(pixels, done)


@functools.cache
def shipped(fast: bool = False) -> Experts:
    """The experts that come with the package."""
    return restorer.load(path_of("restorer_fast" if fast else "restorer"))


def _gray_dtype(page: np.ndarray) -> np.dtype:
    return np.dtype(np.float32) if page.dtype == bool else jax.dtypes.canonicalize_dtype(page.dtype)


def _is_palette_picture(page: np.ndarray) -> bool:
    answer = identify_page(page)
    return answer.medium == "digital" and answer.grid is None


def _undo_region(region: Region, crop: np.ndarray, *, linear: bool, experts: Experts) -> np.ndarray:
    if region.grid is None:
        is_palette = region.medium == "digital"
        return _undithered(crop, region) if is_palette else _descreened(crop, region.screens)

    def undo(dots: np.ndarray) -> np.ndarray:
        answer: Identification = region
        if crop.ndim == 3:  # Each channel has its own grays, and may have its own screen.
            answer = identify_area(to_bytes(dots) * region.area.mask, region.area)
        if answer.verdict == "not_halftone" or answer.grid is None:
            raise NotRestorable("it has no clean dots")
        if not (plan := plan_for_answer(dots, answer, experts)):
            return _descreened(dots, answer.screens)
        return run_plan(dots, plan, _gray_dtype(dots), linear=linear)

    return _by_channel(undo, crop)


def _undo_method(
    crop: np.ndarray, method: str | Spec, *, linear: bool, experts: Experts
) -> np.ndarray:
    def undo(dots: np.ndarray) -> np.ndarray:
        return run_plan(
            dots, plan_for_method(dots, method, experts), _gray_dtype(dots), linear=linear
        )

    return _by_channel(undo, crop)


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
