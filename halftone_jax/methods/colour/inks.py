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

from halftone_jax.core import backend
from halftone_jax.core.pixels import WHITE
from halftone_jax.core.xla import apart, as_one_kernel, entries_at, split_words
from halftone_jax.methods.colour.palette import LUMA, MAX_COLOURS, Palette
from halftone_jax.methods.tones import in_dtype, light_of, to_light

MOST_COMPARED = 16
_GROUP = 4  # Colours compared in one pass. The numbers of more would not stay in registers.
_LEVELS = np.arange(256) / 255
_CELL_BITS = 2
_CELLS = 256 >> _CELL_BITS  # Along each axis.
_PER_CELL = 1 << 3 * _CELL_BITS


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Inks:
    """What `Tones` is to grays. The lightest colour is repeated, up to one of three counts.

    Attributes:
        words: By rank. With an entry for every byte, a look-up needs no test of its index.
        codes: For each rank, a word of its code and its index in the palette.
        planes: [colour, 4]: a value's dot product with the first three, plus the last, is
            count * (its squared distance less its own square) + rank.
        table: Instead of `planes`: the block of each cell, and the words of all blocks.
        spacing: The least and the greatest distance from a colour to its nearest neighbour, by
            the channel that differs most.
        linear: Whether dots mix in linear light.
    """

    words: jax.Array
    codes: jax.Array
    planes: Any
    table: Any
    spacing: jax.Array
    linear: bool = dataclasses.field(metadata={"static": True})

    channels: ClassVar[tuple[int, ...]] = (3,)
    is_black_and_white: ClassVar[bool] = False

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def of(palette: Palette, linear: bool) -> Inks:
        count = next(count for count in (8, MOST_COMPARED, MAX_COLOURS) if count >= len(palette))
        order = np.argsort(palette.colours @ LUMA, kind="stable")
        order = np.pad(order, (0, count - len(order)), "edge")
        colours, codes = palette.colours[order], _words(palette.codes)[order]
        light = light_of(colours / 255, linear)
        distances = functools.reduce(np.maximum, (abs(c[:, None] - c) for c in light.T))
        gaps = distances.min(1, where=distances > 0, initial=WHITE)
        spacing = np.array([gaps.min(), gaps.max()], np.int32)
        planes = table = None
        # Constants, even if first asked for under jit. The table takes thousands of small steps.
        with jax.core.eval_context(), backend.placed(1):
            # In linear light, cells would be too coarse for the dark colours.
            if count > MOST_COMPARED and not linear:
                table = _tabulate(colours, _words(colours))
            else:
                compared = _as_compared(light, linear)
                squares = count * (compared**2).sum(1) + np.arange(count)
                planes = np.column_stack([-2 * count * compared, squares]).astype(compared.dtype)
            words, codes = (np.resize(part, MAX_COLOURS) for part in (_words(colours), codes))
            fields: Any = words, codes, planes, table, spacing, linear
            return jax.device_put(Inks(*fields))

    @property
    def count(self) -> int:
        return MAX_COLOURS if self.planes is None else len(self.planes)

    def to_mixing_scale(self, image: jax.Array) -> jax.Array:
        return to_light(image) if self.linear else image

    def nearest(self, value: jax.Array) -> jax.Array:
        """The words [lanes] of the nearest colours, for values within a white of the cube."""
        if self.table is None:
            return entries_at(self.words, self._compare(_as_compared(value, self.linear)))
        cells, blocks = self.table
        cell, place = _cell_and_place(jnp.clip(channel >> 8, 0, 255) for channel in value)
        return entries_at(blocks, entries_at(cells, cell) * _PER_CELL + place.astype(jnp.uint16))

    def error(self, value: jax.Array, words: jax.Array) -> jax.Array:
        """An error wider than the palette's gaps is out of gamut, and loses a quarter.

        All channels lose alike, so the mixture still heads for the nearest one that there is.
        """

        def loss(error: jax.Array, widest_gap: jax.Array) -> jax.Array:
            red, green, blue = abs(error)
            return widest_gap - jnp.maximum(jnp.maximum(red, green), blue) >> 31

        levels = words[None] >> 8 * jnp.arange(3, dtype=jnp.int32)[:, None] & 255
        light = entries_at(light_of(_LEVELS, True), levels) if self.linear else levels * 257
        error = value - light
        all_ones_if_far = apart(loss)(error, self.spacing[1])
        return jnp.clip(error - (error >> 2 & all_ones_if_far[None]), -WHITE, WHITE)

    def indices(self, ranks: jax.Array) -> jax.Array:
        """The places in the palette of these ranks."""
        return entries_at((self.codes >> 24).astype(jnp.uint8), ranks)

    def paint(self, ranks: jax.Array, dtype: DTypeLike) -> jax.Array:
        """The image [..., 3] whose pixels are the codes of these ranks."""

        def by_rows(codes: jax.Array, rows: jax.Array) -> jax.Array:  # The words stay in the cache.
            def of_row(row: jax.Array) -> jax.Array:
                return split_words(entries_at(codes, row), 3)

            return backend.map_items(of_row, rows, item_bytes=8 * rows.shape[1], alone=True)

        rows = ranks.reshape(-1, ranks.shape[-1])
        levels = as_one_kernel(by_rows)(self.codes, rows).reshape(*ranks.shape, 3)
        return levels if levels.dtype == dtype else entries_at(in_dtype(_LEVELS, dtype), levels)

    def _compare(self, value: jax.Array) -> jax.Array:
        def compare(group: jax.Array, least: jax.Array) -> jax.Array:
            planes = lax.dynamic_slice_in_dim(self.planes, _GROUP * group, _GROUP)
            for row in range(_GROUP):
                score = planes[row, 3]
                for channel in range(3):
                    score += planes[row, channel] * value[channel]
                least = jnp.where(score < least, score, least)  # `minimum` would look for NaN.
            return least

        start = jnp.full_like(value[0], 2**31 - 256)
        least = lax.fori_loop(0, self.count // _GROUP, compare, start)
        if least.dtype == jnp.float32:  # The remainder as the low bits. A cast would be slower.
            least = (least - self.count * jnp.floor(least / self.count) + 2**23).view(jnp.int32)
        return (least & self.count - 1).astype(jnp.uint8)


def rank_of(words: jax.Array) -> jax.Array:
    return words >> 24 & 255


def _as_compared(value: Any, linear: bool) -> Any:
    """Centred, and cut to so few bits that scores are exact, and so the same on every device.

    8 bits fit float32, which is faster. Linear light needs more for its dark colours.
    """
    centred = value - (1 << 15)
    return centred >> 6 if linear else (centred >> 8).astype(np.float32)


def _words(colours: np.ndarray) -> np.ndarray:
    return np.column_stack([colours, np.arange(len(colours))]).astype(np.uint8).view("<i4")[:, 0]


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
    ranks = jnp.arange(MAX_COLOURS, dtype=jnp.int32)

    def nearest_on_grid(doubled: jax.Array) -> jax.Array:
        """The ranks [red, green, blue, grid] on grids whose doubled levels are [3, n, grid]."""
        red, green, blue = (doubled[:, None] - 2 * levels[:, :, None, None]) ** 2 << 8
        return as_one_kernel(_least_sums)(red + ranks[:, None, None], green, blue) & 255

    centres = 2 * side * jnp.arange(_CELLS, dtype=jnp.int32) + side - 1
    cells = nearest_on_grid(jnp.broadcast_to(centres[:, None], (3, _CELLS, 1))).ravel()
    cells = cells.at[_cell_and_place(levels)[0]].max(MAX_COLOURS + ranks)
    places = (levels & -side)[:, None] + jnp.arange(side, dtype=jnp.int32)[None, :, None]
    whole = jnp.broadcast_to(words[:, None], (MAX_COLOURS, _PER_CELL))
    fine = entries_at(words, nearest_on_grid(2 * places)).reshape(_PER_CELL, -1).T
    return cells.astype(jnp.uint16), jnp.concatenate([whole, fine]).ravel()


def _least_sums(red: jax.Array, green: jax.Array, blue: jax.Array) -> jax.Array:
    """The least red[c, i] + green[c, j] + blue[c, k] over c, an i at a time to stay in cache."""

    def of_red(red: jax.Array) -> jax.Array:
        def compare(least: jax.Array, group: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
            for r, g, b in zip(*group, strict=True):
                least = jnp.minimum(least, (r[None] + g)[:, None] + b[None])
            return least, None

        groups = [part.reshape(-1, _GROUP, *part.shape[1:]) for part in (red, green, blue)]
        start = jnp.full((green.shape[1], *blue.shape[1:]), 2**31 - 1, jnp.int32)
        return lax.scan(compare, start, tuple(groups))[0]

    return lax.map(of_red, red.swapaxes(0, 1))
