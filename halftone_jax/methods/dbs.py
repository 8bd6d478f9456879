"""Direct binary search (Analoui & Allebach, 1992).

With h the eye's filter, DBS minimises E = sum of (h * (dots - gray))^2 by toggling a pixel or
swapping it with a neighbour, until no such move helps. c_pp is the autocorrelation of h, and
c_pe = c_pp * (dots - gray) is half the gradient of E. Both are integers here, and c_pp is
a sum of separable terms.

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
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax.core import backend, jax_pixels, xla
from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.noise import pixel_noise

MAX_FILTER_SIZE = 31
_TAP_BITS = 15  # c_pp sums to 2^30, so c_pe fits in int32.
_NEIGHBOURS = [place for place in np.ndindex(3, 3) if place != (1, 1)]
_BITS = 1 << np.arange(9, dtype=np.int32).reshape(3, 3)
_WAVE_PERIOD = 32  # Tiles this far apart start together, so that the turns do not grow with size.

_slice = functools.partial(lax.dynamic_slice, allow_negative_indices=False)
_rows = functools.partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
_update = functools.partial(lax.dynamic_update_slice, allow_negative_indices=False)


Taps = Any
"""Integers in a NumPy array, which are compiled in, or in a JAX array."""


class EyeModel(NamedTuple):
    """A filter whose power spectrum is a sum of Gaussians, and the side that holds it."""

    shares: tuple[float, ...]
    widths: tuple[float, ...]
    size: int


EYE_MODELS = {
    "gaussian": EyeModel((1,), (1,), 7),
    "kim_allebach": EyeModel((0.13, 0.87), (0.77, 2.103), 13),
    # A fit to Näsänen's exponential, above 0.02 cycles a pixel.
    "nasanen": EyeModel((0.036, 0.281, 0.683), (0.79, 1.294, 2.658), 17),
}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class DBS:
    """Direct binary search with a model of the eye.

    Attributes:
        sigma: The Gaussian's standard deviation, in pixels. It multiplies the width of the other
            eyes, which at 1 see a 300 dpi print from 9.5 inches.
        size: The side of the square that the filter is cut to: odd, and at most `MAX_FILTER_SIZE`.
            By default the eye's own: 7, 13 or 17.
        eye: `gaussian`, `kim_allebach` or `nasanen`, as in `quality`.
    """

    sigma: float = 1.0
    size: int = None  # type: ignore[assignment]
    eye: str = "gaussian"
    family: ClassVar[str] = "iterative"

    def __post_init__(self) -> None:
        if not isinstance(self.eye, str) or self.eye not in EYE_MODELS:
            raise ValueError(f"eye must be one of {', '.join(EYE_MODELS)}, got {self.eye!r}")
        if not isinstance(self.sigma, numbers.Real) or not 0 < self.sigma < math.inf:
            raise ValueError(f"sigma must be a positive number, got {self.sigma!r}")
        size = EYE_MODELS[self.eye].size if self.size is None else self.size
        if size not in range(1, MAX_FILTER_SIZE + 1, 2):
            raise ValueError(f"size must be odd, from 1 to {MAX_FILTER_SIZE}, got {size!r}")
        object.__setattr__(self, "sigma", float(self.sigma))
        object.__setattr__(self, "size", int(size))

    @property
    def autocorrelation(self) -> Int[np.ndarray, "terms taps"]:
        """Rows of 2 * size - 1 integers. c_pp is the sum of each one's outer square."""
        model, rows = EYE_MODELS[self.eye], []
        for share, width in zip(model.shares, model.widths, strict=True):
            eye = np.exp(-0.5 * ((np.arange(self.size) - self.size // 2) / self.sigma / width) ** 2)
            total = round(2**_TAP_BITS * math.sqrt(share))
            taps = np.round(np.convolve(eye, eye) / eye.sum() ** 2 * total).astype(np.int32)
            taps[self.size - 1] += total - taps.sum()
            rows.append(taps)
        return np.stack(rows)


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
    _, rows, cols = jnp.indices(gray.shape, sparse=True)
    noise = (pixel_noise(seeds[:, None, None], rows, cols) % WHITE).astype(jnp.int32)
    return search_from(jax_pixels.to_fixed(gray) > noise, gray, spec.autocorrelation, size)


def search_from(
    start: Bool[Array, "n h w"],
    gray: Shaped[Array, "n h w"],
    taps: Taps,
    size: Int[Array, "2"],
    sweeps: jax.Array | None = None,
) -> Bool[Array, "n h w"]:
    """Improves any dots, and stops after so many sweeps or at a local minimum.

    `taps` is a `DBS.autocorrelation`. Traced, it lets one compilation serve all eyes of a shape.
    """
    height, width = gray.shape[1:]
    tiling = _Tiling.of(gray.shape, taps)
    _, rows, cols = jnp.indices(gray.shape, sparse=True)
    inside = (rows < size[0]) & (cols < size[1])
    flips = jnp.where(start, jnp.int8(-1), jnp.int8(1))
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
        unsettled = (unsettled & ~due) | (disturbed & live)
        if sweeps is not None:
            unsettled &= turn + 1 < first_turn + 4 * sweeps
        return flips, unsettled, turn + 1

    state = (flips, jnp.broadcast_to(live, tiling.grid), jnp.int32(0))
    flips, _, _ = lax.while_loop(lambda state: state[1].any(), take_turn, state)
    return flips[:, tiling.halo : tiling.halo + height, tiling.halo : tiling.halo + width] < 0


class _Tiling(NamedTuple):
    """How a batch is cut. Tiles are numbered in the order of `grid`."""

    grid: tuple[int, int, int]  # Images, rows of tiles, columns of tiles.
    side: int
    halo: int  # How far outside a tile the pixels lie that bear on its moves.
    lanes: int  # Tiles in a group.

    @classmethod
    def of(cls, shape: tuple[int, ...], taps: Taps) -> _Tiling:
        halo = taps.shape[1] // 2 + 1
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


def _filter(values: jax.Array, taps: Taps, axis: int) -> jax.Array:
    """The part of a convolution that needs no padding."""
    length = values.shape[axis] - len(taps) + 1
    shifted = (lax.slice_in_dim(values, k, k + length, axis=axis) for k in range(len(taps)))
    return _total(map(jnp.multiply, shifted, taps.astype(values.dtype), strict=True))


def _total(terms: Iterable[Any]) -> jax.Array:
    return functools.reduce(jnp.add, terms)


def _as_one_kernel(loop: Callable[..., Any], taps: Taps) -> Callable[..., Any]:
    """A loop with its last argument given. A kernel cannot close over a traced array."""
    if isinstance(taps, np.ndarray):
        return xla.as_one_kernel(lambda *arrays: loop(*arrays, taps))
    return lambda *arrays: xla.as_one_kernel(loop)(*arrays, taps)


def _filter_down(values: jax.Array, taps: Taps) -> jax.Array:
    """`_filter` on axis 0, as a loop so that XLA does not redo it for each tap of a second pass."""

    def one_row(top: jax.Array) -> jax.Array:
        return _filter(_rows(values, top, len(taps)), taps, 0)[0]

    return lax.map(one_row, jnp.arange(len(values) - len(taps) + 1))


def _blurred_gray(framed: jax.Array, tiling: _Tiling, taps: Taps) -> jax.Array:
    """c_pp * gray on each tile and its rim, as [tile, row, column]."""

    def blur(fixed: jax.Array, term: Taps) -> jax.Array:
        down = _as_one_kernel(_filter_down, term)(fixed)
        # The second pass would overflow, so it takes the high and low bits apart.
        return (_filter(down >> 15, term, 1) + (_filter(down & 0x7FFF, term, 1) >> 15)) >> 1

    def blur_group(tiles: jax.Array) -> jax.Array:
        fixed = jax_pixels.to_fixed(tiling.read(framed, tiles))
        blurred = _total(blur(fixed, term) for term in taps)
        return (blurred + (blurred >> 16)).transpose(2, 0, 1)  # White is 65535, not 2^16.

    groups = -(-math.prod(tiling.grid) // tiling.lanes)
    tiles = jnp.arange(groups * tiling.lanes, dtype=jnp.int32).reshape(groups, -1)
    return lax.collapse(lax.map(blur_group, tiles), 0, 2)


def _sweep_tiles(
    flips: jax.Array, targets: jax.Array, due: jax.Array, tiling: _Tiling, taps: Taps
) -> tuple[jax.Array, jax.Array]:
    """Sweeps the due tiles once, a group at a time. Returns the flips and which tiles changed."""
    (queue,) = jnp.nonzero(due.ravel(), size=len(targets), fill_value=due.size)
    queue = queue.astype(jnp.int32).reshape(-1, tiling.lanes)
    sweep = _as_one_kernel(_sweep, taps)

    def sweep_group(group: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        flips, changed = state
        tiles = queue[group]
        target = targets.at[tiles].get(mode="clip").transpose(1, 2, 0)
        swept, moved = sweep(tiling.read(flips, tiles), target)
        return tiling.write(flips, tiles, swept), changed.at[tiles].set(moved, mode="drop")

    groups = -(-due.sum() // tiling.lanes)
    flips, changed = lax.fori_loop(0, groups, sweep_group, (flips, jnp.zeros(due.size, bool)))
    return flips, changed.reshape(due.shape)


def _sweep(flips: jax.Array, target: jax.Array, taps: Taps) -> tuple[jax.Array, jax.Array]:
    """Makes the best move at each pixel of a group of tiles, in raster order.

    Args:
        flips: [row, column, tile], with the halo.
        target: c_pp * gray, with the rim.
        taps: One axis of each term of c_pp.

    Returns:
        The new flips with the rim, and whether each tile changed.
    """
    radius, span = taps.shape[1] // 2, len(target)
    terms = list(taps)

    def sweep_row(top: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        # A row's moves read three rows of c_pe. Filtering them afresh is cheaper than keeping
        # all of c_pe up to date.
        flips, changed = state
        white = (_rows(flips, top, 2 * radius + 3) < 0).astype(jnp.uint16)
        seen = (_filter(_filter_down(white, term).astype(jnp.int32), term, 1) for term in terms)
        c_pe = _total(seen) - _rows(target, top, 3)
        strip = _rows(flips, top + radius, 3)[:, radius : radius + span]
        strip, moves = _sweep_row(strip.astype(jnp.int32), c_pe, taps)
        corner = (top + radius, radius, 0)
        return _update(flips, strip.astype(jnp.int8), corner), changed | moves

    start = flips, jnp.zeros(flips.shape[2], jnp.int32)
    flips, changed = lax.fori_loop(0, span - 2, sweep_row, start)
    return flips[radius : radius + span, radius : radius + span], changed != 0


def _sweep_row(flips: jax.Array, c_pe: jax.Array, taps: Taps) -> tuple[jax.Array, jax.Array]:
    """Visits the middle one of three rows. Returns their flips and the union of the moves."""
    radius, lanes = taps.shape[1] // 2, flips.shape[2]
    xp: Any = np if isinstance(taps, np.ndarray) else jnp
    # One axis of the bump that a flip adds to c_pe, for a pixel before, at and after the centre.
    # What lies before the 3x3 pixels is not read again.
    bumps = [xp.stack([xp.pad(t, (k, 2 - k))[radius:, None] for k in range(3)]) for t in taps]
    own_bump: Any = sum(bump[1, :3, None] * bump[1][None] for bump in bumps)

    def choose(flips: jax.Array, c_pe: jax.Array, left: int | jax.Array) -> tuple:
        window = (0, left, 0), (3, 3, lanes)
        move = _best_move(_slice(flips, *window), _slice(c_pe, *window), own_bump[:, :3, 0])
        partner = abs(move)[None] & ~_BITS[1, 1]
        in_row, in_col = ([partner & bits != 0 for bits in _BITS.sum(axis)] for axis in (1, 0))
        down = [
            _total(map(jnp.multiply, b[:, :3], in_row, strict=True)) * jnp.sign(move)[None]
            for b in bumps
        ]
        return move, down, [_total(map(jnp.multiply, bump, in_col, strict=True)) for bump in bumps]

    def visit(left: jax.Array, state: tuple) -> tuple:
        # A move is chosen in one step and made in the next. Otherwise XLA fuses the two, and
        # repeats the choice for each value that the move changes.
        flips, c_pe, (move, partner_down, partner_across), moves = state
        corner = (0, jnp.maximum(left, 0), 0)
        bump = own_bump * jnp.sign(move)[None, None]
        for down, across in zip(partner_down, partner_across, strict=True):
            bump -= down[:, None] * across[None]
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


def _best_move(flips: jax.Array, c_pe: jax.Array, c_pp: Taps) -> jax.Array:
    """The toggle or swap that lowers E most at the centre of 3x3 pixels, or 0 if none does.

    A move is the `_BITS` of the pixels that it flips, negated if the centre turns black.
    """
    own = flips[1, 1]
    toggle = c_pp[1, 1] // 2 + own * c_pe[1, 1]  # Half the change in E, as is `swap`.
    best, pixels = jnp.minimum(toggle, 0), jnp.where(toggle < 0, _BITS[1, 1], 0)
    for y, x in _NEIGHBOURS:
        swap = c_pp[1, 1] - c_pp[y, x] + own * (c_pe[1, 1] - c_pe[y, x])
        better = (own * flips[y, x] < 0) & (swap < best)
        best = jnp.where(better, swap, best)
        pixels = jnp.where(better, _BITS[1, 1] | _BITS[y, x], pixels)
    return own * pixels
