"""Zeng's Tables 6 and 7: Gaussian noise on the halftones.

The paper does not say whether noisy pixels are thresholded again, or whether training sees the
noise. All four readings are reported.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from experiments import repeats, samples
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng import protocol, published, rivals
from halftone_jax import plots
from halftone_jax.data.distortions import Distortion


@dataclasses.dataclass(frozen=True)
class Settings(protocol.SeriesSettings):
    variances: tuple[float, ...] = flag(
        (0.01, 0.1, 0.5, 1.0), "Of the noise, on pixels of 0 and 1.", minimum=0, maximum=100
    )
    methods: tuple[str, ...] = flag(("f10_sr",), "What to compare.", choices=rivals.NAMES)
    pixels: tuple[str, ...] = flag(
        ("real", "thresholded"), "What becomes of noisy pixels.", choices=("real", "thresholded")
    )


class Condition(NamedTuple):
    """The conditions of a row of cells."""

    method: str
    pixels: str
    trained_on: str
    variance: float


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, clean = PhotoReader(settings), settings.distortion_steps
    chosen = rivals.choose(settings.methods, settings)
    variances = sorted(set(settings.variances))
    noisy = {
        (pixels, variance): (*clean, Distortion("noise", variance, variance))
        + ((Distortion("threshold"),) if pixels == "thresholded" else ())
        for pixels, variance in itertools.product(settings.pixels, variances)
    }
    views = [rival.view(steps) for rival in chosen for steps in (clean, *noisy.values())]
    data = samples.extract(reader, settings, views)

    series = protocol.SizeSeries(settings, reader, data)
    cells: dict[Condition, list[protocol.Measurement]] = {}
    for rival in chosen:
        tested = {condition: rival.vectors(data, steps) for condition, steps in noisy.items()}
        for (pixels, variance), vectors in logs.progress(tested.items(), rival.name):
            [cells[Condition(rival.name, pixels, "noise", variance)]] = series.run(
                rival.learner, vectors, vectors
            )
        unprepared = series.run(rival.learner, rival.vectors(data, clean), *tested.values())
        for (pixels, variance), row in zip(tested, unprepared, strict=True):
            cells[Condition(rival.name, pixels, "clean", variance)] = row

    first = next(iter(cells))
    headline = [cells[first._replace(variance=variance)] for variance in variances]
    curves = {
        rival.name: protocol.curve(
            [cells[first._replace(method=rival.name, variance=v)][0] for v in variances]
        )
        for rival in chosen
    }
    return series.report(
        {"rows": [{**row._asdict(), "cells": row_cells} for row, row_cells in cells.items()]},
        list(itertools.chain(*headline)),
        [rivals.RECONSTRUCTED] if any(" SR" not in rival.name for rival in chosen) else [],
        accuracy=plots.accuracy_curves(variances, curves, xlabel="variance of the noise"),
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    sizes, variances = protocol.headings(runs["rows"][0]["cells"]), sorted(set(settings.variances))
    cells = {
        Condition(*map(row.first.get, Condition._fields)): [c["accuracy"] for c in row["cells"]]
        for row in runs["rows"]
    }
    return [_by_size(sizes, variances, cells), _by_condition(sizes, variances, cells, runs.legend)]


def _by_size(
    sizes: Mapping[int, str], variances: list[float], cells: Mapping[Condition, Sequence[Runs]]
) -> Table:
    """The paper's Table 6, for the first method. `sizes` has the heading of each."""
    first, rows = next(iter(cells)), []
    for variance in variances:
        row = cells[first._replace(variance=variance)]
        rows.append([f"{variance:g}", *(repeats.percent(cell.rates) for cell in row)])
        if paper := published.ACCURACY_BY_VARIANCE.get(variance):
            rows.append(
                [f"{variance:g}, paper's SR", *(published.shown(paper.get(n)) for n in sizes)]
            )
    title = f"{first.method} on {first.pixels} pixels, trained on the noise, by training size, %"
    return Table(title, ["Variance", *sizes.values()], rows)


def _by_condition(
    sizes: Mapping[int, str],
    variances: list[float],
    cells: Mapping[Condition, Sequence[Runs]],
    legend: str,
) -> Table:
    """The paper's Table 7, at the smallest training size, which leaves the most to test."""
    rows: list[list[object]] = []
    for method, conditions in itertools.groupby(cells, lambda row: row.method):
        for condition in dict.fromkeys(row[:3] for row in conditions):
            smallest = (cells[Condition(*condition, v)][0] for v in variances)
            rows.append([*condition, *(cell.accuracy for cell in smallest)])
        if paper := published.BASELINES_BY_VARIANCE.get(method):
            rows.append(
                [f"{method}, paper", "", "", *(published.shown(paper.get(v)) for v in variances)]
            )
    header = ["Method", "Pixels", "Trained on", *(f"{variance:g}" for variance in variances)]
    title = f"By variance, at the training size {sizes[min(sizes)]}, {legend}"
    return Table(title, header, rows)
