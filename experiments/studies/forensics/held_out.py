"""Published methods that the identifier and the restorer are tried on, and never trained on."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage, spatial

import halftone_jax as hj
from experiments.studies.forensics.trials import NOT_KNOWN, Case
from halftone_jax.data.random_screens import evened
from halftone_jax.data.varied_methods import Draw

type Random = np.random.Generator

KINDS = {
    "contrast_aware": "error_diffusion",
    "stochastic_clusters": "ordered",
    "circular_screen": "ordered",
}
"""The family of each kind. No network learnt from them."""

_REACH = 3


def draw(random: Random, kind: str, gray: np.ndarray) -> list[Draw]:
    """As `varied_methods.draw`, for one of `KINDS`."""
    if kind == "contrast_aware":
        return [Draw(dots, kind, KINDS[kind]) for dots in _contrast_aware(random, gray)]
    screen = {"stochastic_clusters": _stochastic_clusters, "circular_screen": _circles}[kind]
    planes = [screen(random, gray.shape[1:]) for _ in gray]
    return [
        Draw((picture / 255 > plane).astype(np.uint8), kind, KINDS[kind], thresholds=plane)
        for picture, plane in zip(gray, planes, strict=True)
    ]


def _contrast_aware(random: Random, gray: np.ndarray) -> np.ndarray:
    """Lightness goes mostly to light neighbours, and darkness to dark ones (Li and Mould, 2010)."""
    values = np.pad(np.moveaxis(gray, 0, -1) / 255, [(0, _REACH), (_REACH,) * 2, (0, 0)])
    down, right = np.mgrid[: _REACH + 1, -_REACH : _REACH + 1]
    distances = np.hypot(down, right)[..., None]
    is_open = (distances < _REACH + 0.5) & ((down > 0) | (right > 0))[..., None]
    nearness = is_open / np.maximum(distances, 1) ** random.uniform(2, 3, len(gray))
    for row, col in np.ndindex(gray.shape[1:]):
        window = values[row : row + _REACH + 1, col : col + 2 * _REACH + 1]
        white = window[0, _REACH] > 0.5
        error, window[0, _REACH] = window[0, _REACH] - white, white
        weights = nearness * (abs((error < 0) - window.clip(0, 1)) + 1e-3)
        window += weights * (error / weights.sum((0, 1)))
    return np.moveaxis(values[:-_REACH, _REACH:-_REACH], -1, 0).astype(np.uint8)


def _stochastic_clusters(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Dots that grow around scattered centres (after Ostromoukhov and Hersch, 1999)."""
    spacing, centres = random.uniform(3, 6), random.random((np.prod(shape) // 5, 2)) * shape
    is_kept = np.ones(len(centres), bool)
    for first, second in sorted(spatial.KDTree(centres).query_pairs(spacing)):
        is_kept[second] &= ~is_kept[first]
    distances, _ = spatial.KDTree(centres[is_kept]).query(np.indices(shape).T, 2)
    return evened((distances[..., 0] / distances[..., 1]).T * random.choice([-1, 1]))


def _circles(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Rings around one point, as engravers and photo editors draw them."""
    offsets = np.indices(shape) - (random.random(2) * shape)[:, None, None]
    return evened(abs(np.hypot(*offsets) / random.uniform(3, 8) % 1 - 0.5))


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
