"""Guo and Sankarasrinivasan's earlier classifier, reconstructed: an extreme learning machine."""

import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, special

from experiments.studies.zeng.protocol import Predictor
from halftone_jax import sha
from halftone_jax.features import patches

RIDGES = (1e-4, 1e-2, 1.0)
_FLOOR = 1e-3  # Under the logarithm, for curves that a screen leaves at zero.
_AT_ONCE = 4096


def sha_features(halftones: jax.Array) -> jax.Array:
    """The logarithms of the four SHA curves, each pooled over a halftone's 32x32 tiles."""
    curves = sha(patches.tiles(halftones, patches.PAPER_SIZE), average=True)
    return jnp.log(jnp.concatenate(curves, axis=-1) + _FLOOR)


def fit_each(
    features: np.ndarray, labels: np.ndarray, *, hidden: int, ridges: Sequence[float], seed: int
) -> Iterator[Predictor]:
    """For each ridge, least squares from one layer of random sigmoid units to the classes."""
    mean, deviation = features.mean(0), np.maximum(features.std(0), 1e-6)
    random, width = np.random.default_rng(seed), features.shape[1]
    weights, biases = random.normal(0, width**-0.5, (width, hidden)), random.normal(size=hidden)

    def units(rows: np.ndarray) -> Iterator[np.ndarray]:
        for part in np.array_split(rows, len(rows) // _AT_ONCE + 1):
            yield special.expit((part - mean) / deviation @ weights + biases)

    def predict(readout: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return classes[np.concatenate([(part @ readout).argmax(1) for part in units(rows)])]

    classes = np.unique(labels)
    targets = np.array_split(labels[:, None] == classes, len(labels) // _AT_ONCE + 1)
    products, sums = np.zeros((hidden, hidden)), np.zeros((hidden, len(classes)))
    for part, wanted in zip(units(features), targets, strict=True):
        products += part.T @ part
        sums += part.T @ wanted
    for ridge in ridges:
        readout = linalg.solve(products + ridge * np.eye(hidden), sums, assume_a="pos")
        yield functools.partial(predict, readout)
