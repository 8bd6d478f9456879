"""Zeng's Tables 3 and 5: SRKDA beside other classifiers, in accuracy and in time."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from experiments import metrics, repeats, samples
from experiments.datasets import PhotoReader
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
    rows = [
        [
            name,
            means[name],
            published.shown(accuracies.get(name)),
            f"{np.mean([cell.train_seconds for cell in row]):.2f}",
            f"{np.mean([cell.test_seconds for cell in row]):.3f}",
            " / ".join(map(published.shown, seconds.get(name, [None]))),
        ]
        for name, row in cells.items()
    ]
    header = ["Method", "% (95% interval)", "Paper, %", "Training, s", "Test, s", "Paper, s"]
    return series.report(
        {"means": means, "cells": cells, "paper": {"accuracy": accuracies, "seconds": seconds}},
        next(iter(cells.values())),
        [Table("Means over the training sizes", header, rows)],
        [rivals.RECONSTRUCTED, *([published.MACHINE] if seconds else [])],
    )


def over_seeds(settings: Settings, results: Sequence[Mapping[str, Any]]) -> Report:
    """Each method's mean, tested against the first."""
    rates = {name: repeats.rates_at(results, "means", name) for name in results[0]["means"]}
    first, paper = next(iter(rates)), results[0]["paper"]["accuracy"]
    rows = [
        [
            name,
            repeats.percent(own),
            "" if name == first else repeats.difference(own, rates[first]),
            published.shown(paper.get(name)),
        ]
        for name, own in rates.items()
    ]
    header = ["Method", "% (spread)", f"Gain over {first}", "Paper, %"]
    table = Table("Means over the training sizes", header, rows)
    return repeats.report(results, [table], repeats.TIES, rivals.RECONSTRUCTED)
