"""Measures the thresholds of a digital screen without a name, even if it never quite repeats.

A screen's threshold depends only on the phases of one or two plane waves. That holds for a tile,
for dots and lines at any angle, and for gradient noise. So the pixels are sorted into cells by
those phases, and a cell's threshold is the gray at which its pixels turn white.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.recipe.sampling import busiest_corners
from halftone_jax.forensics.recipe.screens import screen_of

_SIDE, _MOST_BLOCKS = 256, 6
_PEAKS, _SLOWEST = 4, 1 / 32  # How many are tried, and the least frequency.
_HARMONICS = np.outer(range(1, 13), [1, -1]).ravel()
_LINE_CELLS, _DOT_CELLS = (128, 1), (32, 32)
_FINER, _POOLING = 2, 0.8  # The last table has this many cells for each, which share their pixels.
_WIDE, _NARROW = 5.0, 2.2  # Blurs: one that hides any screen, and one that shows the picture.
_SOFTNESS = 0.04  # Allows for the detail that the blurs miss.
_GRAYS = (np.arange(64, dtype=np.float32) + 0.5) / 64
_WHITE_ODDS = (_GRAYS[:, None] - _GRAYS) / _SOFTNESS
_LOG_LIKELIHOODS = np.log(0.002 + special.expit(np.vstack([-_WHITE_ODDS, _WHITE_ODDS])))
_LEAST_EXPLAINED = 0.1
_LEAST_REPEATS, _FEW_REPEATS, _MANY_REPEATS = 12, 32, 100
_BLUE_NOISE = 0.015  # The most of its variance that survives a blur of 1.5 pixels.
_TILE_FAVOUR = 1.02
_MOST_MISSES = 0.2  # Of those of chance.
_FIRST_REACH, _GROWTH = 1000, 8  # How far the waves of one block hold, and then those of several.


class Lattice(NamedTuple):
    """A plane of thresholds.

    Attributes:
        table: Over one cycle of each wave.
        waves: [2, 2]: for each axis of the table, its cycles per pixel down and across.
        is_rough: Whether each cell was seen only a few times.
    """

    table: np.ndarray
    waves: np.ndarray
    is_rough: bool = False

    def cells(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Each pixel's place in the flattened table."""
        first, second = (
            np.rint(count * down * rows + count * across * cols).astype(np.int32) % count
            for count, (down, across) in zip(self.table.shape, self.waves, strict=True)
        )
        return first * self.table.shape[1] + second

    def laid(self, corner: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
        """The part of the plane that has this top left corner and this shape."""
        rows, cols = np.ogrid[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]]
        return self.table.take(self.cells(rows, cols))


class _Blocks(NamedTuple):
    """Squares of a page [n, height, width], with each pixel's place and a rough gray."""

    dots: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    gray: np.ndarray

    def some(self, index: np.ndarray | slice) -> _Blocks:
        return _Blocks(*(part[index] for part in self))

    def cells(self, lattice: Lattice) -> np.ndarray:
        return lattice.cells(self.rows, self.cols)

    def whiteness(self, thresholds: np.ndarray) -> np.ndarray:
        return special.expit((self.gray - thresholds) / _SOFTNESS)


def measure_lattice(page: np.ndarray, grid: Grid) -> Lattice | None:
    """For two-level dots at their own pixels. None if no screen explains them."""
    corners = np.array(busiest_corners(page, grid, side=_SIDE, most=_MOST_BLOCKS))
    dots = np.stack([grid.indices(page[y : y + _SIDE, x : x + _SIDE]) for y, x in corners])
    rows, cols = np.ogrid[: dots.shape[1], : dots.shape[2]]
    tops, lefts = (starts[:, None, None] for starts in corners.T)
    blocks = _Blocks(dots, tops + rows, lefts + cols, _blur(dots, _WIDE))

    drifting, tile = _drifting(blocks), _tile(page, grid, dots.size)
    scores = [_explained(lattice, blocks) if lattice else 0 for lattice in (drifting, tile)]
    if max(scores) < _LEAST_EXPLAINED:
        return None
    if tile and _TILE_FAVOUR * scores[1] > scores[0]:
        lattice, pooling = tile, 0.0
    else:
        assert drifting
        shape = [count * _FINER if count > 1 else 1 for count in drifting.table.shape]
        lattice, pooling = Lattice(np.empty(shape), drifting.waves), _POOLING
    for _ in range(2):
        lattice, blocks = _fitted(lattice, blocks, pooling)
    if not pooling and dots.size < _FEW_REPEATS * lattice.table.size and _is_blue(lattice.table):
        return None  # It restores better without thresholds than with such rough ones.
    misses = np.mean((blocks.gray > lattice.table.take(blocks.cells(lattice))) != dots)
    return lattice if misses < _MOST_MISSES * np.mean(2 * blocks.gray * (1 - blocks.gray)) else None


def _tile(page: np.ndarray, grid: Grid, samples: int) -> Lattice | None:
    """The period that `estimate_screen` finds, if it repeats often enough to be measured."""
    try:
        period = np.array(screen_of(page, grid, None).period)
    except ValueError:  # It shows no period.
        return None
    if (repeats := samples / period.prod()) < _LEAST_REPEATS:
        return None
    return Lattice(np.empty(period), np.diag(1 / period), bool(repeats < _MANY_REPEATS))


