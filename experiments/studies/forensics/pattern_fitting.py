"""Trains a `PatternNetwork`, for gray halftones and for palette pictures alike."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import halftone_jax as hj
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import fixed_texts
from halftone_jax.data import stream
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.models import networks, training
from halftone_jax.models.checkpoints import Checkpoints

_FEATURE_STEPS = 16  # Features are kept as int8, in this many steps per unit.
_HELD = 768  # Calls in about a gigabyte.


class PatternExample(NamedTuple):
    """Features, the class, and the orientations that cannot be told from the true one."""

    features: np.ndarray
    labels: np.ndarray
    orientations: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, label: int, name: str, orientation: str) -> PatternExample:
        packed = np.round(features * _FEATURE_STEPS).clip(-127, 127).astype(np.int8)
        return cls(packed, np.array(label), _lookalikes(name, orientation))


def fit_patterns(
    network: networks.PatternNetwork,
    train: stream.Sources,
    validation: stream.Sources,
    calls: int,
    settings: Any,
    folder: RunFolder,
) -> list[training.Report]:
    """Trains with AdamW, and then calibrates on the validation examples. Returns the curve."""
    steps, size, seed = settings.steps, settings.batch_size, settings.seed
    count = min(calls // 12 + 1, 160)
    held_out = stream.stack(stream.examples(validation, count, np.random.default_rng(seed)))

    def held_out_logits() -> np.ndarray:
        parts = np.array_split(held_out.features, math.ceil(len(held_out.features) / 4096))
        return np.concatenate([_logits(network, part) for part in parts])

    def evaluate(_: object) -> dict[str, float]:
        value, extras = _score(held_out_logits(), held_out)
        return {"validation_loss": float(value), "validation_accuracy": float(extras["accuracy"])}

    schedule = optax.warmup_cosine_decay_schedule(0, settings.learning_rate, steps // 20, steps + 1)
    reports = training.train(
        network,
        optax.adamw(schedule, b2=0.99, weight_decay=settings.weight_decay),
        lambda network, batch: _score(_logits(network, batch.features), batch),
        stream.batches(train, calls=calls, held=_HELD, steps=steps, size=size, seed=seed),
        steps=steps,
        report_every=math.ceil(steps / 5),
        evaluate=evaluate,
        checkpoints=Checkpoints(folder.checkpoints, fixed_texts(settings)),
        steps_per_call=10,
    )
    curve, logits = (
        logs.follow(reports, folder.tensorboard / "training", steps=steps),
        held_out_logits(),
    )
    temperature = min(np.geomspace(0.5, 2, 25), key=lambda t: _score(logits / t, held_out)[0])
    for weight in networks.parameters(network.head).values():
        weight[...] /= float(temperature)
    return curve


@jax.jit
def _logits(network: networks.PatternNetwork, packed_features: np.ndarray) -> jax.Array:
    return network(packed_features.astype("float32") / _FEATURE_STEPS)


@jax.jit
def _score(logits: jax.Array, batch: PatternExample) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Cross-entropy over classes and orientations together, and the accuracy over classes."""
    joint = jax.nn.log_softmax(logits, (1, 2))
    own = jnp.take_along_axis(joint, batch.labels[:, None, None], 2)[..., 0]
    # Averaging over the lookalikes makes them tie, so that no orientation is claimed by chance.
    value = -(own.mean(1, where=batch.orientations) + jnp.log(batch.orientations.sum(1))).mean()
    return value, {"accuracy": (jax.nn.logsumexp(joint, 1).argmax(1) == batch.labels).mean()}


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
