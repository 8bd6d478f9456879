"""A small network that scores each class in each of the eight orientations of a halftone.

All orientations share its weights: turning the halftone only permutes the scores.
"""

import functools
from typing import Any

import numpy as np

from halftone_jax.features.local_patterns import FEATURE_COUNT, upright_views
from halftone_jax.features.orientations import ORIENTATIONS

VIEWS = len(ORIENTATIONS)


def logits(network: Any, features: Any) -> Any:
    """Scores [n, orientation, class] for features [n, feature].

    The network is a `networks.PatternNetwork`, frozen or not. The features are those of
    `pattern_features` for each plane of bits, and then any that no orientation changes.
    """
    (count, length), first = features.shape, network.patterns.kernel[...]
    # Permute whichever is smaller: the features, or the weights in the opposite way.
    if count < first.shape[1]:
        hidden = network.patterns(features[:, _views(length)])
    else:
        hidden = features @ first[np.argsort(_views(length)).T].reshape(length, -1)
        hidden = hidden.reshape(count, VIEWS, -1) + network.patterns.bias[None, None]
    # Each view then sees all the others, in the order in which they lie around it.
    around = hidden.clip(0)[:, _compositions()].reshape(count, VIEWS, -1)
    return network.head(network.views(around).clip(0))


@functools.cache
def _views(length: int) -> np.ndarray:
    views = np.tile(np.arange(length), (VIEWS, 1))
    for start in range(0, length - FEATURE_COUNT + 1, FEATURE_COUNT):
        views[:, start : start + FEATURE_COUNT] = start + upright_views()
    return views


@functools.cache
def _compositions() -> np.ndarray:
    """[i, j] is the view that results from taking view j of view i."""
    views = upright_views()
    index = {view.tobytes(): position for position, view in enumerate(views)}
    return np.array([[index[outer[inner].tobytes()] for inner in views] for outer in views])
