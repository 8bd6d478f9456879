"""Finds a halftone's few grays in its histogram, also where JPEG has scattered them."""

import numpy as np

MOST_GRAYS = 16
# The scatter around the grays, as a share of their step, that JPEG stays under. A photo has 0.29.
_MOST_SCATTER = 0.16
# Three or four grays may scatter further, if neighbours differ as often as only dots do.
_MOST_BUSY_SCATTER, _BUSY = 0.235, 0.25
_FITTED = 1.3  # Grays that were fitted must do this much better than those from black to white.
_BYTES = np.arange(256)


def histogram_of(tiles: np.ndarray) -> np.ndarray:
    """A count for each byte, from a sample of the pixels of uint8 tiles [n, height, width]."""
    # A stride that shares no factor with a screen's period, and takes every pixel of few tiles.
    return np.bincount(tiles.ravel()[:: 11 if len(tiles) > 4 else 1], minlength=256)


def find_grays(tiles: np.ndarray) -> np.ndarray | None:
    """The grays of uint8 tiles, rising from 0 to 255. None for continuous tone."""
    histogram = histogram_of(tiles)
    used = np.flatnonzero(histogram)
    if len(used) < 2:
        return None
    if (grays := _islands(histogram, used)) is not None:
        return grays
    if len(used) <= MOST_GRAYS:
        return used

    # Coarse JPEG smears the grays into each other; only a few stay apart.
    plain = [np.linspace(0, 255, count) for count in (2, 3, 4)]
    fitted = [two_means(histogram), *(_evenly_spaced(histogram, count) for count in (3, 4))]
    scatters = np.array([_scatter(histogram, grays) for grays in plain + fitted])
    handicapped = scatters * np.repeat([1, _FITTED], 3)
    best = int(handicapped.argmin())
    if handicapped[best] < _MOST_SCATTER:
        return (plain + fitted)[best]
    best = min((1, 2, 4, 5), key=handicapped.__getitem__)
    grays = (plain + fitted)[best]
    jumps = abs(np.diff(tiles[:, ::5].astype(np.int16))) > 0.6 * (grays[1] - grays[0])
    return grays if scatters[best] < _MOST_BUSY_SCATTER and jumps.mean() > _BUSY else None


def two_means(histogram: np.ndarray) -> np.ndarray:
    """The means of the two classes that Otsu's threshold makes."""
    count, total = np.cumsum(histogram), np.cumsum(histogram * _BYTES)
    dark = total / np.maximum(count, 1)
    light = (total[-1] - total) / np.maximum(count[-1] - count, 1)
    split = np.argmax(count * (count[-1] - count) * (light - dark) ** 2)
    return np.array([dark[split], light[split]])


def _islands(histogram: np.ndarray, used: np.ndarray) -> np.ndarray | None:
    """The grays of a fine JPEG, which makes a run of bytes of each, with wide gaps between."""
    gaps = np.diff(used)
    if (gaps == 1).mean() < 0.5 or gaps.max() < 4:
        return None
    islands = np.split(used, 1 + np.flatnonzero(gaps > min(gaps.max() / 3, 12)))
    grays = np.array([_centre(histogram, island) for island in islands])
    is_tight = len(grays) <= MOST_GRAYS and _scatter(histogram, grays) < _MOST_SCATTER / _FITTED
    return grays if is_tight else None


def _centre(histogram: np.ndarray, island: np.ndarray) -> int:
    # Clipping piles half of the scatter around black or white onto it.
    commonest = island[histogram[island].argmax()]
    mean = float(island @ histogram[island] / histogram[island].sum())
    return commonest if commonest in (0, 255) else round(mean)


def _evenly_spaced(histogram: np.ndarray, count: int) -> np.ndarray:
    """The evenly spaced grays that fit best, by Lloyd's iteration."""
    shares = np.cumsum(histogram) / histogram.sum()
    low, high = np.searchsorted(shares, (0.01, 0.99))
    step = max(high - low, 1) / (count - 1)
    for _ in range(4):
        levels = np.clip(np.round((_BYTES - low) / step), 0, count - 1)
        centred = levels - np.average(levels, weights=histogram)
        if (spread := histogram @ centred**2) > 0:
            step = histogram @ (centred * _BYTES) / spread
        low = np.average(_BYTES - step * levels, weights=histogram)
    return np.clip(low + step * np.arange(count), 0, 255)


def _scatter(histogram: np.ndarray, grays: np.ndarray) -> float:
    distance = abs(_BYTES[:, None] - grays).min(1) / max(np.diff(grays).min(), 1)
    return np.sqrt(histogram @ distance**2 / histogram.sum())
