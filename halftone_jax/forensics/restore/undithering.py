"""`undither`: from a dithered palette picture back to continuous colour.

One network serves every palette and method. It works in units of the palette's own steps, so that
6 and 256 colours look alike to it, and it is told the method, which decides how edges were moved.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt8

from halftone_jax.features.orientations import to_upright
from halftone_jax.features.palette_patterns import colour_steps, colours_of
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.palette_verdicts import identify_palette
from halftone_jax.forensics.restore.tiling import Tile, map_tiles
from halftone_jax.forensics.weights import path_of
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.tap_grid import ORIGIN, weights_of
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen

EXPERT = "palette"
"""The network's name in its file, which `restorer.load` reads."""

INPUTS = 22
_BLUR, _WIDER_BLUR = np.array([1, 4, 6, 4, 1]) / 16, np.array([1, 2, 3, 4, 3, 2, 1]) / 16
# Lightness and two hues. In photos the hues have little fine detail, and in dithers much.
_OPPONENTS = np.array([[1, 1, 1], [1.5, 0, -1.5], [-0.87, 1.73, -0.87]], np.float32) / 3
_MOST_NOISE = 1.5  # In steps of the palette. Any more is an edge.
_MOST_STEPS = 5  # A pixel that would move further stays as it is.
_MOST_OUTWARD = 48  # Tight clusters of colours give more, which photos seldom do.
_NEIGHBOURS = 8
_MOST_OVERRATING = 2.5  # Of a step, beside the one that the dots take.
_SAMPLE, _RARE = 1 << 17, 100  # Pixels.
_LIVELY = 0.1  # Of its pixels, at which a colour alternates with others as in a photo.
_OUTWARD_STEPS = 40  # Of a byte, for one step of the palette.
_FULL_ACTIVITY = (
    0.03  # With fewer changes of colour nearby, a pixel moves less, and then not at all.
)


def undither(
    rgb: UInt8[np.ndarray, "3 h w"],
    answer: Identification | None = None,
    *,
    network: Frozen | None = None,
) -> UInt8[np.ndarray, "3 h w"]:
    """Estimates the picture behind a dither to a palette. Any other picture comes back as it is.

    Args:
        rgb: In at most 256 colours.
        answer: What made it, by default from `identify_palette`. It needs a `family`.
        network: The `EXPERT` of an `unditherer` run; by default the shipped one.
    """
    answer = answer or identify_palette(rgb)
    if answer is None or answer.family is None or (colours := colours_of(rgb)) is None:
        return rgb
    expert = jax.device_put(shipped() if network is None else network)
    orientation = next(iter(answer.orientations), "upright")
    source, restored = to_upright(rgb, orientation), np.empty(rgb.shape, np.uint8)
    table = _as_used(colour_table(colours), source)
    recipe = recipe_of(answer.method, answer.family, len(colours))

    def restore_tile(tile: Tile) -> Any:
        if (tile.outer == tile.outer[:, :1, :1]).all():
            return tile.inner
        return _infer(expert, tile.padded(planes_of(tile.outer, table), "symmetric"), recipe)

    map_tiles(restore_tile, source, to_upright(restored, orientation), halo=halo(expert))
    return restored


def colour_table(colours: np.ndarray) -> np.ndarray:
    """Bytes [7, n]: each colour, its step, and which way it lies from its neighbours.

    That last shows the rim of the palette's gamut, beyond which the true colour may lie.
    """
    colours = np.unique(colours, axis=0)
    offsets, steps = colours[:, None] / np.float32(1) - colours, colour_steps(colours)
    nearest = np.argsort((offsets**2).sum(-1))[:, : _NEIGHBOURS + 1, None]
    outward = np.take_along_axis(offsets, nearest, 1).mean(1) / steps[:, None]
    table = np.vstack([colours.T, steps, 128 + _OUTWARD_STEPS * outward.T])
    return np.rint(table).clip(0, 255).astype(np.uint8)


