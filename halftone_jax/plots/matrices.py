"""Pixel-pair matrices and class matrices as heat maps."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from halftone_jax.plots.classification import literal


def pair_matrices(rows: Mapping[str, ArrayLike], columns: Sequence[str]) -> Figure:
    """A grid of matrices, such as M00, M10 and M11 of several methods.

    Args:
        rows: By name, [len(columns), L, L]. A row shares one colour scale, which is centred on
            zero if the row has both signs, and otherwise leaves out the trivial centre entry.
        columns: Their titles.
    """
    figure = Figure((1.7 * len(columns) + 1.2, 1.7 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(columns), squeeze=False)
    for row_axes, (name, row) in zip(grid, rows.items(), strict=True):
        matrices = np.array(row, float)
        radius = matrices.shape[-1] // 2
        if matrices.min() < 0:
            colours, low, high = "RdBu_r", -abs(matrices).max(), abs(matrices).max()
        else:
            matrices[:, radius, radius] = np.nan
            colours, low, high = "viridis", np.nanmin(matrices), np.nanmax(matrices)
        for axes, matrix in zip(row_axes, matrices, strict=True):
            image = axes.imshow(matrix, cmap=colours, vmin=low, vmax=high)
            axes.set(xticks=[], yticks=[])
        row_axes[0].set_ylabel(name)
        figure.colorbar(image, ax=row_axes, shrink=0.8, pad=0.02)
    for axes, title in zip(grid[0], columns, strict=True):
        axes.set_title(literal(title), size=10)
    return figure
