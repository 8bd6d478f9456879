"""All that can be said of one page: its verdict, its recipe, its statistics and its quality."""

import contextlib
import dataclasses
from typing import Any

import jax
import numpy as np

from halftone_jax.features import patches
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.channels import channels_of, strongest_channel_index
from halftone_jax.features.quality import Quality, quality
from halftone_jax.features.sha import SHA, ring_frequencies, sha
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.pages import identify_page
from halftone_jax.forensics.identify.prints import Dpi
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.forensics.recipe.kernels import KernelEstimate, estimate_kernel
from halftone_jax.forensics.recipe.sampling import MIN_SIDE
from halftone_jax.forensics.recipe.screens import ScreenEstimate, screen_of

PATCH = 32
_LEAST_CONFIDENCE = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class Analysis:
    """What does not apply to a page is None.

    Attributes:
        identification: The verdict.
        kernel: Of an error diffusion.
        screen: Of a digital ordered dither, as it lies in the region's box.
        statistics: Over the busiest patches of side `PATCH`, at the halftone's own pixels.
        quality: Of the page against its original.
    """

    identification: Identification
    kernel: KernelEstimate | None = None
    screen: ScreenEstimate | None = None
    statistics: SHA | None = None
    quality: Quality | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields that `analyze --json` prints."""
        curves = self.statistics and {
            "frequencies": ring_frequencies(PATCH),
            **self.statistics._asdict(),
        }
        return {
            **self.identification.to_json(),
            "kernel": self.kernel and self.kernel.to_json(),
            "screen": self.screen and self.screen.to_json(),
            "sha": _plain(curves),
            "quality": _plain(self.quality and self.quality._asdict()),
        }


def analyze(page: np.ndarray, original: np.ndarray | None = None, dpi: Dpi = None) -> Analysis:
    """Analyses a page, and in depth its largest region.

    Args:
        page: [height, width] or [3, height, width], in any image dtype. Of colour, the channel
            with the most contrast is measured.
        original: The picture, of the page's size or, if that is enlarged, the halftone's own.
        dpi: Across and down.
    """
    answer = identify_page(page, dpi)
    channel = strongest_channel_index(page)
    analysis, gray = Analysis(answer), channels_of(page)[channel]
    if original is not None:
        original = original if original.ndim == 2 else original[channel]
        compared = (
            answer.grid.sample(gray) if answer.grid and gray.shape != original.shape else gray
        )
        if compared.shape != original.shape:
            sizes = (f"{width}x{height}" for height, width in (original.shape, gray.shape))
            raise ValueError("the original is {}, but the halftone {}".format(*sizes))
        analysis = Analysis(answer, quality=quality(compared, original))
    if not answer.grid or not answer.regions:
        return analysis
    crop = answer.regions[0].area.cut_from(gray)
    dots = answer if page.ndim == 2 else identify_dots(crop)
    if not (grid := dots.grid) or min((own := grid.sample(crop)).shape) < MIN_SIDE:
        return analysis

    tiles = grid.indices(busy_tiles(own).pixels) / np.float32(len(grid.grays) - 1)
    statistics = sha(patches.tiles(tiles, PATCH).reshape(-1, PATCH, PATCH), average=True)
    analysis = dataclasses.replace(analysis, statistics=statistics)
    if answer.family == "error_diffusion":
        kernel = estimate_kernel(crop)
        if kernel.confidence > _LEAST_CONFIDENCE:
            return dataclasses.replace(analysis, kernel=kernel)
    if answer.family in ("ordered", "multitone"):
        with contextlib.suppress(ValueError):  # It shows no period.
            return dataclasses.replace(analysis, screen=screen_of(own, grid, dots.thresholds))
    return analysis


def _plain(arrays: Any) -> Any:
    """JSON has no infinity, which is the PSNR of a perfect copy."""
    return jax.tree.map(
        lambda a: np.asarray(a, float).round(6).tolist() if np.isfinite(a).all() else None, arrays
    )
