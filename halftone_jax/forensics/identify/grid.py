"""Finds a halftone's own pixels and grays in a file that resized, recoloured or compressed it."""

import dataclasses

import numpy as np
from PIL import Image

from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.features.busy_tiles import BLOCK, Tiles, busy_tiles
from halftone_jax.forensics.identify import resampling
from halftone_jax.forensics.identify.axes import NEAREST, Axis, gathering
from halftone_jax.forensics.identify.grays import find_grays, histogram_of, two_means

MIN_SIDE = 2 * BLOCK
_OWN_SIZE = Axis()
_MARGIN = 3  # Dots: one that the border cuts, and two for a bicubic filter.


@dataclasses.dataclass(frozen=True)
class Grid:
    """How a halftone lies in a file.

    Attributes:
        grays: Those in use, rising, from 0 to 1.
        rows, cols: How the dots lie down the page, and across it.
    """

    grays: tuple[float, ...]
    rows: Axis = _OWN_SIZE
    cols: Axis = _OWN_SIZE

    @property
    def scale(self) -> float:
        """The longer side of one dot in the file's pixels, to three decimals. An int if whole."""
        scale = round(max(self.rows.scale, self.cols.scale), 3)
        return scale if scale % 1 else int(scale)

    @property
    def is_resampled(self) -> bool:
        """Whether the dots were resized smoothly, or by other than a whole number."""
        return not (self.rows.is_whole and self.cols.is_whole)

    def sample(self, pixels: np.ndarray) -> np.ndarray:
        """A pixel for each whole dot of [..., height, width], in the same dtype.

        It is a view unless the grid `is_resampled`. Smoothing is undone by least squares.
        """
        height, width = pixels.shape[-2:]
        if self.rows.kernel == NEAREST:
            return pixels[..., self.rows.middles(height), :][..., self.cols.middles(width)]
        bands, white = [], white_of(pixels.dtype)
        for rows, down in gathering(self.rows, height):
            band = down @ np.subtract(pixels[..., rows, :], white / 2, dtype=np.float32)
            parts = [band[..., cols] @ across.T for cols, across in gathering(self.cols, width)]
            bands.append(_as_pixels(np.concatenate(parts, -1) + white / 2, pixels.dtype))
        return np.concatenate(bands, -2)

    def indices(self, pixels: np.ndarray) -> np.ndarray:
        """The index in `grays` of each pixel, as uint8."""
        pixels, grays = to_bytes(pixels), 255 * np.array(self.grays)
        indices = np.zeros(pixels.shape, np.uint8)
        for midpoint in (grays[:-1] + grays[1:]) / 2:
            indices += pixels > int(midpoint)
        return indices

    def dots(self, pixels: np.ndarray) -> np.ndarray:
        """The halftone as it was made, as indices into `grays`."""
        return self.indices(self.sample(np.asarray(pixels)))

    def enlarge(self, gray: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Brings a gray for each whole dot, [rows, cols], to the page's shape, in the same dtype.

        Cut dots get their neighbour's. It is smooth if the grid `is_resampled`.
        """
        if gray.shape == shape:
            return gray
        if not self.is_resampled:
            gray = gray.take(self.cols.owners(shape[1]), axis=1, mode="clip")
            return gray.take(self.rows.owners(shape[0]), axis=0, mode="clip")
        left, top = (_MARGIN - axis.offset / axis.scale for axis in (self.cols, self.rows))
        box = left, top, left + shape[1] / self.cols.scale, top + shape[0] / self.rows.scale
        padded = np.pad(gray if gray.dtype == np.uint8 else gray.astype("f"), _MARGIN, "edge")
        large = Image.fromarray(padded).resize((shape[1], shape[0]), Image.Resampling.BICUBIC, box)
        return (
            np.array(large) if gray.dtype == np.uint8 else _as_pixels(np.array(large), gray.dtype)
        )


def find_grid(pixels: np.ndarray, tiles: Tiles | None = None) -> Grid | None:
    """The grid of a page [height, width]. None if it is tiny, blank or of continuous tone.

    Dots of two grays may have been resized in any way from 1.1 up, and those of more grays by
    repeating pixels. Pass the page's `busy_tiles` if they are at hand.
    """
    if min(pixels.shape) < MIN_SIDE:
        return None
    tiles = tiles or busy_tiles(pixels)
    grid = _grays_alone(tiles)
    edges = _edge_counts(grid.indices(tiles.pixels)) if grid else ()
    is_rough = any(map(_is_rough, edges))
    if _may_be_smoothed(tiles) and not (
        grid and is_rough and len(grid.grays) == 2 and _is_sharp(grid, tiles)
    ):
        smooth = resampling.smooth_resizing(to_bytes(pixels), tiles)
        if smooth:
            return Grid(tuple((smooth.grays / 255).tolist()), smooth.rows, smooth.cols)
    if grid is None:
        return None
    if not is_rough and (whole := _whole_enlargement(edges, tiles.corners)):
        return Grid(grid.grays, *whole)
    # Where no row repeats its neighbour, the dots are at their own size.
    if (edges[0] == 0).mean() < 0.04:
        return grid
    rows = resampling.repeating_axis(grid.indices(resampling.sampled_lines(pixels.T)))
    if rows.scale == 1:
        return grid
    cols = resampling.repeating_axis(grid.indices(resampling.sampled_lines(pixels)))
    return Grid(grid.grays, rows, cols) if cols.scale > 1 or rows.is_whole else grid


def grid_of(tiles: Tiles) -> Grid | None:
    """What a page's tiles alone tell of its grid: the grays, and any whole enlargement."""
    if not (grid := _grays_alone(tiles)):
        return None
    edges = _edge_counts(grid.indices(tiles.pixels))
    whole = () if any(map(_is_rough, edges)) else _whole_enlargement(edges, tiles.corners)
    return Grid(grid.grays, *whole)


def light_and_dark(tiles: Tiles) -> Grid:
    """The two grays that best stand for tiles of continuous tone."""
    return Grid(tuple((two_means(histogram_of(tiles.pixels)) / 255).tolist()))


def _grays_alone(tiles: Tiles) -> Grid | None:
    grays = find_grays(tiles.pixels)
    return None if grays is None else Grid(tuple((grays / 255).tolist()))


def _may_be_smoothed(tiles: Tiles) -> bool:
    """False for the few or evenly spaced grays of a clean file. A filter may make 5 or 10 such."""
    steps = np.diff(np.flatnonzero(histogram_of(tiles.pixels)))
    return len(steps) > 3 and not (len(steps) in (5, 6, 7, 15) and np.ptp(steps) <= 1)


def _is_sharp(grid: Grid, tiles: Tiles) -> bool:
    """Whether next to no pixel lies halfway between the two grays, as after JPEG."""
    halfway = abs(np.arange(256) / 255 - np.mean(grid.grays)) < 0.1 * np.ptp(grid.grays)
    return bool(np.average(halfway, weights=histogram_of(tiles.pixels)) < 0.003)


def _edge_counts(indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each tile, the edges under each row, and those beside each column."""
    return (
        (indices[:, 1:] != indices[:, :-1]).view(np.uint8).sum(2, dtype=np.uint8),
        (indices[:, :, 1:] != indices[:, :, :-1]).view(np.uint8).sum(1, dtype=np.uint8),
    )


def _is_rough(counts: np.ndarray) -> bool:
    """Whether many edges are followed by another at once, as below a scale of 2."""
    return bool(np.minimum(counts[:, 1:], counts[:, :-1]).sum() > 0.3 * counts.sum())


def _whole_enlargement(edges: tuple[np.ndarray, ...], corners: np.ndarray) -> tuple[Axis, ...]:
    """The axes of the largest scale on whose grid nearly all edges lie, if there is one."""
    for scale in range(resampling.MAX_SCALE, 1, -1):
        axes = []
        for counts, starts in zip(edges, corners.T, strict=True):
            places = (starts[:, None] + np.arange(1, counts.shape[1] + 1)) % scale
            by_place = np.bincount(places.ravel(), counts.ravel(), scale)
            if by_place.max() > 0.9 * by_place.sum():
                axes.append(Axis(scale, int(by_place.argmax())))
        if len(axes) == 2:
            return tuple(axes)
    return ()


def _as_pixels(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    white = white_of(dtype)
    values = values.clip(0, white, dtype=np.result_type(dtype, np.float32))
    return (values if white == 1 and dtype.kind != "b" else np.rint(values)).astype(dtype)
