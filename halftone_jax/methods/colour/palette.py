"""The colours that a halftone may use, and the named palettes."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import jax
import numpy as np

from halftone_jax.methods.tables import named, read_table

MAX_COLOURS = 256
LUMA = 299, 587, 114


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Palette:
    """1 to 256 sRGB colours, kept in their order and to 8 bits. Of two alike, the first is used.

    A colour is three integers from 0 to 255, three floats from 0 to 1, or a hex string such as
    "#ff8000" or "f80".

    Attributes:
        colours: uint8 [n, 3]: how they look. The dots are chosen by these.
        codes: uint8 [n, 3]: what is written for each, if a device expects something else, such as
            pure red for its dull red.
    """

    colours: np.ndarray
    codes: np.ndarray

    def __init__(self, colours: Any, codes: Any = None) -> None:
        object.__setattr__(self, "colours", _as_bytes(colours, "colour"))
        codes = self.colours if codes is None else _as_bytes(codes, "code")
        object.__setattr__(self, "codes", codes)
        if len(self.codes) != len(self):
            raise ValueError(f"{len(self)} colours need as many codes, got {len(self.codes)}")

    def stretched(self) -> Palette:
        """With its darkest colour taken as black and its lightest as white, and the same codes.

        The eye takes a panel's dull white for white. Against its colours as measured, all the
        highlights of a picture would come out plain white, and its shadows plain black.
        """
        colours, lightness = self.colours.astype(float), self.colours @ LUMA
        black, white = colours[lightness.argmin()], colours[lightness.argmax()]
        return Palette(np.clip((colours - black) / np.maximum(white - black, 1), 0, 1), self.codes)

    def __len__(self) -> int:
        return len(self.colours)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Palette) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> bytes:
        return self.colours.tobytes() + self.codes.tobytes()


def _as_bytes(entries: Any, kind: str) -> np.ndarray:
    if isinstance(entries, str) or not np.iterable(entries):
        raise ValueError(f"a palette is a list of {kind}s, got {entries!r}")
    entries = list(np.asarray(entries) if isinstance(entries, jax.Array) else entries)
    if not 1 <= len(entries) <= MAX_COLOURS:
        raise ValueError(f"a palette has 1 to {MAX_COLOURS} {kind}s, got {len(entries)}")
    rows = [_channels(entry) for entry in entries]
    # One float makes all the numbers floats, so that (1, 1, 1) beside (1, 0.5, 0) is white.
    has_floats = any(row.dtype.kind == "f" for row in rows)
    for index, (entry, row) in enumerate(zip(entries, rows, strict=True)):
        white = 1 if has_floats and not isinstance(entry, str) else 255
        is_numbers = row.shape == (3,) and row.dtype.kind in "iuf"
        if not (is_numbers and row.min() >= 0 and row.max() <= white):
            given = entry.tolist() if isinstance(entry, np.ndarray) else entry
            raise ValueError(
                f"{kind} {index + 1} of the palette is {given!r}; write hex such as #ff8000, "
                "or give all as three integers from 0 to 255, or all as three floats from 0 to 1"
            )
        rows[index] = np.round(row.astype(float) * (255 / white))
    table = np.array(rows, np.uint8)
    table.flags.writeable = False
    return table


def _channels(entry: Any) -> np.ndarray:
    """The numbers of an entry; none if it cannot be read."""
    if not isinstance(entry, str):
        return np.asarray(entry) if np.array(entry, object).shape == (3,) else np.zeros(0, int)
    match = re.fullmatch(r"#?([0-9a-f]{6}|[0-9a-f]{3})", entry.strip().lower())
    digits = match[1] if match else ""
    digits = "".join(2 * digit for digit in digits) if len(digits) == 3 else digits
    return np.frombuffer(bytes.fromhex(digits), np.uint8)


PALETTES: Mapping[str, Palette] = MappingProxyType(
    read_table("palettes", lambda entry: Palette(entry["colours"], entry.get("codes")).stretched())
    | {"web_safe": Palette(itertools.product(range(0, 256, 51), repeat=3))}
)


def as_palette(palette: Any) -> Palette:
    """The palette that a name or a list of colours stands for. A palette stands for itself."""
    if isinstance(palette, str):
        return named(palette, PALETTES, "palette")
    return palette if isinstance(palette, Palette) else Palette(palette)
