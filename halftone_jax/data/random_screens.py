"""Threshold screens of every kind, drawn at random: tiles, and planes that never repeat."""

from typing import Any

import jax
import numpy as np
from scipy import ndimage

from halftone_jax.data import random_methods
from halftone_jax.features.long_range_order import LONGEST_PERIOD
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.methods import screen_design
from halftone_jax.methods.catalog import METHODS

type Random = np.random.Generator
Shape = tuple[int, ...]
_SPOTS = 7
_INTERLEAVED = 52.9829189, 0.06711056, 0.00583715  # Jimenez, 2014.
_A_DITHERS = {np.bitwise_xor: (149, 1234, 512), np.add: (237, 119, 256)}
_GRAYS = np.array([0.1, 0.3, 0.5, 0.8])
_PLASTIC_NUMBER = 1.324717957244746  # Of Roberts's R2 sequence, 2018.


def tiles(random: Random, count: int) -> list[np.ndarray]:
    """Tiles of any period up to `LONGEST_PERIOD`: noise of any colour, dots, lines and lattices."""
    designed = _designed(random)  # One serves all, because it costs far more than the others.

    def one() -> np.ndarray:
        side = int(
            random.choice([12, 16, 24, 32, 32, 48, 64, 64, 128, int(random.integers(9, 129))])
        )
        match random.choice(7, p=[0.25, 0.25, 0.14, 0.04, 0.1, 0.12, 0.1]):
            case 0:
                field = random_methods.screen(random)
            case 1:
                field = designed[:side, :side] if random.random() < 0.4 else designed
            case 2:
                field = _coloured_noise(random, side)
            case 3:
                field = random.random((min(side, 64),) * 2)
            case 4:
                field = _recursive(random)
            case 5:
                field = _supercell(random, side)
            case _:
                field = _small(random)
        field = orient(field, str(random.choice(ORIENTATIONS))) * random.choice([-1, 1])
        return evened(np.roll(field, random.integers(field.shape), (0, 1)))

    return [one() for _ in range(count)]


