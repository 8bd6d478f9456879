"""`halftone`: one call for every method, dtype and batch shape."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from halftone_jax.core import cores, meshes
from halftone_jax.core.jax_pixels import Image, as_image
from halftone_jax.methods import ordered
from halftone_jax.methods.catalog import Spec, lookup
from halftone_jax.methods.colour.inks import Inks
from halftone_jax.methods.colour.palette import as_palette
from halftone_jax.methods.dbs import DBS, direct_binary_search
from halftone_jax.methods.diffusion.arithmetic import BLOCK, to_shares
from halftone_jax.methods.diffusion.engine import diffuse_fixed, diffuse_variable
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.dot_diffusion import DotDiffusion, dot_diffuse
from halftone_jax.methods.noise import seeds_of
from halftone_jax.methods.riemersma import Riemersma, riemersma
from halftone_jax.methods.tones import Levels, Tones

Render = Callable[..., jax.Array]

_TWO_LEVEL_ENGINES: dict[type, Render] = {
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
    *,
    palette: Any = None,
) -> jax.Array:
    """Renders a picture with dots. It is compiled already, and also works under `jit` and `vmap`.

    Its gradient is zero, because dots do not change smoothly. `soft_halftone` has a useful one.

    Args:
        image: [..., height, width], or [..., height, width, 3] with a palette: unsigned integers
            over their full range, floats in [0, 1], or bool. Or a Pillow image.
        method: A name in `METHODS`, or a spec such as a `Kernel` or a `Screen`.
        levels: For screens and kernels, a count of evenly spaced grays, or a panel's grays from
            0 to 1. None gives the method's own.
        linear: Takes the image and the grays or colours as sRGB, and mixes dots in linear light.
        key: For the methods that use noise: one key for all images, or an array with a key per
            image. None stands for `jax.random.key(0)`.
        palette: For screens and kernels: a `Palette`, a name in `PALETTES`, or a list of colours.

    Returns:
        The halftone, with the image's shape, dtype and range. With a palette, it holds the codes.
    """
    spec, pixels = lookup(method), as_image(image, colour=palette is not None)
    tones = _tones(spec, levels, linear, palette)
    render = Partial(_render, spec=spec, tones=tones, size=None)
    batch, size = _batch_and_size(pixels, tones)
    seeds = None if key is None else seeds_of(key, batch)
    if meshes.varying_axes(pixels, seeds, spec):
        return meshes.unchecked(render, pixels, seeds)
    costs = {"work": _work(spec, tones), "at_once": _at_once(spec, *size)}
    return cores.over_batch(render, batch, pixels, seeds, **costs)


def halftone_any_size(
    image: np.ndarray,
    method: str | Spec,
    levels: Levels | None = None,
    linear: bool = False,
    key: jax.Array | None = None,
    *,
    palette: Any = None,
    through: Callable[[Render], Render] = lambda render: render,
) -> np.ndarray:
    """The dots of `halftone`, from and to NumPy, without a compilation for every new size.

    A batch, such as the channels [3, height, width] of a page, goes one image at a time.
    `through` wraps the compiled function, as the command does to load it from its cache.
    """
    if (
        palette is None
        and getattr(image, "ndim", 0) == 3
        and len(image) == 3
        and image.shape[2] <= 4
    ):
        # The channels of so narrow a page would be taken for one with its channels last.
        return np.stack([halftone_any_size(plane, method, levels, linear, key) for plane in image])
    spec, pixels = lookup(method), as_image(image, colour=palette is not None)
    return _each_padded(through(_render), pixels, spec, _tones(spec, levels, linear, palette), key)


def palette_indices(
    image: np.ndarray,
    method: str | Spec,
    palette: Any,
    linear: bool = False,
    key: jax.Array | None = None,
    *,
    through: Callable[[Render], Render] = lambda render: render,
) -> np.ndarray:
    """As `halftone_any_size`, but gives each pixel's uint8 index in the palette, as files do."""
    spec, pixels = lookup(method), as_image(image, colour=True)
    return _each_padded(through(_indices), pixels, spec, _tones(spec, None, linear, palette), key)


def _each_padded(
    render: Render,
    pixels: Image,
    spec: Spec,
    tones: Tones | Inks,
    key: jax.Array | None,
) -> np.ndarray:
    batch, (height, width) = _batch_and_size(pixels, tones)
    seeds = None if key is None else np.asarray(seeds_of(key, batch))
    padded = np.zeros(
        (*_padded_shape(height, width, bool(tones.channels)), *tones.channels), pixels.dtype
    )
    size, results = np.array([height, width], np.int32), []
    of_padded = Partial(render, spec=spec, tones=tones, size=size)
    costs = {"work": _work(spec, tones), "at_once": _at_once(spec, height, width)}
    for index in np.ndindex(batch):
        padded[:height, :width] = pixels[index]
        seed = None if seeds is None else seeds[index]
        dots = cores.over_batch(of_padded, (), padded, seed, **costs)
        results.append(np.asarray(dots)[:height, :width])
    if not results:
        return np.asarray(render(pixels, None, spec, tones, None))
    return np.reshape(results, (*batch, *results[0].shape)) if batch else results[0]


