"""A palette as arrays, so that one compilation serves every palette of about its size.

Colours are *ranked* from the darkest up, and travel as *words*: rank << 24 | blue << 16 |
green << 8 | red. Values are [3, lanes], on the 16-bit mixing scale.

The nearest of a few colours is found by comparing with each. For more, a table holds the answers:
one for each cell of the RGB cube, and one for each 8-bit colour in the cells that hold a colour of
the palette. So a picture that is in the palette already stays as it is.
"""

import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.colour.palette import MAX_COLOURS, Palette
from halftone_jax.methods.tones import in_dtype, light_of, to_light

MOST_COMPARED = 16
_COMPARED_BITS = 12  # Leaves room in a sum of products for values of five whites.
_LUMA = 299, 587, 114
_CELL_BITS = 2
_CELLS = 256 >> _CELL_BITS  # Along each axis.
_PER_CELL = 1 << 3 * _CELL_BITS


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Inks:
    """What `Tones` is to grays.

    Attributes:
        candidates: [colour, 5]: its word, twice its channels as compared, and their squared
            length. The last colour is repeated, up to one of three counts.
        table: For each cell, its block; and for each place in a block, the nearest word.
        codes: For each rank, a word of its code and its index in the palette.
        spacing: The least and the greatest distance from a colour to its nearest neighbour, by
            the channel that differs most.
        linear: Whether dots mix in linear light.
    """

    candidates: jax.Array
    table: tuple[jax.Array, jax.Array] | None
    codes: jax.Array
    spacing: jax.Array
    linear: bool = dataclasses.field(metadata={"static": True})

    channels: ClassVar[tuple[int, ...]] = (3,)
    is_black_and_white: ClassVar[bool] = False

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def of(palette: Palette, linear: bool) -> "Inks":
        count = next(count for count in (8, MOST_COMPARED, MAX_COLOURS) if count >= len(palette))
        # In linear light, cells would be too coarse for the dark colours.
        tabled = count > MOST_COMPARED and not linear
        order = np.argsort(palette.colours @ _LUMA, kind="stable")
        order = np.pad(order, (0, count - len(order)), "edge")
        light = light_of(palette.colours[order] / 255, linear)
        compared = light >> 16 - _COMPARED_BITS
        words = _words(palette.colours[order])
        candidates = np.column_stack([words, 2 * compared, (compared**2).sum(1)]).astype(np.int32)
        distances = functools.reduce(np.maximum, (abs(c[:, None] - c) for c in light.T))
        gaps = distances.min(1, where=distances > 0, initial=WHITE)
        with jax.core.eval_context():  # Constants, even if first asked for under jit.
            inks = Inks(
                candidates[: MOST_COMPARED if tabled else count],
                _tabulate(palette.colours[order], words) if tabled else None,
                _words(palette.codes)[order],
                np.int32([gaps.min(), gaps.max()]),
                linear,
            )
            return jax.device_put(inks)

    def to_mixing_scale(self, image: jax.Array) -> jax.Array:
        return to_light(image) if self.linear else image

    def nearest(self, value: jax.Array) -> jax.Array:
        """The words [lanes] of the nearest colours."""
        channels = jnp.unstack(value, axis=-2)
        return self._compare(channels) if self.table is None else _look_up(channels, *self.table)

    def error(self, value: jax.Array, words: jax.Array) -> jax.Array:
        """An error wider than the palette's gaps is out of gamut, and loses a quarter.

        All channels lose alike, so the mixture still heads for the nearest one that there is.
        """
        error = value - self._light(words)
        red, green, blue = abs(error)
        is_far = jnp.maximum(jnp.maximum(red, green), blue) > self.spacing[1]
        return jnp.clip(error - jnp.where(is_far[None], error >> 2, 0), -WHITE, WHITE)

    def indices(self, ranks: jax.Array) -> jax.Array:
        """The places in the palette of these ranks."""
        return (_at(self.codes, ranks.astype(jnp.int32)) >> 24).astype(jnp.uint8)

    def _light(self, words: jax.Array) -> jax.Array:
        levels = words[None] >> 8 * jnp.arange(3, dtype=jnp.int32)[:, None] & 255
        if not self.linear:
            return levels * (WHITE // 255)
        return _at(jnp.asarray(light_of(np.arange(256) / 255, True)), levels)

    def paint(self, ranks: jax.Array, dtype: DTypeLike) -> jax.Array:
        """The image [..., 3] whose pixels are the codes of these ranks."""
        words = lax.optimization_barrier(_at(self.codes, ranks.astype(jnp.int32)))
        levels = jnp.stack([(words >> shift).astype(jnp.uint8) for shift in (0, 8, 16)], axis=-1)
        if levels.dtype == dtype:
            return levels
        return _at(jnp.asarray(in_dtype(np.arange(256) / 255, dtype)), levels.astype(jnp.int32))

    def _compare(self, channels: tuple[jax.Array, ...]) -> jax.Array:
        red, green, blue = (channel >> 16 - _COMPARED_BITS for channel in channels)

        def compare(best: tuple[jax.Array, ...], group: jax.Array) -> tuple[Any, None]:
            least, nearest = best
            for row in range(len(group)):
                word, r, g, b, square = (group[row, k] for k in range(5))
                distance = square - r * red - g * green - b * blue  # Less the value's own square.
                nearest = jnp.where(distance < least, word, nearest)
                least = jnp.minimum(distance, least)
            return (least, nearest), None

        start = jnp.full_like(red, 2**31 - 1), jnp.zeros_like(red)
        if len(self.candidates) <= MOST_COMPARED:
            return compare(start, self.candidates)[0][1]
        return lax.scan(compare, start, self.candidates.reshape(-1, MOST_COMPARED, 5))[0][1]


def rank_of(words: jax.Array) -> jax.Array:
    return words >> 24 & 255


def _words(colours: np.ndarray) -> np.ndarray:
    return np.column_stack([colours, np.arange(len(colours))]).astype(np.uint8).view("<i4")[:, 0]


def _at(table: jax.Array, indices: jax.Array) -> jax.Array:
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _look_up(channels: tuple[jax.Array, ...], cells: jax.Array, blocks: jax.Array) -> jax.Array:
    cell, place = _cell_and_place([jnp.clip(channel >> 8, 0, 255) for channel in channels])
    return _at(blocks, _at(cells, cell).astype(jnp.int32) * _PER_CELL + place)


def _cell_and_place(levels: Any) -> tuple[Any, Any]:
    cell = place = 0
    for level in levels:
        cell = cell * _CELLS + (level >> _CELL_BITS)
        place = place << _CELL_BITS | level & (1 << _CELL_BITS) - 1
    return cell, place


@jax.jit
def _tabulate(colours: jax.Array, words: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Block i is colour i throughout, and block `MAX_COLOURS` + i the cell that holds colour i."""
    levels, side = colours.astype(jnp.int32).T, 1 << _CELL_BITS

    def nearest_on_grid(doubled: jax.Array) -> jax.Array:
        """The flat indices for a grid whose doubled levels are [3, n]."""

        def compare(index: jax.Array, best: jax.Array) -> jax.Array:
            r, g, b = (doubled - 2 * levels[:, index, None]) ** 2 << 8
            plane = (g[:, None] + b[None] + index.astype(jnp.int32)).reshape(1, -1)
            return jnp.minimum(best, r[:, None] + plane)

        start = jnp.full((doubled.shape[1], doubled.shape[1] ** 2), 2**31 - 1, jnp.int32)
        return lax.fori_loop(0, MAX_COLOURS, compare, start, unroll=8).ravel() & 255

    centres = 2 * side * jnp.arange(_CELLS, dtype=jnp.int32) + side - 1
    cells = nearest_on_grid(jnp.stack([centres] * 3))
    own = MAX_COLOURS + jnp.arange(MAX_COLOURS, dtype=jnp.int32)
    cells = cells.at[_cell_and_place(levels)[0]].max(own)
    places = (levels.T & -side)[:, :, None] + jnp.arange(side, dtype=jnp.int32)[None, None]
    whole = jnp.broadcast_to(words[:, None], (MAX_COLOURS, _PER_CELL))
    fine = words[jax.vmap(nearest_on_grid)(2 * places)]
    return cells.astype(jnp.uint16), jnp.concatenate([whole, fine]).ravel()
