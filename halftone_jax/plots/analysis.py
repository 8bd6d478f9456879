"""The one-page report of `halftone-jax analyze --plot`."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from halftone_jax.core.pixels import to_bytes
from halftone_jax.features.busy_tiles import BLOCK, busy_tiles
from halftone_jax.features.channels import strongest_channel
from halftone_jax.forensics.analysis import PATCH, Analysis
from halftone_jax.forensics.identify.answers import Region
from halftone_jax.forensics.recipe.kernels import KernelEstimate
from halftone_jax.forensics.regions import Area
from halftone_jax.images import Page
from halftone_jax.methods.diffusion.tap_grid import ORIGIN
from halftone_jax.plots.patches import draw_spectra, show

_OVERVIEW_SIDE = 400
_LINE_INCHES = 0.17
_CURVE_CAPTIONS = (
    "How fine the dots are. Error diffusion and blue noise stay low on the left, where grain would "
    "show. A screen has sharp peaks, and random dots are level.",
    "Whether the dots line up. The lower and flatter, the fewer streaks; a screen stands far "
    "above 0 dB at its peaks.",
    "How often two dots lie this far apart; 1 is chance. Dispersed dots start below 1, and "
    "clustered dots above it. Waves that go on mean a screen.",
    "In which direction a dot's near neighbours lie. Level at about 1 means no favoured "
    "direction; a bump means lines or worms at that angle.",
)


def analysis_page(page: Page, analysis: Analysis, *, title: str, summary: Sequence[str]) -> Figure:
    """The summary's lines, the page with its regions, a close-up and recipe, and the SHA curves."""
    heights = [_LINE_INCHES * (len(summary) + 2), 4, *([6] if analysis.statistics else [])]
    figure = Figure((10, sum(heights)), layout="constrained")
    words, pictures, *curves = figure.subfigures(len(heights), height_ratios=heights)  # type: ignore[misc]
    words.text(0.02, 0.9, "\n".join([title, *summary]), va="top", size=9, parse_math=False)
    whole, close, recipe = pictures.subplots(1, 3, width_ratios=(3, 2, 3))
    pixels, regions = to_bytes(page.pixels), analysis.identification.regions
    _draw_page(whole, pixels, page.dpi, regions)
    _draw_close_up(close, whole, pixels, regions[0].area if regions else Area.whole(pixels.shape))
    if analysis.kernel:
        _draw_kernel(recipe, analysis.kernel)
    elif analysis.screen:
        show(
            recipe, analysis.screen.spec.tile, "the screen: dark cells are the first to turn white"
        )
    else:
        recipe.set_axis_off()
    if analysis.statistics:
        draw_spectra(curves[0], {"": analysis.statistics}, size=PATCH)
        for axes, caption in zip(curves[0].axes, _CURVE_CAPTIONS, strict=True):
            axes.set_title(textwrap.fill(caption, 75), size=8, loc="left")
    return figure


def _draw_page(
    axes: Axes, pixels: np.ndarray, dpi: tuple[float, float] | None, regions: Sequence[Region]
) -> None:
    height, width = pixels.shape[-2:]
    resolution = " x ".join(f"{value:g}" for value in dict.fromkeys(dpi or ())) or "no stated"
    title = f"{width} x {height} pixels, {resolution} dpi\n"
    title += "red frames: the halftones" if regions else "no halftone found"
    # Block means, because skipping pixels of a halftone gives moire.
    overview = _picture(pixels).reduce(-(-max(height, width) // _OVERVIEW_SIDE))
    aspect = dpi[0] / dpi[1] if dpi else 1
    axes.imshow(overview, "gray", vmin=0, vmax=255, aspect=aspect, extent=(0, width, height, 0))
    axes.set_title(title, size=9)
    axes.set(xticks=[], yticks=[])
    for number, region in enumerate(regions, 1):
        left, top, right, bottom = region.box
        axes.add_patch(
            Rectangle(
                (left, top), right - left, bottom - top, fill=False, color="red", clip_on=False
            )
        )
        label = {"facecolor": "red", "linewidth": 0, "pad": 1}
        axes.text(left, top, str(number), color="white", size=8, va="top", bbox=label)


def _draw_close_up(axes: Axes, page_axes: Axes, pixels: np.ndarray, area: Area) -> None:
    crop = area.cut_from(strongest_channel(pixels))
    (top, left), (height, width) = (0, 0), crop.shape
    if min(crop.shape) >= BLOCK:
        tiles = busy_tiles(crop)
        (top, left), (height, width) = (
            tiles.corners[len(tiles.corners) // 2],
            tiles.pixels.shape[1:],
        )
    left, top = left + area.box[0], top + area.box[1]
    shown = _picture(pixels[..., top : top + height, left : left + width])
    show(axes, np.asarray(shown), f"close up: the blue frame,\n{left} pixels across and {top} down")
    page_axes.add_patch(Rectangle((left, top), width, height, fill=False, color="deepskyblue"))


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels if pixels.ndim == 2 else np.moveaxis(pixels, 0, -1))


def _draw_kernel(axes: Axes, kernel: KernelEstimate) -> None:
    axes.imshow(kernel.weights, cmap="Blues", vmin=0, vmax=2 * kernel.weights.max())
    axes.text(ORIGIN, 0, "*", ha="center", va="center", size=14)
    for row, col in np.argwhere(kernel.spec.weights):
        label = f"{kernel.weights[row, col]:.3f}\n±{kernel.error[row, col]:.3f}"
        axes.text(col, row, label, ha="center", va="center", size=8)
    axes.set_title(
        "the kernel: the share of the error at * that each\nneighbour gets, with 90% error bars",
        size=9,
    )
    axes.set(xticks=[], yticks=[])
