"""Serial error diffusion in Numba, specialised to each kernel as one would write it by hand."""

import functools
from collections.abc import Callable

import numba
import numpy as np

import halftone_jax as hj

MARGIN = 4


@functools.cache
def loop_for(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """A compiled function from one uint8 image to its halftone."""
    kernel = hj.METHODS[name]
    if isinstance(kernel, hj.VariableKernel):
        return _variable_loop(kernel)
    assert isinstance(kernel, hj.Kernel)
    # Numba freezes these into the loop, and unrolls over them.
    downs, aheads = np.transpose(kernel.taps).copy()
    shares = (np.array(kernel.weights)[downs, aheads + kernel.origin] / kernel.divisor).astype("f4")
    serpentine = kernel.serpentine

    @numba.njit(nogil=True, fastmath=True)
    def loop(image: np.ndarray) -> np.ndarray:
        height, width = image.shape
        out = np.empty_like(image)
        errors = np.zeros((4, width + 2 * MARGIN), np.float32)
        for y in range(height):
            way = -1 if serpentine and y & 1 else 1
            for step in range(width):
                x = step if way > 0 else width - 1 - step
                value = np.float32(image[y, np.uint64(x)]) + errors[y & 3, np.uint64(x + MARGIN)]
                dot = np.float32(255 if value >= 127.5 else 0)
                out[y, np.uint64(x)] = dot
                for tap in range(len(shares)):
                    col = np.uint64(x + MARGIN + way * aheads[tap])
                    errors[y + downs[tap] & 3, col] += (value - dot) * shares[tap]
            errors[y & 3] = 0
        return out

    return loop


def _variable_loop(kernel: hj.VariableKernel) -> Callable[[np.ndarray], np.ndarray]:
    weights = np.array(kernel.weights)
    shares = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    noisy = kernel.modulation is not None
    modulation = np.array(kernel.modulation or [0], np.float32) / 100

    @numba.njit(nogil=True, fastmath=True)
    def loop(image: np.ndarray) -> np.ndarray:
        height, width = image.shape
        out = np.empty_like(image)
        errors = np.zeros((2, width + 2), np.float32)
        state = np.uint32(1)
        for y in range(height):
            way = -1 if y & 1 else 1
            here, below = errors[y & 1], errors[y + 1 & 1]
            for step in range(width):
                x = step if way > 0 else width - 1 - step
                pixel = image[y, np.uint64(x)]
                row = np.uint64(min(pixel, 255 - pixel))
                threshold = np.float32(127.5)
                if noisy:
                    state = np.uint32(state * 1664525 + 1013904223)
                    threshold = np.float32(128) + np.float32(state >> 25) * modulation[row]
                value = np.float32(pixel) + here[np.uint64(x + 1)]
                dot = np.float32(255 if value > threshold else 0)
                out[y, np.uint64(x)] = dot
                here[np.uint64(x + 1 + way)] += (value - dot) * shares[row, 0]
                below[np.uint64(x + 1 - way)] += (value - dot) * shares[row, 1]
                below[np.uint64(x + 1)] += (value - dot) * shares[row, 2]
            here[:] = 0
        return out

    return loop
