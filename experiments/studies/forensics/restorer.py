"""Trains the restorer: a network for all dots, one for screens, and any for one method alone."""

import dataclasses
import functools
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from experiments import hosts
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import restorer_examples
from experiments.studies.forensics.fitting import fit, without_overshoot
from experiments.studies.forensics.restorer_examples import AT_ONCE, SHARES, Example
from halftone_jax.core import storage
from halftone_jax.data import splits, stream
from halftone_jax.models import networks, products, restorer
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.recipes import BLIND, KERNEL, ORDERED, SCREEN, STRANGE, VARIED_KERNEL

_ERROR_FLOOR = 6e-4  # Keeps flat crops from taking over the loss.
_MISFIT_WEIGHT = 0.1  # Of the picture behind a wrong recipe, which is seldom kept.
_CHECK_WEIGHT = 0.1
_HELD = 256  # Calls in memory.
_HALO, _GATE_LIMIT = 4, 3.0
_VALIDATION_CALLS, _VALIDATION_CROPS = 8, 256


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    first: tuple[str, ...] = flag(
        ("blind:4000", "screen:2000"),
        "NAME:STEPS, in order. blind is the network that all dots share, and screen the one for "
        "known thresholds. Any other name gets a copy of its own.",
    )
    start_from: Path | None = flag(
        None, "A restorer of the same size to train further. Networks that are not named are kept."
    )
    experts: tuple[str, ...] = flag((), "More names that get a copy of their own, or all.")
    steps: int = flag(2000, "Updates for each of those.", minimum=1)
    learning_rate: float = flag(0.008, "The peak rate of the very first network.", minimum=0)
    tuning_rate: float = flag(0.003, "The peak rate of the others.", minimum=0)
    batch_size: int = flag(4, "Crops in a step.", minimum=1)
    crop: int = flag(48, "Their side, which must be even.", minimum=2)
    views: int = flag(2, "How often a pixel is seen. Raise it if a GPU waits for dots.", minimum=1)
    width: int = flag(32, "Channels for each 2x2 cell of pixels.", minimum=1)
    gates: int = flag(24, "Gated filters in a block.", minimum=1)
    depth: int = flag(5, "Blocks.", minimum=1)
    bfloat16: bool = flag(False, "Multiply in half precision: faster, if the processor has it.")

    def __post_init__(self) -> None:
        if self.crop % 2 or self.crop > self.size:
            raise FlagError("--crop must be even, and at most --size")
        if unknown := [name for name in self.plan if name not in _trainable()]:
            raise FlagError(f"no expert {unknown[0]!r}; choose from {', '.join(_trainable())}")

    @property
    def plan(self) -> dict[str, int]:
        """The steps of each network, in the order of training."""
        plan = {} if self.start_from else {BLIND: self.steps}
        for entry in self.first:
            name, _, steps = entry.partition(":")
            if not (steps.isdecimal() and int(steps)):
                raise FlagError(f"--first takes NAME:STEPS, such as blind:4000, not {entry!r}")
            plan[name] = int(steps)
        for name in _trainable() if self.experts == ("all",) else self.experts:
            plan.setdefault(name, self.steps)
        return plan


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    photos = reader.read_all()
    split = splits.split_by_scene(photos.scenes, seed=settings.seed_for_split, shares=(49, 1, 0))
    parts = photos.pixels[split.train], photos.pixels[split.validation]
    start = settings.start_from and storage.model_path(settings.start_from)
    trained = restorer.load_networks(start) if start else {}
    rows = []
    for name, steps in settings.plan.items():
        trained[name], psnr = _train(name, *parts, trained, settings, folder)
        rows.append((name, steps, _size(trained[name]), round(psnr, 2)))
        logs.info(f"{name}: {psnr:.2f} dB")
        if hosts.is_first():
            restorer.save(folder.model, trained)
    return Report(
        results={
            "validation_psnr": {name: psnr for name, *_, psnr in rows},
            "weights_per_expert": _size(restorer.experts_of(trained)[BLIND]),
            "photos": reader.summary(),
        },
        tables=[Table("Validation crops", ["Network", "Steps", "Weights", "PSNR (dB)"], rows)],
        notes=reader.notes(),
    )


