import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import halftone_jax as hj
from halftone_jax.data import (
    diffusions,
    random_methods,
    random_screens,
    strange_methods,
    varied_methods,
)
from halftone_jax.methods.diffusion.tap_grid import ORIGIN, weights_of

GRAY = np.stack([data.camera()[top::8, ::8][:48, :48] for top in (0, 60, 120)])


def diffused(gray, shares_at, threshold_at, serpentine):
    values, white = gray.astype(np.float32), np.zeros(gray.shape, bool)
    for row in range(len(gray)):
        way = -1 if serpentine and row % 2 else 1
        for col in range(gray.shape[1])[::way]:
            value = values[row, col]
            white[row, col] = value > threshold_at(row, col)
            for (down, ahead), share in shares_at(gray[row, col], value):
                y, x = row + down, col + way * ahead
                if y < len(gray) and 0 <= x < gray.shape[1]:
                    values[y, x] += np.float32(share) * (value - 255 * white[row, col])
    return white


@pytest.mark.parametrize("serpentine", [False, True])
def test_a_moving_threshold_agrees_with_a_plain_loop(serpentine):
    gray, grid = GRAY[:1, 20:32, :17], weights_of(hj.METHODS["stucki"])
    plane = np.random.default_rng(0).uniform(60, 200, gray.shape)
    shares = [((down, col - ORIGIN), grid[down, col]) for down, col in np.argwhere(grid)]
    expected = diffused(gray[0], lambda *_: shares, lambda *at: plane[0][at], serpentine)
    [white] = diffusions.with_thresholds(gray, plane, grid[None], serpentine=serpentine)
    np.testing.assert_array_equal(white, expected)


def test_variable_kernels_agree_with_a_plain_loop():
    random, gray = np.random.default_rng(1), np.tile(GRAY[0, 20:32, :17], (4, 1, 1))
    table = np.hstack([random.dirichlet([2] * 4, 256), np.full((256, 1), 0.5)])
    noise = np.broadcast_to(random.uniform(0, 128, (4, 12, 1)), gray.shape)
    options = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    habits = diffusions.Habits(*options, *np.zeros((2, 4)))
    dots = diffusions.by_tables(gray, noise, np.tile(table, (4, 1, 1)), habits)
    for white, raised, by_value, serpentine in zip(dots, noise, *options, strict=True):

        def shares(pixel, value, by_value=by_value):
            row = table[int(np.clip(round(value), 0, 255)) if by_value else pixel]
            return zip([(0, 1), (1, -1), (1, 0), (1, 1)], row[:4], strict=True)

        expected = diffused(gray[0], shares, lambda *at, r=raised: 127.5 + r[at] / 2, serpentine)
        np.testing.assert_array_equal(white, expected)


def test_hysteresis_and_wobble_agree_with_a_plain_loop():
    gray, noise = GRAY[:1, 20:32, :17], np.random.default_rng(1).uniform(0, 127, (1, 12, 17))
    habits = diffusions.Habits(*np.array([[False], [False]]), np.array([0.8]), np.array([0.6]))
    table = np.tile(np.array([7, 3, 5, 1, 0]) / 16, (1, 256, 1))
    values, white = np.pad(gray[0] / 1, 1), np.zeros((14, 19), int)
    for row, col in np.ndindex(12, 17):
        y, x, moved = row + 1, col + 1, 0.6 * 5 * (noise[0, row, col] / 63.5 - 1)
        white[y, x] = values[y, x] + 0.8 * 127.5 * (white[y, x - 1] + white[y - 1, x] - 1) > 127.5
        shares = np.array([[0, 0, 7 + moved], [3, 5 - moved, 1]]) / 16
        values[y : y + 2, x - 1 : x + 2] += shares * (values[y, x] - 255 * white[y, x])
    [dots] = diffusions.by_tables(gray, noise, table, habits)
    np.testing.assert_array_equal(dots, white[1:-1, 1:-1])


def test_clusters_along_a_curve_are_connected_runs_that_keep_the_tone():
    dots = diffusions.along_curve(np.full((32, 32), 51, np.uint8), 15)
    assert dots.sum() == pytest.approx(1024 / 5, abs=3)
    assert np.median(np.bincount(ndimage.label(dots)[0].ravel())[1:]) == 3


def test_any_class_matrix_gives_the_dots_of_halftone():
    spec = random_methods.class_matrix(np.random.default_rng(2), [])
    ours = diffusions.by_classes(GRAY[:, :45], spec.classes, spec.weights)
    assert np.mean(ours == (np.asarray(hj.halftone(GRAY[:, :45], spec)) > 0)) > 0.995


@pytest.mark.parametrize("kind", varied_methods.KINDS)
def test_draws_are_seeded_keep_the_tone_and_follow_their_recipe(kind, monkeypatch):
    monkeypatch.setattr(random_screens, "_designed", lambda random: random.random((16, 16)))
    first, again = (varied_methods.draw(np.random.default_rng(3), kind, GRAY) for _ in range(2))
    for draw, twin, gray in zip(first, again, GRAY, strict=True):
        np.testing.assert_array_equal(draw.dots, twin.dots)
        assert draw.dots.mean() == pytest.approx(gray.mean() / 255, abs=0.08)
        if draw.weights is not None:
            assert draw.weights.sum() == pytest.approx(0.75 if "atk" in str(draw.method) else 1)
        if draw.tile is not None:
            plane = np.pad(draw.tile, (0, 48), "wrap")[:48, :48]
            np.testing.assert_array_equal(draw.dots, gray / np.float32(255) > plane)
        assert (draw.thresholds is not None) == (draw.family == "ordered")


def test_dots_by_any_rule_keep_the_tones_at_any_shape():
    random, gray = np.random.default_rng(5), data.camera()[::4, ::4][:121, :90]
    for _ in range(40):
        errors = ndimage.gaussian_filter(strange_methods.by_any_rule(random, gray) - gray / 255, 8)
        assert np.sqrt(np.mean(errors**2)) < 0.05  # A plain threshold has 0.2.


def test_hard_tones_include_very_dark_pictures():
    means = varied_methods.with_hard_tones(np.random.default_rng(4), GRAY[[0] * 200]).mean((1, 2))
    assert (means < 25).sum() >= 5
    assert 150 < (means == GRAY[0].mean()).sum() < 190


@pytest.mark.parametrize("kind", ["edge_enhanced", "modulated_threshold"])
def test_a_moving_threshold_takes_a_given_kernel(kind):
    gray = np.full((2, 32, 32), 90, np.uint8)
    for draw in varied_methods.draw(np.random.default_rng(0), kind, gray, kernel="burkes"):
        assert (draw.method, draw.serpentine) == ("burkes", False)
        np.testing.assert_allclose(draw.weights[0, 4:6], [8 / 32, 4 / 32])
        assert draw.dots.mean() == pytest.approx(90 / 255, abs=0.02)
