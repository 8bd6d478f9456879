"""Trains the restorer's experts. Each starts from the earlier one that suits its halftones best."""

import dataclasses
import functools
import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fitting import fit, without_overshoot
from halftone_jax.data import augmentation, sources, splits, stream
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.methods.catalog import METHODS, Spec
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.ordered import RimmedScreen
from halftone_jax.models import networks, restorer
from halftone_jax.models.frozen import Frozen

_ERROR_FLOOR = 1e-3  # Keeps flat crops from taking over the loss.
_AT_ONCE, _HELD = 32, 64  # Halftones in a call, and calls in memory.
_CLAMPED = ("floyd_steinberg", "floyd_steinberg_serpentine")  # As Pillow and ImageMagick do them.
_WITH_LEVELS = ("floyd_steinberg", "jarvis", "floyd_steinberg_serpentine", "bayer_8", "dbs_screen")


class Task(NamedTuple):
    """The halftones that one expert restores.

    Attributes:
        specs: Used in equal parts.
        levels: None for the methods' own.
        any_orientation: Whether the expert must cope with all eight.
        screened: Whether it is given the screen's thresholds.
    """

    specs: tuple[Spec, ...]
    levels: int | None = None
    any_orientation: bool = True
    screened: bool = False


def tasks() -> dict[str, Task]:
    """Every expert's task. All two-level screens share one expert."""
    methods = {name: spec for name, spec in METHODS.items() if name != "threshold"}
    two_level = tuple(spec for spec in methods.values() if spec.family != "multitone")
    screens = tuple(spec for spec in methods.values() if spec.family == "ordered")
    every = {restorer.BLIND: Task(two_level), restorer.SCREEN: Task(screens, screened=True)}
    for name, spec in methods.items():
        if spec.family == "multitone":
            every[name] = Task((spec,), screened=True)
        elif isinstance(spec, Kernel) and name in _CLAMPED:
            every[name] = Task((spec, spec, dataclasses.replace(spec, clamp=True)), None, False)
        elif spec.family != "ordered":
            every[name] = Task((spec,), any_orientation=False)
    for levels, name in restorer.BLIND_LEVELS.items():
        every.setdefault(name, Task(tuple(METHODS[method] for method in _WITH_LEVELS), levels))
    return every


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    experts: tuple[str, ...] = flag((), "Train only these, and blind. By default, all.")
    steps: int = flag(2000, "Updates for each expert.", minimum=1)
    first: tuple[str, ...] = flag(
        ("blind:4000",), "NAME:STEPS of experts that go first, for the others to start from."
    )
    learning_rate: float = flag(0.008, "The peak rate of the very first expert.", minimum=0)
    tuning_rate: float = flag(0.003, "The peak rate of the others.", minimum=0)
    batch_size: int = flag(4, "Crops in a step.", minimum=1)
    crop: int = flag(48, "Their side, which must be even.", minimum=2)
    max_halftones: int = flag(1536, "The most that an expert learns from.", minimum=1)
    width: int = flag(32, "Channels for each 2x2 cell of pixels.", minimum=1)
    gates: int = flag(24, "Gated filters in a block.", minimum=1)
    depth: int = flag(5, "Blocks.", minimum=1)

    def __post_init__(self) -> None:
        if self.crop % 2 or self.crop > self.size:
            raise FlagError("--crop must be even, and at most --size")
        known = tasks()
        if unknown := [name for name in self.plan if name not in known]:
            raise FlagError(f"no expert {unknown[0]!r}; choose from {', '.join(known)}")

    @property
    def plan(self) -> dict[str, int]:
        """The steps of each expert, in the order of training."""
        plan = {}
        for entry in self.first:
            name, _, steps = entry.partition(":")
            if not (steps.isdecimal() and int(steps)):
                raise FlagError(f"--first takes NAME:STEPS, such as blind:4000, not {entry!r}")
            plan[name] = int(steps)
        for name in (restorer.BLIND, *(self.experts or tasks())):
            plan.setdefault(name, self.steps)
        return plan


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(24, 1, 0))
    parts = photos.pixels[split.train], photos.pixels[split.validation]
    experts: dict[str, Frozen] = {}
    rows = []
    for name, steps in settings.plan.items():
        experts[name], parent, psnr = _train(name, *parts, experts, settings, folder)
        rows.append((name, parent, steps, round(psnr, 2)))
        logs.info(f"{name}: {psnr:.2f} dB, from {parent}")
        if hosts.is_first():
            restorer.save(folder.model, experts)
    size = sum(array.size for array in experts[restorer.BLIND].arrays.values())
    return Report(
        results={
            "validation_psnr": {name: psnr for name, *_, psnr in rows},
            "weights_per_expert": size,
            "photos": reader.summary(),
        },
        tables=[Table("Validation crops", ["Expert", "Started from", "Steps", "PSNR (dB)"], rows)],
        notes=[*reader.notes(), f"Each expert has {size} weights."],
    )


