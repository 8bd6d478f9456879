"""A small network that scores each class in each of the eight orientations of a halftone.

All orientations share its weights: turning the halftone only permutes the scores. So each hidden
layer is a correlation over the group of the eight views. In that group's Fourier basis, its 64
matrix products become 12.
"""

import functools
from typing import Any

import numpy as np

from halftone_jax.features.local_patterns import FEATURE_COUNT, upright_views
from halftone_jax.features.orientations import ORIENTATIONS, orient
from halftone_jax.models.frozen import Frozen

VIEWS = len(ORIENTATIONS)


def logits(network: Any, features: Any) -> Any:
    """Scores [n, orientation, class] for features [n, feature].

    The network is a `networks.PatternNetwork`, frozen or not. The features are those of
    `pattern_features` for each plane of bits, and then any that no orientation changes.
    """
    is_fixed = isinstance(network, Frozen) and isinstance(network.patterns.kernel, np.ndarray)
    first, second = (_kept_spectra if is_fixed else _spectra)(network)
    if features.shape[1] != len(network.patterns.kernel[...]):
        raise ValueError("the features do not fit the network")
    by_view = features.take(_orbits(features.shape[1]), 1).swapaxes(0, 1)
    hidden = _correlate(by_view, first) + network.patterns.bias[None, None]
    # Each view then sees all the others, in the order in which they lie around it.
    hidden = _correlate(hidden.clip(0), second) + network.views.bias[None, None]
    return network.head(hidden.clip(0)).swapaxes(0, 1)


def _spectra(network: Any) -> tuple[Any, Any]:
    """The weights of both hidden layers as factors of the 12 products."""
    first, second = network.patterns.kernel[...], network.views.kernel[...]
    if first.ndim != 2 or second.ndim != 2:
        raise ValueError("a kernel is no matrix")
    orbits = _orbits(len(first))
    # A symmetric pattern comes several times in its orbit.
    once = 1 / (orbits == orbits[0]).sum(0, np.float32)[None, :, None]
    by_view = first[orbits] * once, second.reshape(VIEWS, -1, second.shape[1])
    return _mixed(_fourier()[1], by_view[0]), _mixed(_fourier()[1], by_view[1])


_kept_spectra = functools.lru_cache(4)(_spectra)


def _correlate(inputs: Any, spectrum: Any) -> Any:
    """From [view, n, inputs] to [view, n, outputs]."""
    forward, _, back = _fourier()
    return _mixed(back, _mixed(forward, inputs) @ spectrum)


def _mixed(matrix: np.ndarray, stack: Any) -> Any:
    return (matrix @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


@functools.cache
def _orbits(length: int) -> np.ndarray:
    """[view, orbit]: where one feature of each set that turns into itself lies in each view."""
    views = np.tile(np.arange(length), (VIEWS, 1))
    for start in range(0, length - FEATURE_COUNT + 1, FEATURE_COUNT):
        views[:, start : start + FEATURE_COUNT] = start + upright_views()
    return views[:, views[0] == views.min(0)]


@functools.cache
def _fourier() -> tuple[np.ndarray, ...]:
    """What takes the inputs' views [12, 8] and the weights' [12, 8] to the products, and back."""
    axes = np.mgrid[-1:2, -1:2]
    turns = np.stack([orient(axes, name)[:, [2, 1], [1, 2]].T for name in ORIENTATIONS])
    # The group's irreducible representations: four by signs, and `turns` itself.
    keeps_axes, keeps_hand = 2 * abs(turns[:, 0, 0]) - 1, np.linalg.det(turns)
    signs = [np.ones(VIEWS), keeps_axes, keeps_hand, keeps_axes * keeps_hand]
    products = [(sign, sign, sign / VIEWS) for sign in signs] + [
        (turns[:, a, c], turns[:, b, c], 2 * turns[:, a, b] / VIEWS)
        for a, b, c in np.ndindex(2, 2, 2)
    ]
    forward, weights, back = np.array(products, np.float32).swapaxes(0, 1)
    return forward, weights, back.T
