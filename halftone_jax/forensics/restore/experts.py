"""Runs an expert over a page of digital dots, and keeps what is no halftone as it is."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from halftone_jax.core.pixels import to_bytes, white_of
from halftone_jax.features.orientations import to_upright
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.restore.tiling import Tile, map_tiles
from halftone_jax.methods.tones import Tones
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen

_STRAY = 0.25  # A pixel this many steps from every gray is no dot. JPEG makes a few such.
_PATCH, _MOST_STRAYS = 8, 0.4
_BYTES = np.linspace(0, 1, 256)


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """How to restore a page.

    Attributes:
        expert: The network.
        grid: Where the dots are.
        span: The grays that stand for the expert's black and white.
        orientation: To be undone for the expert.
        thresholds: A screen's tile, as it lies among the dots.
    """

    expert: Frozen
    grid: Grid
    span: tuple[float, float]
    orientation: str = "upright"
    thresholds: np.ndarray | None = None


def run_plan(page: np.ndarray, plan: Plan, dtype: np.dtype, *, linear: bool) -> np.ndarray:
    """The gray page. Beyond it and the halftone, memory holds only a tile for each thread."""
    gray = np.empty(plan.grid.sample(page).shape, dtype)
    source, target = (to_upright(a, plan.orientation) for a in (plan.grid.sample(page), gray))
    restore_tile = functools.partial(_restore_tile, _Tables.of(plan, linear), dtype)
    map_tiles(restore_tile, source, target, halo=restorer.halo(plan.expert))
    return plan.grid.enlarge(gray, page.shape)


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
    expert: Frozen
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
            expert=jax.device_put(plan.expert),
            span=plan.span,
            linear=linear,
        )

    def gray(self, shares: np.ndarray) -> np.ndarray:
        """From the expert's output to the page's scale."""
        low, high = self.span
        return (
            np.interp(shares, self.shares, _BYTES) if self.linear else low + (high - low) * shares
        )


def _restore_tile(tables: _Tables, dtype: np.dtype, tile: Tile) -> np.ndarray:
    pixels, (height, width) = to_bytes(tile.outer), tile.inner.shape
    if pixels.min() == pixels.max():
        return tile.inner
    codes, thresholds = tables.codes.take(pixels), None
    if tables.screen is not None:
        thresholds = tile.padded(restorer.tiled(tables.screen, tile.corner, codes.shape))
    shares = np.asarray(_infer(tables.expert, tile.padded(codes), thresholds))

    # Paper and solid ink stay exactly as they are, like the whole tiles above.
    edges = np.zeros(codes.shape, bool)
    edges[1:] = codes[1:] != codes[:-1]
    edges[:, 1:] |= codes[:, 1:] != codes[:, :-1]
    has_dots = _any_within(tile.padded(edges), tile.halo)[:height, :width]
    if (strays := tables.is_stray.take(to_bytes(tile.inner))).any():
        has_dots &= ~_crowded(strays)
    gray = as_dtype(tables.gray(shares[:height, :width]), dtype)
    return gray if has_dots.all() else np.where(has_dots, gray, tile.inner)


@jax.jit
def _infer(expert: Frozen, dots: jax.Array, thresholds: jax.Array | None) -> jax.Array:
    batch = jax.tree.map(lambda tile: tile[None, None], (dots, thresholds))
    return jnp.clip(restorer.apply(expert, *batch)[0, 0], 0, 1)


def _any_within(edges: np.ndarray, halo: int) -> np.ndarray:
    """For each pixel inside the halo, whether an edge lies that near, by doubling a window."""
    near, window = edges[1:, 1:], 1
    while step := min(window, 2 * halo - window):
        near = near[step:] | near[:-step]
        near, window = near[:, step:] | near[:, :-step], window + step
    return near


def as_dtype(gray: np.ndarray, dtype: np.dtype) -> np.ndarray:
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
