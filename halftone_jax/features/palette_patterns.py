"""Turns a palette picture into planes of bits that keep the texture of its dither, in NumPy.

Where two colours alternate, being on one side of the local mean is an ordinary halftone. Where
there are more, the sides along the two directions in which the colours vary most come near one.
"""

import functools

import numpy as np
from jaxtyping import UInt8
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from halftone_jax.features.busy_tiles import BLOCK, Tiles
from halftone_jax.features.local_patterns import FEATURE_COUNT, pattern_features

MOST_COLOURS = 256
PALETTE_FEATURE_COUNT = 3 * FEATURE_COUNT + 2
_SIDE = 32
_MOST_CANDIDATES = 24  # Along each axis.
_BLUR, _TILE_SHARE = 1.5, 0.02  # Of the local mean. The tile's own mean decides in flat parts.


def colours_of(rgb: UInt8[np.ndarray, "3 h w"]) -> UInt8[np.ndarray, "n 3"] | None:
    """The colours in use; None if there are over `MOST_COLOURS`, which a sample mostly shows."""
    for step in max(min(rgb.shape[1:]) // 64, 1), 1:
        planes = [Image.fromarray(plane[::step, ::step]) for plane in rgb]
        if (counted := Image.merge("RGB", planes).getcolors(MOST_COLOURS)) is None:
            return None
    return np.array(sorted(colour for _, colour in counted or ()), np.uint8)


def colour_steps(colours: np.ndarray) -> np.ndarray:
    """How far each colour is from its three nearest, as the RMS over the channels. At least 2."""
    gaps = np.sqrt(((colours[:, None] / np.float32(1) - colours) ** 2).mean(-1))
    return np.maximum(np.sort(gaps)[:, min(1, len(gaps) - 1) : 4].mean(1), 2)


def flickering_tiles(rgb: UInt8[np.ndarray, "3 h w"]) -> Tiles:
    """The tiles [n, 3, height, width] that are not flat, by falling `flicker`."""
    shape = [min(_SIDE, length - length % BLOCK) for length in rgb.shape[1:]]
    rows, cols = (
        np.linspace(0, length - side, min(length // side, _MOST_CANDIDATES)).astype(int)
        for length, side in zip(rgb.shape[1:], shape, strict=True)
    )
    corners = np.stack([rows.repeat(len(cols)), np.tile(cols, len(rows))], 1)
    windows = sliding_window_view(rgb, shape, (1, 2))
    pixels = windows[:, corners[:, 0], corners[:, 1]].swapaxes(0, 1)
    order = np.argsort(-flicker(pixels), kind="stable")
    order = order[(pixels != pixels[..., :1, :1]).any((1, 2, 3))[order]]
    return Tiles(pixels[order], corners[order])


def flicker(tiles: UInt8[np.ndarray, "n 3 h w"]) -> np.ndarray:
    """In each tile, how often a colour comes back after a single pixel of another."""
    codes = (tiles[:, 0].astype(np.int32) << 8 | tiles[:, 1]) << 8 | tiles[:, 2]
    counts = [
        ((lines[:, 2:] == lines[:, :-2]) & (lines[:, 2:] != lines[:, 1:-1])).sum((1, 2))
        for lines in (codes, codes.swapaxes(1, 2))
    ]
    return np.add(*counts) / (2 * tiles[0, 0].size)


def palette_features(tiles: Tiles, colours: np.ndarray, most: int = 24) -> np.ndarray:
    """Patterns in up to `most` of the first `flickering_tiles`, and in as many of the others.

    The others tell noise from a dither: only without a dither do smooth parts fall into bands.
    """
    count = len(tiles.pixels)
    split = min((count + 1) // 2, max(most, count // 4))
    first, others = (
        _sides(Tiles(tiles.pixels[part], tiles.corners[part]).spread(most).pixels)
        for part in (slice(split), slice(min(split, count - 1), None))
    )
    sizes = np.log([len(colours) / 32, np.median(colour_steps(colours)) / 16])
    planes = first[:, 0], first[:, 1], others[:, 0]
    return np.concatenate([*map(pattern_features, planes), sizes], dtype=np.float32)


def lightness_details(tiles: Tiles, most: int = 128) -> Tiles:
    """How much lighter each pixel is than those around, from -1 to 1. A screen shows in this."""
    details = _details(tiles.pixels[:most].mean(1, np.float32))
    sizes = np.sqrt((details**2).mean((1, 2), keepdims=True))
    return Tiles(np.tanh(2 * details / (sizes + 0.02)), tiles.corners[:most])


def _sides(tiles: np.ndarray) -> np.ndarray:
    """Bits [n, 2, height, width]: on which side of its local mean each pixel lies."""
    count, _, height, width = tiles.shape
    details = _details(tiles.astype(np.float32)).reshape(count, 3, -1)
    # Each pixel has one vote, so that a sharp edge does not choose the directions.
    votes = details / np.sqrt((details**2).sum(1, keepdims=True) + 1)
    directions = np.linalg.eigh(votes @ votes.swapaxes(1, 2))[1][..., :0:-1]
    directions *= np.where(directions.sum(1, keepdims=True) < 0, -1, 1)
    return (directions.swapaxes(1, 2) @ details > 0.01).reshape(count, 2, height, width).view("u1")


def _details(pixels: np.ndarray) -> np.ndarray:
    return pixels - _averaging(pixels.shape[-2]) @ pixels @ _averaging(pixels.shape[-1]).T


@functools.cache
def _averaging(length: int) -> np.ndarray:
    near = np.exp(-0.5 * ((np.arange(length)[:, None] - np.arange(length)) / _BLUR) ** 2)
    shares = (1 - _TILE_SHARE) * near / near.sum(1, keepdims=True) + _TILE_SHARE / length
    return shares.astype(np.float32)
