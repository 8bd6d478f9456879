"""Square gray pictures that are no photos: ramps, flat tones, graphics and text."""

import functools
import string
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

type Random = np.random.Generator
# Pillow's bitmap font, and some that come with Matplotlib.
_FONTS = ("bitmap", "DejaVuSans", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral", "cmr10", "cmss10")
TYPEFACES = (
    *_FONTS,
    *(f"DejaVu{face}" for face in ("Sans-Bold", "Sans-Oblique", "SansMono-Bold")),
    *(f"DejaVuSerif-{style}" for style in ("Bold", "Italic", "BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("Bol", "Italic", "BolIta")),
    *("cmb10", "cmmi10", "cmsy10", "cmti10", "cmtt10"),
)


def any_kind(random: Random, size: int) -> np.ndarray:
    kinds = ramp, ramp, flat_tones, graphics, graphics, tinted_text
    return kinds[random.integers(len(kinds))](random, size)


def ramp(random: Random, size: int) -> np.ndarray:
    rows, cols = np.mgrid[:size, :size] / size
    angle = random.choice([0, random.uniform(0, 2 * np.pi)])
    way = np.cos(angle) * cols + np.sin(angle) * rows
    if random.random() < 0.3:
        way = np.hypot(rows - random.random(), cols - random.random())
    ends = random.uniform(0, 255, 2) if random.random() < 0.5 else np.array([0, 255])
    return np.interp(way, (way.min(), way.max()), ends).round().astype(np.uint8)


def flat_tones(random: Random, size: int) -> np.ndarray:
    grays = random.integers(0, 256, random.integers(1, 5, 2), np.uint8)
    return np.asarray(Image.fromarray(grays).resize((size, size), Image.Resampling.NEAREST))


def graphics(random: Random, size: int) -> np.ndarray:
    """Filled and outlined shapes, and lines."""
    canvas = Image.new("L", (size, size), int(random.choice([255, int(random.integers(256))])))
    pen = ImageDraw.Draw(canvas)
    for _ in range(random.integers(3, 60)):
        box = np.sort(random.integers(-size // 4, size * 5 // 4, (2, 2)), 0).ravel().tolist()
        gray, width = int(random.integers(256)), int(random.integers(1, 4))
        shape = pen.ellipse if random.random() < 0.5 else pen.rectangle
        match random.integers(3):
            case 0:
                shape(box, fill=gray)
            case 1:
                shape(box, outline=gray // 2, width=width)
            case _:
                pen.line(random.integers(0, size, 4).tolist(), gray // 2, width)
    return np.asarray(canvas)


def tinted_text(random: Random, size: int) -> np.ndarray:
    """Text on gray paper. A halftone of black on white would be no different from a threshold."""
    ink, paper = random.uniform(0, 110), random.uniform(130, 225)
    return np.interp(text(random, size), (0, 255), (ink, paper)).astype(np.uint8)


def text(random: Random, size: int, fonts: Sequence[str] = _FONTS, largest: int = 60) -> np.ndarray:
    """Dark lines of random words, in type of any size, weight, width and slant."""
    points = int(np.exp(random.uniform(np.log(7), np.log(largest))))
    font = _font(str(random.choice(fonts)), points)
    alphabet = list(3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + 20 * " ")
    canvas = Image.new("L", (size, size), 255)
    pen = ImageDraw.Draw(canvas)
    pen.fontmode = str(random.choice(["L", "1"], p=[0.7, 0.3]))
    for top in range(0, size, int(points * random.uniform(1.1, 2))):
        pen.text((0, top), "".join(random.choice(alphabet, 2 * size // points + 8)), 0, font)
    if points > 20 and random.random() < 0.3:
        canvas = canvas.filter(ImageFilter.MinFilter(3))
    if random.random() < 0.5:
        matrix = random.uniform(0.8, 1.3), random.choice([0, 0.2]), 0, random.normal(0, 0.01), 1, 0
        canvas = canvas.transform(
            canvas.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=255
        )
    return np.asarray(canvas)


@functools.cache
def _font(name: str, points: int) -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    if name == "bitmap":
        return ImageFont.load_default_imagefont()
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf"), points)
