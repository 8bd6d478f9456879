"""Classifies halftones by a CNN's vote on their effective patches, and saves the model."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from experiments import hosts, metrics
from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo import cnn_training, patch_sets
from experiments.studies.guo.cnn_flags import CnnSettings
from experiments.studies.guo.patch_sets import PatchSet
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax import halftone, plots
from halftone_jax.core import storage
from halftone_jax.features.patches import select_patches
from halftone_jax.methods import catalog
from halftone_jax.models import pair_classifier, patch_classifier, srkda
from halftone_jax.models.cnn import CNN
from halftone_jax.models.patch_classifier import PatchClassifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER_TABLE_I = {
    "ordered": (7, 99.3),
    "error_diffusion": (11, 98.74),
    "dot_diffusion": (3, 98.63),
    "iterative": (1, 100),
    "multitone": (2, 98.8),
    "all": (24, 98.3),
}
"""The paper's classes and rate in percent, by family."""


@dataclasses.dataclass(frozen=True)
class Settings(CnnSettings, SrkdaSettings):
    srkda: bool = flag(True, "Also fit SRKDA to the same halftones and split, to compare.")


def run(settings: Settings, folder: RunFolder) -> Report:
    cnn_training.check_devices(settings)
    classes, reader, rule = settings.class_names, PhotoReader(settings), settings.patch_rule
    photos = reader.read_all()
    pairs = pair_classifier.PairFeatures("m10", settings.radius, settings.block or None)
    by_rule, features = patch_sets.cut(photos, settings, [rule], pairs if settings.srkda else None)
    sets = by_rule[rule]

    start = time.perf_counter()
    model, curves = cnn_training.fit(settings, sets, folder.checkpoints, folder.tensorboard / "cnn")
    fit_seconds = time.perf_counter() - start
    classifier = PatchClassifier(
        classes, model, rule, settings.patch_threshold, settings.patch_floor
    )
    if hosts.is_first():
        patch_classifier.save(folder.model, classifier)

    logs.info(f"voting on {len(sets.test.labels)} test halftones")
    score = cnn_training.score(model, sets.test)
    validation = cnn_training.score(model, sets.validation).by_patch
    predictions = {"CNN": score.predictions}
    if settings.srkda:
        logs.info(f"fitting SRKDA to {len(sets.train.labels)} halftones")
        rival = _fit_srkda(settings, features, sets)
        predictions["SRKDA"] = np.asarray(srkda.predict(rival, features[2]))
        if hosts.is_first():
            pair_classifier.save(
                folder.path / "srkda" / storage.MODEL_FILE,
                pair_classifier.PairClassifier(classes, pairs, rival),
            )

    families = _families(classes)
    by_family = _rates(sets.test, predictions, families)
    by_class = _rates(sets.test, predictions, {name: [i] for i, name in enumerate(classes)})
    voted = score.predictions >= 0
    confusion = metrics.confusion_matrix(
        sets.test.labels[voted], score.predictions[voted], len(classes)
    )
    results: dict[str, Any] = {
        "accuracy": score.by_vote.value,
        "interval": [score.by_vote.low, score.by_vote.high],
        "patch_accuracy": score.by_patch.value,
        "validation_patch_accuracy": validation.value,
        "classes": classes,
        "per_class": by_class["CNN"],
        "per_family": by_family["CNN"],
        "confusion": confusion,
        "halftones": {name: len(part.labels) for name, part in sets._asdict().items()},
        "patches": {name: len(part.pixels) for name, part in sets._asdict().items()},
        "curves": curves,
        "fit_seconds": fit_seconds,
        "photos": reader.summary(),
    }
    if settings.srkda:
        results["srkda"] = {
            "accuracy": by_family["SRKDA"]["all"].value,
            "per_class": by_class["SRKDA"],
            "per_family": by_family["SRKDA"],
        }

    test_photo = photos.pixels[settings.split_scenes(photos.scenes).test[0]]
    rates = {
        name: np.array([r.value for r in column.values()]) for name, column in by_class.items()
    }
    return Report(
        results,
        tables=[
            Table(
                "Test halftones named right, % (95% interval)",
                ["Method", *predictions],
                [[name, *(column[name] for column in by_class.values())] for name in classes],
            ),
            _table_one(by_family, families),
        ],
        notes=[
            *reader.notes(),
            "Training, validation, test: {}, {} and {} patches.".format(
                *results["patches"].values()
            ),
            settings.describe_schedule(int(curves[-1]["step"])),
            f"Single test patches named right: {score.by_patch}%.",
            f"Blank test halftones, which get no vote and count as wrong: {np.sum(~voted)}.",
            "The paper's families average 98.95% over its classes, above the 98.3% it states. Its "
            "classes and photos are not ours.",
        ],
        figures={
            "learning_curves": plots.learning_curves(curves),
            "per_class_rates": plots.class_rates(rates, classes),
            "confusion_matrix": plots.confusion_matrix(confusion, classes),
            **_inner_figures(classifier, test_photo),
        },
    )


def _fit_srkda(
    settings: Settings, features: Sequence[np.ndarray], sets: patch_sets.PatchSets
) -> srkda.Model:
    labels = np.concatenate([sets.train.labels, sets.validation.labels])
    train, validation = np.split(np.arange(len(labels)), [len(sets.train.labels)])
    return settings.tune(np.concatenate(features[:2]), labels, train, validation)[0]


def _families(classes: Sequence[str]) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for label, name in enumerate(classes):
        members.setdefault(catalog.lookup(name).family, []).append(label)
    return members | {"all": list(range(len(classes)))}


def _rates(
    test: PatchSet, predictions: Mapping[str, np.ndarray], groups: Mapping[str, list[int]]
) -> dict[str, dict[str, metrics.Accuracy]]:
    """Each classifier's accuracy on each group of labels."""
    masks = {group: np.isin(test.labels, labels) for group, labels in groups.items()}
    return {
        name: {
            group: metrics.accuracy(test.labels[rows], answers[rows], test.scenes[rows])
            for group, rows in masks.items()
        }
        for name, answers in predictions.items()
    }


def _table_one(
    rates: Mapping[str, Mapping[str, metrics.Accuracy]], families: Mapping[str, list[int]]
) -> Table:
    paper = {family: f"{rate:g} on {count}" for family, (count, rate) in PAPER_TABLE_I.items()}
    return Table(
        "Table I: by family, % (95% interval)",
        ["Family", "Classes", *rates, "Paper, on its classes"],
        [
            [name, len(labels), *(column[name] for column in rates.values()), paper.get(name, "")]
            for name, labels in families.items()
        ],
    )


def _inner_figures(classifier: PatchClassifier, photo: np.ndarray) -> dict[str, "Figure"]:
    """The paper's Figures 1 and 3, on one clustered and one dispersed halftone of a test photo."""
    model, size = classifier.model, classifier.model.patch_size
    examples, layers = {}, {}
    for method in ("clustered_8", "floyd_steinberg"):
        dots = halftone(photo, method)
        chosen = select_patches(
            dots,
            size=size,
            rule=classifier.rule,
            threshold=classifier.threshold,
            floor=classifier.floor,
        )
        best = chosen.pixels[chosen.scores.argmax()]
        examples[method] = dots, chosen
        layers[method] = best, [maps[0] for maps in jax.jit(CNN.activations)(model, best)]
    return {
        "chosen_patches": plots.chosen_patches(examples),
        "activations": plots.activations(layers),
    }
