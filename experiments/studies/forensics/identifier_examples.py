"""The identifier's examples: pages of each class, read by the very steps that `identify` takes."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

import halftone_jax as hj
from experiments.studies.forensics.pattern_fitting import PatternExample
from halftone_jax.data import (
    augmentation,
    diffusions,
    drawings,
    printing,
    random_methods,
    sources,
    strange_methods,
    stream,
)
from halftone_jax.data import varied_methods as varied
from halftone_jax.data.stream import Random
from halftone_jax.features.busy_tiles import SIDE, busy_tiles
from halftone_jax.features.local_patterns import features_by_tile, pattern_features
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.grays import MOST_GRAYS
from halftone_jax.forensics.identify.grid import light_and_dark
from halftone_jax.methods.diffusion.tap_grid import weights_of

PAGES_AT_ONCE = 32
_SINGLE_TILES = 6
_OTHER_SHARES = 6, 14, 5, 5, 10  # Of `identifier.OTHER_CLASSES`.
_PRINT_SHARE, _FREE_SCREEN_SHARE = 2, 2.5
_VARIED_SHARES = {
    "dbs": 4,
    "variable_kernel": 3,
    "modulated_threshold": 3.5,
    "edge_enhanced": 3,
    "random_screen": 5,
    "gradient_noise": 1.5,
    "tilted_screen": 2,
    "line_screen": 1.2,
    "random_dither": 1,
    "fourier_search": 1.2,
    "output_feedback": 1.5,
    "perturbed_weights": 0.6,
    "curve_clusters": 1.5,
    "rotated_bayer": 1.2,
    "bit_pattern": 1.5,
}
_VARIED_METHODS = {"dbs": "dbs", "random_dither": "random"}
_LEAST_TOTAL_DISTANCE = 0.26  # Over all shares. Many small differences make another kernel too.
_SCAN_SIDE = 128

Pages = Iterable[tuple[np.ndarray, str, str]]
"""Gray indices, their class, and a method whose halftones have the same symmetries."""


def pictures(random: Random, photos: np.ndarray, count: int) -> np.ndarray:
    gray = augmentation.pictures(random, photos, count, zoom=6, drawn=0.18)
    return np.concatenate([gray[: count // 4], varied.with_hard_tones(random, gray[count // 4 :])])


def training_sources(
    photos: np.ndarray, methods: Sequence[str], screens: Sequence[np.ndarray]
) -> stream.Sources:
    """Sources for all classes and their shares, given the known screens and the other methods."""
    named = [name for name in methods if name != identifier.OTHER_SEARCH]
    specs = [hj.METHODS[name] for name in (*named, "floyd_steinberg")]
    kernels = np.stack([weights_of(spec) for spec in specs if isinstance(spec, hj.Kernel)])
    matrices = [spec for spec in specs if isinstance(spec, hj.DotDiffusion)]
    cheap = [name for name in named if hj.METHODS[name].family != "iterative"]
    classes = *methods, *identifier.OTHER_CLASSES

    def pages(name: str, random: Random, gray: np.ndarray) -> np.ndarray | list[np.ndarray]:
        match name:
            case identifier.SCREEN:
                return sources.by_screens(random, gray, screens)
            case identifier.OTHER_KERNEL:
                grids = np.stack([_other_kernel(random, kernels) for _ in gray])
                return sources.by_kernels(random, gray, grids, serpentine=random.random() < 0.25)
            case identifier.OTHER_CLASS_MATRIX:
                spec = random_methods.class_matrix(random, matrices)
                return diffusions.by_classes(gray, spec.classes, spec.weights).astype(np.uint8)
            case identifier.RESAMPLED:
                made_by = random.choice([*cheap, *[identifier.SCREEN] * (1 + len(cheap) // 2)])
                return [
                    augmentation.resampled(random, page) for page in pages(made_by, random, gray)
                ]
            case identifier.NOT_HALFTONE:
                return sources.no_halftones(random, gray)
        return sources.by_method(random, gray, hj.METHODS[name])

    def of_class(name: str, random: Random, gray: np.ndarray) -> Pages:
        return ((page, name, name) for page in pages(name, random, gray))

    def examples(make: Callable[..., Pages], random: Random) -> Iterator[PatternExample]:
        words = busy_tiles(drawings.text(random, photos.shape[-1]) > 128).pixels & 1
        for page, name, like in make(random, pictures(random, photos, PAGES_AT_ONCE)):
            if page.max() >= MOST_GRAYS:  # Continuous tone.
                page = light_and_dark(busy_tiles(page)).indices(page)
            orientation = str(random.choice(ORIENTATIONS))
            for features in _samples(random, orient(page, orientation), words):
                yield PatternExample.of(features, classes.index(name), like, orientation)

    shares: dict[Callable[..., Pages], float]
    shares = {_scanned_prints: _PRINT_SHARE, _free_screens: _FREE_SCREEN_SHARE}
    others = zip(identifier.OTHER_CLASSES, _OTHER_SHARES, strict=True)
    for name, share in (*((name, _share(name)) for name in named), *others):
        shares[functools.partial(of_class, name)] = share
    families = {family for name, family in identifier.UNKNOWN_FAMILIES.items() if name in classes}
    for kind, share in _VARIED_SHARES.items():
        if varied.KINDS[kind] in families or _VARIED_METHODS.get(kind) in methods:
            shares[functools.partial(_variants, kind, methods)] = share
    return {functools.partial(examples, make): share for make, share in shares.items()}


def _share(name: str) -> float:
    if name not in hj.GUO_CLASSES:
        return 1
    return 3 if isinstance(hj.METHODS[name], hj.Kernel) else 1.3


def _other_kernel(random: Random, known: np.ndarray) -> np.ndarray:
    """Some have the negative shares that optimised kernels have."""
    if random.random() < 0.16:
        return random_methods.sharpened_kernel(random)
    distances = varied.OTHER_KERNEL_DISTANCE, _LEAST_TOTAL_DISTANCE
    grid = random_methods.other_kernel(random, known, *distances)
    if random.random() < 0.1:
        bent = np.where((grid < 0.08) & (random.random(grid.shape) < 0.5), -grid, grid)
        if bent.sum() > 0.7:
            return bent / bent.sum()
    return grid


def _variants(kind: str, methods: Sequence[str], random: Random, gray: np.ndarray) -> Pages:
    """A variant keeps its method's name, if that is a class."""
    unnamed = {family: name for name, family in identifier.UNKNOWN_FAMILIES.items()}
    for picture, draw in zip(gray, varied.draw(random, kind, gray), strict=True):
        name = draw.method if draw.method and draw.method in methods else unnamed[draw.family]
        page = draw.dots
        if draw.thresholds is not None and random.random() < 0.1:
            steps = random.choice([2, 3, 3, 7, 15])
            page = (picture * (steps / 255) + 0.999 * (1 - draw.thresholds)).astype(np.uint8)
        is_raster = kind == "variable_kernel" and name in methods and not draw.serpentine
        yield page, name, "floyd_steinberg" if is_raster else name


