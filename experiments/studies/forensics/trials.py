"""Pages whose right answer is known, and how models fare on them."""

import collections
import dataclasses
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

import halftone_jax as hj
from experiments import metrics
from experiments.studies.forensics import screen_names
from halftone_jax.data import augmentation, diffusions, drawings, random_methods, sources
from halftone_jax.data.varied_methods import Draw
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.pages import Model, identify_page
from halftone_jax.methods.catalog import KERNELS, lookup
from halftone_jax.methods.diffusion.tap_grid import weights_of

type Random = np.random.Generator
NOT_HALFTONE, NOT_KNOWN = "not_halftone", "not known"


class Case(NamedTuple):
    """A page, and the method, `NOT_HALFTONE` or `NOT_KNOWN` that is expected for it.

    Attributes:
        group: Rates are taken by group, and then averaged.
        scene: The photo that it shows.
        name_is_right: A name that is not wrong, although it is not asked for.
        family: If given, it alone is asked for.
    """

    pixels: np.ndarray
    expected: str
    group: str
    scene: int
    name_is_right: str | None = None
    family: str | None = None


class Claim(NamedTuple):
    """A verdict, its confidence, and whether its name or else its family was right."""

    verdict: str
    confidence: float
    is_right: bool


@dataclasses.dataclass
class Outcome:
    """One model's answers to some cases, which keep no pixels."""

    cases: list[Case] = dataclasses.field(default_factory=list)
    answers: list[Identification] = dataclasses.field(default_factory=list)

    def right(self) -> np.ndarray:
        return np.array([_is_right(*pair) for pair in zip(self.cases, self.answers, strict=True)])

    def accuracy(self) -> metrics.Accuracy:
        groups = np.array([case.group for case in self.cases])
        scenes = np.array([case.scene for case in self.cases])
        return metrics.accuracy(groups, np.where(self.right(), groups, ""), scenes)

    def by_group(self) -> dict[str, tuple[int, int]]:
        """How many were right, and of how many."""
        groups = np.array([case.group for case in self.cases])
        right = self.right()
        return {
            g: (int(right[groups == g].sum()), int((groups == g).sum()))
            for g in dict.fromkeys(groups.tolist())
        }

    def mistakes(self) -> dict[str, int]:
        counts = collections.Counter(
            f"{case.group} -> {answer.method or answer.family or answer.verdict}"
            for case, answer in zip(self.cases, self.answers, strict=True)
            if not _is_right(case, answer)
        )
        return dict(counts.most_common())

    def claims(self) -> Iterator[Claim]:
        """Each name, and each family without one that can be checked."""
        for case, answer in zip(self.cases, self.answers, strict=True):
            names = case.expected, case.name_is_right
            if answer.verdict == "known":
                yield Claim("known", answer.confidence, answer.method in names)
            elif answer.verdict == "unknown" and (case.family or case.expected != NOT_KNOWN):
                yield Claim("unknown", answer.confidence, answer.family == _family(case))


def _family(case: Case) -> str | None:
    return case.family or (None if case.expected == NOT_HALFTONE else lookup(case.expected).family)


def judge(cases: Iterable[Case], models: Sequence[Model]) -> list[Outcome]:
    """Shows each case to each model."""
    outcomes = [Outcome() for _ in models]
    for case in cases:
        for model, outcome in zip(models, outcomes, strict=True):
            outcome.answers.append(identify_page(case.pixels, model=model))
            outcome.cases.append(case._replace(pixels=np.zeros(0)))
    return outcomes


def _is_right(case: Case, answer: Identification) -> bool:
    if case.family:
        return answer.family == case.family
    if case.expected == NOT_KNOWN:
        return answer.verdict != "known" or answer.method == case.name_is_right
    return case.expected == (answer.method or answer.verdict)


def catalog_cases(random: Random, photos: np.ndarray, names: Iterable[str]) -> Iterator[Case]:
    """Every photo by every method, upright."""
    for name in names:
        keys = sources.keys(random, len(photos))
        expected = screen_names.answer_for(name) or NOT_HALFTONE
        for scene, dots in enumerate(np.asarray(hj.halftone(photos, name, key=keys))):
            yield Case(dots, expected, name, scene)


