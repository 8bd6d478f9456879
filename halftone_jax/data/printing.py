"""A model of printing a picture with periodic screens, and of scanning the sheet.

Lengths are in the scan's pixels, and the picture has the scan's size. Angles are in degrees,
anticlockwise. Every setting may be traced, so one compilation serves all presses and scanners.
"""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, UInt8

from halftone_jax.core import jax_pixels
from halftone_jax.data import jpeg, optics

Output = Literal["gray", "colour", "bilevel"]

DOT_SHAPES = "euclidean", "round", "elliptical", "square", "diamond", "line"
_SHAPE_SHARES = 0.36, 0.22, 0.24, 0.06, 0.07, 0.05
_FINENESS = 3  # The sheet is drawn this many times finer than it is scanned.
_CELL = 64  # The side of the table that holds one dot's thresholds.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# What solid cyan, magenta, yellow and black pass of red, green and blue.
_PURE_INKS = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 0]], np.float32)
_PRESS_INKS = np.array(
    [[0.05, 0.62, 0.9], [0.9, 0.08, 0.52], [1, 0.93, 0.08], [0.13, 0.12, 0.12]], np.float32
)


class Press(NamedTuple):
    """How a picture is printed. A gray one gets the last ink alone, and a colour one all four.

    Attributes:
        pitch: From dot to dot: one value, or one each for cyan, magenta, yellow and black.
        angles: Of the rows of dots of each ink.
        dot_shape: An index into `DOT_SHAPES`.
        dot_gain: How much more than half of the paper a dot of one half covers.
        roughness: The deviation of a dot's rim, as a share of the range of tones.
        black_share: How much of the gray that all three colours share is printed in black.
        inks: [4, 3]: the share of red, green and blue that each passes. Overlaps multiply.
        paper: Its red, green and blue.
        grain: The deviation of the paper's brightness, as a share of it.
    """

    pitch: ArrayLike = 6.0
    angles: ArrayLike = np.array([15, 75, 0, 45], np.float32)
    dot_shape: ArrayLike = 0
    dot_gain: ArrayLike = 0.0
    roughness: ArrayLike = 0.0
    black_share: ArrayLike = 0.7
    inks: ArrayLike = _PURE_INKS
    paper: ArrayLike = np.ones(3, np.float32)
    grain: ArrayLike = 0.0


class Scanner(NamedTuple):
    """How a sheet is scanned.

    Attributes:
        blur: The deviation of the optics, up to 1.5. Too little lets a fine screen alias.
        skew: How far the sheet is turned.
        warp: The most that long waves move a place on the sheet.
        gamma: The file holds the light raised to one over this.
        noise: The sensor's deviation, as a share of white.
        sharpening: The amount of an unsharp mask.
        jpeg_quality: Of a gray or colour file. 0 saves it without loss.
        threshold: Of a bilevel file, as a share of the way from black ink's light to paper's.
    """

    blur: ArrayLike = 0.6
    skew: ArrayLike = 0.0
    warp: ArrayLike = 0.0
    gamma: ArrayLike = 1.0
    noise: ArrayLike = 0.0
    sharpening: ArrayLike = 0.0
    jpeg_quality: ArrayLike = 0
    threshold: ArrayLike = 0.5


class Scan(NamedTuple):
    """A scanned print: [height, width], or [3, height, width] in colour.

    Attributes:
        pixels: The file. A bilevel one holds 0 and 255.
        reference: The picture in continuous tone, through the same inks, geometry and optics, but
            without grain, noise, JPEG or a threshold.
    """

    pixels: UInt8[Array, "*c h w"]
    reference: UInt8[Array, "*c h w"]
    press: Press
    scanner: Scanner


def print_and_scan(
    key: jax.Array,
    picture: jax_pixels.Image,
    press: Press,
    scanner: Scanner,
    *,
    output: Output = "gray",
) -> Scan:
    """Prints a picture, [height, width] with one ink or [3, height, width] with four, and scans it.

    Args:
        key: Draws the screens' phases, the warp, the grain and the noise.
        picture: In any image dtype.
        press: See `Press`.
        scanner: See `Scanner`.
        output: The kind of file.
    """
    if picture.shape[:-2] not in ((), (3,)):
        raise ValueError(f"expected [height, width] or [3, height, width], got {picture.shape}")
    if output not in ("gray", "colour", "bilevel"):
        raise ValueError(f"the output is gray, colour or bilevel, not {output!r}")
    scan = _print_and_scan(key, jax_pixels.as_image(picture), press, scanner, output)
    return jax.block_until_ready(scan)  # The caller may refill its array.


