import jax
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.core import backend
from halftone_jax.methods.dot_diffusion import DotDiffusion
from halftone_jax.methods.halftoning import halftone_any_size


def pixel_loop(gray, spec):
    """Pushes errors in double precision, where the engine pulls them in fixed point."""
    height, width = gray.shape
    classes = np.tile(spec.classes, gray.shape)[:height, :width]
    values = gray / np.iinfo(gray.dtype).max
    white = np.zeros(gray.shape, bool)
    for row, col in sorted(np.ndindex(gray.shape), key=lambda pixel: classes[pixel]):
        white[row, col] = values[row, col] > 0.5
        receivers = {
            (y, x): weight
            for y in range(max(row - 1, 0), min(row + 2, height))
            for x in range(max(col - 1, 0), min(col + 2, width))
            if classes[y, x] > classes[row, col]
            and (weight := spec.weights[y - row + 1][x - col + 1])
        }
        for pixel, weight in receivers.items():
            values[pixel] += (values[row, col] - white[row, col]) * weight / sum(receivers.values())
    return white


def noise(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("knuth", (1, 1)),
        ("knuth", (1, 21)),
        ("knuth", (21, 1)),
        ("knuth", (32, 24)),
        ("mese_8", (19, 37)),
        ("mese_16", (35, 50)),
        ("guo_liu_8", (19, 37)),
    ],
)
def test_published_matrices_equal_a_pixel_loop(name, shape):
    gray = noise(shape)
    np.testing.assert_array_equal(hj.halftone(gray, name) > 0, pixel_loop(gray, hj.METHODS[name]))


@pytest.mark.parametrize("tile", [(1, 1), (1, 5), (4, 1), (2, 2), (3, 7)])
def test_own_matrices_with_lopsided_weights_equal_a_pixel_loop(tile):
    rng = np.random.default_rng(tile)
    weights = rng.random((3, 3)) * [[1, 1, 0], [1, 0, 1], [1, 1, 1]]
    spec = DotDiffusion(rng.permutation(tile[0] * tile[1]).reshape(tile), weights)
    gray = noise((17, 23))
    np.testing.assert_array_equal(hj.halftone(gray, spec) > 0, pixel_loop(gray, spec))


@pytest.mark.parametrize(
    "classes",
    [hj.METHODS["knuth"].classes, np.random.default_rng(1).permutation(12).reshape(2, 6)],
)
def test_strips_join_without_a_seam(classes):
    spec, batch = DotDiffusion(classes), noise((3, 211, 13))
    expected = [pixel_loop(gray, spec) for gray in batch]
    with backend.assuming(backend.CPU._replace(step_bytes=1)):
        np.testing.assert_array_equal(hj.halftone(batch, spec) > 0, expected)


def test_padding_does_not_change_the_dots():
    for shape in [(1, 1), (16, 24), (19, 37)]:
        gray = noise(shape)
        expected = pixel_loop(gray, hj.METHODS["knuth"])
        np.testing.assert_array_equal(halftone_any_size(gray, "knuth") > 0, expected)


def test_lists_and_arrays_make_the_same_spec():
    assert len({DotDiffusion([[0, 2], [3, 1]]), DotDiffusion(np.array([[0.0, 2], [3, 1]]))}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[[0, 1], [1, 3]]], "2 is missing"),
        ([[[1, 2], [3, 4]]], "0 is missing"),
        ([[[0, 1], [2]]], "all of one length"),
        ([[0, 1]], "rows"),
        ([[[]]], "rows"),
        ([[[0]], [[1, 1], [1, 1]]], "3x3"),
        ([[[0]], np.ones((3, 3))], "zero centre"),
        ([[[0]], np.zeros((3, 3))], "some positive"),
        ([[[0]], np.eye(3) - 1], "none negative"),
        ([[[0]], np.full((3, 3), np.nan)], "finite"),
    ],
)
def test_bad_specs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        DotDiffusion(*arguments)


@pytest.mark.parametrize("name", ["knuth", "dbs", "riemersma"])
def test_64_bit_mode_gives_the_same_dots(name):
    gray = noise((32, 24))
    expected = hj.halftone(gray, name)
    with jax.enable_x64():
        np.testing.assert_array_equal(hj.halftone(gray, name), expected)
