"""How well palette pictures by other programs are identified and restored."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage, optimize

from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.palette_files import PANEL, PaletteFile, palette_files, planes
from halftone_jax.core import storage
from halftone_jax.data import labels
from halftone_jax.forensics.identify import palette_verdicts
from halftone_jax.forensics.restore import undithering
from halftone_jax.models import restorer


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    colours: tuple[str, ...] = flag(
        (PANEL, "16"), f"Numbers of colours, from 4 to 256; {PANEL} is six e-paper inks."
    )
    labels: Path | None = flag(None, "A CSV of more files: file, program, dithered and original.")
    identifier: Path | None = flag(None, "A palette_identifier run; by default the shipped model.")
    unditherer: Path | None = flag(None, "An unditherer run; by default the shipped model.")

    def __post_init__(self) -> None:
        if wrong := set(self.colours) - {PANEL, *map(str, range(4, 257))}:
            raise FlagError(f"--colours takes {PANEL} and numbers from 4 to 256, not {min(wrong)}")


class _Score(NamedTuple):
    """Of one file. What cannot be asked of it is None."""

    colours: str
    program: str
    truth: str | None
    answer: str | None
    judged_right: bool
    named_right: bool | None
    blur_psnr: float | None
    gain: float | None


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1, colour=True)
    model = (
        palette_verdicts.load(storage.model_path(settings.identifier))
        if settings.identifier
        else None
    )
    experts = restorer.load(storage.model_path(settings.unditherer)) if settings.unditherer else {}

    def score(file: PaletteFile, original: np.ndarray | None, colours: str = "") -> _Score:
        answer = palette_verdicts.identify_palette(file.pixels, model)
        names = (answer.method, answer.family) if answer else (None, None)
        blur = gain = None
        if file.truth and original is not None:
            restored = undithering.undither(
                file.pixels, answer, network=experts.get(undithering.EXPERT)
            )
            blur = _best_blur(file.pixels, original)
            gain = _psnr(restored, original) - blur
        named = file.truth in names if file.truth and colours else None
        judged = bool(names[1]) == bool(file.truth)
        return _Score(
            colours, file.program, file.truth, names[0] or names[1], judged, named, blur, gain
        )

    found = [score(*pair) for pair in _labelled(settings.labels)] if settings.labels else []
    pairs = [*itertools.product(reader.read_all().pixels, settings.colours)]
    made = [
        score(file, photo, colours)
        for photo, colours in logs.progress(pairs, "palettes")
        for file in palette_files(photo, colours)
    ]
    groups = {
        "by_colours": _grouped(made, lambda one: one.colours),
        "by_program": _grouped(made, lambda one: f"{one.program}, {one.truth or 'undithered'}"),
        "labelled": _grouped(found, lambda one: one.program),
    }
    return Report(
        results={
            **groups,
            "files": [one._asdict() for one in made + found],
            "photos": reader.summary(),
        },
        tables=[_table(title, rows) for title, rows in groups.items() if rows],
        notes=[
            *reader.notes(),
            "Pillow, ImageMagick, ffmpeg and pngquant, where installed, reduce each photo without "
            "a dither and with their kernels and screens. The two networks are tested alone.",
            "Names and gains are of the dithered files. pngquant needs only the right family. The "
            "Gaussian blur has its best width for each single file.",
        ],
    )


def _labelled(table: Path) -> Iterator[tuple[PaletteFile, np.ndarray | None]]:
    for row in labels.read_table(table, "dithered", ["program", "original"]):
        if row.cells["dithered"] not in ("0", "1"):
            raise ValueError(
                f"{row.origin}: dithered must be 0 or 1, not {row.cells['dithered']!r}"
            )
        names = filter(None, (row.cells["file"], row.cells["original"]))
        pixels, *original = (planes(Image.open(table.parent / name)) for name in names)
        truth = "dithered" if int(row.cells["dithered"]) else None
        yield PaletteFile(row.cells["program"], truth, pixels), next(iter(original), None)


def _psnr(image: np.ndarray, original: np.ndarray) -> float:
    error = np.mean(np.square(image - original.astype(np.float32)))
    return float(10 * np.log10(255**2 / max(error, 1 / 12)))  # 8-bit rounding.


def _best_blur(pixels: np.ndarray, original: np.ndarray) -> float:
    def loss(sigma: float) -> float:
        return -_psnr(ndimage.gaussian_filter(pixels, sigma, output="f", axes=(1, 2)), original)

    return -optimize.minimize_scalar(loss, bounds=(0.25, 2.5), options={"xatol": 0.05}).fun


def _grouped(scores: Sequence[_Score], key: Callable[[_Score], str]) -> dict[str, dict[str, Any]]:
    """The number of files and their mean figures, by the key and in all."""
    groups = {name: [one for one in scores if key(one) == name] for name in map(key, scores)}
    figures: dict[str, dict[str, Any]] = {}
    for name, group in (groups | {"all": [*scores]} if scores else {}).items():
        figures[name] = {"files": len(group)}
        for field in "judged_right", "named_right", "blur_psnr", "gain":
            values = [value for one in group if (value := getattr(one, field)) is not None]
            figures[name][field] = float(np.mean(values)) if values else None
    return figures


def _table(title: str, figures: dict[str, dict[str, Any]]) -> Table:
    header = ["", "Files", "Dithered or not", "Named", "Best blur (dB)", "Gain (dB)"]
    formats = "d", ".1%", ".1%", ".2f", "+.2f"
    rows = [
        (
            name,
            *(
                "" if v is None else format(v, f)
                for v, f in zip(row.values(), formats, strict=True)
            ),
        )
        for name, row in figures.items()
    ]
    return Table(title.replace("_", " ").capitalize(), header, rows)
