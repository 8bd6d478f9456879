"""Averages a page's tiles by their place in a period, which brings out what repeats."""

import functools
from typing import NamedTuple

import numpy as np


class Fold(NamedTuple):
    """The mean of each cell of a period, and the variance that the picture adds to it."""

    mean: np.ndarray
    noise: float

    def strength(self) -> float:
        """The variance of what really repeats."""
        return float(self.mean.var()) - self.noise


def fold_tiles(detail: np.ndarray, corners: np.ndarray, period: int) -> Fold:
    """Averages tiles by their place in the period, as two halves whose difference is noise."""
    _, height, width = detail.shape
    # Periods down the page go to the halves in turn.
    rows = _places(height, 2 * period)[corners[:, 0] % (2 * period)].swapaxes(1, 2)
    cols = _places(width, period)[corners[:, 1] % period]
    sums = (rows @ (detail @ cols)).sum(0).reshape(2, period, period)
    counts = (rows.sum(2).T @ cols.sum(1)).reshape(sums.shape)
    even, odd = sums / np.maximum(counts, 1)
    return Fold(sums.sum(0) / np.maximum(counts.sum(0), 1), float(off_line_power(even - odd) / 4))


@functools.lru_cache
def _places(length: int, period: int) -> np.ndarray:
    """One-hot [start, pixel, place in the period]."""
    places = np.add.outer(np.arange(period), np.arange(length)) % period
    return np.eye(period, dtype=np.float32)[places]


def off_line_power(residual: np.ndarray) -> np.ndarray:
    """The mean square, discounting whole rows and columns, where a picture's edges end up."""
    side = residual.shape[-1]
    rows, cols = np.einsum("...ij->...i", residual), np.einsum("...ij->...j", residual)
    lines = (np.vecdot(rows, rows) + np.vecdot(cols, cols) - rows.sum(-1) ** 2 / side) / side
    return (np.einsum("...ij,...ij", residual, residual) - 0.9 * lines) / side**2
