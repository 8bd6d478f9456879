"""Pixel-pair matrices as feature vectors: as Zeng et al. have them, or as log spectra."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.features.patches import tiles
from halftone_jax.features.pixel_pairs import normalized, pixel_pairs

MATRICES = {"m00": (0,), "m10": (1,), "m11": (2,), "all": (0, 1, 2)}
FORMS = ("matrix", "spectrum")

_KNEE = 0.2  # Of white noise's power. Below it the logarithm gives way to a straight line.


@dataclasses.dataclass(frozen=True)
class PairCounts:
    """Maps halftones, which may be noisy, to the counts of M00, M10 and M11 [..., 3, L, L]."""

    radius: int = 5
    block: int | None = None
    tile: int | None = None

    def __call__(self, halftones: ArrayLike) -> Float[Array, "*b 3 l l"]:
        if self.tile:
            images = halftones if isinstance(halftones, jax.Array) else np.asarray(halftones)
            halftones = tiles(images, min(self.tile, *images.shape[-2:]))
        pairs = pixel_pairs(
            halftones, self.radius, block=self.block, normalize=False, check_range=False
        )
        return jnp.stack(pairs, axis=-3, dtype=jnp.float32)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PairFeatures:
    """Maps halftones [..., height, width] to vectors.

    A matrix is symmetric about its centre, and so is its spectrum, so half of each is kept.

    Attributes:
        matrices: "m00", "m10", "m11" or "all": the paper's F00, F10, F11 or Fall.
        radius: See `pixel_pairs`.
        block: Likewise.
        form: "matrix" is the paper's. "spectrum" is `log_spectrum`, which is less disturbed by
            what the picture shows and does not depend on its size.
        tile: If given, each whole square of this side gets a vector of its own, along a new axis
            before the last. A smaller halftone has smaller tiles.
    """

    matrices: str = "m10"
    radius: int = 5
    block: int | None = None
    form: str = "matrix"
    tile: int | None = None

    def __post_init__(self) -> None:
        for name, choices in ("matrices", MATRICES), ("form", FORMS):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
        if self.radius < 1:
            raise ValueError(f"radius must be at least 1, got {self.radius}")
        if self.tile is not None and self.tile <= self.radius:
            raise ValueError(f"tile must exceed the radius of {self.radius}, got {self.tile}")

    @property
    def name(self) -> str:
        """The paper's name, such as F10, with "spectrum" after it for that form."""
        name = f"F{self.matrices.removeprefix('m')}"
        return name + " spectrum" * (self.form == "spectrum") + " by tiles" * bool(self.tile)

    @property
    def counts(self) -> PairCounts:
        """What these features are computed from."""
        return PairCounts(self.radius, self.block, self.tile)

    def __call__(self, halftones: ArrayLike) -> Float[Array, "*b d"]:
        return self.from_counts(self.counts(halftones))

    @jax.jit
    def from_counts(self, counts: Float[Array, "*b 3 l l"]) -> Float[Array, "*b d"]:
        """Vectors from `PairCounts` of this radius or a greater one, which sweeps count once."""
        margin, side = counts.shape[-1] // 2 - self.radius, 2 * self.radius + 1
        if margin < 0:
            raise ValueError(f"counts of side {counts.shape[-1]} lack the radius {self.radius}")
        counts = counts[..., margin : margin + side, margin : margin + side]
        chosen = counts[..., MATRICES[self.matrices], :, :]
        if self.form == "matrix":
            planes = normalized(chosen)
        else:
            planes = log_spectrum(chosen, counts.sum(-3, keepdims=True))
        halves = planes.reshape(*planes.shape[:-2], side**2)[..., : side**2 // 2 + 1]
        return halves.reshape(*halves.shape[:-2], halves.shape[-2] * halves.shape[-1])


def log_spectrum(
    counts: Float[Array, "*b l l"], pairs: Float[Array, "*#b l l"]
) -> Float[Array, "*b l l"]:
    """The dots' power spectrum, estimated from one pair matrix, on a nearly logarithmic scale.

    The rate of a kind of pair, less its level away from the centre, is an autocorrelation, and its
    Fourier transform under a triangular window is a spectrum (Blackman and Tukey). A fence or a
    facade disturbs every entry of the matrix, but only a few frequencies, and the logarithm tames
    those.

    Args:
        counts: Of one kind of pair.
        pairs: Of all three kinds.

    Returns:
        asinh(power / 0.2), with zero frequency in the centre; white noise has a power of 1.
    """
    radius = counts.shape[-1] // 2
    offsets = np.arange(-radius, radius + 1)
    exists = pairs > 0.5
    rates = counts / jnp.where(exists, pairs, 1)
    around = exists & np.broadcast_to((offsets[:, None] != 0) | (offsets != 0), exists.shape)
    level = (rates * around).sum((-2, -1)) / jnp.maximum(around.sum((-2, -1)), 1)
    covariance = jnp.where(exists, rates - level[..., None, None], 0)
    variance = covariance[..., radius, radius, None, None]
    correlation = covariance / jnp.where(abs(variance) > 1e-6, variance, jnp.inf)

    window = 1 - abs(offsets) / (radius + 1)
    waves = window * np.exp(2j * np.pi * np.outer(offsets, offsets) / len(offsets))
    power = sum(
        sign * jnp.einsum("uy,...yx,vx->...uv", part, correlation, part, precision="highest")
        for sign, part in ((1, waves.real), (-1, waves.imag))
    )
    return jnp.arcsinh(power / _KNEE)
