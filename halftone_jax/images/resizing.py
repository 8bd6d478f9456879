"""Brings a page to the size of a panel."""

import dataclasses

import numpy as np
from PIL import Image

from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.images.frames import check_size
from halftone_jax.images.page import Page

FITS = ("pad", "crop", "stretch")


def resize(page: Page, width: int | None, height: int | None, fit: str = "pad") -> Page:
    """Resamples with Lanczos' filter. The dpi changes so that the printed size stays.

    Args:
        page: Gray or colour.
        width: None to follow the height, in proportion.
        height: None to follow the width.
        fit: For a page of other proportions: pad it with white, crop it about its centre, or
            stretch it.
    """
    old = np.array(page.pixels.shape[:-3:-1])
    scales = [side / was for side, was in zip((width, height), old, strict=True) if side]
    new = np.array([width or _whole(old[0] * scales[0]), height or _whole(old[1] * scales[0])])
    check_size(*new.tolist())
    # The `seen` middle of the page is resampled to fill the `drawn` middle of the new one.
    seen, drawn = old.astype(float), new
    if len(scales) == 2 and fit == "crop":
        seen = np.minimum(new / max(scales), old)
    elif len(scales) == 2 and fit == "pad":
        drawn = np.array([_whole(side * min(scales)) for side in old])
    box = (*(old - seen) / 2, *(old + seen) / 2)
    margins = [(spare // 2, spare - spare // 2) for spare in (new - drawn)[::-1]]

    def resampled(plane: np.ndarray, margin: int) -> np.ndarray:
        image = Image.fromarray(plane).resize(tuple(drawn), Image.Resampling.LANCZOS, box)
        return np.pad(np.asarray(image), margins, constant_values=margin)

    planes = page.pixels.reshape(-1, *page.pixels.shape[-2:])
    pixels = np.stack([resampled(plane, white_of(plane.dtype)) for plane in planes])
    across, down = (drawn / seen).tolist()
    return dataclasses.replace(
        page,
        pixels=pixels[0] if page.pixels.ndim == 2 else pixels,
        dpi=page.dpi and (page.dpi[0] * across, page.dpi[1] * down),
        opaque=None if page.opaque is None else resampled(to_bytes(page.opaque), 0) >= 128,
    )


def _whole(length: float) -> int:
    return max(1, round(length))
