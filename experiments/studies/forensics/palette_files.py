"""Palette pictures made by Pillow, ImageMagick, ffmpeg and pngquant, where they are installed."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

PANEL = "panel"
"""In place of a number of colours: the six inks of an e-paper panel."""

_INKS = np.array([[0, 0, 0], [1, 1, 1], [1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]], np.uint8) * 255
_MAGICK = {"None": None, "FloydSteinberg": "floyd_steinberg_serpentine", "Riemersma": "riemersma"}
_FFMPEG = {
    "0": None,
    "bayer": "bayer_4",  # At its default scale, the 8x8 matrix loses its last two bits.
    "heckbert": "false_floyd_steinberg",
    "floyd_steinberg": "floyd_steinberg",
    "sierra2": "sierra_2",
    "sierra2_4a": "sierra_lite",
}


class PaletteFile(NamedTuple):
    """A program's picture [3, height, width], and its method, its family, or None if undithered."""

    program: str
    truth: str | None
    pixels: np.ndarray


def palette_files(rgb: np.ndarray, colours: str) -> Iterator[PaletteFile]:
    """A photo [3, height, width] by every program and method, in a number of colours or `PANEL`."""
    photo = Image.fromarray(np.moveaxis(rgb, 0, -1))
    inks = Image.fromarray(np.resize(_INKS, (16, 16, 3)))
    palette = inks.quantize(len(_INKS)) if colours == PANEL else photo.quantize(int(colours))
    plain = (
        photo.quantize(palette=palette, dither=Image.Dither.NONE) if colours == PANEL else palette
    )
    for truth, picture in (None, plain), ("floyd_steinberg", photo.quantize(palette=palette)):
        yield PaletteFile("Pillow", truth, planes(picture))
    with tempfile.TemporaryDirectory() as name:
        photo.save(Path(name, "in.png"), compress_level=0)
        inks.save(Path(name, "inks.png"))
        for program, command, truths in _commands(colours):
            if shutil.which(command.split()[0]):
                subprocess.run(command.split(), cwd=name, check=True)
                for output, truth in truths.items():
                    with Image.open(Path(name, output)) as picture:
                        yield PaletteFile(program, truth, planes(picture))


def planes(picture: Image.Image) -> np.ndarray:
    return np.stack([np.asarray(plane) for plane in picture.convert("RGB").split()])


def _commands(colours: str) -> Iterator[tuple[str, str, dict[str, str | None]]]:
    """Each program, a command line, and the truth about each file that it writes."""
    reduce = "-remap inks.png" if colours == PANEL else f"-colors {colours}"
    for option, truth in _MAGICK.items():
        yield (
            "ImageMagick",
            f"convert in.png -dither {option} {reduce} -depth 8 out.ppm",
            {"out.ppm": truth},
        )
    if colours != PANEL and (levels := int((int(colours) + 0.5) ** (1 / 3))) > 2:
        yield (
            "ImageMagick",
            f"convert in.png -ordered-dither o8x8,{levels} -depth 8 out.ppm",
            {"out.ppm": "bayer_8"},
        )

    source = "[1]" if colours == PANEL else f"[0]palettegen={colours}:reserve_transparent=0,"
    graph = f"{source}split={len(_FFMPEG)}" + "".join(f"[p{option}]" for option in _FFMPEG)
    graph += "".join(f";[0][p{option}]paletteuse={option}[o{option}]" for option in _FFMPEG)
    outputs = " ".join(f"-map [o{option}] {option}.bmp" for option in _FFMPEG)
    command = f"ffmpeg -nostdin -loglevel error -i in.png -i inks.png -lavfi {graph} {outputs}"
    yield "ffmpeg", command, {f"{option}.bmp": truth for option, truth in _FFMPEG.items()}

    if colours != PANEL:
        for option, truth in ("--nofs", None), ("--floyd=1", "error_diffusion"):
            yield (
                "pngquant",
                f"pngquant --force {option} -o out.png {colours} in.png",
                {"out.png": truth},
            )
