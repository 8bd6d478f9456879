"""Figures of halftones, their SHA statistics and their patches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle

from halftone_jax.core.pixels import white_of
from halftone_jax.features.patches import Patches
from halftone_jax.features.sha import SECTORS, SHA, ring_frequencies

_FILTERS_SHOWN = 4


def halftones(images: Mapping[str, ArrayLike]) -> Figure:
    """Images side by side, under their names."""
    figure = Figure((3.2 * len(images), 3.5), layout="constrained")
    row = figure.subplots(1, len(images), squeeze=False)[0]
    for axes, (name, image) in zip(row, images.items(), strict=True):
        show(axes, image, name)
    return figure


def spectra(statistics: Mapping[str, SHA], *, size: int) -> Figure:
    """The four SHA curves of each name, from `sha(patches, average=True)` on patches of `size`."""
    figure = Figure((10, 6), layout="constrained")
    draw_spectra(figure, statistics, size=size)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def draw_spectra(figure: FigureBase, statistics: Mapping[str, SHA], *, size: int) -> None:
    """Fills a figure, or a part of one, with the curves of `spectra`."""
    power, anisotropy, pairs, directions = figure.subplots(2, 2).flat
    frequencies = ring_frequencies(size)
    for name, curves in statistics.items():
        ratios = np.where(np.asarray(curves.anisotropy) > 0, curves.anisotropy, np.nan)
        power.plot(frequencies, curves.rapsd, label=name)
        # A screen has power on a few rings only, with no neighbours to draw a line to.
        anisotropy.plot(frequencies, 10 * np.log10(ratios), marker=".")
        pairs.plot(np.arange(1, size // 2), curves.pair_correlation)
        directions.plot(np.arange(SECTORS) * 180 / SECTORS, curves.ddf)
    power.set(xlabel="cycles per pixel", ylabel="radially averaged power")
    anisotropy.set(xlabel="cycles per pixel", ylabel="anisotropy (dB)")
    pairs.set(xlabel="distance (pixels)", ylabel="pair correlation")
    directions.set(xlabel="angle (degrees)", ylabel="directional distribution")


def chosen_patches(examples: Mapping[str, tuple[ArrayLike, Patches]]) -> Figure:
    """Guo's Figure 1: each halftone with its effective patches framed, and its best and worst."""
    figure = Figure((8, 4 * len(examples)), layout="constrained")
    panels = figure.subfigures(len(examples), squeeze=False)[:, 0]
    for panel, (name, (image, patches)) in zip(panels, examples.items(), strict=True):
        pixels, corners, scores, kept = map(np.asarray, patches)
        grid = panel.add_gridspec(2, 4, width_ratios=(3, 1, 1, 1))
        whole = panel.add_subplot(grid[:, 0])
        show(whole, image, name)
        for top, left in corners[kept] - 0.5:
            whole.add_patch(Rectangle((left, top), *pixels.shape[1:], fill=False, color="tab:red"))
        order = np.argsort(-scores)
        for row, shown in enumerate((order[:3], order[3:][-3:])):
            for column, index in enumerate(shown, start=1):
                score = f"{scores[index]:.2f}" if np.isfinite(scores[index]) else "flat"
                title = f"{'kept' if kept[index] else 'dropped'}: {score}"
                show(panel.add_subplot(grid[row, column]), pixels[index], title)
    return figure


def activations(examples: Mapping[str, tuple[ArrayLike, Sequence[ArrayLike]]]) -> Figure:
    """Guo's Figure 3: each patch beside the liveliest filters of the first and last layer.

    Args:
        examples: By name, a patch and each layer's output for it, [row, column, filter].
    """
    columns = 1 + 2 * _FILTERS_SHOWN
    figure = Figure((1.3 * columns, 1.6 * len(examples)), layout="constrained")
    grid: Any = figure.subplots(len(examples), columns, squeeze=False)
    for row, (name, (patch, layers)) in zip(grid, examples.items(), strict=True):
        show(row[0], patch, name)
        for group, depth in zip(np.split(row[1:], 2), (1, len(layers)), strict=True):
            maps = np.moveaxis(np.asarray(layers[depth - 1]), -1, 0)
            for axes in group:
                axes.set_axis_off()
            for axes, index in zip(group, np.argsort(-maps.std((1, 2))), strict=False):
                axes.imshow(maps[index], cmap="magma")
                axes.set_title(f"layer {depth}, #{index}", size=9)
    return figure


def show(axes: Axes, image: ArrayLike, title: str) -> None:
    """Draws an image of any dtype from black to white."""
    pixels = np.asarray(image)
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=white_of(pixels.dtype))
    axes.set_title(title, size=9)
    axes.set(xticks=[], yticks=[])
