"""A network from the bands of `features.dot_moments` to a kernel's weights and their errors.

Each band is read by the same layers, which also see a weighted mean over all bands. So a band
that the picture leaves empty, or fills with texture, can be given little say.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from halftone_jax.core import files, storage
from halftone_jax.features.dot_moments import BANDS, FEATURES

Weights = Mapping[str, Array | np.ndarray]

KIND, VERSION = "kernel_network", 1
GRID, ORIGIN = (4, 7), 3
"""The shape of an estimated kernel, and the current pixel's column in its first row."""

TAPS = GRID[0] * GRID[1] - ORIGIN - 1
_DEPTH = 2
_TYPICAL_MOMENT, _TYPICAL_WEIGHT, _TYPICAL_ERROR = 0.15, 0.1, 0.01


class Output(NamedTuple):
    """What the network makes of a halftone, on one assumption about its scan.

    Attributes:
        taps: The weights after the current pixel, in reading order.
        log_errors: The logarithm of the half-width of each weight's 90% interval.
        log_odds: That a kernel made the halftone, with the assumed scan.
    """

    taps: Float[Array, "n taps"]
    log_errors: Float[Array, "n taps"]
    log_odds: Float[Array, " n"]


def initial_weights(key: jax.Array, *, width: int) -> dict[str, Array]:
    """Random weights, with `width` channels for each band."""
    shapes, biases = _shapes(width)
    weights = {
        name: jax.random.normal(one, shape) * (0.1 if name == "head" else 0.7) / shape[0] ** 0.5
        for (name, shape), one in zip(
            shapes.items(), jax.random.split(key, len(shapes)), strict=True
        )
    }
    return weights | {name: jnp.zeros(shape) for name, shape in biases.items()}


@jax.jit
def apply(weights: Weights, bands: Float[Array, "n bands features"]) -> Output:
    """Reads the `band_features` of a batch of halftones."""

    def dense(inputs: Array, name: str) -> Array:
        return jnp.matmul(inputs, weights[name], precision="highest")

    moments, tones, counts = jnp.split(bands.astype(jnp.float32), [FEATURES - 3, FEATURES - 1], -1)
    inputs = [moments / _TYPICAL_MOMENT, tones, jnp.log1p(counts) - 3]
    state = dense(jnp.concatenate(inputs, axis=-1), "input") + weights["band_bias"]
    shares = (counts + 1e-3) / (counts + 1e-3).sum(1, keepdims=True)
    for block in range(_DEPTH):
        steady = state * jax.lax.rsqrt((state**2).mean(-1, keepdims=True) + 1)
        context = dense((steady * shares).sum(1, keepdims=True), f"context_{block}")
        mixed = dense(steady, f"own_{block}") + context + weights[f"band_bias_{block}"]
        values, gates = jnp.split(mixed, 2, axis=-1)
        state += dense(values * jax.nn.silu(gates), f"mix_{block}")
    say = shares * (jax.nn.sigmoid(dense(state, "say")) + 1e-3)
    hidden = jax.nn.silu(dense((state * say).sum(1) / say.sum(1), "summary"))
    hidden += jax.nn.silu(dense(hidden, "hidden"))
    head = dense(hidden, "head") + weights["head_bias"]
    taps, errors, odds = jnp.split(head, [TAPS, 2 * TAPS], axis=-1)
    log_errors = jnp.minimum(errors + np.log(_TYPICAL_ERROR).item(), 0)
    return Output(_TYPICAL_WEIGHT * taps, log_errors, 4 * odds[:, 0])


def widened(weights: Weights, factor: float) -> Weights:
    """The same network with every error multiplied by `factor`."""
    shift = np.pad(np.full(TAPS, np.log(factor), np.float32), (TAPS, 1))
    return {**weights, "head_bias": weights["head_bias"] + shift}


def as_grid(taps: np.ndarray) -> np.ndarray:
    """Lays [..., TAPS] out as [..., *GRID], with zeros up to the current pixel."""
    padding = [(0, 0)] * (taps.ndim - 1) + [(ORIGIN + 1, 0)]
    return np.pad(taps, padding).reshape(*taps.shape[:-1], *GRID)


def save(path: files.PathLike, weights: Weights) -> None:
    storage.save(path, kind=KIND, version=VERSION, metadata={}, arrays=weights)


def load(path: files.PathLike) -> Weights:
    return storage.load_as(_build, path, kind=KIND, version=VERSION)


def _build(_: object, weights: storage.Arrays) -> Weights:
    matrices, biases = _shapes(width=len(weights["say"]))
    storage.check_shapes(weights, {**matrices, **biases})
    return weights


def _shapes(width: int) -> tuple[storage.Shapes, storage.Shapes]:
    """Of the matrices, and of the biases."""
    shapes = {"input": (FEATURES, width), "say": (width, width), "summary": (width, 4 * width)}
    for block in range(_DEPTH):
        shapes[f"own_{block}"] = shapes[f"context_{block}"] = (width, 2 * width)
        shapes[f"mix_{block}"] = (width, width)
    shapes |= {"hidden": (4 * width, 4 * width), "head": (4 * width, 2 * TAPS + 1)}
    biases = {f"band_bias_{block}": (1, BANDS, 2 * width) for block in range(_DEPTH)}
    return shapes, {**biases, "band_bias": (1, BANDS, width), "head_bias": (2 * TAPS + 1,)}
