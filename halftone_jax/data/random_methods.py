"""Methods outside the catalog, drawn at random."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from scipy import ndimage

from halftone_jax.methods import screen_design
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.tap_grid import GRID, ORIGIN, TAPS, as_grid, weights_of
from halftone_jax.methods.dot_diffusion import DotDiffusion

type Random = np.random.Generator
_DOWN, _AHEAD = np.indices(GRID).reshape(2, -1)[:, -TAPS:] - [[0], [ORIGIN]]
REACHES = np.maximum(_DOWN, abs(_AHEAD))
"""How far each tap lies from the current pixel. Jarvis's and Stucki's twelve reach 2."""

_TEXTBOOK = [(weights_of(spec).ravel()[-TAPS:], spec.divisor) for spec in KERNELS.values()]


def kernel(random: Random, reach: int) -> np.ndarray:
    """The `tap_grid` of a dense, a sparse or a mistyped textbook kernel, of this reach at most."""
    if (kind := random.random()) < 0.25:
        return as_grid(_mistyped(random, reach))
    taps = random.gamma(np.exp(random.uniform(np.log(0.6), np.log(3))), size=TAPS)
    taps *= (reach >= REACHES) * np.hypot(_DOWN, _AHEAD) ** -random.uniform(0, 3 * (kind < 0.5))
    if kind < 0.4:
        taps[np.argsort(-taps * random.random(TAPS))[random.integers(2, 10) :]] = 0
    return as_grid(taps / taps.sum() * (1 if random.random() < 0.8 else random.uniform(0.6, 1.05)))


def other_kernel(
    random: Random, known: np.ndarray, least_distance: float, least_total: float = np.inf
) -> np.ndarray:
    """A `kernel` that sums to 1, and differs from each of `known` so much in a share, or in all."""
    known = known / known.sum((1, 2), keepdims=True)
    while True:
        grid = kernel(random, random.choice([1, 2, 3], p=[0.25, 0.65, 0.1]))
        gaps = abs(grid / grid.sum() - known)
        if ((gaps.max((1, 2)) >= least_distance) | (gaps.sum((1, 2)) >= least_total)).all():
            return grid / grid.sum()


def sharpened_kernel(random: Random) -> np.ndarray:
    """Like an optimised one: the nearest taps take more than all, and the next give it back."""
    near = np.array([7, 3, 5, 1]) * random.lognormal(0, random.uniform(0.05, 0.5), 4)
    far = random.gamma(2, size=TAPS) * (REACHES == 2) * np.where(random.random(TAPS) < 0.2, -0.5, 1)
    excess = random.uniform(0.2, 0.6)
    taps = -excess * far / abs(far).sum()
    taps[REACHES == 1] = (1 - taps.sum()) * near / near.sum()
    taps[(_DOWN == 1) & (_AHEAD == 1)] -= random.uniform(0, 0.4) * excess
    return as_grid(taps / taps.sum())


def class_matrix(random: Random, known: Sequence[DotDiffusion]) -> DotDiffusion:
    """A known order partly shuffled, one grown from a few pixels as good ones are, or any order."""
    side = int(random.choice([4, 6, 8, 8, 8, 12, 16, 16, 16, 32]))
    field = random.random((side, side))
    if known and random.random() < 0.3:
        sizes = np.array([np.size(spec.classes) for spec in known])
        classes = np.array(known[random.choice(len(known), p=sizes / sizes.sum())].classes)
        field = classes + random.normal(0, random.uniform(0.03, 0.15) * classes.size, classes.shape)
    elif random.random() < 0.8:
        field = ndimage.gaussian_filter(field, random.choice([0.01, 0.01, 0.7, 2]), mode="wrap")
        field = -_growth_order(field, int(random.integers(1, 1 + max(1, side // 2))))
    corner = random.choice([0.5, random.uniform(0.2, 1)])
    return DotDiffusion(ranks(field), [[corner, 1, corner], [1, 0, 1], [corner, 1, corner]])


def screen(random: Random) -> np.ndarray:
    """A threshold tile: white, blue or green noise, a clustered dot, or angled dots or lines."""
    side = int(random.choice([4, 5, 6, 7, 8, 8, 10, 12, 16, 16, 32, 64]))
    noise = random.random((side, side))
    match random.integers(6):
        case 0:
            field = noise if side <= 16 else noise[:8, :8]
        case 1:
            field = ndimage.gaussian_filter(noise, random.uniform(0.8, 2), mode="wrap")
        case 2 | 3:
            field = _designed(str(random.choice(_DESIGNS)), side, int(random.integers(4)))
        case _:
            rows, cols = np.mgrid[:128, :128] * 2 * np.pi / 128
            down, across = random.integers(-24, 25), random.integers(5, 25)
            second = np.cos(across * rows - down * cols) * random.choice([1, 1, 0.8, 0])
            field = np.cos(down * rows + across * cols) + second
    return (ranks(field) + 0.5) / field.size


_DESIGNS = ("void_and_cluster", "void_and_cluster", "green_noise", "dbs_screen")


@functools.cache
def _designed(design: str, side: int, seed: int) -> np.ndarray:
    side = min(size for size in (8, 16, 48) if size >= min(side, 48))  # Each size compiles anew.
    return np.asarray(getattr(screen_design, design)(jax.random.key(seed + 1), (side, side)))


def _mistyped(random: Random, reach: int) -> np.ndarray:
    fitting = [book for book in _TEXTBOOK if 0 <= reach - REACHES[book[0] > 0].max() <= (reach < 3)]
    right, divisor = fitting[random.integers(len(fitting))]
    taps, used = right.copy(), np.flatnonzero(right)
    one, other = random.choice(used, 2, replace=False)
    match random.integers(8):
        case 0:
            taps[[one, other]] = taps[[other, one]]
        case 1:
            taps[one] = max(taps[one] + random.choice([-2, -1, 1]) / divisor, 0)
        case 2:
            taps[used[random.integers(len(used) // 2 + 1, len(used)) :]] = 0
        case 3:
            taps *= random.lognormal(0, random.uniform(0.1, 0.8), TAPS)
            taps *= right.sum() / taps.sum()
        case 4:
            taps *= random.uniform(0.7, 1)
        case 5:
            taps[random.choice(np.flatnonzero(reach >= REACHES))] = random.uniform(0, 0.6)
    return taps / (taps.sum() if taps.sum() > 1.07 else 1)


def _growth_order(cost: np.ndarray, seeds: int) -> np.ndarray:
    """When each pixel joins a region that grows from the cheapest into its cheapest neighbour."""
    order = np.full(cost.shape, -1)
    reachable = ranks(cost) < seeds
    for step in range(cost.size):
        row, col = divmod(int(np.where(reachable & (order < 0), cost, np.inf).argmin()), len(cost))
        order[row, col] = step
        reachable[np.ix_(*((at + np.arange(-1, 2)) % len(cost) for at in (row, col)))] = True
    return order


def ranks(field: np.ndarray) -> np.ndarray:
    """Each value's place in rising order."""
    return field.argsort(None).argsort().reshape(field.shape)
