"""The convolutional network of Guo and Sankarasrinivasan (2021), section II-B."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from halftone_jax import sharding
from halftone_jax.core import backend, cores, jax_pixels, xla
from halftone_jax.models import half_layers, winograd

PADDINGS = ("valid", "same")


class CNN(nnx.Module):
    """Convolutions with ReLUs, a flatten, and two dense layers. The defaults are the paper's.

    Args:
        classes: How many classes to tell apart.
        widths: The number of filters in each convolution, and so the number of layers.
        kernel_size: The side of the filters.
        pooling: Whether 2x2 max pooling follows each convolution.
        padding: "valid" or "same". The paper does not say.
        hidden: The width of the first dense layer. The paper does not say.
        patch_size: The side of the input.
        half_precision: Whether a CPU multiplies in bfloat16, unless the network pools or pads.
            Weights stay float32, and a stored model does not keep this.
        rngs: The source of the initial weights.
    """

    def __init__(
        self,
        classes: int = 24,
        *,
        widths: Sequence[int] = (32, 32, 64),
        kernel_size: int = 3,
        pooling: bool = False,
        padding: str = "valid",
        hidden: int = 128,
        patch_size: int = 32,
        half_precision: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        if not widths or min(classes, *widths, kernel_size, hidden, patch_size) < 1:
            raise ValueError("a CNN needs at least one convolution, and positive sizes")
        if padding not in PADDINGS:
            raise ValueError(f"padding must be one of {', '.join(PADDINGS)}, got {padding!r}")
        side = patch_size
        for _ in widths:
            side = (side - (kernel_size - 1) * (padding == "valid")) // (2 if pooling else 1)
        if side < 1:
            raise ValueError(
                f"{len(widths)} layers of {kernel_size}x{kernel_size} filters"
                f"{' with pooling' * pooling} leave nothing of a {patch_size}x{patch_size} patch"
            )
        self.widths, self.kernel_size, self.pooling = tuple(widths), kernel_size, pooling
        self.padding, self.patch_size, self.half_precision = padding, patch_size, half_precision
        layer = functools.partial(
            nnx.Conv, padding=padding.upper(), kernel_init=_filters, rngs=rngs
        )
        self.convolutions = nnx.List(
            layer(inputs, outputs, (kernel_size,) * 2)
            for inputs, outputs in zip((1, *widths), widths, strict=False)
        )
        self.dense = nnx.Linear(side * side * widths[-1], hidden, rngs=rngs)
        self.output = nnx.Linear(hidden, classes, rngs=rngs)

    @property
    def settings(self) -> dict:
        """The arguments that build a network of this shape."""
        names = "widths", "kernel_size", "pooling", "padding", "patch_size"
        sizes = {"classes": self.output.out_features, "hidden": self.dense.out_features}
        return sizes | {name: getattr(self, name) for name in names}

    @property
    def uses_winograd(self) -> bool:
        """Whether convolutions take the CPU's fast path. Accelerators have their own."""
        return backend.policy().is_cpu and self.kernel_size in winograd.KERNEL_SIZES

    def __call__(self, patches: jax_pixels.Image) -> Float[Array, "*b classes"]:
        """The logits of patches [..., patch_size, patch_size], in any image dtype."""
        patches = jax_pixels.as_dots(patches)
        if cores.is_traced(self, patches) and not jax.typeof(patches).sharding.mesh.explicit_axes:
            return self._logits(patches)
        logits = Partial(_compiled_logits, self)
        memory = 4 * max(self.widths) * self.patch_size**2
        return cores.over_batch(logits, patches.shape[:-2], patches, work=128, item_bytes=memory)

    def _logits(self, patches: jax_pixels.Image) -> Float[Array, "*b classes"]:
        is_stack = self.uses_winograd and self.padding == "valid" and not self.pooling
        half = is_stack and self.half_precision
        if is_stack:
            features = _convolve(self._inputs(patches), self.convolutions, half=half)
        else:
            features = self.activations(patches)[-1]
        features = sharding.split_columns(features.reshape(-1, self.dense.in_features))
        kernel, bias = _weights(self.dense)
        hidden = jax.nn.relu((half_layers if half else xla).matmul(features, kernel) + bias[None])
        return self.output(hidden).reshape(*patches.shape[:-2], self.output.out_features)

    def activations(self, patches: jax_pixels.Image) -> list[Float[Array, "n _ _ _"]]:
        """What each layer puts out, as [patch, row, column, filter]."""
        maps, layers = self._inputs(jax_pixels.as_dots(patches)), []
        for layer in self.convolutions:
            if self.uses_winograd:
                margin = (self.kernel_size - 1) * (self.padding == "same")
                sides = margin // 2, margin - margin // 2
                maps = _convolve(jnp.pad(maps, ((0, 0), sides, sides, (0, 0))), [layer])
            else:
                maps = jax.nn.relu(layer(maps))
            maps = _max_pool(maps) if self.pooling else maps
            layers.append(maps)
        return jax.block_until_ready(layers)  # The caller may refill its array.

    def _inputs(self, patches: jax_pixels.Image) -> Array:
        shape = self.patch_size, self.patch_size
        if patches.shape[-2:] != shape:
            raise ValueError(f"this CNN takes patches of shape {shape}, got {patches.shape}")
        return 2 * jax_pixels.to_unit(jax_pixels.as_image(patches)).reshape(-1, *shape, 1) - 1


