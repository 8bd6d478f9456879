"""Trains the model behind `identify`, on photos and drawn pictures, and saves it."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from experiments import hosts
from experiments import settings as flags
from experiments.datasets import PhotoReader, SplitSettings
from experiments.identification import screens
from experiments.identification.examples import (
    FEATURE_STEPS,
    Examples,
    make_examples,
    signatures_of,
)
from experiments.identification.sources import BATCH
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import UsageError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import trials
from halftone_jax.forensics.identify import identifier, verdicts
from halftone_jax.methods import catalog
from halftone_jax.models import pattern_network, training
from halftone_jax.models.checkpoints import Checkpoints


@dataclasses.dataclass(frozen=True)
class Settings(SplitSettings):
    pages: int = flag(8000, "Training halftones; each gives up to nine examples.", minimum=BATCH)
    width: int = flag(128, "Units in the first layer, for each orientation.", minimum=1)
    steps: int = flag(600, "Updates in all.", minimum=1)
    batch_size: int = flag(512, "Examples in an update.", minimum=1)
    learning_rate: float = flag(2e-3, "AdamW's peak rate, which then falls to 0.", minimum=0)
    weight_decay: float = flag(0.1, "AdamW's.", minimum=0)
    program_screens: bool = flag(True, "Also name the screens of other programs.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distortion or self.size < 64:
            raise UsageError("this study takes no --distortion, and a --size of 64 or more")


class Network(nnx.Module):
    """`pattern_network` with weights to train."""

    def __init__(self, classes: int, width: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.weights: nnx.Dict = nnx.Dict()
        for name, shape in pattern_network.weight_shapes(classes, width).items():
            deviation = shape[0] ** -0.5 if name.startswith("matrix") else 0
            self.weights[name] = nnx.Param(jnp.asarray(random.normal(0, deviation, shape), "f4"))

    def __call__(self, packed_features: jax.Array | np.ndarray) -> jax.Array:
        weights = {name: weight[...] for name, weight in self.weights.items()}
        return pattern_network.logits(weights, packed_features.astype("f4") / FEATURE_STEPS)


@jax.jit
def _score(logits: jax.Array, batch: Examples) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Cross-entropy over classes and orientations together, and the accuracy over classes."""
    joint = jax.nn.log_softmax(logits, (1, 2))
    own = jnp.take_along_axis(joint, batch.labels[:, None, None], 2)[..., 0]
    # Averaging over the lookalikes makes them tie, so that no orientation is claimed by chance.
    value = -(own.mean(1, where=batch.orientations) + jnp.log(batch.orientations.sum(1))).mean()
    return value, {"accuracy": (jax.nn.logsumexp(joint, 1).argmax(1) == batch.labels).mean()}


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    photos = reader.read_all()
    train, validation, test = (photos.pixels[rows] for rows in settings.split_scenes(photos.scenes))
    names = [*settings.class_names, *(catalog.PROGRAM_SCREENS if settings.program_screens else ())]
    known = screens.screen_set(names)
    families = {name: catalog.lookup(name).family for name in names}
    methods = {
        n: family for n, family in families.items() if family not in ("ordered", "multitone")
    }

    def examples_of(photos: np.ndarray, pages: int, seed: int) -> Examples:
        tiles = list(known.tiles.values())
        return make_examples(photos, list(methods), tiles, math.ceil(pages / BATCH), seed)

    examples = examples_of(train, settings.pages, settings.seed)
    held_out = examples_of(validation, settings.pages // 12 + 1, settings.seed + 1)
    network = Network(len(methods) + len(identifier.OTHER_CLASSES), settings.width, settings.seed)
    curve = _train(network, examples, held_out, settings, folder)
    signatures = signatures_of(methods, train, settings.seed)
    model = identifier.Identifier(methods, _calibrated(network, held_out), known, signatures)
    if hosts.is_first():
        identifier.save(folder.model, model)

    random = np.random.default_rng(settings.seed)
    cases = trials.catalog_cases(random, test[:64], settings.class_names)
    [outcome] = trials.judge(cases, [verdicts.as_model(model)])
    accuracy = outcome.accuracy()
    return Report(
        results={"accuracy": accuracy.value, "curve": curve, "photos": reader.summary()},
        tables=[Table("Test photos", ["Trial", "% (95% interval)"], [("named right", accuracy)])],
        notes=[*reader.notes(), f"Trained on {len(examples.labels)} examples."],
    )


def _train(
    network: Network, examples: Examples, held_out: Examples, settings: Settings, folder: RunFolder
) -> list[training.Report]:
    def evaluate(network: Network) -> dict[str, float]:
        value, extras = _score(_logits(network, held_out), held_out)
        return {"validation_loss": float(value), "validation_accuracy": float(extras["accuracy"])}

    schedule = optax.warmup_cosine_decay_schedule(
        0, settings.learning_rate, settings.steps // 20, settings.steps + 1
    )
    reports = training.train(
        network,
        optax.adamw(schedule, b2=0.99, weight_decay=settings.weight_decay),
        lambda network, batch: _score(network(batch.features), batch),
        training.shuffled_batches(examples, size=settings.batch_size, seed=settings.seed),
        steps=settings.steps,
        report_every=math.ceil(settings.steps / 5),
        evaluate=evaluate,
        checkpoints=Checkpoints(folder.checkpoints, flags.fixed_texts(settings)),
        steps_per_call=10,
    )
    return list(logs.progress(reports, "training", total=5, unit="part"))


def _logits(network: Network, examples: Examples) -> np.ndarray:
    parts = np.array_split(examples.features, math.ceil(len(examples.features) / 4096))
    return np.concatenate([nnx.jit(Network.__call__)(network, part) for part in parts])


def _calibrated(network: Network, held_out: Examples) -> dict[str, np.ndarray]:
    """The weights, with the last layer divided by the temperature that suits validation best."""
    logits = _logits(network, held_out)
    best = min(np.geomspace(0.5, 2, 25), key=lambda t: float(_score(logits / t, held_out)[0]))
    return {
        name: np.asarray(weight[...]) / np.float32(best if name.endswith("_2") else 1)
        for name, weight in network.weights.items()
    }
