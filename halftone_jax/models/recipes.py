"""What a restorer is told of the dots, and the expert that a shared network becomes when told it.

A recipe only shifts the biases of the network's gated filters, which turns some on and others off.
So one network learns what pictures look like from every method, and each expert costs no more to
run than a network of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from halftone_jax.methods.catalog import KERNELS
from halftone_jax.methods.diffusion.tap_grid import TAPS, weights_of
from halftone_jax.models.frozen import Frozen

BLIND, ORDERED, DOT_DIFFUSION = "blind", "ordered", "dot_diffusion"
"""For any two-level halftone, and for any of one family, in any orientation."""

STRANGE = "strange"
"""For two-level dots that fit no other recipe. It takes less of their noise for detail."""

BLIND_LEVELS = {2: BLIND, 3: "blind_3", 4: "blind_4", 8: "blind_8", 16: "blind_16"}
"""For an unknown method, by its number of grays."""

SCREEN, MEASURED_SCREEN = "screen", "measured_screen"
"""For a screen whose thresholds are known exactly, and roughly."""

KERNEL, VARIED_KERNEL = "kernel", "varied_kernel"
"""For a diffusion whose weights are given: a plain one, and one whose threshold or weights move."""

KERNEL_FEATURES = TAPS + 2


class Recipe(NamedTuple):
    """A method's name or one of those above, with any kernel on the `tap_grid`."""

    name: str
    weights: np.ndarray | None = None
    serpentine: bool = False

    @classmethod
    def named(cls, name: str) -> Recipe:
        """A kernel of the catalog brings its weights, so that like kernels learn together."""
        kernel = KERNELS.get(name)
        return cls(name, weights_of(kernel), kernel.serpentine) if kernel else cls(name)

    def features(self, names: Sequence[str]) -> np.ndarray:
        """The input of a network that knows these names."""
        kernel = np.zeros(KERNEL_FEATURES)
        if self.weights is not None:
            lost = 1 - self.weights.sum()
            kernel[:] = *(3 * self.weights.ravel()[-TAPS:]), 4 * lost, self.serpentine
        return np.concatenate([np.equal(names, self.name), kernel], dtype=np.float32)


def code_of(network: Any, features: Any) -> Any:
    """What each block's `tuning` layer reads."""
    code = network.recipe(features)
    return code.__array_namespace__().maximum(code, 0.2 * code)


def tuned(network: Frozen, recipe: Recipe) -> Frozen:
    """A plain network that gives the shared one's answers for this recipe."""
    settings = dict(network.settings)
    code = code_of(network, recipe.features(settings.pop("names"))[None])
    arrays = {
        path: array
        for path, array in network.arrays.items()
        if path.split(".")[-2] not in ("recipe", "tuning")
    }
    for index in range(len(network.blocks)):
        block = network.blocks[index]
        arrays[f"blocks.{index}.filters.bias"] = block.filters.bias + block.tuning(code)[0]
    return Frozen(arrays, settings)
