"""Classifies halftones by a CNN's vote on their effective patches, and saves the model."""

import dataclasses
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from experiments import hosts, mistakes, repeats
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo import cnn_training, patch_sets
from experiments.studies.guo.cnn_flags import CnnSettings
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax import halftone, plots
from halftone_jax.core import storage
from halftone_jax.data.halftones import ReadyMade
from halftone_jax.features.patches import select_patches
from halftone_jax.models import pair_classifier, srkda
from halftone_jax.models.cnn import CNN
from halftone_jax.models.patch_classifier import PatchNetwork
from halftone_jax.plots.classification import literal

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

_ABOUT_THE_PAPER = (
    "The paper's families average 98.95% over its classes, above the 98.3% it states. Its classes "
    "and photos are not ours."
)


@dataclasses.dataclass(frozen=True)
class Settings(CnnSettings, SrkdaSettings):
    srkda: bool = flag(True, "Also fit SRKDA to the same halftones and split, to compare.")


def run(settings: Settings, folder: RunFolder) -> Report:
    cnn_training.check_devices(settings)
    classes, reader, rule = settings.class_names, PhotoReader(settings), settings.patch_rule
    pairs = pair_classifier.PairFeatures("m10", settings.radius, settings.block or None)
    by_rule, features = patch_sets.cut(reader, settings, [rule], pairs if settings.srkda else None)
    sets = by_rule[rule]

    start = time.perf_counter()
    model, curves = cnn_training.fit(settings, sets, folder.checkpoints, folder.tensorboard / "cnn")
    fit_seconds = time.perf_counter() - start
    cnn_training.save(folder.model, model, settings, reader)

    logs.info(f"voting on {len(sets.test.labels)} test halftones")
    votes, by_patch, _ = cnn_training.score(model, sets.test, classes)
    rivals = {"CNN": votes}
    if settings.srkda:
        logs.info(f"fitting SRKDA to {len(sets.train.labels)} halftones")
        rival = _fit_srkda(settings, features, sets)
        answers = np.asarray(srkda.predict(rival, features[2]))
        rivals["SRKDA"] = dataclasses.replace(votes, answers=answers, confidences=None)
        if hosts.is_first():
            pair_classifier.save(
                folder.path / "srkda" / storage.MODEL_FILE,
                pair_classifier.PairClassifier(classes, pairs, rival, reader.takes),
            )

    families = settings.families()
    by_class = {name: predictions.by_class() for name, predictions in rivals.items()}
    by_family = {
        name: {family: predictions.accuracy(labels) for family, labels in families.items()}
        for name, predictions in rivals.items()
    }
    results: dict[str, Any] = {
        **votes.results(),
        "patch_accuracy": by_patch.value,
        "validation_patch_accuracy": cnn_training.score(
            model, sets.validation, classes
        ).by_patch.value,
        "per_family": by_family["CNN"],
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

    rates = {name: [rate.value for rate in column.values()] for name, column in by_class.items()}
    return Report(
        results,
        notes=[
            *reader.notes(),
            "Training, validation, test: {}, {} and {} patches.".format(
                *results["patches"].values()
            ),
            settings.describe_patches(),
            settings.describe_schedule(int(curves[-1]["step"])),
            f"Single test patches named right: {by_patch}%.",
            "Blank test halftones, which get no vote and count as wrong: "
            f"{np.sum(votes.answers < 0)}.",
            *([] if settings.halftones else [_ABOUT_THE_PAPER]),
        ],
        figures={
            "learning_curves": plots.learning_curves(curves),
            "per_class_rates": plots.class_rates(rates, list(by_class["CNN"])),
            "confusion_matrix": plots.confusion_matrix(votes.confusion(), classes),
            **mistakes.figures(votes, reader, settings),
            **_inner_figures(model, settings, reader, sets.test.names[0]),
        },
        predictions=votes,
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    """By class, and the paper's Table I. Over several seeds, the CNN is tested against SRKDA."""
    rivals = {"CNN": runs} | ({"SRKDA": runs["srkda"]} if settings.srkda else {})

    def shown(group: str, name: str) -> list[str]:
        return [rival[group][name].accuracy for rival in rivals.values()]

    rows = [[name, *shown("per_class", name)] for name, _ in runs["per_class"].items()]
    rows.append(["mean", *shown("per_family", "all")])
    if runs.repeated:
        absent = [""] * settings.srkda
        rows.append(["single patches", repeats.percent(runs["patch_accuracy"].each), *absent])
    if runs.repeated and settings.srkda:
        gain = repeats.difference(*(rival["per_family"]["all"].rates for rival in rivals.values()))
        rows.append(["gain over SRKDA", gain, ""])
    by_class = Table(f"Test halftones named right, {runs.legend}", ["Method", *rivals], rows)
    if settings.halftones:
        return [by_class]

    paper = {family: f"{rate:g} on {count}" for family, (count, rate) in PAPER_TABLE_I.items()}
    rows = [
        [family, str(len(labels)), *shown("per_family", family), paper.get(family, "")]
        for family, labels in settings.families().items()
    ]
    header = ["Family", "Classes", *rivals, "Paper, on its classes"]
    return [by_class, Table(f"Table I: by family, {runs.legend}", header, rows)]


def _fit_srkda(
    settings: Settings, features: Sequence[np.ndarray], sets: patch_sets.PatchSets
) -> srkda.Model:
    labels = np.concatenate([sets.train.labels, sets.validation.labels])
    train, validation = np.split(np.arange(len(labels)), [len(sets.train.labels)])
    return settings.tune(np.concatenate(features[:2]), labels, train, validation)[0]


def _inner_figures(
    model: PatchNetwork, settings: Settings, reader: PhotoReader, name: str
) -> dict[str, Figure]:
    """The paper's Figures 1 and 3, on a test file or on two halftones of a test photo."""
    [batch] = reader.stream([file for file in reader.files if file.name == name], 1)
    if isinstance(batch, ReadyMade):
        shown = {literal(batch.labels[0]): batch.pixels[0]}
    else:
        shown = {m: halftone(batch.pixels[0], m) for m in ("clustered_8", "floyd_steinberg")}
    examples, layers = {}, {}
    for title, dots in shown.items():
        chosen = select_patches(
            dots,
            size=settings.patch_size,
            rule=settings.patch_rule,
            correlation=settings.correlation,
            threshold=settings.patch_threshold,
            floor=settings.patch_floor,
        )
        examples[title] = dots, chosen
        if isinstance(model, CNN):
            best = chosen.pixels[chosen.scores.argmax()]
            layers[title] = best, [maps[0] for maps in jax.jit(CNN.activations)(model, best)]
    figures = {"chosen_patches": plots.chosen_patches(examples)}
    return figures | ({"activations": plots.activations(layers)} if layers else {})
