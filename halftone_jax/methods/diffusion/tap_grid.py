"""One layout for all kernels, so that they can be compared, drawn at random and estimated."""

import numpy as np
from jaxtyping import Float

from halftone_jax.methods.diffusion.kernel import Kernel

GRID, ORIGIN = (4, 7), 3
"""The shape of the layout, and the current pixel's column in its first row."""

TAPS = GRID[0] * GRID[1] - ORIGIN - 1
"""How many places come after the current pixel."""


def as_grid(taps: np.ndarray) -> np.ndarray:
    """Lays [..., TAPS] out as [..., *GRID], with zeros up to the current pixel."""
    padding = [(0, 0)] * (taps.ndim - 1) + [(ORIGIN + 1, 0)]
    return np.pad(taps, padding).reshape(*taps.shape[:-1], *GRID)


def shares_of(kernel: Kernel) -> dict[tuple[int, int], float]:
    """The share of the error for each (rows down, columns ahead)."""
    factor = kernel.strength / kernel.divisor
    return {(d, a): kernel.weights[d][kernel.origin + a] * factor for d, a in kernel.taps}


def weights_of(kernel: Kernel) -> Float[np.ndarray, "4 7"]:
    """A kernel's shares, laid out on the grid."""
    weights = np.zeros(GRID)
    for (down, ahead), share in shares_of(kernel).items():
        if down >= len(weights) or abs(ahead) > ORIGIN:
            raise ValueError(f"the kernel {kernel.weights} reaches over {ORIGIN} pixels")
        weights[down, ORIGIN + ahead] = share
    return weights