_compiled_logits = jax.jit(CNN._logits)


def cross_entropy(
    model: CNN, batch: tuple[jax_pixels.Image, Int[Array, " n"]]
) -> tuple[Array, dict[str, Array]]:
    """The loss on (patches, labels) and the share of patches named right, for `training.train`."""
    patches, labels = batch
    logits = model(patches)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    return loss, {"accuracy": jnp.mean(logits.argmax(-1) == labels)}


def adam(
    model: CNN,
    rate: optax.ScalarOrSchedule,
    *,
    dense_rate: optax.ScalarOrSchedule | None = None,
    position_decay: float = 0,
) -> optax.GradientTransformation:
    """Adam, with two options for the first dense layer's kernel that are not the paper's.

    That kernel holds 99% of the weights and can memorise the training patches.

    Args:
        model: The network to be trained.
        rate: The learning rate.
        dense_rate: The kernel's own learning rate, if it has one.
        position_decay: Each step moves the weights of each place in the patch this share of the way
            to their mean over all places. A patch cut at a random offset has no special places.
    """

    def pull(update: Array, kernel: Array | None) -> Array:
        assert kernel is not None
        places = kernel.reshape(-1, model.widths[-1] * kernel.shape[1])
        return update - position_decay * (places - places.mean(0)[None]).reshape(kernel.shape)

    def groups(weights: nnx.State) -> nnx.State:
        def group(path: tuple, _: Array) -> str:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            return "dense" if name.startswith("dense.kernel") else "rest"

        return jax.tree.map_with_path(group, weights)

    dense = optax.adam(rate if dense_rate is None else dense_rate)
    if position_decay:
        dense = optax.chain(dense, optax.stateless_with_tree_map(pull))
    return optax.partition({"dense": dense, "rest": optax.adam(rate)}, groups)


def _filters(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Flax's own initial weights. Drawn as a matrix, they compile five times as fast."""
    matrix = math.prod(shape[:-1]), shape[-1]
    return nnx.initializers.lecun_normal()(key, matrix, dtype).reshape(shape)


def _convolve(maps: Array, layers: Sequence[nnx.Conv] | nnx.List, *, half: bool = False) -> Array:
    stack = (half_layers if half else winograd).convolve_stack
    return sharding.per_device(stack)(maps, list(map(_weights, layers)))


def _weights(layer: nnx.Conv | nnx.Linear) -> tuple[Array, Array]:
    assert layer.bias is not None
    return layer.kernel[...], layer.bias[...]


def _max_pool(maps: Array) -> Array:
    # Strided slices: on the CPU their gradient is far faster than that of a windowed reduction.
    height, width = maps.shape[1] // 2 * 2, maps.shape[2] // 2 * 2
    rows = jnp.maximum(maps[:, 0:height:2], maps[:, 1:height:2])
    return jnp.maximum(rows[:, :, 0:width:2], rows[:, :, 1:width:2])
