"""Direct binary search (Analoui & Allebach, 1992).

With h the eye's filter, DBS minimises E = sum of (h * (dots - gray))^2 by toggling a pixel or
swapping it with a neighbour, until no such move helps. c_pp is the autocorrelation of h, and
c_pe = c_pp * (dots - gray) is half the gradient of E. Both are integers here.

The image is cut into square tiles. Tiles that do not touch cannot interact, so a group of them is
swept at once, each in raster order, and a tile is swept again only after a change in or beside it.
The order of the moves depends only on their places in the image, so padding, batching and the size
of a group cannot change the dots.

The dots are kept as *flips*, what a toggle would add: 1 on black, -1 on white, 0 outside the image.
"""

import dataclasses
import functools
import math
import numbers
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax.core import backend, jax_pixels, xla
from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.noise import pixel_noise

MAX_FILTER_SIZE = 31
_TAP_BITS = 15  # Each axis of c_pp sums to 2^15, so c_pe fits in int32.
_NEIGHBOURS = [place for place in np.ndindex(3, 3) if place != (1, 1)]
_BITS = 1 << np.arange(9, dtype=np.int32).reshape(3, 3)
_WAVE_PERIOD = 32  # Tiles this far apart start together, so that the turns do not grow with size.

_slice = functools.partial(lax.dynamic_slice, allow_negative_indices=False)
_rows = functools.partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
_update = functools.partial(lax.dynamic_update_slice, allow_negative_indices=False)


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
    height, width = gray.shape[1:]
    taps = spec.autocorrelation
    tiling = _Tiling.of(gray.shape, taps)
    _, rows, cols = jnp.indices(gray.shape, sparse=True)
    inside = (rows < size[0]) & (cols < size[1])
    noise = (pixel_noise(seeds[:, None, None], rows, cols) % WHITE).astype(jnp.int32)
    flips = jnp.where(jax_pixels.to_fixed(gray) > noise, jnp.int8(-1), jnp.int8(1))
    flips = tiling.framed(jnp.where(inside, flips, 0))
    targets = _blurred_gray(
        tiling.framed(jnp.where(inside, gray, jnp.zeros_like(gray))), tiling, taps
    )

    _, tile_rows, tile_cols = jnp.indices(tiling.grid, sparse=True)
    live = (tile_rows * tiling.side < size[0]) & (tile_cols * tiling.side < size[1])
    # A tile comes one turn after its left neighbour and two after its upper one, as in a raster
    # scan, whose error is 0.7% lower than a chequerboard's. Each goes again four turns later.
    first_turn = (2 * tile_rows + tile_cols) % _WAVE_PERIOD

    def take_turn(state: tuple) -> tuple:
        flips, unsettled, turn = state
        due = unsettled & (turn >= first_turn) & (turn % 4 == first_turn % 4)
        flips, changed = _sweep_tiles(flips, targets, due, tiling, taps)
        disturbed = lax.reduce_window(changed, False, lax.bitwise_or, (1, 3, 3), (1, 1, 1), "SAME")
        return flips, (unsettled & ~due) | (disturbed & live), turn + 1

    start = (flips, jnp.broadcast_to(live, tiling.grid), jnp.int32(0))
    flips, _, _ = lax.while_loop(lambda state: state[1].any(), take_turn, start)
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
        policy = backend.policy()
        # A quarter of the tiles can be due at once. A CPU wants fewer lanes, so that few idle.
        lanes = 32 * (1 + math.prod(grid) // (2048 if policy.is_cpu else 128))
        return cls(grid, side, halo, min(lanes, policy.lanes, policy.per_step(8 * side**2)))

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
        """Stores tiles with the rim of one pixel that swaps reach. Unused lanes drop out."""
        corners = self.corners(tiles) + jnp.int32([[0, self.halo - 1, self.halo - 1]])
        axes = lax.ScatterDimensionNumbers((1, 2), (0,), (0, 1, 2))
        return lax.scatter(framed, corners, values.transpose(2, 0, 1), axes, mode="drop")


def _filter(values: jax.Array, taps: np.ndarray, axis: int) -> jax.Array:
    """The part of a convolution that needs no padding."""
    length = values.shape[axis] - len(taps) + 1
    shifted = (lax.slice_in_dim(values, k, k + length, axis=axis) for k in range(len(taps)))
    return functools.reduce(jnp.add, map(jnp.multiply, shifted, taps.tolist()))


def _filter_down(values: jax.Array, taps: np.ndarray) -> jax.Array:
    """`_filter` on axis 0, as a loop so that XLA does not redo it for each tap of a second pass."""

    def one_row(top: jax.Array) -> jax.Array:
        return _filter(_rows(values, top, len(taps)), taps, 0)[0]

    return lax.map(one_row, jnp.arange(len(values) - len(taps) + 1))


def _blurred_gray(framed: jax.Array, tiling: _Tiling, taps: np.ndarray) -> jax.Array:
    """c_pp * gray on each tile and its rim, as [tile, row, column]."""

    def blur_group(tiles: jax.Array) -> jax.Array:
        fixed = jax_pixels.to_fixed(tiling.read(framed, tiles))
        down = xla.as_one_kernel(functools.partial(_filter_down, taps=taps))(fixed)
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
    sweep = xla.as_one_kernel(functools.partial(_sweep, taps=taps))

    def sweep_group(group: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        flips, changed = state
        tiles = queue[group]
        target = targets.at[tiles].get(mode="clip").transpose(1, 2, 0)
        swept, moved = sweep(tiling.read(flips, tiles), target)
        return tiling.write(flips, tiles, swept), changed.at[tiles].set(moved, mode="drop")

    groups = -(-due.sum() // tiling.lanes)
    flips, changed = lax.fori_loop(0, groups, sweep_group, (flips, jnp.zeros(due.size, bool)))
    return flips, changed.reshape(due.shape)


def _sweep(flips: jax.Array, target: jax.Array, taps: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Makes the best move at each pixel of a group of tiles, in raster order.

    Args:
        flips: [row, column, tile], with the halo.
        target: c_pp * gray, with the rim.
        taps: One axis of c_pp.

    Returns:
        The new flips with the rim, and whether each tile changed.
    """
    radius, span = len(taps) // 2, len(target)

    def sweep_row(top: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        # A row's moves read three rows of c_pe. Filtering them afresh is cheaper than keeping
        # all of c_pe up to date.
        flips, changed = state
        white = (_rows(flips, top, len(taps) + 2) < 0).astype(jnp.uint16)
        c_pe = _filter(_filter_down(white, taps).astype(jnp.int32), taps, 1) - _rows(target, top, 3)
        strip = _rows(flips, top + radius, 3)[:, radius : radius + span]
        strip, moves = _sweep_row(strip.astype(jnp.int32), c_pe, taps)
        corner = (top + radius, radius, 0)
        return _update(flips, strip.astype(jnp.int8), corner), changed | moves

    start = flips, jnp.zeros(flips.shape[2], jnp.int32)
    flips, changed = lax.fori_loop(0, span - 2, sweep_row, start)
    return flips[radius : radius + span, radius : radius + span], changed != 0


def _sweep_row(flips: jax.Array, c_pe: jax.Array, taps: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Visits the middle one of three rows. Returns their flips and the union of the moves."""
    radius, lanes = len(taps) // 2, flips.shape[2]
    # One axis of the bump that a flip adds to c_pe, for a pixel before, at and after the centre.
    # What lies before the 3x3 pixels is not read again.
    bumps = np.stack([np.pad(taps, (k, 2 - k))[radius:, None] for k in range(3)])

    def choose(flips: jax.Array, c_pe: jax.Array, left: int | jax.Array) -> tuple:
        window = (0, left, 0), (3, 3, lanes)
        move = _best_move(_slice(flips, *window), _slice(c_pe, *window), bumps[1, :3, 0])
        partner = abs(move)[None] & ~_BITS[1, 1]
        down = sum(bumps[k, :3] * (partner & _BITS[k].sum() != 0) for k in range(3))
        across = sum(bumps[k] * (partner & _BITS[:, k].sum() != 0) for k in range(3))
        return move, down * jnp.sign(move)[None], across

    def visit(left: jax.Array, state: tuple) -> tuple:
        # A move is chosen in one step and made in the next. Otherwise XLA fuses the two, and
        # repeats the choice for each value that the move changes.
        flips, c_pe, (move, partner_down, partner_across), moves = state
        corner = (0, jnp.maximum(left, 0), 0)
        bump = bumps[1, :3, None] * bumps[1] * jnp.sign(move)[None, None]
        bump -= partner_down[:, None] * partner_across[None]
        c_pe = _update(c_pe, _slice(c_pe, corner, bump.shape) + bump, corner)
        near = _slice(flips, corner, (3, 3, lanes))
        flipped = abs(move)[None, None] & _BITS[..., None]
        flips = _update(flips, jnp.where(flipped, -near, near), corner)
        return flips, c_pe, choose(flips, c_pe, left + 1), moves | move

    c_pe = jnp.pad(c_pe, [(0, 0), (0, radius), (0, 0)])
    # The loop starts one step early, with no move to make, to choose the first.
    no_move = jax.tree.map(jnp.zeros_like, choose(flips, c_pe, 0))
    start = flips, c_pe, no_move, no_move[0]
    flips, _, _, moves = lax.fori_loop(-1, flips.shape[1] - 2, visit, start)
    return flips, moves


def _best_move(flips: jax.Array, c_pe: jax.Array, taps: np.ndarray) -> jax.Array:
    """The toggle or swap that lowers E most at the centre of 3x3 pixels, or 0 if none does.

    A move is the `_BITS` of the pixels that it flips, negated if the centre turns black.
    """
    c_pp, own = np.outer(taps, taps).tolist(), flips[1, 1]
    toggle = c_pp[1][1] // 2 + own * c_pe[1, 1]  # Half the change in E, as is `swap`.
    best, pixels = jnp.minimum(toggle, 0), jnp.where(toggle < 0, _BITS[1, 1], 0)
    for y, x in _NEIGHBOURS:
        swap = c_pp[1][1] - c_pp[y][x] + own * (c_pe[1, 1] - c_pe[y, x])
        better = (own * flips[y, x] < 0) & (swap < best)
        best = jnp.where(better, swap, best)
        pixels = jnp.where(better, _BITS[1, 1] | _BITS[y, x], pixels)
    return own * pixels
