"""Scans to learn descreening from, each with the continuous tone that it should become."""

from typing import NamedTuple

import jax
import numpy as np
from PIL import Image

from halftone_jax.data import augmentation, drawings, printing
from halftone_jax.methods.halftoning import halftone

type Random = np.random.Generator

_DRAWN, _LETTERED, _FADED = 0.06, 0.12, 0.2  # Shares of the pictures.
_SHRUNK_METHODS = (
    *("floyd_steinberg",) * 3,
    "jarvis",
    "void_and_cluster",
    "bayer_8",
    "clustered_diagonal_8",
)


class Pair(NamedTuple):
    """Both are uint8 [height, width] or [3, height, width]."""

    scan: np.ndarray
    tones: np.ndarray


def scanned_print(
    random: Random,
    photos: np.ndarray,
    *,
    side: int,
    pitches: tuple[float, float],
    inks: int = 1,
    output: printing.Output = "gray",
) -> Pair:
    """One of the colour photos [n, 3, size, size], varied, printed in 1 or 4 inks and scanned."""
    picture = _picture(random, photos, side)
    key = jax.random.key(random.integers(2**31))
    picture = picture if inks == 4 else picture[random.integers(3)]
    made = jax.device_get(printing.random_scan(key, picture, output=output, pitches=pitches))
    scan, tones = np.asarray(made.pixels), np.asarray(made.reference)
    if output == "bilevel" or made.scanner.gamma != 1 or made.scanner.sharpening:
        tones = in_tones_of(scan, tones)
    if output != "bilevel" and random.random() < _FADED:
        contrast = random.uniform(0.35, 0.9)
        curve = np.rint(contrast * np.arange(256) + random.uniform(0, 255 * (1 - contrast)))
        scan, tones = (curve.astype(np.uint8)[pixels] for pixels in (scan, tones))
    return Pair(scan, tones)


def shrunk_halftone(random: Random, photos: np.ndarray, *, side: int) -> Pair:
    """A gray digital halftone resized to `side`, from between 0.8 and 2 times that."""
    picture = Image.fromarray(_picture(random, photos, photos.shape[-1])[1])
    picture = picture.resize((2 * side, 2 * side), Image.Resampling.LANCZOS)
    dots = np.asarray(halftone(np.asarray(picture), str(random.choice(_SHRUNK_METHODS))))
    filters, span = Image.Resampling, side * random.uniform(0.8, 2)
    method = filters(
        random.choice([filters.BOX, filters.BILINEAR, filters.BICUBIC, filters.LANCZOS])
    )
    scan, tones = (
        np.asarray(image.resize((side, side), method, (0, 0, span, span)))
        for image in (Image.fromarray(dots), picture)
    )
    return Pair(scan, in_tones_of(scan, tones))


def in_tones_of(scan: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """The picture, with each gray moved to the mean that the scan has there.

    A threshold, a gamma or clipping changes the mean of dots otherwise than that of a flat gray.
    No descreener can tell which there was, so it is to keep the scan's tones.
    """
    if scan.ndim == 3:
        return np.stack([in_tones_of(*planes) for planes in zip(scan, picture, strict=True)])
    grays, shifts = np.arange(256), (scan.astype(np.float32) - picture).ravel()
    near = np.exp(-0.5 * ((grays[:, None] - grays) / 7) ** 2)
    total, count = (near @ np.bincount(picture.ravel(), weights, 256) for weights in (shifts, None))
    return np.rint(grays + total / (count + 20)).clip(0, 255).astype(np.uint8)[picture]


def _picture(random: Random, photos: np.ndarray, side: int) -> np.ndarray:
    picture = augmentation.pictures(random, photos, 1, zoom=3, drawn=_DRAWN)[0]
    top, left = random.integers(picture.shape[-1] - side + 1, size=2)
    picture = picture[:, top : top + side, left : left + side].copy()
    if random.random() < _LETTERED:  # Type over the picture, cut out of it, or on bare paper.
        rows, style = slice(random.integers(side // 4, side)), random.integers(3)
        clear = drawings.text(random, side)[rows] / 255
        ground, ink = 255 if style == 2 else picture[:, rows], 255 * (style == 1)
        picture[:, rows] = np.rint(clear * ground + (1 - clear) * ink)
    return picture
