"""Effective patches: the parts of a halftone that show its method best (Guo, section II-A).

The paper keeps a patch whose SHA curves correlate with those of a standard patch, mid-gray by DBS.
That keeps nothing of some ordered dithers, so each image also keeps its best few.
"""

import functools
import json
from importlib import resources
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from halftone_jax.core import backend, cores, jax_pixels
from halftone_jax.features.sha import BYTES_PER_PIXEL, SHA, SMALLEST, sha
from halftone_jax.methods.halftoning import halftone as render

RULES = ("sha", "entropy", "random")
CORRELATIONS = ("agreement", "joined", "mean", "standardised")
"""Readings of the paper's one coefficient for three curves. See `correlate`."""

CORRELATION = "agreement"
THRESHOLD, CLUSTERED_THRESHOLD = 0.7, 0.4
"""The paper's least correlation for dispersed dots, and for clustered ones."""

PAPER_SIZE, FLOOR = 32, 16
_ENTROPY_WINDOW = 5


class Patches(NamedTuple):
    """Every candidate of each image. `pixels[kept]` are the effective patches.

    Attributes:
        pixels: In the halftone's dtype.
        corners: The top row and left column of each.
        scores: Higher is better; a patch of one flat tone has -inf.
        kept: Which are effective.
    """

    pixels: Array
    corners: Int[Array, "*b n 2"]
    scores: Float[Array, "*b n"]
    kept: Bool[Array, "*b n"]


def select_patches(
    halftone: ArrayLike,
    *,
    size: int = PAPER_SIZE,
    rule: str = "sha",
    correlation: str = CORRELATION,
    threshold: float = THRESHOLD,
    floor: int = FLOOR,
    random_offsets: bool = False,
    key: jax.Array | None = None,
) -> Patches:
    """Cuts halftones [..., height, width] into patches and marks the effective ones.

    Args:
        halftone: In any image dtype.
        size: The side of a patch.
        rule: See `score_patches`.
        correlation: Of the "sha" rule. See `correlate`.
        threshold: Under the "sha" rule, every patch that scores higher is kept.
        floor: The best this many are kept under every rule, unless they are of one flat tone.
        random_offsets: Whether to cut as many patches as the grid has, but anywhere, so that they
            meet a screen at every phase.
        key: For random offsets and the "random" rule: one key for all images, or a key per image.
            None stands for `jax.random.key(0)`.
    """
    image = jax_pixels.as_dots(halftone)
    check_selection(size, rule, correlation, floor)
    key = jax.random.key(0) if key is None else key
    key = jax.random.wrap_key_data(key) if key.dtype == jnp.uint32 else key  # From PRNGKey.
    if key.shape not in ((), image.shape[:-2]):
        raise ValueError(f"pass one key, or keys of shape {image.shape[:-2]}; got {key.shape}")
    select = Partial(_selector(size, rule, correlation, floor, random_offsets), threshold)
    return cores.over_batch(
        select, image.shape[:-2], image, jnp.broadcast_to(key, image.shape[:-2]), work=0
    )


def check_selection(size: int, rule: str, correlation: str, floor: int) -> None:
    """Raises a ValueError for settings that `select_patches` cannot work with."""
    for name, value, known in ("rule", rule, RULES), ("correlation", correlation, CORRELATIONS):
        if value not in known:
            raise ValueError(f"the patch {name} must be one of {', '.join(known)}, got {value!r}")
    if size < SMALLEST or floor < 0:
        raise ValueError(
            f"patches need a size of {SMALLEST} or more and a floor of 0 or more, "
            f"got {size} and {floor}"
        )


def tiles(image: jax_pixels.Image, size: int) -> jax_pixels.Image:
    """The whole size x size squares of a grid, in reading order, as [..., n, size, size]."""
    *batch, height, width = image.shape
    rows, columns = height // size, width // size
    if not rows or not columns:
        raise ValueError(f"a {height}x{width} image is too small for a {size}x{size} patch")
    grid = image[..., : rows * size, : columns * size].reshape(*batch, rows, size, columns, size)
    return grid.swapaxes(-3, -2).reshape(*batch, rows * columns, size, size)


@jax.jit(static_argnames=("rule", "correlation"))
def score_patches(
    key: jax.Array, patches: jax_pixels.Image, *, rule: str, correlation: str = CORRELATION
) -> Float[Array, " n"]:
    """Scores the patches [n, size, size] of one image.

    Args:
        key: Used by the "random" rule alone.
        patches: In any image dtype.
        rule: "sha" is the correlation with the standard patch. The baseline "entropy" is a patch's
            rank by the mean of its local binary entropy, less its rank by the variance.
        correlation: Of the "sha" rule. See `correlate`.
    """
    if rule == "sha":
        plain = correlation == "standardised"
        standard = standard_curves(patches.shape[-1], plain)
        scores = correlate(_curves(patches, plain), standard, correlation)
    elif rule == "entropy":
        entropy = _local_entropy(jax_pixels.to_unit(patches))
        scores = (_ranks(entropy.mean((1, 2))) - _ranks(entropy.var((1, 2)))).astype(jnp.float32)
    else:
        scores = jax.random.uniform(key, (len(patches),))
    return jnp.where((patches == patches[:, :1, :1]).all((1, 2)), -jnp.inf, scores)


