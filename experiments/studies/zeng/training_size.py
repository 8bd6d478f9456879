"""Zeng's Tables 1, 2 and 4: accuracy and time against the number of training halftones."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from experiments import repeats, samples
from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.studies.zeng import protocol, published
from halftone_jax import plots
from halftone_jax.features.pair_vectors import PairCounts

Settings = protocol.FeatureSeriesSettings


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
    timed = settings.samples == 24000  # The paper's times are for that many.

    def table(title: str, show: Callable[[protocol.Measurement], object], theirs: Mapping) -> Table:
        rows = []
        for name, row in cells.items():
            rows.append([name, *map(show, row)])
            if name in theirs:
                rows.append(
                    [f"{name}, paper", *(published.shown(theirs[name].get(n)) for n in sizes)]
                )
        return Table(title, ["Training size", *map(series.heading, sizes)], rows)

    tables = [
        table("Accuracy, %", lambda cell: f"{100 * cell.accuracy.value:.2f}", paper),
        table("95% intervals, %", lambda cell: cell.accuracy.interval, {}),
        table(
            "Training time, s",
            lambda cell: f"{cell.train_seconds:.2f}",
            published.TRAIN_SECONDS_BY_SIZE if timed else {},
        ),
        table(
            "Test time, s",
            lambda cell: f"{cell.test_seconds:.3f}",
            published.TEST_SECONDS_BY_SIZE if timed else {},
        ),
    ]
    figure = plots.accuracy_curves(
        sizes,
        {name: protocol.curve(row) for name, row in cells.items()},
        xlabel="training halftones",
        references={name: [row.get(n, np.nan) / 100 for n in sizes] for name, row in paper.items()},
    )
    every = [cell for row in cells.values() for cell in row]
    notes = [published.MACHINE] if timed else []
    return series.report({"cells": cells, "paper": paper}, every, tables, notes, accuracy=figure)


def over_seeds(settings: Settings, results: Sequence[Mapping[str, Any]]) -> Report:
    paper = published.ACCURACY_BY_SIZE.get(settings.samples, {})
    sizes, rows = protocol.stored_sizes(next(iter(results[0]["cells"].values()))), []
    for name in results[0]["cells"]:
        rows.append([name, *protocol.row_over_seeds(results, "cells", name)])
        if name in paper:
            rows.append([f"{name}, paper", *(published.shown(paper[name].get(n)) for n in sizes)])
    table = Table("Accuracy, % (spread)", ["Training size", *sizes.values()], rows)
    return repeats.report(results, [table])