def laid(tile: np.ndarray, shape: Shape) -> np.ndarray:
    """A tile repeated from the top left."""
    return np.tile(tile, -(-np.array(shape) // tile.shape))[: shape[0], : shape[1]]


def gradient_noise(random: Random, shape: Shape) -> np.ndarray:
    """The fractional part of a plane, as shaders dither: interleaved, R2, or any good slopes."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    rows, cols = rows + random.integers(1000), cols + random.integers(1000)
    if (kind := random.random()) < 0.35:
        gain, across, down = _INTERLEAVED
        plane = gain * ((across * cols + down * rows) % 1) % 1
    else:
        across, down = _PLASTIC_NUMBER ** np.array([-1, -2]) if kind < 0.55 else _slopes(random)
        plane = (across * cols + down * rows) % 1
    plane = abs(2 * plane - 1) if random.random() < 0.2 else plane
    return plane.clip(0.002, 0.998).astype(np.float32)


def turned_tile(random: Random, shape: Shape) -> np.ndarray:
    """A small dispersed tile, turned pixel by pixel (Ostromoukhov, Hersch and Amidror, 1994).

    At the angle of a Pythagorean triple, that maps the pixels one to one.
    """
    bayer: Any = METHODS[f"bayer_{random.choice([4, 8, 16])}"]
    tile = bayer.tile.astype(np.float32) if random.random() < 0.8 else evened(_recursive(random))
    angles = np.arctan2([3, 4, 5, 12], [4, 3, 12, 5])
    angle = random.choice([*angles[:2], *angles, random.uniform(0, np.pi / 2)])
    (rows, cols), cos, sin = np.indices(shape), np.cos(angle), np.sin(angle)
    down, across = np.rint([cos * rows - sin * cols, sin * rows + cos * cols]).astype(int)
    return tile[down % len(tile), across % len(tile)]


def bit_pattern(random: Random, shape: Shape) -> np.ndarray:
    """Thresholds by bit arithmetic on a pixel's place, as in Øyvind Kolås's "a dither"."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    rows, cols = rows + random.integers(512), cols + random.integers(512)
    join = np.bitwise_xor if random.random() < 0.8 else np.add
    stride, gain, size = _A_DITHERS[join]
    is_new = random.random() < 0.6
    while is_new:
        stride, gain = 2 * random.integers(128) + 1, random.integers(2048)
        is_new = _has_stripes(join(cols[:, :64], rows[:64] * stride) * gain % size / size)
    return ((join(cols, rows * stride) * gain % size + 0.5) / size).astype(np.float32)


def _has_stripes(thresholds: np.ndarray) -> bool:
    blurs = [ndimage.gaussian_filter(1.0 * (thresholds < gray), 2) for gray in _GRAYS]
    return bool(np.sqrt(np.mean((np.moveaxis(blurs, 0, -1) - _GRAYS) ** 2)) > 0.045)


def tilted_dots(random: Random, shape: Shape) -> np.ndarray:
    """Clustered dots of any pitch, angle and shape."""
    along, across = _axes(random, shape)
    spot = int(random.integers(_SPOTS))
    sample = np.sort(_spot(spot, *np.random.default_rng(0).random((2, 1024))))
    return _tone_curve(random, np.searchsorted(sample, _spot(spot, along, across)) / 1024)


def tilted_lines(random: Random, shape: Shape) -> np.ndarray:
    """Lines of any pitch and angle: straight, wavy, or crossed."""
    along, across = _axes(random, shape)
    if (kind := random.random()) < 0.15:
        along += random.uniform(0.1, 0.5) * np.sin(across * random.uniform(0.5, 2))
    lines = along % 1 if kind > 0.92 else abs(2 * (along % 1) - 1)
    if 0.15 < kind < 0.25:
        lines = 1 - (1 - np.minimum(lines, abs(2 * (across % 1) - 1))) ** 2
    return _tone_curve(random, lines)


def _axes(random: Random, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's place in a tilted grid, in cells."""
    pitch = np.exp(random.uniform(np.log(3), np.log(14)))
    angle = np.radians(random.choice([0, 45, 45, 15, 75, *random.uniform(0, 180, 5)]))
    rows, cols = (np.arange(n, dtype=np.float32) + 14 * random.random() for n in shape)
    cos, sin = float(np.cos(angle) / pitch), float(np.sin(angle) / pitch)
    return cos * cols - sin * rows[:, None], sin * cols + cos * rows[:, None]


def _spot(kind: int, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """A spot function: cosine, elliptical, round, Euclidean, diamond or square."""
    x, y = abs(2 * (along % 1) - 1), abs(2 * (across % 1) - 1)
    match kind:
        case 0 | 1 | 2:
            return np.cos(np.pi * x) + np.cos(np.pi * y) * (0.7 if kind == 2 else 1)
        case 3:
            return x**2 + y**2
        case 4:
            return np.where(x + y < 1, x**2 + y**2, 2 - (1 - x) ** 2 - (1 - y) ** 2)
        case 5:
            return x + y
    return np.maximum(x, y)


def _tone_curve(random: Random, thresholds: np.ndarray) -> np.ndarray:
    """Black dots or white ones. Some programs compare the gray with a bare cosine."""
    if random.random() < 0.1:
        thresholds = (1 - np.cos(np.pi * thresholds)) / 2
    thresholds = 1 - thresholds if random.random() < 0.5 else thresholds
    return thresholds.clip(0.002, 0.998).astype(np.float32)


def _slopes(random: Random) -> np.ndarray:
    """Slopes whose first harmonics are all too fine to be seen as stripes."""
    while True:
        slopes = random.random(2)
        harmonics = (np.arange(1, 6)[:, None] * slopes + 0.5) % 1 - 0.5
        if (np.hypot(*harmonics.T) > 0.3 / np.arange(1, 6)).all():
            return slopes


def _designed(random: Random) -> np.ndarray:
    """Of a few sizes, because each is compiled."""
    key = jax.random.key(random.integers(2**31))
    if (kind := random.random()) < 0.2:
        design = screen_design.dbs_screen if kind < 0.1 else screen_design.green_noise
        return np.asarray(design(key, (48, 48)))
    side = int(random.choice([16, 32, 64, 64, LONGEST_PERIOD, LONGEST_PERIOD]))
    sigma = random.choice([1.5, 1.5, 1.9, random.uniform(1, 2.5)])
    return np.asarray(screen_design.void_and_cluster(key, (side, side), sigma))


def _coloured_noise(random: Random, side: int) -> np.ndarray:
    """Noise that is filtered and evened out in turn, until it is blue or green."""
    field, sigma = random.random((side, side)), random.uniform(0.7, 2)
    clustering = random.choice([0, random.uniform(0.4, 0.8)]) * sigma
    for _ in range(random.integers(1, 6)):
        fine, coarse = (ndimage.gaussian_filter(field, s, mode="wrap") for s in (clustering, sigma))
        field = evened(fine - coarse)
    return field


def _recursive(random: Random) -> np.ndarray:
    """Bayer's construction from any small orders, which also gives dispersed clusters."""
    field = np.zeros((1, 1))
    for _ in range(random.integers(2, 5)):
        side = int(random.choice([2, 2, 2, 3]))
        order = random.permutation(side**2).reshape(side, side)
        field = np.tile(field, (side, side)) * side**2 + np.kron(order, np.ones_like(field))
    return field


def _supercell(random: Random, side: int) -> np.ndarray:
    """Many dots at a rational angle, as a printer's screen has."""
    pitch, angle = random.uniform(3, min(side, 12)), random.uniform(0, np.pi / 2)
    down, right = np.round(side / pitch * np.array([np.sin(angle), np.cos(angle)]))
    rows, cols = np.mgrid[:side, :side] / side + random.random((2, 1, 1))
    spot = _spot(
        int(random.integers(_SPOTS)), down * rows + right * cols, right * rows - down * cols
    )
    return spot + random.normal(0, random.choice([1e-6, 0.02]), spot.shape)


def _small(random: Random) -> np.ndarray:
    """A small oblong: any order, or a lattice's."""
    shape = random.integers(3, 12, 2).tolist()
    if random.random() < 0.5:
        return random.random(shape)
    return np.tensordot(_slopes(random), np.indices(shape), 1) % 1


def evened(field: np.ndarray) -> np.ndarray:
    """Thresholds in the same order, spread evenly so that they keep the tones."""
    return ((random_methods.ranks(field) + 0.5) / field.size).astype(np.float32)