def _trainable() -> list[str]:
    """A kernel that is given by its weights needs the shared network."""
    shared = [name for shares in SHARES.values() for name in shares]
    return [*(name for name in shared if name not in (KERNEL, VARIED_KERNEL)), STRANGE]


def _size(network: Frozen) -> int:
    return sum(array.size for array in network.arrays.values())


def _train(
    name: str,
    train: np.ndarray,
    validation: np.ndarray,
    earlier: Mapping[str, Frozen],
    settings: Settings,
    folder: RunFolder,
) -> tuple[Frozen, float]:
    """A network, and its PSNR on the validation photos."""
    steps, seed, shares = settings.plan[name], settings.seed, SHARES.get(name, {name: 1.0})
    network = networks.Restorer(
        outputs=2,
        width=settings.width,
        gates=settings.gates,
        depth=settings.depth,
        stem=5 - settings.depth % 2,
        screened=name in SHARES.get(SCREEN, ()),
        gate_limit=_GATE_LIMIT,
        names=[*SHARES.get(name, ())],
        rngs=nnx.Rngs(seed),
    )

    def crops(photos: np.ndarray, calls: float, steps: int, size: int, seed: int) -> Any:
        return stream.batches(
            restorer_examples.sources_for(shares, photos, _HALO),
            calls=max(math.ceil(calls), _VALIDATION_CALLS),
            held=_HELD,
            steps=steps,
            size=size,
            seed=seed,
            view=functools.partial(restorer_examples.cropped, side=settings.crop),
        )

    seen = steps * settings.batch_size * settings.crop**2 / settings.size**2
    own_seed = zlib.crc32(f"{name}/{seed}".encode())
    if earlier:
        parents = {**restorer.experts_of(earlier), **earlier}
        _inherit(network, parents.get(name) or parents.get(ORDERED) or parents[BLIND])
    trained = fit(
        network,
        _half_loss if settings.bfloat16 else _loss,
        crops(train, seen / settings.views / AT_ONCE, steps, settings.batch_size, own_seed),
        settings,
        folder,
        name=name,
        steps=steps,
        learning_rate=settings.tuning_rate if earlier else settings.learning_rate,
    )
    trial = crops(validation, 1, 1, _VALIDATION_CROPS, seed)(0)
    errors = np.asarray(_errors(trained, trial, products.full_product)[0])
    return trained, float(-10 * np.log10(errors[trial.fits].mean()))


def _inherit(network: networks.Restorer, parent: Frozen) -> None:
    """Takes over the layers that both have. A new guess starts as the parent's answer."""
    weights = networks.parameters(network)
    if len(parent.blocks) != len(network.blocks) or any(
        weights[path].shape != array.shape
        for path, array in parent.arrays.items()
        if path in weights
    ):
        raise FlagError("--start_from needs a restorer of this --width, --gates and --depth")
    answer = np.split(parent.head.kernel, 2, 1)[0]
    guesses = {f"blocks.{n}.guess.kernel": answer for n in range(len(parent.blocks))}
    for path, weight in weights.items():
        weight[...] = {**guesses, **parent.arrays}.get(path, weight[...])


def _loss(
    network: Any, batch: Example, product: products.Product = products.full_product
) -> jax.Array:
    errors, doubts = _errors(network, batch, product)
    pictures = jnp.log1p(errors / _ERROR_FLOOR) * jnp.where(batch.fits, 1, _MISFIT_WEIGHT)
    checks = optax.sigmoid_binary_cross_entropy(doubts, ~batch.fits)
    return (pictures + _CHECK_WEIGHT * checks).mean()


_half_loss = functools.partial(_loss, product=products.half_product)


@functools.partial(jax.jit, static_argnums=2)
def _errors(network: Any, batch: Example, product: products.Product) -> tuple[jax.Array, jax.Array]:
    """Each crop's mean squared error, and the network's log odds that its recipe is wrong."""
    outputs = restorer.apply(
        network,
        batch.planes[:, :1],
        batch.planes[:, 1:] if network.settings["screened"] else None,
        batch.features if "names" in network.settings else None,
        padded=True,
        product=product,
    )
    restored = without_overshoot(outputs[:, 0], batch.gray, white=1)
    errors = (restored - batch.gray.astype("float32") / 255) ** 2
    inside = batch.gray >= 0
    return tuple(a.mean((1, 2), where=inside) for a in (errors, restorer.doubt_in(outputs)))
