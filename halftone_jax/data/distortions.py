"""What happens to a halftone after it is made: printing, scanning, noise, JPEG and cropping.

A distortion is data, written `name:value` or `name:low-high`. Each image of a batch draws its own
value from the range, and all come out at one size.
"""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from halftone_jax.core import jax_pixels
from halftone_jax.data import jpeg, optics, printing

Plane = Float[Array, "h w"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Distortion:
    """One step, with the range that its strength is drawn from, uniformly.

    Attributes:
        kind: One of
            `noise`: Gaussian, of this variance, not clipped. Gives floats.
            `scale`: by this factor, bilinearly, thresholded again. Gives the central window that
            every factor fills, at most the input's size.
            `rotate`: anticlockwise by these degrees, bilinearly, thresholded again. Gives the
            central window that every angle fills.
            `quarter_turns`: this many, anticlockwise, of a square image.
            `jpeg`: saved at this quality and decoded. Gives floats.
            `crop`: a square of this side, at a random place.
            `threshold`: at one half. It takes no value.
            The steps of printing and scanning, which all give floats:
            `screen`: printed with a screen of this pitch at 45 degrees, and sharply scanned.
            `dot_gain`: ink spreads, so that a checkerboard gets this much darker.
            `paper`: grain whose deviation is this share of the brightness.
            `blur`: Gaussian, with this deviation in pixels.
            `warp`: long waves move the pixels by up to this many.
            `sample`: as `scale`, but not thresholded. Without a `blur` before it, it aliases.
            `sharpen`: an unsharp mask of this amount, not clipped.
    """

    kind: str
    low: float = 0
    high: float = 0

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ValueError(f"no distortion {self.kind!r}; choose from {', '.join(_KINDS)}")
        kind = _KINDS[self.kind]
        if not kind.least <= self.low <= self.high <= kind.most:
            raise ValueError(
                f"{self}: the value must lie in {kind.least:g} to {kind.most:g}, the lower first"
            )
        if kind.whole and (self.low % 1 or self.high % 1):
            raise ValueError(f"{self}: the value must be a whole number")
        if self.kind == "crop" and self.low != self.high:
            raise ValueError(f"{self}: a batch has one size, so give one side, such as crop:64")

    def __str__(self) -> str:
        if self.kind == "threshold":
            return self.kind
        return f"{self.kind}:{self.low:g}" + (f"-{self.high:g}" if self.high != self.low else "")


def parse(text: str) -> tuple[Distortion, ...]:
    """Reads steps joined by `+`, such as "scale:1-3" or "noise:0.5+threshold". "" has none."""
    number = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*"
    steps = []
    for step in text.lower().split("+") if text.strip() else ():
        if step.strip() == "threshold":
            steps.append(Distortion("threshold"))
        elif match := re.fullmatch(rf"\s*(\w+)\s*:{number}(?:-{number})?", step):
            steps.append(Distortion(match[1], float(match[2]), float(match[3] or match[2])))
        else:
            raise ValueError(
                f"cannot read the distortion {step!r}; write it like noise:1, scale:1-3, "
                "rotate:0-10, quarter_turns:0-3, jpeg:75, crop:64 or noise:1+threshold"
            )
    return tuple(steps)


def distort(
    key: jax.Array, halftones: jax_pixels.Image, steps: str | tuple[Distortion, ...]
) -> jax.Array:
    """Applies the steps in turn to images [..., height, width].

    Args:
        key: One key, or one per image, which makes each result independent of its batch.
        halftones: See `jax_pixels.Image`. Floats may lie outside [0, 1].
        steps: Distortions, or text for `parse`.

    Returns:
        Bool after a step that thresholds, float32 after one that adds gray levels, and otherwise
        the input's dtype.
    """
    images = jax_pixels.as_image(halftones, check_range=False)
    distorted = _distort_batch(key, images, parse(steps) if isinstance(steps, str) else steps)
    return jax.block_until_ready(distorted)  # The caller may refill its array.


@jax.jit
def _distort_batch(key: jax.Array, images: jax.Array, steps: tuple[Distortion, ...]) -> jax.Array:
    batch = images.shape[:-2]
    keys = key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
    keys = keys if keys.shape == batch else jax.random.split(keys, batch)

    def distort_one(key: jax.Array, image: jax.Array) -> jax.Array:
        for index, step in enumerate(steps):
            value_key, step_key = jax.random.split(jax.random.fold_in(key, index))
            image = _KINDS[step.kind].apply(step_key, image, _draw(value_key, step), step)
        return image

    distorted = jax.vmap(distort_one)(keys.ravel(), images.reshape(-1, *images.shape[-2:]))
    return distorted.reshape(batch + distorted.shape[1:])


def _draw(key: jax.Array, step: Distortion) -> jax.Array:
    if _KINDS[step.kind].whole:
        return jax.random.randint(key, (), int(step.low), int(step.high) + 1)
    return jax.random.uniform(key, minval=step.low, maxval=step.high)


def _noise(key: jax.Array, image: jax.Array, variance: jax.Array, _: Distortion) -> Plane:
    return jax_pixels.to_unit(image) + jnp.sqrt(variance) * optics.normal_noise(key, image.shape)


def _scale(key: jax.Array, image: jax.Array, factor: jax.Array, step: Distortion) -> jax.Array:
    return _sample(key, image, factor, step) >= 0.5


def _sample(_: jax.Array, image: jax.Array, factor: jax.Array, step: Distortion) -> jax.Array:
    def resample_rows(plane: Plane) -> Plane:
        size = len(plane)
        places = _centred(max(int(size * min(step.low, 1)), 1)) / factor + (size - 1) / 2
        above, weight = optics.split_place(places, size)
        rows = jnp.take(plane, above, axis=0, mode="clip")
        return rows + weight[:, None] * (jnp.take(plane, above + 1, axis=0, mode="clip") - rows)

    # Bilinear scaling is separable, and whole rows are much cheaper to gather than pixels.
    return resample_rows(resample_rows(jax_pixels.to_unit(image).T).T)


def _rotate(_: jax.Array, image: jax.Array, degrees: jax.Array, step: Distortion) -> jax.Array:
    height, width = image.shape
    angles = np.radians(np.linspace(step.low, step.high, 1441))
    cos, sin = np.abs(np.cos(angles)), np.abs(np.sin(angles))
    shrink = np.min([height / (height * cos + width * sin), width / (width * cos + height * sin)])
    y = _centred(max(int(height * shrink + 1e-6), 1))[:, None]
    x = _centred(max(int(width * shrink + 1e-6), 1))[None, :]
    turn_cos, turn_sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    rows = y * turn_cos + x * turn_sin + (height - 1) / 2
    cols = x * turn_cos - y * turn_sin + (width - 1) / 2
    return optics.look_up(jax_pixels.to_unit(image), rows, cols) >= 0.5


def _centred(size: int) -> jax.Array:
    return jnp.arange(size, dtype=jnp.float32) - (size - 1) / 2


def _quarter_turns(_: jax.Array, image: jax.Array, turns: jax.Array, step: Distortion) -> jax.Array:
    if image.shape[0] != image.shape[1]:
        raise ValueError(f"{step} needs square images, got {image.shape}")
    return jax.lax.select_n(turns, *(jnp.rot90(image, count) for count in range(4)))


def _jpeg(_: jax.Array, image: jax.Array, quality: jax.Array, step: Distortion) -> Plane:
    return jpeg.round_trip(jax_pixels.to_unit(image), quality)


def _crop(key: jax.Array, image: jax.Array, _: jax.Array, step: Distortion) -> jax.Array:
    side = int(step.low)
    if side > min(image.shape):
        raise ValueError(f"{step} does not fit in images of {image.shape[0]}x{image.shape[1]}")
    corner = jax.random.randint(key, (2,), 0, jnp.array(image.shape) - side + 1)
    return jax.lax.dynamic_slice(image, tuple(corner), (side, side))


def _threshold(_: jax.Array, image: jax.Array, value: jax.Array, step: Distortion) -> jax.Array:
    return jax_pixels.to_unit(image) >= 0.5


def _screen(key: jax.Array, image: jax.Array, pitch: jax.Array, _: Distortion) -> Plane:
    picture = jnp.clip(jax_pixels.to_unit(image), 0, 1)
    scan = printing.print_and_scan(key, picture, printing.Press(pitch), printing.Scanner(blur=0.3))
    return jax_pixels.to_unit(scan.pixels)


def _dot_gain(_: jax.Array, image: jax.Array, gain: jax.Array, step: Distortion) -> Plane:
    ink = 1 - jnp.clip(jax_pixels.to_unit(image), 0, 1)
    padded = jnp.pad(ink, 1, "edge")
    beside = (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]) / 4
    return (1 - ink) * (1 - 2 * gain * beside)