def _free_screens(random: Random, gray: np.ndarray) -> Pages:
    for picture in gray:
        dots = strange_methods.by_free_screen(random, picture)
        yield dots.view(np.uint8), identifier.SCREEN, identifier.SCREEN


def _scanned_prints(random: Random, gray: np.ndarray) -> Pages:
    """1-bit scans, to tell from a digital screen that is tilted as theirs are."""
    parts = gray[:, :_SCAN_SIDE, :_SCAN_SIDE]
    for key, picture in zip(sources.keys(random, len(gray)), parts, strict=True):
        scan = printing.random_scan(key, picture, output="bilevel", pitches=(3, 14)).pixels
        yield (np.asarray(scan) > 127).view(np.uint8), identifier.RESAMPLED, identifier.RESAMPLED


def _samples(random: Random, page: np.ndarray, words: np.ndarray) -> list[np.ndarray]:
    """Features of the whole page, a part, single tiles and a part of one."""
    if random.random() < 0.05:  # A harsh JPEG flips some dots.
        page = page ^ (random.random(page.shape) < random.uniform(0, 0.005))
    bits = random.permutation(busy_tiles(page).pixels)[: identifier.NETWORK_TILES] & 1
    height, width = 8 * random.integers(2, 9, 2)
    parts = [bits, bits[-random.integers(2, 8) :], bits[-1:, :height, :width]]
    if random.random() < 0.3 and bits.shape[1:] == (SIDE, SIDE):  # Text outshone some tiles.
        share = random.uniform(0.15, 1)
        kept = bits[: math.ceil(share * len(bits))]
        parts[1] = np.concatenate([kept, words[int(share * len(words)) :]])
    return [*map(pattern_features, parts), *features_by_tile(bits[:_SINGLE_TILES])]
