"""The specs of error diffusion: fixed kernels, and kernels that vary with the gray."""

import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.diffusion.arithmetic import Taps

MAX_GAIN = 1.99
"""The largest sum of absolute weights whose products still fit 32 bits."""


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Kernel:
    """An error diffusion: how a pixel's error is shared among the pixels still to come.

    `weights`, `divisor` and `strength` may be traced, so that one compilation serves any number
    of kernels of one shape. Traced values cannot be checked: weights at or before the current
    pixel are then ignored, and staying under `MAX_GAIN` is up to the caller.

    Attributes:
        weights: A grid whose first row holds the current pixel.
        origin: The current pixel's column.
        divisor: What the weights are divided by; by default their sum.
        serpentine: Whether odd rows run from right to left, with the kernel mirrored.
        strength: A factor on all weights; 0 gives a plain threshold.
        clamp: Whether a pixel is limited to black and white before its error is taken.
    """

    weights: Any
    origin: int
    divisor: Any = None
    serpentine: bool = False
    strength: Any = 1.0
    clamp: bool = False

    family: ClassVar[str] = "error_diffusion"

    def __post_init__(self) -> None:
        weights = (jnp if self._is_traced else np).asarray(self.weights, float)
        if weights.ndim != 2 or not 0 <= self.origin < weights.shape[1]:
            raise ValueError(
                "weights must be a grid and origin one of its columns, got the shape "
                f"{weights.shape} and origin {self.origin}"
            )
        if self._is_traced:
            object.__setattr__(self, "weights", weights)
            return
        if weights[0, : self.origin + 1].any():
            raise ValueError(f"weights[0] must be 0 up to the current pixel, column {self.origin}")
        divisor = float(weights.sum() if self.divisor is None else self.divisor)
        if not (np.isfinite(weights).all() and weights.any() and divisor > 0):
            raise ValueError("weights must be finite and not all 0, and their divisor positive")
        if not (self.strength >= 0 and abs(weights).sum() / divisor * self.strength <= MAX_GAIN):
            raise ValueError(
                f"strength must be 0 or more, and strength * sum(|weights|) / divisor at most "
                f"{MAX_GAIN}, got the strength {self.strength} and the divisor {divisor:g}"
            )
        object.__setattr__(self, "weights", tuple(map(tuple, weights.tolist())))
        object.__setattr__(self, "divisor", divisor)
        object.__setattr__(self, "strength", float(self.strength))

    @functools.cached_property
    def _is_traced(self) -> bool:
        numbers = jax.tree.leaves((self.weights, self.divisor, self.strength))
        return any(isinstance(number, jax.core.Tracer) for number in numbers)

    @property
    def taps(self) -> Taps:
        """(rows down, columns ahead) of each pixel that may receive error."""
        used = np.ones(self.weights.shape, bool) if self._is_traced else np.array(self.weights) != 0
        offsets = [(down, col - self.origin) for down, col in np.argwhere(used).tolist()]
        return tuple(offset for offset in offsets if offset > (0, 0))

    @property
    def fractions(self) -> Any:
        """The part of the error that each tap receives."""
        down, ahead = np.transpose(self.taps)
        weights = (jnp if self._is_traced else np).asarray(self.weights)[down, ahead + self.origin]
        divisor = weights.sum() if self.divisor is None else self.divisor
        return weights / divisor * self.strength

    @property
    def bounds(self) -> tuple[int, int] | None:
        """What 16-bit values are limited to. Errors that can grow saturate, and do not overflow."""
        if self.clamp:
            return 0, WHITE
        if not self._is_traced:
            weights = np.array(self.weights)
            if weights.min() >= 0 and weights.sum() * self.strength <= self.divisor:
                return None
        return -WHITE, 2 * WHITE

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        """A concrete kernel is static as a whole; a traced one keeps only its form static."""
        if not self._is_traced:
            return (), self
        return (self.weights, self.divisor, self.strength), (
            self.origin,
            self.serpentine,
            self.clamp,
        )

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: tuple[Any, ...]) -> Kernel:
        if not leaves:
            return static
        (weights, divisor, strength), (origin, serpentine, clamp) = leaves, static
        return cls(weights, origin, divisor, serpentine, strength, clamp)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class VariableKernel:
    """A serpentine diffusion whose weights depend on the input (Ostromoukhov, 2001).

    Attributes:
        weights: Row min(p, 255 - p) of 128 serves the 8-bit gray p. Its three weights, divided by
            their sum, go ahead, below-behind and below.
        modulation: For each row, the percentage of a uniform noise in 0..127 that raises the
            8-bit threshold of 128 (Zhou and Fang, 2003). None keeps the threshold at one half.
    """

    weights: Any
    modulation: Any = None

    family: ClassVar[str] = "error_diffusion"
    taps: ClassVar[Taps] = ((0, 1), (1, -1), (1, 0))

    def __post_init__(self) -> None:
        weights = np.asarray(self.weights, float)
        if weights.shape != (128, 3) or not ((weights >= 0).all() and weights.sum(1).all()):
            raise ValueError("weights must be 128 rows of 3 numbers, none negative and not all 0")
        object.__setattr__(self, "weights", tuple(map(tuple, weights.tolist())))
        if self.modulation is not None:
            percent = np.asarray(self.modulation)
            if percent.shape != (128,) or not np.isin(percent, range(101)).all():
                raise ValueError("modulation must be 128 whole percentages")
            object.__setattr__(self, "modulation", tuple(percent.astype(int).tolist()))
