"""A second simulator of scanned prints, to test on. It shares no code with `data.printing`.

Ghostscript makes the plates with PostScript's spot functions. The ink spreads by a blur, inks add
their densities, and SciPy turns and samples the sheet.
"""

import io
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

_FINE = 6  # The plates' pixels to one of the scan's.
_DPI = 2400
_SPOT_FUNCTIONS = (
    "{abs exch abs 2 copy add 1 le {dup mul exch dup mul add 1 exch sub}"
    " {1 sub dup mul exch 1 sub dup mul add 1 sub} ifelse}",
    "{dup mul exch dup mul add 1 exch sub}",
    "{180 mul cos exch 180 mul cos add 2 div}",
    "{dup mul 0.6 mul exch dup mul add 1 exch sub}",
)
# Of cyan, magenta, yellow and black, in red, green and blue light.
_DENSITIES = np.array([[1.25, 0.4, 0.15], [0.12, 1.2, 0.55], [0.01, 0.06, 1.0], [1.3, 1.3, 1.25]])


class Print(NamedTuple):
    """A scan, its continuous tone without noise, and each ink's pitch and angle, black last."""

    scan: np.ndarray
    reference: np.ndarray
    screens: list[tuple[float, float]]


def is_installed() -> bool:
    return shutil.which("gs") is not None


def scanned(photo: np.ndarray, pitch: float, random: np.random.Generator) -> Print:
    """Prints uint8 [height, width] in black, or [3, height, width] in four inks, at any angle."""
    tones = _separations(photo)
    angles = (random.uniform(0, 90) + np.array([-30, 30, -45, 0]))[-len(tones) :]
    spot, spread = str(random.choice(_SPOT_FUNCTIONS)), random.uniform(1, 1.4)
    blur, skew = random.uniform(0.4, 0.8), random.uniform(-1, 1)
    paper = random.uniform(0.88, 0.98) * np.array([1, 0.99, 0.95])[: 3 if photo.ndim == 3 else 1]
    sheets = np.ones((2, len(paper), *np.multiply(photo.shape[-2:], _FINE)), np.float32)
    screens = []
    for tone, angle, densities in zip(tones, angles, _DENSITIES[-len(tones) :], strict=True):
        # A plate's screen repeats after whole pixels, which fixes its true pitch and angle.
        cell = np.round(_FINE * pitch * np.exp(1j * np.radians(angle % 90)))
        picture = Image.fromarray(tone).resize(sheets.shape[:1:-1], Image.Resampling.BICUBIC)
        dots = np.minimum(spread * ndimage.uniform_filter(_plate(picture, cell, spot), 3), 1)
        cell = _true_cell(dots, cell)
        screens.append((abs(cell) / _FINE, (np.degrees(np.angle(cell)) + skew) % 90))
        for sheet, cover in zip(sheets, (dots, _mean_cover(picture, dots)), strict=True):
            for channel, density in zip(sheet, densities, strict=False):
                channel *= 1 - cover * np.float32(1 - 10**-density)
    scan, reference = (
        np.stack(
            [white * _sampled(plane, blur, skew) for white, plane in zip(paper, sheet, strict=True)]
        )
        for sheet in sheets
    )
    scan += random.normal(0, random.uniform(0.002, 0.012), scan.shape)
    scan, reference = (
        np.rint(255 * planes.clip(0, 1)).astype(np.uint8).reshape(photo.shape)
        for planes in (scan, reference)
    )
    return Print(scan, reference, screens)


def _separations(photo: np.ndarray) -> np.ndarray:
    """A picture for each plate, in which white takes no ink."""
    if photo.ndim == 2:
        return photo[None]
    black = 0.8 * np.maximum(200.0 - photo.max(0), 0)
    return np.rint([*np.minimum(photo + 0.6 * black, 255), 255 - black]).astype(np.uint8)


def _plate(picture: Image.Image, cell: complex, spot: str) -> np.ndarray:
    """1 where Ghostscript puts ink."""
    width, height = picture.size
    program = (
        f"{{}} settransfer {_DPI / abs(cell)} {np.degrees(np.angle(cell))} {spot} setscreen "
        f"[1 0 0 1 0 0] setmatrix {width} {height} 8 [1 0 0 1 0 0] (%stdin) (r) file image showpage"
    )
    command = ["gs", "-q", "-dSAFER", "-dBATCH", "-dNOPAUSE", "-sDEVICE=pbmraw", f"-r{_DPI}"]
    command += [f"-g{width}x{height}", "-sOutputFile=-", "-c", program]
    made = subprocess.run(command, input=picture.tobytes(), capture_output=True, check=True)
    return (np.asarray(Image.open(io.BytesIO(made.stdout)).convert("L")) == 0).astype(np.float32)


def _true_cell(dots: np.ndarray, asked: complex) -> complex:
    """Ghostscript may take a cell beside that asked for, or mirror it. The plate repeats by it."""
    near = [asked + right + 1j * up for right in (0, -1, 1) for up in (0, -1, 1)]
    margin = int(abs(asked)) + 3
    height, width = np.subtract(dots.shape, 2 * margin)

    def shifted(cell: complex) -> np.ndarray:
        return dots[margin - int(cell.imag) :, margin + int(cell.real) :][:height:7, :width]

    def unlikeness(cell: complex) -> float:
        return sum(abs(shifted(side) - shifted(0)).mean() for side in (cell, 1j * cell))

    return min([*near, *np.conj(near)], key=unlikeness)


def _mean_cover(picture: Image.Image, dots: np.ndarray) -> np.ndarray:
    """The cover that each pixel's tone gives on average, with the plate's own dot gain."""
    grays, asked = np.asarray(picture), 1 - np.arange(256) / 255
    counts, sums = (np.bincount(grays.ravel(), weights, 256) for weights in (None, dots.ravel()))
    curves = np.sqrt(asked)[:, None] ** np.arange(1, 4) * (1 - asked)[:, None]
    gram = curves.T * counts @ curves + 10 * np.eye(3)
    gain = curves @ np.linalg.solve(gram, curves.T @ (sums - counts * asked))
    return (asked + gain).clip(0, 1).astype(np.float32)[grays]


def _sampled(sheet: np.ndarray, blur: float, skew: float) -> np.ndarray:
    """Through the optics, with the sheet turned anticlockwise by `skew` degrees."""
    half = ndimage.gaussian_filter(np.asarray(Image.fromarray(sheet).reduce(2)), blur * _FINE / 2)
    cos, sin = np.cos(np.radians(skew)), np.sin(np.radians(skew))
    matrix, shape = _FINE / 2 * np.array([[cos, sin], [-sin, cos]]), np.array(sheet.shape) // _FINE
    offset = (np.array(half.shape) - 1) / 2 - matrix @ (shape - 1) / 2
    return ndimage.affine_transform(half, matrix, offset, tuple(shape), order=1, mode="reflect")
