"""SRKDA and the CNN as models for `identify`.

They know upright halftones only and must always name a class. Their confidence, a share of the
votes or of the inverse distances, is not calibrated.

A model is shown what it saw in training, which its `takes` records:
    dots: It learnt from our halftones. A file's enlargement and colours are undone.
    two_levels: It learnt from black-and-white files. Only the colours are undone.
    grays: It learnt from files with grays. Every file is shown as it is, even a photo.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from halftone_jax.core import storage
from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.grid import find_grid
from halftone_jax.methods import catalog
from halftone_jax.models import pair_classifier, patch_classifier

_LONGEST_SIDE = 2048


def load(
    path: Path, code: str | Callable[..., Any] | None = None
) -> Callable[[np.ndarray], Identification]:
    """Reads the model.npz of an SRKDA or a CNN run. `code` is its own feature or network."""
    if storage.kind_of(path) == patch_classifier.KIND:
        cnn = patch_classifier.load(path, code)
        return functools.partial(_identify, cnn.classes, cnn.takes, functools.partial(_votes, cnn))
    srkda = pair_classifier.load(path, code)
    return functools.partial(
        _identify,
        srkda.classes,
        srkda.takes,
        lambda h: pair_classifier.nearness(srkda.distances(h)),
    )


def _votes(cnn: patch_classifier.PatchClassifier, halftone: np.ndarray) -> np.ndarray:
    if min(halftone.shape) < cnn.model.patch_size:
        return np.zeros(len(cnn.classes))
    return cnn.vote(halftone).shares


def _identify(
    classes: Sequence[str], takes: str, score: Callable[[np.ndarray], np.ndarray], page: np.ndarray
) -> Identification:
    grid = None if takes == "grays" else find_grid(page)
    pixels = grid.sample(page) if grid and takes == "dots" else page
    top, left = (max(0, length - _LONGEST_SIDE) // 2 for length in pixels.shape)
    halftone = pixels[top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE]
    if grid:
        dots = grid.indices(halftone)
        halftone = dots > 0 if len(grid.grays) == 2 else np.array(grid.grays, np.float32)[dots]
    elif takes != "grays" or halftone.min() == halftone.max():
        return Identification("undecided")
    shares = score(halftone)
    if not shares.any():
        return Identification("undecided", grid=grid)
    best, *others = (Candidate(classes[i], float(shares[i])) for i in np.argsort(-shares)[:4])
    family = getattr(catalog.METHODS.get(best.method), "family", None)
    return Identification("known", best.confidence, best.method, family, tuple(others), grid=grid)
