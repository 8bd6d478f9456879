"""Where the row scan gets each pixel's shares and threshold: from a kernel, or from a table."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from halftone_jax.arrays import WHITE
from halftone_jax.methods.diffusion.arithmetic import SHARE_BITS
from halftone_jax.methods.diffusion.kernel import VariableKernel
from halftone_jax.methods.noise import pixel_noise
from halftone_jax.methods.tones import Tones

_PER_8_BIT_STEP = WHITE // 255


class Notes(NamedTuple):
    """What is known of some pixels before any error reaches them."""

    pixel: jax.Array
    shares: jax.Array | None = None  # The first two taps', in 16 bits each.
    raised_by: jax.Array | None = None

    def judged(self, value: jax.Array) -> jax.Array:
        """The value to compare with the usual thresholds."""
        return value if self.raised_by is None else value - self.raised_by


class FixedWeighting(NamedTuple):
    """The same shares [lane, tap] at every pixel."""

    shares: jax.Array

    def notes(self, pixels: jax.Array, row: jax.Array) -> Notes:
        return Notes(pixels)

    def share(self, tap: int, notes: Notes) -> jax.Array:
        return self.shares[:, tap]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class VariableWeighting:
    """Shares and thresholds looked up by the input gray, with a noise seed per lane."""

    seeds: jax.Array
    kernel: VariableKernel
    tones: Tones

    def notes(self, pixels: jax.Array, row: jax.Array) -> Notes:
        # With more levels, the way from one gray to the next stands for the whole range.
        gray = (self.tones.position(pixels) % WHITE + _PER_8_BIT_STEP // 2) // _PER_8_BIT_STEP

        def look_up(half_table: np.ndarray) -> jax.Array:
            table = jnp.asarray(np.concatenate([half_table, half_table[::-1]]), jnp.int32)
            return table.at[gray].get(mode="clip", wrap_negative_indices=False)

        ahead, behind, _ = self.kernel.shares.T
        shares = look_up(ahead << 16 | behind)
        if self.kernel.modulation is None:
            return Notes(pixels, shares)
        noise = pixel_noise(self.seeds, row, jnp.arange(len(pixels))[:, None]) >> 25
        hundredths = noise.astype(jnp.int32) * look_up(np.array(self.kernel.modulation))
        threshold = (12800 + hundredths) * _PER_8_BIT_STEP // 100
        steps = round(WHITE / np.diff(self.tones.fixed).min())
        return Notes(pixels, shares, (threshold - WHITE // 2) // steps)

    def share(self, tap: int, notes: Notes) -> jax.Array:
        assert notes.shares is not None
        ahead, behind = notes.shares >> 16, notes.shares & 0xFFFF
        return (ahead, behind, (1 << SHARE_BITS) - ahead - behind)[tap]


Weighting = FixedWeighting | VariableWeighting
