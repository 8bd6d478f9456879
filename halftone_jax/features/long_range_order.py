"""Whether dots far apart depend on each other, as in a screen, and not in DBS or noise."""

from typing import NamedTuple

import numpy as np

LONGEST_PERIOD = 128
_NEAREST = 10  # Pixels. Closer dots depend on each other in any halftone.
_LINES, _LENGTH = 40, 384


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
