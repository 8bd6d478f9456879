"""The connected parts of a mask. SciPy's would take longer to import than `identify` runs."""

import numpy as np
from jaxtyping import Bool, Int


def label(
    mask: Bool[np.ndarray, "h w"],
) -> tuple[Int[np.ndarray, "h w"], list[tuple[slice, slice]]]:
    """Numbers the parts that touch along an edge from 1, and gives the bounds of each."""
    stride = mask.shape[1] + 1
    flat = np.pad(mask, ((0, 0), (1, 0))).ravel()
    starts, ends = (np.flatnonzero(np.diff(flat, append=False)) + 1).reshape(-1, 2).T
    # Each run of a row touches a range of the runs in the row above.
    firsts = np.searchsorted(ends, starts - stride, "right")
    counts = np.searchsorted(starts, ends - stride, "left") - firsts
    lower = np.repeat(np.arange(len(starts)), counts)
    upper = np.arange(len(lower)) + np.repeat(firsts + counts - np.cumsum(counts), counts)
    roots = np.arange(len(starts))
    while (roots[lower] != roots[upper]).any():
        pairs = roots[lower], roots[upper]
        np.minimum.at(roots, np.maximum(*pairs), np.minimum(*pairs))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    distinct, parts = np.unique(roots, return_inverse=True)

    steps = np.zeros(len(flat) + 1, np.int32)
    steps[starts], steps[ends] = parts + 1, -parts - 1
    labels = np.cumsum(steps[:-1], dtype=np.int32).reshape(-1, stride)[:, 1:]
    rows, lefts = np.divmod(starts - 1, stride)
    low, high = np.full((len(distinct), 2), flat.size), np.zeros((len(distinct), 2), int)
    np.minimum.at(low, parts, np.stack([rows, lefts], 1))
    np.maximum.at(high, parts, np.stack([rows + 1, lefts + ends - starts], 1))
    corners = zip(low.tolist(), high.tolist(), strict=True)
    return labels, [(slice(a[0], b[0]), slice(a[1], b[1])) for a, b in corners]


def dilated(mask: np.ndarray, reach: int = 1) -> np.ndarray:
    """Grows a mask [h, w] by this much each way, corners included."""
    for _ in range(reach):
        padded = np.pad(mask, 1)
        rows = padded[:-2] | padded[1:-1] | padded[2:]
        mask = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
    return mask
