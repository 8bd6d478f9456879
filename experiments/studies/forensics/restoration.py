"""Does knowing the method help to undo it? Blind, identified and true-method restoration."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
from jax.typing import ArrayLike
from scipy import ndimage

from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fidelity import FidelitySettings
from halftone_jax.core import storage
from halftone_jax.core.user_code import PerImage
from halftone_jax.forensics.restore.restoration import Experts, restore
from halftone_jax.methods.catalog import METHODS, Spec
from halftone_jax.models import restorer

_WAYS = ("gaussian", "blind", "identified", "true_method")
_SIGMA_STEP = 0.05


@dataclasses.dataclass(frozen=True)
class Settings(FidelitySettings):
    model: Path | None = flag(None, "A restorer run's folder; by default the shipped experts.")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    photos = reader.read_all()
    experts = restorer.load(storage.model_path(settings.model)) if settings.model else None
    by_method = {
        name: _compare(dots, photos.pixels, _as_known(name, settings), experts)
        for name, dots in settings.by_method(photos)
        if name != "threshold" or len(settings.class_names) == 1
    }

    families: dict[str, list[dict[str, float]]] = {}
    for name, row in by_method.items():
        families.setdefault(settings.family_of(name), []).append(row)
    by_family = {
        family: {way: float(np.mean([row[way] for row in rows])) for way in _WAYS}
        for family, rows in families.items()
    }
    return Report(
        results={"by_family": by_family, "by_method": by_method, "photos": reader.summary()},
        tables=[_table("By method", by_method), _table("By family", by_family)],
        notes=[
            *reader.notes(),
            "Mean PSNR in dB; in brackets, the gain over the Gaussian blur. That is given its best "
            "width for each method on these very photos. All experts have the same size.",
        ],
    )


def _as_known(name: str, settings: Settings) -> str | Spec:
    """What `restore` can be told of a class's method. Of a function, that is nothing."""
    method = settings.class_methods[name]
    if isinstance(method, PerImage):
        return restorer.BLIND
    return name if METHODS.get(name) == method else method


def _compare(
    dots: np.ndarray, photos: np.ndarray, known: str | Spec, experts: Experts | None
) -> dict[str, float]:
    sigma, blurred = best_gaussian(dots, photos)
    with warnings.catch_warnings(action="ignore"):  # What is left alone counts with its dots.
        restored = {
            way: mean_psnr(restore(dots, method, experts=experts), photos)
            for way, method in zip(_WAYS[1:], (restorer.BLIND, None, known), strict=True)
        }
    return {"sigma": sigma, "gaussian": blurred, **restored}


def best_gaussian(dots: np.ndarray, photos: np.ndarray) -> tuple[float, float]:
    """The best width and its PSNR, by hill climbing in ever smaller steps."""
    scores: dict[int, float] = {}

    def score(steps: int) -> float:
        if steps not in scores:
            blurred = ndimage.gaussian_filter(dots, steps * _SIGMA_STEP, output="f", axes=(1, 2))
            scores[steps] = mean_psnr(blurred, photos)
        return scores[steps]

    best = 24
    for stride in (4, 1):
        while (better := max(best, best + stride, max(best - stride, 1), key=score)) != best:
            best = better
    return round(best * _SIGMA_STEP, 2), scores[best]


def mean_psnr(images: ArrayLike, photos: np.ndarray) -> float:
    """Of batches on a scale from 0 to 255."""
    squares = np.square(np.asarray(images, np.float32) - photos).mean((1, 2))
    return float(np.mean(10 * np.log10(255**2 / np.maximum(squares, 1 / 12))))  # 8-bit rounding.


def _table(title: str, figures: dict[str, dict[str, float]]) -> Table:
    rows = [
        (name, f"{base:.2f}", *(f"{row[way]:.2f} ({row[way] - base:+.2f})" for way in _WAYS[1:]))
        for name, row in figures.items()
        for base in [row["gaussian"]]
    ]
    return Table(title, ["", "Gaussian blur", "Blind", "Identified", "True method"], rows)
