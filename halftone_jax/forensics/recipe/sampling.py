"""What recovering a kernel and recovering a screen share: finding the dots to measure."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from halftone_jax.core.pixels import as_pixels, with_ones_as_white
from halftone_jax.forensics.identify.grid import Grid, find_grid

MIN_SIDE = 32
_MOST_CANDIDATES = 16  # Along each axis.
_ROW_STRIDE = 17


def page_and_grid(halftone: ArrayLike) -> tuple[np.ndarray, Grid]:
    """One halftone at its own pixels, and the grid that gives their gray indices.

    Raises:
        ValueError: For a batch, a tiny image, or one without clean dots.
    """
    page = with_ones_as_white(as_pixels(halftone))
    if page.ndim != 2:
        raise ValueError(f"expected one halftone [height, width], got the shape {page.shape}")
    grid = find_grid(page)
    page = grid.sample(page) if grid else page
    if min(page.shape) < MIN_SIDE:
        size = "x".join(map(str, page.shape))
        raise ValueError(f"a recipe needs at least {MIN_SIDE}x{MIN_SIDE} dots, got {size}")
    if grid is None:
        raise ValueError("the image has no clean dots: it is blank, or a photo, or was resampled")
    return page, grid


def busiest_corners(page: np.ndarray, grid: Grid, *, side: int, most: int) -> list[tuple[int, int]]:
    """The top left corners, all even, of the squares that hold the most edges between dots."""

    def starts(length: int) -> list[int]:
        count = min(-(-length // side), _MOST_CANDIDATES)
        return sorted(
            {int(start) // 2 * 2 for start in np.linspace(0, max(length - side, 0), count)}
        )

    def edges(corner: tuple[int, int]) -> int:
        top, left = corner
        rows = grid.indices(page[top : top + side : _ROW_STRIDE, left : left + side])
        return int(np.count_nonzero(rows[:, 1:] != rows[:, :-1]))

    corners = itertools.product(starts(page.shape[0]), starts(page.shape[1]))
    return sorted(corners, key=edges, reverse=True)[:most]
