"""Tells `bayer_16` from `bayer_8`, whose thresholds differ by less than a fold can show.

`bayer_16` is four copies of `bayer_8`, raised by 0, 2, 3 and 1 grays of 256. So of any 2x2 copies,
those on one diagonal hold one white pixel more than those on the other. A ramp adds nothing to
that difference, and smooth parts of a picture little, so they count most.
"""

import math

import numpy as np

from halftone_jax.features.busy_tiles import Tiles

_SIDE = 8
# Fitted on training photos: how the difference's variance grows with the pixels that change in it,
# and what is left of the evidence, as groups share copies and a picture is no white noise.
_NOISE, _POWER, _TRUST = 0.15, 1.5, 0.135
_ODDS_OF_16 = 0.15  # Most programs stop at 8.
_MOST_LOG_ODDS = 9.0


def odds_of_16(dots: Tiles, corner: tuple[int, int]) -> tuple[float, bool]:
    """The odds over `bayer_8`, and whether its lighter diagonal runs through `corner`.

    Args:
        dots: Gray indices.
        corner: The row and column on the page at which some copy of `bayer_8` starts.
    """
    count, height, width = dots.pixels.shape
    skips = (np.array(corner) - dots.corners) % _SIDE
    rows, cols = (np.array([height, width]) - skips.max(0)) // _SIDE
    if min(rows, cols) < 2:
        return _ODDS_OF_16, True
    windows = np.lib.stride_tricks.sliding_window_view(
        dots.pixels, (rows * _SIDE, cols * _SIDE), (1, 2)
    )
    pixels = windows[np.arange(count), skips[:, 0], skips[:, 1]].astype(np.int8)
    across = pixels[..., _SIDE:] - pixels[..., :-_SIDE]
    crossed = across[:, _SIDE:] - across[:, :-_SIDE]
    differences, changes = _copy_sums(crossed), _copy_sums(crossed != 0)
    # Solid black and white show no thresholds.
    has_dots = _copy_sums(pixels) % _SIDE**2 > 0
    has_dots = has_dots[:, 1:, 1:] & has_dots[:, :-1, :-1] & has_dots[:, 1:, :-1]
    first = ((dots.corners + skips - corner) // _SIDE).sum(1)[:, None, None]
    signs = 1 - 2 * ((first + np.add.outer(range(rows - 1), range(cols - 1))) % 2)
    weights = has_dots / (1 + _NOISE * np.maximum(changes - 1, 0) ** _POWER)
    evidence = float((weights * signs * differences).sum())
    log_ratio = _TRUST * (np.logaddexp(evidence, -evidence) - np.log(2) - weights.sum() / 2)
    return _ODDS_OF_16 * math.exp(np.clip(log_ratio, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)), evidence > 0


def _copy_sums(pixels: np.ndarray) -> np.ndarray:
    count, height, width = pixels.shape
    down = pixels.reshape(count, -1, _SIDE, width).sum(2, np.int16)
    return down.reshape(count, height // _SIDE, -1, _SIDE) @ np.ones(_SIDE, np.float32)
