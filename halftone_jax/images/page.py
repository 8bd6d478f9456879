"""What files are read as and written from: pages, or an error."""

import dataclasses
from typing import NamedTuple

import numpy as np
from PIL import Image

from halftone_jax.core.files import PathLike, printable

Dpi = tuple[float, float]
"""Pixels per inch, across and down."""

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

INCHES_PER_METRE = 1 / 0.0254


@dataclasses.dataclass(frozen=True, eq=False)
class FileInMemory:
    """The bytes of a file that is on no disk, and what messages call it."""

    content: bytes = dataclasses.field(repr=False)
    name: str = "-"

    def __str__(self) -> str:
        return self.name


Source = PathLike | FileInMemory


class Timing(NamedTuple):
    """How long a frame of an animation shows, and how often the whole plays: 0 is for ever."""

    milliseconds: float
    plays: int


@dataclasses.dataclass(frozen=True, eq=False)
class Page:
    """One upright picture of a file.

    Attributes:
        pixels: Gray [height, width] or RGB [3, height, width]; uint8 or uint16, with 0 for black.
        dpi: None if the file does not say.
        number: The file's page or frame, from 1.
        image_number: Which picture of that page, from 1. Only a page of a PDF has several.
        opaque: [height, width], False where the picture is clear, if that is to be kept.
        timing: Of a frame of an animation.
    """

    pixels: np.ndarray
    dpi: Dpi | None = None
    number: int = 1
    image_number: int = 1
    opaque: np.ndarray | None = None
    timing: Timing | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class IndexedPage:
    """A page to write with its palette, in that order. The rest is as in `Page`.

    Attributes:
        indices: uint8 [height, width].
        palette: uint8 [colours, 3].
    """

    indices: np.ndarray
    palette: np.ndarray
    dpi: Dpi | None = None
    opaque: np.ndarray | None = None
    timing: Timing | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class StoredPage:
    """A page turned upright, but otherwise as its file holds it.

    Attributes:
        samples: [height, width, channels] of bool, unsigned integers over their full range, or
            floats. Zero is black, or no ink.
        mode: The channels, in Pillow's letters: L, P, RGB, CMYK or LAB, and then A for alpha, or a
            for alpha that the others are multiplied by.
        dpi: None if the file does not say.
        palette: For P, uint8 [colours, 3], or [colours, 4] with alpha.
        profile: The ICC profile.
        tags: TIFF and EXIF tags, without those that say how the samples are laid out.
    """

    samples: np.ndarray
    mode: str
    dpi: Dpi | None = None
    palette: np.ndarray | None = None
    profile: bytes | None = None
    tags: Image.Exif = dataclasses.field(default_factory=Image.Exif)


class Patch(NamedTuple):
    """New pixels for the part of a page's `box` where `mask` is True."""

    box: Box
    pixels: np.ndarray
    mask: np.ndarray


class ImageError(ValueError):
    """A file that cannot be read or written. Prints as one line: the file, then the cause."""

    def __init__(self, path: Source, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.cause}")
