"""Classifies halftones by their pixel pairs with SRKDA, and saves the model."""

import dataclasses
import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from experiments import hosts, metrics, mistakes, repeats, samples
from experiments.datasets import PhotoReader, SplitSettings
from experiments.predictions import Predictions
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax import plots
from halftone_jax.core import user_code
from halftone_jax.data import splits
from halftone_jax.features import pair_vectors
from halftone_jax.features.pixel_pairs import MAX_RADIUS
from halftone_jax.models import pair_classifier, srkda

_IN_TURN = (
    "Each scene was tested in turn, by a model trained and tuned on the others. The saved model "
    "is that of one split:"
)


@dataclasses.dataclass(frozen=True)
class Settings(SrkdaSettings, SplitSettings):
    radius: int = flag(
        0,
        "The matrices' side L is 2 radius + 1. 0: the paper's 5, times any mean enlargement.",
        minimum=0,
        maximum=MAX_RADIUS,
    )
    matrices: str = flag("m10", "The features.", choices=tuple(pair_vectors.MATRICES))
    form: str = flag(
        "spectrum",
        "The matrices as the paper has them, or their log spectra.",
        choices=pair_vectors.FORMS,
    )
    tile: int = flag(
        0,
        "Classify squares of this side, and average their embeddings; 0: the whole halftone.",
        minimum=0,
    )

    feature: str = flag(
        "", "Your own, in place of pixel pairs: FILE.py:FUNCTION, from a halftone to numbers."
    )

    @property
    def in_bags(self) -> bool:
        return bool(self.tile and not self.feature)

    @functools.cached_property
    def features(self) -> pair_vectors.PairFeatures | user_code.PerImage:
        if self.feature:
            return user_code.PerImage(self.feature, user_code.load(self.feature))
        factors = ((s.low + s.high) / 2 for s in self.distortion_steps if s.kind == "scale")
        radius = self.radius or min(round(5 * max(math.prod(factors), 1)), MAX_RADIUS)
        return pair_vectors.PairFeatures(
            self.matrices, radius, self.block or None, self.form, self.tile or None
        )


def run(settings: Settings, folder: RunFolder) -> Report:
    classes, reader = settings.class_names, PhotoReader(settings)
    features = settings.features
    trained, tested = samples.trained_and_tested(features, settings)
    data = samples.extract(reader, settings, [trained, tested])
    split = settings.split_scenes(data.scenes)

    logs.info(f"fitting SRKDA to {len(split.train)} halftones")
    start = time.perf_counter()
    model, trials = settings.tune(data.features[trained], data.labels, *split[:2])
    fit_seconds = time.perf_counter() - start
    if hosts.is_first():
        classifier = pair_classifier.PairClassifier(classes, features, model, reader.takes)
        pair_classifier.save(folder.model, classifier)

    if settings.photos or settings.halftones:
        predictions, protocol = predict(model, data, tested, split.test, settings), []
    else:
        predictions, protocol = _test_each_scene(settings, data, trained, tested), [_IN_TURN]
    sizes = {part: len(rows) for part, rows in split._asdict().items()}
    scene_counts = [len(np.unique(data.scenes[rows])) for rows in split]
    gamma = f"gamma {model.gamma:g} and " if settings.kernel == "rbf" else ""
    return Report(
        results={
            **predictions.results(),
            "halftones": sizes,
            "features": settings.feature or features,
            "chosen": {"gamma": model.gamma, "ridge": model.ridge},
            "trials": [trial._asdict() for trial in trials],
            "fit_seconds": fit_seconds,
            "photos": reader.summary(),
        },
        notes=[
            *reader.notes(),
            *protocol,
            "Training, validation, test: {}, {} and {} halftones of {}, {} and {} scenes.".format(
                *sizes.values(), *scene_counts
            ),
            f"Chosen on validation: {gamma}ridge {model.ridge:g}.",
        ],
        figures={
            "confusion_matrix": plots.confusion_matrix(predictions.confusion(), classes),
            **mistakes.figures(predictions, reader, settings),
        },
        predictions=predictions,
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    """One run by class, or several by seed."""
    if runs.repeated:
        return [_by_seed(settings, runs.each)]
    rows = [[name, rate.accuracy] for name, rate in runs["per_class"].items()]
    rows.append(["mean", str(metrics.Accuracy(runs["accuracy"].first, *runs["interval"].first))])
    return [Table("Accuracy on the test photos", ["Method", runs.legend], rows)]


def _by_seed(settings: Settings, results: Sequence[Mapping[str, Any]]) -> Table:
    tested = [np.sum(run["confusion"]) for run in results]
    wrong = [count - np.trace(run["confusion"]) for count, run in zip(tested, results, strict=True)]
    rates = [run["accuracy"] for run in results]
    rows = [
        [run["flags"]["seed"], run["halftones"]["train"], count, errors, repeats.percent([rate], 3)]
        for run, count, errors, rate in zip(results, tested, wrong, rates, strict=True)
    ]
    rows.append(["all", "", sum(tested), sum(wrong), repeats.percent(rates, 3)])
    name = settings.feature or settings.features.name
    header = ["Seed", "Training halftones", "Test halftones", "Wrong", "% (standard deviation)"]
    return Table(f"{name} + SR", header, rows)


def _test_each_scene(
    settings: Settings, data: samples.Samples, trained: samples.View, tested: samples.View
) -> Predictions:
    """One split would test only two of the embedded scenes."""
    answers, confidences = np.zeros(len(data.labels), int), np.zeros(len(data.labels))
    shares = settings.split[0], settings.split[1], 0
    for scene in logs.progress(np.unique(data.scenes), "each scene in turn"):
        test, rest = np.flatnonzero(data.scenes == scene), np.flatnonzero(data.scenes != scene)
        split = splits.split_by_scene(
            data.scenes[rest], seed=settings.seed_for_split, shares=shares
        )
        model, _ = settings.tune(data.features[trained][rest], data.labels[rest], *split[:2])
        turn = predict(model, data, tested, test, settings)
        answers[test], confidences[test] = turn.answers, turn.confidences
    return data.predictions(settings.class_names, np.arange(len(answers)), answers, confidences)


def predict(
    model: srkda.Model,
    data: samples.Samples,
    view: samples.View,
    rows: np.ndarray,
    settings: Settings,
) -> Predictions:
    """The model's answers for some of the samples."""
    squares = srkda.distances(model, data.features[view][rows], in_bags=settings.in_bags)
    shares, classes = pair_classifier.nearness(squares), settings.class_names
    return data.predictions(
        classes, rows, np.asarray(model.labels)[shares.argmax(1)], shares.max(1)
    )
