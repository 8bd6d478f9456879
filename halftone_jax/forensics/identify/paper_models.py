"""SRKDA and the CNN as models for `identify`.

They know upright halftones only and must always name a class. Their confidence, a share of the
votes or of the inverse distances, is not calibrated.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from halftone_jax.core import storage
from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.grid import find_grid
from halftone_jax.methods import catalog
from halftone_jax.models import pair_classifier, patch_classifier

_LONGEST_SIDE = 2048


def load(path: Path) -> Callable[[np.ndarray], Identification]:
    """Reads the model.npz of an SRKDA or a CNN run."""
    if storage.kind_of(path) == patch_classifier.KIND:
        cnn = patch_classifier.load(path)
        return functools.partial(_identify, cnn.classes, functools.partial(_votes, cnn))
    srkda = pair_classifier.load(path)
    return functools.partial(_identify, srkda.classes, functools.partial(_nearness, srkda))


def _votes(cnn: patch_classifier.PatchClassifier, halftone: np.ndarray) -> np.ndarray:
    if min(halftone.shape) < cnn.model.patch_size:
        return np.zeros(len(cnn.classes))
    ballot = cnn.vote(halftone)
    return ballot.votes + ballot.probabilities  # The fraction settles ties.


def _nearness(srkda: pair_classifier.PairClassifier, halftone: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(np.asarray(srkda.distances(halftone)), 1e-30)


def _identify(
    classes: Sequence[str], score: Callable[[np.ndarray], np.ndarray], page: np.ndarray
) -> Identification:
    grid = find_grid(page)
    if grid is None:
        return Identification("undecided")
    pixels = grid.sample(page)
    top, left = (max(0, length - _LONGEST_SIDE) // 2 for length in pixels.shape)
    dots = grid.indices(pixels[top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE])
    halftone = dots > 0 if len(grid.grays) == 2 else np.array(grid.grays, np.float32)[dots]
    scores = score(halftone)
    if not scores.any():
        return Identification("undecided", grid=grid)
    best, *others = (
        Candidate(classes[label], float(scores[label] / scores.sum()))
        for label in np.argsort(-scores)[:4]
    )
    family = getattr(catalog.METHODS.get(best.method), "family", None)
    return Identification("known", best.confidence, best.method, family, tuple(others), grid=grid)
