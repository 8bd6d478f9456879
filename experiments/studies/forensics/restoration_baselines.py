"""What `restore` is measured against: the best Gaussian blur, and a look-up table."""

from collections.abc import Sequence

import numpy as np
from jax.typing import ArrayLike
from scipy import ndimage

_SIGMA_STEP = 0.05
_WINDOW = 4
_BITS = 1 << np.arange(_WINDOW**2).reshape(_WINDOW, _WINDOW)


def psnr(image: ArrayLike, photo: np.ndarray) -> float:
    """On a scale from 0 to 255. A perfect copy counts as if rounded to 8 bits."""
    error = np.square(np.asarray(image, np.float32) - photo).mean()
    return float(10 * np.log10(255**2 / max(error, 1 / 12)))


def blur(dots: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(dots, sigma, output=np.float32)


def best_sigma(dots: Sequence[np.ndarray], photos: Sequence[np.ndarray]) -> float:
    """The width with the best mean PSNR, by hill climbing in ever smaller steps."""
    scores: dict[int, float] = {}

    def score(steps: int) -> float:
        if steps not in scores:
            blurs = (blur(page, steps * _SIGMA_STEP) for page in dots)
            scores[steps] = sum(map(psnr, blurs, photos, strict=True))
        return scores[steps]

    best = 24
    for stride in (4, 1):
        while (better := max(best, best + stride, max(best - stride, 1), key=score)) != best:
            best = better
    return round(best * _SIGMA_STEP, 2)


def fit_table(dots: Sequence[np.ndarray], photos: Sequence[np.ndarray]) -> np.ndarray:
    """The mean gray under each 4x4 pattern of two-level dots (Mese and Vaidyanathan, 2001).

    A pattern that never occurs gets the best linear estimate from its pixels.
    """
    size, patterns = 1 << _BITS.size, np.concatenate([*map(_patterns, dots)], None)
    counts = np.bincount(patterns, minlength=size)
    means = np.bincount(patterns, np.concatenate(photos, None), size) / np.maximum(counts, 1)
    pixels = np.column_stack([np.arange(size)[:, None] & _BITS.ravel() > 0, np.ones(size)])
    weighted = pixels.T * counts
    line = np.linalg.lstsq(weighted @ pixels, weighted @ means)[0]
    return np.where(counts > 0, means, pixels @ line).clip(0, 255)


def look_up(dots: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table[_patterns(dots)]


def _patterns(dots: np.ndarray) -> np.ndarray:
    return ndimage.correlate((dots > 127).astype(np.int32), _BITS)
