"""`halftone`: one call for every method, dtype and batch shape."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from halftone_jax.core import cores
from halftone_jax.core.jax_pixels import Image, as_image
from halftone_jax.methods import ordered
from halftone_jax.methods.catalog import Spec, lookup
from halftone_jax.methods.dbs import DBS, direct_binary_search
from halftone_jax.methods.diffusion.engine import diffuse_fixed, diffuse_variable
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.dot_diffusion import DotDiffusion, dot_diffuse
from halftone_jax.methods.noise import seeds_of
from halftone_jax.methods.riemersma import Riemersma, riemersma
from halftone_jax.methods.tones import Levels, Tones

_TWO_LEVEL_ENGINES: dict[type, Callable[..., jax.Array]] = {
    DotDiffusion: dot_diffuse,
    DBS: direct_binary_search,
    Riemersma: riemersma,
}


def halftone(
    image: ArrayLike,
    method: str | Spec,
    levels: Levels | None = None,
    linear: bool = False,
    key: jax.Array | None = None,
) -> jax.Array:
    """Renders gray with dots. It is compiled already, and also works under `jit` and `vmap`.

    Args:
        image: [..., height, width]: unsigned integers over their full range, floats in [0, 1],
            or bool.
        method: A name in `METHODS`, or a spec such as a `Kernel` or a `Screen`.
        levels: For screens and kernels, a count of evenly spaced grays, or a panel's grays from
            0 to 1. None gives the method's own.
        linear: Takes the image and the grays as sRGB, and mixes the dots in linear light.
        key: For the methods that use noise: one key for all images, or an array with a key per
            image. None stands for `jax.random.key(0)`.

    Returns:
        The halftone, with the image's shape, dtype and range.
    """
    spec, pixels = lookup(method), as_image(image)
    render = functools.partial(_render, spec=spec, tones=_tones(spec, levels, linear), size=None)
    seeds = _seeds(key, pixels)
    # Screens run at the speed of memory, and a kernel has leaves only if it is traced.
    if spec.family in ("ordered", "multitone", "random") or jax.tree.leaves(spec):
        return render(pixels, seeds)
    least = 1 << 15 if isinstance(spec, DBS) else 1 << 20
    return cores.over_batch(render, pixels.shape[:-2], pixels, seeds, least=least)


def halftone_any_size(
    image: np.ndarray,
    method: str | Spec,
    levels: Levels | None = None,
    linear: bool = False,
    key: jax.Array | None = None,
) -> np.ndarray:
    """The dots of `halftone`, from and to NumPy, without a compilation for every new size."""
    spec, pixels = lookup(method), as_image(image)
    *batch, height, width = pixels.shape
    padded = np.zeros((*batch, *_padded_shape(height, width)), pixels.dtype)
    padded[..., :height, :width] = pixels
    size = np.array([height, width], np.int32)
    dots = _render(padded, _seeds(key, pixels), spec, _tones(spec, levels, linear), size)
    return np.asarray(dots)[..., :height, :width]


def _padded_shape(height: int, width: int) -> tuple[int, ...]:
    """Powers of two for the usual sizes; finer steps where padding would cost much memory."""
    lengths = height, width
    powers = [1 << (length - 1).bit_length() for length in lengths]
    if max(powers) <= 4096:
        return tuple(max(512, power) for power in powers)
    steps = [max(1, power // 16) for power in powers]
    return tuple(length + -length % step for length, step in zip(lengths, steps, strict=True))


def _tones(spec: Spec, levels: Levels | None, linear: bool) -> Tones:
    tones = Tones.of(getattr(spec, "levels", 2) if levels is None else levels, linear)
    if type(spec) in _TWO_LEVEL_ENGINES and not tones.is_black_and_white:
        raise ValueError(
            f"{type(spec).__name__} makes black and white only; levels need a screen or a kernel"
        )
    return tones


def _seeds(key: jax.Array | None, images: Image) -> jax.Array | None:
    return None if key is None else seeds_of(key, images.shape[:-2])


@jax.jit
def _render(
    image: jax.Array, seeds: jax.Array | None, spec: Spec, tones: Tones, size: jax.Array | None
) -> jax.Array:
    """`size` is the part of a padded image that is real."""
    if not image.size:
        return image
    gray = tones.to_mixing_scale(lax.stop_gradient(image).reshape(-1, *image.shape[-2:]))
    seeds = seeds_of(None, gray.shape[:1]) if seeds is None else seeds.ravel()
    size = jnp.array(gray.shape[1:], jnp.int32) if size is None else size
    codes = _gray_indices(gray, spec, tones, seeds, size)
    return tones.paint(codes, image.dtype).reshape(image.shape)


def _gray_indices(
    gray: jax.Array, spec: Spec, tones: Tones, seeds: jax.Array, size: jax.Array
) -> jax.Array:
    match spec:
        case ordered.Screen():
            return ordered.screen_dither(gray, spec, tones)
        case ordered.RimmedScreen():
            return ordered.rim_dither(gray, spec, tones)
        case ordered.RandomDither():
            return ordered.random_dither(gray, seeds, tones)
        case Kernel():
            engine = functools.partial(
                diffuse_fixed,
                taps=spec.taps,
                serpentine=spec.serpentine,
                tones=tones,
                bounds=spec.bounds,
            )
            return _with_vmap_as_batch(engine)(gray, jnp.tile(spec.shares, (len(gray), 1)), size)
        case VariableKernel():
            engine = functools.partial(diffuse_variable, kernel=spec, tones=tones)
            return _with_vmap_as_batch(engine)(gray, seeds, size)
        case _:
            search = _TWO_LEVEL_ENGINES[type(spec)]
            batched = _with_vmap_as_batch(lambda gray, seeds, size: search(gray, spec, size, seeds))
            return batched(gray, seeds, size)


def _with_vmap_as_batch(engine: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Makes `vmap` lengthen the batch of `engine(gray, per_image, size)`, keeping its layouts."""
    wrapped = jax.custom_batching.custom_vmap(lambda *args: engine(*args))

    @wrapped.def_vmap
    def longer_batch(count: int, mapped: list[bool], *args: jax.Array) -> tuple[Any, bool]:
        gray, per_image = (
            lax.collapse(arg if is_mapped else lax.broadcast(arg, (count,)), 0, 2)
            for arg, is_mapped in zip(args[:2], mapped[:2], strict=True)
        )
        codes = wrapped(gray, per_image, args[2])
        return codes.reshape(count, -1, *codes.shape[1:]), True

    return wrapped
