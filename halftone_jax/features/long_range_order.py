"""Whether dots depend on others than their neighbours: far ones as in a screen, or any at all."""

from typing import NamedTuple

import numpy as np

LONGEST_PERIOD = 128
_NEAREST = 10  # Pixels. Closer dots depend on each other in any halftone.
_LINES, _LENGTH = 40, 384
_BLOCK, _LEAST_VARIANCE, _SIGMAS = 4, 4, 4.5


class Order(NamedTuple):
    """Correlations of the dots' edges, along rows and along columns.

    Attributes:
        strongest: The greatest in size, at any distance up to `LONGEST_PERIOD` and on either axis.
        period: How far one distance stands out from those around it, on the worse axis.
    """

    strongest: float
    period: float


def long_range_order(window: np.ndarray) -> Order:
    """Of gray indices [height, width], as `window_around` cuts them."""
    (across, peak_across), (down, peak_down) = map(_along_rows, (window, window.T))
    return Order(max(across, down), min(peak_across, peak_down))


def is_evener_than_chance(tiles: np.ndarray) -> bool:
    """Whether two-level tiles [n, height, width] keep their tones better than tossed coins can.

    Of 2x2 blocks, the white dots on one diagonal less those on the other leave out any ramp. For
    independent dots, the share of unlike neighbours gives that difference's variance.
    """
    count, (rows, cols) = len(tiles), np.array(tiles.shape[1:]) // (2 * _BLOCK)
    cut = tiles[:, : 2 * _BLOCK * rows, : 2 * _BLOCK * cols]
    blocks = cut.reshape(count, rows, 2, _BLOCK, cols, 2, _BLOCK).astype(np.int8)
    differences = np.diff(np.diff(blocks.sum((3, 6)), axis=2), axis=4).ravel()
    variances = (np.diff(blocks) != 0).mean((2, 3, 5, 6)).ravel() / 2 * (2 * _BLOCK) ** 2
    has_dots = variances > _LEAST_VARIANCE
    sizes = np.minimum(differences[has_dots] ** 2 / variances[has_dots], 1)
    # A normal variable's square, cut off at 1, has a mean of 0.52 and a deviation of 0.4.
    return len(sizes) > 0 and sizes.mean() < 0.52 - _SIGMAS * 0.4 / np.sqrt(len(sizes))


def window_around(page: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """As much of a page as is needed, around the middle one of some tiles."""
    middle = corners[abs(corners - corners.mean(0)).sum(1).argmin()]
    top, left = (middle + 32 - _LENGTH // 2).clip(0, np.subtract(page.shape, _LENGTH).clip(0))
    return page[top : top + _LENGTH, left : left + _LENGTH]


def _along_rows(window: np.ndarray) -> tuple[float, float]:
    rows = window[np.linspace(0, len(window) - 1, min(_LINES, len(window))).astype(int)]
    edges = np.diff(rows.astype(np.float32))
    size = 1 << (edges.shape[1] + LONGEST_PERIOD // 2).bit_length()
    spectra = np.fft.rfft(edges, size).view(np.float32)
    power = np.einsum("rf,rf->f", spectra, spectra).reshape(-1, 2).sum(1)
    sums = np.fft.irfft(power)[: LONGEST_PERIOD + 9]
    sizes = abs(sums[_NEAREST - 8 :]) / (sums[0] + 1)
    if len(sizes) < 17:
        return 0.0, 0.0
    near = np.lib.stride_tricks.sliding_window_view(sizes, 17)
    # Taking edges gives a peak two side lobes, and blue noise widens them.
    around = np.maximum(near[:, :5].max(1), near[:, -5:].max(1))
    return float(near[:, 8].max()), float((near[:, 8] - around).max())
