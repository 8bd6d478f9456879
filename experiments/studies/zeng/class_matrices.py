"""Zeng's class feature matrices G: the gradient descent beside least squares, and their picture."""

import dataclasses

import numpy as np

from experiments import mistakes, samples
from experiments.datasets import PhotoReader, SplitSettings
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from halftone_jax import plots
from halftone_jax.features.pair_vectors import PairCounts
from halftone_jax.features.pixel_pairs import MAX_RADIUS, normalized
from halftone_jax.models import class_matrices


@dataclasses.dataclass(frozen=True)
class Settings(SplitSettings):
    radius: int = flag(5, "The matrices' side L is 2 radius + 1.", minimum=1, maximum=MAX_RADIUS)
    step: float = flag(0.02, "See class_matrices.fit.", minimum=1e-9, maximum=1)
    inner: int = flag(2, "The most updates in a row on one sample.", minimum=1)
    outer: int = flag(200, "The most passes over the samples.", minimum=1)


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, classes = PhotoReader(settings), settings.class_names
    trained, tested = samples.trained_and_tested(PairCounts(settings.radius), settings)
    data = samples.extract(reader, settings, [trained, tested])
    train, _, test = settings.split_scenes(data.scenes)
    labels = data.labels[train]
    training = np.asarray(normalized(data.features[trained][train]))
    testing = np.asarray(normalized(data.features[tested][test]))

    rows, pictures, answers = [], {}, {}
    for index, name in enumerate(logs.progress(("G00", "G10", "G11"), "matrices")):
        solutions = _solutions(settings, training[:, index], labels)
        pictures[name] = solutions["whitened descent"][0]
        for solver, (matrices, passes) in solutions.items():
            errors = (
                class_matrices.scores(matrices, training[:, index]) - np.eye(len(classes))[labels]
            )
            scores = class_matrices.scores(matrices, testing[:, index])
            answers[name, solver] = data.predictions(classes, test, np.argmax(scores, 1))
            rows.append(
                {
                    "matrix": name,
                    "solver": solver,
                    "passes": passes,
                    "error": float((errors**2).sum(1).mean()),
                    "accuracy": answers[name, solver].accuracy(),
                }
            )

    means = {
        name: [training[labels == label, index].mean(0) for label in range(len(classes))]
        for index, name in enumerate(("M00", "M10", "M11"))
    }
    headline = answers["G10", "whitened descent"]
    return Report(
        results={
            "accuracy": headline.accuracy().value,
            "rows": rows,
            "classes": classes,
            "matrices": pictures,
            "photos": reader.summary(),
        },
        notes=reader.notes(),
        figures={
            "class_matrices": plots.pair_matrices(pictures, classes),
            "mean_pair_matrices": plots.pair_matrices(means, classes),
            **mistakes.figures(headline, reader, settings),
        },
        predictions=headline,
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    rows = [
        [
            row["matrix"].first,
            row["solver"].first,
            f"{row['passes'].mean():.0f}",
            f"{row['error'].mean():.4f}",
            row["accuracy"].accuracy,
        ]
        for row in runs["rows"]
    ]
    title = "The mean error of eq. 19 in training, and the test accuracy of the highest score"
    return [Table(title, ["Matrix", "Solver", "Passes", "Error", runs.legend], rows)]


def _solutions(settings: Settings, matrices: np.ndarray, labels: np.ndarray) -> dict[str, tuple]:
    """By solver, the class matrices and the passes that it took."""
    solutions: dict[str, tuple] = {}
    for name, whiten in ("plain descent", False), ("whitened descent", True):
        descent = class_matrices.fit(
            matrices,
            labels,
            step=settings.step,
            inner=settings.inner,
            outer=settings.outer,
            whiten=whiten,
        )
        solutions[name] = descent.matrices, int(descent.passes)
    rows = matrices.reshape(len(matrices), -1).astype(float)
    best = np.linalg.lstsq(rows, np.eye(labels.max() + 1)[labels], rcond=1e-6)[0]
    return solutions | {"least squares": (best.T.reshape(-1, *matrices.shape[1:]), 0)}
