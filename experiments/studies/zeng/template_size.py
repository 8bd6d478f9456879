"""Zeng's Figure 1: accuracy against the side L of the pair matrices."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from experiments import repeats, samples
from experiments.datasets import PhotoReader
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

    columns = ([cell.accuracy for cell in column] for column in cells.values())
    table = Table(
        "Accuracy, % (95% interval)", ["L", *cells], list(zip(sides, *columns, strict=True))
    )
    curves = {name: protocol.curve(column) for name, column in cells.items()}
    return series.report(
        {"sides": sides, "cells": cells},
        [cell for column in cells.values() for cell in column],
        [table],
        ["The paper prints no values, and says that every feature does best at L = 11."],
        accuracy=plots.accuracy_curves(sides, curves, xlabel="L"),
    )


def over_seeds(settings: Settings, results: Sequence[Mapping[str, Any]]) -> Report:
    names = list(results[0]["cells"])
    columns = (protocol.row_over_seeds(results, "cells", name) for name in names)
    rows = list(zip(results[0]["sides"], *columns, strict=True))
    return repeats.report(results, [Table("Accuracy, % (spread)", ["L", *names], rows)])
