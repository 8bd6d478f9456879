"""Halftones by methods as programs really vary them, each with the recipe that made it.

A batch of one shape costs a few compilations in all, however many methods are drawn.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import fft, ndimage

from halftone_jax.data import diffusions, drawings, random_methods, random_screens
from halftone_jax.methods import dbs
from halftone_jax.methods.catalog import KERNELS, METHODS
from halftone_jax.methods.diffusion.tap_grid import GRID, ORIGIN, weights_of
from halftone_jax.methods.dot_diffusion import DotDiffusion

type Random = np.random.Generator
OTHER_KERNEL_DISTANCE = 0.085
"""A kernel is another one if a share differs by this much from each kernel of the catalog."""

_GRIDS = {name: weights_of(kernel) for name, kernel in KERNELS.items()}
_FOUR_TAPS = [0, 1, 1, 1], ORIGIN + np.array([1, -1, 0, 1])
_search_from = jax.jit(dbs.search_from)


class Draw(NamedTuple):
    """An upright halftone, and how it was made.

    Attributes:
        dots: uint8 [height, width], with 1 for white.
        kind: Of the method.
        family: As in the catalog.
        method: The catalog's method that this is a variant of, if any.
        weights: A kernel's shares on the `tap_grid`. Of a variable kernel, their mean.
        serpentine: Whether a kernel's odd rows ran backwards.
        thresholds: A screen's plane [height, width]. A pixel is white where gray / 255 is above it.
        tile: What repeats in that plane from the top left, if anything does.
    """

    dots: np.ndarray
    kind: str = ""
    family: str = ""
    method: str | None = None
    weights: np.ndarray | None = None
    serpentine: bool = False
    thresholds: np.ndarray | None = None
    tile: np.ndarray | None = None


def draw(random: Random, kind: str, gray: np.ndarray, **options: str) -> list[Draw]:
    """A halftone of each uint8 picture [n, height, width], by methods of one of the `KINDS`.

    The two kinds with a moving threshold take the name of a `kernel` to use for all.
    """
    family, make = _KINDS[kind]
    return [
        made._replace(dots=made.dots.astype(np.uint8), kind=kind, family=family)
        for made in make(random, gray, **options)
    ]


def with_hard_tones(random: Random, gray: np.ndarray) -> np.ndarray:
    """Square uint8 pictures, of which some are now very dark, very light, or ramps."""

    def one(picture: np.ndarray) -> np.ndarray:
        if (kind := random.random()) > 0.15:
            return picture
        if kind > 0.11:
            return drawings.ramp(random, len(picture))
        curve = np.linspace(0, 1, 256) ** random.uniform(1, 3) * random.uniform(20, 130)
        table = curve if kind > 0.03 else 255 - curve[::-1]
        return table.round().astype(np.uint8).take(picture)

    return np.stack([one(picture) for picture in gray])


def _searched(random: Random, gray: np.ndarray) -> list[Draw]:
    """DBS with one eye and one early stop for all, and a start for each."""
    eye = str(random.choice(list(dbs.EYE_MODELS), p=[0.6, 0.2, 0.2]))
    if eye == "gaussian":
        sigma = float(np.exp(random.uniform(np.log(0.7), np.log(2.2))))
        size = min(2 * round(sigma * random.uniform(2, 3.5)) + 1, 11)
    else:
        sigma, size = random.uniform(0.55, 1.25), int(random.choice([9, 11, 11]))
    taps = dbs.DBS(sigma, size, eye).autocorrelation
    # A few shapes serve all eyes.
    length = 13 if taps.shape[1] <= 13 else 21
    taps = np.pad(taps, [(0, 0), ((length - taps.shape[1]) // 2,) * 2])

    grids = np.tile(_GRIDS["floyd_steinberg"], (len(gray), 1, 1))
    diffused = diffusions.exact(gray, grids, serpentine=False) > 0
    noisy = gray > random.integers(255, size=gray.shape, dtype=np.uint8)
    screened = gray > 255 * random_screens.laid(_tile("bayer_8"), gray.shape[1:])
    starts = noisy, diffused, screened, gray > 127
    choices = random.choice(len(starts), len(gray), p=[0.5, 0.3, 0.08, 0.12])
    start = np.stack([starts[choice][row] for row, choice in enumerate(choices)])
    sweeps = np.int32(random.choice([2, 3, 5, 8, 12, 30]))
    dots = _search_from(start, gray, taps, np.array(gray.shape[1:], np.int32), sweeps)
    return [Draw(page, method="dbs") for page in np.asarray(dots)]


def _fourier_searched(random: Random, gray: np.ndarray) -> list[Draw]:
    """In turn, puts back the picture's slow waves and clips ever more pixels.

    This is the iterative Fourier transform algorithm, after Broja, Wyrowski and Bryngdahl.
    """
    target, (height, width) = gray / np.float32(255), gray.shape[1:]
    cutoffs = random.uniform(0.14, 0.3, (len(gray), 1, 1))
    is_slow = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)) < cutoffs
    dots = (target > random.random(gray.shape, np.float32)).astype(np.float32)
    for margin in np.linspace(0, 0.5, random.integers(12, 41)).tolist():
        dots += 1.5 * fft.irfft2(fft.rfft2(target - dots) * is_slow, (height, width))
        dots = np.maximum(dots * (dots > margin), dots >= 1 - margin).clip(0, 1)
    return [Draw(page) for page in dots > 0.5]


def _along_curves(random: Random, gray: np.ndarray) -> list[Draw]:
    """Without clusters, this is Riemersma's method with a memory of one pixel."""
    clusters = random.choice([1, 1, 2, 3, 4, 5, 5, 5, 7, 9], len(gray)).tolist()
    return [
        Draw(diffusions.along_curve(picture, cluster), method="riemersma" if cluster == 1 else None)
        for picture, cluster in zip(gray, clusters, strict=True)
    ]


