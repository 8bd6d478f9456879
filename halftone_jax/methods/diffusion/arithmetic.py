"""What happens at one pixel. Both scans use it, which is why they give the same dots."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from halftone_jax.core.pixels import WHITE
from halftone_jax.core.xla import entries_at, split_words
from halftone_jax.methods.colour.inks import Inks, rank_of
from halftone_jax.methods.diffusion.layout import to_words
from halftone_jax.methods.tones import Tones

Taps = tuple[tuple[int, int], ...]

SHARE_BITS = 14  # A share times a 16-bit error fits 32 bits.
BLOCK = 8  # The two-level pixels that fill a byte.
_GUARD_BITS = 8
_MIDDLE = 1 << 15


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
        bits: Enough for an index: 1, 4 or 8.
        bounds: What values are limited to, if anything.
    """

    nearest: Any
    bits: int = dataclasses.field(metadata={"static": True})
    bounds: tuple[int, int] | None = dataclasses.field(metadata={"static": True})

    channels: ClassVar[tuple[int, ...]] = Tones.channels
    """The axes of a value before its lanes."""

    @classmethod
    def of(cls, tones: Tones | Inks, bounds: tuple[int, int] | None = None) -> Quantizer:
        if isinstance(tones, Inks):
            return PaletteQuantizer(tones, 4 if tones.count <= 16 else 8, bounds)
        if tones.is_black_and_white:
            return cls(None, 1, bounds)
        grays = tones.fixed
        index = np.searchsorted((grays[:-1] + grays[1:]) / 2, np.arange(WHITE + 1), "right")
        nearest = jnp.asarray(grays[index] << 8 | index, jnp.int32)
        return cls(nearest, 4 if len(grays) <= 16 else 8, bounds)

    def value(self, pixel: jax.Array | None, received: jax.Array) -> jax.Array:
        """A pixel plus the sum of share * error that it received."""
        rounded = (received + (1 << SHARE_BITS - 1)) >> SHARE_BITS
        value = rounded + (_MIDDLE if pixel is None else pixel)
        return value if self.bounds is None else jnp.clip(value, *self.bounds)

    def folded(self, pixel: jax.Array, received: jax.Array) -> tuple[jax.Array | None, jax.Array]:
        """Arguments for the same `value`, as one number if errors are sure to leave room for it.

        That shortens the chain from one pixel of a row to the next.
        """
        if self.bounds is not None or self.channels:
            return pixel, received
        return None, received + (pixel - _MIDDLE << SHARE_BITS)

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
        entry = entries_at(self.nearest, jnp.clip(value, 0, WHITE).astype(jnp.uint16))
        return entry >> 8, entry & 255

    def pack(self, indices: jax.Array) -> jax.Array:
        """Joins indices [blocks * BLOCK, lanes]: as bits of bytes if they fit, or else in words."""
        if self.bits > 1:
            return to_words(indices, axis=0, bits=self.bits)
        blocks = indices.reshape(-1, BLOCK, indices.shape[-1])
        return sum((blocks[:, -1 - k] << k for k in range(1, BLOCK)), blocks[:, -1]).astype("u1")

    def unpack(self, packed: jax.Array, width: int) -> jax.Array:
        """The gray indices of rows of packs."""
        if self.bits == 1:
            return jnp.unpackbits(packed, axis=-1)[..., :width]
        return lax.collapse(split_words(packed, 32 // self.bits, self.bits), -2)[..., :width]

    def no_packs(self, rows: int, width: int, lanes: int) -> jax.Array:
        """Zeros to hold the packs of so many rows."""
        shape = rows, width // BLOCK * self.packs_per_block, lanes
        return jnp.zeros(shape, jnp.uint8 if self.bits == 1 else jnp.uint32)

    @property
    def packs_per_block(self) -> int:
        return max(1, BLOCK * self.bits // 32)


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
