"""A palette's colours from text, from a file, or chosen to suit some pictures."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from halftone_jax.core.pillow_images import Refusal
from halftone_jax.core.pixels import to_bytes
from halftone_jax.images.folders import is_image_name
from halftone_jax.images.page import ImageError, Page
from halftone_jax.images.reading import open_source, read_frames, reading

MAX_COLOURS = 256
_MAX_TEXT_BYTES = 1 << 20
_GIMP_HEADER = re.compile(r"(gimp palette|(name|columns|channels)\s*:.*|#.*)?", re.IGNORECASE)
_GIMP_ENTRY = re.compile(r"([0-9]{1,3})\s+([0-9]{1,3})\s+([0-9]{1,3})(\s.*)?")
_COMMENT = re.compile(r"^\s*;.*|(//|#(\s|$)).*")
_SEPARATORS = re.compile(r"""[\s,;"'\[\]]+""")
# Three bare digits, as in 255 255 255, are more likely a number than a colour.
_HEX = re.compile(r"(?:#|0x|(?!(?!000)[0-9]{3}$))([0-9a-f]{6}|[0-9a-f]{3})", re.IGNORECASE)
_SAMPLES = 1 << 14  # Pixels that colours are chosen from.


class PaletteEntries(NamedTuple):
    """uint8 [colours, 3] each: how the colours look, and what is written for them."""

    colours: np.ndarray
    codes: np.ndarray


def parse_hex(text: str) -> PaletteEntries:
    """Reads colours such as `ff8000` or `#f80`, or `LOOK=CODE` pairs of them.

    Raises:
        ValueError: Naming the entry that is none.
    """
    lines = text.splitlines()
    entries: list[tuple[list[int], list[int]]] = []
    for number, line in enumerate(lines, 1):
        line = re.sub(r"\s*=\s*", "=", _COMMENT.sub("", line))
        for word in filter(None, _SEPARATORS.split(line)):
            matches = [_HEX.fullmatch(half) for half in word.split("=", 1)]
            if not all(matches):
                place = f"line {number}" if lines[1:] else f"entry {len(entries) + 1}"
                raise Refusal(f"{place}, {word[:40]!r}, is no hex colour such as ff8000 or #f80")
            halves = [_from_hex(match[1]) for match in matches if match]
            entries.append((halves[0], halves[-1]))
    return PaletteEntries(*_checked(entries).transpose(1, 0, 2))


def read_palette(path: Path) -> PaletteEntries:
    """Reads a GIMP palette, a list of hex colours, or a picture of up to 256 colours.

    Raises:
        ImageError: Naming the file, and the entry that is wrong.
    """
    with reading(path):
        if is_image_name(path):
            colours = _checked(_of_picture(path))
            return PaletteEntries(colours, colours)
        file, size = open_source(path)
        with file:
            if size > _MAX_TEXT_BYTES:
                raise Refusal("over the limit of 1 MiB for a palette")
            text = file.read().decode("utf-8-sig", "replace")  # Names of colours do not matter.
        if path.suffix.lower() != ".gpl" and not text.lstrip().lower().startswith("gimp palette"):
            return parse_hex(text)
        colours = _checked(list(_of_gimp(text)))
        return PaletteEntries(colours, colours)


def choose_colours(pages: Iterable[Page], count: int) -> np.ndarray:
    """Up to `count` colours for all these pages together, as uint8 [colours, 3].

    Pillow chooses them from a sample of the visible pixels, for maximum coverage. Dots can mix only
    what lies between their colours, and median cut or k-means would leave out the extremes.
    """
    rng = np.random.default_rng(0)
    samples = np.concatenate([_sample(page, rng) for page in pages])
    samples = samples[rng.permutation(len(samples))[:_SAMPLES]]
    picture = Image.fromarray(samples[None]).quantize(count, Image.Quantize.MAXCOVERAGE)
    return np.unique(np.asarray(picture.convert("RGB"))[0], axis=0)


def _sample(page: Page, rng: np.random.Generator) -> np.ndarray:
    planes = page.pixels.reshape(-1, page.pixels.shape[-2] * page.pixels.shape[-1])
    count = planes.shape[1]
    places = np.arange(count) if count <= _SAMPLES else rng.integers(count, size=_SAMPLES)
    if page.opaque is not None and (is_visible := page.opaque.ravel()[places]).any():
        places = places[is_visible]
    return np.broadcast_to(to_bytes(planes[:, places]), (3, len(places))).T


def _from_hex(digits: str) -> list[int]:
    return list(bytes.fromhex(digits)) if digits[3:] else [17 * int(digit, 16) for digit in digits]


def _checked(entries: list | np.ndarray) -> np.ndarray:
    if not 2 <= len(entries) <= MAX_COLOURS:
        raise Refusal(f"a palette has 2 to {MAX_COLOURS} colours, not {len(entries)}")
    return np.array(entries, np.uint8)


def _of_gimp(text: str) -> Iterator[list[int]]:
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if _GIMP_HEADER.fullmatch(line):
            continue
        entry = _GIMP_ENTRY.fullmatch(line)
        if not entry or max(colour := [int(value) for value in entry.groups()[:3]]) > 255:
            raise Refusal(f"line {number}, {line[:40]!r}, is not red, green and blue from 0 to 255")
        yield colour


def _of_picture(path: Path) -> np.ndarray:
    """Its palette in order or, if it has none, its colours as they first appear."""
    with contextlib.closing(read_frames(path)) as frames:
        if (frame := next(frames, None)) is None:
            raise ImageError(path, "the file holds no picture")
        stored = frame.stored()
        if stored.palette is None:
            page = frame.decode(colour=True, transparency=True)
    if stored.palette is not None:
        end, last_used = len(stored.palette), int(stored.samples.max())
        while end - 1 > last_used and not stored.palette[end - 1, :3].any():
            end -= 1  # Formats fill a palette up with black.
        entries = stored.palette[:end]
        return entries[entries[:, 3:].all(axis=1), :3]  # A clear entry is no colour.
    planes = np.broadcast_to(to_bytes(page.pixels), (3, *page.pixels.shape[-2:]))
    visible = planes.reshape(3, -1) if page.opaque is None else planes[:, page.opaque]
    _, firsts = np.unique(np.dot([1 << 16, 1 << 8, 1], visible), return_index=True)
    return visible.T[np.sort(firsts)]
