"""What `identify` returns."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from halftone_jax.forensics.identify.grid import Grid

Verdict = Literal["known", "unknown", "not_halftone", "undecided"]


class Candidate(NamedTuple):
    """A method, and the probability that it made the halftone."""

    method: str
    confidence: float


@dataclasses.dataclass(frozen=True, eq=False)
class Identification:
    """What made a halftone.

    Attributes:
        verdict: `known`; `unknown`, a halftone by a method outside the catalog; `not_halftone`;
            or `undecided`, when there is too little evidence or the dots have been resampled.
        confidence: The probability that the verdict, and with it the method, is right. 0 if
            `undecided`.
        method: Its name, if `known`.
        family: If `known` or `unknown`.
        alternatives: The three likeliest other methods.
        orientations: Those that explain the file about equally well, likeliest first.
        grid: The halftone's grays and enlargement. None if the picture has continuous tone.
        thresholds: For a known screen, its tile as it lies in `grid.dots(pixels)`.
    """

    verdict: Verdict
    confidence: float = 0.0
    method: str | None = None
    family: str | None = None
    alternatives: tuple[Candidate, ...] = ()
    orientations: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    grid: Grid | None = dataclasses.field(default=None, repr=False)
    thresholds: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @property
    def orientation(self) -> str | None:
        """What was done to the upright halftone. None where symmetry hides it."""
        return self.orientations[0] if len(self.orientations) == 1 else None

    @property
    def scale(self) -> int | None:
        """The whole number by which a `known` or `unknown` halftone was enlarged."""
        return self.grid.scale if self.grid and self.family else None

    def to_json(self) -> dict[str, object]:
        """The fields that `identify --json` prints."""
        return {
            "verdict": self.verdict,
            "method": self.method,
            "family": self.family,
            "confidence": round(self.confidence, 4),
            "alternatives": [
                {"method": method, "confidence": round(confidence, 4)}
                for method, confidence in self.alternatives
            ],
            "orientation": self.orientation,
            "scale": self.scale,
        }
