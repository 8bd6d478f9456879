"""Trains the model that tells whether a palette picture was dithered, and how."""

import dataclasses
import functools
import io
import math
from collections.abc import Iterator

import numpy as np
from flax import nnx
from PIL import Image
from scipy import ndimage

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.pattern_fitting import PatternExample, fit_patterns
from halftone_jax.data import palette_pictures, splits, stream
from halftone_jax.data.palette_programs import ANY_SCREEN, OTHER_KERNEL, UNDITHERED
from halftone_jax.features import palette_patterns
from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.identify import palette_verdicts
from halftone_jax.methods.catalog import KERNELS, METHODS
from halftone_jax.models import networks

_SIDE = 192
_ARTWORK = 0.06  # Of the pictures.
_SHARES = {
    UNDITHERED: 50,
    **{name: 0.4 if kernel.serpentine else 1 for name, kernel in KERNELS.items()},
    **{"floyd_steinberg": 11, "floyd_steinberg_serpentine": 10, "sierra_lite": 8},
    **{"sierra_2": 7, "false_floyd_steinberg": 5, "riemersma": 7},
    **{ANY_SCREEN: 9, "random": 0.5, OTHER_KERNEL: 2},
}


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    pictures: int = flag(2000, "Palette pictures; each gives three examples.", minimum=1)
    width: int = flag(48, "Units in the first layer, for each orientation.", minimum=1)
    steps: int = flag(300, "Updates in all.", minimum=1)
    batch_size: int = flag(256, "Examples in an update.", minimum=1)
    learning_rate: float = flag(1e-3, "AdamW's peak rate, which then falls to 0.", minimum=0)
    weight_decay: float = flag(1.0, "AdamW's.", minimum=0)

    def __post_init__(self) -> None:
        if self.size < _SIDE:
            raise FlagError(f"--size must be at least {_SIDE}")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, colour=True)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(12, 1, 0))
    random = np.random.default_rng(settings.seed)
    for photo in photos.pixels[::2]:
        photo[:] = _roughened(random, photo)

    def sources(rows: np.ndarray) -> stream.Sources:
        kinds = {_from_photos: 1 - _ARTWORK, _from_artwork: _ARTWORK}
        return {functools.partial(kind, photos.pixels[rows]): kinds[kind] for kind in kinds}

    features, rngs = palette_patterns.PALETTE_FEATURE_COUNT, nnx.Rngs(settings.seed)
    network = networks.PatternNetwork(
        len(_SHARES), width=settings.width, features=features, rngs=rngs
    )
    calls = math.ceil(settings.pictures / palette_pictures.AT_ONCE)
    train, validation = sources(split.train), sources(split.validation)
    curve = fit_patterns(network, train, validation, calls, settings, folder)
    others = {UNDITHERED: "", ANY_SCREEN: "ordered", OTHER_KERNEL: "error_diffusion"}
    families = {name: others[name] if name in others else METHODS[name].family for name in _SHARES}
    names = tuple(name for name in families if name not in others)
    if hosts.is_first():
        palette_verdicts.save(
            folder.model,
            palette_verdicts.PaletteIdentifier(networks.freeze(network), families, names),
        )
    accuracy = curve[-1]["validation_accuracy"]
    return Report(
        results={"validation_accuracy": accuracy, "curves": curve, "photos": reader.summary()},
        notes=[*reader.notes(), f"{accuracy:.1%} of the validation examples get the right class."],
    )


def _roughened(random: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    """With a sensor's grain, sharpening, JPEG or finer detail, none of which is a dither."""
    if random.random() < 0.2:
        photo = np.tile(photo[:, ::2, ::2], (1, 2, 2))[:, : photo.shape[1], : photo.shape[2]]
    grain = random.normal(size=(4, *photo.shape[1:]))
    grain = ndimage.gaussian_filter(grain, random.uniform(0, 0.7), axes=(1, 2))
    rough = (
        photo + random.uniform(0, 4) * (grain[:1] + random.uniform(0, 1) * grain[1:]) / grain.std()
    )
    if random.random() < 0.5:
        rough += random.uniform(0.3, 1.2) * (rough - ndimage.gaussian_filter(rough, 1, axes=(1, 2)))
    picture = Image.fromarray(np.rint(rough).clip(0, 255).astype(np.uint8).transpose(1, 2, 0))
    if random.random() < 0.35:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(60, 96)))
        picture = Image.open(file)
    return np.asarray(picture).transpose(2, 0, 1)


def _from_photos(photos: np.ndarray, random: np.random.Generator) -> Iterator[PatternExample]:
    for picture in palette_pictures.from_photos(random, photos, _SHARES, _SIDE):
        yield from _examples(random, picture.pixels, picture.method)


def _from_artwork(photos: np.ndarray, random: np.random.Generator) -> Iterator[PatternExample]:
    for _ in range(palette_pictures.AT_ONCE):
        yield from _examples(random, palette_pictures.artwork(random, photos, _SIDE), UNDITHERED)


def _examples(random: np.random.Generator, rgb: np.ndarray, name: str) -> Iterator[PatternExample]:
    """The whole picture, its best tiles alone, and as few tiles as a small picture has."""
    orientation = str(random.choice(ORIENTATIONS))
    tiles = palette_patterns.flickering_tiles(orient(rgb, orientation))
    colours, count = palette_patterns.colours_of(rgb), len(tiles.pixels)
    if colours is not None and count:
        few = np.sort(random.permutation(count)[: random.integers(2, 20)])
        small = Tiles(tiles.pixels[few], tiles.corners[few])
        for part, most in (tiles, 24), (tiles, 9), (small, 24):
            features = palette_patterns.palette_features(part, colours, most)
            yield PatternExample.of(features, [*_SHARES].index(name), name, orientation)
