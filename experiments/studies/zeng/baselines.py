"""Zeng's Tables 3 and 5: SRKDA beside other classifiers, in accuracy and in time."""

import dataclasses

import numpy as np

from experiments import metrics, repeats, samples
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng import protocol, published, rivals


@dataclasses.dataclass(frozen=True)
class Settings(protocol.SeriesSettings):
    methods: tuple[str, ...] = flag(rivals.NAMES, "What to compare.", choices=rivals.NAMES)


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, steps = PhotoReader(settings), settings.distortion_steps
    chosen = rivals.choose(settings.methods, settings)
    data = samples.extract(reader, settings, [rival.view(steps) for rival in chosen])
    series, cells = protocol.SizeSeries(settings, reader, data), {}
    for rival in logs.progress(chosen, "methods"):
        vectors = rival.vectors(data, steps)
        [cells[rival.name]] = series.run(rival.learner, vectors, vectors)

    # The test sets overlap, so the mean of the intervals' ends is kept, and not narrowed.
    means = {
        name: metrics.Accuracy(*np.mean(protocol.curve(row), 0)) for name, row in cells.items()
    }
    # The paper has accuracies for its four largest training sizes, and times for one other.
    sizes = tuple(series.parts)
    accuracies = published.ACCURACY_BY_METHOD if sizes == (19000, 20000, 21000, 22000) else {}
    seconds = published.SECONDS_BY_METHOD if sizes == (12000,) else {}
    return series.report(
        {"means": means, "cells": cells, "paper": {"accuracy": accuracies, "seconds": seconds}},
        next(iter(cells.values())),
        [rivals.RECONSTRUCTED, *([published.MACHINE] if seconds else [])],
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    """Over several seeds, each method is tested against the first."""
    (first, reference), paper = runs["means"].items()[0], runs["paper"].first

    def seconds(name: str, key: str) -> float:
        return float(np.mean([cell[key].each for cell in runs["cells"][name]]))

    def gain(name: str) -> str:
        if name == first:
            return ""
        return repeats.difference(runs["means"][name].rates, reference.rates)

    rows = [
        [
            name,
            mean.accuracy,
            *([gain(name)] if runs.repeated else []),
            published.shown(paper["accuracy"].get(name)),
            f"{seconds(name, 'train_seconds'):.2f}",
            f"{seconds(name, 'test_seconds'):.3f}",
            " / ".join(map(published.shown, paper["seconds"].get(name, [None]))),
        ]
        for name, mean in runs["means"].items()
    ]
    tested = [f"Gain over {first}"] if runs.repeated else []
    header = ["Method", runs.legend, *tested, "Paper, %", "Training, s", "Test, s", "Paper, s"]
    return [Table("Means over the training sizes", header, rows)]
