"""What reading an image file gives: pages, or an error."""

import dataclasses
import os

import numpy as np

from halftone_jax.core.files import PathLike, printable

Dpi = tuple[float, float]
"""Pixels per inch, across and down."""

INCHES_PER_METRE = 1 / 0.0254


@dataclasses.dataclass(frozen=True, eq=False)
class Page:
    """One upright picture of a file.

    Attributes:
        pixels: Gray [height, width] or RGB [3, height, width]; uint8 or uint16, with 0 for black.
        dpi: None if the file does not say.
    """

    pixels: np.ndarray
    dpi: Dpi | None = None


class ImageError(ValueError):
    """A file that cannot be read or written. Prints as one line: the file, then the cause."""

    def __init__(self, path: PathLike, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return printable(f"{os.fspath(self.path)}: {self.cause}")
