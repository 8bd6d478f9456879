"""Halftones made by other programs, as far as they are installed, and folders of labelled files."""

import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import halftone_jax as hj
from experiments.datasets import catalog_spelling
from experiments.studies.forensics import screen_names
from experiments.studies.forensics.trials import NOT_HALFTONE, NOT_KNOWN, Case
from halftone_jax import images
from halftone_jax.data import labels
from halftone_jax.methods.catalog import PROGRAM_SCREENS

_REMAP = "convert in.pgm -dither {} -remap pattern:gray50 out.pbm"
_ORDERED = "convert in.pgm -ordered-dither {} out.pbm"
_NETPBM = "pamditherbw {} -randomseed=1 in.pgm | pamtopnm >out.pbm"
_FFMPEG = "ffmpeg -loglevel error -y -i in.pgm {} -pix_fmt monow out.pbm"
_PALETTE = "ffmpeg -loglevel error -y -i in.pgm -i bw.png -lavfi paletteuse=dither={} out.png"

# Each command turns in.pgm into out.*, by the method beside it.
COMMANDS = {
    _REMAP.format("FloydSteinberg"): "floyd_steinberg_serpentine",
    _REMAP.format("Riemersma"): "riemersma",
    "convert in.pgm -monochrome out.pbm": "riemersma",
    **{_ORDERED.format(f"o{side}x{side}"): f"bayer_{side}" for side in (2, 4, 8)},
    **{_ORDERED.format(name): f"imagemagick_{name}" for name in ("h6x6a", "h8x8o", "c7x7b")},
    _NETPBM.format("-fs"): "floyd_steinberg_serpentine",
    _NETPBM.format("-cluster3"): "clustered_diagonal_6",
    _NETPBM.format("-cluster4"): "classical_4",
    _NETPBM.format("-cluster8"): "clustered_diagonal_16",
    "pgmtopbm -fs -randomseed 1 in.pgm >out.pbm": "floyd_steinberg_serpentine",
    "pnmtotiff -quiet in.pgm >in.tif && tiffdither in.tif out.tif": "floyd_steinberg",
    _FFMPEG.format(""): "bayer_8",
    _FFMPEG.format("-sws_dither ed"): "floyd_steinberg",
    _PALETTE.format("floyd_steinberg"): "floyd_steinberg",
    _PALETTE.format("sierra2"): "sierra_2",
    _PALETTE.format("sierra2_4a"): "sierra_lite",
    _PALETTE.format("heckbert"): "false_floyd_steinberg",
}
HILBERT = {_NETPBM.format("-hilbert"): NOT_KNOWN}

_DITHERING = {
    **{name: name for name in ("floyd_steinberg", "false_floyd_steinberg", "stucki", "atkinson")},
    **{name: name for name in ("burkes", "sierra", "sierra_lite")},
    **{"jarvis_judice_ninke": "jarvis", "sierra_two_row": "sierra_2", "random": "random"},
    **{f"bayer{side}x{side}": f"bayer_{side}" for side in (2, 4, 8, 16)},
}
_LABEL_SPELLINGS = {"clustered_diag8": "clustered_diagonal_8"}


def program_cases(photos: np.ndarray) -> Iterator[Case]:
    """Every photo through Pillow, the package `dithering` and each of `COMMANDS`."""
    yield from command_cases(photos, COMMANDS)
    for scene, photo in enumerate(photos):
        yield Case(
            np.asarray(Image.fromarray(photo).convert("1")), "floyd_steinberg", "Pillow", scene
        )
        if importlib.util.find_spec("dithering"):
            import dithering

            for theirs, ours in _DITHERING.items():
                yield Case(
                    dithering.dither(photo, theirs, seed=0), ours, f"dithering {theirs}", scene
                )


def command_cases(photos: np.ndarray, commands: dict[str, str]) -> Iterator[Case]:
    """Every photo through each shell command whose program is installed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.fromarray(np.eye(16, dtype=bool)).convert("RGB").save(folder / "bw.png")
        for scene, photo in enumerate(photos):
            Image.fromarray(photo).save(folder / "in.pgm")
            for command, expected in commands.items():
                if shutil.which(command.split()[0]):
                    subprocess.run(command, shell=True, cwd=folder, check=True)
                    [output] = folder.glob("out.*")
                    yield Case(images.read_gray(output), expected, command, scene)
                    output.unlink()


def labelled_cases(table: Path) -> Iterator[Case]:
    """The files of a CSV with the columns file, method and scan, grouped by their folder.

    A method outside the catalog is expected to get no name.
    """
    for scene, (row, name) in enumerate(_labelled_rows(table)):
        expected = NOT_KNOWN if name is None else screen_names.answer_for(name) or NOT_HALFTONE
        yield Case(
            images.read_gray(row.path), expected, Path(row.cells["file"]).parent.as_posix(), scene
        )


def unknown_labels(table: Path | None) -> list[str]:
    """A note that names the methods taken to be outside the catalog, so that a typo shows."""
    names = (
        {row.cells["method"] for row, name in _labelled_rows(table) if not name} if table else ()
    )
    return [f"Labels outside the catalog: {', '.join(sorted(names))}."] if names else []


def _labelled_rows(table: Path) -> Iterator[tuple[labels.TableRow, str | None]]:
    for row in labels.read_table(table, "method", ["scan"]):
        name = catalog_spelling(row.cells["method"])
        name = _LABEL_SPELLINGS.get(name, name)
        if labels.fold(row.cells["scan"]) == "serpentine" and f"{name}_serpentine" in hj.METHODS:
            name += "_serpentine"
        yield row, name if name in hj.METHODS or name in PROGRAM_SCREENS else None