def varied_cases(
    random: Random, photos: np.ndarray, kinds: Iterable[str], draw: Callable[..., list[Draw]]
) -> Iterator[Case]:
    """Every photo by a new method of each kind, in any orientation. The family is asked for."""
    for kind in kinds:
        # Some kinds draw one method for each call.
        step = 4 if kind in ("dbs", "class_matrix", "random_screen") else len(photos)
        parts = (photos[start : start + step] for start in range(0, len(photos), step))
        for scene, made in enumerate(one for part in parts for one in draw(random, kind, part)):
            pixels = augmentation.turned(random, made.dots * np.uint8(255))
            yield Case(pixels, NOT_KNOWN, kind, scene, made.method, made.family)


def hard_tone_cases(random: Random, photos: np.ndarray) -> Iterator[Case]:
    """Very dark photos, and ramps, by the 24 classes in turn. The family is asked for."""
    pictures = {
        "very dark photos": np.rint((photos / 255) ** 1.5 * 64).astype(np.uint8),
        "ramps": np.stack([drawings.ramp(random, photos.shape[-1]) for _ in photos]),
    }
    for group, gray in pictures.items():
        for case in catalog_cases(random, gray, hj.GUO_CLASSES):
            if (case.scene + hj.GUO_CLASSES.index(case.group)) % 6 == 0:
                yield case._replace(group=group, family=lookup(case.expected).family)


def changed(
    random: Random, cases: Iterable[Case], change: Callable[[Random, np.ndarray], np.ndarray | None]
) -> Iterator[Case]:
    """The cases with their pixels changed, without those for which `change` gives None."""
    for case in cases:
        if (pixels := change(random, case.pixels)) is not None:
            yield case._replace(pixels=pixels)


def cropped(random: Random, pixels: np.ndarray) -> np.ndarray | None:
    """A random 64x64 crop, if it is 10% to 90% white."""
    top, left = random.integers(0, len(pixels) - 63, 2)
    crop = pixels[top : top + 64, left : left + 64]
    return crop if 0.1 <= crop.mean() / 255 <= 0.9 else None


def as_jpeg(random: Random, pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def enlarged(random: Random, pixels: np.ndarray) -> np.ndarray:
    scale = random.integers(2, 5)
    return pixels.repeat(scale, 0).repeat(scale, 1)


def framed(random: Random, pixels: np.ndarray) -> np.ndarray:
    """The halftone somewhere on a page of text three times as wide."""
    page = (drawings.text(random, 3 * len(pixels)) > 128) * np.uint8(255)
    top, left = random.integers(0, 2 * len(pixels), 2)
    page[top : top + len(pixels), left : left + len(pixels)] = pixels
    return page


def resampled_cases(random: Random, cases: Iterable[Case]) -> Iterator[Case]:
    """Rescanned prints, in gray or thresholded. Their own method's name would not be wrong."""
    for case in cases:
        pixels = augmentation.resampled(random, case.pixels)
        yield Case(
            pixels > 127 if case.scene % 2 else pixels,
            NOT_KNOWN,
            case.group,
            case.scene,
            case.expected,
        )


def non_halftone_cases(random: Random, photos: np.ndarray) -> Iterator[Case]:
    size = photos.shape[-1]
    for scene, photo in enumerate(photos):
        pages = {
            "photo": photo,
            "thresholded photo": photo > 127,
            "gray text": drawings.text(random, size),
            "thresholded text": drawings.text(random, size) > 127,
            "graphics": drawings.graphics(random, size),
            "blank": np.full_like(photo, random.choice([0, 255, 240])),
        }
        yield from (Case(pixels, NOT_HALFTONE, kind, scene) for kind, pixels in pages.items())


def other_method_cases(random: Random, photos: np.ndarray) -> Iterator[Case]:
    """Newly drawn screens, and kernels with a weight 0.1 or more from every known kernel's."""
    known = np.stack([weights_of(kernel) for kernel in KERNELS.values()])
    grids = np.stack([random_methods.other_kernel(random, known, 0.1) for _ in photos])
    diffused = diffusions.exact(photos, grids, serpentine=False)
    for scene, (photo, dots) in enumerate(zip(photos, diffused, strict=True)):
        yield Case(dots, NOT_KNOWN, "new kernels", scene)
        tile = random_methods.screen(random)
        thresholds = np.pad(tile, (0, len(photo)), "wrap")[: len(photo), : len(photo)]
        yield Case(photo / 255 > thresholds, NOT_KNOWN, "new screens", scene)
