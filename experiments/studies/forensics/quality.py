"""Ranks halftoning methods by eye-weighted error, and gives their tone error and SSIM."""

import dataclasses

import numpy as np

from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.fidelity import FidelitySettings
from halftone_jax.features.quality import EYES, quality


@dataclasses.dataclass(frozen=True)
class Settings(FidelitySettings):
    eye: str = flag("kim_allebach", "The model of the eye to rank by.", choices=EYES)


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    photos = reader.read_all()
    means = {}
    for name, dots in settings.by_method(photos):
        figures = quality(dots, photos.pixels)
        columns = {**figures.eye_error, "tone_error": figures.tone_error, "ssim": figures.ssim}
        means[name] = {key: float(np.mean(columns[key])) for key in (*EYES, "tone_error", "ssim")}
    ranking = sorted(means, key=lambda name: means[name][settings.eye])
    rows = [
        (rank, name, settings.family_of(name), *(f"{mean:.4f}" for mean in means[name].values()))
        for rank, name in enumerate(ranking, 1)
    ]
    header = ["Rank", "Method", "Family", *EYES, "Tone error", "SSIM"]
    return Report(
        results={"ranking": ranking, "by_method": means, "photos": reader.summary()},
        tables=[Table(f"Methods by their {settings.eye} error", header, rows)],
        notes=[*reader.notes(), "Errors are on a scale from 0 to 1. Multitone methods use grays."],
    )
