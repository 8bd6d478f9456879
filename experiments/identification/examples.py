"""Turns pages into labelled examples, by the very steps that `identify` takes."""

import concurrent.futures
import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

import halftone_jax as hj
from experiments.identification import pictures
from experiments.identification.sources import Sources
from experiments.runner import logs
from halftone_jax.core import cores
from halftone_jax.features.busy_tiles import SIDE, Tiles, busy_tiles
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.identify import class_signatures, identifier

FEATURE_STEPS = 16
"""Features are kept as int8, in this many steps per unit."""
_SINGLE_TILES = 6
_OTHER_SHARES = {
    identifier.SCREEN: 7,
    identifier.OTHER_KERNEL: 16,
    identifier.OTHER_CLASS_MATRIX: 5,
    identifier.RESAMPLED: 5,
    identifier.NOT_HALFTONE: 10,
}


class Examples(NamedTuple):
    """Features, the class, and the orientations that cannot be told from the true one."""

    features: np.ndarray
    labels: np.ndarray
    orientations: np.ndarray


def make_examples(
    photos: np.ndarray,
    methods: Sequence[str],
    screens: Sequence[np.ndarray],
    batches: int,
    seed: int,
) -> Examples:
    """Examples from this many batches of pages, with the common methods more often."""
    random = np.random.default_rng(seed)
    pool = pictures.picture_pool(random, photos, min(8 * len(photos), 4 * batches))
    texts = np.stack([pictures.text(random, pool.shape[-1]) for _ in range(1 + len(pool) // 8)])
    shares = np.array([_share(name) for name in methods] + list(_OTHER_SHARES.values()))
    labels = np.searchsorted(np.cumsum(shares) / shares.sum(), (np.arange(batches) + 0.5) / batches)
    make = functools.partial(_batch, Sources(pool, texts, methods, screens))
    with concurrent.futures.ThreadPoolExecutor(cores.COUNT) as threads:
        made = threads.map(make, random.spawn(batches), random.permutation(labels))
        parts = list(logs.progress(made, "halftoning", total=batches, unit="batch"))
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def signatures_of(methods: Iterable[str], photos: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The signature of each dot diffusion among the methods."""
    random = np.random.default_rng(seed)
    gray = pictures.varied(random, pictures.picture_pool(random, photos, 128), 128)
    return {
        name: class_signatures.learn_signature(
            map(busy_tiles, np.asarray(hj.halftone(gray, spec))),
            period=math.lcm(*np.shape(spec.classes)),
        )
        for name in methods
        if isinstance(spec := hj.METHODS[name], hj.DotDiffusion)
    }


def _share(name: str) -> float:
    if name not in hj.GUO_CLASSES:
        return 1
    return 3 if isinstance(hj.METHODS[name], hj.Kernel) else 1.3


def _batch(sources: Sources, random: np.random.Generator, label: int) -> Examples:
    name = (*sources.methods, *identifier.OTHER_CLASSES)[label]
    features, orientations = [], []
    for page in sources.pages(random, name):
        orientation = str(random.choice(ORIENTATIONS))
        for tiles in _samples(random, orient(page, orientation), sources.texts):
            features.append(np.round(identifier.network_input(tiles) * FEATURE_STEPS))
            orientations.append(_lookalikes(name, orientation))
    packed = np.clip(features, -127, 127).astype(np.int8)
    return Examples(packed, np.full(len(packed), label), np.array(orientations))


def _samples(random: np.random.Generator, page: np.ndarray, texts: np.ndarray) -> list[Tiles]:
    """The whole page, a part, single tiles and a part of one: every amount of evidence."""
    if random.random() < 0.05:  # A harsh JPEG flips some dots.
        page = page ^ (random.random(page.shape) < random.uniform(0, 0.005))
    pixels = random.permutation(busy_tiles(page).pixels)
    height, width = 8 * random.integers(2, 9, 2)
    parts = [pixels, pixels[-random.integers(2, 8) :], pixels[-1:, :height, :width]]
    if random.random() < 0.3 and pixels.shape[1:] == (SIDE, SIDE):  # Text outshone some tiles.
        words = busy_tiles(texts[random.integers(len(texts))] > 128).pixels & 1
        share = random.uniform(0.15, 1)
        parts[1] = np.concatenate(
            [pixels[: math.ceil(share * len(pixels))], words[int(share * len(words)) :]]
        )
    parts += [tile[None] for tile in pixels[:_SINGLE_TILES]]
    return [Tiles(part, np.zeros((len(part), 2), int)) for part in parts]


@functools.cache
def _lookalikes(name: str, orientation: str) -> np.ndarray:
    """Which orientations give halftones like those of this one."""
    spec = hj.METHODS.get(name)
    if isinstance(spec, hj.VariableKernel) or getattr(spec, "serpentine", False):
        symmetries = ["upright", "flip_left_right"]
    elif isinstance(spec, hj.Kernel):
        square = spec.origin == 0 and np.array_equal(spec.weights, np.transpose(spec.weights))
        symmetries = ["upright", "transpose"] if square else ["upright"]
    elif isinstance(spec, hj.DotDiffusion):
        symmetries = ["upright"]
    else:
        symmetries = list(ORIENTATIONS)
    probe = np.arange(4).reshape(2, 2)
    alike = [orient(orient(probe, symmetry), orientation).tolist() for symmetry in symmetries]
    return np.array([orient(probe, other).tolist() in alike for other in ORIENTATIONS])
