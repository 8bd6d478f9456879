"""Direct binary search (Analoui & Allebach, 1992).

With h the eye's filter, DBS minimises E = sum of (h * (dots - gray))^2 by toggling a pixel or
swapping it with a neighbour, until no such move helps. c_pp is the autocorrelation of h, and
c_pe = c_pp * (dots - gray) is half the gradient of E. Both are integers here.

The image is cut into square tiles in four colours, like a 2x2 chequerboard. Tiles of one colour
are too far apart to interact, so a group of them is swept at once, each in raster order. A tile
is swept again only after a change in or beside it. The order of the moves depends on nothing but
the position in the image, so padding, batching and the size of a group cannot change the dots.
"""

import dataclasses
import functools
import itertools
import math
import numbers
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax import arrays, xla
from halftone_jax.methods.noise import pixel_noise

MAX_FILTER_SIZE = 31
_TAP_BITS = 15  # Each axis of c_pp sums to 2^15, so c_pe fits in int32.
_NEIGHBOURS = [step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class DBS:
    """Direct binary search with a Gaussian model of the eye.

    Attributes:
        sigma: The Gaussian's standard deviation, in pixels.
        size: The side of the square that it is cut to: odd, and at most `MAX_FILTER_SIZE`.
    """

    sigma: float = 1.0
    size: int = 7
    family: ClassVar[str] = "iterative"

    def __post_init__(self) -> None:
        if not isinstance(self.sigma, numbers.Real) or not 0 < self.sigma < math.inf:
            raise ValueError(f"sigma must be a positive number, got {self.sigma!r}")
        if self.size not in range(1, MAX_FILTER_SIZE + 1, 2):
            raise ValueError(f"size must be odd, from 1 to {MAX_FILTER_SIZE}, got {self.size!r}")
        object.__setattr__(self, "sigma", float(self.sigma))
        object.__setattr__(self, "size", int(self.size))

    @property
    def autocorrelation(self) -> np.ndarray:
        """The 2 * size - 1 integers whose outer product with themselves is c_pp."""
        eye = np.exp(-0.5 * ((np.arange(self.size) - self.size // 2) / self.sigma) ** 2)
        taps = np.convolve(eye, eye) / eye.sum() ** 2
        taps = np.round(taps * 2**_TAP_BITS).astype(np.int32)
        taps[self.size - 1] += 2**_TAP_BITS - taps.sum()
        return taps


def direct_binary_search(
    gray: Shaped[Array, "n h w"], spec: DBS, size: Int[Array, "2"], seeds: UInt32[Array, " n"]
) -> Bool[Array, "n h w"]:
    """Searches from white noise to a local minimum of E. True is white.

    Args:
        gray: Images of any image dtype, perhaps padded at the bottom and right.
        spec: The eye's filter.
        size: The height and width before padding.
        seeds: Each image's starting noise.
    """
    count, height, width = gray.shape
    taps = spec.autocorrelation
    tiling = _Tiling.of(gray.shape, taps)
    rows, cols = jnp.arange(height)[:, None], jnp.arange(width)
    inside = (rows < size[0]) & (cols < size[1])
    noise = (pixel_noise(seeds[:, None, None], rows, cols) % arrays.WHITE).astype(jnp.int32)
    # What a toggle would add to each pixel: 1 on black, -1 on white, and 0 outside the image.
    flips = jnp.where(arrays.to_fixed(gray) > noise, jnp.int8(-1), jnp.int8(1))
    flips = tiling.framed(jnp.where(inside, flips, 0))
    targets = _blurred_gray(
        tiling.framed(jnp.where(inside, gray, jnp.zeros_like(gray))), tiling, taps
    )

    _, tile_rows, tile_cols = jnp.indices(tiling.grid, sparse=True)
    live = (tile_rows * tiling.side < size[0]) & (tile_cols * tiling.side < size[1])
    colours = tile_rows % 2 * 2 + tile_cols % 2

    def sweep_colour(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        flips, unsettled, colour = state
        due = unsettled & (colours == colour)
        flips, changed = _sweep_tiles(flips, targets, due, tiling, taps)
        disturbed = lax.reduce_window(changed, False, lax.bitwise_or, (1, 3, 3), (1, 1, 1), "SAME")
        return flips, (unsettled & ~due) | (disturbed & live), (colour + 1) % 4

    start = (flips, jnp.broadcast_to(live, tiling.grid), jnp.int32(0))
    flips, _, _ = lax.while_loop(lambda state: state[1].any(), sweep_colour, start)
    return flips[:, tiling.halo : tiling.halo + height, tiling.halo : tiling.halo + width] < 0


class _Tiling(NamedTuple):
    """How a batch is cut. Tiles are numbered in the order of `grid`."""

    grid: tuple[int, int, int]  # Images, rows of tiles, columns of tiles.
    side: int
    halo: int  # How far outside a tile the pixels lie that bear on its moves.
    lanes: int  # Tiles in a group.

    @classmethod
    def of(cls, shape: tuple[int, ...], taps: np.ndarray) -> "_Tiling":
        halo = len(taps) // 2 + 1
        side = max(16, halo + 1)
        grid = (shape[0], -(-shape[1] // side), -(-shape[2] // side))
        # A CPU wants a group in its cache; an accelerator wants few, wide steps.
        lanes = 32 if jax.default_backend() == "cpu" else 8192
        return cls(grid, side, halo, min(lanes, math.prod(grid)))

    def framed(self, images: jax.Array) -> jax.Array:
        """Pads with zeros to whole tiles and their halos."""
        pads = [(self.halo, self.halo + -length % self.side) for length in images.shape[1:]]
        return jnp.pad(images, [(0, 0), *pads])

    def corners(self, tiles: jax.Array) -> jax.Array:
        """Where each tile's halo starts in the framed images."""
        rest, col = divmod(tiles, self.grid[2])
        image, row = divmod(rest, self.grid[1])
        return jnp.stack([image, row * self.side, col * self.side], axis=1)

    def read(self, framed: jax.Array, tiles: jax.Array) -> jax.Array:
        """Tiles with their halos, as [row, column, tile]: each tile is one lane of a vector."""
        span = self.side + 2 * self.halo
        cut = jax.vmap(lambda corner: lax.dynamic_slice(framed, corner, (1, span, span))[0])
        return cut(self.corners(tiles)).transpose(1, 2, 0)

    def write(self, framed: jax.Array, tiles: jax.Array, values: jax.Array) -> jax.Array:
        """Stores tiles with the rim of one pixel that swaps reach. Numbers past the end drop out."""
        corners = self.corners(tiles) + jnp.array([0, self.halo - 1, self.halo - 1], jnp.int32)
        axes = lax.ScatterDimensionNumbers((1, 2), (0,), (0, 1, 2))
        return lax.scatter(framed, corners, values.transpose(2, 0, 1), axes, mode="drop")


def _filter(values: jax.Array, taps: np.ndarray, axis: int) -> jax.Array:
    """The part of a convolution that needs no padding."""
    length = values.shape[axis] - len(taps) + 1
    shifted = (lax.slice_in_dim(values, k, k + length, axis=axis) for k in range(len(taps)))
    return functools.reduce(jnp.add, map(jnp.multiply, shifted, taps.tolist()))


def _blurred_gray(framed: jax.Array, tiling: _Tiling, taps: np.ndarray) -> jax.Array:
    """c_pp * gray on each tile and its rim, as [tile, row, column]."""

    def blur_group(tiles: jax.Array) -> jax.Array:
        fixed = arrays.to_fixed(tiling.read(framed, tiles))
        down = _filter(fixed, taps, 0)
        # The second pass would overflow, so it takes the high and low bits apart.
        blurred = (_filter(down >> 15, taps, 1) + (_filter(down & 0x7FFF, taps, 1) >> 15)) >> 1
        return (blurred + (blurred >> 16)).transpose(2, 0, 1)  # White is 65535, not 2^16.

    groups = -(-math.prod(tiling.grid) // tiling.lanes)
    tiles = jnp.arange(groups * tiling.lanes, dtype=jnp.int32).reshape(groups, -1)
    return lax.collapse(lax.map(blur_group, tiles), 0, 2)


def _sweep_tiles(
    flips: jax.Array, targets: jax.Array, due: jax.Array, tiling: _Tiling, taps: np.ndarray
) -> tuple[jax.Array, jax.Array]:
    """Sweeps the due tiles once, a group at a time. Returns the flips and which tiles changed."""
    (queue,) = jnp.nonzero(due.ravel(), size=len(targets), fill_value=due.size)
    queue = queue.astype(jnp.int32).reshape(-1, tiling.lanes)
    rim = slice(tiling.halo - 1, tiling.halo + tiling.side + 1)

    def sweep_group(group: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        flips, changed = state
        tiles = queue[group]
        around = tiling.read(flips, tiles)
        white = (around < 0).astype(jnp.int32)
        target = targets.at[tiles].get(mode="clip").transpose(1, 2, 0)
        c_pe = _filter(_filter(white, taps, 0), taps, 1) - target
        before = around[rim, rim].astype(jnp.int32)
        after, moved = xla.as_one_kernel(functools.partial(_sweep, taps=taps))(before, c_pe)
        return (
            tiling.write(flips, tiles, after.astype(jnp.int8)),
            changed.at[tiles].set(moved, mode="drop"),
        )

    groups = -(-due.sum() // tiling.lanes)
    flips, changed = lax.fori_loop(0, groups, sweep_group, (flips, jnp.zeros(due.size, bool)))
    return flips, changed.reshape(due.shape)


def _sweep(flips: jax.Array, c_pe: jax.Array, taps: np.ndarray) -> tuple[jax.Array, jax.Array]:
    side, lanes, radius = flips.shape[0] - 2, flips.shape[2], len(taps) // 2
    c_pe = jnp.pad(c_pe, [(0, radius), (radius, radius), (0, 0)])
    shifted = np.stack([np.roll(np.pad(taps, 1), k) for k in (-1, 0, 1)])[:, :, None]
    centre = int(taps[radius]) ** 2
    near = np.outer(shifted[1, radius : radius + 3], shifted[1, radius : radius + 3])

    def choose(flips, c_pe, site):
        row, col = site // side, site % side
        f = lax.dynamic_slice(flips, (row, col, 0), (3, 3, lanes), allow_negative_indices=False)
        c = lax.dynamic_slice(
            c_pe, (row, col + radius, 0), (3, 3, lanes), allow_negative_indices=False
        )
        own = f[1, 1]
        best = centre // 2 + own * c[1, 1]
        move = jnp.where(best < 0, 4, -1)
        best = jnp.minimum(best, 0)
        for dy, dx in _NEIGHBOURS:
            change = centre - int(near[dy + 1, dx + 1]) + own * (c[1, 1] - c[dy + 1, dx + 1])
            better = (own * f[dy + 1, dx + 1] < 0) & (change < best)
            best, move = jnp.where(better, change, best), jnp.where(better, dy * 3 + dx + 4, move)
        return jnp.where(move < 0, 0, own * (move + 1))

    def step(site, state):
        flips, c_pe, move, moved = state
        row, col = site // side, site % side
        sign, which = jnp.sign(move), jnp.abs(move) - 1
        pick = lambda low, mid, t: jnp.where(low, t[0], jnp.where(mid, t[1], t[2]))
        down = pick(which < 3, which < 6, shifted[:, radius:]) * jnp.where(which == 4, 0, sign)
        across = pick((0o111 >> which) & 1 == 1, (0o222 >> which) & 1 == 1, shifted)
        own = shifted[1, radius:, None] * shifted[1]
        delta = own * sign - down[:, None] * across
        old = lax.dynamic_slice(c_pe, (row, col, 0), delta.shape, allow_negative_indices=False)
        c_pe = lax.dynamic_update_slice(
            c_pe, old + delta, (row, col, 0), allow_negative_indices=False
        )
        old = lax.dynamic_slice(flips, (row, col, 0), (3, 3, lanes), allow_negative_indices=False)
        index = np.arange(9).reshape(3, 3, 1)
        new = jnp.where((move != 0) & ((index == 4) | (index == which)), -old, old)
        flips = lax.dynamic_update_slice(flips, new, (row, col, 0), allow_negative_indices=False)
        return flips, c_pe, choose(flips, c_pe, site + 1), moved | move

    first = choose(flips, c_pe, 0)
    flips, _, _, moved = lax.fori_loop(0, side * side, step, (flips, c_pe, first, first))
    return flips, moved != 0
