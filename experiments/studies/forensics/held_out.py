"""Two published dot diffusions that the identifier is tried on, and never trained on."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

import halftone_jax as hj
from experiments.studies.forensics.trials import NOT_KNOWN, Case


def held_out_cases(photos: np.ndarray) -> Iterator[Case]:
    tables = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    guo_liu = hj.DotDiffusion(tables["guo_liu_16"]["classes"], tables["guo_liu_16"]["weights"])
    halftones = {
        "guo_liu_16": np.asarray(hj.halftone(photos, guo_liu)),
        "lippens_philips": _lippens_philips(photos, tables["lippens_philips"]),
    }
    for name, batch in halftones.items():
        yield from (Case(dots, NOT_KNOWN, name, scene) for scene, dots in enumerate(batch))


def _lippens_philips(photos: np.ndarray, table: dict) -> np.ndarray:
    """Its classes repeat within the tile and its weights are 5x5, which `DotDiffusion` refuses."""
    base, weights, size = np.array(table["base"]), np.array(table["weights"]), photos.shape[-1]
    variants = [base.T, base[::-1, ::-1].T, base[::-1, ::-1], base]
    tile = np.block([[variants[index] for index in row] for row in table["tile_variants"]])
    classes = np.pad(tile, (0, size), "wrap")[:size, :size]
    values = np.pad(photos.transpose(1, 2, 0) / np.float32(255), ((2, 2), (2, 2), (0, 0)))
    for current in range(base.size):
        rows, cols = np.nonzero(classes == current)
        own = values[rows + 2, cols + 2]
        values[rows + 2, cols + 2] = white = own > 0.5
        later = np.pad(classes > current, 2)
        totals = ndimage.correlate(later.astype(int), weights, mode="constant")[rows + 2, cols + 2]
        for (down, right), weight in np.ndenumerate(weights):
            shares = weight * later[rows + down, cols + right] / np.maximum(totals, 1)
            values[rows + down, cols + right] += (own - white) * shares[:, None]
    return values[2:-2, 2:-2].transpose(2, 0, 1) > 0.5