def _paper(key: jax.Array, image: jax.Array, deviation: jax.Array, _: Distortion) -> Plane:
    return jax_pixels.to_unit(image) * (1 + deviation * optics.grain(key, image.shape))


def _blur(_: jax.Array, image: jax.Array, sigma: jax.Array, step: Distortion) -> Plane:
    return optics.gaussian_blur(jax_pixels.to_unit(image), sigma, radius=math.ceil(4 * step.high))


def _warp(key: jax.Array, image: jax.Array, pixels: jax.Array, _: Distortion) -> Plane:
    places = optics.places_on_sheet(key, image.shape, warp=pixels)
    return optics.look_up(jax_pixels.to_unit(image), *places)


def _sharpen(_: jax.Array, image: jax.Array, amount: jax.Array, step: Distortion) -> Plane:
    return optics.sharpen(jax_pixels.to_unit(image), amount)


class _Kind(NamedTuple):
    apply: Callable[[jax.Array, jax.Array, jax.Array, Distortion], jax.Array]
    least: float
    most: float
    whole: bool = False


_KINDS = {
    "noise": _Kind(_noise, 0, 100),
    "scale": _Kind(_scale, 0.05, 20),
    "rotate": _Kind(_rotate, -360, 360),
    "quarter_turns": _Kind(_quarter_turns, 0, 3, whole=True),
    "jpeg": _Kind(_jpeg, 1, 100, whole=True),
    "crop": _Kind(_crop, 5, math.inf, whole=True),
    "threshold": _Kind(_threshold, 0, 0),
    "screen": _Kind(_screen, 1.5, 100),
    "dot_gain": _Kind(_dot_gain, 0, 0.5),
    "paper": _Kind(_paper, 0, 1),
    "blur": _Kind(_blur, 0, 10),
    "warp": _Kind(_warp, 0, 20),
    "sample": _Kind(_sample, 0.05, 20),
    "sharpen": _Kind(_sharpen, 0, 10),
}
