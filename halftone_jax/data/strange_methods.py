"""Dots by no method in particular, so that a network expects more than the methods it was shown.

Each function takes one uint8 picture [height, width], and returns True where it is white.
"""

import numpy as np
from scipy import fft

from halftone_jax.data.line_art import log_uniform, smooth_field
from halftone_jax.data.random_screens import evened, laid

type Random = np.random.Generator


def by_any_rule(random: Random, gray: np.ndarray) -> np.ndarray:
    rules = by_free_screen, _by_shuffled_cells, _by_halving, _along_lines, _by_patterns
    return rules[int(random.choice(len(rules), p=[0.55, 0.12, 0.14, 0.09, 0.1]))](random, gray)


def by_free_screen(random: Random, gray: np.ndarray) -> np.ndarray:
    """Thresholds without a period: a band of noise, or a few waves that may bend."""
    field = (_band_of_noise if random.random() < 0.55 else _bent_waves)(random, gray.shape)
    return gray > 255 * evened(field)


def _band_of_noise(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    middle, stretch = log_uniform(random, 0.12, 0.55), log_uniform(random, 0.85, 1.2)
    offsets = (np.hypot(down * stretch, across / stretch) / middle - 1) / random.uniform(0.06, 0.35)
    field, band = random.standard_normal(shape), np.exp(-(offsets**2) / 2)
    for _ in range(random.integers(1, 5)):  # Each round makes the dots more alike in size.
        field = fft.irfft2(fft.rfft2(evened(field) - 0.5) * band, shape)
        field = np.sign(field) * abs(field) ** 0.7
    return field


def _bent_waves(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    count, pitch = int(random.choice([1, 2, 2, 3, 5])), log_uniform(random, 2.5, 9)
    bends, reach = int(random.integers(3, 12)), random.uniform(0, 0.2) * max(shape)
    shifts = [smooth_field(random, max(shape), bends)[: shape[0], : shape[1]] for _ in shape]
    rows, cols = np.indices(shape) + np.multiply(shifts, reach / bends)
    angles = np.pi * (random.random() + np.arange(count) / count)
    return sum(np.cos(2 * np.pi / pitch * (rows * np.cos(a) + cols * np.sin(a))) for a in angles)


def _by_shuffled_cells(random: Random, gray: np.ndarray) -> np.ndarray:
    """A small tile whose thresholds are in a new order in each place."""
    side = int(random.integers(2, 6))
    rows, cols = (-(-length // side) for length in gray.shape)
    ranks = random.random((rows, cols, side**2)).argsort() + random.random((rows, cols, 1))
    plane = ranks.reshape(rows, cols, side, side).swapaxes(1, 2).reshape(rows * side, -1)
    return gray > 255 * plane[: len(gray), : gray.shape[1]] / side**2


def _by_halving(random: Random, gray: np.ndarray) -> np.ndarray:
    """Each square shares out its white dots among its quarters, down to single pixels."""
    side = 1 << (max(gray.shape) - 1).bit_length()
    light = np.pad(gray / 255, [(0, side - length) for length in gray.shape])
    counts, luck = np.rint(light.sum()).reshape(1, 1), log_uniform(random, 0.01, 1)
    while (n := len(counts)) < side:
        owed = light.reshape(n, 2, side // (2 * n), n, 2, -1).sum((2, 5)).swapaxes(1, 2)
        whole, rest = np.divmod(owed.reshape(n, n, 4), 1)
        places = (luck * random.random(rest.shape) - rest).argsort().argsort()
        given = whole + (places < (counts - whole.sum(-1))[..., None])
        counts = given.reshape(n, n, 2, 2).swapaxes(1, 2).reshape(2 * n, -1)
    return counts[: len(gray), : gray.shape[1]] > 0


def _along_lines(random: Random, gray: np.ndarray) -> np.ndarray:
    """All the error goes ahead. Each row starts with some of its own."""
    starts = random.random(len(gray)) if random.random() < 0.6 else np.arange(len(gray)) * 0.618 % 1
    return np.diff(np.floor(np.cumsum(gray / 255, 1) + starts[:, None]), prepend=0) > 0


def _by_patterns(random: Random, gray: np.ndarray) -> np.ndarray:
    """One gray for each small cell, rounded at random to one of the cell's patterns."""
    side = int(random.integers(2, 5))
    rows, cols = np.indices(gray.shape) // side
    cells = rows * gray.shape[1] + cols
    means = np.bincount(cells.ravel(), gray.ravel()) / np.bincount(cells.ravel()).clip(1)
    noise = (random.random(len(means)) - 0.5) * random.random() / side**2
    return (means / 255 + noise)[cells] > laid(evened(random.random((side, side))), gray.shape)
