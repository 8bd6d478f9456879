"""A small network that scores each class in each of the eight orientations of a halftone.

All orientations share its weights: turning the halftone only permutes the scores. It is a plain
function of NumPy or JAX arrays, so that training can trace it and a command need not compile it.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from halftone_jax.features.local_patterns import FEATURE_COUNT, upright_views
from halftone_jax.features.orientations import ORIENTATIONS

_VIEWS = len(ORIENTATIONS)


def weight_shapes(classes: int, width: int) -> dict[str, tuple[int, ...]]:
    """The arrays that `logits` takes."""
    sizes = [(FEATURE_COUNT, width), (_VIEWS * width, 2 * width), (2 * width, classes)]
    return {
        f"{kind}_{layer}": shape
        for layer, size in enumerate(sizes)
        for kind, shape in (("matrix", size), ("bias", size[1:]))
    }


def logits(weights: Mapping[str, Any], features: Any) -> Any:
    """Scores [n, orientation, class] for `pattern_features` [n, feature]."""
    count, first = len(features), weights["matrix_0"]
    # Permute whichever is smaller: the features, or the weights in the opposite way.
    if count < first.shape[1]:
        hidden = features[:, upright_views()].reshape(count * _VIEWS, -1) @ first
    else:
        hidden = features @ first[np.argsort(upright_views()).T].reshape(FEATURE_COUNT, -1)
    hidden = (hidden.reshape(count, _VIEWS, -1) + weights["bias_0"]).clip(0)
    # Each view then sees all the others, in the order in which they lie around it.
    around = hidden[:, _compositions()].reshape(count * _VIEWS, -1)
    hidden = (around @ weights["matrix_1"] + weights["bias_1"]).clip(0)
    return (hidden @ weights["matrix_2"] + weights["bias_2"]).reshape(count, _VIEWS, -1)


@functools.cache
def _compositions() -> np.ndarray:
    """[i, j] is the view that results from taking view j of view i."""
    views = upright_views()
    index = {view.tobytes(): position for position, view in enumerate(views)}
    return np.array([[index[outer[inner].tobytes()] for inner in views] for outer in views])