def _drifting(blocks: _Blocks) -> Lattice | None:
    """The waves that explain the first block best, made exact on ever farther blocks."""
    first = blocks.some(slice(1))
    lattice = max(_candidates(first), key=functools.partial(_explained, blocks=first))
    if _explained(lattice, first) < _LEAST_EXPLAINED:
        return None
    corners = np.hstack([blocks.rows[:, 0], blocks.cols[..., 0]])
    distances, reach, is_near = abs(corners - corners[0]).max(1), 0, np.zeros(1, bool)
    while not is_near.all():
        near = blocks.some(is_near := distances <= reach)
        for _ in range(3):
            lattice, near = _fitted(lattice, near)
            lattice = _aligned(lattice, near)
        reach = _GROWTH * reach or _FIRST_REACH
    return lattice


def _candidates(block: _Blocks) -> Iterator[Lattice]:
    """One for each of the strongest waves, and for each pair of them."""
    pattern = (block.dots - block.gray)[0]
    size = [2 * fft.next_fast_len(length) for length in pattern.shape]
    down, across = map(fft.fftfreq, size)
    sizes = abs(fft.fft2(pattern, size)) * (np.hypot(down[:, None], across) > _SLOWEST)
    waves, around = [], np.arange(-6, 7)
    for _ in range(_PEAKS):
        row, col = np.unravel_index(sizes.argmax(), size)
        waves.append(_summit(pattern, np.array([down[row], across[col]])))
        for sign in 1, -1:
            sizes[np.ix_((sign * row + around) % size[0], (sign * col + around) % size[1])] = 0
    first, apart = waves[0], waves[:1]
    for wave in waves:
        gaps = (wave - np.outer(_HARMONICS, first) + 0.5) % 1 - 0.5
        if np.hypot(*gaps[(near := np.hypot(*gaps.T).argmin())]) < 2 / _SIDE:
            wave = first + gaps[near] / _HARMONICS[near]  # A harmonic measures it more finely.
        else:
            apart.append(wave)
        yield Lattice(np.empty(_LINE_CELLS), np.array([wave, (0, 0)]))
    for pair in itertools.combinations(apart, 2):
        yield Lattice(np.empty(_DOT_CELLS), np.array(pair))


def _summit(pattern: np.ndarray, wave: np.ndarray) -> np.ndarray:
    """The strongest frequency near this one, to a fortieth of a cycle over the block."""
    tried = wave[:, None] + np.linspace(-0.3, 0.3, 25) / np.array(pattern.shape)[:, None]
    down, across = (
        np.exp(2j * np.pi * np.outer(own, np.arange(length))).astype(np.complex64)
        for own, length in zip(tried, pattern.shape, strict=True)
    )
    sizes = abs(down @ pattern @ across.T)
    return tried[[0, 1], np.unravel_index(sizes.argmax(), sizes.shape)]


def _explained(lattice: Lattice, blocks: _Blocks) -> float:
    """The share of the dots' variance that lies between cells, less twice what chance gives."""
    cells, pattern = blocks.cells(lattice).ravel(), (blocks.dots - blocks.gray).ravel()
    counts, total = np.bincount(cells), max(float(pattern @ pattern), 1e-6)
    share = float(np.sum(np.bincount(cells, pattern) ** 2 / np.maximum(counts, 1))) / total
    return share - 2 * (1 - share) * np.count_nonzero(counts) / len(cells)


def _fitted(lattice: Lattice, blocks: _Blocks, pooling: float = 0) -> tuple[Lattice, _Blocks]:
    """Each cell's expected threshold given the grays, and then better grays given those."""
    levels, kinds, shape = len(_GRAYS), len(_LOG_LIKELIHOODS), lattice.table.shape
    seen = np.minimum(blocks.gray * levels, levels - 1).astype(np.int32) + levels * blocks.dots
    cells = blocks.cells(lattice)
    counts = np.bincount((cells * kinds + seen).ravel(), minlength=lattice.table.size * kinds)
    evidence = counts.reshape(*shape, kinds).astype(np.float32) @ _LOG_LIKELIHOODS
    if pooling:
        evidence = ndimage.gaussian_filter(evidence, (pooling, pooling, 0), mode="wrap")
        evidence *= 2 * _FINER
    # A screen keeps the tones, so its thresholds are spread evenly. Only their order is measured.
    order = np.argsort(special.softmax(evidence, -1) @ _GRAYS, None)
    sizes, table = counts.reshape(-1, kinds).sum(1)[order], np.empty(shape, np.float32)
    table.flat[order] = (np.cumsum(sizes) - sizes / 2) / cells.size
    misses = blocks.dots - blocks.whiteness(table.take(cells))
    gray = (blocks.gray + 0.7 * _blur(misses, _NARROW)).clip(0, 1)
    return lattice._replace(table=table), blocks._replace(gray=gray)


def _aligned(lattice: Lattice, blocks: _Blocks) -> Lattice:
    """A Gauss-Newton step for the waves. A spectrum's peaks are shifted a little by the picture."""
    cells, slopes = blocks.cells(lattice), []
    for axis, count in enumerate(lattice.table.shape):
        ahead, behind = (np.roll(lattice.table, step, axis).take(cells) for step in (-1, 1))
        slope = (blocks.whiteness(ahead) - blocks.whiteness(behind)) * count / 2
        slopes += [slope * blocks.rows, slope * blocks.cols, slope]
    matrix = np.reshape(slopes, (len(slopes), -1))
    misses = (blocks.dots - blocks.whiteness(lattice.table.take(cells))).ravel()
    steps = np.linalg.lstsq(matrix @ matrix.T, matrix @ misses)[0]
    return lattice._replace(waves=lattice.waves + steps.reshape(2, 3)[:, :2])


def _is_blue(tile: np.ndarray) -> bool:
    return bool(ndimage.gaussian_filter(tile, 1.5, mode="wrap").var() < _BLUE_NOISE * tile.var())


def _blur(planes: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(planes, sigma, output=np.float32, axes=(1, 2))
