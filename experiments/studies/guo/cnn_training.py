"""Trains one CNN on patch sets, and scores it on their test images."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from experiments import hosts, metrics, settings
from experiments.datasets import PhotoReader
from experiments.predictions import Predictions
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.studies.guo import patch_sets
from experiments.studies.guo.cnn_flags import AUGMENTATIONS, CnnSettings
from experiments.studies.guo.patch_sets import PatchSet, PatchSets
from halftone_jax import sharding
from halftone_jax.core import backend
from halftone_jax.features.orientations import orient
from halftone_jax.models import cnn, patch_classifier, training
from halftone_jax.models.checkpoints import Checkpoints
from halftone_jax.models.patch_classifier import PatchNetwork

VOTE_SIZES = (1, 4, 16)
_CURVE_PATCHES_PER_CLASS = 250
_STEPS_PER_CALL = 30
_probabilities = sharding.batched(patch_classifier.class_probabilities, size=128)


class PatchScores(NamedTuple):
    """How a model does on some images.

    Attributes:
        by_vote: Of all the patches of each.
        by_patch: On single patches.
        by_first: By the vote of only the first so many patches of each, for `VOTE_SIZES`.
    """

    by_vote: Predictions
    by_patch: metrics.Accuracy
    by_first: dict[int, metrics.Accuracy]


def check_devices(flags: CnnSettings) -> None:
    """Refuses now what training would refuse after the patches are cut."""
    if flags.batch_size % jax.device_count():
        raise FlagError(
            f"{jax.device_count()} devices cannot share --batch_size={flags.batch_size} equally"
        )


def fit(
    flags: CnnSettings, sets: PatchSets, checkpoints: Path, events: Path
) -> tuple[PatchNetwork, list[training.Report]]:
    """Trains from the checkpoint, if there is one. Returns the learning curves too."""
    model = flags.new_model(len(flags.class_names))
    steps = max(round(flags.epochs * (len(sets.train.pixels) // flags.batch_size)), 1)
    sample = patch_sets.thin(sets.validation, _CURVE_PATCHES_PER_CLASS, seed=flags.seed)

    def validate(model: PatchNetwork) -> dict[str, float]:
        probabilities, labels = _probabilities(sample.pixels, model), sample.patch_labels
        of_truth = np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30)
        return {
            "validation_loss": float(-np.log(of_truth).mean()),
            "validation_accuracy": float(np.mean(probabilities.argmax(1) == labels)),
        }

    fixed = settings.fixed_texts(flags)
    del fixed["photos"]  # The run folder checks it. Version 1 stored a checksum under this name.
    suits_a_loop = model.uses_winograd or not backend.policy().is_cpu
    reports = training.train(
        model,
        flags.optimizer(model, steps),
        cnn.cross_entropy,
        batches(flags, sets.train),
        steps=steps,
        report_every=flags.report_every,
        evaluate=validate,
        checkpoints=Checkpoints(checkpoints, fixed),
        steps_per_call=_STEPS_PER_CALL if suits_a_loop else 1,
    )
    return model, logs.follow(reports, events, steps=steps)


def batches(flags: CnnSettings, part: PatchSet) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
    """The patches and labels of each step, augmented as the flags say."""
    examples, turns = (part.pixels, part.patch_labels), AUGMENTATIONS[flags.augmentation]
    upright_at = training.shuffled_batches(examples, size=flags.batch_size, seed=flags.seed)

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        pixels, labels = upright_at(step)
        drawn = np.random.default_rng([flags.seed, step, 1]).integers(len(turns), size=len(labels))
        turned = np.stack([orient(pixels, turn) for turn in turns])
        return turned[drawn, np.arange(len(drawn))], labels

    return batch_at


def score(model: nnx.Module, part: PatchSet, classes: Sequence[str]) -> PatchScores:
    """`model` maps patches to logits."""
    probabilities = _probabilities(part.pixels, model)
    order = np.argsort(part.images, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(part.images[order], part.images[order])

    def vote(rows: np.ndarray) -> Predictions:
        ballot = patch_classifier.count_votes(
            probabilities[rows], part.images[rows], len(part.labels)
        )
        truth = part.names, part.scenes, part.labels
        return Predictions(classes, *truth, ballot.winner, ballot.shares.max(1))

    return PatchScores(
        vote(order),
        metrics.accuracy(part.patch_labels, probabilities.argmax(1), part.scenes[part.images]),
        {size: vote(order[places < size]).accuracy() for size in VOTE_SIZES},
    )


def save(path: Path, model: PatchNetwork, flags: CnnSettings, reader: PhotoReader) -> None:
    """Writes the model for `identify --model`, from the first process."""
    patches = flags.patch_rule, flags.patch_threshold, flags.patch_floor
    classifier = patch_classifier.PatchClassifier(
        flags.class_names, model, *patches, reader.takes, flags.correlation
    )
    if hosts.is_first():
        patch_classifier.save(path, classifier)
