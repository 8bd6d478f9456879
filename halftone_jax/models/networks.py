"""The layers of the forensic networks, as Flax modules. Each forward pass has a file of its own."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.core import FrozenDict
from scipy import fft

from halftone_jax.core import storage
from halftone_jax.features import dot_moments
from halftone_jax.features.local_patterns import FEATURE_COUNT
from halftone_jax.methods.diffusion.tap_grid import TAPS
from halftone_jax.models import kernel_network, pattern_network, recipes, region_network, restorer
from halftone_jax.models.frozen import Frozen

_CODE = 32  # The numbers in which a restorer sums up a recipe.


class Head(nnx.Linear):
    """A layer that puts out answers. `training.muon` leaves it to Adam."""


def scaled(gain: float) -> nnx.Initializer:
    """Random weights that multiply the size of their inputs by about `gain`."""
    return nnx.initializers.variance_scaling(gain**2, "fan_in", "normal")


class PatternNetwork(nnx.Module):
    """For `identify`: `width` units for each orientation."""

    def __init__(
        self, classes: int, *, width: int, features: int = FEATURE_COUNT, rngs: nnx.Rngs
    ) -> None:
        self.patterns = nnx.Linear(features, width, rngs=rngs)
        self.views = nnx.Linear(pattern_network.VIEWS * width, 2 * width, rngs=rngs)
        self.head = Head(2 * width, classes, rngs=rngs)

    __call__ = pattern_network.logits


class KernelNetwork(nnx.Module):
    """For `estimate_kernel`: `width` channels for each band."""

    def __init__(self, *, width: int, depth: int = 2, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, use_bias=False, kernel_init=scaled(0.7), rngs=rngs)
        self.input = linear(dot_moments.FEATURES, width)
        self.band_bias = nnx.Param(jnp.zeros((1, dot_moments.BANDS, width)))
        self.blocks = nnx.List(
            nnx.Dict(
                own=linear(width, 2 * width),
                context=linear(width, 2 * width),
                band_bias=nnx.Param(jnp.zeros((1, dot_moments.BANDS, 2 * width))),
                mix=linear(width, width),
            )
            for _ in range(depth)
        )
        self.attention = linear(width, width)
        self.summary = linear(width, 4 * width)
        self.hidden = linear(4 * width, 4 * width)
        self.head = Head(4 * width, 2 * TAPS + 1, kernel_init=scaled(0.1), rngs=rngs)

    __call__ = kernel_network.apply


class Restorer(nnx.Module):
    """From planes of pixels to planes of pixels.

    Args:
        inputs, outputs: How many planes go in and come out.
        width: Channels for each cell.
        gates: Gated filters in a block.
        depth: Blocks.
        cell: The side of a cell, in pixels.
        stem: The side of the first filter, in cells.
        dilations: How many cells apart a block's 2x2 taps lie, repeated over the blocks.
        screened: Whether it takes a screen's thresholds, and checks its guesses against them.
        gate_limit: How far a gate can open. Without one, a deep network may blow up.
        names: Those of the recipes that it can be told. Without any, it serves one method.
        rngs: The source of the initial weights.
    """

    def __init__(
        self,
        inputs: int = 1,
        outputs: int = 1,
        *,
        width: int = 32,
        gates: int = 24,
        depth: int = 5,
        cell: int = 2,
        stem: int = 4,
        dilations: Sequence[int] = (1,),
        screened: bool = False,
        gate_limit: float | None = None,
        names: Sequence[str] = (),
        rngs: nnx.Rngs,
    ) -> None:
        settings = {"inputs": inputs, "cell": cell, "stem": stem, "dilations": tuple(dilations)}
        settings |= {"gate_limit": gate_limit} if gate_limit else {}
        settings |= {"names": tuple(names)} if names else {}
        self.settings: Any = nnx.static(FrozenDict(settings, screened=screened))
        linear = functools.partial(nnx.Linear, use_bias=False, rngs=rngs)
        window, planes = inputs * (stem * cell) ** 2, inputs * cell**2
        self.stem = nnx.Linear(window, width, rngs=rngs)
        self.blocks = nnx.List(
            nnx.Dict(
                filters=nnx.Linear(4 * width, 2 * gates, rngs=rngs),
                mix=linear(gates, width, kernel_init=scaled(0.3)),
            )
            for _ in range(depth)
        )
        self.head = Head(width, outputs * cell**2, kernel_init=scaled(0.05), rngs=rngs)
        if screened:  # At first this changes no output.
            self.thresholds = linear(window, width, kernel_init=scaled(0))
            for block in self.blocks:
                block.guess = Head(
                    width, planes, use_bias=False, kernel_init=scaled(0.05), rngs=rngs
                )
                block.feedback = linear(len(restorer.SLOPES) * planes, width, kernel_init=scaled(0))
        if names:
            features = len(names) + recipes.KERNEL_FEATURES
            self.recipe = Head(features, _CODE, kernel_init=nnx.initializers.normal(0.5), rngs=rngs)
            for block in self.blocks:
                block.tuning = linear(_CODE, 2 * gates, kernel_init=scaled(0))

    __call__ = restorer.apply


class RegionNetwork(nnx.Module):
    """For finding the halftones on a page: `width` channels for each cell, and more further out."""

    def __init__(self, *, width: int, diagonal: bool = False, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        filters, texture, wide = 2 * width - 1, 2 * width // 3, 3 * width // 2

        def convolutions(count: int, width: int) -> nnx.List:
            return nnx.List(
                nnx.Dict(
                    down=linear(3 * width, width),
                    across=linear(3 * width, width, kernel_init=scaled(0.5)),
                )
                for _ in range(count)
            )

        self.textures = nnx.List(
            nnx.Dict(
                filters=nnx.Param(jnp.asarray(_cosines()[:, :filters])),
                mix=linear(filters + 1, texture),
            )
            for _ in range(3)
        )
        self.merge = linear((3 if diagonal else 5) * texture, width)
        self.near, self.near_again = convolutions(1, width), convolutions(1, width)
        self.to_middle, self.from_middle = (
            linear(4 * width + texture, wide),
            linear(wide, 4 * width),
        )
        self.middle, self.middle_again = convolutions(2, wide), convolutions(1, wide)
        self.to_far, self.from_far = linear(4 * wide, wide), linear(wide, 4 * wide)
        self.far = convolutions(2, wide)
        self.hidden = linear(2 * width, 2 * width)
        outputs = (region_network.CELL // region_network.FINE) ** 2 + 1 + len(region_network.MEDIA)
        self.head = Head(2 * width, outputs, kernel_init=scaled(0.1), rngs=rngs)

    __call__ = region_network.apply


def _cosines() -> np.ndarray:
    """[pixel, filter]: a block's cosines without the constant one, in a scattered order."""
    waves = fft.dct(np.eye(region_network.BLOCK, dtype=np.float32), norm="ortho")
    return np.random.default_rng(0).permutation(np.kron(waves, waves)[:, 1:], axis=1)


def parameters(module: nnx.Module) -> dict[str, nnx.Variable]:
    """The weights and any batch statistics by their paths, such as "blocks.0.mix.kernel"."""
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Variable) and not isinstance(node, nnx.RngState)
    }


def freeze(module: nnx.Module) -> Frozen:
    """A NumPy copy of any module's parameters, to save or to run without Flax."""
    arrays = {path: np.array(weight[...]) for path, weight in parameters(module).items()}
    return Frozen(arrays, dict(getattr(module, "settings", {})))


def thaw[Module: nnx.Module](network: Frozen, module: Module) -> Module:
    """Undoes `freeze`, into a module of the same shape, which may come from `nnx.eval_shape`."""
    weights = parameters(module)
    storage.check_shapes(network.arrays, {path: weight.shape for path, weight in weights.items()})
    for path, weight in weights.items():
        weight.set_value(jax.device_put(network.arrays[path].astype(weight.dtype)))
    return module
