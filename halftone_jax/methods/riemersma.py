"""Riemersma's error diffusion along a Hilbert curve (1998), as ImageMagick 6 does it.

The curve covers a square whose side is a power of two, and skips what lies outside the image.
Each pixel receives a weighted mean of the last 16 errors and is clamped before it is quantised.

The curve passes through aligned blocks one after another. Only the blocks that meet the image are
listed and visited, so a long, thin image costs what its area does. A batch's images go in step.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped, UInt32

from halftone_jax.core import jax_pixels, xla
from halftone_jax.core.pixels import WHITE

_BLOCK_LEVELS = 4
_BLOCK = 1 << _BLOCK_LEVELS
_MEMORY = 16
_LOW_BITS = 12


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Riemersma:
    """Error diffusion along a Hilbert curve: ImageMagick's default dither."""

    family: ClassVar[str] = "error_diffusion"


def riemersma(
    gray: Shaped[Array, "n h w"], spec: Riemersma, size: Int[Array, "2"], seeds: UInt32[Array, " n"]
) -> Bool[Array, "n h w"]:
    """Halftones along a Hilbert curve. True is white.

    Args:
        gray: Images of any image dtype, perhaps padded at the bottom and right.
        spec: Unused: the method has no settings.
        size: The height and width before padding.
        seeds: Unused: the method has no noise.
    """
    del spec, seeds
    count, height, width = gray.shape
    padded = jnp.pad(gray, [(0, 0), (0, -height % _BLOCK), (0, -width % _BLOCK)])
    corners, turns = _block_order(padded.shape[1] // _BLOCK, padded.shape[2] // _BLOCK, size)
    paths = jnp.asarray(_block_paths(), jnp.int32)
    steps = jnp.asarray(np.argsort(_block_paths()), jnp.int32)

    def visit_block(index: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        white, errors = state
        (top, left), turn = corners[index], turns[index]
        corner, path = (jnp.int32(0), top, left), paths[turn]
        inside = (top + path // _BLOCK < size[0]) & (left + path % _BLOCK < size[1])
        block = lax.dynamic_slice(padded, corner, (count, _BLOCK, _BLOCK))
        pixels = jax_pixels.to_fixed(block.reshape(count, -1).T[path])
        errors, dots = xla.as_one_kernel(_diffuse)(errors, pixels, inside)
        dots = dots[steps[turn]].T.reshape(block.shape)
        return lax.dynamic_update_slice(white, dots, corner), errors

    start = jnp.zeros(padded.shape, bool), jnp.zeros((_MEMORY, count), jnp.int32)
    white, _ = lax.fori_loop(0, jnp.prod(-(-size // _BLOCK)), visit_block, start)
    return white[:, :height, :width]


def hilbert[Ints: (np.ndarray, jax.Array)](
    rows: Ints, cols: Ints, levels: int, turn: Ints
) -> tuple[list[Ints], Ints]:
    """Follows points down the levels of a curve.

    Turn 0 runs from the top left by the right to the bottom left. Bit 0 of a turn transposes
    that, and bit 1 turns it by half.

    Returns:
        Which quarter of the curve each point is in at each level, finest first, and the turn of
        the curve at the point.
    """
    quarters = []
    for level in reversed(range(levels)):
        down, right = (rows >> level ^ turn >> 1) & 1, (cols >> level ^ turn >> 1) & 1
        off_diagonal = down ^ right
        down = down ^ (off_diagonal & turn)
        quarters.append(2 * down + off_diagonal)
        turn = turn ^ (1 ^ down ^ off_diagonal) * (1 + 2 * down)
    return quarters[::-1], turn


def _block_paths() -> np.ndarray:
    """A block's flat pixels in the order of the curve, for each of the four turns."""
    rows, cols = np.indices((_BLOCK, _BLOCK)).reshape(2, -1)
    return np.lexsort(hilbert(rows, cols, _BLOCK_LEVELS, np.arange(4)[:, None])[0])


def _block_order(down: int, across: int, size: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The blocks' top left corners and turns in the order of the curve, with the padding last."""
    size = lax.optimization_barrier(size)  # Or XLA sorts while it compiles, which is far slower.
    levels = (max(down, across) - 1).bit_length()
    # ImageMagick's curve has turn 1 and a level for each bit of the longer side. The first quarter
    # of a curve is its transpose, so a curve of any other depth matches it if the parity does.
    their_levels = 32 - lax.clz(size.max())
    first_turn = (1 + levels + _BLOCK_LEVELS + their_levels) % 2
    rows, cols = jnp.indices((down, across), jnp.int32).reshape(2, -1)
    quarters, turns = hilbert(rows, cols, levels, jnp.full_like(rows, first_turn))
    corners = jnp.stack([rows, cols], axis=1) * _BLOCK
    order = jnp.lexsort([*quarters, (corners >= size[None]).any(axis=1)])
    return corners[order], turns[order]


def _weights() -> np.ndarray:
    """The weights by age, as three integer digits: 15 bits, then `_LOW_BITS` twice.

    ImageMagick sums in double precision. With fewer bits one rounding in a large image would
    differ, and so would the dots after it.
    """
    weights = 2.0 ** (-16 * np.arange(_MEMORY) / (_MEMORY - 1))
    rest, digits = weights / weights.sum(), []
    for bits in (15, _LOW_BITS, _LOW_BITS):
        digits.append(np.round(rest * 2**bits))
        rest = rest * 2**bits - digits[-1]
    return np.array(digits, np.int32)


def _diffuse(
    errors: jax.Array, pixels: jax.Array, inside: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Quantises pixels [step, image] in turn, given the errors [age, image] before them."""
    weights = _weights()[:, :, None]

    def quantise(errors: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        pixel, inside = step
        high, middle, low = (weights * errors[None]).sum(axis=1, dtype=jnp.int32)
        received = high + (middle + (low >> _LOW_BITS) >> _LOW_BITS)
        value = jnp.clip(pixel + (received + 2**14 >> 15), 0, WHITE)
        white = value > WHITE // 2
        error = jnp.where(white, value - WHITE, value)
        return jnp.where(inside, jnp.concatenate([error[None], errors[:-1]]), errors), white

    return lax.scan(quantise, errors, (pixels, inside))
