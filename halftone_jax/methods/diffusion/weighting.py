"""Where the row scan gets each pixel's shares and threshold: from a kernel, or from a table."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from halftone_jax.core.pixels import WHITE
from halftone_jax.core.xla import entries_at
from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.diffusion.arithmetic import SHARE_BITS, to_shares
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.noise import pixel_noise
from halftone_jax.methods.tones import Tones

_PER_8_BIT_STEP = WHITE // 255
_TABLE_BITS = 12


class Notes(NamedTuple):
    """What is known of some pixels before any error reaches them."""

    shares: jax.Array | None = None  # In a form that the weighting's `share` reads.
    raised_by: jax.Array | None = None

    def judged(self, value: jax.Array) -> jax.Array:
        """The value to compare with the usual thresholds."""
        return value if self.raised_by is None else value - self.raised_by


class FixedWeighting(NamedTuple):
    """The same shares [tap, lane] at every pixel."""

    shares: jax.Array

    def notes(self, pixels: jax.Array, row: jax.Array, cols: jax.Array) -> Notes:
        return Notes()

    def share(self, tap: int, packed: Any) -> jax.Array:
        return self.shares[tap]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class VariableWeighting:
    """Shares and thresholds looked up by the input gray, with a noise seed per lane."""

    seeds: jax.Array
    kernel: VariableKernel
    tones: Tones | Inks

    def notes(self, pixels: jax.Array, row: jax.Array, cols: jax.Array) -> Notes:
        gray = lax.div(self._way(pixels) + _PER_8_BIT_STEP // 2, jnp.int32(_PER_8_BIT_STEP))

        # One look-up fetches all, because look-ups do not vectorise.
        entries = entries_at(_packed_table(self.kernel), gray.astype(jnp.uint8))
        if self.kernel.modulation is None:
            return Notes(entries)
        noise = pixel_noise(self.seeds, row, cols) >> 25
        hundredths = noise.astype(jnp.int32).reshape(entries.shape) * (entries & 127)
        # The least gap between tones stands for 255. The threshold starts at 128, not 127.5.
        tones = self.tones
        gap = tones.spacing[0] if isinstance(tones, Inks) else int(np.diff(tones.fixed).min())
        per_hundredth = (gap * 2**13 + 6375 // 2) // 6375  # Which is gap / 255 / 100 << 15.
        return Notes(entries, (hundredths * per_hundredth >> 15) - (-gap // 510))

    def _way(self, pixels: jax.Array) -> jax.Array:
        """The gray that picks the weights: a colour's green, or the way between two levels."""
        if isinstance(self.tones, Inks):
            return pixels[:, 1:2]
        return pixels if self.tones.is_black_and_white else self.tones.position(pixels) % WHITE

    def share(self, tap: int, entries: Any) -> jax.Array:
        ahead, behind = entries >> 19 & 0x1FFF, entries >> 7 & 0xFFF
        share = (ahead, behind, (1 << _TABLE_BITS) - ahead - behind)[tap]
        return share << SHARE_BITS - _TABLE_BITS


def _packed_table(kernel: VariableKernel) -> np.ndarray:
    """For each 8-bit gray: 13 bits of share ahead, 12 of share behind and 7 of modulation."""
    weights = np.array(kernel.weights)
    ahead, behind, _ = to_shares(weights / weights.sum(1, keepdims=True), _TABLE_BITS).T
    half = ahead << 19 | np.minimum(behind, 0xFFF) << 7 | np.array(kernel.modulation or 0, np.int32)
    return np.concatenate([half, half[::-1]])


Weighting = FixedWeighting | VariableWeighting
