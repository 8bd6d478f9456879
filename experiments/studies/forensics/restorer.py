"""Trains the restorer's experts. Each starts from the earlier one that suits its halftones best."""

import dataclasses
import zlib
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from experiments import array_training, hosts, restorer_data
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.restorer_data import Examples, Lesson
from experiments.runner import logs
from experiments.runner.flagfiles import UsageError
from experiments.runner.run_folder import RunFolder
from experiments.settings import fixed_texts, flag
from halftone_jax.data import splits
from halftone_jax.models import restorer
from halftone_jax.models.checkpoints import Checkpoints

_ERROR_FLOOR = 1e-3  # Keeps flat crops from taking over the loss.
_TRIAL_CROPS, _VALIDATION_CROPS = 16, 256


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
        if self.crop % restorer.CELL or self.crop > self.size:
            raise UsageError("--crop must be even, and at most --size")
        known = restorer_data.lessons()
        if unknown := [name for name in self.plan if name not in known]:
            raise UsageError(f"no expert {unknown[0]!r}; choose from {', '.join(known)}")

    @property
    def plan(self) -> dict[str, int]:
        """The steps of each expert, in the order of training."""
        plan = {}
        for entry in self.first:
            name, _, steps = entry.partition(":")
            if not (steps.isdecimal() and int(steps)):
                raise UsageError(f"--first takes NAME:STEPS, such as blind:4000, not {entry!r}")
            plan[name] = int(steps)
        for name in (restorer.BLIND, *(self.experts or restorer_data.lessons())):
            plan.setdefault(name, self.steps)
        return plan


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, lessons = PhotoReader(settings), restorer_data.lessons()
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed, shares=(24, 1, 0))
    parts = photos.pixels[split.train], photos.pixels[split.validation]
    experts: dict[str, restorer.Weights] = {}
    rows = []
    for name, steps in settings.plan.items():
        checkpoints = Checkpoints(folder.checkpoints / name, fixed_texts(settings))
        experts[name], parent, psnr = _train(
            name, lessons[name], *parts, experts, settings, checkpoints
        )
        rows.append((name, parent, steps, round(psnr, 2)))
        logs.info(f"{name}: {psnr:.2f} dB, from {parent}")
        if hosts.is_first():
            restorer.save(folder.model, experts)
    size = sum(array.size for array in experts[restorer.BLIND].values())
    return Report(
        results={
            "validation_psnr": {name: psnr for name, *_, psnr in rows},
            "weights_per_expert": size,
            "photos": reader.summary(),
        },
        tables=[Table("Validation crops", ["Expert", "Started from", "Steps", "PSNR (dB)"], rows)],
        notes=[*reader.notes(), f"Each expert has {size} weights."],
    )


def _train(
    name: str,
    lesson: Lesson,
    train: np.ndarray,
    validation: np.ndarray,
    earlier: Mapping[str, restorer.Weights],
    settings: Settings,
    checkpoints: Checkpoints,
) -> tuple[restorer.Weights, str, float]:
    """An expert's weights, where they started, and their PSNR on the validation photos."""
    size = {"width": settings.width, "gates": settings.gates, "depth": settings.depth}
    scratch = restorer.initial_weights(jax.random.key(settings.seed), **size)
    starts: dict[str, restorer.Weights] = {
        start: restorer.with_feedback(weights)
        if lesson.with_thresholds
        else {array: weights[array] for array in scratch}
        for start, weights in (earlier or {"scratch": scratch}).items()
    }
    halo, steps = restorer.halo(scratch), settings.plan[name]
    seed = zlib.crc32(f"{name}/{settings.seed}".encode())
    random = np.random.default_rng(seed)

    def crops(examples: Examples, count: int) -> Examples:
        return restorer_data.random_crops(examples, count=count, side=settings.crop, seed=seed)(0)

    seen = steps * settings.batch_size * settings.crop**2 // settings.size**2
    count = min(max(seen, 1), settings.max_halftones)
    examples = restorer_data.make_examples(lesson, train, count, halo=halo, random=random)
    trial = crops(examples, _TRIAL_CROPS)
    parent = min(starts, key=lambda start: float(_errors(starts[start], trial).mean()))
    weights = array_training.fit(
        starts[parent],
        lambda weights, batch: jnp.log(_errors(weights, batch) + _ERROR_FLOOR).mean(),
        restorer_data.random_crops(
            examples, count=settings.batch_size, side=settings.crop, seed=seed
        ),
        steps=steps,
        learning_rate=settings.tuning_rate if earlier else settings.learning_rate,
        checkpoints=checkpoints,
        name=name,
    )
    random = np.random.default_rng(settings.seed)  # The same photos for every expert.
    examples = restorer_data.make_examples(lesson, validation, 1, halo=halo, random=random)
    error = _errors(weights, crops(examples, _VALIDATION_CROPS)).mean()
    return weights, parent, float(-10 * np.log10(error))


@jax.jit
def _errors(weights: restorer.Weights, batch: Examples) -> jax.Array:
    """Each crop's mean squared error. Overshooting black or white is free, so paper is clean."""
    restored = restorer.apply(weights, batch.dots, batch.thresholds)  # type: ignore[arg-type]
    restored = jnp.where(batch.gray == 0, jnp.maximum(restored, 0), restored)
    restored = jnp.where(batch.gray == 255, jnp.minimum(restored, 1), restored)
    return ((restored - batch.gray / 255) ** 2).mean((1, 2))
