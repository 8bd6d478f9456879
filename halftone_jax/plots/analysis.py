"""The one-page report of `halftone-jax analyze --plot`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halftone_jax.features.busy_tiles import BLOCK, busy_tiles
from halftone_jax.forensics.analysis import PATCH, Analysis
from halftone_jax.forensics.recipe.kernels import KernelEstimate
from halftone_jax.methods.diffusion.tap_grid import ORIGIN
from halftone_jax.plots.patches import draw_spectra, show

_OVERVIEW_SIDE = 400
_LINE_INCHES = 0.17


def analysis_page(
    page: np.ndarray, analysis: Analysis, *, title: str, summary: Sequence[str]
) -> Figure:
    """The summary's lines, the page with a close-up and its recipe, and the SHA curves."""
    heights = [_LINE_INCHES * (len(summary) + 2), 3.2, *([5] if analysis.statistics else [])]
    figure = Figure((10, sum(heights)), layout="constrained")
    words, pictures, *curves = figure.subfigures(len(heights), height_ratios=heights)  # type: ignore[misc]
    words.text(0.02, 0.9, "\n".join([title, *summary]), va="top", size=9, parse_math=False)
    whole, close, recipe = pictures.subplots(1, 3, width_ratios=(2, 2, 3))
    show(whole, _overview(page), "the page")
    tiles = busy_tiles(page).pixels if min(page.shape) >= BLOCK else page[None]
    show(close, tiles[len(tiles) // 2], "close up")
    if analysis.kernel:
        _draw_kernel(recipe, analysis.kernel)
    elif analysis.screen:
        show(recipe, analysis.screen.spec.tile, "the screen's thresholds")
    else:
        recipe.set_axis_off()
    if analysis.statistics:
        draw_spectra(curves[0], {"": analysis.statistics}, size=PATCH)
    return figure


def _overview(page: np.ndarray) -> np.ndarray:
    """Block means, because skipping pixels of a halftone gives moire."""
    steps = [min(-(-max(page.shape) // _OVERVIEW_SIDE), length) for length in page.shape]
    rows, cols = np.floor_divide(page.shape, steps)
    blocks = page[: rows * steps[0], : cols * steps[1]].reshape(rows, steps[0], cols, steps[1])
    return blocks.mean((1, 3)).astype(float if page.dtype == bool else page.dtype)


def _draw_kernel(axes: Axes, kernel: KernelEstimate) -> None:
    axes.imshow(kernel.weights, cmap="Blues", vmin=0, vmax=2 * kernel.weights.max())
    axes.text(ORIGIN, 0, "*", ha="center", va="center", size=14)
    for row, col in np.argwhere(kernel.spec.weights):
        label = f"{kernel.weights[row, col]:.3f}\n±{kernel.error[row, col]:.3f}"
        axes.text(col, row, label, ha="center", va="center", size=8)
    axes.set_title("the kernel, with 90% error bars", size=9)
    axes.set(xticks=[], yticks=[])
