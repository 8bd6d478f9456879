"""Kinds of page, as real programs make them. Each takes uint8 pictures and gives gray indices."""

from collections.abc import Sequence

import jax
import numpy as np

from halftone_jax.data import diffusions, drawings, random_methods
from halftone_jax.methods.catalog import Spec
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.diffusion.tap_grid import weights_of
from halftone_jax.methods.halftoning import halftone

type Random = np.random.Generator


def keys(random: Random, count: int) -> jax.Array:
    """For `halftone`, one for each picture."""
    return jax.random.split(jax.random.key(random.integers(2**31)), count)


def by_method(random: Random, gray: np.ndarray, spec: Spec) -> np.ndarray:
    if isinstance(spec, Kernel):
        grids = np.tile(weights_of(spec), (len(gray), 1, 1))
        return by_kernels(random, gray, grids, serpentine=spec.serpentine, divisor=spec.divisor)
    takes_levels = isinstance(spec, VariableKernel) or spec.family == "random"
    levels = 4 if takes_levels and random.random() < 0.1 else 2
    return _indices(halftone(gray, spec, levels, key=keys(random, len(gray))), levels)


def by_kernels(
    random: Random, gray: np.ndarray, grids: np.ndarray, *, serpentine: bool, divisor: float = 16
) -> np.ndarray:
    """Error diffusion by a textbook, or with the shortcuts and options of real programs."""
    draws = random.random((4, len(gray)))
    if random.random() < 0.25:
        step = np.where(draws[0] < 0.35 * (divisor <= 48), divisor, 1).astype(np.float32)
        rounding = diffusions.Rounding(step, draws[1] < 0.8, draws[2] < 0.6)
        return _indices(diffusions.in_eight_bits(gray, grids, rounding, serpentine=serpentine), 2)
    strengths = np.where(draws[3] < 0.2, random.uniform(0.7, 1, len(gray)), 1)[:, None, None]
    levels = _levels(random, 0.15)
    clamp = levels == 2 and random.random() < 0.3
    return _indices(diffusions.exact(gray, grids * strengths, serpentine, clamp, levels), levels)


def by_screens(random: Random, gray: np.ndarray, known: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each by one of the known threshold tiles or a new one, at any phase."""
    # The large screens look most like the methods that diffuse, so they get more practice.
    known = [tile for tile in known for _ in range(5 if tile.size > 1000 else 1)]
    pages = []
    for picture in gray:
        is_new = not known or random.random() < 0.3
        tile = random_methods.screen(random) if is_new else known[random.integers(len(known))]
        rows, cols = ((np.arange(len(picture)) + random.integers(n)) % n for n in tile.shape)
        lift = (1 - tile[rows][:, cols]).astype(np.float32).clip(0.001, 0.999)
        if random.random() < 0.05:  # A rim of mid-gray.
            pages.append(sum((picture / 255 + lift + rim >= 1) for rim in (-0.025, 0.025)))
        else:
            pages.append(picture * np.float32((_levels(random, 0.25) - 1) / 255) + lift)
    return [np.asarray(page).astype(np.uint8) for page in pages]


def no_halftones(random: Random, gray: np.ndarray) -> list[np.ndarray]:
    """Pictures, text and graphics that are thresholded, posterised, or left as bytes."""
    pages = []
    for picture in gray:
        if random.random() < 0.3:
            picture = drawings.text(random, len(picture))
        elif random.random() < 0.2:
            picture = drawings.graphics(random, len(picture))
        elif random.random() < 0.3:  # A photo shrunk or sharpened has finer texture.
            picture = np.tile(picture[::2, ::2], (2, 2))
        if random.random() < 0.15:  # A sensor's grain.
            grain = random.normal(0, random.uniform(1, 5), picture.shape)
            picture = (picture + grain).clip(0, 255).astype(np.uint8)
        thresholded = (picture > random.uniform(70, 190)).view(np.uint8)
        posterised = _indices(picture, int(random.integers(3, 17)))
        pages.append([picture, thresholded, posterised][random.integers(5) // 2])
    return pages


def _levels(random: Random, chance_of_more: float) -> int:
    return int(random.choice([3, 4, 4, 8, 16])) if random.random() < chance_of_more else 2


def _indices(halftones: jax.typing.ArrayLike, levels: int) -> np.ndarray:
    """Gray indices from evenly spaced 8-bit grays, or from bool."""
    pixels = np.asarray(halftones)
    if levels == 2:
        return (pixels > 0).view(np.uint8)
    return np.round(np.arange(256) * (levels - 1) / 255).astype(np.uint8).take(pixels)
