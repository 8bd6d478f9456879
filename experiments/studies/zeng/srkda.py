"""Classifies halftones by their pixel pairs with SRKDA, and saves the model."""

import dataclasses
import math
import time

import numpy as np

from experiments import hosts, metrics, samples
from experiments.datasets import PhotoReader, SplitSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax import plots
from halftone_jax.features import pair_vectors
from halftone_jax.features.pixel_pairs import MAX_RADIUS
from halftone_jax.models import pair_classifier, srkda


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

    @property
    def features(self) -> pair_vectors.PairFeatures:
        factors = ((s.low + s.high) / 2 for s in self.distortion_steps if s.kind == "scale")
        radius = self.radius or min(round(5 * max(math.prod(factors), 1)), MAX_RADIUS)
        return pair_vectors.PairFeatures(self.matrices, radius, self.block or None, self.form)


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
        pair_classifier.save(folder.model, pair_classifier.PairClassifier(classes, features, model))

    labels, scenes = data.labels[split.test], data.scenes[split.test]
    predictions = np.asarray(srkda.predict(model, data.features[tested][split.test]))
    overall = metrics.accuracy(labels, predictions, scenes)
    by_class = {
        name: metrics.accuracy(labels[rows], predictions[rows], scenes[rows])
        for label, name in enumerate(classes)
        for rows in [labels == label]
    }
    confusion = metrics.confusion_matrix(labels, predictions, len(classes))
    sizes = {part: len(rows) for part, rows in split._asdict().items()}
    scene_counts = [len(np.unique(data.scenes[rows])) for rows in split]
    gamma = f"gamma {model.gamma:g} and " if settings.kernel == "rbf" else ""
    return Report(
        results={
            "accuracy": overall.value,
            "interval": [overall.low, overall.high],
            "classes": classes,
            "per_class": by_class,
            "confusion": confusion,
            "halftones": sizes,
            "features": features,
            "chosen": {"gamma": model.gamma, "ridge": model.ridge},
            "trials": [trial._asdict() for trial in trials],
            "fit_seconds": fit_seconds,
            "photos": reader.summary(),
        },
        tables=[
            Table(
                "Accuracy on the test photos",
                ["Method", "% (95% interval)"],
                [*by_class.items(), ("mean", overall)],
            )
        ],
        notes=[
            *reader.notes(),
            "Training, validation, test: {}, {} and {} halftones of {}, {} and {} scenes.".format(
                *sizes.values(), *scene_counts
            ),
            f"Chosen on validation: {gamma}ridge {model.ridge:g}.",
        ],
        figures={"confusion_matrix": plots.confusion_matrix(confusion, classes)},
    )
