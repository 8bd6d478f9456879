"""`estimate_screen`: an ordered dither's period, angle, phase and ranks, from its dots alone.

Dots that lie whole periods apart share a threshold, so the period is the smallest at whose
multiples they agree best. Folded onto one tile, a cell is then white as often as the picture is
lighter than its threshold.
"""

import dataclasses
import itertools
import math

import numpy as np
from jax.typing import ArrayLike

from halftone_jax.core.pixels import as_pixels
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.forensics.recipe.sampling import busiest_corners, page_and_grid
from halftone_jax.methods.ordered import Screen

MAX_PERIOD = 128
_SIDE = 512
_LEAST_REPEATS = 4
_PICTURE_BLUR = 3.0  # What survives a Gaussian this wide is taken for the picture.
_CELL_COST = 12.0  # A larger tile must explain this many times more than noise would.
_LEAST_EXPLAINED = 0.08  # Of the dots' variance.
_LIKENESS = 0.2  # A correlation that the picture alone seldom gives.
_LEAST_WAVE = 0.05  # Of a tile's variance, for one wave to set its angle.


@dataclasses.dataclass(frozen=True, eq=False)
class ScreenEstimate:
    """The screen of an ordered dither, as it lies in the file.

    Attributes:
        spec: For `halftone`. Tiled from the top left, it lines up with the file's dots.
        period: The height and width of its tile, in dots.
        phase: The row and column in that tile of the cell that turns white first.
        angle: Of its rows of dots or its lines, in degrees anticlockwise from the horizontal.
            None for a screen without any, such as blue noise.
        pitch: The distance between those rows, in dots.
    """

    spec: Screen
    period: tuple[int, int]
    phase: tuple[int, int]
    angle: float | None
    pitch: float | None

    def to_json(self) -> dict[str, object]:
        figures = {name: getattr(self, name) for name in ("period", "phase", "angle", "pitch")}
        return {**figures, "ranks": self.spec.ranks}


def estimate_screen(halftone: ArrayLike) -> ScreenEstimate:
    """Recovers the screen of an ordered dither [height, width]. Not for use under `jit`.

    A screen that `identify` knows comes back exact. Any other is measured, and must repeat at
    least four times each way; cells whose tones the picture lacks cannot be put in order. A
    picture that itself repeats, as bricks do, can give a multiple of the period.

    Raises:
        ValueError: If the image is tiny, has no dots, or shows no period.
    """
    return screen_of(*page_and_grid(halftone), identify_dots(as_pixels(halftone)).thresholds)


def screen_of(page: np.ndarray, grid: Grid, thresholds: np.ndarray | None) -> ScreenEstimate:
    """`estimate_screen`, for a halftone at its own pixels and what `identify` found in it."""
    if thresholds is not None:
        return describe_screen(Screen.from_thresholds(thresholds.clip(0, 1 - 1e-6)))
    [(top, left)] = busiest_corners(page, grid, side=_SIDE, most=1)
    ranks = measure_ranks(grid.indices(page[top : top + _SIDE, left : left + _SIDE]))
    return describe_screen(Screen(np.roll(ranks, (top, left), (0, 1))))


def measure_ranks(dots: np.ndarray) -> np.ndarray:
    """The order in which the cells of one period turn white, from gray indices."""
    rows, cols = _period(dots)
    lightness = _as_tiles(dots, rows, cols).mean((0, 2))
    return np.argsort(-lightness, axis=None, kind="stable").argsort().reshape(rows, cols)


def describe_screen(screen: Screen) -> ScreenEstimate:
    """Reads the figures off a tile. The angle is its strongest wave's, or the least of rivals."""
    tile = screen.tile
    power = abs(np.fft.fft2(tile - tile.mean())) ** 2
    down, across = np.meshgrid(*map(np.fft.fftfreq, tile.shape), indexing="ij")
    angle = pitch = None
    if power.max() > _LEAST_WAVE * power.sum():
        angles = np.round(np.degrees(np.arctan2(across, down)), 6) % 180
        wave = np.where(power > power.max() / 2, angles, np.inf).argmin()
        angle, pitch = float(angles.flat[wave]), float(1 / np.hypot(down, across).flat[wave])
    row, col = divmod(int(tile.argmin()), tile.shape[1])
    return ScreenEstimate(screen, (tile.shape[0], tile.shape[1]), (row, col), angle, pitch)


def _period(dots: np.ndarray) -> tuple[int, int]:
    size = [2 * length for length in dots.shape]  # So that no offset wraps round.
    squares = np.fft.fftfreq(size[0])[:, None] ** 2 + np.fft.rfftfreq(size[1]) ** 2
    high_pass = 1 - np.exp(-2 * (np.pi * _PICTURE_BLUR) ** 2 * squares)
    spectrum = np.fft.rfft2(dots - dots.mean(), size) * high_pass
    products = np.fft.irfft2(abs(spectrum) ** 2, size)
    variance = products[0, 0] / dots.size

    (down, pairs_down), (across, pairs_across) = map(_lattices, dots.shape)
    pairs = np.outer(pairs_down, pairs_across)
    explained = down @ products @ across.T / pairs
    cells = np.outer(np.arange(1, len(down) + 1), np.arange(1, len(across) + 1))
    scores = explained - _CELL_COST * (variance - explained.max()) * np.sqrt(cells) / dots.size
    if scores.max() <= _LEAST_EXPLAINED * variance:
        raise ValueError("the dots show no period, so no screen made them, or too little of one")
    # Without any picture there is no noise to break ties with the multiples of the period.
    rows, cols = divmod(int((scores - 1e-5 * variance * cells**0.5).argmax()), scores.shape[1])
    detail = np.fft.irfft2(spectrum, size)[: len(dots), : dots.shape[1]]
    return _shortest(detail, rows + 1, cols + 1)


def _shortest(detail: np.ndarray, rows: int, cols: int) -> tuple[int, int]:
    """The least divisor of a period that leaves over nothing but the picture's own noise.

    What a screen leaves over is alike in two sets of tiles that share no row or column.
    """
    tiles = _as_tiles(detail, rows, cols)
    folds = [tiles[start::2, :, start::2].mean((0, 2)) for start in (0, 1)]
    divisors = ([n for n in range(1, side + 1) if not side % n] for side in (rows, cols))
    for period in sorted(itertools.product(*divisors), key=math.prod)[:-1]:
        parts = (_as_tiles(fold, *period) for fold in folds)
        one, other = (part - part.mean((0, 2), keepdims=True) for part in parts)
        if np.mean(one * other) <= _LIKENESS * np.mean(one**2 + other**2) / 2:
            return period[0], period[1]
    return rows, cols


def _as_tiles(plane: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """[tile row, rows, tile column, cols], without the tiles that an edge cuts."""
    whole = plane[: len(plane) // rows * rows, : plane.shape[1] // cols * cols]
    return whole.reshape(-1, rows, whole.shape[1] // cols, cols)


def _lattices(length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each period from 1, which offsets are its multiples, and how many pairs have those."""
    periods = np.arange(1, min(MAX_PERIOD, length // _LEAST_REPEATS) + 1)
    offsets = np.fft.ifftshift(np.arange(-length, length))
    # Dots in one row or column also agree because of the picture's edges.
    is_multiple = ((offsets % periods[:, None] == 0) & (offsets != 0)).astype(float)
    return is_multiple, is_multiple @ (length - abs(offsets))
