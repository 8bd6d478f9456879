import io
import shutil
import subprocess

import jax
import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from halftone_jax.methods.halftoning import halftone_any_size


def hilbert_curve(levels):
    """(row, column) from the top left to the top right."""
    if not levels:
        return [(0, 0)]
    inner, half = hilbert_curve(levels - 1), 1 << levels - 1
    return [
        *((x, y) for y, x in inner),
        *((y + half, x) for y, x in inner),
        *((y + half, x + half) for y, x in inner),
        *((half - 1 - x, 2 * half - 1 - y) for y, x in inner),
    ]


def pixel_loop(gray):
    weights = 2 ** (-16 * np.arange(16) / 15)
    errors, white = np.zeros(16), np.zeros(gray.shape, bool)
    for row, col in hilbert_curve(max(gray.shape).bit_length()):
        if row < gray.shape[0] and col < gray.shape[1]:
            value = round(257 * int(gray[row, col]) + np.average(errors, weights=weights))
            value = min(max(value, 0), 65535)
            white[row, col] = value >= 32768
            errors = np.r_[value - 65535 * white[row, col], errors[:-1]]
    return white


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (16, 16), (33, 50)])
def test_a_batch_equals_a_pixel_loop(shape):
    batch = noise((2, *shape))
    dots = jax.vmap(lambda gray: hj.halftone(gray, "riemersma"))(batch)  # It may be one wide.
    np.testing.assert_array_equal(dots > 0, [*map(pixel_loop, batch)])


def test_padding_does_not_change_the_dots():
    for shape in [(1, 1), (2, 3), (7, 5), (8, 8), (31, 17), (32, 9), (5, 64), (100, 90)]:
        gray = noise(shape)
        np.testing.assert_array_equal(halftone_any_size(gray, "riemersma") > 0, pixel_loop(gray))


def test_a_long_thin_image_does_not_walk_its_square():
    dots = hj.halftone(np.full((1, 200_000), 64, np.uint8), "riemersma")
    assert np.mean(dots) == pytest.approx(64, abs=1)


def is_imagemagick_6():
    if not shutil.which("mogrify"):
        return False
    return (
        b"ImageMagick 6.9.11" in subprocess.run(["convert", "-version"], capture_output=True).stdout
    )


@pytest.mark.skipif(not is_imagemagick_6(), reason="needs ImageMagick 6.9.11")
@pytest.mark.parametrize("shape", [(512, 512), (301, 455), (3, 200)])
def test_equals_imagemagick(shape):
    gray, file = data.camera()[-shape[0] :, : shape[1]], io.BytesIO()
    Image.fromarray(gray).save(file, "PPM")
    command = ["convert", "pgm:-", "-dither", "Riemersma", "-remap", "pattern:gray50", "pbm:-"]
    output = subprocess.run(command, input=file.getvalue(), capture_output=True, check=True).stdout
    expected = np.asarray(Image.open(io.BytesIO(output)).convert("L"))
    np.testing.assert_array_equal(halftone_any_size(gray, "riemersma"), expected)
