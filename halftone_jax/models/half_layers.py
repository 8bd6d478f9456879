"""The CNN's layers in bfloat16, to train on a CPU that multiplies it natively.

Such a CPU multiplies so fast that moving numbers costs as much, and Winograd's transforms would
lose the few digits there are. So a convolution is one product with its windows, gathered in long
runs. Images go through one at a time, and the gradient computes their activations again.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from halftone_jax.core import xla
from halftone_jax.models.products import times

Layers = Sequence[tuple[Float[Array, "k k _ _"], Float[Array, " _"]]]
_DEPTH = 32  # A product is fastest if the length that it sums over is a multiple of this.


def convolve_stack(images: Float[Array, "n h w c"], layers: Layers) -> Float[Array, "n _ _ _"]:
    """As `winograd.convolve_stack`. Factors and activations are bfloat16; sums are float32."""
    return _stack(images.astype(jnp.bfloat16), list(layers))


@jax.custom_vjp
def matmul(features: Float[Array, "n i"], kernel: Float[Array, "i o"]) -> Float[Array, "n o"]:
    """As `xla.matmul`, for what `convolve_stack` puts out."""
    return _matmul_forward(features, kernel)[0]


def _matmul_forward(features: Array, kernel: Array) -> tuple[Array, tuple]:
    kernel = kernel.astype(jnp.bfloat16)
    return times(features, kernel), (features, kernel)


def _matmul_backward(factors: tuple, slope: Array) -> tuple[Array, Array]:
    (features, kernel), slope = factors, slope.astype(jnp.bfloat16)
    of_features = jnp.tensordot(slope, kernel, (1, 1), precision="default")
    return of_features, times(features, slope, (0, 0))


matmul.defvjp(_matmul_forward, _matmul_backward)


@jax.custom_vjp
def _stack(images: Array, layers: Layers) -> Array:
    halved = _halved(layers)
    return lax.map(lambda image: _activations(image, halved)[-1], images)


def _stack_forward(images: Array, layers: Layers) -> tuple[Array, tuple]:
    outputs = _stack(images, layers)
    return outputs, (images, layers, outputs)


def _stack_backward(kept: tuple, slopes: Array) -> tuple[Array, Layers]:
    images, layers, outputs = kept
    halved = _halved(layers)
    flipped = lax.optimization_barrier([kernel[::-1, ::-1].mT for kernel, _ in halved])

    def add_image(totals: Layers, item: tuple) -> tuple[Layers, Array]:
        image, output, slope = item
        maps, gradients = [*_activations(image, halved[:-1]), output], []
        for depth in reversed(range(len(layers))):
            before, after = maps[depth : depth + 2]
            slope, *gradient = _layer_gradient(before, after, flipped[depth], slope)
            gradients.append(tuple(gradient))
        return jax.tree.map(jnp.add, totals, gradients[::-1]), slope.astype(images.dtype)

    zeros = jax.tree.map(jnp.zeros_like, layers)
    return lax.scan(add_image, zeros, (images, outputs, slopes))[::-1]


_stack.defvjp(_stack_forward, _stack_backward)


def _halved(layers: Layers) -> Layers:
    return [(kernel.astype(jnp.bfloat16), bias) for kernel, bias in layers]


def _activations(image: Array, layers: Layers) -> list[Array]:
    """The image, and what each layer puts out."""
    maps = [image]
    for kernel, bias in layers:
        sums = times(_windows(maps[-1], len(kernel)), _pixels(kernel))
        rectified = xla.apart(lambda sums, bias: _round(jax.nn.relu(sums + bias)))
        height = len(maps[-1]) - len(kernel) + 1
        maps.append(rectified(sums, bias[None]).reshape(height, -1, len(bias)))
    return maps


def _layer_gradient(image: Array, output: Array, flipped: Array, slope: Array) -> tuple[Array, ...]:
    """From the slope of a layer's output, those of its image, its kernel and its bias."""
    (height, width, channels), size, filters = image.shape, len(flipped), output.shape[-1]
    passed = xla.apart(lambda output, slope: _round(jnp.where(_bits(output) > 0, slope, 0)))
    slope = passed(_pixels(output), _pixels(slope).astype(jnp.float32))

    # Padding is slow in bfloat16, so the margins are gathered from an added pixel of zeros.
    zero, slope = len(slope), xla.zero_extended(slope, 1)
    padded = np.pad(np.arange(zero).reshape(output.shape[:2]), size - 1, constant_values=zero)
    of_image = times(_windows(_runs(slope, padded * filters, filters), size), _pixels(flipped))

    # On rows as wide as the image's, each weight meets one unbroken run of one channel.
    wide = padded[size - 1 : height, size - 1 :].ravel()
    wide = np.pad(wide, (0, -len(wide) % _DEPTH), constant_values=zero)
    planes = xla.apart(lambda image: _pixels(image).T.ravel())(image)
    ones = jnp.ones_like(planes, shape=len(wide) + size + _DEPTH)  # For the bias, and for overruns.
    y, x, channel = np.ogrid[:size, :size, :channels]
    starts = np.append((channel * height + y) * width + x, image.size)
    taps = _runs(xla.apart(jnp.concatenate)([planes, ones]), starts, len(wide))
    of_weights = times(taps, _runs(slope, wide * filters, filters))
    return of_image.reshape(image.shape), of_weights[:-1].reshape(flipped.mT.shape), of_weights[-1]


def _windows(image: Array, size: int) -> Array:
    """A row for each place that a filter fits, in the order of its weights."""
    height, width, channels = image.shape
    y, x, row = np.ogrid[: height - size + 1, : width - size + 1, :size]
    starts = ((y + row) * width + x) * channels
    return _runs(image, starts, size * channels).reshape(y.size * x.size, -1)


def _runs(array: Array, starts: np.ndarray, length: int) -> Array:
    flat = jnp.asarray(starts.ravel(), jnp.uint32)
    return xla.entries_at(array.ravel(), flat, length).reshape(*starts.shape, length)


def _pixels(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _bits(array: Array) -> Array:
    return lax.bitcast_convert_type(array, f"uint{8 * array.dtype.itemsize}")


def _round(array: Array) -> Array:
    """To bfloat16, with ties away from zero. In integers, it vectorises with the work before it."""
    return lax.bitcast_convert_type(((_bits(array) + 0x8000) >> 16).astype("uint16"), jnp.bfloat16)
