"""Figures of a network's training and of what it learnt."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from halftone_jax.plots.classification import literal

Reports = Sequence[Mapping[str, float]]


def learning_curves(reports: Reports) -> Figure:
    """The loss and accuracy in the reports of `training.train`, and any `validation_` twins."""
    figure = Figure((9, 3.5), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for label, key in {"training": name, "validation": f"validation_{name}"}.items():
            if key in reports[0]:
                axes.plot(*_curve(reports, key), marker=".", label=label)
        axes.set(xlabel="step", ylabel=name)
        axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    return figure


def overlaid_curves(settings: Mapping[str, Sequence[Reports]]) -> Figure:
    """The loss and any `validation_accuracy` of several settings. Its repeats share its colour."""
    every = [reports for repeats in settings.values() for reports in repeats]
    keys = [key for key in ("loss", "validation_accuracy") if any(key in r[0] for r in every)]
    figure = Figure((3 + 4.5 * len(keys), 4), layout="constrained")
    lines = {}
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for index, (name, repeats) in enumerate(settings.items()):
            style = f"C{index % 10}{'.x+*'[index // 10 % 4]}-"
            for reports in (reports for reports in repeats if key in reports[0]):
                [lines[literal(name)]] = axes.plot(*_curve(reports, key), style)
        axes.set(xlabel="step", ylabel=key.replace("_", " "))
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    return figure


def accuracy_by_seed(settings: Mapping[str, Sequence[float]]) -> Figure:
    """A row for each setting, with a dot for each seed's accuracy and a bar for their mean."""
    figure = Figure((8, 1.2 + 0.35 * len(settings)), layout="constrained")
    axes = figure.subplots()
    for row, accuracies in enumerate(settings.values()):
        axes.plot(100 * np.array(accuracies), [row] * len(accuracies), "C0o", alpha=0.5)
        axes.plot(100 * np.mean(accuracies), row, "k|", markersize=14)
    axes.set_yticks(range(len(settings)), map(literal, settings))
    axes.set(xlabel="accuracy (%)", ylim=(len(settings) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    return figure


def accuracy_by_depth_and_size(networks: Mapping[str, Sequence[float]]) -> Figure:
    """By name: layers, weights, and an accuracy from 0 to 1 with the two ends of its interval."""
    figure = Figure((11, 4), layout="constrained")
    by_depth, by_size = figure.subplots(1, 2, sharey=True)
    for index, (name, (layers, weights, *rates)) in enumerate(networks.items()):
        value, low, high = 100 * np.array(rates)
        style = {"yerr": [[abs(value - low)], [abs(high - value)]], "fmt": "os^D"[index // 10 % 4]}
        beside = 0.15 * ((index + 0.5) / len(networks) - 0.5)  # So that equal depths stay apart.
        by_depth.errorbar(layers + beside, value, label=name, **style)
        by_size.errorbar(weights, value, **style)
    by_depth.set(xlabel="layers", ylabel="accuracy by vote (%)")
    by_depth.set_xticks(sorted({layers for layers, *_ in networks.values()}))
    by_size.set(xlabel="weights", xscale="log")
    for axes in by_depth, by_size:
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def class_rates(rates: Mapping[str, Sequence[float]], classes: Sequence[str]) -> Figure:
    """Guo's Figure 4: each classifier's rate, from 0 to 1, on each class."""
    figure = Figure((7, 1.2 + 0.25 * len(classes)), layout="constrained")
    axes = figure.subplots()
    for index, (name, values) in enumerate(rates.items()):
        axes.plot(100 * np.asarray(values), range(len(classes)), "ox+s"[index % 4], label=name)
    axes.set_yticks(range(len(classes)), map(literal, classes))
    axes.set(xlabel="named right (%)", ylim=(len(classes) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _curve(reports: Reports, key: str) -> tuple[list[float], list[float]]:
    return [report["step"] for report in reports], [report[key] for report in reports]
