"""Zeng's Figure 1: accuracy against the side L of the pair matrices."""

import collections
import dataclasses

import numpy as np

from experiments import samples
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng import protocol
from halftone_jax import plots
from halftone_jax.features.pair_vectors import PairCounts
from halftone_jax.features.pixel_pairs import MAX_RADIUS


@dataclasses.dataclass(frozen=True)
class Settings(protocol.FeatureSeriesSettings):
    train_sizes: tuple[int, ...] = flag((19000,), "Halftones to train on: one size.", minimum=1)
    sides: tuple[int, ...] = flag(
        tuple(range(5, 26, 2)),
        "The values of L, in place of --radius.",
        minimum=3,
        maximum=2 * MAX_RADIUS + 1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(side % 2 for side in self.sides):
            raise ValueError("--sides must all be odd")
        if len(self.train_sizes) != 1:
            raise ValueError("this study takes one value in --train_sizes")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, sides = PhotoReader(settings), sorted(set(settings.sides))
    largest = PairCounts(sides[-1] // 2, settings.block or None)  # The others lie inside it.
    view = samples.View(largest, settings.distortion_steps)
    data = samples.extract(reader, settings, [view])
    series = protocol.SizeSeries(settings, reader, data)
    cells: dict[str, list[protocol.Measurement]] = collections.defaultdict(list)
    for side in logs.progress(sides, "sides"):
        for name, features in settings.features(side // 2).items():
            vectors = np.asarray(features.from_counts(data.features[view]))
            cells[name] += series.run(settings.learner(), vectors, vectors)[0]

    curves = {name: protocol.curve(column) for name, column in cells.items()}
    return series.report(
        {"sides": sides, "cells": cells},
        [cell for column in cells.values() for cell in column],
        ["The paper prints no values, and says that every feature does best at L = 11."],
        accuracy=plots.accuracy_curves(sides, curves, xlabel="L"),
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    columns = {
        name: [cell["accuracy"].accuracy for cell in cells] for name, cells in runs["cells"].items()
    }
    rows = list(zip(runs["sides"].first, *columns.values(), strict=True))
    return [Table(f"Accuracy, {runs.legend}", ["L", *columns], rows)]
