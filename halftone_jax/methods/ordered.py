"""Methods that decide each pixel on its own: ordered dither, multitone screens, random dither."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.core.pixels import WHITE, white_of
from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.colour.screening import PARTS, screen_colours
from halftone_jax.methods.noise import pixel_noise
from halftone_jax.methods.tones import Tones


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Screen:
    """An ordered dither: the order in which the pixels of a tile turn white.

    Attributes:
        ranks: A grid of the numbers 0 to n - 1, which may repeat. It is tiled from the top left.
        thresholds: The gray above which each rank is white; by default (rank + 1/2) / n.
        levels: How many evenly spaced grays it makes unless asked for others.
    """

    ranks: Any
    thresholds: tuple[float, ...] | None = None
    levels: int = 2

    def __post_init__(self) -> None:
        ranks = np.asarray(self.ranks)
        used = np.unique(ranks)
        if ranks.ndim != 2 or not ranks.size or not np.array_equal(used, np.arange(used.size)):
            raise ValueError(
                "ranks must be a grid that uses every number from 0 to its largest. "
                "For a grid of grays, use Screen.from_thresholds"
            )
        Tones.of(self.levels, linear=False)
        object.__setattr__(self, "ranks", tuple(map(tuple, ranks.astype(int).tolist())))
        if self.thresholds is not None:
            grays = np.asarray(self.thresholds, float)
            if grays.shape != used.shape or not ((grays >= 0) & (grays < 1)).all():
                raise ValueError("thresholds must give each rank a gray from 0 to below 1")
            object.__setattr__(self, "thresholds", tuple(grays.tolist()))

    @classmethod
    def from_thresholds(cls, thresholds: ArrayLike, levels: int = 2) -> "Screen":
        """The screen that whitens a pixel above its gray in this grid, from 0 to below 1."""
        grays, ranks = np.unique(thresholds, return_inverse=True)
        return cls(ranks.reshape(np.shape(thresholds)), tuple(grays), levels)

    @property
    def family(self) -> str:
        return "ordered" if self.levels == 2 else "multitone"

    @property
    def tile(self) -> np.ndarray:
        """The threshold of each pixel of the tile."""
        ranks = np.array(self.ranks)
        if self.thresholds is None:
            return (ranks + 0.5) / (ranks.max() + 1)
        return np.array(self.thresholds)[ranks]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class RimmedScreen:
    """A three-level screen: black and white dots, with mid-gray on `rim` of the area."""

    screen: Screen
    rim: float = 0.05

    family: ClassVar[str] = "multitone"
    levels: ClassVar[int] = 3

    def __post_init__(self) -> None:
        if not 0 <= self.rim <= 1:
            raise ValueError(f"rim must lie in [0, 1], got {self.rim}")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class RandomDither:
    """A fresh uniform threshold for every pixel."""

    family: ClassVar[str] = "random"


def screen_dither(gray: jax.Array, screen: Screen, tones: Tones | Inks) -> jax.Array:
    """The index into `tones` of each pixel of [n, height, width, ...]."""
    if isinstance(tones, Inks):
        thresholds = jnp.broadcast_to(_fixed_thresholds(screen, gray.shape[:3]), gray.shape[:3])
        # A lone threshold mixes nothing, and asks for the nearest colour.
        return screen_colours(gray, thresholds, tones, parts=PARTS if np.any(screen.ranks) else 1)
    if tones.is_black_and_white and gray.dtype != bool:
        # Comparing in the image's own dtype runs at the speed of memory.
        tile = screen.tile * white_of(gray.dtype)
        is_float = jnp.issubdtype(gray.dtype, jnp.floating)
        return gray > _tiled(tile.astype(np.float32 if is_float else gray.dtype), gray.shape)
    return _round_above(tones.position(to_fixed(gray)), _fixed_thresholds(screen, gray.shape))


def rim_dither(gray: jax.Array, spec: RimmedScreen, tones: Tones | Inks) -> jax.Array:
    """Adds up two ordered dithers, of the image darkened and lightened by half the rim."""
    if isinstance(tones, Inks):  # A palette's own in-between colours make the rims.
        return screen_dither(gray, spec.screen, tones)
    if tones != Tones.of(spec.levels, linear=False):
        raise ValueError("a rimmed screen takes neither other levels nor linear light")
    pixels = to_fixed(gray)
    spread = jnp.minimum(jnp.minimum(pixels, WHITE - pixels), round(spec.rim / 2 * WHITE))
    thresholds = _fixed_thresholds(spec.screen, gray.shape)
    return (pixels - spread > thresholds).astype(jnp.uint8) + (pixels + spread > thresholds)


def random_dither(gray: jax.Array, seeds: jax.Array, tones: Tones | Inks) -> jax.Array:
    """The index into `tones` of each pixel of [n, height, width, ...], with a seed per image."""
    rows, cols = jnp.ogrid[: gray.shape[1], : gray.shape[2]]
    thresholds = (pixel_noise(seeds[:, None, None], rows, cols) % WHITE).astype(jnp.int32)
    if isinstance(tones, Inks):
        return screen_colours(gray, thresholds, tones)
    return _round_above(tones.position(to_fixed(gray)), thresholds)


def _round_above(position: jax.Array, thresholds: jax.Array) -> jax.Array:
    """Takes the lighter neighbouring gray where the way to it exceeds the threshold."""
    return ((position + (WHITE - 1) - thresholds).astype(jnp.uint32) // WHITE).astype(jnp.uint8)


def _fixed_thresholds(screen: Screen, shape: tuple[int, ...]) -> jax.Array:
    return _tiled((screen.tile * WHITE).astype(np.int32), shape)


def _tiled(tile: np.ndarray, shape: tuple[int, ...]) -> jax.Array:
    """Repeats across on the host, so that the device only picks a whole row for each row."""
    height, width = shape[-2:]
    band = jnp.asarray(tile[:height, np.arange(width) % tile.shape[1]])
    return band.at[jnp.arange(height) % len(band)].get(mode="promise_in_bounds")[None]
