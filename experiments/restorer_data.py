"""What each expert of the restorer learns from: which halftones, and crops of them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from experiments.augmentation import turned, varied_photos
from halftone_jax.methods.catalog import METHODS, Spec
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.ordered import RimmedScreen, Screen
from halftone_jax.models import restorer

_CHUNK = 32
_CLAMPED = ("floyd_steinberg", "floyd_steinberg_serpentine")  # As Pillow and ImageMagick do them.
_WITH_LEVELS = ("floyd_steinberg", "jarvis", "floyd_steinberg_serpentine", "bayer_8", "dbs_screen")


class Lesson(NamedTuple):
    """The halftones of one expert.

    Attributes:
        specs: Used in equal parts.
        levels: None for the methods' own.
        any_orientation: Whether the expert must cope with all eight.
        with_thresholds: Whether it is given the screen's thresholds.
    """

    specs: tuple[Spec, ...]
    levels: int | None = None
    any_orientation: bool = False
    with_thresholds: bool = False


class Examples(NamedTuple):
    """Photos, and their encoded dots and thresholds with a halo around them."""

    gray: np.ndarray
    dots: np.ndarray
    thresholds: np.ndarray | None


def lessons() -> dict[str, Lesson]:
    """Every expert's lesson. All two-level screens share one expert."""
    methods = {name: spec for name, spec in METHODS.items() if name != "threshold"}
    two_level = tuple(spec for spec in methods.values() if spec.family != "multitone")
    screens = tuple(spec for spec in methods.values() if spec.family == "ordered")
    every = {
        restorer.BLIND: Lesson(two_level, any_orientation=True),
        restorer.SCREEN: Lesson(screens, any_orientation=True, with_thresholds=True),
    }
    for name, spec in methods.items():
        if spec.family == "multitone":
            every[name] = Lesson((spec,), any_orientation=True, with_thresholds=True)
        elif isinstance(spec, Kernel) and name in _CLAMPED:
            every[name] = Lesson((spec, spec, dataclasses.replace(spec, clamp=True)))
        elif spec.family != "ordered":
            every[name] = Lesson((spec,))
    for levels, name in restorer.BLIND_LEVELS.items():
        specs = tuple(METHODS[method] for method in _WITH_LEVELS)
        every.setdefault(name, Lesson(specs, levels, any_orientation=True))
    return every


def make_examples(
    lesson: Lesson, photos: np.ndarray, count: int, *, halo: int, random: np.random.Generator
) -> Examples:
    """At least `count` halftones of varied photos, and some of each spec."""
    rounds = -(-count // (_CHUNK * len(lesson.specs)))
    pairs = [
        pair for spec in lesson.specs * rounds for pair in _pairs(lesson, spec, photos, random)
    ]
    gray, inputs = map(np.stack, zip(*pairs, strict=True))
    inputs = np.pad(inputs, ((0, 0), (0, 0), (halo, halo), (halo, halo)))
    return Examples(gray, inputs[:, 0], inputs[:, 1] if lesson.with_thresholds else None)


def random_crops(
    examples: Examples, *, count: int, side: int, seed: int
) -> Callable[[int], Examples]:
    """A `batch_at`. Crops start at any pixel, so no expert relies on a pattern's phase."""
    total, size, _ = examples.gray.shape

    def windows_of(images: np.ndarray) -> np.ndarray:
        window = side + images.shape[-1] - size
        return np.lib.stride_tricks.sliding_window_view(images, (window, window), (1, 2))

    windows = jax.tree.map(windows_of, examples)

    def batch_at(step: int) -> Examples:
        random = np.random.default_rng([seed, step])
        rows = random.integers(0, total, count)
        # Drawing past the edges and clipping shows the borders as often as they occur.
        corners = random.integers(-side // 4, size - side + side // 4 + 1, (2, count))
        tops, lefts = corners.clip(0, size - side)
        return jax.tree.map(lambda window: window[rows, tops, lefts], windows)

    return batch_at


def _pairs(
    lesson: Lesson, spec: Spec, photos: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Photos, each with its dots and any thresholds stacked."""
    gray = varied_photos(photos, _CHUNK, random)
    keys = jax.random.split(jax.random.key(random.integers(2**31)), _CHUNK)
    dots = np.asarray(halftone(gray, spec, lesson.levels, key=keys))
    screen = spec.screen if isinstance(spec, RimmedScreen) else spec
    thresholds = []
    if lesson.with_thresholds and isinstance(screen, Screen):
        thresholds = [restorer.tiled(restorer.encode(screen.tile), (0, 0), gray.shape[1:])]
    for photo, codes in zip(gray, restorer.encode(np.linspace(0, 1, 256))[dots], strict=True):
        turn = int(random.integers(8)) if lesson.any_orientation else 0
        yield turned(photo, turn), turned(np.stack([codes, *thresholds]), turn)
