"""Our Floyd-Steinberg to a palette beside Pillow's and ImageMagick's, by eye-weighted error."""

import dataclasses
import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import halftone_jax as hj
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.palette_files import planes


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    palettes: tuple[str, ...] = flag(
        ("black_white_red", "spectra_6", "acep_7", "web_safe", "4", "16", "64", "256"),
        "Names, or numbers of colours for Pillow's median cut to choose.",
    )

    def __post_init__(self) -> None:
        if wrong := set(self.palettes) - {*hj.PALETTES, *map(str, range(2, 257))}:
            raise FlagError(f"--palettes takes names and numbers from 2 to 256, not {min(wrong)}")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1, colour=True)
    photos, errors = reader.read_all().pixels, {}
    for name in logs.progress(settings.palettes, "palettes"):
        each = [_errors(photo, name) for photo in photos]
        errors[name] = {who: float(np.mean([one[who] for one in each])) for who in each[0]}
    peers = [*errors[settings.palettes[0]]][1:]
    rows = [
        [name, f"{row['ours']:.4f}", *(f"{row['ours'] / row[peer]:.2f}" for peer in peers)]
        for name, row in errors.items()
    ]
    header = ["Palette", "Our error", *(f"Ours over {peer}'s" for peer in peers)]
    return Report(
        results={"errors": errors, "photos": reader.summary()},
        tables=[Table("Floyd-Steinberg with the same palette", header, rows)],
        notes=[
            *reader.notes(),
            "The error is by Näsänen's model of the eye, from 0 to 1, as a root mean square over "
            "the channels. A number stands for a palette that Pillow's median cut chose for each "
            "photo.",
        ],
    )


def _errors(rgb: np.ndarray, name: str) -> dict[str, float]:
    photo = Image.fromarray(np.moveaxis(rgb, 0, -1))
    if name in hj.PALETTES:
        colours = hj.PALETTES[name].colours
    else:
        colours = np.array(photo.quantize(int(name)).getpalette(), np.uint8).reshape(-1, 3)
    swatch = Image.new("P", (len(colours), 1))
    swatch.putpalette(colours.tobytes())
    swatch.putdata(range(len(colours)))
    ours = hj.halftone(np.asarray(photo), "floyd_steinberg", palette=colours)
    dithers = {
        "ours": Image.fromarray(np.asarray(ours)),
        "Pillow": photo.quantize(palette=swatch),
    }
    if shutil.which("mogrify"):
        dithers["ImageMagick"] = _by_imagemagick(photo, swatch)
    return {
        who: float(np.sqrt(np.mean(hj.quality(planes(dots), rgb).eye_error["nasanen"] ** 2)))
        for who, dots in dithers.items()
    }


def _by_imagemagick(photo: Image.Image, swatch: Image.Image) -> Image.Image:
    command = "convert in.ppm -dither FloydSteinberg -remap swatch.png -depth 8 ppm:-"
    with tempfile.TemporaryDirectory() as name:
        photo.save(Path(name, "in.ppm"))
        swatch.save(Path(name, "swatch.png"))
        return Image.open(io.BytesIO(subprocess.check_output(command.split(), cwd=name)))
