"""Trains the network that undoes dithers to palettes."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fitting import fit, without_overshoot
from halftone_jax.data import augmentation, palette_pictures, splits, stream
from halftone_jax.data.palette_programs import ANY_SCREEN, OTHER_KERNEL, UNDITHERED
from halftone_jax.features.palette_patterns import colours_of
from halftone_jax.forensics.restore import undithering
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.models import networks, restorer

_SIDE, _CROP = 128, 48
_HELD = 96  # Calls in half a gigabyte.
_UNNAMED = 0.06  # The share of pictures whose kernel and orientation the network is not told.
_SHARES = {
    **dict.fromkeys(KERNELS, 0.5),
    **{"floyd_steinberg": 22, "floyd_steinberg_serpentine": 20, "sierra_lite": 10},
    **{"sierra_2": 5, "false_floyd_steinberg": 4, "atkinson": 2, "riemersma": 10},
    **{ANY_SCREEN: 12, "random": 1, OTHER_KERNEL: 1, UNDITHERED: 1},
}


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    pictures: int = flag(2000, "Dithered pictures to learn from.", minimum=1)
    steps: int = flag(2000, "Updates.", minimum=1)
    batch_size: int = flag(3, "Crops in a step.", minimum=1)
    learning_rate: float = flag(0.006, "The peak rate.", minimum=0)
    width: int = flag(48, "Channels for each 2x2 cell of pixels.", minimum=1)
    gates: int = flag(32, "Gated filters in a block.", minimum=1)
    depth: int = flag(6, "Blocks.", minimum=1)

    def __post_init__(self) -> None:
        if self.size < _SIDE:
            raise FlagError(f"--size must be at least {_SIDE}")


class DitherExample(NamedTuple):
    """A picture, the network's inputs, and the mean squared error that a slight blur leaves."""

    original: np.ndarray
    planes: np.ndarray
    recipe: np.ndarray
    baseline: np.ndarray


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, colour=True)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(24, 1, 0))
    shape: Any = {"width": settings.width, "gates": settings.gates, "depth": settings.depth}
    network = networks.Restorer(
        undithering.INPUTS, 3, **shape, stem=2, dilations=(1, 1, 2), rngs=nnx.Rngs(settings.seed)
    )

    def crops(rows: np.ndarray, calls: int, steps: int) -> Any:
        source = functools.partial(_examples, photos.pixels[rows], undithering.halo(network))
        size, seed = settings.batch_size, settings.seed
        return stream.batches(
            {source: 1}, calls=calls, held=_HELD, steps=steps, size=size, seed=seed, view=_crop
        )

    calls, steps = math.ceil(settings.pictures / palette_pictures.AT_ONCE), settings.steps
    batch_at, rate = crops(split.train, calls, steps), settings.learning_rate
    trained = fit(
        network,
        _loss,
        batch_at,
        settings,
        folder,
        steps=steps,
        learning_rate=rate,
        report_every=1000,
    )
    if hosts.is_first():
        restorer.save(folder.model, {undithering.EXPERT: trained})
    trials = min(calls // 8 + 1, 16)
    held_out = map(crops(split.validation, trials, 8 * trials), range(8 * trials))
    gain = float(-10 * np.log10(np.median([_errors(trained, batch) for batch in held_out])))
    return Report(
        results={"validation_gain": gain, "photos": reader.summary()},
        notes=[
            *reader.notes(),
            f"The median validation crop gains {gain:.2f} dB over a slight blur.",
        ],
    )


def _examples(
    photos: np.ndarray, halo: int, random: np.random.Generator
) -> Iterator[DitherExample]:
    for original, pixels, palette, method in palette_pictures.from_photos(
        random, photos, _SHARES, _SIDE
    ):
        if method == OTHER_KERNEL or (method in KERNELS and random.random() < _UNNAMED):
            (original, pixels), method = (
                augmentation.turned(random, np.stack([original, pixels])),
                "",
            )
        # A file shows only the colours in use, which in a large picture are most.
        used = colours_of(pixels) if random.random() < 0.4 else None
        planes = undithering.planes_of(
            pixels, undithering.colour_table(palette if used is None else used)
        )
        blurred = pixels / np.float32(16)
        for _ in range(2):
            blurred = (blurred[:, :-2] + 2 * blurred[:, 1:-1] + blurred[:, 2:]).swapaxes(1, 2)
        errors = blurred - original[:, 1:-1, 1:-1], pixels - original.astype(np.float32)
        yield DitherExample(
            original.copy(),
            np.pad(planes, [(0, 0), (halo, halo), (halo, halo)], "symmetric"),
            undithering.recipe_of(
                method, "ordered" if method == ANY_SCREEN else None, len(palette)
            ),
            np.float32(2) + min(np.mean(error**2) for error in errors),
        )


def _crop(random: np.random.Generator, example: DitherExample) -> DitherExample:
    original, planes = stream.random_crop(random, example[:2], side=_CROP)
    return example._replace(original=original, planes=planes)


def _loss(network: Any, batch: DitherExample) -> jax.Array:
    return jnp.log(_errors(network, batch) + 0.5).mean()


@jax.jit
def _errors(network: Any, batch: DitherExample) -> jax.Array:
    """Each crop's mean squared error over its baseline."""
    restored = undithering.apply(network, batch.planes, batch.recipe)
    restored = without_overshoot(restored, batch.original, white=255)
    return ((restored - batch.original.astype("float32")) ** 2).mean((1, 2, 3)) / batch.baseline
