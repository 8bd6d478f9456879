"""Tells a digital ordered dither from a 1-bit scan of a print, by whether its dots repeat exactly.

Two blocks that lie whole tiles apart in an ordered dither had the same thresholds. Where the
picture is smooth, the white pixels of one are then all white in the other too. In a scan the dots
drift against the pixels and their rims are ragged, so each block has some that the other lacks.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_BLOCK = 12
_BANDS, _LENGTH = 20, 480
_SHIFTS = np.arange(33, 129)  # Every period up to 128 has a multiple here.
_MOST_UNLIKE = 10  # White pixels. Blocks of very different tones nest in a scan too.
_LEAST_NESTED = 0.15
_LEAST_OVERLAP, _MOST_DISAGREEMENT = 12, 0.75


def blocks_nest(dots: np.ndarray) -> bool:
    """Whether a two-level page [height, width] shows that. A picture full of texture may not."""
    return min(dots.shape) >= 4 * _BLOCK and all(
        _nested_share(page) > _LEAST_NESTED for page in (dots, dots.T)
    )


def has_longer_period(tiles: np.ndarray, period: int) -> bool:
    """Whether the dots of tiles [n, height, width] agree far better at some greater distance.

    The picture changes more over a greater distance, so a screen of this period cannot do that.
    """

    def along_rows(rows: np.ndarray) -> bool:
        shifts = range(period, rows.shape[-1] - _LEAST_OVERLAP + 1)
        unlike = [np.mean(rows[..., shift:] != rows[..., :-shift]) for shift in shifts]
        return bool(unlike) and min(unlike) < _MOST_DISAGREEMENT * unlike[0]

    return all(along_rows(view[:, ::3].copy()) for view in (tiles, tiles.swapaxes(1, 2)))


def _nested_share(page: np.ndarray) -> float:
    """The share of blocks that nest, at the best shift to the right and at twice that."""
    height, width = page.shape
    bands, length = min(_BANDS, height // _BLOCK), min(_LENGTH, width)
    tops = np.linspace(0, height - _BLOCK, bands).astype(int)
    lefts = (np.arange(bands) * 0.618 % 1 * (width - length)).astype(int)
    pixels = sliding_window_view(page, (_BLOCK, length))[tops, lefts]
    white = pixels > (float(pixels.min()) + float(pixels.max())) / 2
    columns = np.einsum("bhw,h->bw", white.view(np.uint8), 1 << np.arange(_BLOCK, dtype=np.uint16))

    def shares(shifts: np.ndarray) -> np.ndarray:
        span = (length - shifts.max()) // _BLOCK * _BLOCK
        blocks = sliding_window_view(columns, span, 1).reshape(bands, -1, span // _BLOCK, _BLOCK)
        here, there = blocks[:, :1], blocks[:, shifts]
        whites, lost, gained = (
            np.einsum("...w->...", np.bitwise_count(bits)).astype(np.int16)
            for bits in (here, here & ~there, there & ~here)
        )
        is_alike = (abs(whites / _BLOCK**2 - 0.5) < 0.38) & (abs(lost - gained) <= _MOST_UNLIKE)
        is_nested = is_alike & (np.minimum(lost, gained) == 0)
        return is_nested.sum((0, 2)) / (is_alike.sum((0, 2)) + 8)

    shifts = _SHIFTS[length >= 3 * _SHIFTS] if length > 150 else np.arange(8, length // 3 + 1)
    # A scan's dots may line up by chance at one shift, but they drift twice as far at twice that.
    best = shifts[np.argsort(-shares(shifts))[:3]]
    return float(np.minimum(shares(best), shares(2 * best)).max())
