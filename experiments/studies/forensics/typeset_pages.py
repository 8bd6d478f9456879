"""Pages and line art made by other programs, which share no code or typeface with training."""

import io
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from skimage import feature

type Random = np.random.Generator

A4 = 595, 842  # Points.
_POINTS_A_CM = 72 / 2.54
_FONTS = (
    *("Times-Roman", "Times-Italic", "Helvetica", "Helvetica-Narrow", "Palatino-Roman"),
    *("Bookman-Demi", "AvantGarde-Book", "NewCenturySchlbk-Roman", "Courier"),
    "ZapfChancery-MediumItalic",
)
_WORDS = (
    "the of and to in a is that for it as was with be by on not committee surveyor Report MARCH "
    "1,368 acres minutes approved; invoice unpaid. enclosed without licence, quarterly figures 97%"
)


class TypesetPage(NamedTuple):
    """A 1-bit page as uint8, and the left, top, right and bottom of each picture on it."""

    pixels: np.ndarray
    boxes: list[tuple[int, ...]]


def typeset_page(random: Random, photos: Sequence[np.ndarray], dpi: int) -> TypesetPage:
    """A4 by Ghostscript: type that flows around a picture of each photo, 2.5 to 8 cm high."""
    program, boxes = [], []
    if random.random() < 0.4:  # Otherwise Ghostscript's own screen for the resolution.
        ruling, angle = dpi / random.uniform(4, 9), random.choice([0, 15, 45, 45, 75])
        program += [f"{ruling} {angle} {{180 mul cos exch 180 mul cos add 2 div}} setscreen"]
    band = (A4[1] - 80) / max(len(photos), 1)
    for index, photo in enumerate(photos):
        height = _POINTS_A_CM * random.choice([2.5, random.uniform(2.5, 8)])
        width = height * random.uniform(1, 1.5)
        x = random.uniform(40, A4[0] - 40 - width)
        y = 40 + index * band + random.uniform(6, band - height - 6)
        rows, cols = photo.shape
        program += [
            f"gsave {x} {y} translate {width} {height} scale /row {cols} string def",
            f"{cols} {rows} 8 [{cols} 0 0 -{rows} 0 {rows}] {{currentfile row readhexstring pop}}",
            f"image\n{photo.tobytes().hex()}\ngrestore",
        ]
        boxes.append((x, y, x + width, y + height))
    program += _type_around(random, boxes)
    on_page = [(left, A4[1] - top, right, A4[1] - bottom) for left, bottom, right, top in boxes]
    return TypesetPage(
        rendered(program, dpi), [tuple(round(v * dpi / 72) for v in box) for box in on_page]
    )


def rendered(program: Sequence[str], dpi: int, size: tuple[int, int] = A4) -> np.ndarray:
    """PostScript through Ghostscript's 1-bit device."""
    pixels = "x".join(str(round(points * dpi / 72)) for points in size)
    command = ["gs", "-q", "-dSAFER", "-sDEVICE=pbmraw", f"-r{dpi}", f"-g{pixels}", "-o", "-", "-"]
    output = subprocess.check_output(command, input="\n".join([*program, "showpage"]).encode())
    return np.asarray(Image.open(io.BytesIO(output)).convert("L"))


def line_art(random: Random, photo: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """One of each kind of picture that is no halftone, as far as its program is installed."""
    digits = "".join(map(str, random.integers(10, size=random.integers(12, 400))))
    if shutil.which("qrencode"):
        yield "QR codes", _png_of("qrencode", "-o", "-", "-s", random.integers(1, 13), digits)
    if shutil.which("zint"):
        kind, scale = (
            random.choice(["CODE128", "EANX", "CODE39", "PDF417", "DATAMATRIX"]),
            random.integers(1, 7) / 2,
        )
        text = digits if kind in ("PDF417", "DATAMATRIX") else digits[:12]
        yield (
            "barcodes",
            _png_of(
                "zint",
                "--direct",
                "--filetype=png",
                "--quietzones",
                "-b",
                kind,
                f"--scale={scale}",
                "-d",
                text,
            ),
        )
    side = random.choice([1, 2, 3, 4, 8, 16, 25])
    yield (
        "checkerboards",
        (np.indices(random.integers(128, 600, 2).tolist()) // side).sum(0) % 2 == 0,
    )
    lines = f"-400 {random.uniform(2, 9)} 400 {{-400 moveto 0 800 rlineto stroke}} for"
    hatching = [
        f"{random.uniform(0, 0.8)} setlinewidth {random.choice([0, 30, 45, 60, 90])} rotate"
    ]
    hatching += [lines, "90 rotate", lines][: random.choice([1, 3])]
    yield "hatching", rendered(hatching, int(random.choice([100, 150, 200, 300])), (150, 150))
    yield "edge drawings", ~feature.canny(photo / 255, random.uniform(1, 2))
    yield "edge drawings", np.asarray(Image.fromarray(photo).filter(ImageFilter.FIND_EDGES)) < 60
    yield "thresholded photos", photo > random.integers(90, 160)
    dpi = int(random.choice([72, 100, 150, 200, 300]))
    yield "text", rendered(_type_around(random, []), dpi, (300, 300))


def _type_around(random: Random, boxes: Sequence[tuple[float, ...]]) -> list[str]:
    size, gap = random.uniform(7, 13), random.uniform(5, 14)
    program = [f"/{random.choice(_FONTS)} findfont {size} scalefont setfont"]
    for y in np.arange(30, A4[1] - 30, size * random.uniform(1.1, 1.5)):
        beside = [box for box in boxes if box[1] - gap - size < y < box[3] + gap + size / 3]
        spans = [(30.0, A4[0] - 30.0)]
        if beside:
            left, right = min(box[0] for box in beside), max(box[2] for box in beside)
            spans = [(30, left - gap), (right + gap, A4[0] - 30)]
        for start, end in spans:
            words = " ".join(f"({word} )" for word in random.choice(_WORDS.split(), 40))
            fits = f"dup stringwidth pop currentpoint pop add {end} lt"
            program += [f"{start} {y} moveto [{words}] {{{fits} {{show}} {{pop}} ifelse}} forall"]
    return program


def _png_of(*command: object) -> np.ndarray:
    output = subprocess.check_output([*map(str, command)], stderr=subprocess.DEVNULL)
    return np.asarray(Image.open(io.BytesIO(output)).convert("L"))
