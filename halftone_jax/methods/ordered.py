"""Methods that decide each pixel on its own: ordered dither, multitone screens, random dither."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.core.pixels import WHITE, white_of
from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.colour.screening import PARTS, screen_colours
from halftone_jax.methods.noise import pixel_noise
from halftone_jax.methods.tones import Tones


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Screen:
    """An ordered dither: the order in which the pixels of a tile turn white.

    `ranks` and `thresholds` may be traced, so that one compilation serves any number of screens of
    one shape. Traced values cannot be checked: thresholds are then clipped to their range.

    Attributes:
        ranks: A grid of the numbers 0 to n - 1, which may repeat. It is tiled from the top left.
        thresholds: The gray above which each rank is white; by default (rank + 1/2) / n.
        levels: How many evenly spaced grays it makes unless asked for others.
    """

    ranks: Any
    thresholds: Any = None
    levels: int = 2

    def __post_init__(self) -> None:
        Tones.of(self.levels, linear=False)
        if self._is_traced:
            if jnp.ndim(jnp.asarray(self.ranks)) != 2:
                raise ValueError(f"a screen is a grid, got the shape {jnp.shape(self.ranks)}")
            return
        ranks = np.asarray(self.ranks)
        used = np.unique(ranks)
        if ranks.ndim != 2 or not ranks.size or not np.array_equal(used, np.arange(used.size)):
            raise ValueError(
                "ranks must be a grid that uses every number from 0 to its largest. "
                "For a grid of grays, use Screen.from_thresholds"
            )
        object.__setattr__(self, "ranks", tuple(map(tuple, ranks.astype(int).tolist())))
        if self.thresholds is not None:
            grays = np.asarray(self.thresholds, float)
            if grays.shape != used.shape or not ((grays >= 0) & (grays < 1)).all():
                raise ValueError("thresholds must give each rank a gray from 0 to below 1")
            object.__setattr__(self, "thresholds", tuple(grays.tolist()))

    @classmethod
    def from_thresholds(cls, thresholds: ArrayLike, levels: int = 2) -> Screen:
        """The screen that whitens a pixel above its gray in this grid, from 0 to below 1."""
        if isinstance(thresholds, jax.core.Tracer):
            return cls(
                np.arange(thresholds.size).reshape(thresholds.shape), thresholds.ravel(), levels
            )
        grays, ranks = np.unique(thresholds, return_inverse=True)
        return cls(ranks.reshape(np.shape(thresholds)), tuple(grays), levels)

    @property
    def family(self) -> str:
        return "ordered" if self.levels == 2 else "multitone"

    @property
    def tile(self) -> Any:
        """The threshold of each pixel of the tile, as a NumPy array unless it is traced."""
        xp = jnp if self._is_traced else np
        ranks = xp.asarray(self.ranks)
        if self.thresholds is None:
            return (ranks + 0.5) / (ranks.max() + 1)
        return xp.asarray(self.thresholds)[ranks]

    @property
    def _is_traced(self) -> bool:
        return isinstance(self.ranks, jax.core.Tracer) or isinstance(
            self.thresholds, jax.core.Tracer
        )

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        """A concrete screen is static as a whole; a traced one keeps only its levels static."""
        if not self._is_traced:
            return (), self
        return (self.ranks, self.thresholds), self.levels

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: tuple[Any, ...]) -> Screen:
        return cls(leaves[0], leaves[1], static) if leaves else static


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


Pointwise = Screen | RimmedScreen | RandomDither


def screen_dither(gray: jax.Array, screen: Screen, tones: Tones) -> jax.Array:
    """The index into `tones` of each pixel of [n, height, width]."""
    if tones.is_black_and_white and gray.dtype != bool:
        # Comparing in the image's own dtype runs at the speed of memory.
        return gray > tiled(_in_range_of(gray.dtype, screen.tile), gray.shape)
    return _round_above(tones.position(to_fixed(gray)), _fixed_thresholds(screen, gray.shape))


def rim_dither(gray: jax.Array, spec: RimmedScreen, tones: Tones) -> jax.Array:
    """Adds up two ordered dithers, of the image darkened and lightened by half the rim."""
    if tones != Tones.of(spec.levels, linear=False):
        raise ValueError("a rimmed screen takes neither other levels nor linear light")
    pixels = to_fixed(gray)
    spread = jnp.minimum(jnp.minimum(pixels, WHITE - pixels), round(spec.rim / 2 * WHITE))
    thresholds = _fixed_thresholds(spec.screen, gray.shape)
    return (pixels - spread > thresholds).astype(jnp.uint8) + (pixels + spread > thresholds)


def random_dither(gray: jax.Array, seeds: jax.Array, tones: Tones) -> jax.Array:
    """The index into `tones` of each pixel of [n, height, width], with a seed per image."""
    return _round_above(tones.position(to_fixed(gray)), _random_thresholds(seeds, gray.shape))


def colour_dither(
    rgb: jax.Array, spec: Pointwise, seeds: jax.Array, inks: Inks, size: jax.Array
) -> jax.Array:
    """The rank in `inks` of each pixel of [n, height, width, 3]. Rims are left to the palette."""
    if isinstance(spec, RandomDither):
        return screen_colours(rgb, _random_thresholds(seeds, rgb.shape), inks, size)
    screen = spec.screen if isinstance(spec, RimmedScreen) else spec
    parts = PARTS if screen.tile.size > 1 else 1  # A lone threshold mixes nothing.
    return screen_colours(rgb, _fixed_thresholds(screen, rgb.shape[:3]), inks, size, parts=parts)


def _random_thresholds(seeds: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    rows, cols = jnp.ogrid[: shape[1], : shape[2]]
    return (pixel_noise(seeds[:, None, None], rows, cols) % WHITE).astype(jnp.int32)


def _round_above(position: jax.Array, thresholds: jax.Array) -> jax.Array:
    """Takes the lighter neighbouring gray where the way to it exceeds the threshold."""
    return ((position + (WHITE - 1) - thresholds).astype(jnp.uint32) // WHITE).astype(jnp.uint8)


def _fixed_thresholds(screen: Screen, shape: tuple[int, ...]) -> jax.Array:
    return tiled(_in_range_of(np.dtype(np.uint16), screen.tile).astype(np.int32), shape)


def _in_range_of(dtype: np.dtype, tile: Any) -> Any:
    """Thresholds to compare with pixels of this dtype: for integers, rounded down."""
    if isinstance(tile, np.ndarray):
        return (tile * white_of(dtype)).astype(dtype if dtype.kind == "u" else np.float32)
    tile = jnp.clip(lax.stop_gradient(tile).astype(jnp.float32), 0, 1 - 2**-24)
    if dtype.kind != "u":
        return tile
    # tile * white would be rounded. This product, by a power of two, is exact.
    scaled = tile * float(white_of(dtype) + 1)
    return scaled.astype(dtype) - (scaled - jnp.floor(scaled) < tile).astype(dtype)


def tiled(tile: Any, shape: tuple[int, ...]) -> jax.Array:
    """[1, height, width]. Repeats across first, so that the device only picks whole rows."""
    height, width = shape[-2:]
    band = jnp.asarray(tile[:height, np.arange(width) % tile.shape[1]])
    return band.at[jnp.arange(height) % len(band)].get(mode="promise_in_bounds")[None]
