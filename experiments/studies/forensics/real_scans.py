"""Descreens real scans, which have no reference: is the screen gone, and are the edges sharp?"""

import csv
import dataclasses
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

_CUT = 15  # Decibels.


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
    with (settings.scans / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        labels = sorted(csv.DictReader(file), key=lambda label: -float(label["pitch_px"]))
    rows = []
    for label in logs.progress(labels, "scans"):
        with Image.open(settings.scans / label["file"]) as image:
            pixels = np.asarray(image.convert(Image.getmodebase(image.mode).replace("P", "RGB")))
        scan = pixels if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)
        with warnings.catch_warnings(action="ignore"):
            answer, result = answer_to(scan), restored(scan)
        beside = np.concatenate([scan, result], -1)
        Image.fromarray(np.moveaxis(beside, 0, -1) if scan.ndim == 3 else beside).save(
            folder.path / f"{Path(label['file']).stem}.png"
        )
        pitch, angle = float(label["pitch_px"]), float(label["angle_deg_ccw_mod90"])
        before, after = (p.reshape(-1, *p.shape[-2:]).mean(0) for p in (scan, result))
        rows.append(
            {
                "file": label["file"],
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
            f"{_CUT} dB of their peak, and have steeper edges than under a blur that takes as much."
        ],
    )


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
