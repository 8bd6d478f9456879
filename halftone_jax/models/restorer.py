"""A small network from dots to gray, and a file of experts: a set of its weights for each method.

The network works on cells of 2x2 pixels. A linear filter feeds residual blocks, in which one half
of a 2x2 convolution gates the other, so that each block is a bank of filters that the picture
turns on and off. Every convolution is one matrix product, which XLA runs fastest. None is padded,
so tiles of a page join without seams.

Where a screen's thresholds are known, each pixel is an inequality on the gray. Every block then
first checks its guess against them, which unrolls an iteration toward a consistent image.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int8

from halftone_jax.core import files, storage

Weights = Mapping[str, Array | np.ndarray]

KIND, VERSION = "restorer", 1
CELL = 2
BLIND, SCREEN = "blind", "screen"
"""The experts for any two-level halftone, and for any screen whose thresholds are known."""

BLIND_LEVELS = {2: BLIND, 3: "blind_3", 4: "blind_4", 8: "blind_8", 16: "blind_16"}
"""The expert for an unknown method, by its number of grays."""

_STEM = 4  # Cells.
_FULL_SCALE = 127
_SLOPES = 3, 10  # A soft and a hard threshold, for an unsure and a sure guess.


def encode(gray: ArrayLike) -> np.ndarray:
    """Dots or thresholds from 0 to 1 as the network takes them. 0 also stands for "outside"."""
    return np.rint((2 * np.asarray(gray, np.float32) - 1) * _FULL_SCALE).astype(np.int8)


def tiled(tile: np.ndarray, corner: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    """The part of a tiled plane that has this top left corner and this shape."""
    rows, cols = (start + np.arange(length) for start, length in zip(corner, shape, strict=True))
    return tile.take(cols, axis=1, mode="wrap").take(rows, axis=0, mode="wrap")


def initial_weights(key: jax.Array, *, width: int, gates: int, depth: int) -> dict[str, Array]:
    """Random weights for `depth` blocks of `gates` gated filters, on `width` channels."""
    keys = iter(jax.random.split(key, 2 * depth + 2))
    gains = {"dots": 1, "head": 0.05} | {
        f"{name}_{block}": gain
        for block in range(depth)
        for name, gain in (("filters", 1), ("mix", 0.3))
    }
    return {
        name: jax.random.normal(next(keys), shape) * gains[name] / shape[0] ** 0.5
        if name in gains
        else jnp.zeros(shape)
        for name, shape in _shapes(width, gates, depth, feedback=False).items()
    }


def with_feedback(weights: Weights) -> Weights:
    """Adds what `apply` needs to take thresholds, if it is missing, and changes no output."""
    added = {}
    for block in range(_depth(weights)):
        added[f"guess_head_{block}"] = weights["head"]
        added[f"feedback_{block}"] = jnp.zeros((len(_SLOPES) * CELL**2, len(weights["head"])))
    return {**added, **weights}


def halo(weights: Weights) -> int:
    """How many pixels the input must reach beyond the output, on each side."""
    return (_STEM - 1 + _depth(weights)) * CELL // 2


def apply(
    weights: Weights, dots: Int8[Array, "n h w"], thresholds: Int8[Array, "n h w"] | None = None
) -> Float[Array, "n h_inner w_inner"]:
    """The gray inside the `halo` of encoded dots with even sides. It may stray outside [0, 1]."""
    inputs = jax.tree.map(_as_cells, (dots, thresholds))
    features = _convolve(inputs[0], weights["dots"], _STEM) + weights["stem_bias"]
    if thresholds is not None:
        features += _convolve(inputs[1], weights["thresholds"], _STEM)
    for block in range(_depth(weights)):
        if thresholds is not None:
            features += _corrections(weights, block, features, *inputs)
        responses = _convolve(features, weights[f"filters_{block}"], 2) + weights[f"bias_{block}"]
        values, gates = jnp.split(responses, 2, axis=-1)
        # A 2x2 window has no centre, so the blocks lean one way and the other in turn.
        kept = features[:, 1:, 1:] if block % 2 else features[:, :-1, :-1]
        features = kept + _convolve(values * jax.nn.relu(gates), weights[f"mix_{block}"], 1)
    cells = _convolve(features, weights["head"], 1) + weights["head_bias"]
    count, rows, cols, _ = cells.shape
    pixels = cells.reshape(count, rows, cols, CELL, CELL).swapaxes(2, 3)
    return 0.5 + 0.25 * pixels.reshape(count, rows * CELL, cols * CELL)


def save(path: files.PathLike, experts: Mapping[str, Weights]) -> None:
    """Writes experts by name, each as one vector in half precision."""
    shapes = {
        expert: {name: array.shape for name, array in weights.items()}
        for expert, weights in experts.items()
    }
    vectors = {
        expert: np.concatenate([*weights.values()], axis=None, dtype=np.float16)
        for expert, weights in experts.items()
    }
    storage.save(path, kind=KIND, version=VERSION, metadata={"shapes": shapes}, arrays=vectors)


def load(path: files.PathLike) -> dict[str, Weights]:
    """The experts of a file from `save`."""
    return storage.load_as(_build, path, kind=KIND, version=VERSION)


def _build(metadata: dict[str, Any], vectors: storage.Arrays) -> dict[str, Weights]:
    experts = {}
    for expert, shapes in metadata["shapes"].items():
        if vectors[expert].ndim != 1:
            raise ValueError(f"{expert} is no vector")
        weights = _unpacked(vectors[expert].astype(np.float32), shapes)
        gates, width = weights["mix_0"].shape
        feedback = "feedback_0" in weights
        storage.check_shapes(weights, _shapes(width, gates, _depth(weights), feedback=feedback))
        experts[expert] = weights
    return experts


def _shapes(width: int, gates: int, depth: int, *, feedback: bool) -> storage.Shapes:
    window = (_STEM * CELL) ** 2
    shapes: dict[str, tuple[int, ...]] = {
        "dots": (window, width),
        "thresholds": (window, width),
        "stem_bias": (width,),
        "head": (width, CELL**2),
        "head_bias": (CELL**2,),
    }
    for block in range(depth):
        shapes[f"filters_{block}"] = 4 * width, 2 * gates
        shapes[f"bias_{block}"] = (2 * gates,)
        shapes[f"mix_{block}"] = gates, width
        if feedback:
            shapes[f"guess_head_{block}"] = width, CELL**2
            shapes[f"feedback_{block}"] = len(_SLOPES) * CELL**2, width
    return shapes


def _unpacked(vector: np.ndarray, shapes: Mapping[str, list[int]]) -> Weights:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


def _depth(weights: Weights) -> int:
    return sum(name.startswith("mix_") for name in weights)


def _as_cells(pixels: Array) -> Array:
    count, height, width = pixels.shape
    cells = pixels.reshape(count, height // CELL, CELL, width // CELL, CELL).swapaxes(2, 3)
    return cells.reshape(*cells.shape[:3], CELL**2).astype(jnp.float32) / _FULL_SCALE


def _corrections(
    weights: Weights, block: int, features: Array, dots: Array, thresholds: Array
) -> Array:
    """Screens the gray guessed so far, and feeds back where that differs from the dots."""
    start, (rows, cols) = _STEM // 2 + block // 2, features.shape[1:3]
    dots, thresholds = (
        a[:, start : start + rows, start : start + cols] for a in (dots, thresholds)
    )
    margin = _convolve(features, weights[f"guess_head_{block}"], 1) / 2 - thresholds
    misses = [abs(dots) * (dots - jnp.clip(slope * margin, -1, 1)) for slope in _SLOPES]
    return _convolve(jnp.concatenate(misses, -1), weights[f"feedback_{block}"], 1)


def _convolve(features: Array, matrix: ArrayLike, size: int) -> Array:
    rows, cols = features.shape[1] - size + 1, features.shape[2] - size + 1
    corners = itertools.product(range(size), repeat=2)
    windows = jnp.concatenate([features[:, y : y + rows, x : x + cols] for y, x in corners], -1)
    products = jnp.matmul(windows.reshape(-1, windows.shape[-1]), matrix, precision="highest")
    return products.reshape(*windows.shape[:3], -1)
