"""How a row of dots was spread over a row of pixels, and how to undo that."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

_SLACK = 0.3  # Pixels. A dot that the border cuts by less is whole.
_BLOCK, _REACH = 64, 8  # Dots that are solved for at once, and further ones on each side.
_RIDGE = 2e-3


def _cubic(apart: np.ndarray, scale: float) -> np.ndarray:
    inner, outer = (1.5 * apart - 2.5) * apart**2 + 1, -0.5 * (apart - 1) * (apart - 2) ** 2
    return np.where(apart < 1, inner, outer * (apart < 2))


NEAREST = "nearest"
KERNELS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "bilinear": lambda apart, scale: np.maximum(1 - apart, 0),
    "bicubic": _cubic,
    "area": lambda apart, scale: np.clip((0.5 - apart) * scale + 0.5, 0, 1),
}
"""A dot's weight in a pixel this many dots away. Bicubic also serves for Lanczos's filters."""


@dataclasses.dataclass(frozen=True)
class Axis:
    """How the dots lie down a page, or across it.

    Attributes:
        scale: The pixels to a dot.
        offset: Where the first whole dot starts, from the first pixel's edge.
        kernel: What spread the dots: `NEAREST`, or one of `KERNELS`.
    """

    scale: float = 1
    offset: float = 0
    kernel: str = NEAREST

    @classmethod
    def through(cls, border: float, scale: float, kernel: str = NEAREST) -> Axis:
        """The axis on which two dots meet at `border`."""
        return cls(scale, (border + _SLACK) % scale - _SLACK, kernel)

    @property
    def is_whole(self) -> bool:
        """Whether each dot is simply so many pixels."""
        return self.kernel == NEAREST and self.scale % 1 == 0 and self.offset % 1 == 0

    def count(self, length: int) -> int:
        """The whole dots in this many pixels."""
        return max(int((length - self.offset + _SLACK) / self.scale), 0)

    def middles(self, length: int) -> slice | np.ndarray:
        """The pixel in the middle of each whole dot."""
        if self.is_whole:
            start, step = int(self.offset), int(self.scale)
            return slice(start + step // 2, start + step * self.count(length), step)
        return (self.offset + self.scale * (np.arange(self.count(length)) + 0.5)).astype(int)

    def owners(self, length: int) -> np.ndarray:
        """The dot under each pixel's centre. Cut dots have numbers outside those of whole ones."""
        return np.floor((np.arange(length) + 0.5 - self.offset) / self.scale).astype(int)

    def spreading(self, pixels: slice, length: int) -> tuple[np.ndarray, int]:
        """[pixel, dot]: the weights behind some of `length` pixels, and the first dot's number."""
        places = (np.arange(pixels.start, pixels.stop) + 0.5 - self.offset) / self.scale - 0.5
        first = max(math.floor(places[0]) - 1, -(self.offset > _SLACK))
        last = min(math.ceil(places[-1]) + 1, int((length - self.offset - _SLACK) / self.scale))
        apart = abs(places[:, None] - np.arange(first, last + 1))
        if self.kernel == NEAREST:
            return np.eye(apart.shape[1], dtype=np.float32)[apart.argmin(1)], first
        weights = KERNELS[self.kernel](apart, self.scale)
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32), first


def least_squares(spreading: np.ndarray) -> np.ndarray:
    """[dot, pixel]: gives the dots, less mid-gray, that best explain pixels less mid-gray."""
    gram = spreading.T @ spreading
    return np.linalg.solve(gram + np.float32(_RIDGE) * np.eye(len(gram), dtype="f"), spreading.T)


@functools.lru_cache(maxsize=4)
def gathering(axis: Axis, length: int) -> list[tuple[slice, np.ndarray]]:
    """`least_squares` for all whole dots, in blocks: each has its pixels and its matrix."""
    blocks, count = [], axis.count(length)
    for start in range(0, count, _BLOCK):
        stop = min(start + _BLOCK, count)
        low, high = (
            round(axis.offset + axis.scale * dot) for dot in (start - _REACH, stop + _REACH)
        )
        pixels = slice(max(low, 0), min(high, length))
        spreading, first = axis.spreading(pixels, length)
        blocks.append((pixels, least_squares(spreading)[start - first : stop - first]))
    return blocks
