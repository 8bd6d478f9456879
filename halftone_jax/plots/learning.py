"""Figures of a network's training and of what it learnt."""

from collections.abc import Mapping, Sequence

import numpy as np
from jax.typing import ArrayLike
from matplotlib.figure import Figure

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


def overlaid_curves(runs: Mapping[str, Reports]) -> Figure:
    """The `validation_accuracy` of several runs."""
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    for name, reports in runs.items():
        axes.plot(*_curve(reports, "validation_accuracy"), marker=".", label=name)
    axes.set(xlabel="step", ylabel="validation accuracy")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def class_rates(rates: Mapping[str, ArrayLike], classes: Sequence[str]) -> Figure:
    """Guo's Figure 4: each classifier's rate, from 0 to 1, on each class."""
    figure = Figure((7, 1.2 + 0.25 * len(classes)), layout="constrained")
    axes = figure.subplots()
    for index, (name, values) in enumerate(rates.items()):
        axes.plot(100 * np.asarray(values), range(len(classes)), "ox+s"[index % 4], label=name)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="named right (%)", ylim=(len(classes) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _curve(reports: Reports, key: str) -> tuple[list[float], list[float]]:
    return [report["step"] for report in reports], [report[key] for report in reports]
