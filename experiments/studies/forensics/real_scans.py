"""Descreens real scans, which have no reference: is the screen gone, and are the edges sharp?"""

import contextlib
import dataclasses
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics.descreening import answer_to, restored
from experiments.studies.forensics.descreening_baselines import blurred
from halftone_jax import images
from halftone_jax.core.pixels import to_bytes
from halftone_jax.data import labels

_CUT = 15  # Decibels.
_PITCH, _ANGLE = "pitch_px", "angle_deg_ccw_mod90"


@dataclasses.dataclass(frozen=True)
class Settings:
    scans: Path | None = flag(
        None, "A folder whose labels.csv has file, pitch_px and angle_deg_ccw_mod90 for each scan."
    )

    def __post_init__(self) -> None:
        if self.scans is None:
            raise FlagError("pass --scans=DIR")


def run(settings: Settings, folder: RunFolder) -> Report:
    assert settings.scans
    table = labels.read_table(settings.scans / "labels.csv", _PITCH, [_ANGLE])
    screens = sorted(((*_screen_of(row), row) for row in table), key=lambda screen: -screen[0])
    rows = []
    for pitch, angle, label in logs.progress(screens, "scans"):
        scan = to_bytes(next(images.read_pages(label.path, colour=True)).pixels)
        with warnings.catch_warnings(action="ignore"):
            answer, result = answer_to(scan), restored(scan)
        beside = np.concatenate([scan, result], -1)
        Image.fromarray(np.moveaxis(beside, 0, -1) if scan.ndim == 3 else beside).save(
            folder.path / f"{label.path.stem}.png"
        )
        before, after = (p.reshape(-1, *p.shape[-2:]).mean(0) for p in (scan, result))
        rows.append(
            {
                "file": label.cells["file"],
                "pitch": pitch,
                "medium": answer.medium,
                "measured": round(answer.screens[0].pitch, 2) if answer.screens else None,
                "cut": round(peak_level(before, pitch, angle) - peak_level(after, pitch, angle), 1),
                "edges": round(edge_ratio(before, after, pitch), 2),
            }
        )
    coarse = [row for row in rows if row["pitch"] >= 3]
    passed = sum(r["medium"] == "print" and r["cut"] >= _CUT and r["edges"] > 1 for r in coarse)
    header = ["File", "Pitch", "Medium", "Measured", "Peak cut, dB", "Edges over the blur's"]
    return Report(
        results={"scans": rows, "coarse": len(coarse), "passed": passed},
        tables=[Table("Real scans", header, [[*row.values()] for row in rows])],
        notes=[
            f"Of {len(coarse)} with a pitch of 3 or more, {passed} are seen as prints, lose "
            f"{_CUT} dB of their peak, and have steeper edges than under a blur that cuts as much.",
            "Real scans have no original. The cut is how far the labelled screen's peak falls in "
            "the spectrum, and the edges are the slope across the picture's strongest ones.",
        ],
    )


def _screen_of(row: labels.TableRow) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        pitch, angle = float(row.cells[_PITCH]), float(row.cells[_ANGLE])
        if 1.4 < pitch < math.inf and math.isfinite(angle):  # No finer wave fits the pixels.
            return pitch, angle
    raise ValueError(f"{row.origin}: {_PITCH} and {_ANGLE} must be numbers, the first over 1.4")


def peak_level(gray: np.ndarray, pitch: float, angle: float) -> float:
    """The highest the spectrum gets within 3% of the screen's two waves, in decibels."""
    window = np.outer(*map(np.hanning, gray.shape))
    spectrum = abs(np.fft.fft2((gray - gray.mean()) * window))
    down, across = np.meshgrid(*map(np.fft.fftfreq, gray.shape), indexing="ij")
    waves = np.exp(1j * np.radians([angle, angle + 90])) / pitch
    distance = abs((across - 1j * down)[..., None] - waves).min(-1)
    return float(
        20 * np.log10(spectrum[distance < 0.03 / pitch + 1 / min(gray.shape)].max() + 1e-9)
    )


def edge_ratio(scan: np.ndarray, result: np.ndarray, pitch: float) -> float:
    """The result's slope across the picture's strongest edges, over that of the blurred scan.

    The slope is signed, so that what is left of the dots averages out and counts for neither.
    """
    sigma = pitch * np.sqrt(_CUT / 20 * np.log(10) / 2) / np.pi
    coarse = np.array(np.gradient(blurred(scan, max(pitch, 2))))
    steepness = np.hypot(*coarse)
    is_crest = steepness > 0.9 * ndimage.maximum_filter(steepness, int(2 * pitch) | 1)
    edges = is_crest & (steepness > np.quantile(steepness, 0.95))
    ours, blur = (
        (np.gradient(p) * coarse).sum(0)[edges].sum() for p in (result, blurred(scan, sigma))
    )
    return float(ours / blur)
