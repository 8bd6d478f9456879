"""Runs a function over a page of any size, in tiles of one shape, on every core."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from halftone_jax.core import backend, cores
from halftone_jax.core.pixels import white_of

_LEAST_SIDE = 128  # Larger tiles waste less on their halo, but leave a CPU's cache.
_BYTES_PER_PIXEL = 256  # That a network works on.


class Tile(NamedTuple):
    """A piece of a page.

    Attributes:
        inner: The pixels to work out.
        outer: Those with their halo, as far as the page goes.
        corner: The row and column in the page at which `outer` starts.
        halo: Its width.
        margins: What `outer` lacks of a whole tile: above and below, and left and right.
    """

    inner: np.ndarray
    outer: np.ndarray
    corner: tuple[int, int]
    halo: int
    margins: list[tuple[int, int]]

    @property
    def window(self) -> tuple[slice, slice]:
        """Where `outer` lies in the page."""
        (top, left), (height, width) = self.corner, self.outer.shape[-2:]
        return slice(top, top + height), slice(left, left + width)

    def without_halo(self, plane: np.ndarray) -> np.ndarray:
        """The part of a plane like `outer` that lies over `inner`."""
        top, left = (self.halo - before for before, _ in self.margins)
        return plane[..., top : top + self.inner.shape[-2], left : left + self.inner.shape[-1]]

    def padded(self, planes: np.ndarray, mode: Any = "constant") -> np.ndarray:
        """Planes of the size of `outer`, filled up to a whole tile in one of `np.pad`'s modes."""
        if not any(map(any, self.margins)):
            return planes
        return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + self.margins, mode)


def map_tiles(
    function: Callable[[Tile], Any],
    source: np.ndarray,
    target: np.ndarray,
    *,
    halo: int,
    side: int = 0,
    least_side: int = _LEAST_SIDE,
) -> np.ndarray:
    """Fills and returns `target`, of the height and width of `source` [..., height, width].

    The function gives the pixels for a tile's `inner`, and may give more to the right and below.
    Without a `side`, tiles are as large as suits the back end, and grow to `least_side` if the
    page needs it.
    """
    side = side or _side_for(source.shape[-2:], least_side)

    def run(start: tuple[int, ...]) -> None:
        inner: Any = ..., *(slice(at, at + side) for at in start)
        top, left = (max(at - halo, 0) for at in start)
        outer = source[..., top : start[0] + side + halo, left : start[1] + side + halo]
        margins = [
            (max(halo - at, 0), max(at + side + halo - length, 0))
            for at, length in zip(start, source.shape[-2:], strict=True)
        ]
        result: Any = np.asarray(function(Tile(source[inner], outer, (top, left), halo, margins)))
        target[inner] = result[..., : source[inner].shape[-2], : source[inner].shape[-1]]

    cores.each(run, itertools.product(*(range(0, length, side) for length in source.shape[-2:])))
    return target


def blend(gray: np.ndarray, other: np.ndarray | float, shares: np.ndarray | float) -> np.ndarray:
    """Pixels moved by these shares of the way to others, in their own dtype."""
    mixed, white = gray + shares * (other - gray.astype(float)), white_of(gray.dtype)
    return (mixed if white == 1 else np.rint(mixed).clip(0, white)).astype(gray.dtype)


def _side_for(shape: tuple[int, ...], least: int) -> int:
    """A power of two, so that there are few compilations."""
    side, most = _LEAST_SIDE, max(least**2, backend.policy().per_step(_BYTES_PER_PIXEL))
    while side < max(shape) and (2 * side) ** 2 <= most:
        side *= 2
    return side