def correlate(curves: SHA, standard: SHA, reading: str) -> Float[Array, " n"]:
    """One coefficient from each patch's directional distribution, spectrum and anisotropy.

    Args:
        curves: Of n patches.
        standard: Of the standard patch.
        reading: "agreement" is the mean over the three curves of 2 a.b / (a.a + b.b), which is 1
            only for equal curves. Unlike Pearson's r, it can compare level curves, as two of the
            standard's are. "mean" is the mean of three Pearson's r, and "joined" is the r of the
            curves end to end. "standardised" is that too, after each is scaled to mean 0 and
            variance 1; it takes the directional distribution of eq. 1 with radii 1 and 4.
    """
    ours, theirs = curves[:3], [jnp.asarray(curve)[None] for curve in standard[:3]]
    if reading in ("agreement", "mean"):
        coefficient = _agreement if reading == "agreement" else _pearson
        return jnp.mean(jnp.stack(list(map(coefficient, ours, theirs, strict=True))), axis=0)
    prepare = _standardised if reading == "standardised" else jnp.asarray
    return _pearson(*(jnp.concatenate([*map(prepare, parts)], -1) for parts in (ours, theirs)))


@jax.jit(static_argnames="rule")
def keep(scores: Float[Array, " n"], *, rule: str, threshold: float, floor: int) -> Array:
    """Which of one image's patches are effective. See `select_patches`."""
    passes = (scores > threshold) & (rule == "sha")
    return (passes | (_ranks(-scores) < floor)) & jnp.isfinite(scores)


@functools.cache
def standard_curves(size: int, plain: bool = False) -> SHA:
    """`measure_standard`. That takes a second to compile, so the paper's size is stored."""
    if size != PAPER_SIZE:
        return measure_standard(size, plain)
    stored = json.loads((resources.files(__package__) / "standard_patch.json").read_bytes())
    stored["ddf"] = stored["plain_ddf" if plain else "ddf"]
    return SHA(*(np.float32(stored[name]) for name in SHA._fields))  # type: ignore[arg-type]


def measure_standard(size: int, plain: bool = False) -> SHA:
    """The mean curves of 64 standard patches: DBS halftones of the gray level 128.

    `plain` gives the directional distribution of the "standardised" correlation.
    """
    with jax.core.eval_context():  # A constant, even if first asked for under jit.
        dots = np.asarray(render(np.full((8 * size, 8 * size), 128, np.uint8), "dbs"))
        curves = _curves(tiles(dots, size), plain)
        return jax.tree.map(lambda curve: np.asarray(curve).mean(0), curves)


def _curves(patches: jax_pixels.Image, plain: bool) -> SHA:
    return sha(patches, radii=(1, 4), by_distance=False) if plain else sha(patches)


@functools.cache
def _selector(*settings: Any) -> Any:
    return jax.jit(functools.partial(_select, *settings))


def _select(
    size: int,
    rule: str,
    correlation: str,
    floor: int,
    anywhere: bool,
    threshold: float,
    image: Array,
    keys: Array,
) -> Patches:
    *batch, height, width = image.shape

    def of_image(key: Array, image: Array) -> Patches:
        place_key, score_key = jax.random.split(key)
        pixels = jnp.asarray(tiles(image, size))
        corners = size * jnp.indices((height // size, width // size)).reshape(2, -1).T
        if anywhere:
            limits = jnp.array([[height, width]]) - size + 1
            corners = jax.random.randint(place_key, corners.shape, 0, limits)
            pixels = jax.vmap(lambda at: jax.lax.dynamic_slice(image, at, (size, size)))(corners)
        scores = score_patches(score_key, pixels, rule=rule, correlation=correlation)
        kept = keep(scores, rule=rule, threshold=threshold, floor=floor)
        return Patches(pixels, corners, scores, kept)

    images = keys.ravel(), image.reshape(-1, height, width)
    patches = backend.map_items(
        of_image, *images, item_bytes=BYTES_PER_PIXEL * height * width, alone=True
    )
    return jax.tree.map(lambda field: field.reshape(*batch, *field.shape[1:]), patches)


def _agreement(ours: Array, theirs: Array) -> Array:
    return 2 * (ours * theirs).sum(-1) / (ours**2 + theirs**2).sum(-1)


def _pearson(ours: Array, theirs: Array) -> Array:
    return (_standardised(ours) * _standardised(theirs)).mean(-1)


def _standardised(curve: Array) -> Array:
    """With mean 0 and variance 1, or else all 0."""
    centred = curve - curve.mean(-1, keepdims=True)
    deviation = curve.std(-1, keepdims=True)
    varies = deviation > 1e-4 * curve.max(-1, keepdims=True)  # By more than its rounding.
    return centred / jnp.where(varies, deviation, jnp.inf)


def _local_entropy(gray: Array) -> Array:
    """The binary entropy of the share of white in each window that lies inside the patch."""
    count = gray.shape[-1] - _ENTROPY_WINDOW + 1
    rows = sum(gray[:, top : top + count] for top in range(_ENTROPY_WINDOW))
    sums = sum(jnp.asarray(rows)[..., left : left + count] for left in range(_ENTROPY_WINDOW))
    white = jnp.clip(sums / _ENTROPY_WINDOW**2, 0, 1)
    return jax.scipy.special.entr(white) + jax.scipy.special.entr(1 - white)


def _ranks(values: Array) -> Array:
    return jnp.argsort(jnp.argsort(values))
