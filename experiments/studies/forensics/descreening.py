"""Tests `identify` and `restore` on Ghostscript's prints, on screenshots and on plain photos."""

import dataclasses
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import Image

import halftone_jax as hj
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import descreening_baselines as baselines
from experiments.studies.forensics import ghostscript_prints
from experiments.studies.forensics.descreening_baselines import psnr
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.prints import PrintScreen

_FILTERS = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
Figures = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    pitches: tuple[float, ...] = flag(
        (3.0, 4.0, 6.0, 9.0, 12.0), "Each photo gets a pitch between each two.", minimum=1.5
    )
    zooms: tuple[float, ...] = flag((1.25, 1.5, 2.0), "Of the screenshots.", minimum=0.2)
    methods: tuple[str, ...] = flag(
        ("floyd_steinberg", "stucki", "atkinson", "bayer_8", "clustered_8", "void_and_cluster"),
        "Of the screenshots.",
    )
    parts: tuple[str, ...] = flag(("prints", "screenshots", "photos"), "Which to run.")

    def __post_init__(self) -> None:
        if unknown := set(self.parts) - {"prints", "screenshots", "photos"}:
            raise FlagError(f"--parts takes prints, screenshots and photos, not {min(unknown)}")
        if "prints" in self.parts and not ghostscript_prints.is_installed():
            raise FlagError("the prints need Ghostscript's gs; install it, or set --parts")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1, colour=True)
    colour = reader.read_all().pixels
    gray = np.rint(np.tensordot((0.299, 0.587, 0.114), colour, (0, 1))).astype(np.uint8)
    random, groups = np.random.default_rng(settings.seed), {}
    with warnings.catch_warnings(action="ignore"):  # What is left alone counts with its dots.
        if "prints" in settings.parts:
            groups["prints"] = dict(_prints(gray, colour, settings, random))
        if "screenshots" in settings.parts:
            groups["screenshots"] = dict(_screenshots(gray, settings))
    if "photos" in settings.parts:
        called = [answer_to(photo).medium == "print" for photo in logs.progress(colour, "photos")]
        groups["photos"] = {"plain": {"called prints, %": 100 * float(np.mean(called))}}
    return Report(
        results={**groups, "read": reader.summary()},
        tables=[_table(name.capitalize(), rows) for name, rows in groups.items()],
        notes=[
            *reader.notes(),
            "The prints come from a simulator that shares no code with the one that the "
            "descreener learnt from: Ghostscript makes the plates, at any angle and with four dot "
            "shapes, and SciPy scans them. PSNR is against the continuous-tone picture through "
            "the same inks and optics, without noise.",
            f"The screenshots are of {len(settings.methods)} methods, enlarged by bilinear, "
            "bicubic and Lanczos filters.",
            "A screen is measured if the strongest that identify gives is within 1% and half a "
            "degree of an ink's. The Gaussian blur and FFT peak suppression get their best "
            "settings for each scan. The columns FFT and restore are gains in dB over the blur.",
        ],
    )


def answer_to(scan: np.ndarray) -> Identification:
    """`identify` for gray or [3, height, width]."""
    return hj.identify(scan, channel_axis=0 if scan.ndim == 3 else None)


def restored(scan: np.ndarray) -> np.ndarray:
    """`restore` for gray or [3, height, width]."""
    return np.asarray(hj.restore(scan, channel_axis=0 if scan.ndim == 3 else None))


def _prints(
    gray: np.ndarray, colour: np.ndarray, settings: Settings, random: np.random.Generator
) -> Iterator[tuple[str, Figures]]:
    for kind, photos in (("gray", gray), ("four inks", colour)):
        for low, high in zip(settings.pitches, settings.pitches[1:], strict=False):
            name = f"{kind}, pitch {low:g} to {high:g}"
            pitches = random.uniform(low, high, len(photos))
            pairs = logs.progress([*zip(photos, pitches, strict=True)], name)
            yield name, _means([_print(photo, pitch, random) for photo, pitch in pairs])


def _print(photo: np.ndarray, pitch: float, random: np.random.Generator) -> Figures:
    scan, reference, truths = ghostscript_prints.scanned(photo, pitch, random)

    def is_true(screen: PrintScreen) -> bool:
        return any(
            abs(screen.pitch / pitch - 1) < 0.01
            and abs((screen.angle - angle + 45) % 90 - 45) < 0.5
            for pitch, angle in truths
        )

    def measured(answer: Identification) -> float:
        return 100 * (answer.medium == "print" and any(map(is_true, answer.screens[:1])))

    answer, plane = answer_to(scan), scan if scan.ndim == 2 else scan[1]
    blur = psnr(baselines.best_blur(scan, reference), reference)
    return {
        "measured, %": measured(answer),
        "in 1 bit, %": measured(answer_to(plane > np.quantile(plane, (0.01, 0.99)).mean())),
        "of all inks, %": 100 * sum(map(is_true, answer.screens)) / len(truths),
        "blur, dB": blur,
        "FFT": psnr(baselines.best_peak_suppression(scan, reference, pitch), reference) - blur,
        "restore": psnr(restored(scan), reference) - blur,
    }


def _screenshots(photos: np.ndarray, settings: Settings) -> Iterator[tuple[str, Figures]]:
    halftones = {name: np.asarray(hj.halftone(photos, name)) for name in settings.methods}
    for zoom in logs.progress(settings.zooms, "screenshots"):
        size, rows = (round(zoom * settings.size),) * 2, []
        for index, photo in enumerate(photos):
            for turn, (name, dots) in enumerate(halftones.items()):
                method = _FILTERS[(index + turn) % len(_FILTERS)]
                shot, reference = (
                    np.asarray(Image.fromarray(pixels).resize(size, method))
                    for pixels in (dots[index], photo)
                )
                answer, blur = (
                    answer_to(shot),
                    psnr(baselines.best_blur(shot, reference), reference),
                )
                rows.append(
                    {
                        "resampled, %": 100 * (answer.medium == "resampled"),
                        "named, %": 100 * (answer.method == name),
                        "blur, dB": blur,
                        "restore": psnr(restored(shot), reference) - blur,
                    }
                )
        yield f"{zoom:.0%}", _means(rows)


def _means(rows: list[Figures]) -> Figures:
    return {column: float(np.mean([row[column] for row in rows])) for column in rows[0]}


def _table(title: str, rows: dict[str, Figures]) -> Table:
    cells = [[name, *(f"{figure:.2f}" for figure in row.values())] for name, row in rows.items()]
    return Table(title, ["", *next(iter(rows.values()))], cells)
