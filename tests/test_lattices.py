"""The thresholds of screens without a name, against the planes that made the dots."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from halftone_jax.forensics.identify.grid import Grid
from halftone_jax.forensics.restore.lattices import measure_lattice

GRID = Grid((0.0, 1.0))
PHOTO = Image.fromarray(data.camera())


def lines(rows, cols):
    return abs(2 * ((0.0713 * rows + 0.1618 * cols) % 1) - 1)


def gradient_noise(rows, cols):
    return (0.5698403 * rows + 0.7548777 * cols) % 1


def diamonds(rows, cols):
    height = (lines(rows, cols) + lines(cols, -rows)) / 2
    return np.where(height < 0.5, 2 * height**2, 1 - 2 * (1 - height) ** 2)  # Evenly spread.


def tile(rows, cols):
    return (np.random.default_rng(0).permutation(77).reshape(7, 11)[rows % 7, cols % 11] + 0.5) / 77


@pytest.mark.parametrize(
    ("screen", "shape"),
    [
        (lines, (200, 230)),
        (tile, (200, 230)),
        (diamonds, (300, 2600)),
        (gradient_noise, (2600, 300)),
    ],
)
def test_thresholds_hold_to_the_far_corners(screen, shape):
    gray, plane = np.asarray(PHOTO.resize(shape[::-1])) / 255, screen(*np.indices(shape))
    lattice = measure_lattice(gray > plane, GRID)
    for top, left in (0, 0), (shape[0] - 100, shape[1] - 100):
        errors = lattice.laid((top, left), (100, 100)) - plane[top : top + 100, left : left + 100]
        assert np.median(abs(errors)) < 0.03  # A plane of mid-gray has 0.25.


@pytest.mark.parametrize("method", ["floyd_steinberg", "knuth", "random"])
def test_other_dots_have_no_screen(method):
    dots = np.asarray(hj.halftone(np.asarray(PHOTO.resize((256, 256))), method))
    assert measure_lattice(dots, GRID) is None


@pytest.mark.parametrize("dots", [np.eye(32), np.indices((40, 33))[1] % 2, np.ones((32, 32))])
def test_bare_patterns_give_finite_thresholds_or_none(dots):
    lattice = measure_lattice(dots > 0, GRID)
    assert lattice is None or np.isfinite(lattice.laid((0, 0), dots.shape)).all()