def examples(
    task: Task, spec: Any, photos: np.ndarray, halo: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pictures, each with its encoded dots and any thresholds stacked, inside a halo."""
    gray = augmentation.pictures(random, photos, _AT_ONCE)
    dots = np.asarray(halftone(gray, spec, task.levels, key=sources.keys(random, len(gray))))
    thresholds = []
    if task.screened:
        tile = (spec.screen if isinstance(spec, RimmedScreen) else spec).tile
        thresholds = [restorer.tiled(restorer.encode(tile), (0, 0), gray.shape[1:])]
    for picture, codes in zip(gray, restorer.encode(np.linspace(0, 1, 256))[dots], strict=True):
        turn = str(random.choice(ORIENTATIONS)) if task.any_orientation else "upright"
        planes = np.pad([codes, *thresholds], [(0, 0), (halo, halo), (halo, halo)])
        yield orient(picture, turn), orient(planes, turn)


def _train(
    name: str,
    train: np.ndarray,
    validation: np.ndarray,
    earlier: Mapping[str, Frozen],
    settings: Settings,
    folder: RunFolder,
) -> tuple[Frozen, str, float]:
    """An expert, where it started, and its PSNR on the validation photos."""
    task, steps, seed = tasks()[name], settings.plan[name], settings.seed
    shape: Any = {"width": settings.width, "gates": settings.gates, "depth": settings.depth}
    network = networks.Restorer(**shape, screened=task.screened, rngs=nnx.Rngs(seed))

    def crops(photos: np.ndarray, halftones: float, steps: int, size: int, seed: int) -> Any:
        make = functools.partial(examples, task)
        kinds = {functools.partial(make, s, photos, restorer.halo(network)): 1 for s in task.specs}
        calls = len(kinds) * math.ceil(halftones / _AT_ONCE / len(kinds))  # Some of each spec.
        view = functools.partial(stream.random_crop, side=settings.crop)
        return stream.batches(
            kinds, calls=calls, held=_HELD, steps=steps, size=size, seed=seed, view=view
        )

    seen = steps * settings.batch_size * settings.crop**2 / settings.size**2
    own_seed = zlib.crc32(f"{name}/{seed}".encode())
    batch_at = crops(train, min(seen, settings.max_halftones), steps, settings.batch_size, own_seed)
    parent, rate = "scratch", settings.learning_rate
    if earlier:
        trial = [batch_at(step) for step in range(min(4, steps))]
        parent = min(
            earlier, key=lambda start: sum(_errors(earlier[start], b).sum() for b in trial)
        )
        rate = settings.tuning_rate
        _inherit(network, earlier[parent])
    expert = fit(
        network, _loss, batch_at, settings, folder, name=name, steps=steps, learning_rate=rate
    )
    error = _errors(expert, crops(validation, 1, 1, 256, seed)(0)).mean()
    return expert, parent, float(-10 * np.log10(error))


def _inherit(network: networks.Restorer, parent: Frozen) -> None:
    """Takes over the layers that both have. A new guess starts as the parent's answer."""
    guesses = {f"blocks.{n}.guess.kernel": parent.head.kernel for n in range(len(parent.blocks))}
    for path, weight in networks.parameters(network).items():
        weight[...] = {**guesses, **parent.arrays}.get(path, weight[...])


def _loss(network: Any, batch: tuple[np.ndarray, np.ndarray]) -> jax.Array:
    return jnp.log(_errors(network, batch) + _ERROR_FLOOR).mean()


@jax.jit
def _errors(network: Any, batch: tuple[np.ndarray, np.ndarray]) -> jax.Array:
    """Each crop's mean squared error."""
    gray, planes = batch
    thresholds = planes[:, 1:] if network.settings["screened"] and planes.shape[1] > 1 else None
    restored = restorer.apply(network, planes[:, :1], thresholds)[:, 0]
    restored = without_overshoot(restored, gray, white=1)
    return ((restored - gray.astype("float32") / 255) ** 2).mean((1, 2))
