"""Trains one CNN on patch sets, and scores it on their test images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from experiments import hosts, metrics, settings
from experiments.datasets import PhotoReader
from experiments.predictions import Predictions
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.studies.guo import patch_sets
from experiments.studies.guo.cnn_flags import CnnSettings
from experiments.studies.guo.patch_sets import PatchSet, PatchSets
from halftone_jax import sharding
from halftone_jax.models import cnn, patch_classifier, training
from halftone_jax.models.checkpoints import Checkpoints
from halftone_jax.models.patch_classifier import PatchNetwork

_CURVE_PATCHES_PER_CLASS = 250
_STEPS_PER_CALL = 30
_probabilities = sharding.batched(patch_classifier.class_probabilities, size=128)


class PatchScores(NamedTuple):
    """How a model does on some images: by the vote in each, and on single patches."""

    by_vote: Predictions
    by_patch: metrics.Accuracy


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
    examples = sets.train.pixels, sets.train.patch_labels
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
    reports = training.train(
        model,
        flags.optimizer(model, steps),
        cnn.cross_entropy,
        training.shuffled_batches(examples, size=flags.batch_size, seed=flags.seed),
        steps=steps,
        report_every=flags.report_every,
        evaluate=validate,
        checkpoints=Checkpoints(checkpoints, fixed),
        steps_per_call=_STEPS_PER_CALL if model.uses_winograd else 1,
    )
    return model, logs.follow(reports, events, steps=steps)


def score(model: PatchNetwork, part: PatchSet, classes: Sequence[str]) -> PatchScores:
    probabilities = _probabilities(part.pixels, model)
    ballot = patch_classifier.count_votes(probabilities, part.images, len(part.labels))
    truth = part.names, part.scenes, part.labels
    return PatchScores(
        Predictions(classes, *truth, ballot.winner, ballot.shares.max(1)),
        metrics.accuracy(part.patch_labels, probabilities.argmax(1), part.scenes[part.images]),
    )


def save(path: Path, model: PatchNetwork, flags: CnnSettings, reader: PhotoReader) -> None:
    """Writes the model for `identify --model`, from the first process."""
    patches = flags.patch_rule, flags.patch_threshold, flags.patch_floor
    classifier = patch_classifier.PatchClassifier(flags.class_names, model, *patches, reader.takes)
    if hosts.is_first():
        patch_classifier.save(path, classifier)
