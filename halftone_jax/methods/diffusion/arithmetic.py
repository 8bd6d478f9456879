"""What happens at one pixel. Both scans use it, which is why they give the same dots."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from halftone_jax.core.pixels import WHITE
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

    Attributes:
        nearest: For each 16-bit value, the nearest gray << 8 | its index. None: black and white.
        bounds: What values are limited to, if anything.
    """

    nearest: jax.Array | None
    bounds: tuple[int, int] | None = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, tones: Tones, bounds: tuple[int, int] | None = None) -> "Quantizer":
        if tones.is_black_and_white:
            return cls(None, bounds)
        grays = tones.fixed
        index = np.searchsorted((grays[:-1] + grays[1:]) / 2, np.arange(WHITE + 1), "right")
        return cls(jnp.asarray(grays[index] << 8 | index, jnp.int32), bounds)

    def value(self, pixel: jax.Array, received: jax.Array) -> jax.Array:
        """A pixel plus the sum of share * error that it received."""
        value = pixel + ((received + (1 << SHARE_BITS - 1)) >> SHARE_BITS)
        return value if self.bounds is None else jnp.clip(value, *self.bounds)

    def round(self, value: jax.Array) -> tuple[jax.Array, jax.Array]:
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


def read_row(array: jax.Array, row: Any, start: Any, count: int) -> jax.Array:
    """array[row, start : start + count] for traced indices that are not negative."""
    return lax.dynamic_slice(array, _corner(array, row, start), (1, count, *array.shape[2:]))[0]


def write_row(array: jax.Array, row: Any, start: Any, values: jax.Array) -> jax.Array:
    """Sets array[row, start : start + len(values)]; XLA does this in place."""
    return lax.dynamic_update_slice(array, values[None], _corner(array, row, start))


def _corner(array: jax.Array, row: Any, start: Any) -> list[Any]:
    """Unsigned, which spares XLA the checks for negative indices."""
    indices = (row, start, *(0 for _ in array.shape[2:]))
    return [lax.convert_element_type(index, jnp.uint32) for index in indices]
