"""Three methods that were written after the restorer was final, each as a user's function.

Each takes a gray picture from 0 to 1, and returns True where it is white.
"""

import numpy as np
from scipy import fft

_CLUSTER, _ROUNDS, _CUTOFF = 5, 40, 0.2


def xor_dither(gray: np.ndarray) -> np.ndarray:
    """Ordered: thresholds from a pixel's coordinates by bit arithmetic, after Øyvind Kolås."""
    rows, cols = np.indices(gray.shape)
    return gray > ((cols ^ rows * 149) * 1234 % 512 + 1) / 512


def curve_clusters(gray: np.ndarray) -> np.ndarray:
    """Error diffusion: a run of white in each stretch of a Hilbert curve, after Velho and Gomes."""
    order = np.argsort(_hilbert_places(gray.shape), None)
    totals = np.rint(np.cumsum(np.pad(gray.flat[order], (1, _CLUSTER), "constant"), dtype=float))
    stretches, places = np.divmod(np.arange(gray.size), _CLUSTER)
    dots = np.empty(gray.shape, bool)
    dots.flat[order] = places < np.diff(totals[::_CLUSTER])[stretches]
    return dots


def fourier_search(gray: np.ndarray) -> np.ndarray:
    """Iterative: in turn, clips ever more pixels, and puts back the picture's slow waves.

    This is the iterative Fourier transform algorithm, after Broja, Wyrowski and Bryngdahl.
    """
    is_slow = np.hypot(fft.fftfreq(len(gray))[:, None], fft.rfftfreq(gray.shape[1])) < _CUTOFF
    dots = 1.0 * (gray > np.random.default_rng(0).random(gray.shape))
    for margin in np.linspace(0, 0.5, _ROUNDS):
        dots += 1.5 * fft.irfft2(fft.rfft2(gray - dots) * is_slow, gray.shape)
        dots = np.select([dots <= margin, dots >= 1 - margin], [0, 1], dots)
    return dots > 0.5


def _hilbert_places(shape: tuple[int, ...]) -> np.ndarray:
    rows, cols = np.indices(shape)
    places = np.zeros(shape, np.int64)
    for bit in reversed(range(max(shape).bit_length())):
        down, right = rows >> bit & 1, cols >> bit & 1
        places = 4 * places + (3 * right ^ down)
        flip = np.where((down == 0) & (right == 1), -1, 0)
        rows, cols = np.where(down, (rows, cols), (cols ^ flip, rows ^ flip))
    return places
