"""`estimate_kernel`: an error diffusion's weights and scan, from its dots alone."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from halftone_jax.core import cores
from halftone_jax.features import dot_moments
from halftone_jax.features.orientations import ORIENTATIONS, to_upright
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.recipe.sampling import busiest_corners, page_and_grid
from halftone_jax.forensics.weights import path_of
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.diffusion.tap_grid import ORIGIN, as_grid, shares_of, weights_of
from halftone_jax.models import kernel_network
from halftone_jax.models.frozen import Frozen

_MOST_TILES = 12
_UPRIGHT_ODDS = 30.0  # Over each other orientation.
_NEGLIGIBLE = 0.005
_WHOLE_ERROR = 0.97  # Weights that add up to more are taken to pass on all of the error.
_CLEAR, _LEAST_DEPARTURE = 3.0, 0.02  # In error bars, and outright.


class Departure(NamedTuple):
    """A weight that is not the textbook's."""

    down: int
    ahead: int
    found: float
    expected: float


@dataclasses.dataclass(frozen=True, eq=False)
class KernelEstimate:
    """The error diffusion that explains a halftone best.

    Attributes:
        weights: The share of the error that each neighbour gets. The current pixel is at [0, 3].
        error: Nine times in ten, a true weight is within this of its estimate.
        serpentine: Whether every other row ran backwards.
        orientation: What was done to the halftone after it was made; see `ORIENTATIONS`.
        confidence: The probability that a kernel made the dots, with this scan and orientation.
    """

    weights: Float[np.ndarray, "4 7"]
    error: Float[np.ndarray, "4 7"]
    serpentine: bool
    orientation: str
    confidence: float

    @property
    def spec(self) -> Kernel:
        """For `halftone`. Weights within their error of 0 are dropped, and the total is kept."""
        is_sure = self.weights > np.maximum(self.error, _NEGLIGIBLE)
        kept = np.where(is_sure | (self.weights == self.weights.max()), self.weights, 0)
        total = float(self.weights.sum())
        total = 1 if total > _WHOLE_ERROR else max(total, _NEGLIGIBLE)
        return Kernel(kept / kept.sum() * total, ORIGIN, 1, self.serpentine)

    def departures(self) -> tuple[str, list[Departure]]:
        """The nearest kernel of the catalog, and where this one clearly differs from it."""
        name, _ = nearest_kernel(self.spec)
        expected = weights_of(KERNELS[name])
        differs = abs(self.weights - expected) > np.maximum(_CLEAR * self.error, _LEAST_DEPARTURE)
        return name, [
            Departure(
                row, col - ORIGIN, max(self.weights.item(row, col), 0), expected.item(row, col)
            )
            for row, col in np.argwhere(differs).tolist()
        ]

    def to_json(self) -> dict[str, object]:
        name, departures = self.departures()
        return {
            "weights": self.weights.round(4).tolist(),
            "error": self.error.round(4).tolist(),
            "serpentine": self.serpentine,
            "orientation": self.orientation,
            "confidence": round(self.confidence, 4),
            "nearest": name,
            "departures": [departure._asdict() for departure in departures],
        }


def estimate_kernel(halftone: ArrayLike, *, network: Frozen | None = None) -> KernelEstimate:
    """Recovers the kernel of an error diffusion, in the catalog or not. Not for use under `jit`.

    Args:
        halftone: [height, width], in any image dtype. It may be turned, flipped, enlarged by a
            whole number or saved as JPEG.
        network: From `models.kernel_network.load`; by default the shipped one.

    Raises:
        ValueError: If the image is tiny, or has no dots.
    """
    page, grid = page_and_grid(halftone)
    sums = np.stack(cores.each(lambda name: _band_sums(to_upright(page, name), grid), ORIENTATIONS))
    bands = [dot_moments.band_features(sums, serpentine=scan) for scan in (False, True)]
    output = kernel_network.apply(shipped() if network is None else network, np.concatenate(bands))
    taps, log_errors, log_odds = (np.asarray(part, float) for part in output)
    log_odds[:: len(ORIENTATIONS)] += np.log(_UPRIGHT_ODDS)
    best = int(log_odds.argmax())
    serpentine, view = divmod(best, len(ORIENTATIONS))
    return KernelEstimate(
        weights=as_grid(taps[best]),
        error=as_grid(np.exp(log_errors[best])),
        serpentine=bool(serpentine),
        orientation=ORIENTATIONS[view],
        confidence=float(np.exp(log_odds[best] - np.logaddexp.reduce([0, *log_odds]))),
    )


def nearest_kernel(kernel: Kernel) -> tuple[str, float]:
    """The catalog's closest kernel with the same scan, and their largest difference in a weight."""
    ours = shares_of(kernel)
    gaps = {
        name: [ours.get(tap, 0) - theirs.get(tap, 0) for tap in ours | theirs]
        for name, spec in KERNELS.items()
        if spec.serpentine == kernel.serpentine
        for theirs in [shares_of(spec)]
    }
    name = min(gaps, key=lambda name: _unlikeness(np.abs(gaps[name])))
    return name, float(np.abs(gaps[name]).max())


@functools.cache
def shipped() -> Frozen:
    """The network that comes with the package."""
    return kernel_network.load(path_of("kernel_network"))


def _unlikeness(gaps: np.ndarray) -> float:
    """Roots favour a few clear differences, as of a typing mistake. Squares break the ties."""
    return float((np.sqrt(np.maximum(gaps - _LEAST_DEPARTURE, 0)) + gaps**2).sum())


def _band_sums(page: np.ndarray, grid: Grid) -> np.ndarray:
    side, sums = dot_moments.SIDE, []
    for top, left in busiest_corners(page, grid, side=side, most=_MOST_TILES):
        # Between two neighbouring grays, the parity of the index is an ordinary halftone.
        dots = grid.indices(page[top : top + side, left : left + side]) % 2 == 1
        tile = np.pad(dots, [(0, side - length) for length in dots.shape], "symmetric")
        sums.append(dot_moments.band_sums(tile[None], np.array([dots.shape], np.int32)))
    return np.concatenate(sums).sum(0)