def _padded_shape(height: int, width: int, colour: bool) -> tuple[int, ...]:
    """Powers of two for the usual sizes; finer steps where padding would cost much memory."""
    lengths = height, width
    powers = [1 << (length - 1).bit_length() for length in lengths]
    if colour and max(powers) <= 2048:  # These programs take longer to load than to pad for.
        return (max(512, *powers),) * 2
    if max(powers) <= 4096:
        return tuple(max(512, power) for power in powers)
    steps = [max(1, power // 16) for power in powers]
    return tuple(length + -length % step for length, step in zip(lengths, steps, strict=True))


def _tones(spec: Spec, levels: Levels | None, linear: bool, palette: Any) -> Tones | Inks:
    if palette is None:
        tones: Tones | Inks
        tones = Tones.of(getattr(spec, "levels", 2) if levels is None else levels, linear)
    elif levels is None:
        tones = Inks.of(as_palette(palette), bool(linear))
    else:
        raise ValueError("give levels or a palette, not both")
    if type(spec) in _TWO_LEVEL_ENGINES and not tones.is_black_and_white:
        raise ValueError(
            f"{type(spec).__name__} makes black and white only; "
            f"{'levels need' if palette is None else 'a palette needs'} a screen or a kernel"
        )
    return tones


def _work(spec: Spec, tones: Tones | Inks) -> int:
    """See `cores.over_batch`. Gray screens run at the speed of memory, and gain nothing by it."""
    if isinstance(spec, ordered.Pointwise):
        return 32 if tones.channels else 0
    return 32 if isinstance(spec, DBS) else 1


def _at_once(spec: Spec, height: int, width: int) -> int:
    """About how many pixels of an image the method can decide in one step."""
    if isinstance(spec, Kernel) and not spec.serpentine:
        return max(1, min(height, width // BLOCK))
    if spec.family == "error_diffusion":
        return 1
    return max(1, height * width // {"dot_diffusion": 64, "iterative": 1024}.get(spec.family, 1))


def _batch_and_size(image: Image, tones: Tones | Inks) -> tuple[tuple[int, ...], tuple[int, ...]]:
    shape = image.shape[: image.ndim - len(tones.channels)]
    return shape[:-2], shape[-2:]


@jax.jit(static_argnames="as_indices")
def _render(
    image: jax.Array,
    seeds: jax.Array | None,
    spec: Spec,
    tones: Any,
    size: jax.Array | None,
    as_indices: bool = False,
) -> jax.Array:
    """`size` is the part of a padded image that is real."""
    batch, shape = _batch_and_size(image, tones)
    if not image.size:
        return jnp.zeros((*batch, *shape), jnp.uint8) if as_indices else image
    gray = tones.to_mixing_scale(lax.stop_gradient(image).reshape(-1, *shape, *tones.channels))
    seeds = seeds_of(None, gray.shape[:1]) if seeds is None else seeds.ravel()
    size = jnp.array(shape, jnp.int32) if size is None else size
    ranks = _ranks(gray, spec, tones, seeds, size).reshape(*batch, *shape)
    return tones.indices(ranks) if as_indices else tones.paint(ranks, image.dtype)


def _indices(*args: Any, **keywords: Any) -> jax.Array:
    return _render(*args, **keywords, as_indices=True)


def _ranks(gray: jax.Array, spec: Spec, tones: Any, seeds: jax.Array, size: jax.Array) -> jax.Array:
    """Which tone each pixel takes, counted from the darkest."""
    if isinstance(spec, ordered.Pointwise) and isinstance(tones, Inks):
        return ordered.colour_dither(gray, spec, seeds, tones, size)
    match spec:
        case ordered.Screen():
            return ordered.screen_dither(gray, spec, tones)
        case ordered.RimmedScreen():
            return ordered.rim_dither(gray, spec, tones)
        case ordered.RandomDither():
            return ordered.random_dither(gray, seeds, tones)
        case Kernel():
            engine = functools.partial(
                diffuse_fixed, taps=spec.taps, serpentine=spec.serpentine, bounds=spec.bounds
            )
            shares = jnp.tile(to_shares(spec.fractions), (len(gray), 1))
            return _with_vmap_as_batch(engine)(gray, shares, size, tones)
        case VariableKernel():
            engine = functools.partial(diffuse_variable, kernel=spec)
            return _with_vmap_as_batch(engine)(gray, seeds, size, tones)
        case _:
            search = _TWO_LEVEL_ENGINES[type(spec)]
            batched = _with_vmap_as_batch(lambda gray, seeds, size: search(gray, spec, size, seeds))
            return batched(gray, seeds, size)


def _with_vmap_as_batch(engine: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Makes `vmap` lengthen the batch of `engine(gray, per_image, *shared)`, for its layout."""
    wrapped = jax.custom_batching.custom_vmap(lambda *args: engine(*args).astype(jnp.uint8))

    @wrapped.def_vmap
    def longer_batch(count: int, mapped: list[bool], *args: jax.Array) -> tuple[Any, bool]:
        gray, per_image = (
            lax.collapse(arg if is_mapped else lax.broadcast(arg, (count,)), 0, 2)
            for arg, is_mapped in zip(args[:2], mapped[:2], strict=True)
        )
        shape = count, args[0].shape[mapped[0]], *gray.shape[1:3]
        if not count:
            return jnp.zeros(shape, jnp.uint8), True
        return wrapped(gray, per_image, *args[2:]).reshape(shape), True

    return wrapped
