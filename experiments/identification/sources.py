"""Batches of training pages for each class of the network, made as real programs make them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageFilter

import halftone_jax as hj
from experiments.identification import eight_bit, pictures, strangers
from experiments.kernel_data import by_own_kernels
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.grid import light_and_dark
from halftone_jax.forensics.recipe.kernels import weights_of

Random = np.random.Generator
BATCH = 32
STRANGER_DISTANCE = 0.085


@dataclasses.dataclass(frozen=True)
class Sources:
    """Makes upright pages of gray indices.

    Attributes:
        pool: From `pictures.picture_pool`.
        texts: Gray pages of text, of the same size.
        methods: The names that are not screens.
        screens: The threshold tiles of the known screens.
    """

    pool: np.ndarray
    texts: np.ndarray
    methods: Sequence[str]
    screens: Sequence[np.ndarray]

    def pages(self, random: Random, name: str) -> Sequence[np.ndarray]:
        """`BATCH` pages of one class."""
        gray = pictures.varied(random, self.pool, BATCH)
        makers: dict[str, Callable[[Random, np.ndarray], Sequence[np.ndarray]]] = {
            identifier.SCREEN: self._screened,
            identifier.OTHER_KERNEL: self._other_kernels,
            identifier.OTHER_CLASS_MATRIX: self._other_class_matrices,
            identifier.RESAMPLED: self._resampled,
            identifier.NOT_HALFTONE: self._no_halftones,
        }
        if name in makers:
            return makers[name](random, gray)
        spec = hj.METHODS[name]
        if isinstance(spec, hj.Kernel):
            grids = np.tile(weights_of(spec), (BATCH, 1, 1))
            return _diffused(random, gray, grids, spec.serpentine, spec.divisor)
        takes_levels = isinstance(spec, hj.VariableKernel) or spec.family == "random"
        levels = 4 if takes_levels and random.random() < 0.1 else 2
        return _indices(hj.halftone(gray, spec, levels, key=_keys(random)), levels)

    def _screened(self, random: Random, gray: np.ndarray) -> list[np.ndarray]:
        pages, size = [], gray.shape[-1]
        for picture in gray:
            tile = self._screen(random)
            rows, cols = ((np.arange(size) + random.integers(n)) % n for n in tile.shape)
            lift = (1 - tile[rows][:, cols]).astype(np.float32).clip(0.001, 0.999)
            if random.random() < 0.05:  # A rim of mid-gray.
                pages.append(sum((picture / 255 + lift + rim >= 1) for rim in (-0.025, 0.025)))
            else:
                pages.append(picture * np.float32((_levels(random, 0.25) - 1) / 255) + lift)
        return [np.asarray(page).astype(np.uint8) for page in pages]

    def _screen(self, random: Random) -> np.ndarray:
        if not self.screens or random.random() < 0.3:
            return strangers.screen(random)
        # The large screens look most like the methods that diffuse, so they get more practice.
        weights = np.array([1 + 4 * (tile.size > 1000) for tile in self.screens])
        return self.screens[random.choice(len(weights), p=weights / weights.sum())]

    def _other_kernels(self, random: Random, gray: np.ndarray) -> Sequence[np.ndarray]:
        specs = [hj.METHODS[name] for name in (*self.methods, "floyd_steinberg")]
        known = np.stack([weights_of(s) for s in specs if isinstance(s, hj.Kernel)])
        grids = np.stack([strangers.kernel(random, known, STRANGER_DISTANCE) for _ in gray])
        return _diffused(random, gray, grids, random.random() < 0.25, 16)

    def _other_class_matrices(self, random: Random, gray: np.ndarray) -> Sequence[np.ndarray]:
        known = [s for s in map(hj.METHODS.get, self.methods) if isinstance(s, hj.DotDiffusion)]
        return _indices(hj.halftone(gray, strangers.class_matrix(random, known)), 2)

    def _resampled(self, random: Random, gray: np.ndarray) -> list[np.ndarray]:
        cheap = [name for name in self.methods if hj.METHODS[name].family != "iterative"]
        source = random.choice([*cheap, *[identifier.SCREEN] * (1 + len(cheap) // 2)])
        return [_two_level(resample(random, page)) for page in self.pages(random, source)]

    def _no_halftones(self, random: Random, gray: np.ndarray) -> list[np.ndarray]:
        pages = []
        for picture in gray:
            if random.random() < 0.3:
                picture = self.texts[random.integers(len(self.texts))]
            elif random.random() < 0.2:
                picture = pictures.graphics(random, len(picture))
            elif random.random() < 0.3:  # A photo shrunk or sharpened has finer texture.
                picture = np.tile(picture[::2, ::2], (2, 2))
            if random.random() < 0.15:  # A sensor's grain.
                grain = random.normal(0, random.uniform(1, 5), picture.shape)
                picture = (picture + grain).clip(0, 255).astype(np.uint8)
            match random.integers(5):
                case 0 | 1:
                    pages.append(_two_level(picture))
                case 2 | 3:
                    pages.append((picture > random.uniform(70, 190)).view(np.uint8))
                case _:  # Posterised.
                    pages.append(_indices(picture, int(random.integers(3, 17))))
        return pages


def resample(random: Random, dots: np.ndarray) -> np.ndarray:
    """Gray pixels of a halftone that was scanned, or resized by other than a whole number."""
    page = Image.fromarray((dots * (255 // max(1, dots.max()))).astype(np.uint8))
    zoom = np.exp(random.uniform(np.log(0.6), np.log(5)))
    if random.random() < 0.3:  # Bilinear and bicubic doubling are common.
        zoom = random.integers(2, 5)
    zooms = zoom * np.array([1, random.choice([1, 0.5], p=[0.95, 0.05])])
    side = np.minimum(len(dots), len(dots) * zooms).astype(int)
    filters = Image.Resampling
    smooth = [filters.BILINEAR, filters.BICUBIC, filters.LANCZOS]
    method = filters(random.choice(smooth + [filters.NEAREST] * bool(zoom % 1)))
    page = page.resize(tuple(side), method, (0, 0, side[0] / zooms[0], side[1] / zooms[1]))
    if random.random() < 0.5:
        angle = random.uniform(0.3, 3) if random.random() < 0.7 else random.uniform(3, 45)
        page = page.rotate(angle * random.choice([-1, 1]), filters.BILINEAR, fillcolor=255)
    if random.random() < 0.3:
        page = page.filter(ImageFilter.GaussianBlur(float(zoom) * random.uniform(0.2, 0.5)))
    return np.asarray(page)


def _two_level(gray: np.ndarray) -> np.ndarray:
    return light_and_dark(busy_tiles(gray)).indices(gray)


def _diffused(
    random: Random, gray: np.ndarray, grids: np.ndarray, serpentine: bool, divisor: float
) -> Sequence[np.ndarray]:
    """Error diffusion by a textbook, or with the shortcuts and options of real programs."""
    weakened = random.random(BATCH) < 0.2
    strengths = np.where(weakened, random.uniform(0.7, 1, BATCH), 1)[:, None, None]
    if random.random() < 0.25:
        habits = eight_bit.Habits(
            step=np.where(random.random(BATCH) < 0.35 * (divisor <= 48), divisor, 1).astype("f4"),
            truncates=random.random(BATCH) < 0.8,
            clamps_receivers=random.random(BATCH) < 0.6,
        )
        return _indices(eight_bit.diffuse(gray, grids, habits, serpentine=serpentine), 2)
    levels = _levels(random, 0.15)
    clamp = levels == 2 and random.random() < 0.3
    return _indices(by_own_kernels(gray, grids * strengths, serpentine, clamp, levels), levels)


def _levels(random: Random, chance_of_more: float) -> int:
    return int(random.choice([3, 4, 4, 8, 16])) if random.random() < chance_of_more else 2


def _indices(halftones: jax.typing.ArrayLike, levels: int) -> Any:
    """Gray indices from evenly spaced 8-bit grays, or from bool."""
    pixels = np.asarray(halftones)
    if levels == 2:
        return (pixels > 0).view(np.uint8)
    return np.round(np.arange(256) * (levels - 1) / 255).astype(np.uint8).take(pixels)


def _keys(random: Random) -> jax.Array:
    return jax.random.split(jax.random.key(random.integers(2**31)), BATCH)
