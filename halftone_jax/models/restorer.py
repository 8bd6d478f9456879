"""A small network from dots to gray, and a file of experts: its weights for each method.

The network works on cells of a few pixels. A linear filter feeds residual blocks, in which one half
of a 2x2 convolution gates the other, so that each block is a bank of filters that the picture
turns on and off. Every convolution is one matrix product, which XLA runs fastest. None is padded,
so tiles of a page join without seams.

Where a screen's thresholds are known, each pixel is an inequality on the gray. Every block then
first checks its guess against them, which unrolls an iteration toward a consistent image.
"""

import functools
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
from halftone_jax.models import frozen, recipes, version_1
from halftone_jax.models.frozen import Frozen
from halftone_jax.models.products import Product, full_product

jax.tree_util.register_pytree_node(  # So that an expert passes through `jit` and `grad`.
    Frozen,
    lambda network: ([network.arrays], json.dumps(network.settings)),
    lambda settings, leaves: Frozen(next(iter(leaves)), json.loads(settings)),
)

KIND, VERSION = "restorer", 3

_FULL_SCALE = 127
_USUAL_DOUBT = -3.0
SLOPES = 3, 10  # A soft and a hard threshold, for an unsure and a sure guess.


def encode(gray: ArrayLike) -> np.ndarray:
    """Dots or thresholds from 0 to 1 as the network takes them. 0 also stands for "outside"."""
    return np.rint((2 * np.asarray(gray, np.float32) - 1) * _FULL_SCALE).astype(np.int8)


def decode(codes: Any) -> Any:
    """Undoes `encode`."""
    return 0.5 + codes.astype("float32") / (2 * _FULL_SCALE)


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


def apply(
    network: Any,
    planes: Any,
    thresholds: Any = None,
    told: Any = None,
    *,
    padded: bool = False,
    product: Product = full_product,
) -> Any:
    """Runs a `networks.Restorer`, frozen or not, on NumPy or JAX arrays.

    Args:
        network: Such as an expert from `load`.
        planes: [n, inputs, height, width], in whole cells: from `encode`, or floats from -1 to 1.
        thresholds: Likewise, for a network that is `screened`.
        told: [n, features] of each picture's `Recipe`, for a network that has `names`.
        padded: Whether each block takes zeros for what lies outside, so that the halo is only
            half of the first filter. Training on small crops is then nearly twice as fast.
        product: Multiplies the inner layers. Training can do with `half_product`.

    Returns:
        [n, outputs, height, width] less the `halo`, from 0 to 1. It may stray outside that.
    """
    xp, cell, stem = (
        planes.__array_namespace__(),
        network.settings["cell"],
        network.settings["stem"],
    )
    convolve = functools.partial(_convolve, product=product)
    dots, limits = jax.tree.map(lambda pixels: _as_cells(pixels, cell), (planes, thresholds))
    with jax.default_matmul_precision("highest"):
        code = None if told is None else recipes.code_of(network, told)
        features, start = convolve(network.stem, dots, stem), stem // 2
        if limits is not None:
            features += convolve(network.thresholds, limits, stem)
        if padded and not stem % 2:  # An even filter reaches less far ahead than back.
            features = features[..., :-1, :-1]
        for index, dilation in enumerate(_dilations(network)):
            block, (rows, cols) = network.blocks[index], features.shape[2:]
            if limits is not None:
                under = np.s_[..., start : start + rows, start : start + cols]
                features += _corrections(block, features, dots[under], limits[under])
            # A 2x2 window has no centre, so the blocks lean one way and the other in turn.
            lean = (dilation + index % 2) // 2
            if padded:
                kept = features
                features = xp.pad(features, [(0, 0)] * 2 + [(lean, dilation - lean)] * 2)
            else:
                kept = features[..., lean : lean + rows - dilation, lean : lean + cols - dilation]
                start += lean
            filtered = convolve(block.filters, features, 2, dilation)
            if code is not None:
                filtered += block.tuning(code).T[..., None, None]
            values, gates = xp.split(filtered, 2)
            gates = xp.where(gates > 0, gates, 0)
            if limit := network.settings.get("gate_limit"):
                gates = xp.where(gates < limit, gates, limit)
            features = kept + convolve(block.mix, values * gates)
        cells = _convolve(network.head, features)
    _, count, rows, cols = cells.shape
    pixels = cells.reshape(-1, cell, cell, count, rows, cols).transpose(3, 0, 4, 1, 5, 2)
    return 0.5 + 0.25 * pixels.reshape(count, -1, rows * cell, cols * cell)