def planes_of(rgb: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The `colour_table`'s entries for each pixel, as [7, height, width]."""
    return table.take(_columns_of(rgb, table), 1)


def _columns_of(rgb: np.ndarray, table: np.ndarray) -> np.ndarray:
    known, codes = ((a[0].astype(np.int32) << 8 | a[1]) << 8 | a[2] for a in (table, rgb))
    return np.searchsorted(known, codes)


def _as_used(table: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """The `colour_table`, corrected by how each colour alternates with others along the rows.

    The palette alone overrates the steps of a pair of colours that lie far from all the others.
    And a colour that is mostly solid is likelier flat artwork than the rim of a wider gamut.
    """
    lines, count = _columns_of(rgb[:, :: rgb[0].size // _SAMPLE + 1], table), table.shape[1]
    returns = (lines[:, 2:] == lines[:, :-2]) & (lines[:, 2:] != lines[:, 1:-1])
    pairs = np.stack([lines[:, 2:][returns], lines[:, 1:-1][returns]])
    gaps = np.sqrt((np.diff(table[:3, pairs].astype(np.float32), axis=1)[:, 0] ** 2).mean(0))
    pixels, events = (np.bincount(part.ravel(), minlength=count) for part in (lines, pairs))
    taken = np.bincount(pairs.ravel(), np.tile(gaps, 2), count) / (events + 1)
    # A rare colour gives little evidence, and so keeps the palette's word.
    doubt = _RARE / (_RARE + pixels)
    steps = np.maximum(_MOST_OVERRATING * np.maximum(taken, doubt * table[3]), 2)
    outward = (table[4:] - 128.0) * np.minimum(doubt + events / (_LIVELY * pixels + 1), 1)
    return np.rint([*table[:3], np.minimum(table[3], steps), *(128 + outward)]).astype(np.uint8)


def recipe_of(method: str | None, family: str | None, colours: int) -> np.ndarray:
    """Nine numbers that tell the network the method and the size of the palette."""
    kernel = KERNELS.get(method or "")
    shape = [0] * 6
    if kernel:
        grid = weights_of(kernel)
        ahead, (behind, below, beyond) = grid[0, ORIGIN + 1], grid[1, ORIGIN - 1 : ORIGIN + 2]
        far, lost = grid.sum() - ahead - behind - below - beyond, 1 - grid.sum()
        shape = [2 * ahead, 4 * behind, 4 * beyond, 2 * far, 4 * lost, kernel.serpentine]
    others = family == "ordered", method == "riemersma", np.log(colours / 32) / 2
    return np.array([*shape, *others], np.float32)


def halo(network: Any) -> int:
    """How many pixels the planes must reach beyond the result, on each side."""
    return restorer.halo(network) + len(_BLUR) // 2 + len(_WIDER_BLUR) // 2


def apply(network: Any, planes: Any, recipes: Any) -> jax.Array:
    """Colours [n, 3, height, width] from 0 to 255, for `planes_of` with a `halo`, and recipes."""
    planes = planes.astype(jnp.float32)
    blurred = _filtered(planes, _BLUR)
    smooth = _filtered(blurred[:, :3], _WIDER_BLUR)
    sharp, blurred = _middle(planes[:, :3], smooth), _middle(blurred, smooth)
    steps, details = blurred[:, 3:4], _mixed(_OPPONENTS, sharp - blurred[:, :3])
    noise = (details / steps).clip(-_MOST_NOISE, _MOST_NOISE)
    inputs = [
        1.5 * noise,
        2 * jnp.tanh(2 * _mixed(_OPPONENTS, blurred[:, :3] - smooth) / steps),
        _mixed(_OPPONENTS, smooth / 128 - 1),
        _mixed(_OPPONENTS, blurred[:, 4:] - 128) / _OUTWARD_STEPS,
        jnp.log(steps / 24) / 2,
        jnp.broadcast_to(recipes[..., None, None], (*recipes.shape, *steps.shape[2:])),
    ]
    changes = restorer.apply(network, jnp.concatenate(inputs, 1)) - 0.5
    is_busy = (abs(details).sum(1, keepdims=True) > 0.01).astype(jnp.float32)
    window = 2 * restorer.halo(network) + 1
    activity = _filtered(is_busy, np.full(window, 1 / window)) / _FULL_ACTIVITY
    # The network corrects a blur that spares edges, and less so where the steps are coarse.
    changes *= 8 * _middle(steps, changes) ** 0.6 * jnp.minimum(activity, 1)
    changes -= _middle(noise * steps, changes)
    return _middle(sharp, changes) + _mixed(np.linalg.inv(_OPPONENTS), changes)


@functools.cache
def shipped() -> Frozen:
    """The network that comes with the package."""
    return restorer.load(path_of("unditherer"))[EXPERT]


@jax.jit
def _infer(network: Frozen, planes: jax.Array, recipe: jax.Array) -> jax.Array:
    """One tile. Far from what it was trained on, the network's answers grow without bound."""
    planes = planes.at[4:].set(planes[4:].clip(128 - _MOST_OUTWARD, 128 + _MOST_OUTWARD))
    restored = apply(network, planes[None], recipe[None])[0]
    inner = _middle(planes, restored).astype(jnp.float32)
    is_sane = (abs(restored - inner[:3]) < _MOST_STEPS * (inner[3:4] + 4)).all(0, keepdims=True)
    return jnp.rint(jnp.where(is_sane, restored, inner[:3])).clip(0, 255).astype(jnp.uint8)


def _middle(planes: jax.Array, like: jax.Array) -> jax.Array:
    margin = (planes.shape[-1] - like.shape[-1]) // 2
    return planes[..., margin:-margin, margin:-margin]


def _mixed(matrix: np.ndarray, planes: jax.Array) -> jax.Array:
    return jnp.stack(
        [sum(w * planes[:, c] for c, w in enumerate(row)) for row in matrix.tolist()], 1
    )


def _filtered(planes: Any, taps: np.ndarray) -> Any:
    """Down and across, without padding."""
    rows, cols = (length - len(taps) + 1 for length in planes.shape[-2:])
    planes = sum(tap * planes[..., at : at + rows, :] for at, tap in enumerate(taps.tolist()))
    planes = jax.lax.optimization_barrier(planes)  # Or XLA works the first pass out for each tap.
    return sum(tap * planes[..., at : at + cols] for at, tap in enumerate(taps.tolist()))
