"""What every format's reader yields: frames, which are pages that are not yet decoded."""

import abc
import math
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from halftone_jax.core.pillow_images import TRANSPOSED, Refusal
from halftone_jax.images.page import INCHES_PER_METRE, Dpi, Page, StoredPage

MAX_PIXELS = 400_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
TRUNCATED = "the file is truncated"

_PLAUSIBLE_DPI = (2, 1e6)  # Files without a resolution often claim 0 or 1.
_INCHES_PER_UNIT = {2: 1, 3: 1 / 2.54}  # By the ResolutionUnit of TIFF and EXIF.
# These describe one encoding of the samples, or point into one file.
_LAYOUT_TAGS = frozenset(
    {*range(254, 267), 273, 274, *range(277, 285), 288, 289, 292, 293, 296, 317, 320}
    | {*range(322, 329), 330, *range(338, 342), 347, *range(512, 533), Tag.InterColorProfile}
)


class Unsupported(Refusal):
    """A form of a file that may well be sound, but that is not read."""


class Frame(abc.ABC):
    """One picture of an open file. Decode it before you ask for the next, and `decode` last.

    Attributes:
        size: Width and height.
        extensions: Those that its file could rightly have, of the formats that are written.
    """

    number = image_number = 1
    extensions: tuple[str, ...] = ()
    is_animated = False

    def __init__(self, width: int, height: int) -> None:
        check_size(width, height)
        self.size = width, height

    @abc.abstractmethod
    def decode(self, colour: bool, transparency: bool) -> Page:
        """The page as a viewer shows it. See `read_pages`."""

    @abc.abstractmethod
    def stored(self) -> StoredPage:
        """The page at its own depth, with its profile and tags."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refusal(f"{width} x {height} pixels is {TOO_LARGE}")


def upright_dpi(across: float, down: float, orientation: int = 1, unit: int = 2) -> Dpi | None:
    """From pixels to a ResolutionUnit, as stored. None for values that are no resolution."""
    low, high = _PLAUSIBLE_DPI
    across, down = (value / _INCHES_PER_UNIT.get(unit, math.inf) for value in (across, down))
    if not (low <= across <= high and low <= down <= high):
        return None
    across, down = _snapped(across), _snapped(down)
    return (down, across) if orientation in TRANSPOSED else (across, down)


def descriptive_tags(exif: Image.Exif) -> Image.Exif:
    """A copy that is free of its file, and that stays true however the samples are stored."""
    tags = Image.Exif()
    for code in set(exif) - _LAYOUT_TAGS:
        is_directory = code in (IFD.Exif, IFD.GPSInfo)
        tags[code] = _as_written(exif.get_ifd(code) if is_directory else exif[code])
    tags.get(IFD.Exif, {}).pop(IFD.Interop, None)
    tags.tobytes()  # Raises now for values that cannot be written.
    return tags


def _as_written(value: Any) -> Any:
    """Pillow reads text as Latin-1 but writes only ASCII, so text goes back to its bytes."""
    if isinstance(value, dict):
        return {code: _as_written(inner) for code, inner in value.items()}
    return value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value


def _snapped(dpi: float) -> float:
    """PNG and BMP store whole pixels per metre, which makes 300 dpi come back as 299.9994."""
    return float(round(dpi)) if abs(dpi - round(dpi)) * INCHES_PER_METRE <= 1 else dpi
