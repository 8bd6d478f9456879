"""Palette pictures to learn from: photos in colours chosen for them or not, and artwork."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from halftone_jax.data import augmentation, drawings, palette_programs
from halftone_jax.methods.halftoning import halftone

type Random = np.random.Generator
AT_ONCE = 32
_COUNTS = (4, 6, 6, 6, 8, 16, 16, 16, 32, 64, 64, 128, 256, 256, 256)
_CORNERS = 255 * np.indices((2, 2, 2)).reshape(3, -1).T
_INKS = np.vstack([_CORNERS[[0, 7, 4, 6, 1, 2]], [255, 128, 0]])  # Of 4, 6 and 7-colour panels.
_OWN_SCREENS = ("bayer_4", "bayer_8", "clustered_8", "void_and_cluster")


class PalettePicture(NamedTuple):
    """A picture [3, side, side], the same in a palette [n, 3], and by which method."""

    original: np.ndarray
    pixels: np.ndarray
    palette: np.ndarray
    method: str


def from_photos(
    random: Random, photos: np.ndarray, methods: Mapping[str, float], side: int
) -> Iterator[PalettePicture]:
    """Crops of colour photos, by the methods of `palette_programs` in these shares."""
    count, shares = int(random.choice(_COUNTS)), np.array([*methods.values()])
    names = random.choice([*methods], AT_ONCE, p=shares / shares.sum()).tolist()
    crops, palettes = [], []
    for picture in augmentation.pictures(random, photos, AT_ONCE, zoom=2, drawn=0.03):
        mixing = _colour_change(random)
        top, left = random.integers(photos.shape[-1] - side + 1, size=2)
        crops.append(_mixed(mixing, picture[:, top : top + side, left : left + side]))
        if random.random() < (0.6 if count in (6, 8) else 0.12):
            palettes.append(fixed_palette(random, count).astype(np.uint8))
        else:
            palettes.append(chosen_palette(random, _mixed(mixing, picture[:, ::3, ::3]), count))
    made = palette_programs.dithered(random, np.stack(crops), palettes, names)
    for crop, pixels, palette, name in zip(crops, made, palettes, names, strict=True):
        # Our own screens mix colours, where most programs add a pattern.
        if name == palette_programs.ANY_SCREEN and count <= 16 and random.random() < 0.4:
            screen = str(random.choice(_OWN_SCREENS))
            pixels = np.asarray(halftone(crop.transpose(1, 2, 0), screen, palette=palette))
            pixels = pixels.transpose(2, 0, 1)
        yield PalettePicture(crop, pixels, palette, name)


def chosen_palette(random: Random, rgb: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` colours [n, 3] that suit a picture [3, height, width]."""
    sample = rgb.reshape(3, -1).T[random.integers(rgb[0].size, size=(1, 1024 + 8 * count))]
    method = Image.Quantize(random.choice(3, p=[0.7, 0.1, 0.2]))  # Median cut, coverage, octree.
    reduced = Image.fromarray(sample).quantize(count, method, kmeans=20 * (random.random() < 0.4))
    return np.reshape(reduced.getpalette() or [], (-1, 3))[np.unique(np.asarray(reduced))]


def fixed_palette(random: Random, count: int) -> np.ndarray:
    """Up to `count` colours [n, 3] that suit no picture: a panel's inks, a cube, or any."""
    if count <= 8:
        inks = _INKS[:count] if count < 8 or random.random() < 0.7 else _CORNERS
        dullness = random.uniform(0, 0.5) * (random.random() < 0.4)  # As measured on a panel.
        return np.rint(inks + dullness * (random.integers(40, 200, inks.shape) - inks))
    if count >= 27 and random.random() < 0.75:
        levels = np.full(3, int(count ** (1 / 3) + 1e-6))
        levels = np.array([8, 8, 4]) if count == 256 and random.random() < 0.4 else levels
        return np.rint(255 * np.indices(levels.tolist()).reshape(3, -1).T / (levels - 1))
    grays = np.linspace(0, 255, 4)[:, None].repeat(3, 1)
    return np.vstack([grays, random.integers(0, 256, (count - 4, 3))])


def artwork(random: Random, photos: np.ndarray, side: int) -> np.ndarray:
    """Flat graphics, type or pixel art [3, side, side] in few colours. No program dithered it."""
    kind = random.integers(4)
    if kind == 0:  # Sprites: shrunken photos, side by side.
        cell = int(random.choice([8, 16, 32, 64]))
        kinds = photos[random.integers(len(photos), size=random.integers(1, 9))]
        step = max(photos.shape[-1] // cell // int(random.integers(1, 4)), 1)
        sprites = kinds[..., ::step, ::step][..., :cell, :cell]
        sheet = sprites[random.integers(len(sprites), size=[-(-side // sprites.shape[-1])] * 2)]
        canvas = Image.fromarray(np.block([[*row] for row in sheet]).transpose(1, 2, 0))
    else:
        gray = (drawings.text if kind == 1 else drawings.graphics)(random, side)
        stops = random.integers(0, 256, (3, 2 if kind == 1 else 30))
        table = [np.interp(np.arange(256), np.linspace(0, 255, len(s)), s) for s in stops]
        canvas = Image.fromarray(np.transpose(table).astype(np.uint8)[gray])
    if kind == 3:  # Shading by hand: a few checkered or striped patches.
        rows, cols = np.indices((side, side))
        for _ in range(random.integers(1, 6)):
            pattern = Image.fromarray(
                [rows + cols, rows, cols][random.integers(5) // 2 % 3] % 2 > 0
            )
            width, height = random.integers(3, side // 4, 2).tolist()
            patch = pattern.crop((0, 0, width, height))
            colour = tuple(random.integers(0, 256, 3).tolist())
            ImageDraw.Draw(canvas).bitmap(random.integers(side, size=2).tolist(), patch, colour)
    scale = random.choice([1, 1, 1, 2, 3, 4])
    reduced = canvas.quantize(int(random.choice(_COUNTS)), Image.Quantize.FASTOCTREE).convert("RGB")
    return np.asarray(reduced).repeat(scale, 0).repeat(scale, 1)[:side, :side].transpose(2, 0, 1)


def _colour_change(random: Random) -> np.ndarray:
    """A matrix that changes the saturation, at times to gray, and may swap the channels."""
    saturation = random.choice([0, 1, random.lognormal(0.2, 0.3)], p=[0.05, 0.5, 0.45])
    order = random.permutation(3) if random.random() < 0.25 else np.arange(3)
    return (saturation * np.eye(3)[order] + (1 - saturation) / 3).astype(np.float32)


def _mixed(matrix: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return (np.tensordot(matrix, rgb, 1) + 0.5).clip(0, 255).astype(np.uint8)
