"""Drawn pages of halftones among type, tables, codes and photos, with a map of which is which.

Square sheets of each kind are drawn first. Pages are then pasted together from cuttings of them,
and are left clean or go through a scanner.
"""

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from halftone_jax.data import (
    augmentation,
    drawings,
    jpeg,
    line_art,
    optics,
    printing,
    random_methods,
    sources,
    varied_methods,
)
from halftone_jax.data.line_art import log_uniform
from halftone_jax.methods import catalog
from halftone_jax.methods.ordered import Screen

type Random = np.random.Generator

SIDE = 416
PAGES_A_CALL, _AT_ONCE = 20, 4
_SCREENS = [
    spec.tile
    for spec in (*catalog.METHODS.values(), *catalog.PROGRAM_SCREENS.values())
    if isinstance(spec, Screen) and spec.family == "ordered" and spec.tile.size > 1
]
_DOT_SHARES = 0.35, 0.25, 0.25, 0.05, 0.05, 0.05  # Of `printing.DOT_SHAPES`.
_LEAST_SPECKS = 0.08  # Of the pixels of a 1-bit scan, where dots survive. Outlines have fewer.
_OTHER_METHODS = ("knuth", "mese_16", "dbs", "riemersma", "random", "random", "ostromoukhov")


class Content(enum.IntEnum):
    """What a pixel of a page belongs to."""

    PAPER = 0
    OTHER = 1
    PHOTO = 2
    THRESHOLDED = 3  # A photo on a 1-bit page.
    DOUBTFUL = 4  # On a 1-bit scan: a print without its dots, or a photo with specks like them.
    DIGITAL = 5
    RESAMPLED = 6
    PRINT = 7
    FINE_PRINT = 8


class DrawnPage(NamedTuple):
    """A gray picture, and the `Content` of each of its pixels. Both are uint8."""

    pixels: np.ndarray
    contents: np.ndarray


class _Sheet(NamedTuple):
    pixels: np.ndarray
    content: Content


def source(photos: np.ndarray, random: Random) -> Iterator[DrawnPage]:
    """A source for `stream`: pages [SIDE, SIDE], from square uint8 photos of any size."""
    digital = _digital(random, _subjects(random, photos, _AT_ONCE))
    two_level = [sheet for sheet in digital if np.isin(sheet.pixels[::3, ::3], (0, 255)).all()]
    blurred = [_Sheet(_resampled(random, dots), Content.RESAMPLED) for dots, _ in two_level[:2]]
    blurred += [
        _printed(random, picture, is_fine=index < 2)
        for index, picture in enumerate(_subjects(random, photos, 5))
    ]
    fine = [sheet for sheet in blurred if sheet.content == Content.FINE_PRINT]
    bold = fine + [sheet for sheet in blurred if _survives_a_threshold(sheet)]
    texts = [_Sheet(_text(random), Content.OTHER) for _ in range(3)]
    others = [_other(random, photos, texts[0].pixels) for _ in range(10)]
    for _ in range(PAGES_A_CALL):
        is_scanned, is_bilevel = random.random(2) < (0.5, 0.64)
        is_jpeg = random.random() < (0.05 if is_bilevel else 0.35)
        halftones = bold if is_bilevel else blurred
        if not is_scanned:  # A threshold or JPEG would wipe out the faint dots of many grays.
            halftones = halftones + 4 * (two_level if is_bilevel or is_jpeg else digital)
        page = _pasted(random, halftones, texts, others)
        pixels, contents = page
        if is_scanned:
            pixels = _scanned(random, pixels, sharpened=0.7 if is_bilevel else 0.3)
        if is_bilevel:
            pixels, contents = _thresholded(random, pixels, contents, is_scanned=is_scanned)
        if is_jpeg:
            pixels = np.asarray(_as_jpeg(pixels, random.integers(45, 96)))
        yield DrawnPage(~pixels if random.random() < 0.08 else pixels, contents)


