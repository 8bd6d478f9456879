"""The grays that a halftone may use, and the scale on which they are mixed."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from halftone_jax.core.jax_pixels import to_fixed
from halftone_jax.core.pixels import WHITE, white_of

type Levels = int | Sequence[float] | np.ndarray | jax.Array
MAX_LEVELS = 256


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Tones:
    """Output grays in rising order from 0 to 1, and whether they mix in linear light."""

    grays: tuple[float, ...]
    linear: bool

    channels: ClassVar[tuple[int, ...]] = ()

    @classmethod
    def of(cls, levels: Levels, linear: bool) -> Tones:
        """Tones from a count of evenly spaced grays, or from the grays themselves."""
        if isinstance(levels, int | np.integer):
            if not 2 <= levels <= MAX_LEVELS:
                raise ValueError(f"levels must be from 2 to {MAX_LEVELS}, got {levels}")
            return cls(_even_grays(int(levels)), bool(linear))
        grays = np.asarray(levels, float)
        if grays.ndim != 1 or not 2 <= grays.size <= MAX_LEVELS:
            raise ValueError(f"levels must be a count or 2 to {MAX_LEVELS} grays, got {levels}")
        if not ((grays >= 0) & (grays <= 1)).all():
            raise ValueError(f"grays run from 0 (black) to 1 (white), got {grays.tolist()}")
        tones = cls(tuple(np.sort(grays).tolist()), bool(linear))
        if (np.diff(tones.fixed) == 0).any():
            raise ValueError(f"grays must differ from each other, got {grays.tolist()}")
        return tones

    @property
    def is_black_and_white(self) -> bool:
        return self.grays == (0, 1)

    @property
    def fixed(self) -> np.ndarray:
        """The grays on the mixing scale, from 0 to `WHITE`."""
        return light_of(np.array(self.grays), self.linear)

    def to_mixing_scale(self, image: jax.Array) -> jax.Array:
        """The image in the light in which dots mix, within the range that they can reach."""
        image = to_light(image) if self.linear else image
        if self.grays[0] > 0 or self.grays[-1] < 1:
            image = jnp.clip(to_fixed(image), self.fixed[0], self.fixed[-1]).astype(jnp.uint16)
        return image

    def position(self, pixels: jax.Array) -> jax.Array:
        """Where 16-bit pixels lie among the grays, in units of `WHITE` per step."""
        steps = len(self.grays) - 1
        if self.is_black_and_white or (self.grays == _even_grays(steps + 1) and not self.linear):
            return pixels * steps
        table = np.interp(np.arange(WHITE + 1), self.fixed, np.arange(steps + 1) * WHITE)
        return jnp.asarray(np.round(table).astype(np.int32))[pixels]

    def paint(self, indices: jax.Array, dtype: DTypeLike) -> jax.Array:
        """The image whose pixels are the grays with these indices."""
        grays = in_dtype(np.array(self.grays), dtype)
        if len(grays) == 2:
            return jnp.where(indices, grays[1], grays[0])
        return jnp.asarray(grays).at[indices].get(mode="promise_in_bounds")


def in_dtype(grays: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Grays from 0 to 1 in the range of a dtype."""
    scaled = grays * white_of(dtype)
    return (scaled if jnp.issubdtype(dtype, jnp.floating) else np.round(scaled)).astype(dtype)


def light_of(grays: np.ndarray, linear: bool) -> np.ndarray:
    """Grays from 0 to 1 on the mixing scale, from 0 to `WHITE`."""
    return np.round(WHITE * (_decode_srgb(grays) if linear else grays)).astype(np.int32)


def to_light(image: jax.Array) -> jax.Array:
    """An sRGB image in linear light. By table, because powers round differently on each device."""
    table = light_of(np.linspace(0, 1, WHITE + 1), linear=True).astype(np.uint16)
    return jnp.asarray(table)[to_fixed(image)]


@functools.cache
def _even_grays(count: int) -> tuple[float, ...]:
    return tuple(index / (count - 1) for index in range(count))


def _decode_srgb(gray: np.ndarray) -> np.ndarray:
    """The transfer function of IEC 61966-2-1."""
    return np.where(gray <= 0.04045, gray / 12.92, ((gray + 0.055) / 1.055) ** 2.4)
