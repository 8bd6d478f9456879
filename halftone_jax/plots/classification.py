"""Figures of a classifier's results."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from halftone_jax.core.files import printable
from halftone_jax.core.pixels import white_of

_PICTURE_PIXELS = 256


def literal(name: str) -> str:
    """A user's text as Matplotlib must be given it: two dollar signs would start a formula."""
    return printable(name).replace("$", r"\$")


def captioned_halftones(pictures: Sequence[tuple[Sequence[str], np.ndarray]]) -> Figure:
    """Halftones under a few lines each, four in a row, with no dot resampled."""
    side, columns = _PICTURE_PIXELS, min(len(pictures), 4)
    width, height = side + 16, side + 64
    rows = -(-len(pictures) // columns)
    figure = Figure((columns * width / 100, rows * height / 100), dpi=100)
    for index, (lines, pixels) in enumerate(pictures):
        gray = np.clip(pixels[:side, :side] / white_of(pixels.dtype), 0, 1)
        zoom = side // max(gray.shape)
        gray = gray.repeat(zoom, 0).repeat(zoom, 1)
        left, top = index % columns * width + 8, (rows - index // columns) * height - 56
        figure.figimage(gray, left, top - len(gray), cmap="gray", vmin=0, vmax=1)
        caption = "\n".join(
            literal(line if len(line) < 38 else f"...{line[-35:]}") for line in lines
        )
        figure.text(left / (columns * width), (top + 5) / (rows * height), caption, size=8)
    return figure


def confusion_matrix(counts: ArrayLike, classes: Sequence[str]) -> Figure:
    """Counts [true, predicted]. The shading is steep near zero, so that rare errors show."""
    counts = np.asarray(counts)
    shade = (counts / np.maximum(counts.sum(1, keepdims=True), 1)) ** 0.35
    side = 3 + 0.3 * len(classes)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shade, cmap="Blues", vmin=0, vmax=1)
    for row, col in np.argwhere(counts):
        colour = "white" if shade[row, col] > 0.6 else "black"
        axes.text(col, row, counts[row, col], color=colour, ha="center", va="center", size=8)
    axes.set_xticks(
        range(len(classes)), map(literal, classes), rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(classes)), map(literal, classes))
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def embedding(points: ArrayLike, labels: ArrayLike, classes: Sequence[str]) -> Figure:
    """Points [n, dimensions] of `srkda.embed`, seen along their two widest directions.

    SRKDA puts the centroids at equal distances, so some classes may overlap in any flat view.
    """
    points, labels = np.asarray(points), np.asarray(labels)
    centred = np.pad(points - points.mean(0), ((0, 0), (0, 1)))  # Two classes have one dimension.
    flat = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, name in enumerate(classes):
        across, up = flat[labels == label].T
        axes.scatter(across, up, s=8, marker="os^D"[label // 10 % 4], label=name)
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside right center", frameon=False, markerscale=2)
    return figure


def accuracy_curves(
    x: ArrayLike,
    curves: Mapping[str, ArrayLike],
    *,
    xlabel: str,
    references: Mapping[str, ArrayLike] | None = None,
) -> Figure:
    """Accuracies from 0 to 1 against a setting.

    Args:
        x: The setting's values.
        curves: By name, [len(x), 3]: the accuracy and the two ends of its interval.
        xlabel: What the setting is.
        references: Published accuracies [len(x)] for some of the names, which are drawn dashed.
    """
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        value, low, high = 100 * np.asarray(curve).T
        [line] = axes.plot(x, value, marker="o", markersize=3, label=name)
        axes.fill_between(x, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        if references and name in references:
            published = 100 * np.asarray(references[name])
            axes.plot(x, published, "--", color=line.get_color(), label=f"{name}, paper")
    axes.set(xlabel=xlabel, ylabel="accuracy (%)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def accuracy_dots(conditions: Sequence[str], series: Mapping[str, ArrayLike]) -> Figure:
    """A row for each condition. A series is [len(conditions), 3], as for `accuracy_curves`."""
    figure = Figure((7, 1.2 + 0.22 * len(conditions)), layout="constrained")
    axes = figure.subplots()
    for name, points in series.items():
        value, low, high = 100 * np.asarray(points).T
        spread = abs(np.stack([low, high]) - value)
        axes.errorbar(
            value, [*map(literal, conditions)], xerr=spread, fmt="o", markersize=4, label=name
        )
    axes.set(xlabel="accuracy (%)", xlim=(0, 102), ylim=(len(conditions) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return figure