def _variable(random: Random, gray: np.ndarray) -> list[Draw]:
    """The published tables and new ones, looked up by the input or by the modified value."""
    names = [("ostromoukhov", "zhou_fang", None)[k] for k in random.integers(3, size=len(gray))]
    tables = np.stack([_published_table(name) if name else _new_table(random) for name in names])
    by_value, serpentine = random.random((2, len(gray))) < [[0.7], [0.7]]
    habits = diffusions.Habits(by_value, serpentine, *np.zeros((2, len(gray))))
    return _by_tables(random, gray, names, tables, habits)


def _unsteady(pull: float, wobble: float, random: Random, gray: np.ndarray) -> list[Draw]:
    """Floyd and Steinberg's shares, with up to this much hysteresis and wobble."""
    tables = np.tile([*_GRIDS["floyd_steinberg"][_FOUR_TAPS], 0], (len(gray), 256, 1))
    serpentine = random.random(len(gray)) < 0.8
    names = ["floyd_steinberg" + "_serpentine" * turns for turns in serpentine.tolist()]
    strengths = np.outer([pull, wobble], random.uniform(0.25, 1, len(gray)))
    habits = diffusions.Habits(np.zeros(len(gray), bool), serpentine, *strengths)
    return _by_tables(random, gray, names, tables, habits)


def _by_tables(
    random: Random,
    gray: np.ndarray,
    names: Sequence[str | None],
    tables: np.ndarray,
    habits: diffusions.Habits,
) -> list[Draw]:
    noise = random.integers(128, size=gray.shape, dtype=np.uint8)
    dots = np.asarray(diffusions.by_tables(gray, noise, tables, habits))
    grids = np.zeros((len(gray), *GRID))
    for grid, table, picture in zip(grids, tables, gray, strict=True):
        grid[_FOUR_TAPS] = table[picture[::8, ::8], :4].mean((0, 1))
    return [
        Draw(page, method=name, weights=grid, serpentine=bool(turns))
        for page, name, grid, turns in zip(dots, names, grids, habits.serpentine, strict=True)
    ]


@functools.cache
def _published_table(name: str) -> np.ndarray:
    kernel: Any = METHODS[name]
    weights, half = np.array(kernel.weights), np.zeros((128, 5))
    half[:, :3] = weights / weights.sum(1, keepdims=True)
    half[:, 4] = np.array(kernel.modulation or 0) / 100
    return np.concatenate([half, half[::-1]])


def _new_table(random: Random) -> np.ndarray:
    keys = np.linspace(0, 127, random.integers(3, 12))
    shares = random.dirichlet([3, 1.5, 2, random.choice([0.02, 1])], len(keys))
    strengths = random.random((len(keys), 1)) * random.choice([0, 0, 0.6])
    half = np.stack([np.interp(range(128), keys, row) for row in np.hstack([shares, strengths]).T])
    return np.concatenate([half.T, half.T[::-1]])


def _modulated(random: Random, gray: np.ndarray, kernel: str = "") -> list[Draw]:
    """The threshold moves with white noise, blue noise or a screen."""

    def plane() -> np.ndarray:
        strength = 255 * random.uniform(0.08, 0.7)
        if random.random() < 0.6:
            return strength * (random.random(gray.shape[1:], np.float32) - 0.5)
        screen = random.choice(["bayer_4", "bayer_8", "dbs_screen", "dbs_screen", "clustered_4"])
        return 0.6 * strength * (random_screens.laid(_tile(screen), gray.shape[1:]) - 0.5)

    return _thresholded(random, gray, 127.5 + np.stack([plane() for _ in gray]), kernel)


def _edge_enhanced(random: Random, gray: np.ndarray, kernel: str = "") -> list[Draw]:
    """The threshold falls with the input (Eschbach and Knox, 1991), or with its detail."""

    def plane(picture: np.ndarray) -> np.ndarray:
        if random.random() < 0.65:
            return random.choice([-0.5, *random.uniform(0.3, 3, 5)]) * (picture - 127.5)
        blurred = ndimage.uniform_filter(picture, int(random.choice([3, 5, 7])))
        return random.uniform(0.5, 4) * (picture - blurred)

    planes = np.stack([*map(plane, gray.astype(np.float32))])
    return _thresholded(random, gray, 127.5 - planes, kernel)


