"""Tests an existing model on labelled halftones, as `identify --model` would see each of them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import halftone_jax as hj
from experiments import mistakes, samples
from experiments.datasets import ClassSettings, PhotoReader, catalog_spelling
from experiments.predictions import read_outcomes
from experiments.reports import PREDICTIONS_FILE, Report, Table
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from halftone_jax import plots
from halftone_jax.core import storage
from halftone_jax.core.pixels import to_bytes
from halftone_jax.core.user_code import PerImage


@dataclasses.dataclass(frozen=True)
class Settings(ClassSettings):
    model: Path | None = flag(None, "A run's folder; by default the model of `identify`.")
    code: str = flag("", "The feature or network that the model was trained with: FILE.py:NAME.")

    least_classes = 1

    @functools.cached_property
    def input_files(self) -> Sequence[Any]:
        """Of halftones that come split, only the test part."""
        files = super().input_files
        return [file for file in files if getattr(file, "part", "") == "test"] or files


def run(settings: Settings, folder: RunFolder) -> Report:
    model = hj.load_model(settings.model, settings.code or None) if settings.model else None
    reader, classes = PhotoReader(settings, min_scenes=1), list(settings.class_names)

    def identify(halftone: np.ndarray) -> tuple[int, float]:
        answer = hj.identify(to_bytes(halftone.clip(0, 1)), model)
        name = answer.method or f"({answer.verdict})"
        if name not in classes:
            alike = (
                known for known in classes if catalog_spelling(known) == catalog_spelling(name)
            )
            name = next(alike, name)
            classes.extend({name} - set(classes))  # It gets a column of the confusion matrix.
        return classes.index(name), answer.confidence

    view = samples.View(PerImage("identify", identify), settings.distortion_steps)
    data = samples.extract(reader, settings, [view])
    answers, confidences = data.features[view].T
    predictions = data.predictions(
        classes, np.arange(len(answers)), answers.astype(int), confidences
    )
    confusion, rows = predictions.confusion(), []
    for label, (name, accuracy) in enumerate(predictions.by_class().items()):
        wrong = confusion[label] * (np.arange(len(classes)) != label)
        commonest = f"{classes[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
        rows.append([name, confusion[label].sum(), accuracy, commonest])
    rows.append(["mean", confusion.sum(), predictions.accuracy(), ""])
    return Report(
        results={**predictions.results(), "photos": reader.summary()},
        tables=[Table("Accuracy", ["Class", "Images", "% (95% interval)", "Most taken for"], rows)],
        notes=[*reader.notes(), *_overlap(settings)],
        figures={
            "confusion_matrix": plots.confusion_matrix(confusion, classes),
            **mistakes.figures(predictions, reader, settings),
        },
        predictions=predictions,
    )


def _overlap(settings: Settings) -> list[str]:
    """A warning if the model's run has read some of these files, and did not test on them."""
    run = settings.model and RunFolder(storage.model_path(settings.model).parent)
    if not run or not run.inputs.exists():
        return []
    tested = run.path / PREDICTIONS_FILE
    held_out = {image for image, _ in read_outcomes(tested)} if tested.exists() else set()
    learnt = {digest for name, digest in run.read_inputs().items() if name not in held_out}
    digests = settings.input_checksums()
    count = sum(digests[file.name] in learnt for file in settings.input_files)
    return [f"The model learnt from {count} of these files, so the figures flatter it."] * bool(
        count
    )
