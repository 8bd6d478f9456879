"""What `identify` looks at: counts of small patterns, and pair correlations by tone.

Nothing here changes when black and white are swapped, and turning or flipping the halftone only
permutes the features. It runs in NumPy, because files come in all sizes and one at a time.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8

from halftone_jax.features.busy_tiles import BLOCK, SIDE
from halftone_jax.features.orientations import ORIENTATIONS, orient

_CODES = 2048  # The 12-pixel patterns, each counted together with its negative.
_RADIUS = 6
_OFFSETS = [
    (down, right)
    for down in range(_RADIUS + 1)
    for right in range(-_RADIUS, _RADIUS + 1)
    if (down, right) > (0, 0)
]
_BAND_STARTS = (1, 4, 9, 15, 21, 27)  # Of a block's count of minority pixels.
_BANDS = len(_BAND_STARTS)
_AT_ONCE = 16  # Tiles. More would leave the cache.
FEATURE_COUNT = 2 * _CODES + len(_OFFSETS) * _BANDS + _BANDS + 1


def pattern_features(bits: UInt8[np.ndarray, "n h w"]) -> Float[np.ndarray, " features"]:
    """The features of some tiles of zeros and ones, from `busy_tiles`."""
    return _features(bits, 1)[0]


def features_by_tile(bits: UInt8[np.ndarray, "n h w"]) -> Float[np.ndarray, "n features"]:
    """The `pattern_features` of each tile alone."""
    parts = (bits[start : start + _AT_ONCE] for start in range(0, len(bits), _AT_ONCE))
    return np.concatenate([_features(part, len(part)) for part in parts])


def _features(bits: np.ndarray, groups: int) -> np.ndarray:
    """[group, feature], for equal groups of tiles."""
    features = np.empty((groups, FEATURE_COUNT), np.float32)
    counts = features[:, : 2 * _CODES]
    counts[:, :_CODES], counts[:, _CODES:] = _pattern_counts(bits, groups)
    counts[:, ::_CODES] = 0  # Flat areas say nothing of the method.
    total = counts.sum(1, keepdims=True) + 1
    counts[:] = np.log(1 + counts * (2 * _CODES / total)) - 0.4
    evidence = np.log(total / SIDE**2) / 2
    features[:, 2 * _CODES :] = np.hstack([*_pair_features(bits, groups), evidence])
    return features


@functools.cache
def upright_views() -> Int[np.ndarray, "8 features"]:
    """`features[views[i]]` are the features after undoing `ORIENTATIONS[i]`."""
    pixels = np.arange(_CODES)[:, None] >> np.arange(11, -1, -1) & 1

    pair_index = np.zeros((2 * _RADIUS + 1,) * 2, int)
    for index, (down, right) in enumerate(_OFFSETS):
        pair_index[_RADIUS + down, _RADIUS + right] = index
        pair_index[_RADIUS - down, _RADIUS - right] = index

    views = np.tile(np.arange(FEATURE_COUNT), (len(ORIENTATIONS), 1))
    pairs = views[0, 2 * _CODES : -_BANDS - 1].reshape(-1, _BANDS).copy()
    for view, orientation in zip(views, ORIENTATIONS, strict=True):
        for first, shape in ((0, (3, 4)), (_CODES, (4, 3))):
            seen = orient(pixels.reshape(-1, *shape), orientation)
            codes = seen.reshape(-1, 12) @ (1 << np.arange(11, -1, -1))
            start = 0 if seen.shape[1:] == (3, 4) else _CODES
            view[first : first + _CODES] = start + np.minimum(codes, 2 * _CODES - 1 - codes)
        view[pairs[orient(pair_index, orientation)]] = pairs[pair_index]
    return views


def _pattern_counts(bits: np.ndarray, groups: int) -> Iterator[np.ndarray]:
    """Counts the 3x4 and then the 4x3 windows, each read row by row as a binary number."""
    # Flat arrays keep NumPy's loops long; the windows that wrap around are cut off at the end.
    row_length, flat = bits.shape[2], np.zeros(bits.size + 4 * SIDE, np.uint16)
    flat[: bits.size] = bits.ravel()
    threes = 4 * flat[:-3] + 2 * flat[1:-2] + flat[2:-1]
    starts = np.arange(groups, dtype=np.uint16).repeat(len(bits) // groups) * np.uint16(_CODES)
    for height, width, rows in (3, 4, 2 * threes + flat[3:]), (4, 3, threes):
        codes = rows[: bits.size]
        for row in range(1, height):
            codes = codes * np.uint16(1 << width) + rows[row * row_length :][: bits.size]
        codes = np.minimum(codes, codes ^ 2 * _CODES - 1).reshape(len(bits), -1) + starts[:, None]
        inside = codes.reshape(bits.shape)[:, : 1 - height, : 1 - width].astype(np.intp)
        yield np.bincount(inside.ravel(), minlength=groups * _CODES).reshape(groups, -1)


def _pair_features(bits: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Unlike pairs beyond chance, by offset and by their block's tone; and each tone's share."""
    count, height, width = bits.shape
    # A row of a tile is one 64-bit word, and a row of a block is one of its bytes.
    packed = np.zeros((count, height + 2 * _RADIUS, SIDE // BLOCK), np.uint8)
    packed[:, _RADIUS:-_RADIUS, : width // BLOCK] = np.packbits(bits, axis=2, bitorder="little")
    padded = packed.view("<u8")[..., 0]
    words, steps = (
        padded[:, _RADIUS:-_RADIUS],
        np.arange(_RADIUS + 1, dtype=np.uint64)[:, None, None],
    )
    beside = np.concatenate([padded << steps[:0:-1], padded >> steps])
    inside, pairs = _pairs_inside(height, width)
    # One row of offsets at a time stays in the cache.
    unlike = _from_both_ends(
        [
            _block_counts((beside[..., row : row + height] ^ words) & mask)
            for row, mask in enumerate(inside)
        ]
    )

    white = _block_counts(words).astype(np.float32)
    minority = np.minimum(white, BLOCK**2 - white)
    bands = np.searchsorted(_BAND_STARTS, minority, "right")[..., None] == np.arange(1, _BANDS + 1)
    chance = (2 * minority * (BLOCK**2 - minority) / BLOCK**4)[..., None] * bands
    # A product per tile is too small for BLAS to start threads, which stall on a busy machine.
    observed = unlike.swapaxes(0, 1).astype(np.float32) @ bands.astype(np.float32)
    observed, chance, blocks = (
        array.reshape(groups, -1, *array.shape[1:]).sum(1, np.float32)
        for array in (observed, chance, bands)
    )
    expected = pairs @ chance + 1
    excess = (observed - expected) / np.sqrt(expected * (expected @ np.ones((_BANDS, 1), "f")))
    shares = blocks.sum(1) / (blocks.sum((1, 2))[:, None] + 1)
    return np.arcsinh(30 * excess).reshape(groups, -1), 4 * np.sqrt(shares)


def _block_counts(words: np.ndarray) -> np.ndarray:
    """The ones in each block of rows of words [..., height], as uint8 [..., blocks]."""
    per_byte = np.bitwise_count(np.ascontiguousarray(words).view(np.uint8)).view("<u8")
    # A block has at most 64 ones, so the bytes of a word add up without a carry.
    rows = per_byte.reshape(*words.shape[:-1], -1, BLOCK)
    return np.einsum("...r->...", rows).view(np.uint8)


def _from_both_ends(counts: Any) -> np.ndarray:
    """Adds the counts [down, right, ...] of opposite offsets, in the order of `_OFFSETS`."""
    flat = np.concatenate(counts)
    return flat[-len(_OFFSETS) :] + flat[len(_OFFSETS) - 1 :: -1]


@functools.lru_cache
def _pairs_inside(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each offset, a mask of the pixels whose partner is in the tile, and its block counts."""
    down, right = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1][..., None, None]
    row, col = np.ogrid[:height, :SIDE]
    inside = (row + down >= 0) & (row + down < height)
    inside = inside & (col < width) & (col + right >= 0) & (col + right < width)
    words = np.packbits(inside, axis=-1, bitorder="little").view("<u8")[..., 0]
    return words[:, :, None], _from_both_ends(_block_counts(words)).astype(np.float32)
