"""Gray [height, width] and colour [3, height, width] pages, as planes."""

import numpy as np


def channels_of(page: np.ndarray) -> np.ndarray:
    """[1 or 3, height, width]."""
    return page.reshape(-1, *page.shape[-2:])


def strongest_channel_index(page: np.ndarray) -> int:
    """Of the channel whose neighbours differ most. Two inks may have the same luma."""
    if page.ndim == 2:
        return 0
    rows = page[:, :: page.shape[1] // 64 | 1].astype(np.float32)
    return int(abs(np.diff(rows)).sum((1, 2)).argmax())


def strongest_channel(page: np.ndarray) -> np.ndarray:
    return channels_of(page)[strongest_channel_index(page)]