@functools.partial(jax.jit, static_argnames="output")
def _print_and_scan(
    key: jax.Array, picture: jax_pixels.Image, press: Press, scanner: Scanner, output: Output
) -> Scan:
    shape, (place_key, ink_key, paper_key, noise_key) = picture.shape[-2:], jax.random.split(key, 4)
    places = functools.partial(
        optics.places_on_sheet, place_key, shape, skew=scanner.skew, warp=scanner.warp
    )
    tones = _separate(optics.look_up(jax_pixels.to_unit(picture), *places()), press.black_share)
    tones = jax.lax.optimization_barrier(_with_dot_gain(tones, press.dot_gain))
    dots = _plates(ink_key, tones, places(fineness=_FINENESS), press)

    def seen(cover: Array) -> Array:
        sigma = _FINENESS * jnp.asarray(scanner.blur)
        light = _light(cover, press, output)
        return optics.gaussian_blur(light, sigma, radius=4 * _FINENESS, stride=_FINENESS)

    def encoded(light: Array) -> Array:
        return jnp.maximum(light, 1e-6) ** (1 / jnp.asarray(scanner.gamma))

    scan = encoded(seen(dots) * (1 + press.grain * optics.grain(paper_key, shape))[None])
    scan += scanner.noise * optics.normal_noise(noise_key, scan.shape)
    scan = optics.sharpen(scan, scanner.sharpening)
    reference = optics.sharpen(encoded(seen(_finer(tones))), scanner.sharpening)
    if output == "bilevel":
        paper, ink = _light(jnp.array([[[0.0, 1.0]]]), press, output).ravel()
        scan = (scan > encoded(ink + scanner.threshold * (paper - ink))).astype(jnp.float32)
    else:
        quality = jnp.asarray(scanner.jpeg_quality)
        scan = jax.lax.cond(quality > 0, jpeg.round_trip_planes, lambda x, _: x, scan, quality)
    pixels, reference = (
        jnp.round(255 * jnp.clip(planes if output == "colour" else planes[0], 0, 1)).astype("uint8")
        for planes in (scan, reference)
    )
    return Scan(pixels, reference, press, scanner)


@jax.jit
def random_settings(
    key: jax.Array, pitches: tuple[float, float] = (3.0, 12.0)
) -> tuple[Press, Scanner]:
    """A press and a scanner, from ideal to poor. The pitch is log-uniform in `pitches`.

    There is no skew, so the picture stays where it is; the screens have any angle.
    """
    draws = iter(jax.random.uniform(key, (48,)))

    def between(low: ArrayLike, high: ArrayLike) -> Array:
        return low + next(draws) * (jnp.asarray(high) - low)

    def sometimes(share: float, low: float, high: float, otherwise: float = 0) -> Array:
        return jnp.where(next(draws) < share, between(low, high), otherwise)

    def several(count: int, low: float, high: float) -> Array:
        return jnp.stack([between(low, high) for _ in range(count)])

    pitch = jnp.exp(between(*jnp.log(jnp.array(pitches))))
    # Black mostly lies near 45 degrees. The dark inks are 30 apart, in either order.
    black = sometimes(0.6, 0, 90, otherwise=45) + between(-2, 2)
    order = jnp.where(next(draws) < 0.5, 1, -1)
    wear = sometimes(0.75, 0, 1)
    press = Press(
        pitch=pitch * (1 + sometimes(0.3, 0, 0.08) * several(4, -1, 1) * np.array([1, 1, 1, 0])),
        angles=(black + order * np.array([-30, 30, -45, 0])) % 180,
        dot_shape=jnp.searchsorted(np.cumsum(_SHAPE_SHARES[:-1]), next(draws)),
        dot_gain=between(-0.03, 0.2),
        roughness=wear * between(0, 0.07),
        black_share=sometimes(0.9, 0.2, 1),
        inks=_PURE_INKS + sometimes(0.85, 0.3, 1.2) * (_PRESS_INKS - _PURE_INKS),
        paper=1 - sometimes(0.8, 0, 0.2) - wear * several(3, 0, 1) * np.array([0.02, 0.05, 0.15]),
        grain=wear * between(0, 0.02),
    )
    scanner = Scanner(
        blur=between(0.3, jnp.clip(0.25 * pitch, 0.55, 1.5)),
        warp=sometimes(0.5, 0, 0.8),
        gamma=sometimes(0.3, 1, 2, otherwise=1),
        noise=0.03 * next(draws) ** 2,
        sharpening=sometimes(0.25, 0, 1.2),
        jpeg_quality=sometimes(0.3, 60, 96).astype(jnp.int32),
        threshold=between(0.42, 0.58),
    )
    return press, scanner


def random_scan(
    key: jax.Array,
    picture: jax_pixels.Image,
    *,
    output: Output = "gray",
    pitches: tuple[float, float] = (3.0, 12.0),
) -> Scan:
    """`print_and_scan` with `random_settings`. It compiles once for each shape and output."""
    settings_key, scan_key = jax.random.split(key)
    return print_and_scan(scan_key, picture, *random_settings(settings_key, pitches), output=output)