def _subjects(random: Random, photos: np.ndarray, count: int) -> np.ndarray:
    """Pictures to halftone, which have some midtones."""
    chosen: list[np.ndarray] = []
    while len(chosen) < count:
        [picture] = augmentation.pictures(random, photos, 1, zoom=4, drawn=0.22)
        if (kind := random.random()) < 0.07:
            picture = np.full_like(picture, random.integers(8, 248))
        elif kind < 0.15:  # Very dark, or very light.
            picture = picture // 5 if kind < 0.11 else ~(picture // 5)
        if ((picture > 3) & (picture < 252)).mean() > 0.5:
            chosen.append(_to_side(picture, is_sharp=random.random() < 0.5))
    return np.stack(chosen)


def _to_side(picture: np.ndarray, *, is_sharp: bool) -> np.ndarray:
    if is_sharp:
        return np.pad(picture, [(0, max(SIDE - n, 0)) for n in picture.shape], "symmetric")[
            :SIDE, :SIDE
        ]
    return np.asarray(Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _digital(random: Random, gray: np.ndarray) -> list[_Sheet]:
    if (kind := random.random()) < 0.28:
        grids = np.array([random_methods.kernel(random, 2) for _ in gray], np.float32)
        indices = list(sources.by_kernels(random, gray, grids, serpentine=kind < 0.08))
    elif kind < 0.62:
        indices = sources.by_screens(random, gray, _SCREENS)
    elif kind < 0.82:
        name = str(random.choice([*varied_methods.KINDS]))
        indices = [made.dots for made in varied_methods.draw(random, name, gray)]
    else:
        indices = list(
            sources.by_method(random, gray, catalog.METHODS[random.choice(_OTHER_METHODS)])
        )
    sheets = []
    for dots in indices:
        scale = random.choice([1, 2, 3, 4], p=[0.76, 0.12, 0.06, 0.06])
        dots = dots[np.arange(SIDE) // scale][:, np.arange(SIDE) // scale]
        sheets.append(_Sheet(dots * np.uint8(255 // max(dots.max(), 1)), Content.DIGITAL))
    return sheets


def _resampled(random: Random, dots: np.ndarray) -> np.ndarray:
    return _to_side(augmentation.resampled(random, dots), is_sharp=True)


def _printed(random: Random, picture: np.ndarray, *, is_fine: bool) -> _Sheet:
    """On white paper and without noise, which a whole page gets later.

    A fine screen is so blurred that a threshold keeps its dots in the midtones alone.
    """
    pitch = log_uniform(random, *((1.6, 3.6) if is_fine else (2, 24)))
    blur = (
        pitch * random.uniform(0.14, 0.36)
        if is_fine
        else random.uniform(0.2, min(0.2 * pitch, 1.5))
    )
    inks = 4 if random.random() < (0.55 if is_fine else 0.2) else 1
    black = random.choice([45, random.uniform(0, 180)])
    press = printing.Press(
        pitch=pitch,
        angles=np.array([black - 30, black + 30, black - 45, black], np.float32),
        dot_shape=int(random.choice(len(_DOT_SHARES), p=_DOT_SHARES)),
        dot_gain=random.uniform(-0.03, 0.2),
        roughness=random.uniform(0, 0.09),
    )
    scanner = printing.Scanner(blur=blur, warp=random.uniform(0, 1.5))
    if is_fine:  # A document scanner applies no gamma, so that pictures come out dark.
        picture = (255 * (picture / 255) ** random.uniform(0.8, 1.8)).astype(np.uint8)
    if inks > 1:
        picture = (255 * (picture / 255) ** random.lognormal(0, 0.4, (3, 1, 1))).astype(np.uint8)
    key = jax.random.key(random.integers(2**31))
    content = Content.FINE_PRINT if is_fine else Content.PRINT
    return _Sheet(np.asarray(_scan_of(key, picture, press, scanner)), content)


@jax.jit
def _scan_of(
    key: jax.Array, picture: jax.Array, press: printing.Press, scanner: printing.Scanner
) -> jax.Array:
    """Compiled on its own, so that the reference is never worked out."""
    return printing.print_and_scan(key, picture, press, scanner).pixels


def _text(random: Random) -> np.ndarray:
    if random.random() < 0.12:
        return line_art.dense_script(random, SIDE)
    text = drawings.text(random, SIDE, drawings.TYPEFACES, int(random.choice([24, 60, 160])))
    return ~text if random.random() < 0.12 else text


def _other(random: Random, photos: np.ndarray, text: np.ndarray) -> _Sheet:
    def photo(most_grain: float = 12) -> np.ndarray:
        [picture] = augmentation.pictures(random, photos, 1)
        if random.random() < 0.3:  # Shrunk, it has finer texture.
            picture = np.asarray(Image.fromarray(picture).reduce(2))
        picture = _to_side(picture, is_sharp=random.random() < 0.8)
        if random.random() < 0.25:
            grain = random.standard_normal(picture.shape, np.float32) * random.uniform(
                1, most_grain
            )
            picture = (picture + grain).clip(0, 255).astype(np.uint8)
        return picture

    def posterised() -> np.ndarray:
        steps = random.choice([1, 1, 1, 2, 3, 7, 15])
        return (np.round(photo(3) * np.float32(steps / 255)) * (255 / steps)).astype(np.uint8)

    def headline() -> np.ndarray:
        side = round(SIDE / log_uniform(random, 2, 12))
        top, left = random.integers(SIDE - side, size=2)
        type_ = ndimage.minimum_filter(text, random.integers(1, 3))  # Often bolder.
        return _to_side(type_[top : top + side, left : left + side], is_sharp=False)

    def code() -> np.ndarray:
        side = int(random.integers(SIDE // 8, SIDE + 1))
        modules = np.pad(
            line_art.matrix_code(random, side), random.integers(4, 30), constant_values=255
        )
        return np.pad(modules, (0, SIDE), "wrap")[:SIDE, :SIDE]

    kinds: dict[Callable[[], np.ndarray], float] = {
        photo: 6,
        posterised: 4,
        headline: 3,
        code: 2,
        lambda: line_art.edge_drawing(random, photo(3)): 2,
        lambda: line_art.ruled(random, text): 2,
        **{functools.partial(draw, random, SIDE): 1.3 for draw in _DRAWINGS},
    }
    shares = np.divide([*kinds.values()], sum(kinds.values()))
    draw = [*kinds][int(random.choice(len(kinds), p=shares))]
    return _Sheet(draw(), Content.PHOTO if draw in (photo, posterised) else Content.OTHER)


_DRAWINGS = (
    line_art.barcode,
    line_art.checkerboard,
    line_art.hatching,
    line_art.pen_drawing,
    drawings.graphics,
)


def _survives_a_threshold(sheet: _Sheet) -> bool:
    """Whether dots are left in much of it, or close together in its midtones."""
    edges = np.diff(sheet.pixels > 128, append=False).reshape(SIDE // 32, 32, -1, 32).mean((1, 3))
    return bool((edges > 0.04).mean() > 0.35 or (edges > 0.13).mean() > 0.08)


def _pasted(
    random: Random, halftones: Sequence[_Sheet], texts: Sequence[_Sheet], others: Sequence[_Sheet]
) -> DrawnPage:
    def any_sheet(*shares: float) -> _Sheet:
        blank = [_Sheet(np.full((SIDE, SIDE), 255, np.uint8), Content.PAPER)]
        sheets = (halftones, texts, others, blank)[int(random.choice(4, p=shares))] or others
        pixels, content = sheets[int(random.integers(len(sheets)))]
        if content >= Content.DIGITAL and random.random() < 0.1:  # Type on a picture or a tint.
            type_ = texts[int(random.integers(len(texts)))].pixels
            pixels = (
                np.minimum(pixels, type_) if random.random() < 0.7 else np.maximum(pixels, ~type_)
            )
        return _Sheet(augmentation.turned(random, pixels), content)

    cuttings = random.choice(4, p=[0.3, 0.3, 0.25, 0.15])
    base = any_sheet(0.2, 0.5, 0.15, 0.15) if cuttings else any_sheet(0.4, 0.08, 0.52, 0)
    pixels, contents = base.pixels.copy(), np.full((SIDE, SIDE), base.content, np.uint8)
    for _ in range(cuttings):
        sheet = any_sheet(0.55, 0.12, 0.28, 0.05)
        sides = random.uniform(48, 1.1 * SIDE, 2)
        corner = random.uniform(-0.3 * sides, SIDE - 0.7 * sides)
        outline = functools.partial(
            _outline,
            np.concatenate([corner, corner + sides]),
            random.choice(3, p=[0.7, 0.2, 0.1]),
            random.normal(0, 0.02),
        )
        if margin := random.choice(
            [0, random.uniform(2, 14), random.uniform(8, 60)], p=[0.15, 0.4, 0.45]
        ):
            around = outline(margin)
            pixels[around], contents[around] = 255, Content.PAPER
        if random.random() < 0.15:
            frame = outline(random.uniform(1, 4))
            pixels[frame], contents[frame] = 0, Content.OTHER
        inside = outline(0)
        pixels[inside], contents[inside] = sheet.pixels[inside], sheet.content
    return DrawnPage(pixels, contents)


def _outline(box: np.ndarray, shape: int, skew: float, margin: float) -> np.ndarray:
    """The mask of a box, of the same skewed, or of the ellipse in it."""
    left, top, right, bottom = box + margin * np.array([-1, -1, 1, 1])
    canvas = Image.new("L", (SIDE, SIDE))
    if shape == 2:
        ImageDraw.Draw(canvas).ellipse((left, top, right, bottom), 1)
    else:
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        corners += shape * skew * (corners - SIDE / 2)[:, ::-1] * [1, -1]
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), 1)
    return np.asarray(canvas) > 0


def _thresholded(
    random: Random, pixels: np.ndarray, contents: np.ndarray, *, is_scanned: bool
) -> DrawnPage:
    is_photo, is_fine = contents == Content.PHOTO, contents == Content.FINE_PRINT
    ink, paper = np.quantile(pixels[::5, ::5], [0.002, 0.9]) if is_scanned else (0, 255)
    share = random.uniform(0.4, 0.68) if is_scanned else 0.5
    pixels = (pixels > min(ink, 70) + share * (max(paper, 170) - min(ink, 70))) * np.uint8(255)
    contents[is_photo] = Content.THRESHOLDED
    if is_fine.any() or (is_scanned and is_photo.any()):
        specks = (pixels > 0) != (ndimage.uniform_filter(pixels, 5) > 127)
        specks &= is_photo | is_fine
        has_dots = ndimage.uniform_filter(specks * np.uint8(255), 17) > 255 * _LEAST_SPECKS
        contents[np.where(has_dots, is_photo & is_scanned, is_fine)] = Content.DOUBTFUL
    return DrawnPage(pixels, contents)


def _scanned(random: Random, pixels: np.ndarray, *, sharpened: float) -> np.ndarray:
    """Through a scanner or a camera, with specks of dirt. `sharpened` is a probability."""
    canvas = Image.fromarray(pixels)
    pen = ImageDraw.Draw(canvas)
    for centre in random.uniform(0, SIDE, (round(log_uniform(random, 0.3, 300)), 2)):
        pen.circle(centre.tolist(), random.exponential(0.7), int(random.integers(120)))
    ink, paper = random.uniform(0, 0.35) * (random.random() < 0.7), random.uniform(0.65, 1.05)
    light = paper * (1 + random.uniform(0, 0.06) * line_art.smooth_field(random, SIDE, 3))
    blur = random.choice([0.1, random.uniform(0.3, 0.8)], p=[0.7, 0.3])
    sharpening = random.uniform(0, 2) * (random.random() < sharpened)
    looks = blur, 0.04 * random.random() ** 2, sharpening
    key = jax.random.key(random.integers(2**31))
    return np.asarray(
        _through_optics(key, np.asarray(canvas), ink, light, np.array(looks, np.float32))
    )


@jax.jit
def _through_optics(
    key: jax.Array, pixels: jax.Array, ink: float, light: jax.Array, looks: jax.Array
) -> jax.Array:
    blur, noise, sharpening = looks
    seen = light * (ink + (1 - ink) * optics.gaussian_blur(pixels / 255, blur, radius=2))
    seen = optics.sharpen(seen + noise * optics.normal_noise(key, seen.shape), sharpening)
    return jnp.round(255 * seen.clip(0, 1)).astype(jnp.uint8)


@jax.jit
def _as_jpeg(pixels: jax.Array, quality: jax.Array) -> jax.Array:
    return jnp.round(255 * jpeg.round_trip(pixels / 255, quality)).astype(jnp.uint8)
