"""Published methods that the identifier and the restorer are tried on, and never trained on."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

import halftone_jax as hj
from experiments.studies.forensics.trials import NOT_KNOWN, Case
from halftone_jax.data.varied_methods import Draw
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.tap_grid import weights_of

Random = np.random.Generator

KINDS = {
    "output_feedback": "error_diffusion",
    "perturbed_weights": "error_diffusion",
    "rotated_bayer": "ordered",
}
"""The family of each kind that was also kept out of development."""


def draw(random: Random, kind: str, gray: np.ndarray) -> list[Draw]:
    """As `varied_methods.draw`, for one of `KINDS`."""
    if kind == "rotated_bayer":  # Ostromoukhov, Hersch and Amidror, 1994.
        planes = [_rotated_bayer(random, gray.shape[1:]) for _ in gray]
        return [
            Draw((picture / 255 > plane).astype(np.uint8), kind, KINDS[kind], thresholds=plane)
            for picture, plane in zip(gray, planes, strict=True)
        ]
    strengths = {"output_feedback": (1, 0), "perturbed_weights": (0, 1)}[kind]
    hysteresis, wobble = np.outer(strengths, random.uniform(0.3, 1, len(gray)))
    name = "floyd_steinberg_serpentine"
    return [
        Draw(dots, kind, KINDS[kind], name, weights_of(KERNELS[name]), serpentine=True)
        for dots in _serpentine(random, gray, hysteresis, wobble)
    ]


def _serpentine(
    random: Random, gray: np.ndarray, hysteresis: np.ndarray, wobble: np.ndarray
) -> np.ndarray:
    """Floyd-Steinberg, with a strength of two changes for each picture.

    Hysteresis draws a dot towards those before and above it, so that they cluster (Levien, 1993).
    Wobble moves error at random between the two large weights, and between the two small ones
    (Ulichney, 1987).
    """
    values = np.pad(np.moveaxis(gray, 0, -1) / 255, [(1, 1), (1, 1), (0, 0)])
    dots, width = np.full(values.shape, 0.5), gray.shape[2]
    for row in range(1, len(values) - 1):
        way = 1 if row % 2 else -1
        large, small = random.uniform(-1, 1, (2, width + 2, len(gray))) * wobble
        errors = np.zeros_like(values[row])
        for col in range(1, width + 1)[::way]:
            value = values[row, col] + errors[col - way] * (7 + 5 * large[col - way]) / 16
            pull = hysteresis * (dots[row, col - way] + dots[row - 1, col] - 1) / 2
            dots[row, col] = value + pull > 0.5
            errors[col] = value - dots[row, col]
        for ahead, weight in (-1, 3 + small), (0, 5 - 5 * large), (1, 1 - small):
            values[row + 1] += np.roll(errors * weight / 16, way * ahead, 0)
    return np.moveaxis(dots[1:-1, 1:-1], -1, 0).astype(np.uint8)


def _rotated_bayer(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Bayer's matrix, turned one to one by the angle of a Pythagorean triple."""
    screen: Any = hj.METHODS[f"bayer_{random.choice([4, 8, 16])}"]
    tile = screen.tile.astype(np.float32)
    sin, cos = random.permutation([(3 / 5, 4 / 5), (5 / 13, 12 / 13)][random.random() < 0.3])
    rows, cols = np.indices(shape)
    down, across = np.rint([cos * rows - sin * cols, sin * rows + cos * cols]).astype(int) % len(
        tile
    )
    return tile[down, across]


def held_out_cases(photos: np.ndarray) -> Iterator[Case]:
    """Two dot diffusions, which should get no name."""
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
