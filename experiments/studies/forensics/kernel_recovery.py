"""How well `estimate_kernel` finds kernels that it has never seen, and whether its bars hold.

The estimator takes the mean products of 357 shapes of two to four dots, in 18 bands of tone and
detail, from up to twelve 256x256 tiles. A network trained on 100,000 random kernels reads them as
raster and as serpentine in each of eight orientations, and the likeliest reading wins.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from halftone_jax.core import storage
from halftone_jax.data import diffusions, random_methods
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.forensics.recipe.kernels import estimate_kernel
from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.tap_grid import TAPS, as_grid, weights_of
from halftone_jax.models import kernel_network
from halftone_jax.models.frozen import Frozen

_TWELVE = random_methods.REACHES <= 2


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    model: Path | None = flag(None, "A kernel_network run's folder; by default the shipped model.")


@dataclasses.dataclass(frozen=True)
class _Trial:
    """How to draw the unscaled weights of all taps, and what else is done."""

    draw: Callable[[np.random.Generator], np.ndarray]
    serpentine: bool = False
    turned: bool = False


def _any_twelve(random: np.random.Generator) -> np.ndarray:
    return random.exponential(size=TAPS) * _TWELVE  # Scaled to sum to 1: uniform on the simplex.


_TRIALS = {
    "12 taps, any split": _Trial(_any_twelve),
    "12 taps, each uniform": _Trial(lambda random: random.random(TAPS) * _TWELVE),
    "12 taps, serpentine": _Trial(_any_twelve, serpentine=True),
    "12 taps, any orientation": _Trial(_any_twelve, turned=True),
    "24 taps": _Trial(lambda random: random.exponential(size=TAPS)),
}
_MISTAKES = {"exact": 0.0, "with 1/8 moved from the largest weight to another": 1 / 8}


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    photos, random = reader.read_all().pixels, np.random.default_rng(settings.seed)
    network = kernel_network.load(storage.model_path(settings.model)) if settings.model else None
    results = {
        name: _run_trial(trial, photos, network, random)
        for name, trial in logs.progress(_TRIALS.items(), "trials")
    }
    rows = [
        (name, f"{median:.4f}", f"{ninetieth:.4f}", f"{100 * covered:.1f}", f"{100 * scan:.1f}")
        for name, figures in results.items()
        for median, ninetieth, covered, scan in [figures.values()]
    ]
    header = ["Kernels", "Worst weight: median", "90th percentile", "Bars cover (%)", "Scan (%)"]
    departures = {
        name: _departures(photos, network, random, mistake) for name, mistake in _MISTAKES.items()
    }
    shares = [(name, len(photos), f"{100 * share:.1f}") for name, share in departures.items()]
    return Report(
        results={"trials": results, "departures": departures, "photos": reader.summary()},
        tables=[
            Table("A new random kernel for each photo", header, rows),
            Table("The catalog's kernels", ["Kernels", "Photos", "With a departure (%)"], shares),
        ],
        notes=[
            *reader.notes(),
            "Coverage counts the taps in use. Scan: both the scan and the orientation are right.",
            "Any split draws the twelve weights of Jarvis's shape evenly from all that sum to 1.",
        ],
    )


def _departures(
    photos: np.ndarray, network: Frozen | None, random: np.random.Generator, mistake: float
) -> float:
    """The share of photos in which a departure is found, with each kernel in turn."""
    found = []
    for serpentine in False, True:
        gray = photos[int(serpentine) :: 2]
        books = [weights_of(spec) for spec in KERNELS.values() if spec.serpentine == serpentine]
        grids = np.resize(books, (len(gray), *books[0].shape))
        for grid in grids:
            largest, *others = np.argsort(-grid, None)[: np.count_nonzero(grid)]
            grid.flat[[largest, random.choice(others)]] += -mistake, mistake
        for dots in diffusions.exact(gray, grids, serpentine) if len(gray) else ():
            found.append(bool(estimate_kernel(dots, network=network).departures()[1]))
    return float(np.mean(found))


def _run_trial(
    trial: _Trial,
    photos: np.ndarray,
    network: Frozen | None,
    random: np.random.Generator,
) -> dict[str, float]:
    taps = np.array([trial.draw(random) for _ in photos])
    truths = as_grid(taps / taps.sum(1, keepdims=True))
    halftones = diffusions.exact(photos, truths, trial.serpentine)
    views = random.choice(ORIENTATIONS if trial.turned else ORIENTATIONS[:1], len(photos))
    estimates = [
        estimate_kernel(dots, network=network)
        for dots in map(orient, halftones, views, strict=True)
    ]
    misses = abs(np.array([estimate.weights for estimate in estimates]) - truths)
    covered = misses <= [estimate.error for estimate in estimates]
    scans = np.equal([estimate.serpentine for estimate in estimates], trial.serpentine)
    return {
        "median_worst_error": float(np.median(misses.max((1, 2)))),
        "ninetieth_worst_error": float(np.quantile(misses.max((1, 2)), 0.9)),
        "coverage": float(covered[truths > 0].mean()),
        "scan_right": float(np.mean(scans & (views == [one.orientation for one in estimates]))),
    }
