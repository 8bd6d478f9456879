"""Varies square photos, so that a model trained on one collection also serves others."""

import numpy as np
from PIL import Image

from halftone_jax.features.orientations import ORIENTATIONS, orient

_ZOOMED, _RETONED, _WITH_LINE_ART = 0.35, 0.5, 0.06  # Shares of the photos.
_TURNS = (*ORIENTATIONS[:4], "flip_left_right", "transpose", "flip_top_bottom", "transverse")


def varied_photos(photos: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` of uint8 photos [n, size, size]: turned, and some softened or changed in tone."""
    return np.stack([_vary(photos[row], random) for row in random.integers(0, len(photos), count)])


def turned(image: np.ndarray, turn: int) -> np.ndarray:
    """`orient` by number: 0 to 3 quarter turns, and from 4 the same after a mirror."""
    return orient(image, _TURNS[turn])


def zoomed(random: np.random.Generator, photo: np.ndarray, *, most: float) -> np.ndarray:
    """An enlarged part. Photos at their own resolution are softer than reduced ones."""
    size = len(photo)
    side = size / random.uniform(1, most)
    left, top = random.uniform(0, size - side, 2)
    box = (left, top, left + side, top + side)
    return np.asarray(Image.fromarray(photo).resize((size, size), Image.Resampling.BICUBIC, box))


def _vary(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < _ZOOMED:
        photo = zoomed(random, photo, most=2.5)
    if random.random() < _RETONED:
        curve = np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.4))
        curve = (curve - 0.5) * random.uniform(0.8, 1.3) + random.normal(0.5, 0.05)
        photo = np.rint(255 * curve.clip(0, 1)).astype(np.uint8)[photo]
    if random.random() < _WITH_LINE_ART:  # Pages hold text, which must stay sharp.
        photo, band = photo.copy(), slice(random.integers(1, len(photo)))
        photo[band] = np.where(photo[band] > np.median(photo[band]), 255, 0)
    return turned(photo, int(random.integers(8)))
