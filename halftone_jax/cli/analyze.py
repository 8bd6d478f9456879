"""Usage: halftone-jax analyze IN [FLAGS]

For each page of a file: the verdict, the recovered kernel or screen, and the statistics of
stochastic halftone analysis. Of a colour page it takes the channel with the most contrast.

Examples:
  halftone-jax analyze dots.png --plot=report.pdf
  halftone-jax analyze dots.png --original=photo.jpg --json
"""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import flags

from halftone_jax import images
from halftone_jax.cli import console
from halftone_jax.core import files
from halftone_jax.features.sha import ring_frequencies
from halftone_jax.forensics.analysis import PATCH, Analysis, analyze
from halftone_jax.forensics.recipe.kernels import KernelEstimate
from halftone_jax.forensics.recipe.screens import ScreenEstimate
from halftone_jax.images import ImageError
from halftone_jax.methods.diffusion.tap_grid import ORIGIN

FLAGS = flags.FlagValues()
flags.DEFINE_string("original", None, "The gray picture, to measure quality against.", FLAGS)
flags.DEFINE_string(
    "plot", None, "A .png, .pdf or .svg to draw the first page's figures in.", FLAGS
)
flags.DEFINE_bool("json", False, "Print one JSON object for each page.", FLAGS)
flags.DEFINE_integer("page", None, "Only this page, counting from 1.", 1, flag_values=FLAGS)
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_PICTURE_RINGS = 2  # The lowest frequencies belong to the picture.


def main(arguments: Sequence[str]) -> int:
    if len(arguments) != 1 or os.path.isdir(arguments[0]):
        raise console.UsageError("expected one image file")
    path, plot = Path(arguments[0]), _plot_path(arguments[0])
    for number, page, original in _pages(path):
        try:
            analysis = analyze(page, original)
        except ValueError as error:
            raise ImageError(path, str(error)) from error
        title = f"{files.printable(str(path))}, page {number}"
        if FLAGS.json:
            print(json.dumps({"file": str(path), "page": number, **analysis.to_json()}))
        else:
            print(title, *(f"  {line}" for line in _lines(analysis)), sep="\n")
        if plot:
            from halftone_jax.plots.analysis import analysis_page  # Imports Matplotlib.

            with files.whole_or_nothing(plot) as draft:
                figure = analysis_page(page, analysis, title=title, summary=_summary(analysis))
                figure.savefig(draft, format=plot.suffix[1:].lower())
            plot = None
    return 0


def _plot_path(source: str) -> Path | None:
    if FLAGS.plot is None:
        return None
    plot = Path(FLAGS.plot)
    if plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise console.UsageError(f"--plot must end in {', '.join(_PLOT_SUFFIXES)}")
    inputs = [name for name in (source, FLAGS.original) if name and os.path.exists(name)]
    if plot.exists() and any(map(plot.samefile, inputs)):
        raise console.UsageError(f"--plot={plot} is an input, and will not be replaced")
    return plot


def _pages(path: Path) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
    """The number of each chosen page, one channel of it, and the same of its original."""
    number = 0
    for number, page in enumerate(images.read_pages(path, colour=True), 1):
        if FLAGS.page in (None, number):
            pixels, channel = page.pixels, None
            if pixels.ndim == 3:
                channel = int(pixels[:, ::7, ::7].std((1, 2)).argmax())
                pixels = pixels[channel]
            yield number, pixels, None if FLAGS.original is None else _original(number, channel)
        if FLAGS.page == number:
            return
    if FLAGS.page:
        raise ImageError(path, f"there is no page {FLAGS.page}; the last is {number}")


def _original(number: int, channel: int | None) -> np.ndarray:
    pages = images.read_pages(FLAGS.original, colour=channel is not None)
    if (page := next(itertools.islice(pages, number - 1, None), None)) is None:
        raise ImageError(FLAGS.original, f"there is no page {number}; pick one with --page")
    return page.pixels if page.pixels.ndim == 2 else page.pixels[channel]


def _lines(analysis: Analysis) -> list[str]:
    grid = _weight_rows(analysis.kernel) if analysis.kernel else []
    return [*_summary(analysis), *grid]


def _summary(analysis: Analysis) -> list[str]:
    answer = analysis.identification
    verdict = [answer.verdict, answer.method, answer.family and f"family {answer.family}"]
    verdict += [answer.orientation, (answer.scale or 1) > 1 and f"enlarged {answer.scale}x"]  # type: ignore[list-item]
    verdict += [f"confidence {answer.confidence:.1%}" if answer.confidence else None]
    lines = [f"verdict: {', '.join(filter(None, verdict))}"]
    if curves := analysis.statistics:
        peak = _PICTURE_RINGS + int(np.argmax(curves.rapsd[_PICTURE_RINGS:]))
        anisotropy = 10 * np.log10(max(float(np.mean(curves.anisotropy)), 1e-6))
        lines.append(
            f"SHA: spectral peak at {ring_frequencies(PATCH)[peak]:.2f} cycles per pixel; "
            f"anisotropy {anisotropy:.1f} dB; neighbours' pair correlation "
            f"{float(curves.pair_correlation[0]):.2f}"
        )
    if figures := analysis.quality:
        eyes = ", ".join(f"{error:.4f} ({eye})" for eye, error in figures.eye_error.items())
        lines.append(f"eye-weighted error: {eyes}")
        lines.append(
            f"tone error {figures.tone_error:.4f}; SSIM {figures.ssim:.3f}; "
            f"PSNR {figures.psnr:.2f} dB"
        )
    if analysis.screen:
        lines.append(_screen_line(analysis.screen))
    if analysis.kernel:
        lines += _kernel_lines(analysis.kernel)
    return lines


def _screen_line(screen: ScreenEstimate) -> str:
    line = "screen: period {} rows by {} columns; first white cell at row {}, column {}"
    rows = f"; angle {screen.angle:.1f} degrees; pitch {screen.pitch:.2f}" if screen.pitch else ""
    return line.format(*screen.period, *screen.phase) + rows


def _kernel_lines(kernel: KernelEstimate) -> list[str]:
    name, departures = kernel.departures()
    scan = "serpentine" if kernel.serpentine else "raster"
    return [
        f"kernel: {scan}, {kernel.orientation}; the weights add up to {kernel.weights.sum():.2f}",
        f"the nearest named kernel is {name}" + (", but" if departures else ", and it fits"),
        *(
            f"  the weight {down} down, {abs(ahead)} {'behind' if ahead < 0 else 'ahead'} is "
            f"{found:.3f}, not {expected:.3f}"
            for down, ahead, found, expected in departures
        ),
    ]


def _weight_rows(kernel: KernelEstimate) -> list[str]:
    """The grid, with * for the current pixel and a dot for a weight that may be 0."""
    is_kept = np.array(kernel.spec.weights) > 0
    cells = np.where(
        is_kept, np.vectorize("{:.3f}+-{:.3f}".format)(kernel.weights, kernel.error), "."
    )
    cells[0, : ORIGIN + 1] = [""] * ORIGIN + ["*"]
    rows = (" ".join(cell.center(12) for cell in row).rstrip() for row in cells)
    return ["weights, with 90% error bars:", *rows]
