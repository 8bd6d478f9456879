"""Identifying and undoing a dither to a palette, beside SciPy's Gaussian blur."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

from benchmarks.timing import Comparison, compare
from halftone_jax.forensics.identify.palette_verdicts import identify_palette
from halftone_jax.forensics.restore.undithering import undither


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    photo = Image.fromarray(np.tile(data.astronaut(), (2, 2, 1)))
    dithered = photo.quantize(palette=photo.quantize(64)).convert("RGB")
    rgb, dots = (np.asarray(picture).transpose(2, 0, 1).copy() for picture in (photo, dithered))
    blur = {"gaussian_filter": lambda: ndimage.gaussian_filter(dots, 0.6, axes=(1, 2))}
    yield compare("identify_palette, no palette, 1024x1024", lambda: identify_palette(rgb), blur)
    yield compare("identify_palette, 64 colours, 1024x1024", lambda: identify_palette(dots), blur)
    yield compare("undither, 64 colours, 1024x1024", lambda: undither(dots), blur, rounds=3)
