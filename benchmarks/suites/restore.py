"""`restore` beside SciPy's Gaussian blur, and `quality` beside SSIM."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import metrics

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for fast in False, True:
        yield _restoration("floyd_steinberg", (2048, 2048), fast)
        yield _restoration("clustered_8", (2048, 2048), fast)
    yield _quality((1500, 2000))


def _restoration(method: str, shape: tuple[int, int], fast: bool) -> Comparison:
    dots = np.asarray(hj.halftone(picture(*shape), method))
    floats = dots / np.float32(255)
    return compare(
        f"restore {method}, identified, {label(shape)}{', fast' * fast}",
        lambda: hj.restore(dots, fast=fast),
        {
            "gaussian_filter on uint8": lambda: ndimage.gaussian_filter(dots, 1.2),
            "on float32": lambda: ndimage.gaussian_filter(floats, 1.2),
        },
        rounds=3,
    )


def _quality(shape: tuple[int, int]) -> Comparison:
    gray = picture(*shape)
    dots = np.asarray(hj.halftone(gray, "floyd_steinberg"))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    return compare(
        f"quality, all six figures, {label(shape)}",
        lambda: hj.quality(dots, gray),
        {"scikit-image's SSIM alone": lambda: metrics.structural_similarity(dots, gray, **options)},
        rounds=3,
    )