def _with_dot_gain(cover: Array, gain: ArrayLike) -> Array:
    """The share of the paper under ink once it has spread: `gain` more where it was one half."""
    return jnp.clip(cover + 4 * gain * cover * (1 - cover), 0, 1)


def _separate(picture: Array, black_share: ArrayLike) -> Float[Array, "inks h w"]:
    """How much of the paper each ink is to cover. With pure inks that gives the picture."""
    if picture.ndim == 2:
        return 1 - picture[None]
    shared = 1 - picture.max(0, keepdims=True)
    # Presses that use little black keep it for the shadows.
    black = black_share * shared * (black_share + (1 - black_share) * shared)
    return jnp.concatenate([1 - picture / jnp.maximum(1 - black, 1e-4), black])


def _plates(key: jax.Array, tones: Array, places: tuple[Array, Array], press: Press) -> Array:
    """Each ink's dots on the fine sheet, 1 where they cover it."""
    count, (phase_key, rim_key) = len(tones), jax.random.split(key)
    pitch, angles = (
        jnp.broadcast_to(jnp.asarray(values, jnp.float32), (4,))[-count:, None, None]
        for values in (press.pitch, press.angles)
    )
    cos, sin = (turn(jnp.radians(angles)) / pitch for turn in (jnp.cos, jnp.sin))
    phases = jax.random.uniform(phase_key, (2, count, 1, 1))
    cos, sin, phases = jax.lax.optimization_barrier((cos, sin, phases))
    rows, cols = (axis[None] for axis in places)
    along, across = (
        jnp.floor(_CELL * cycles).astype(jnp.int32) & (_CELL - 1)
        for cycles in (cols * cos - rows * sin + phases[0], cols * sin + rows * cos + phases[1])
    )
    table = jnp.asarray(_dot_thresholds())[jnp.asarray(press.dot_shape)]
    thresholds = jnp.take(table, across * _CELL + along, mode="clip")

    ragged = press.roughness * optics.normal_noise(rim_key, tones.shape)
    cover = _finer(tones + ragged * jnp.sqrt(jnp.maximum(4 * tones * (1 - tones), 0)))
    # A rim crosses a fine pixel within this range of tones; a hard one would alias there. It
    # narrows toward paper and solid ink, so that the mean cover is exact.
    rim = jnp.clip(2 * jnp.minimum(cover, 1 - cover), 1e-6, 2 / (_FINENESS * pitch))
    return jnp.clip((cover - thresholds) / rim + 0.5, 0, 1)


def _finer(planes: Array) -> Array:
    """Enlarges by `_FINENESS`, bilinearly."""

    def down_columns(planes: Array) -> Array:
        padded = jax.lax.optimization_barrier(jnp.pad(planes, ((0, 0), (1, 1), (0, 0)), "edge"))
        shifts = ((np.arange(_FINENESS) - _FINENESS // 2) / _FINENESS).reshape(1, 1, -1, 1)
        before, after = (np.maximum(sign * shifts, 0).astype(np.float32) for sign in (-1, 1))
        rows = before * padded[:, :-2, None] + after * padded[:, 2:, None]
        rows += (1 - before - after) * padded[:, 1:-1, None]
        return rows.reshape(len(planes), -1, planes.shape[-1])

    return down_columns(down_columns(planes.mT).mT)


def _light(cover: Array, press: Press, output: Output) -> Float[Array, "channels h w"]:
    """What the sheet reflects, given each ink's cover."""
    paper, inks = jnp.asarray(press.paper), jnp.asarray(press.inks)[-len(cover) :]
    light = paper[:, None, None]
    for ink, passed in zip(cover, inks, strict=True):
        light = light * (1 - ink[None] * (1 - passed[:, None, None]))
    if output == "colour":
        return light
    return (_LUMA[0] * light[0] + _LUMA[1] * light[1] + _LUMA[2] * light[2])[None]


@functools.cache
def _dot_thresholds() -> Float[np.ndarray, "shapes cell"]:
    """For each of `DOT_SHAPES`, the cover at which each point of a cell takes ink."""
    y, x = abs(np.indices((_CELL, _CELL)).reshape(2, -1) + 0.5 - _CELL / 2) * 2 / _CELL
    spots = (
        -np.cos(np.pi * x) - np.cos(np.pi * y),
        x**2 + y**2,
        -np.cos(np.pi * x) - 0.7 * np.cos(np.pi * y),
        np.maximum(x, y),
        x + y,
        y,
    )
    # Points that tie share the middle of their ranks, so every tone covers its share.
    ranks = [
        np.searchsorted(np.sort(spot), spot) + np.searchsorted(np.sort(spot), spot, "right")
        for spot in np.round(spots, 9)
    ]
    return np.array(ranks, np.float32) / (2 * _CELL**2)
