"""Varies photos as cameras and editors do, so that a model also serves other collections."""

import numpy as np
from PIL import Image, ImageFilter

from halftone_jax.data import drawings
from halftone_jax.features.orientations import ORIENTATIONS, orient

type Random = np.random.Generator
_ZOOMED, _RETONED, _IN_LINEAR_LIGHT, _WITH_LINE_ART = 0.35, 0.45, 0.12, 0.06  # Of the photos.


def pictures(
    random: Random, photos: np.ndarray, count: int, *, zoom: float = 2.5, drawn: float = 0
) -> np.ndarray:
    """`count` uint8 pictures like the photos [n, size, size] or [n, 3, size, size].

    Args:
        random: Draws the photos and their changes.
        photos: Each picture is one of them, turned, and perhaps enlarged or changed in tone.
        count: How many to make.
        zoom: The most that a photo is enlarged. At their own resolution, photos are often soft.
        drawn: The share that are gray drawings instead.
    """

    def one(photo: np.ndarray) -> np.ndarray:
        if random.random() < drawn:
            photo = np.broadcast_to(drawings.any_kind(random, photo.shape[-1]), photo.shape)
        elif random.random() < _ZOOMED:
            photo = _zoomed(random, photo, random.uniform(1, zoom), Image.Resampling.BICUBIC)
        curve = np.linspace(0, 1, 256) ** (2.2 if random.random() < _IN_LINEAR_LIGHT else 1)
        if random.random() < _RETONED:
            power, contrast = random.lognormal(0, [0.4, 0.2])
            curve = (curve**power - 0.5) * contrast + random.normal(0.5, 0.05)
        photo = np.rint(255 * curve.clip(0, 1)).astype(np.uint8).take(photo)
        if random.random() < _WITH_LINE_ART:  # Pages hold text, which must stay sharp.
            band = photo[..., : random.integers(1, photo.shape[-2]), :]
            band[:] = np.where(band > np.median(band), 255, 0)
        return turned(random, photo)

    return np.stack([one(photos[row]) for row in random.integers(len(photos), size=count)])


def with_type(random: Random, picture: np.ndarray) -> np.ndarray:
    """A square uint8 picture, or a tint, under lines of black, white or gray type."""
    ink = random.choice([0, 0, 255, int(random.integers(256))])
    ground = picture if random.random() < 0.6 else random.uniform(60, 245)
    paper = drawings.text(random, len(picture)) / np.float32(255)
    return np.rint(ink + (ground - ink * 1.0) * paper).astype(np.uint8)


def type_mask(random: Random, side: int) -> np.ndarray:
    """Where lines of type have their ink."""
    return drawings.text(random, side) < 128


def turned(random: Random, image: np.ndarray) -> np.ndarray:
    """In any of the eight orientations."""
    return orient(image, ORIENTATIONS[random.integers(len(ORIENTATIONS))])


def resampled(random: Random, dots: np.ndarray) -> np.ndarray:
    """A square halftone in gray, as if scanned, or resized by other than a whole number."""
    zoom = np.exp(random.uniform(np.log(0.6), np.log(5)))
    if random.random() < 0.3:  # Bilinear and bicubic doubling are common.
        zoom = random.integers(2, 5)
    filters = Image.Resampling
    smooth = [filters.BILINEAR, filters.BICUBIC, filters.LANCZOS]
    method = filters(random.choice(smooth + [filters.NEAREST] * bool(zoom % 1)))
    gray = (dots * (255 // max(1, dots.max()))).astype(np.uint8)
    zooms = zoom * np.array([1, random.choice([1, 0.5], p=[0.95, 0.05])])
    page = Image.fromarray(_zoomed(random, gray, zooms, method))
    if random.random() < 0.5:
        angle = random.uniform(0.3, 3) if random.random() < 0.7 else random.uniform(3, 45)
        page = page.rotate(angle * random.choice([-1, 1]), filters.BILINEAR, fillcolor=255)
    if random.random() < 0.3:
        page = page.filter(ImageFilter.GaussianBlur(float(zoom) * random.uniform(0.2, 0.5)))
    return np.asarray(page)


def _zoomed(
    random: Random, image: np.ndarray, zooms: float | np.ndarray, method: Image.Resampling
) -> np.ndarray:
    """A part of a square image, enlarged across and down, and no larger than the image."""
    size = np.minimum(image.shape[-1], np.multiply(image.shape[-2:], zooms)).astype(int)
    corner = random.integers(image.shape[-1] - size / zooms + 1)
    box = *corner, *np.minimum(corner + size / zooms, image.shape[-1])
    planes = map(Image.fromarray, image.reshape(-1, *image.shape[-2:]))
    resized = [np.asarray(plane.resize(tuple(size), method, box)) for plane in planes]
    return np.reshape(resized, (*image.shape[:-2], *size[::-1]))
