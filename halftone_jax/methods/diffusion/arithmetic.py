"""What happens at one pixel. Both scans use it, which is why they give the same dots."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.colour.inks import Inks, rank_of
from halftone_jax.methods.tones import Tones

Taps = tuple[tuple[int, int], ...]

SHARE_BITS = 14  # A share times a 16-bit error fits 32 bits.
BLOCK = 8  # The two-level pixels that fill a byte.
_GUARD_BITS = 8


def to_shares(fractions: Any, bits: int = SHARE_BITS) -> Any:
    """Fixed-point shares along the last axis, rounded so that their total is kept."""
    xp = jnp if isinstance(fractions, jax.Array) else np
    fine = xp.round(fractions.astype(np.float32) * 2 ** (bits + _GUARD_BITS)).astype(np.int32)
    totals = (xp.cumsum(fine, -1) + (1 << _GUARD_BITS - 1)) >> _GUARD_BITS
    return xp.diff(totals, axis=-1, prepend=0).astype(np.int32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Quantizer:
    """Rounds a pixel's value to the nearest gray.

    A scan stores what `choose` gives, and takes the `error` and the `index` from that.

    Attributes:
        nearest: For each 16-bit value, the nearest gray << 8 | its index. None: black and white.
        bounds: What values are limited to, if anything.
    """

    nearest: Any
    bounds: tuple[int, int] | None = dataclasses.field(metadata={"static": True})

    channels: ClassVar[tuple[int, ...]] = Tones.channels
    """The axes of a value before its lanes."""

    @classmethod
    def of(cls, tones: Tones | Inks, bounds: tuple[int, int] | None = None) -> "Quantizer":
        if isinstance(tones, Inks):
            return PaletteQuantizer(tones, bounds)
        if tones.is_black_and_white:
            return cls(None, bounds)
        grays = tones.fixed
        index = np.searchsorted((grays[:-1] + grays[1:]) / 2, np.arange(WHITE + 1), "right")
        return cls(jnp.asarray(grays[index] << 8 | index, jnp.int32), bounds)

    def value(self, pixel: jax.Array, received: jax.Array) -> jax.Array:
        """A pixel plus the sum of share * error that it received."""
        value = pixel + ((received + (1 << SHARE_BITS - 1)) >> SHARE_BITS)
        return value if self.bounds is None else jnp.clip(value, *self.bounds)

    def choose(self, value: jax.Array) -> jax.Array:
        """A gray is so quickly rounded that its value can stand for the choice."""
        return value

    def error(self, value: jax.Array, choice: jax.Array) -> jax.Array:
        return value - self._round(choice)[0]

    def index(self, choice: jax.Array) -> jax.Array:
        return self._round(choice)[1]

    def _round(self, value: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The gray nearest to a value, and its index."""
        if self.nearest is None:
            all_ones_if_white = (WHITE // 2 - value) >> 31  # A select could become a branch.
            return all_ones_if_white & WHITE, all_ones_if_white & 1
        entry = self.nearest.at[value].get(mode="clip", wrap_negative_indices=False)
        return entry >> 8, entry & 255

    def pack(self, indices: jax.Array) -> jax.Array:
        """Bytes for gray indices [blocks * BLOCK, lanes]: a bit a pixel if that is enough."""
        if self.nearest is None:
            blocks = indices.reshape(-1, BLOCK, indices.shape[-1])
            indices = sum((blocks[:, -1 - k] << k for k in range(1, BLOCK)), blocks[:, -1])
        return indices.astype(jnp.uint8)

    def unpack(self, packed: jax.Array, width: int) -> jax.Array:
        """The gray indices of rows of `pack`'s bytes."""
        return (jnp.unpackbits(packed, axis=-1) if self.nearest is None else packed)[..., :width]

    @property
    def bytes_per_block(self) -> int:
        return 1 if self.nearest is None else BLOCK


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PaletteQuantizer(Quantizer):
    """Rounds values [3, lanes] to the nearest colour. `nearest` is the palette's `Inks`."""

    channels: ClassVar[tuple[int, ...]] = Inks.channels

    def choose(self, value: jax.Array) -> jax.Array:
        return self.nearest.nearest(value)

    def error(self, value: jax.Array, choice: jax.Array) -> jax.Array:
        return self.nearest.error(value, choice)

    def index(self, choice: jax.Array) -> jax.Array:
        return rank_of(choice)


def read_row(
    array: jax.Array, row: Any, start: Any = 0, count: int | None = None, axis: int = -1
) -> jax.Array:
    """array[row], or `count` entries of it along an axis, for traced indices of 0 or more."""
    shape = [1, *array.shape[1:]]
    shape[axis] = count if count is not None else shape[axis]
    return lax.dynamic_slice(array, _corner(array, row, start, axis), shape)[0]


def write_row(
    array: jax.Array, row: Any, values: jax.Array, start: Any = 0, axis: int = -1
) -> jax.Array:
    """Sets what `read_row` reads; XLA does this in place."""
    return lax.dynamic_update_slice(array, values[None], _corner(array, row, start, axis))


def _corner(array: jax.Array, row: Any, start: Any, axis: int) -> list[Any]:
    """Unsigned, which spares XLA the checks for negative indices."""
    indices = [row, *(0 for _ in array.shape[1:])]
    indices[axis] = start
    return [lax.convert_element_type(index, jnp.uint32) for index in indices]
