"""Zhang et al.'s classifier, reconstructed: stacked sparse auto-encoders under a softmax."""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from halftone_jax.core import jax_pixels

ACTIVITY, SPARSITY_WEIGHT = 0.1, 0.1
"""The mean output that each hidden unit is pulled toward, and how hard."""


class StackedEncoder(nnx.Module):
    """Sigmoid layers of these widths on a patch's pixels, each with a decoder for pretraining."""

    def __init__(
        self, classes: int, *, patch_size: int, widths: Sequence[int], rngs: nnx.Rngs
    ) -> None:
        shapes = list(itertools.pairwise((patch_size**2, *widths)))
        self.encoders = nnx.List(nnx.Linear(wide, narrow, rngs=rngs) for wide, narrow in shapes)
        self.decoders = nnx.List(nnx.Linear(narrow, wide, rngs=rngs) for wide, narrow in shapes)
        self.output = nnx.Linear(widths[-1], classes, rngs=rngs)

    def encode(self, patches: jax_pixels.Image, layers: int) -> Float[Array, "n width"]:
        """The outputs, from 0 to 1, after so many layers. After none, they are the pixels."""
        pixels = jax_pixels.to_unit(patches).reshape(len(patches), -1)
        return functools.reduce(self.layer, range(layers), pixels)

    def layer(self, inputs: Array, index: int) -> Array:
        return jax.nn.sigmoid(self.encoders[index](2 * inputs - 1))

    def __call__(self, patches: jax_pixels.Image) -> Float[Array, "n classes"]:
        return self.output(2 * self.encode(patches, len(self.encoders)) - 1)


def pretraining_loss(
    layer: int, model: StackedEncoder, batch: tuple[jax_pixels.Image, Int[Array, " n"]]
) -> tuple[Array, dict[str, Array]]:
    """One layer's squared error in rebuilding its input, plus the KL penalty on its activity."""
    inputs = jax.lax.stop_gradient(model.encode(batch[0], layer))
    code = model.layer(inputs, layer)
    error = ((jax.nn.sigmoid(model.decoders[layer](code)) - inputs) ** 2).sum(1).mean() / 2
    activity = jnp.clip(code.mean(0), 1e-6, 1 - 1e-6)
    divergence = jax.scipy.special.rel_entr(ACTIVITY, activity) + jax.scipy.special.rel_entr(
        1 - ACTIVITY, 1 - activity
    )
    return error + SPARSITY_WEIGHT * divergence.sum(), {"activity": activity.mean()}
