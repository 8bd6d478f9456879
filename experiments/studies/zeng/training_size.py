"""Zeng's Tables 1, 2 and 4: accuracy and time against the number of training halftones."""

from collections.abc import Callable, Mapping

import numpy as np

from experiments import metrics, repeats, samples
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.studies.zeng import protocol, published
from halftone_jax import plots
from halftone_jax.features.pair_vectors import PairCounts

Settings = protocol.FeatureSeriesSettings
_TIMED_SAMPLES = 24000  # The paper's times are for that many.


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    view = samples.View(
        PairCounts(settings.radius, settings.block or None), settings.distortion_steps
    )
    data = samples.extract(reader, settings, [view])
    series, cells = protocol.SizeSeries(settings, reader, data), {}
    for name, features in logs.progress(settings.features(settings.radius).items(), "fits"):
        vectors = np.asarray(features.from_counts(data.features[view]))
        [cells[name]] = series.run(settings.learner(), vectors, vectors)

    sizes = list(series.parts)
    paper = published.ACCURACY_BY_SIZE.get(settings.samples, {})
    figure = plots.accuracy_curves(
        sizes,
        {name: protocol.curve(row) for name, row in cells.items()},
        xlabel="training halftones",
        references={name: [row.get(n, np.nan) / 100 for n in sizes] for name, row in paper.items()},
    )
    every = [cell for row in cells.values() for cell in row]
    notes = [published.MACHINE] if settings.samples == _TIMED_SAMPLES else []
    return series.report({"cells": cells, "paper": paper}, every, notes, accuracy=figure)


def tables(settings: Settings, runs: Runs) -> list[Table]:
    sizes = protocol.headings(runs["cells"].items()[0][1])
    timed = settings.samples == _TIMED_SAMPLES

    def table(title: str, show: Callable[[Runs], str], theirs: Mapping) -> Table:
        rows = []
        for name, cells in runs["cells"].items():
            rows.append([name, *map(show, cells)])
            if name in theirs:
                rows.append(
                    [f"{name}, paper", *(published.shown(theirs[name].get(n)) for n in sizes)]
                )
        return Table(title, ["Training size", *sizes.values()], rows)

    def interval(cell: Runs) -> str:
        return metrics.Accuracy(**cell["accuracy"].first).interval

    return [
        table(
            "Accuracy, %" + " (spread)" * runs.repeated,
            lambda cell: repeats.percent(cell["accuracy"].rates),
            published.ACCURACY_BY_SIZE.get(settings.samples, {}),
        ),
        *([] if runs.repeated else [table("95% intervals, %", interval, {})]),
        table(
            "Training time, s",
            lambda cell: f"{cell['train_seconds'].mean():.2f}",
            published.TRAIN_SECONDS_BY_SIZE if timed else {},
        ),
        table(
            "Test time, s",
            lambda cell: f"{cell['test_seconds'].mean():.3f}",
            published.TEST_SECONDS_BY_SIZE if timed else {},
        ),
    ]