def _thresholded(
    random: Random, gray: np.ndarray, thresholds: np.ndarray, kernel: str
) -> list[Draw]:
    """Without a `kernel`, mostly by the catalog's, and most often by Floyd and Steinberg's."""
    serpentine = KERNELS[kernel].serpentine if kernel else bool(random.random() < 0.35)
    usual = [name for name, spec in KERNELS.items() if spec.serpentine == serpentine]
    choices = [kernel] if kernel else [*usual, *usual[:1] * 8, *usual[1:3], *[None] * 4]
    names = [choices[k] for k in random.integers(len(choices), size=len(gray))]
    grids = np.stack([_GRIDS[name] if name else _other_kernel(random) for name in names])
    planes = thresholds.astype(np.float32)
    dots = np.asarray(diffusions.with_thresholds(gray, planes, grids, serpentine=serpentine))
    return [
        Draw(page, method=name, weights=grid, serpentine=serpentine)
        for page, name, grid in zip(dots, names, grids, strict=True)
    ]


def _other_kernels(random: Random, gray: np.ndarray) -> list[Draw]:
    grids, serpentine = np.stack([_other_kernel(random) for _ in gray]), random.random() < 0.3
    # The same program as for a moving threshold, which saves compilations.
    half = np.full(gray.shape, 127.5, np.float32)
    dots = np.asarray(diffusions.with_thresholds(gray, half, grids, serpentine=serpentine))
    return [
        Draw(page, weights=grid, serpentine=serpentine)
        for page, grid in zip(dots, grids, strict=True)
    ]


def _other_kernel(random: Random) -> np.ndarray:
    return random_methods.other_kernel(random, np.stack([*_GRIDS.values()]), OTHER_KERNEL_DISTANCE)


def _other_classes(random: Random, gray: np.ndarray) -> list[Draw]:
    known = [spec for spec in METHODS.values() if isinstance(spec, DotDiffusion)]
    spec = random_methods.class_matrix(random, known)
    return [Draw(page) for page in diffusions.by_classes(gray, spec.classes, spec.weights)]


def _tiled(random: Random, gray: np.ndarray) -> list[Draw]:
    return [
        _screened(picture, random_screens.laid(tile, picture.shape))._replace(tile=tile)
        for picture, tile in zip(gray, random_screens.tiles(random, len(gray)), strict=True)
    ]


def _by_planes(plane: Callable[..., np.ndarray], random: Random, gray: np.ndarray) -> list[Draw]:
    return [_screened(picture, plane(random, picture.shape)) for picture in gray]


def _screened(picture: np.ndarray, thresholds: np.ndarray) -> Draw:
    return Draw(picture / np.float32(255) > thresholds, thresholds=thresholds)


def _noisy(random: Random, gray: np.ndarray) -> list[Draw]:
    """Uniform noise, mostly over the whole range, or triangular or Gaussian noise."""

    def noise() -> np.ndarray:
        first, second = random.random((2, *gray.shape[1:]), np.float32) - 0.5
        if (kind := random.random()) < 0.8:
            return first * (1 if kind < 0.65 else random.uniform(0.7, 1))
        if kind < 0.9:
            return (first + second) * random.uniform(0.5, 0.7)
        return random.normal(0, random.uniform(0.22, 0.33), first.shape)

    return [Draw(picture > 255 * (0.5 + noise()), method="random") for picture in gray]


@functools.cache
def _tile(name: str) -> np.ndarray:
    screen: Any = METHODS[name]
    return screen.tile.astype(np.float32)


_KINDS: dict[str, tuple[str, Callable[..., list[Draw]]]] = {
    "dbs": ("iterative", _searched),
    "fourier_search": ("iterative", _fourier_searched),
    "variable_kernel": ("error_diffusion", _variable),
    "modulated_threshold": ("error_diffusion", _modulated),
    "edge_enhanced": ("error_diffusion", _edge_enhanced),
    "output_feedback": ("error_diffusion", functools.partial(_unsteady, 1.2, 0)),
    "perturbed_weights": ("error_diffusion", functools.partial(_unsteady, 0, 1)),
    "curve_clusters": ("error_diffusion", _along_curves),
    "random_kernel": ("error_diffusion", _other_kernels),
    "class_matrix": ("dot_diffusion", _other_classes),
    "random_screen": ("ordered", _tiled),
    "gradient_noise": ("ordered", functools.partial(_by_planes, random_screens.gradient_noise)),
    "tilted_screen": ("ordered", functools.partial(_by_planes, random_screens.tilted_dots)),
    "line_screen": ("ordered", functools.partial(_by_planes, random_screens.tilted_lines)),
    "rotated_bayer": ("ordered", functools.partial(_by_planes, random_screens.turned_tile)),
    "bit_pattern": ("ordered", functools.partial(_by_planes, random_screens.bit_pattern)),
    "random_dither": ("random", _noisy),
}
KINDS: Mapping[str, str] = MappingProxyType({kind: pair[0] for kind, pair in _KINDS.items()})
"""The family of each kind of method."""
