"""The usual ways to remove a screen, each with the settings that suit the very scan best."""

import numpy as np
from scipy import ndimage, optimize


def psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Of pictures on a scale from 0 to 255."""
    return float(10 * np.log10(255**2 / np.mean(np.square(image - reference.astype(np.float32)))))


def blurred(scan: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(scan, sigma, output=np.float32, axes=(-2, -1))


def best_blur(scan: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The Gaussian blur that comes nearest to the reference."""
    best = optimize.minimize_scalar(
        lambda log: -psnr(blurred(scan, np.exp(log)), reference),
        bounds=np.log([0.3, 12]),
        options={"xatol": 0.02},
    )
    return blurred(scan, np.exp(best.x))


def best_peak_suppression(scan: np.ndarray, reference: np.ndarray, pitch: float) -> np.ndarray:
    """Cuts soft holes where the spectrum stands far above its level, and spares the middle."""
    margins = [(0, 0)] * (scan.ndim - 2) + [(16, 16)] * 2
    spectrum = np.fft.fft2(np.pad(scan, margins, "reflect").astype(np.float32))
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, spectrum.shape[-2:]), indexing="ij"))
    heights = abs(spectrum) * radius * (radius > 0.45 / pitch)
    heights /= np.median(heights, (-2, -1), keepdims=True)

    def suppressed(threshold: float, width: float) -> np.ndarray:
        size, axes = int(width * len(radius) / pitch) | 1, (-2, -1)
        holes = ndimage.maximum_filter(heights > threshold, size, mode="wrap", axes=axes)
        holes = ndimage.uniform_filter(holes, size, np.float32, "wrap", axes=axes)
        return np.fft.ifft2(spectrum * (1 - holes)).real[..., 16:-16, 16:-16]

    tries = (suppressed(threshold, width) for threshold in (4, 8, 20) for width in (0.1, 0.25, 0.5))
    return max(tries, key=lambda image: psnr(image, reference))
