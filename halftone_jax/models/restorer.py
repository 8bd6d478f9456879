"""A small network from dots to gray, and a file of experts: a set of its weights for each method.

The network works on cells of a few pixels. A linear filter feeds residual blocks, in which one half
of a 2x2 convolution gates the other, so that each block is a bank of filters that the picture
turns on and off. Every convolution is one matrix product, which XLA runs fastest. None is padded,
so tiles of a page join without seams.

Where a screen's thresholds are known, each pixel is an inequality on the gray. Every block then
first checks its guess against them, which unrolls an iteration toward a consistent image.
"""

import itertools
import json
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import files
from halftone_jax.models import frozen, version_1
from halftone_jax.models.frozen import Frozen

jax.tree_util.register_pytree_node(  # So that an expert passes through `jit` and `grad`.
    Frozen,
    lambda network: ([network.arrays], json.dumps(network.settings)),
    lambda settings, leaves: Frozen(next(iter(leaves)), json.loads(settings)),
)

KIND, VERSION = "restorer", 2
BLIND, SCREEN = "blind", "screen"
"""The experts for any two-level halftone, and for any screen whose thresholds are known."""

BLIND_LEVELS = {2: BLIND, 3: "blind_3", 4: "blind_4", 8: "blind_8", 16: "blind_16"}
"""The expert for an unknown method, by its number of grays."""

_FULL_SCALE = 127
SLOPES = 3, 10  # A soft and a hard threshold, for an unsure and a sure guess.


def encode(gray: ArrayLike) -> np.ndarray:
    """Dots or thresholds from 0 to 1 as the network takes them. 0 also stands for "outside"."""
    return np.rint((2 * np.asarray(gray, np.float32) - 1) * _FULL_SCALE).astype(np.int8)


def tiled(tile: np.ndarray, corner: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    """The part of a tiled plane that has this top left corner and this shape."""
    rows, cols = (start + np.arange(length) for start, length in zip(corner, shape, strict=True))
    return tile.take(cols, axis=1, mode="wrap").take(rows, axis=0, mode="wrap")


def halo(network: Any) -> int:
    """How many pixels the input must reach beyond the output, on each side."""
    reach = (network.settings["stem"] - 1 + sum(_dilations(network))) * network.settings["cell"]
    if reach % 2:
        raise ValueError(
            "with an odd cell, the stem and the dilations must add up to an odd number"
        )
    return reach // 2


def apply(network: Any, planes: Any, thresholds: Any = None) -> Any:
    """Runs a `networks.Restorer`, frozen or not, on NumPy or JAX arrays.

    Args:
        network: Such as an expert from `load`.
        planes: [n, inputs, height, width], in whole cells: from `encode`, or floats from -1 to 1.
        thresholds: Likewise, for a network that is `screened`.

    Returns:
        [n, outputs, height, width] less the `halo`, from 0 to 1. It may stray outside that.
    """
    xp, cell, stem = (
        planes.__array_namespace__(),
        network.settings["cell"],
        network.settings["stem"],
    )
    dots, limits = jax.tree.map(lambda pixels: _as_cells(pixels, cell), (planes, thresholds))
    with jax.default_matmul_precision("highest"):
        features, start = _convolve(network.stem, dots, stem), stem // 2
        if limits is not None:
            features += _convolve(network.thresholds, limits, stem)
        for index, dilation in enumerate(_dilations(network)):
            block, (rows, cols) = network.blocks[index], features.shape[1:3]
            if limits is not None:
                under = np.s_[:, start : start + rows, start : start + cols]
                features += _corrections(block, features, dots[under], limits[under])
            values, gates = xp.split(_convolve(block.filters, features, 2, dilation), 2, -1)
            # A 2x2 window has no centre, so the blocks lean one way and the other in turn.
            lean = (dilation + index % 2) // 2
            kept = features[:, lean : lean + rows - dilation, lean : lean + cols - dilation]
            features = kept + _convolve(block.mix, values * xp.where(gates > 0, gates, 0))
            start += lean
        cells = _convolve(network.head, features)
    count, rows, cols, _ = cells.shape
    pixels = cells.reshape(count, rows, cols, -1, cell, cell).transpose(0, 3, 1, 4, 2, 5)
    return 0.5 + 0.25 * pixels.reshape(count, -1, rows * cell, cols * cell)


def estimate_gray(
    expert: Any, dots: Float[Array, "h w"], thresholds: Float[Array, "h w"] | None = None
) -> Float[Array, "h w"]:
    """The pure core of `restore`, for `jit`, `vmap` and `grad`. All values run from 0 to 1."""
    reach, (height, width) = halo(expert), dots.shape
    margins = [(reach, reach + -length % expert.settings["cell"]) for length in dots.shape]
    inputs = jax.tree.map(lambda a: jnp.pad(2.0 * a - 1, margins)[None, None], (dots, thresholds))
    return apply(expert, *inputs)[0, 0, :height, :width].clip(0, 1)


def save(path: files.PathLike, experts: Mapping[str, Frozen]) -> None:
    """Writes experts by name, in half precision."""
    frozen.save(path, experts, kind=KIND, version=VERSION)


def load(path: files.PathLike) -> dict[str, Frozen]:
    """The experts of a file from `save`."""
    return frozen.load(path, _build, kind=KIND, version=VERSION, migrate=version_1.experts)


def _build(experts: dict[str, Frozen], *_: object) -> dict[str, Frozen]:
    by_shape = {
        str((expert.settings, [(path, a.shape) for path, a in expert.arrays.items()])): expert
        for expert in experts.values()
    }
    for expert in by_shape.values():
        side = 2 * halo(expert) + expert.settings["cell"]
        planes = np.zeros((1, expert.settings["inputs"], side, side), np.int8)
        apply(expert, planes, planes if expert.settings["screened"] else None)
    return experts


def _dilations(network: Any) -> list[int]:
    dilations = network.settings["dilations"]
    return [dilations[block % len(dilations)] for block in range(len(network.blocks))]


def _as_cells(planes: Any, cell: int) -> Any:
    count, _, height, width = planes.shape
    cells = planes.reshape(count, -1, height // cell, cell, width // cell, cell)
    cells = cells.transpose(0, 2, 4, 1, 3, 5).reshape(count, height // cell, width // cell, -1)
    return cells.astype("float32") / (_FULL_SCALE if planes.dtype == np.int8 else 1)


def _corrections(block: Any, features: Any, dots: Any, thresholds: Any) -> Any:
    """Screens the gray guessed so far, and feeds back where that differs from the dots."""
    margin = _convolve(block.guess, features) / 2 - thresholds
    misses = [abs(dots) * (dots - (slope * margin).clip(-1, 1)) for slope in SLOPES]
    return _convolve(block.feedback, dots.__array_namespace__().concatenate(misses, -1))


def _convolve(layer: Any, features: Any, size: int = 1, dilation: int = 1) -> Any:
    rows, cols = (length - (size - 1) * dilation for length in features.shape[1:3])
    corners = itertools.product(range(0, size * dilation, dilation), repeat=2)
    windows = [features[:, y : y + rows, x : x + cols] for y, x in corners]
    columns = features.__array_namespace__().concatenate(windows, -1)
    return layer(columns.reshape(-1, columns.shape[-1])).reshape(*columns.shape[:3], -1)