def doubt_in(outputs: Any) -> Any:
    """[n, height, width] from an expert's second output: the log odds that its recipe is wrong."""
    return 4 * outputs[:, 1] - 2 + _USUAL_DOUBT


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
    """The experts of a file from `save`, with one for each name that a shared network knows.

    Under the names that want a kernel's weights stands the shared network itself.
    """
    return experts_of(load_networks(path))


def load_networks(path: files.PathLike) -> dict[str, Frozen]:
    """Undoes `save`. The shared networks stay as they are, so that they can learn more."""
    return frozen.load(path, _checked, kind=KIND, version=VERSION, migrate=version_1.experts)


def experts_of(networks: Mapping[str, Frozen]) -> dict[str, Frozen]:
    """See `load`. A network for one name alone takes the place of the shared one."""
    shared = {
        name: network
        if name in (recipes.KERNEL, recipes.VARIED_KERNEL)
        else recipes.tuned(network, recipes.Recipe.named(name))
        for network in networks.values()
        for name in network.settings.get("names", ())
    }
    return shared | {name: own for name, own in networks.items() if "names" not in own.settings}


def _checked(networks: dict[str, Frozen], *_: object) -> dict[str, Frozen]:
    by_shape = {
        str((expert.settings, [(path, a.shape) for path, a in expert.arrays.items()])): expert
        for expert in experts_of(networks).values()
    }
    for expert in by_shape.values():
        side = 2 * halo(expert) + expert.settings["cell"]
        planes = np.zeros((1, expert.settings["inputs"], side, side), np.int8)
        apply(expert, planes, planes if expert.settings["screened"] else None)
    return networks


def _dilations(network: Any) -> list[int]:
    dilations = network.settings["dilations"]
    return [dilations[block % len(dilations)] for block in range(len(network.blocks))]


def _as_cells(planes: Any, cell: int) -> Any:
    """[channel, n, row, column]. With channels first, no matrix product needs a transposition."""
    count, _, height, width = planes.shape
    cells = planes.reshape(count, -1, height // cell, cell, width // cell, cell)
    cells = cells.transpose(1, 3, 5, 0, 2, 4).reshape(-1, count, height // cell, width // cell)
    return cells.astype("float32") / (_FULL_SCALE if planes.dtype == np.int8 else 1)


def _corrections(block: Any, features: Any, dots: Any, thresholds: Any) -> Any:
    """Screens the gray guessed so far, and feeds back where that differs from the dots."""
    margin = _convolve(block.guess, features) / 2 - thresholds
    misses = [abs(dots) * (dots - (slope * margin).clip(-1, 1)) for slope in SLOPES]
    return _convolve(block.feedback, dots.__array_namespace__().concatenate(misses))


def _convolve(
    layer: Any, features: Any, size: int = 1, dilation: int = 1, *, product: Product = full_product
) -> Any:
    rows, cols = (length - (size - 1) * dilation for length in features.shape[2:])
    corners = itertools.product(range(0, size * dilation, dilation), repeat=2)
    windows = [features[..., y : y + rows, x : x + cols] for y, x in corners]
    columns = features.__array_namespace__().concatenate(windows)
    outputs = product(layer.kernel[...], columns.reshape(len(columns), -1))
    if (bias := getattr(layer, "bias", None)) is not None:
        outputs += bias[...].reshape(len(outputs), 1)
    return outputs.reshape(-1, *columns.shape[1:])
