"""`descreen`: turns a scan of a print, or a shrunk halftone, back into continuous tone."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from halftone_jax.features.screen_planes import screen_planes, wiener_filter
from halftone_jax.forensics.identify.prints import ABSORPTION, INKS, PrintScreen
from halftone_jax.forensics.restore.tiling import Tile, map_tiles
from halftone_jax.forensics.weights import path_of
from halftone_jax.models import restorer
from halftone_jax.models.frozen import Frozen

GRAY, COLOUR = "gray", "colour"
"""The experts."""

SIDE, MARGIN = 192, 32
"""A tile, and the border around it in which the screens' phase is measured too."""

MOST_PITCH, WORKING_PITCH = 7.0, 6.0
"""A scan with a coarser screen than the first is shrunk to the second, and enlarged afterwards."""

_FRAME = SIDE + 2 * MARGIN
_FLAT_BLOCK = 8


class Guide(NamedTuple):
    """The screens, as `screen_planes` takes them."""

    waves: jax.Array
    gains: jax.Array
    colours: jax.Array


def descreen(
    crop: np.ndarray, screens: Sequence[PrintScreen], experts: Mapping[str, Frozen] | None = None
) -> np.ndarray:
    """The picture without its dots, in the scan's own tones.

    Args:
        crop: uint8 [height, width] or [3, height, width]. A 1-bit scan holds 0 and 255.
        screens: From `find_screens`. Empty for stochastic dots that were shrunk or scanned.
        experts: From `models.restorer.load`, in place of the shipped ones.

    Returns:
        uint8 of the same shape.
    """
    if crop.dtype != np.uint8 or crop.shape[:-2] not in ((), (3,)) or crop.ndim < 2:
        raise ValueError(f"expected uint8 [h, w] or [3, h, w], got {crop.dtype} {crop.shape}")
    if crop.ndim == 3 and not screens:  # Each channel was halftoned on its own.
        return np.stack([descreen(channel, screens, experts) for channel in crop])
    scan, guide = prepared(crop, screens)
    expert = jax.device_put((experts or shipped())[GRAY if crop.ndim == 2 else COLOUR])

    def descreen_tile(tile: Tile) -> np.ndarray:
        if np.ptp(tile.outer, axis=(1, 2)).max() == 0:
            return tile.inner
        inside = tile.padded(np.ones(tile.outer.shape[1:], bool))
        return _infer(expert, tile.padded(tile.outer, "edge"), inside, guide)

    # In training the border never cuts a cell, so the last whole cells speak for cut ones.
    rows, cols = (n - n % expert.settings["cell"] or n for n in scan.shape[1:])
    restored, whole = np.empty_like(scan), np.s_[:, :rows, :cols]
    map_tiles(descreen_tile, scan[whole], restored[whole], halo=MARGIN, side=SIDE)
    restored[:, rows:] = restored[:, rows - 1 : rows]
    restored[:, :, cols:] = restored[:, :, cols - 1 : cols]
    return resized(restored, crop.shape[-2:], Image.Resampling.LANCZOS).reshape(crop.shape)


@functools.cache
def shipped() -> Mapping[str, Frozen]:
    """The experts that come with the package."""
    return restorer.load(path_of("descreener"))


def prepared(crop: np.ndarray, screens: Sequence[PrintScreen]) -> tuple[np.ndarray, Guide]:
    """The scan [channels, height, width] at the size at which the network works, and its guide."""
    planes, size = crop.reshape(-1, *crop.shape[-2:]), np.array(crop.shape[-2:])
    pitch = 1 / max(math.hypot(*wave) for wave in screens[0].waves) if screens else 0
    shape = np.ceil(size * (WORKING_PITCH / pitch if pitch > MOST_PITCH else 1)).astype(int)
    waves = np.zeros((len(INKS), 2, 2), np.float32)
    for index, screen in enumerate(screens[: len(INKS)]):
        slot = index if len(planes) == 1 else INKS.index(screen.ink)
        waves[slot, : len(screen.waves)] = np.multiply(screen.waves, size / shape)
    gains = wiener_filter(waves, _FRAME)
    colours = ABSORPTION / ABSORPTION.sum(1, keepdims=True)
    if len(planes) == 1:  # The filter knows every screen, and the network the strongest.
        waves, colours = waves[:1], np.ones((1, 1), np.float32)
    guide = Guide(jnp.asarray(waves), gains, jnp.asarray(colours))
    return resized(planes, tuple(shape), Image.Resampling.BICUBIC), guide


def resized(planes: np.ndarray, shape: tuple[int, ...], method: Image.Resampling) -> np.ndarray:
    """uint8 planes [channels, height, width] at another height and width."""
    if planes.shape[1:] == shape:
        return planes
    result = np.empty((len(planes), *shape), np.uint8)
    for plane, target in zip(planes, result, strict=True):
        target[:] = Image.fromarray(plane).resize((shape[1], shape[0]), method)
    return result


@functools.partial(jax.jit, static_argnames="halo")
def network_input(frame: jax.Array, inside: jax.Array, guide: Guide, halo: int) -> jax.Array:
    """The encoded planes for a uint8 tile with its `MARGIN`, of which they keep `halo`."""
    planes = screen_planes(frame / np.float32(255), inside, *guide, trim=MARGIN - halo)
    return jnp.round(127 * planes).astype(jnp.int8)


def estimate(expert: Frozen, planes: jax.Array) -> jax.Array:
    """Tones from about 0 to 1, for a batch of inputs. The network corrects the filtered scan."""
    halo, corrected = restorer.halo(expert), restorer.apply(expert, planes)
    filtered = planes[:, : corrected.shape[1], halo:-halo, halo:-halo]
    return corrected + filtered / np.float32(254)


@jax.jit
def _infer(expert: Frozen, frame: jax.Array, inside: jax.Array, guide: Guide) -> jax.Array:
    planes = jax.lax.optimization_barrier(
        network_input(frame, inside, guide, restorer.halo(expert))
    )
    tones = jnp.round(255 * jnp.clip(estimate(expert, planes[None])[0], 0, 1)).astype(jnp.uint8)
    inner = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
    return jnp.where(_is_flat(frame)[None][inner], frame[inner], tones)


def _is_flat(frame: jax.Array) -> jax.Array:
    """Where nothing changes for more than a dot all around, as on paper. That stays as it is."""
    blocks = _FRAME // _FLAT_BLOCK
    steps = (frame != jnp.roll(frame, 1, 1)) | (frame != jnp.roll(frame, 1, 2))
    is_busy = steps.any(0).reshape(blocks, _FLAT_BLOCK, -1).any(1)
    is_busy = jax.lax.optimization_barrier(is_busy.reshape(blocks, blocks, -1).any(2))
    near = jax.lax.reduce_window(is_busy, False, jax.lax.bitwise_or, (3, 3), (1, 1), "SAME")
    return ~jax.lax.optimization_barrier(near).repeat(_FLAT_BLOCK, 0).repeat(_FLAT_BLOCK, 1)
