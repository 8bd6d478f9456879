"""Runs an expert over a page of any size, in tiles of one shape, on every core."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from halftone_jax.core import cores
from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.features.orientations import to_upright
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.methods.tones import Tones
from halftone_jax.models import restorer

TILE = 128  # Larger tiles waste less on their halo, but leave the cache.
_STRAY = 0.25  # A pixel this many steps from every gray is no dot. JPEG makes a few such.
_PATCH, _MOST_STRAYS = 8, 0.4
_BYTES = np.linspace(0, 1, 256)


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """How to restore a page.

    Attributes:
        weights: The expert.
        grid: Where the dots are.
        span: The grays that stand for the expert's black and white.
        orientation: To be undone for the expert.
        thresholds: A screen's tile, as it lies among the dots.
    """

    weights: restorer.Weights
    grid: Grid
    span: tuple[float, float]
    orientation: str = "upright"
    thresholds: np.ndarray | None = None


def run_plan(page: np.ndarray, plan: Plan, dtype: np.dtype, *, linear: bool) -> np.ndarray:
    """The gray page. Beyond it and the halftone, memory holds only a tile for each thread."""
    gray = np.empty(plan.grid.sample(page).shape, dtype)
    source, target = (to_upright(a, plan.orientation) for a in (plan.grid.sample(page), gray))
    restore_tile = functools.partial(_restore_tile, source, target, _Tables.of(plan, linear))
    corners = itertools.product(*(range(0, length, TILE) for length in source.shape))
    cores.each(restore_tile, corners)
    return _enlarged(gray, plan.grid, page.shape)


class _Tables(NamedTuple):
    """A plan, worked out once for all tiles. The first three have an entry for each byte.

    Attributes:
        codes: The expert's input.
        is_stray: Whether it is too far from the halftone's grays to be a dot.
        shares: How far it lies from the expert's black to its white, in the light that dots mix in.
    """

    codes: np.ndarray
    is_stray: np.ndarray
    shares: np.ndarray
    screen: np.ndarray | None
    weights: restorer.Weights
    span: tuple[float, float]
    linear: bool

    @classmethod
    def of(cls, plan: Plan, linear: bool) -> "_Tables":
        light = Tones.of(256, linear).fixed
        low, high = np.interp(plan.span, _BYTES, light)
        shares = (light - low) / (high - low)
        nearest = np.array(plan.grid.grays)[plan.grid.indices(_BYTES)]
        return cls(
            codes=restorer.encode(np.interp(nearest, _BYTES, shares)),
            is_stray=abs(_BYTES - nearest) > _STRAY * np.diff(plan.grid.grays).max(),
            shares=shares,
            screen=None if plan.thresholds is None else restorer.encode(plan.thresholds),
            weights=jax.device_put(plan.weights),
            span=plan.span,
            linear=linear,
        )

    def gray(self, shares: np.ndarray) -> np.ndarray:
        """From the expert's output to the page's scale."""
        low, high = self.span
        return (
            np.interp(shares, self.shares, _BYTES) if self.linear else low + (high - low) * shares
        )


def _restore_tile(
    source: np.ndarray, target: np.ndarray, tables: _Tables, corner: tuple[int, int]
) -> None:
    halo = restorer.halo(tables.weights)
    inner = tuple(slice(start, start + TILE) for start in corner)
    outer = tuple(slice(max(start - halo, 0), start + TILE + halo) for start in corner)
    pixels = to_bytes(source[outer])
    if pixels.min() == pixels.max():
        target[inner] = source[inner]
        return
    top, left = (part.start for part in outer)
    start, (height, width) = (top - corner[0] + halo, left - corner[1] + halo), target[inner].shape
    codes, thresholds = tables.codes.take(pixels), None
    if tables.screen is not None:
        thresholds = _framed(restorer.tiled(tables.screen, (top, left), codes.shape), start, halo)
    shares = np.asarray(_infer(tables.weights, _framed(codes, start, halo), thresholds))

    # Paper and solid ink stay exactly as they are, like the whole tiles above.
    edges = np.zeros(codes.shape, bool)
    edges[1:] = codes[1:] != codes[:-1]
    edges[:, 1:] |= codes[:, 1:] != codes[:, :-1]
    has_dots = _any_within(_framed(edges, start, halo), halo)[:height, :width]
    if (strays := tables.is_stray.take(to_bytes(source[inner]))).any():
        has_dots &= ~_crowded(strays)
    gray = _as_dtype(tables.gray(shares[:height, :width]), target.dtype)
    target[inner] = gray if has_dots.all() else np.where(has_dots, gray, source[inner])


@jax.jit
def _infer(weights: restorer.Weights, dots: jax.Array, thresholds: jax.Array | None) -> jax.Array:
    batch = jax.tree.map(lambda tile: tile[None], (dots, thresholds))
    return jnp.clip(restorer.apply(weights, *batch)[0], 0, 1)


def _framed(part: np.ndarray, start: tuple[int, int], halo: int) -> np.ndarray:
    """A whole tile with its halo, with zeros where it overhangs the page."""
    frame = np.zeros((TILE + 2 * halo,) * 2, part.dtype)
    frame[start[0] :, start[1] :][: part.shape[0], : part.shape[1]] = part
    return frame


def _any_within(edges: np.ndarray, halo: int) -> np.ndarray:
    """For each pixel inside the halo, whether an edge lies that near, by doubling a window."""
    near, window = edges[1:, 1:], 1
    while step := min(window, 2 * halo - window):
        near = near[step:] | near[:-step]
        near, window = near[:, step:] | near[:, :-step], window + step
    return near


def _as_dtype(gray: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if (white := white_of(dtype)) == 1:
        return gray
    return np.rint(np.multiply(gray.clip(0, 1), white, dtype=np.result_type(dtype, np.float32)))


def _crowded(strays: np.ndarray) -> np.ndarray:
    """The patches that are no halftone, such as a photo or a coloured margin beside one."""
    starts = [np.arange(0, length, _PATCH) for length in strays.shape]
    counts, areas = (
        np.add.reduceat(np.add.reduceat(mask, starts[0], 0, int), starts[1], 1)
        for mask in (strays, np.ones_like(strays))
    )
    crowded = (counts > _MOST_STRAYS * areas).repeat(_PATCH, 0).repeat(_PATCH, 1)
    return crowded[: strays.shape[0], : strays.shape[1]]


def _enlarged(gray: np.ndarray, grid: Grid, shape: tuple[int, ...]) -> np.ndarray:
    """Gives every pixel of the page its dot's gray, and those of cut dots their neighbour's."""
    if grid.scale == 1:
        return gray
    rows, cols = (
        (np.arange(length) - start) // grid.scale
        for length, start in zip(shape, grid.offset, strict=True)
    )
    return gray.take(cols, axis=1, mode="clip").take(rows, axis=0, mode="clip")
