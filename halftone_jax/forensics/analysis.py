"""All that can be said of one page: its verdict, its recipe, its statistics and its quality."""

import contextlib
import dataclasses
from typing import Any

import jax
import numpy as np

from halftone_jax.features import patches
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.quality import Quality, quality
from halftone_jax.features.sha import SHA, ring_frequencies, sha
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.verdicts import identify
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
        screen: Of an ordered dither.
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


def analyze(page: np.ndarray, original: np.ndarray | None = None) -> Analysis:
    """Analyses a page [height, width].

    Args:
        page: In any image dtype.
        original: The gray picture, of the page's size or, if that is enlarged, the halftone's own.
    """
    answer = identify(page)
    grid = answer.grid if answer.verdict != "not_halftone" else None
    own = grid.sample(page) if grid else page
    analysis = Analysis(answer)
    if original is not None:
        compared = own if own.shape == original.shape else page
        if compared.shape != original.shape:
            sizes = (f"{width}x{height}" for height, width in (original.shape, page.shape))
            raise ValueError("the original is {}, but the halftone {}".format(*sizes))
        analysis = Analysis(answer, quality=quality(compared, original))
    if grid is None or min(own.shape) < MIN_SIDE:
        return analysis

    gray = grid.indices(busy_tiles(own).pixels) / np.float32(len(grid.grays) - 1)
    statistics = sha(patches.tiles(gray, PATCH).reshape(-1, PATCH, PATCH), average=True)
    analysis = dataclasses.replace(analysis, statistics=statistics)
    if answer.family in (None, "error_diffusion"):
        kernel = estimate_kernel(page)
        if kernel.confidence > _LEAST_CONFIDENCE:
            return dataclasses.replace(analysis, kernel=kernel)
    if answer.family in (None, "ordered", "multitone"):
        with contextlib.suppress(ValueError):  # It shows no period.
            return dataclasses.replace(analysis, screen=screen_of(own, grid, answer.thresholds))
    return analysis


def _plain(arrays: Any) -> Any:
    """JSON has no infinity, which is the PSNR of a perfect copy."""
    return jax.tree.map(
        lambda a: np.asarray(a, float).round(6).tolist() if np.isfinite(a).all() else None, arrays
    )
