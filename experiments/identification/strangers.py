"""Methods outside the catalog, drawn at random."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from scipy import ndimage

import halftone_jax as hj
from experiments.identification.eight_bit import REACH, ROWS

Random = np.random.Generator


def kernel(random: Random, known: np.ndarray, least_distance: float) -> np.ndarray:
    """Shares that sum to 1, with one at least this far from its place in each of `known`."""
    known = known / known.sum((1, 2), keepdims=True)
    down, ahead = np.mgrid[:ROWS, -REACH : REACH + 1]
    causal = (down > 0) | (ahead > 0)
    while True:
        base = known[random.integers(len(known))]
        reach = random.choice([1, 2, 3], p=[0.3, 0.6, 0.1])
        near = causal & (down <= random.choice([1, reach, reach])) & (abs(ahead) <= reach)
        match random.integers(5):
            case 0:  # A typing mistake.
                grid = base.copy()
                grid[tuple(random.choice(np.argwhere(near | (base > 0))))] = random.uniform(0, 0.6)
            case 1:  # A known kernel with other weights.
                grid = base * random.lognormal(0, 0.7, base.shape)
            case _:
                falloff = np.hypot(down, ahead).clip(1) ** -random.uniform(0, 2)
                weights = random.gamma(random.choice([0.5, 1, 3]), size=near.shape) * falloff
                grid = weights * near * (random.random(near.shape) < random.choice([0.6, 1]))
        if grid.any() and abs(grid / grid.sum() - known).max((1, 2)).min() >= least_distance:
            return grid / grid.sum()


def class_matrix(random: Random, known: Sequence[hj.DotDiffusion]) -> hj.DotDiffusion:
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
    return hj.DotDiffusion(_ranks(field), [[corner, 1, corner], [1, 0, 1], [corner, 1, corner]])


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
    return (_ranks(field) + 0.5) / field.size


_DESIGNS = ("void_and_cluster", "void_and_cluster", "green_noise", "dbs_screen")


@functools.cache
def _designed(design: str, side: int, seed: int) -> np.ndarray:
    side = min(size for size in (8, 16, 48) if size >= min(side, 48))  # Each size compiles anew.
    return np.asarray(getattr(hj.screen_design, design)(jax.random.key(seed + 1), (side, side)))


def _growth_order(cost: np.ndarray, seeds: int) -> np.ndarray:
    """When each pixel joins a region that grows from the cheapest into its cheapest neighbour."""
    order = np.full(cost.shape, -1)
    reachable = _ranks(cost) < seeds
    for step in range(cost.size):
        row, col = divmod(int(np.where(reachable & (order < 0), cost, np.inf).argmin()), len(cost))
        order[row, col] = step
        reachable[np.ix_(*((at + np.arange(-1, 2)) % len(cost) for at in (row, col)))] = True
    return order


def _ranks(field: np.ndarray) -> np.ndarray:
    return field.argsort(None).argsort().reshape(field.shape)
