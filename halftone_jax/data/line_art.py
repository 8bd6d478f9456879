"""What a page holds that is fine and busy, yet no halftone.

Each function draws dark on white, as uint8 [size, size].
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import feature

type Random = np.random.Generator


def matrix_code(random: Random, size: int) -> np.ndarray:
    """Random modules that fill the square, with the marks of a QR or a Data Matrix code."""
    count = int(np.clip(size / log_uniform(random, 1, 16), 12, 177))
    dark = random.random((count, count)) < 0.5
    if count >= 21 and random.random() < 0.7:
        rings = abs(np.mgrid[-3:5, -3:5]).max(0)
        for corner in dark, dark[::-1], dark[:, ::-1]:
            corner[:8, :8] = np.isin(rings, (0, 1, 3))
    else:
        dark[0] = dark[:, -1] = np.arange(count) % 2
        dark[-1] = dark[:, 0] = True
    return _enlarged(dark, size, (size // count, size // count) if random.random() < 0.6 else None)


def barcode(random: Random, size: int) -> np.ndarray:
    """Bars one to four modules wide, in one row or stacked."""
    module = round(log_uniform(random, 0.6, 6))
    rows = 1 if random.random() < 0.7 else max(size // (module * int(random.integers(3, 12))), 1)
    widths = random.choice([1, 1, 2, 3, 4], (rows, size))
    dark = np.stack([np.repeat(np.arange(size) % 2 == 0, row)[:size] for row in widths])
    return _enlarged(dark, size, (-(-size // rows), module))


def checkerboard(random: Random, size: int) -> np.ndarray:
    side = round(log_uniform(random, 0.6, 32))
    return _enlarged(np.indices((size, size)).sum(0) % 2 == 0, size, (side, side))


def hatching(random: Random, size: int) -> np.ndarray:
    """Parallel or crossed lines of one width, ruled or drawn by hand."""
    rows, cols = np.ogrid[:size, :size]
    spacing, ruled = log_uniform(random, 3, 24), random.random() < 0.6
    angle = np.radians(random.choice([0, 45, 90, 135, random.uniform(0, 180)]))
    spacing, dark = round(spacing) if ruled else spacing, np.zeros((size, size), bool)
    width = max(1, random.uniform(0, 0.5) * spacing)
    for turn in (0, np.pi / 2)[: random.choice([1, 1, 2])]:
        across = rows * np.cos(angle + turn) + cols * np.sin(angle + turn)
        if ruled:  # Whole pixels apart, as a program draws them.
            across = np.round(across / max(abs(np.cos(angle)), abs(np.sin(angle))), 3)
        else:
            across = across + smooth_field(random, size, 8) * random.uniform(0, 3) * spacing
        dark |= across % spacing < width
    return _enlarged(dark, size)


def pen_drawing(random: Random, size: int) -> np.ndarray:
    """Bundles of curved strokes, short or long, sparse or dense."""
    canvas = Image.new("L", (size, size), 255)
    pen, width = ImageDraw.Draw(canvas), int(random.integers(1, 4))
    length = log_uniform(random, 8, 120)
    for _ in range(int(random.uniform(0.02, 0.3) * size**2 / (length * width * 8)) + 1):
        angles = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.25, 6))
        steps = np.stack([np.cos(angles), np.sin(angles)], 1) * length / 6
        stroke = random.uniform(0, size, 2) + np.cumsum(steps, 0)
        aside = steps[0, ::-1] * [6, -6] / length * width * random.uniform(2, 5)
        for place in range(random.integers(1, 14)):
            points = stroke + place * aside + random.normal(0, 0.5, stroke.shape)
            pen.line(points.ravel().tolist(), 0, width)
    return np.asarray(canvas)


def dense_script(random: Random, size: int) -> np.ndarray:
    """Square glyphs of many strokes, like those of Chinese type."""
    side = round(log_uniform(random, 11, 56))
    glyphs = np.full((24, 4 * side, 4 * side), 255, np.uint8)
    for glyph in glyphs:
        canvas = Image.fromarray(glyph)
        for _ in range(random.integers(4, 13)):
            ends = random.uniform(0.3, 3.7, (2, 2)) * side
            if (axis := random.integers(3)) < 2:
                ends[1, axis] = ends[0, axis]
            ImageDraw.Draw(canvas).line(ends.ravel().tolist(), 0, max(4, side // 4))
        glyph[:] = np.asarray(canvas)
    small = glyphs.reshape(-1, side, 4, side, 4).mean((2, 4)).astype(np.uint8)
    small = np.pad(small, ((0, 0), (0, int(random.integers(1, side))), (0, 0)), constant_values=255)
    chosen = small[random.integers(len(small), size=(size // side + 1,) * 2)]
    return np.concatenate(np.concatenate(chosen, 1), 1)[:size, :size]


def ruled(random: Random, text: np.ndarray) -> np.ndarray:
    """Text made into a table, a form with dotted leaders, or squared paper."""
    page, size = text.copy(), len(text)
    width, step = int(random.integers(1, 4)), round(log_uniform(random, 8, 70))
    dotted = np.arange(size) % (width * random.integers(2, 7)) < width
    line = np.where(dotted | (random.random() < 0.5), 0, 255).astype(np.uint8)
    page[:, random.integers(size) :] = 255
    for top in range(0, size, step):
        page[top : top + width] = line
    if random.random() < 0.6:
        for left in range(0, size, step * random.choice([1, 1, 3, 6])):
            page[:, left : left + width] = line[:, None]
    return page


def edge_drawing(random: Random, photo: np.ndarray) -> np.ndarray:
    """The outlines of a photo, or what a threshold that adapts to it leaves."""
    sigma = random.uniform(0.7, 2.5)
    if random.random() < 0.3:
        smooth = ndimage.gaussian_filter(photo, sigma / 2, output=np.float32)
        detail = smooth - ndimage.uniform_filter(smooth, round(3 + 8 * sigma))
        return _enlarged(detail < -random.uniform(2, 12), len(photo))
    low = random.uniform(0.01, 0.12)
    return _enlarged(feature.canny(photo, sigma, 255 * low, 510 * low), len(photo))


def smooth_field(random: Random, size: int, waves: int) -> np.ndarray:
    """Gaussian noise [size, size] that changes about `waves` times across the square."""
    coarse = Image.fromarray(random.standard_normal((waves, waves), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _enlarged(dark: np.ndarray, size: int, module: tuple[int, int] | None = None) -> np.ndarray:
    """In modules of whole pixels if given, and otherwise stretched to fill the square."""
    gray = np.where(dark, 0, 255).astype(np.uint8)
    if module is None:
        return np.asarray(Image.fromarray(gray).resize((size, size), Image.Resampling.BOX))
    rows, cols = (np.arange(size) // side for side in module)
    return (
        np.pad(gray, (0, 1), constant_values=255)
        .take(rows, 0, mode="clip")
        .take(cols, 1, mode="clip")
    )
