"""Usage: halftone-jax analyze IN [FLAGS]

For each page of a file: its regions and, of the largest, the recovered kernel or screen and the
statistics of stochastic halftone analysis. Of colour it measures the channel with most contrast.

--json gives the fields of `identify --json`, and kernel, screen, sha and quality, each null where
it does not apply.

Examples:
  halftone-jax analyze dots.png --plot=report.pdf
  halftone-jax analyze dots.png --original=photo.jpg --json
"""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import flags

from halftone_jax import images
from halftone_jax.cli import batch, console, findings
from halftone_jax.core import files
from halftone_jax.features.sha import ring_frequencies
from halftone_jax.forensics.analysis import PATCH, Analysis, analyze
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.recipe.kernels import KernelEstimate
from halftone_jax.forensics.recipe.screens import ScreenEstimate
from halftone_jax.images import ImageError, Page, Source
from halftone_jax.methods.catalog import KERNELS, METHODS
from halftone_jax.methods.diffusion.tap_grid import ORIGIN

FLAGS = flags.FlagValues()
flags.DEFINE_string(
    "original",
    None,
    "The gray picture, to measure quality against. It has the same pages and size, or the "
    "halftone's own size if that was enlarged.",
    FLAGS,
)
flags.DEFINE_string(
    "plot", None, "A .png, .pdf or .svg to draw the first page's figures in.", FLAGS
)
flags.DEFINE_bool("json", False, "Print one JSON object for each page.", FLAGS)
flags.DEFINE_integer("page", None, "Only this page, counting from 1.", 1, flag_values=FLAGS)
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_MOST_REGIONS = 8
_PICTURE_RINGS = 2  # The lowest frequencies belong to the picture.


def main(arguments: Sequence[str]) -> int:
    if len(arguments) != 1 or os.path.isdir(arguments[0]):
        raise console.UsageError("expected one image file")
    path, plot = batch.source_of(arguments[0]), _plot_path(arguments[0])
    for page in _pages(path):
        try:
            analysis = analyze(page.pixels, _original(page), page.dpi)
        except ImageError:
            raise
        except ValueError as error:
            raise ImageError(path, str(error)) from error
        title = f"{files.printable(str(path))}, page {page.number}"
        title += f", image {page.image_number}" * (page.image_number > 1)
        if FLAGS.json:
            place = {"file": str(path), "page": page.number, "image": page.image_number}
            print(json.dumps({**place, **analysis.to_json()}))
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


def _pages(path: Source) -> Iterator[Page]:
    last, is_found = 0, False
    for page in images.read_pages(path, colour=True, on_skip=console.warn):
        if (last := page.number) > (FLAGS.page or last):
            break
        if FLAGS.page in (None, last):
            is_found = True
            yield page
    if FLAGS.page and not is_found:
        cause = f"the last is {last}" if last < FLAGS.page else "it holds no image"
        raise ImageError(path, f"there is no page {FLAGS.page} to analyse; {cause}")


def _original(page: Page) -> np.ndarray | None:
    if FLAGS.original is None:
        return None
    for other in images.read_pages(FLAGS.original, colour=page.pixels.ndim == 3):
        if (other.number, other.image_number) == (page.number, page.image_number):
            return other.pixels
    raise ImageError(FLAGS.original, f"there is no page {page.number}; pick one with --page")


def _lines(analysis: Analysis) -> list[str]:
    grid = _weight_rows(analysis.kernel) if analysis.kernel else []
    return [*_summary(analysis), *grid]


def _summary(analysis: Analysis) -> list[str]:
    answer = analysis.identification
    lines = [f"verdict: {_verdict(answer)}"]
    if len(answer.regions) > 1:
        for number, region in enumerate(answer.regions[:_MOST_REGIONS], 1):
            lines.append(f"region {number}, at {region.box}: {_verdict(region)}")
        more = len(answer.regions) - _MOST_REGIONS
        lines += [f"and {more} smaller regions, which `identify` lists"] * (more > 0)
        lines.append("what follows is of region 1")
    elif answer.regions:
        lines.append(f"region: {answer.regions[0].box}, as left, top, right and bottom")
    if answer.medium == "print":
        lines += [f"screen: {findings.describe_screen(screen)}" for screen in answer.screens]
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
        lines += _kernel_lines(analysis.kernel, answer.method)
    return lines


def _verdict(answer: Identification) -> str:
    parts = [
        answer.verdict,
        answer.reason,
        answer.method,
        answer.family and f"family {answer.family}",
    ]
    parts += [answer.medium, answer.orientation, findings.habit(answer)]
    parts += [f"enlarged {answer.scale:.3g}x" if (answer.scale or 1) > 1 else None]
    parts += [f"confidence {answer.confidence:.1%}" if answer.confidence else None]
    rivals = answer.alternatives if answer.reason and answer.family else ()
    parts += [f"{method} {share:.0%}" for method, share in rivals if share >= 0.01]
    return ", ".join(filter(None, parts))


def _screen_line(screen: ScreenEstimate) -> str:
    line = "screen: period {} rows by {} columns; first white cell at row {}, column {}"
    rows = f"; angle {screen.angle:.1f} degrees; pitch {screen.pitch:.2f}" if screen.pitch else ""
    return line.format(*screen.period, *screen.phase) + rows


def _kernel_lines(kernel: KernelEstimate, method: str | None) -> list[str]:
    scan = "serpentine" if kernel.serpentine else "raster"
    line = f"kernel: {scan}, {kernel.orientation}; the weights add up to {kernel.weights.sum():.2f}"
    if method in METHODS and method not in KERNELS:
        return [line, f"{method} has no fixed kernel, so these weights are a rough mean"]
    name, departures = kernel.departures()
    return [
        line,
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
