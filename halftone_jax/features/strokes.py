"""Tells hatching and codes from tints: their ink forms long strokes, and yet shows no picture."""

import numpy as np
from jaxtyping import Bool
from PIL import Image, ImageFilter

from halftone_jax.features.components import label

_MOST_BLOCKS = 16  # Along each side.
_FLAT = 0.02  # The deviation of the tone, beyond what random dots would give.
_FLAT_LATTICE = 0.0125  # The same with a lattice blurred away. Rounding leaves hatching less.
_HALF_INK, _CLUMPED, _FLAT_NOISE = 0.08, 0.55, 0.035
_PICTURE, _PICTURE_BLOCK = 0.06, 24
_STROKE, _WINDOW = 7, 96
_BARRED, _BAR_STEP = 0.6, 7
_SPARSE = 0.25  # Below this share of ink, dots do not touch.


def tone_variety(dots: np.ndarray, block: int) -> float:
    """The deviation of the means of blocks, from 0 to 1/2, less what is the same along bars."""
    block = min(max(block, min(dots.shape) // _MOST_BLOCKS), min(dots.shape) // 2)
    rows, cols = (length // block * block for length in dots.shape)
    tones = np.asarray(Image.fromarray(dots[:rows, :cols].astype(np.float32)).reduce(block))
    return float(np.sqrt(max(_variance_across_bars(tones) - 0.25 / block**2, 0)))


def shows_a_picture(dots: Bool[np.ndarray, "h w"], least_cover: float) -> bool:
    """Whether both colours meet in this share of it, and its tone varies more than edges' do."""
    if min(dots.shape) < 3 * _PICTURE_BLOCK:
        return False
    tones = np.asarray(Image.fromarray(dots * np.uint8(255)).reduce(16))
    cover = np.mean((tones > 12) & (tones < 243))
    return bool(cover > least_cover) and tone_variety(dots, _PICTURE_BLOCK) > _PICTURE


def _variance_across_bars(tones: np.ndarray) -> float:
    return float((tones - tones.mean(0) - tones.mean(1, keepdims=True)).var())


def is_flat(dots: Bool[np.ndarray, "h w"], pitch: float) -> bool:
    """Whether the tone is even. `pitch` is that of any lattice that the dots lie on, or 0."""
    if tone_variety(dots, max(16, round(5 * pitch))) >= _FLAT:
        return False
    sigma = max(1.6 * pitch, 7)
    if not pitch or min(dots.shape) < 8 * sigma:
        return True
    # A lattice has none of the noise of random dots, so a fainter picture shows in it.
    blurred = Image.fromarray(dots * np.uint8(255)).filter(ImageFilter.GaussianBlur(sigma))
    inner = slice(round(2 * sigma), -round(2 * sigma), int(sigma / 2))
    return _variance_across_bars(np.asarray(blurred)[inner, inner] / 255) < _FLAT_LATTICE**2


def is_even_noise(dots: Bool[np.ndarray, "h w"]) -> bool:
    """Whether it is half ink all over, and as clumped as tosses of a coin. Most dots are less."""
    rows, cols = (slice(length // 16, length - length // 16) for length in dots.shape)
    inner = dots[rows, cols].astype(np.float32)
    if min(inner.shape) < 12 or abs(inner.mean() - 0.5) > _HALF_INK:
        return False
    steps = np.diff(np.asarray(Image.fromarray(inner).reduce(4)))
    by_chance = 2 * 0.25 / 4**2
    return bool(steps.var() > _CLUMPED * by_chance and tone_variety(inner, 16) < _FLAT_NOISE)


def is_barred(pixels: np.ndarray) -> bool:
    """Whether most rows that are not blank, or most such columns, are the same as the next."""

    def repeats(lines: np.ndarray) -> bool:
        these, those = (lines[start::_BAR_STEP][: len(lines) // _BAR_STEP] for start in (0, 1))
        is_inked = np.ptp(these, 1) > 0
        return bool(((these == those).all(1) & is_inked).sum() > _BARRED * is_inked.sum())

    return repeats(pixels) or repeats(pixels.T)


def has_strokes(dots: Bool[np.ndarray, "h w"], pitch: float) -> bool:
    """Whether most of the rarer colour, in the middle, is in parts too long to be dots."""
    side = max(_WINDOW, round(8 * pitch))
    top, left = (max(length - side, 0) // 2 for length in dots.shape)
    middle = dots[top : top + side, left : left + side]
    ink = middle ^ (middle.mean() >= 0.5)
    if ink.mean() < _SPARSE:  # A thin slanted line hangs together at its corners.
        ink[1:, 1:-1] |= ink[:-1, 1:-1] & (ink[1:, :-2] | ink[1:, 2:])
    labels, windows = label(ink)
    extents = np.array([max(part.stop - part.start for part in window) for window in windows])
    is_stroke = extents > max(_STROKE, 2 * pitch)
    areas = np.bincount(labels.ravel())[1:]
    return bool(areas[is_stroke].sum() > areas.sum() / 2)
