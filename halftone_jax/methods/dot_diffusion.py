"""Dot diffusion (Knuth, 1987).

A class matrix is tiled over the image. Class by class, pixels are quantised and share their error
among those of their eight neighbours that are of a higher class and inside the image.

All pixels of one class form a flat *plane*, one entry per tile. A pixel's neighbour in a given
direction is then the same entry of another plane, shifted by a tile at most, so a whole class
pulls its errors as eight slices. Sums are integers and each float operation is a lone product,
which every device rounds alike.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax import arrays

Grid = Sequence[Sequence[float]] | np.ndarray | jax.Array

KNUTH_WEIGHTS = ((1, 2, 1), (2, 0, 2), (1, 2, 1))
_FRACTION_BITS = 6  # Below the 16 of a gray level. That leaves room for errors of 500 whites.
_WHITE = arrays.WHITE << _FRACTION_BITS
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
    except (TypeError, ValueError):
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
    # One spare row and column of tiles keep errors from wrapping around in a flat plane.
    rows, cols = -(-height // tile_height) + 1, -(-width // tile_width) + 1
    padded = jnp.pad(
        gray, [(0, 0), (0, rows * tile_height - height), (0, cols * tile_width - width)]
    )
    tiles = padded.reshape(count * rows, tile_height, cols, tile_width)
    planes = tiles.transpose(1, 3, 0, 2).reshape(tile_height * tile_width, -1)
    length, margin = planes.shape[1], cols + 1
    tops = jnp.arange(length) // cols % rows * tile_height
    lefts = jnp.arange(length) % cols * tile_width

    def quantise_class(shares: jax.Array, step: _Class) -> tuple[jax.Array, None]:
        value = arrays.to_fixed(planes[step.plane]) << _FRACTION_BITS
        for k in range(len(_STEPS)):
            start = (step.sources[k], margin + step.shifts[k, 0] * cols + step.shifts[k, 1])
            share = lax.dynamic_slice(shares, start, (1, length), allow_negative_indices=False)[0]
            value += (lax.bitcast_convert_type(share, jnp.float32) * step.weights[k]).astype(
                jnp.int32
            )
        white = value > _WHITE // 2
        error = value - jnp.where(white, _WHITE, 0)
        row, col = tops + step.plane // tile_width, lefts + step.plane % tile_width
        scale = list(step.scales)
        for edge in (col == size[1] - 1, col == 0, row == size[0] - 1, row == 0):
            scale = [jnp.where(edge, b, a) for a, b in zip(scale[::2], scale[1::2], strict=True)]
        share = jnp.where(
            (row < size[0]) & (col < size[1]), error.astype(jnp.float32) * scale[0], 0
        )
        share = lax.bitcast_convert_type(share, jnp.int32) & ~1 | white
        return lax.dynamic_update_slice(
            shares, share[None], (step.plane, margin), allow_negative_indices=False
        ), None

    shares = jnp.zeros((len(planes), length + 2 * margin), jnp.int32)
    shares, _ = lax.scan(quantise_class, shares, _schedule(spec))
    white = (shares[:, margin:-margin] & 1).astype(bool).reshape(tile_height, tile_width, -1, cols)
    return white.transpose(2, 0, 3, 1).reshape(padded.shape)[:, :height, :width]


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
    sources = neighbours @ (classes.shape[1], 1)
    seniority = classes.flat[sources] - np.arange(classes.size)[:, None]
    given = (seniority > 0) * weights[tuple((1 + _STEPS).T)]
    taken = (seniority < 0) * weights[tuple((1 - _STEPS).T)]
    edges = np.array(list(itertools.product((0, 1), repeat=4)))  # Top, bottom, left, right.
    crossed = _STEPS[:, [0, 0, 1, 1]] == (-1, 1, -1, 1)
    totals = given @ (crossed @ edges.T == 0)
    scales = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    indices = (part.astype(np.int32) for part in (planes, sources, shifts))
    return _Class(*indices, taken.astype(np.float32), scales.astype(np.float32))
