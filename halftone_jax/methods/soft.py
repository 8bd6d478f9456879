"""`soft_halftone`: screens and kernels with a sigmoid for their threshold, for gradient descent."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from halftone_jax.core import backend, cores
from halftone_jax.core.jax_pixels import as_image, to_unit
from halftone_jax.core.pixels import WHITE
from halftone_jax.methods.catalog import Spec, lookup
from halftone_jax.methods.diffusion import smooth
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.ordered import Screen, tiled

_STEEPEST = 2  # At a greater slope a pixel passes on more of a change than it got.


def soft_halftone(
    image: ArrayLike, method: str | Spec, temperature: Any = 0.25, hard: bool = False
) -> jax.Array:
    """A halftone with gradients in the image, a kernel's weights and a screen's thresholds.

    Args:
        image: [..., height, width], as for `halftone`. Floats may stray outside [0, 1].
        method: A `Kernel` or a `Screen`, whose numbers may be traced, or the name of one.
        temperature: A pixel at d above its threshold becomes sigmoid(d / temperature). It may be
            traced. Below 1/8, the true gradient of error diffusion grows without limit, so there
            the sigmoid's slope counts as 2 at most.
        hard: Gives exactly the dots of `halftone`, with the sigmoid's slope as their gradient.

    Returns:
        Floats from 0 (black) to 1 (white), in the image's shape.
    """
    spec, pixels = lookup(method), as_image(image, check_range=False)
    if not isinstance(spec, Kernel | Screen):
        raise ValueError(f"only a Kernel or a Screen has a soft form, not a {type(spec).__name__}")
    if jnp.ndim(temperature) or not (cores.is_traced(temperature) or 0 < temperature < math.inf):
        raise ValueError(f"temperature must be a number above 0, got {temperature}")
    render = Partial(_with_real_dots if hard else _with_soft_dots, spec, temperature)
    at_once = 1 if isinstance(spec, Kernel) else None
    return cores.over_batch(render, pixels.shape[:-2], pixels, work=8, at_once=at_once)


def _render(hard: bool, spec: Kernel | Screen, temperature: Any, image: jax.Array) -> jax.Array:
    flat = image.reshape(-1, *image.shape[-2:])
    gray = flat if flat.dtype == jnp.float64 else to_unit(flat)
    if not gray.size:
        return gray.reshape(image.shape)
    temperature, dots = jnp.asarray(temperature, gray.dtype), None
    if hard:  # By vmap, since halftone would take a batch of narrow images for a colour picture.
        render = functools.partial(halftone, method=lax.stop_gradient(spec))
        dots = jax.vmap(render)(lax.stop_gradient(flat))
    if isinstance(spec, Screen):
        soft = _screen(gray, spec, temperature)
    else:
        diffuse = functools.partial(_diffuse, spec, temperature)
        soft = _in_groups(diffuse, gray, None if dots is None else dots > 0)
    if dots is not None:
        soft = _in_place_of(soft, dots if dots.dtype == gray.dtype else to_unit(dots))
    return soft.reshape(image.shape)


def _in_groups(function: Callable[..., jax.Array], gray: jax.Array, dots: Any) -> jax.Array:
    """As many images at a time as fill a CPU's vectors, so that its floats stay in the cache."""
    policy = backend.policy()
    most = 2 * policy.vector if policy.is_cpu else policy.per_step(32 * gray[0].size)
    _, length = backend.equal_parts(len(gray), -(-len(gray) // most))
    padding = (0, -len(gray) % length), (0, 0), (0, 0)
    groups = jax.tree.map(
        lambda array: jnp.pad(array, padding).reshape(-1, length, *array.shape[1:]), (gray, dots)
    )
    return lax.collapse(lax.map(lambda group: function(*group), groups), 0, 2)[: len(gray)]


_with_soft_dots = jax.jit(functools.partial(_render, False))
_with_real_dots = jax.jit(functools.partial(_render, True))


def _screen(gray: jax.Array, screen: Screen, temperature: jax.Array) -> jax.Array:
    steps = screen.levels - 1
    above = gray * steps - tiled(screen.tile.astype(gray.dtype), gray.shape)
    passed = (jax.nn.sigmoid((above - step) / temperature) for step in range(steps))
    return functools.reduce(jnp.add, passed) / steps


def _diffuse(kernel: Kernel, temperature: jax.Array, gray: jax.Array, dots: Any) -> jax.Array:
    bounds = kernel.bounds and tuple(bound / WHITE for bound in kernel.bounds)
    scheme = smooth.Scheme(kernel.taps, kernel.serpentine, functools.partial(_error, bounds))
    gray, dots = jax.tree.map(lambda a: smooth.to_scan_order(a, kernel.serpentine), (gray, dots))
    fractions = jnp.asarray(kernel.fractions, gray.dtype)
    values = smooth.values(scheme, gray, fractions, dots, temperature)
    soft = jax.checkpoint(lambda v, t: _quantize(_bounded(v, bounds), t))(values, temperature)
    return smooth.from_scan_order(soft, kernel.serpentine)


def _error(bounds: Any, value: jax.Array, dots: Any, temperature: jax.Array) -> jax.Array:
    value = _bounded(value, bounds)
    soft = _quantize(value, temperature)
    return value - (soft if dots is None else _in_place_of(soft, dots))


def _bounded(value: jax.Array, bounds: Any) -> jax.Array:
    return value if bounds is None else jnp.clip(value, *bounds)


@jax.custom_jvp
def _quantize(value: jax.Array, temperature: jax.Array) -> jax.Array:
    return jax.nn.sigmoid((value - 0.5) / temperature)


@_quantize.defjvp
def _quantize_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    (value, temperature), soft = primals, _quantize(*primals)
    slope = jnp.minimum(soft * (1 - soft) / temperature, _STEEPEST)
    return soft, slope * (tangents[0] - (value - 0.5) / temperature * tangents[1])


@jax.custom_jvp
def _in_place_of(soft: jax.Array, dots: jax.Array) -> jax.Array:
    """The dots, to the last bit, with the gradient of `soft`."""
    return dots.astype(soft.dtype)


_in_place_of.defjvp(lambda primals, tangents: (_in_place_of(*primals), tangents[0]))
