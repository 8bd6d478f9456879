"""A gradient through `soft_halftone`, beside the time of `halftone` alone on the same batch.

The last column is what a gradient costs over the plain halftone.
"""

from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for name in "jarvis", "void_and_cluster":
        yield from (against_halftone(name, shape) for shape in [(16, 96, 96), (64, 256, 256)])


def against_halftone(name: str, shape: tuple[int, ...]) -> Comparison:
    """Here `halftone` is "ours", so that the ratio says how many times as long a gradient takes."""
    spec, gray = hj.METHODS[name], jnp.asarray(picture(*shape) / 255)
    assert isinstance(spec, hj.Kernel | hj.Screen)
    numbers = jnp.asarray(spec.weights if isinstance(spec, hj.Kernel) else spec.tile)

    def loss(gray: jax.Array, numbers: jax.Array) -> jax.Array:
        is_kernel = isinstance(spec, hj.Kernel)
        method = hj.Kernel(numbers, origin=2) if is_kernel else hj.Screen.from_thresholds(numbers)
        return jnp.square(hj.soft_halftone(gray, method, hard=True) - gray).mean()

    gradient = jax.jit(jax.value_and_grad(loss, (0, 1)))
    return compare(
        f"halftone by {name}, {label(shape)}",
        lambda: hj.halftone(gray, name),
        {"soft_halftone, forward and backward": lambda: gradient(gray, numbers)},
    )
