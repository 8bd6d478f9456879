"""What `identify` returns."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from halftone_jax.forensics.identify import programs
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.identify.prints import PrintScreen
from halftone_jax.forensics.regions import Area

Verdict = Literal["known", "unknown", "not_halftone", "undecided"]


class Candidate(NamedTuple):
    """A method, and the probability that it made the halftone."""

    method: str
    confidence: float


@dataclasses.dataclass(frozen=True, eq=False)
class Identification:
    """What made a halftone. The answer for a page is that of its largest region.

    Attributes:
        verdict: `known`; `unknown`, a halftone without a sure name in the catalog; `not_halftone`;
            or `undecided`, when the dots do not show which.
        confidence: The probability that the method is right if `known`, that the family is if
            `unknown`, and that there is no halftone if `not_halftone`. 0 if `undecided`.
        method: Its name, if `known`.
        family: If `known` or `unknown`.
        alternatives: The three likeliest other methods.
        medium: `digital`, `resampled` or `print`. None if there is no halftone.
        screens: Of a periodic screen, one for each ink, strongest first.
        reason: Why it is `undecided`, or `unknown` although its `alternatives` are likely.
        regions: The halftoned areas of a page, largest first.
        orientations: Those that explain the file about equally well, likeliest first.
        grid: The halftone's grays and enlargement. None if the picture has continuous tone.
        thresholds: For a screen that fits, its tile as it lies in `grid.dots` of the region's box.
    """

    verdict: Verdict
    confidence: float = 0.0
    method: str | None = None
    family: str | None = None
    alternatives: tuple[Candidate, ...] = ()
    medium: str | None = None
    screens: tuple[PrintScreen, ...] = ()
    reason: str | None = None
    regions: tuple[Region, ...] = dataclasses.field(default=(), repr=False)
    orientations: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    grid: Grid | None = dataclasses.field(default=None, repr=False)
    thresholds: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @property
    def orientation(self) -> str | None:
        """What was done to the upright halftone. None where symmetry hides it."""
        return self.orientations[0] if len(self.orientations) == 1 else None

    @property
    def program(self) -> str | None:
        """A program that lays the screen in this orientation, which is then no sign of an edit."""
        return programs.program_that_lays(self.method, self.orientations)

    @property
    def may_be_linear(self) -> bool:
        """Whether the dots fit netpbm, which mixes them in linear light."""
        return self.method in programs.IN_LINEAR_LIGHT and "upright" in self.orientations

    @property
    def scale(self) -> float | None:
        """The factor by which a `known` or `unknown` halftone was enlarged."""
        if self.grid is None:  # A palette's dots are the file's pixels.
            return 1 if self.medium == "digital" else None
        return self.grid.scale if self.family else None

    def to_json(self) -> dict[str, object]:
        """The fields that `identify --json` prints."""
        return {**self._fields(), "regions": [region.to_json() for region in self.regions]}

    def _fields(self) -> dict[str, object]:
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
            "scale": self.scale and round(self.scale, 4),
            "medium": self.medium,
            "screens": [screen.to_json() for screen in self.screens],
            "reason": self.reason,
            "program": self.program,
        }


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Region(Identification):
    """One halftone on a page of this height and width, with the answer for it."""

    area: Area
    page_shape: tuple[int, ...] = dataclasses.field(repr=False)

    @classmethod
    def of(cls, answer: Identification, area: Area, shape: tuple[int, ...]) -> Region:
        return cls(**vars(answer), area=area, page_shape=shape[-2:])

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, in the page's pixels, as Pillow's `crop` takes them."""
        return self.area.box

    @property
    def mask(self) -> np.ndarray:
        """Bool, of the page's height and width: which pixels belong to the region."""
        mask = np.zeros(self.page_shape, bool)
        mask[self.area.window] = self.area.mask
        return mask

    def answer(self) -> Identification:
        """The same without its place."""
        fields = dataclasses.fields(Identification)
        return Identification(**{field.name: getattr(self, field.name) for field in fields})

    def to_json(self) -> dict[str, object]:
        return {"box": list(self.box), **self._fields()}
