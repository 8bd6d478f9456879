"""Dot diffusion (Knuth, 1987).

A class matrix is tiled over the image. Class by class, pixels are quantised and share their error
among those of their eight neighbours that are of a higher class and inside the image.

All pixels of one class form a flat *plane*, one entry per tile. A pixel's neighbour in a given
direction is then the same entry of another plane, shifted by a tile at most, so a whole class
pulls its errors as eight slices. Sums are integers and each float operation is a lone product,
which every device rounds alike.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax.core import backend, jax_pixels, xla
from halftone_jax.core.pixels import WHITE

type Grid = Sequence[Sequence[float]] | np.ndarray | jax.Array

KNUTH_WEIGHTS = ((1, 2, 1), (2, 0, 2), (1, 2, 1))
_FRACTION_BITS = 6  # Below the 16 of a gray level. That leaves room for errors of 500 whites.
_WHITE = WHITE << _FRACTION_BITS
_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, init=False)
class DotDiffusion:
    """A dot-diffusion method.

    Attributes:
        classes: The order in which a tile's pixels are quantised: a grid holding 0..n-1 once each.
        weights: 3x3, with a zero centre: the relative share of the neighbour at each place.
    """

    classes: tuple[tuple[int, ...], ...]
    weights: tuple[tuple[float, ...], ...]
    family: ClassVar[str] = "dot_diffusion"

    def __init__(self, classes: Grid, weights: Grid = KNUTH_WEIGHTS) -> None:
        order, shares = _as_grid(classes, "classes"), _as_grid(weights, "weights")
        if missing := np.setdiff1d(np.arange(order.size), order).tolist():
            raise ValueError(
                f"classes must hold each of 0..{order.size - 1} once, but {missing[0]} is missing"
            )
        if shares.shape != (3, 3) or shares[1, 1] or shares.min() < 0 or not shares.any():
            raise ValueError(
                "weights must be 3x3 with a zero centre, none negative and some positive, "
                f"got {shares.tolist()}"
            )
        object.__setattr__(self, "classes", tuple(map(tuple, order.astype(int).tolist())))
        object.__setattr__(self, "weights", tuple(map(tuple, shares.tolist())))


def _as_grid(values: Grid, name: str) -> np.ndarray:
    problem = f"{name} must be rows of finite numbers, all of one length"
    try:
        grid = np.asarray(values, float)
    except TypeError, ValueError:
        raise ValueError(problem) from None
    if grid.ndim != 2 or not grid.size or not np.isfinite(grid).all():
        raise ValueError(problem)
    return grid


def dot_diffuse(
    gray: Shaped[Array, "n h w"],
    spec: DotDiffusion,
    size: Int[Array, "2"],
    seeds: UInt32[Array, " n"],
) -> Bool[Array, "n h w"]:
    """Halftones by dot diffusion. True is white.

    Args:
        gray: Images of any image dtype, perhaps padded at the bottom and right.
        spec: The class matrix and weights.
        size: The height and width before padding.
        seeds: Unused: the method has no noise.
    """
    del seeds
    count, height, width = gray.shape
    tile_height, tile_width = np.shape(spec.classes)
    schedule = _schedule(spec)
    # A spare row and column of tiles keep errors from wrapping around in a flat plane.
    rows, cols = -(-height // tile_height) + 1, -(-width // tile_width) + 1
    pads = [(0, 0), (0, rows * tile_height - height), (0, cols * tile_width - width)]
    stack = jnp.pad(gray, pads).reshape(count * rows, tile_height, cols, tile_width)

    # The stacked images are done in strips of `length` tiles, with the tiles they depend on.
    above, below = _reach(schedule)
    strips = -(
        -len(stack) // max(backend.policy().per_step(8 * stack[0].size), 8 * (above + below))
    )
    length = -(-len(stack) // strips)
    span = min(above + length + below, len(stack))
    diffuse = xla.as_one_kernel(functools.partial(_diffuse, schedule=schedule))

    def add_strip(index: jax.Array, white: jax.Array) -> jax.Array:
        top = jnp.minimum(index * length, len(stack) - length)
        start = jnp.clip(top - above, 0, len(stack) - span)
        planes = lax.dynamic_slice_in_dim(stack, start, span).transpose(1, 3, 0, 2)
        tops = jnp.repeat((start + jnp.arange(span)) % rows * tile_height, cols)
        lefts = jnp.tile(jnp.arange(cols) * tile_width, span)
        dots = diffuse(planes, tops, lefts, size)
        dots = lax.dynamic_slice_in_dim(dots, top - start, length, axis=2)
        return lax.dynamic_update_slice_in_dim(white, dots.transpose(2, 0, 3, 1), top, 0)

    white = lax.fori_loop(0, strips, add_strip, jnp.zeros(stack.shape, bool))
    return white.reshape(count, rows * tile_height, -1)[:, :height, :width]


class _Class(NamedTuple):
    """What one class needs to know. `_schedule` stacks these in the order of the classes."""

    plane: np.ndarray  # Its flat place in the tile.
    sources: np.ndarray  # [8]: the plane of each neighbour.
    shifts: np.ndarray  # [8, 2]: how many tiles down and across that neighbour lies.
    weights: np.ndarray  # [8]: the weight that neighbour gives it; zero from a higher class.
    scales: np.ndarray  # [16]: 1 / its receivers' weights, by the image's edges that it touches.


def _schedule(spec: DotDiffusion) -> _Class:
    classes, weights = np.array(spec.classes), np.array(spec.weights) / np.max(spec.weights)
    planes = np.argsort(classes, axis=None)
    places = np.stack(np.unravel_index(planes, classes.shape), axis=1)
    shifts, neighbours = np.divmod(places[:, None] + _STEPS, classes.shape)
    sources = neighbours[..., 0] * classes.shape[1] + neighbours[..., 1]
    seniority = classes.flat[sources] - np.arange(classes.size)[:, None]
    given = (seniority > 0) * weights[tuple((1 + _STEPS).T)]
    taken = (seniority < 0) * weights[tuple((1 - _STEPS).T)]
    edges = np.array(list(itertools.product((0, 1), repeat=4)))  # Top, bottom, left, right.
    crossed = _STEPS[:, [0, 0, 1, 1]] == (-1, 1, -1, 1)
    totals = given @ (crossed @ edges.T == 0)
    scales = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-20)
    return _Class(
        planes.astype(np.int32),
        sources.astype(np.int32),
        shifts.astype(np.int32),
        taken.astype(np.float32),
        scales.astype(np.float32),
    )


def _reach(schedule: _Class) -> tuple[int, int]:
    """How many tiles above and below a pixel its errors can come from, through any chain."""
    furthest = np.zeros((len(schedule.plane), 2), int)
    for plane, sources, shifts, weights, _ in zip(*schedule, strict=True):
        chains = furthest[sources] + shifts[:, :1] * (-1, 1)
        furthest[plane] = chains[weights > 0].max(axis=0, initial=0)
    above, below = furthest.max(axis=0).tolist()
    return above, below


def _diffuse(
    planes: jax.Array, tops: jax.Array, lefts: jax.Array, size: jax.Array, schedule: _Class
) -> jax.Array:
    """Quantises one strip, class by class.

    A finished pixel is one word: the bits of its float32 *share*, the error for a receiver of
    weight 1, with its dot in the lowest bit.

    Args:
        planes: Gray levels, as [row in the tile, column in the tile, tile down, tile across].
        tops: The first row of each tile in its own image, flat.
        lefts: Likewise the first column.
        size: The images' height and width.
        schedule: See `_Class`.

    Returns:
        True for white, in the layout of `planes`.
    """
    _, tile_width, rows, cols = planes.shape
    length, margin = rows * cols, cols + 1
    gray = planes.reshape(-1, length)

    def received(words: jax.Array, step: _Class, k: int) -> jax.Array:
        start = step.sources[k], margin + step.shifts[k, 0] * cols + step.shifts[k, 1]
        shares = lax.dynamic_slice(words, start, (1, length), allow_negative_indices=False)[0]
        return (shares.view(jnp.float32) * step.weights[k]).astype(jnp.int32)

    def scale(step: _Class) -> jax.Array:
        row, col = tops + step.plane // tile_width, lefts + step.plane % tile_width
        scales = list(step.scales)
        for on_edge in (col == size[1] - 1, col == 0, row == size[0] - 1, row == 0):
            pairs = zip(scales[::2], scales[1::2], strict=True)
            scales = [jnp.where(on_edge, cut, whole) for whole, cut in pairs]
        return jnp.where((row < size[0]) & (col < size[1]), scales[0], 0)

    def store(words: jax.Array, plane: jax.Array, new: jax.Array) -> jax.Array:
        return lax.dynamic_update_slice(words, new[None], (plane, jnp.int32(margin)))

    def quantise_class(state: tuple, step: _Class) -> tuple[tuple, None]:
        # A plane is stored one step late. Otherwise XLA copies the eight slices before it writes.
        words = store(*state)
        value = jax_pixels.to_fixed(gray[step.plane]) << _FRACTION_BITS
        value += sum(received(words, step, k) for k in range(len(_STEPS)))
        white = value > _WHITE // 2
        shares = (value - jnp.where(white, _WHITE, 0)).astype(jnp.float32) * scale(step)
        return (words, step.plane, shares.view(jnp.int32) & ~1 | white.astype(jnp.int32)), None

    words = jnp.zeros((len(gray), margin + length + margin), jnp.int32)
    state, _ = lax.scan(quantise_class, (words, jnp.int32(0), words[0, :length]), schedule)
    return (store(*state)[:, margin:-margin] & 1).astype(bool).reshape(planes.shape)
