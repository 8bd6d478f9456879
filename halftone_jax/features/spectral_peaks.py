"""The sharp peaks of a page's spectrum, from a few tiles, so that its size costs no time."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

SIDE = 192
_MOST_TILES = 4
_MOST_CANDIDATES = 48
_LEAST_CYCLES = 4.5  # In a tile. Slower waves cannot be told from the picture.
_RING = np.array(
    [(y, x) for y in range(-5, 6) for x in range(-5, 6) if 3.5 < np.hypot(y, x) < 5.1]
).T


class Peaks(NamedTuple):
    """Waves in a page, each given once, the most prominent first.

    Attributes:
        waves: Cycles per pixel, down and across, each from -1/2 to 1/2.
        amplitudes: In each channel, in gray levels from 0 to 255.
        prominences: How many times its amplitude is that of the spectrum around it.
    """

    waves: Float[np.ndarray, "n 2"]
    amplitudes: Float[np.ndarray, "n channels"]
    prominences: Float[np.ndarray, " n"]


def textured_tiles(page: UInt8[np.ndarray, "c h w"]) -> Float[np.ndarray, "n c rows cols"]:
    """A few tiles of up to `SIDE`, from the parts of the page that have the most fine texture."""
    size = np.array(page.shape[1:])
    height, width = shape = np.minimum(SIDE, size - size % 8)
    counts = np.minimum(np.ceil(size / shape - 0.2), 6).astype(int)
    tiles = [
        page[:, top : top + height, left : left + width]
        for top in _starts(size[0] - height, counts[0])
        for left in _starts(size[1] - width, counts[1])
    ]
    if len(tiles) > _MOST_TILES:
        rows = np.array([tile[len(page) // 2, 8::16] for tile in tiles], np.int16)
        # The root lets dots everywhere count for more than the few hard edges of type.
        texture = np.sqrt(abs(rows[..., 2:] - rows[..., :-2])).mean((1, 2))
        kept = np.flatnonzero(texture >= min(0.75 * texture.max(), np.sort(texture)[-_MOST_TILES]))
        tiles = [tiles[kept[at * len(kept) // _MOST_TILES]] for at in range(_MOST_TILES)]
    return np.array(tiles, np.float32)


def spectral_peaks(tiles: Float[np.ndarray, "n c h w"], least_height: float) -> Peaks:
    """The peaks of the tiles' mean power spectrum, placed between its bins.

    Each has at least `least_height` times the median amplitude around it.
    """
    shape = np.array(tiles.shape[2:])
    window, whitening = _window_and_whitening(*tiles.shape[2:])
    spectra = np.fft.rfft2((tiles - tiles.mean((2, 3), keepdims=True)) * window)
    by_channel = (spectra.real**2 + spectra.imag**2).mean(0)
    power = by_channel.sum(0) + 1e-6

    def at(values: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The half of the spectrum that `rfft2` leaves out mirrors the other."""
        sign = np.where(cols % shape[1] > shape[1] // 2, -1, 1)
        return values[..., sign * rows % shape[0], sign * cols % shape[1]]

    wide = at(power, np.arange(-1, shape[0] + 1)[:, None], np.array([-1, shape[1] // 2 + 1]))
    wide = np.hstack([wide[:, :1], np.vstack([power[-1:], power, power[:1]]), wide[:, 1:]])
    near = np.maximum(np.maximum(wide[2:], wide[:-2]), wide[1:-1])
    is_top = power >= np.maximum(np.maximum(near[:, 2:], near[:, :-2]), near[:, 1:-1])
    is_top[shape[0] // 2 + 1 :, [0, -1]] = False  # Mirror images of the rows above.
    rows, cols = np.nonzero(is_top & (whitening > 0))
    highest = np.argsort(-(power * whitening)[rows, cols])[: 3 * _MOST_CANDIDATES]
    rows, cols = rows[highest], cols[highest]

    # A straight edge makes a ridge, which crosses the ring, so take a high quantile of that.
    ring = np.sort(at(power, rows[:, None] + _RING[0], cols[:, None] + _RING[1]), 1)
    prominences = np.sqrt(power[rows, cols] / ring[:, int(0.8 * ring.shape[1])])
    kept = np.flatnonzero(power[rows, cols] > least_height**2 * ring[:, ring.shape[1] // 2])
    kept = kept[np.argsort(-prominences[kept])[:_MOST_CANDIDATES]]
    rows, cols, steps = rows[kept], cols[kept], np.arange(-1, 2)[:, None]
    cuts = np.sqrt([at(power, rows + steps, cols), at(power, rows, cols + steps)])
    # Under Hann's window, a wave's three highest bins give its place exactly.
    shifts = (2 * (cuts[:, 2] - cuts[:, 0]) / (cuts.sum(1) + cuts[:, 1])).T
    waves = folded((np.stack([rows, cols], 1) + shifts) / shape)
    response = (np.sinc(shifts) / (1 - shifts**2)).prod(1, keepdims=True)
    amplitudes = 2 * np.sqrt(by_channel[:, rows, cols]).T / response
    return Peaks(waves, amplitudes, prominences[kept])


def folded(waves: np.ndarray) -> np.ndarray:
    """The waves that sampling at whole pixels makes of these."""
    return waves - np.round(waves)


def wave_distances(waves: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[waves, others], in cycles per pixel. A wave equals its opposite and its aliases."""
    apart = [folded(waves.T[:, :, None] + sign * others.T[:, None]) ** 2 for sign in (1, -1)]
    return np.sqrt(np.minimum(*(down + across for down, across in apart)))


def _starts(room: int, count: int) -> np.ndarray:
    return np.arange(count) * room // (count - 1) if count > 1 else np.array([room // 2])


@functools.lru_cache(maxsize=8)
def _window_and_whitening(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Hann's window, of sum 1, and the factor that makes a photo's power about level."""
    window = np.outer(np.hanning(height + 1)[1:], np.hanning(width + 1)[1:])
    down, across = np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)
    is_fast = np.hypot(down * height, across * width) >= _LEAST_CYCLES
    whitening = (down**2 + across**2) * is_fast
    return (window / window.sum()).astype(np.float32), whitening.astype(np.float32)
