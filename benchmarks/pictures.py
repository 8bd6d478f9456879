"""Photographic inputs of any size for the benchmarks."""

import numpy as np
from skimage import data


def picture(*shape: int) -> np.ndarray:
    """uint8 [..., height, width], cut from one photo that is mirrored as far as needed."""
    *batch, height, width = shape
    rows = height * int(np.prod(batch))
    return (
        np.pad(data.camera(), ((0, rows), (0, width)), "symmetric")[:rows, :width]
        .copy()
        .reshape(shape)
    )


def label(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
