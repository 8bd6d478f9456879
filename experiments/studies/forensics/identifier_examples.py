"""The identifier's examples: pages of each class, read by the very steps that `identify` takes."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

import halftone_jax as hj
from experiments.studies.forensics.pattern_fitting import PatternExample
from halftone_jax.data import augmentation, drawings, random_methods, sources, stream
from halftone_jax.data.stream import Random
from halftone_jax.features.busy_tiles import SIDE, Tiles, busy_tiles
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.grays import MOST_GRAYS
from halftone_jax.forensics.identify.grid import light_and_dark
from halftone_jax.methods.diffusion.tap_grid import weights_of

PAGES_AT_ONCE = 32
_OTHER_KERNEL_DISTANCE = 0.085
_SINGLE_TILES = 6
_OTHER_SHARES = 7, 16, 5, 5, 10  # Of `identifier.OTHER_CLASSES`.

pictures = functools.partial(augmentation.pictures, zoom=6, drawn=0.2)


def by_class(
    photos: np.ndarray, methods: Sequence[str], screens: Sequence[np.ndarray]
) -> stream.Sources:
    """A source for each class and its share, given the known screens and the other methods."""
    specs = [hj.METHODS[name] for name in (*methods, "floyd_steinberg")]
    kernels = np.stack([weights_of(spec) for spec in specs if isinstance(spec, hj.Kernel)])
    matrices = [spec for spec in specs if isinstance(spec, hj.DotDiffusion)]
    cheap = [name for name in methods if hj.METHODS[name].family != "iterative"]
    classes = *methods, *identifier.OTHER_CLASSES

    def pages(name: str, random: Random, gray: np.ndarray) -> np.ndarray | list[np.ndarray]:
        match name:
            case identifier.SCREEN:
                return sources.by_screens(random, gray, screens)
            case identifier.OTHER_KERNEL:
                grids = [
                    random_methods.other_kernel(random, kernels, _OTHER_KERNEL_DISTANCE)
                    for _ in gray
                ]
                return sources.by_kernels(
                    random, gray, np.stack(grids), serpentine=random.random() < 0.25
                )
            case identifier.OTHER_CLASS_MATRIX:
                return sources.by_method(
                    random, gray, random_methods.class_matrix(random, matrices)
                )
            case identifier.RESAMPLED:
                made_by = random.choice([*cheap, *[identifier.SCREEN] * (1 + len(cheap) // 2)])
                return [
                    augmentation.resampled(random, page) for page in pages(made_by, random, gray)
                ]
            case identifier.NOT_HALFTONE:
                return sources.no_halftones(random, gray)
        return sources.by_method(random, gray, hj.METHODS[name])

    def examples(name: str, random: Random) -> Iterator[PatternExample]:
        label = classes.index(name)
        words = busy_tiles(drawings.text(random, photos.shape[-1]) > 128).pixels & 1
        for page in pages(name, random, pictures(random, photos, PAGES_AT_ONCE)):
            if page.max() >= MOST_GRAYS:  # Continuous tone.
                page = light_and_dark(busy_tiles(page)).indices(page)
            orientation = str(random.choice(ORIENTATIONS))
            for tiles in _samples(random, orient(page, orientation), words):
                yield PatternExample.of(identifier.network_input(tiles), label, name, orientation)

    shares = zip(classes, (*map(_share, methods), *_OTHER_SHARES), strict=True)
    return {functools.partial(examples, name): share for name, share in shares}


def _share(name: str) -> float:
    if name not in hj.GUO_CLASSES:
        return 1
    return 3 if isinstance(hj.METHODS[name], hj.Kernel) else 1.3


def _samples(random: Random, page: np.ndarray, words: np.ndarray) -> list[Tiles]:
    """The whole page, a part, single tiles and a part of one: every amount of evidence."""
    if random.random() < 0.05:  # A harsh JPEG flips some dots.
        page = page ^ (random.random(page.shape) < random.uniform(0, 0.005))
    pixels = random.permutation(busy_tiles(page).pixels)
    height, width = 8 * random.integers(2, 9, 2)
    parts = [pixels, pixels[-random.integers(2, 8) :], pixels[-1:, :height, :width]]
    if random.random() < 0.3 and pixels.shape[1:] == (SIDE, SIDE):  # Text outshone some tiles.
        share = random.uniform(0.15, 1)
        kept = pixels[: math.ceil(share * len(pixels))]
        parts[1] = np.concatenate([kept, words[int(share * len(words)) :]])
    parts += [tile[None] for tile in pixels[:_SINGLE_TILES]]
    return [Tiles(part, np.zeros((len(part), 2), int)) for part in parts]
