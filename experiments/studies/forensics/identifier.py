"""Trains the model behind `identify`, on photos and drawn pictures, and saves it."""

import dataclasses
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import halftone_jax as hj
from experiments import hosts
from experiments.datasets import PhotoReader, SplitSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import UsageError
from experiments.runner.run_folder import RunFolder
from experiments.settings import fixed_texts, flag
from experiments.studies.forensics import identifier_examples, screen_names, trials
from experiments.studies.forensics.identifier_examples import FEATURE_STEPS, PatternExample
from halftone_jax.data import stream
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify import class_signatures, identifier, verdicts
from halftone_jax.methods import catalog
from halftone_jax.models import networks, training
from halftone_jax.models.checkpoints import Checkpoints

_HELD = 768  # Calls in a gigabyte.


@dataclasses.dataclass(frozen=True)
class Settings(SplitSettings):
    pages: int = flag(8000, "Training halftones; each gives up to nine examples.", minimum=32)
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


@jax.jit
def _score(logits: jax.Array, batch: PatternExample) -> tuple[jax.Array, dict[str, jax.Array]]:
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
    known = screen_names.screen_set(names)
    families = {name: catalog.lookup(name).family for name in names}
    methods = {
        n: family for n, family in families.items() if family not in ("ordered", "multitone")
    }
    sources, held_out_sources = (
        identifier_examples.by_class(part, list(methods), list(known.tiles.values()))
        for part in (train, validation)
    )
    random = np.random.default_rng(settings.seed)
    calls = math.ceil(settings.pages / identifier_examples.PAGES_AT_ONCE)
    held_out = stream.stack(stream.examples(held_out_sources, min(calls // 12 + 1, 160), random))
    network = networks.PatternNetwork(
        len(sources), width=settings.width, rngs=nnx.Rngs(settings.seed)
    )

    def evaluate(network: networks.PatternNetwork) -> dict[str, float]:
        value, extras = _score(_held_out_logits(network, held_out), held_out)
        return {"validation_loss": float(value), "validation_accuracy": float(extras["accuracy"])}

    steps, size = settings.steps, settings.batch_size
    schedule = optax.warmup_cosine_decay_schedule(0, settings.learning_rate, steps // 20, steps + 1)
    reports = training.train(
        network,
        optax.adamw(schedule, b2=0.99, weight_decay=settings.weight_decay),
        lambda network, batch: _score(_logits(network, batch.features), batch),
        stream.batches(
            sources, calls=calls, held=_HELD, steps=steps, size=size, seed=settings.seed
        ),
        steps=steps,
        report_every=math.ceil(steps / 5),
        evaluate=evaluate,
        checkpoints=Checkpoints(folder.checkpoints, fixed_texts(settings)),
        steps_per_call=10,
    )
    curve = list(logs.progress(reports, "training", total=5, unit="part"))
    _calibrate(network, held_out)
    signatures = _signatures(methods, identifier_examples.pictures(random, train, 128))
    model = identifier.Identifier(methods, networks.freeze(network), known, signatures)
    if hosts.is_first():
        identifier.save(folder.model, model)

    cases = trials.catalog_cases(random, test[:64], settings.class_names)
    [outcome] = trials.judge(cases, [verdicts.as_model(model)])
    accuracy = outcome.accuracy()
    return Report(
        results={"accuracy": accuracy.value, "curve": curve, "photos": reader.summary()},
        tables=[Table("Test photos", ["Trial", "% (95% interval)"], [("named right", accuracy)])],
        notes=reader.notes(),
    )


@jax.jit
def _logits(network: networks.PatternNetwork, packed_features: np.ndarray) -> jax.Array:
    return network(packed_features.astype("float32") / FEATURE_STEPS)


def _held_out_logits(network: networks.PatternNetwork, held_out: PatternExample) -> np.ndarray:
    parts = np.array_split(held_out.features, math.ceil(len(held_out.features) / 4096))
    return np.concatenate([_logits(network, part) for part in parts])


def _calibrate(network: networks.PatternNetwork, held_out: PatternExample) -> None:
    """Divides the last layer by the temperature that suits validation best."""
    logits = _held_out_logits(network, held_out)
    best = min(np.geomspace(0.5, 2, 25), key=lambda t: float(_score(logits / t, held_out)[0]))
    for weight in networks.parameters(network.head).values():
        weight[...] /= float(best)


def _signatures(methods: Iterable[str], gray: np.ndarray) -> dict[str, np.ndarray]:
    """Of each dot diffusion among the methods."""
    return {
        name: class_signatures.learn_signature(
            map(busy_tiles, np.asarray(hj.halftone(gray, spec))),
            period=math.lcm(*np.shape(spec.classes)),
        )
        for name in methods
        if isinstance(spec := hj.METHODS[name], hj.DotDiffusion)
    }
