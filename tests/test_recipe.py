import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from halftone_jax.features import dot_moments
from halftone_jax.features.orientations import orient
from halftone_jax.forensics.recipe.screens import describe_screen
from halftone_jax.models import kernel_network

GRAY = np.asarray(Image.fromarray(data.astronaut()).convert("L").resize((256, 256)))


def diffuse(gray, weights, *, serpentine=False):
    """A plain loop in floats, for pictures [height, width, ...] and weights [4, 7, ...]."""
    values = np.pad(gray / 255, [(0, 3), (3, 3)] + [(0, 0)] * (gray.ndim - 2))
    dots = np.zeros(gray.shape, bool)
    for row in range(len(gray)):
        step = -1 if serpentine and row % 2 else 1
        for col in range(gray.shape[1])[::step]:
            dots[row, col] = values[row, col + 3] >= 0.5
            error = values[row, col + 3] - dots[row, col]
            values[row : row + 4, col : col + 7] += error * weights[:, ::step]
    return dots


def grid_of(rows):
    weights = np.zeros((4, 7))
    weights[: len(rows), 1:6] = rows
    return weights


UNSEEN = grid_of([[0, 0, 0, 9, 1], [4, 1, 6, 2, 0], [1, 3, 2, 0, 3]]) / 32


@pytest.fixture(scope="module")
def unseen():
    return diffuse(GRAY, UNSEEN)


def test_band_sums_match_a_loop():
    dots = np.random.default_rng(0).random((256, 256)) < 0.3
    sums = np.asarray(dot_moments.band_sums(dots[None], np.array([[48, 40]], np.int32)))[0].sum(1)
    assert sums[:, -1].sum() == pytest.approx(5 * 4, abs=0.01)  # Blocks.
    signs = np.where(dots, 1, -1)
    for size, sign in ((2, 1), (3, -1), (4, 1)):  # The picture is dark.
        chosen = [i for i, shape in enumerate(dot_moments.SHAPES) if len(shape) == size][::9]
        expected = np.zeros((2, len(chosen)))
        for row, col in itertools.product(range(8, 48), range(32)):
            for column, index in enumerate(chosen):
                covered = [signs[row - up, col + right] for up, right in dot_moments.SHAPES[index]]
                expected[row % 2, column] += sign * np.prod(covered) / 64
        # Shapes of one size all have the same baseline taken off.
        np.testing.assert_allclose(np.diff(sums[:, chosen]), np.diff(expected), atol=0.01)


def twelve_photos():
    """[256, 256, photo]"""
    photos = (
        data.astronaut(),
        data.camera(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
        data.coins(),
    )
    grays = [np.asarray(Image.fromarray(photo).convert("L").resize((256, 256))) for photo in photos]
    return np.stack([*grays, *(255 - gray.T for gray in grays)], -1)


@pytest.mark.parametrize("serpentine", [False, True])
def test_finds_unseen_kernels_within_their_bars(serpentine):
    random = np.random.default_rng(0)
    draws = (np.pad(random.dirichlet(np.ones(12)), (3, 0)) for _ in range(12))
    truths = np.stack([grid_of(draw.reshape(3, 5)) for draw in draws])
    dots = diffuse(twelve_photos(), truths.transpose(1, 2, 0), serpentine=serpentine)
    estimates = [hj.estimate_kernel(one) for one in dots.transpose(2, 0, 1)]
    assert {(one.spec.serpentine, one.orientation) for one in estimates} == {
        (serpentine, "upright")
    }
    misses = abs(np.array([one.weights for one in estimates]) - truths)
    bars = np.array([one.error for one in estimates])
    assert np.median(misses.max((1, 2))) < 0.02
    assert np.quantile(misses.max((1, 2)), 0.9) < 0.037  # As the manual says.
    assert 0.85 < (misses <= bars)[truths > 0].mean() < 0.98  # Nine in ten, of 144.
    assert bars[truths > 0].mean() < 0.02
    assert np.median([one.confidence for one in estimates]) > 0.99
    crops = np.array(
        [hj.estimate_kernel(one).error for one in dots[100:170, 90:181].transpose(2, 0, 1)]
    )
    assert np.median(crops.sum((1, 2)) / bars.sum((1, 2))) > 1.5  # Less evidence, wider bars.


def test_an_exact_kernel_gets_no_departure():
    textbook = grid_of([[0, 0, 0, 4, 3], [1, 2, 3, 2, 1]]) / 16
    for dots in diffuse(twelve_photos(), textbook[..., None]).transpose(2, 0, 1):
        assert hj.estimate_kernel(dots).departures() == ("sierra_2", [])


def test_the_spec_makes_the_same_texture(unseen):
    again = np.asarray(hj.halftone(GRAY, hj.estimate_kernel(unseen).spec)) > 0
    other = np.asarray(hj.halftone(GRAY, "jarvis")) > 0
    ours, theirs, wanted = (hj.pixel_pairs(dots).m10 for dots in (again, other, unseen))
    assert abs(ours - wanted).max() < abs(theirs - wanted).max() / 2


@pytest.mark.parametrize("orientation", ["rotate_180", "transpose", "flip_left_right"])
def test_a_turned_and_enlarged_file_gives_the_same_kernel(unseen, orientation):
    estimate = hj.estimate_kernel(orient(unseen, orientation).repeat(2, 0).repeat(2, 1))
    assert estimate.orientation == orientation
    np.testing.assert_allclose(estimate.weights, hj.estimate_kernel(unseen).weights, atol=1e-4)


def test_bytes_of_zero_and_one_are_dots(unseen):
    estimates = hj.estimate_kernel(unseen.astype(np.uint8)), hj.estimate_kernel(unseen)
    np.testing.assert_array_equal(*(estimate.weights for estimate in estimates))


def test_names_a_typing_mistake_and_clears_pillow():
    mistyped = diffuse(GRAY, grid_of([[0, 0, 0, 7, 0], [0, 3, 5, 3, 0]]) / 18)
    assert (1, 1) in [found[:2] for found in hj.estimate_kernel(mistyped).departures()[1]]
    pillows = np.asarray(Image.fromarray(GRAY).convert("1"))
    assert hj.estimate_kernel(pillows).departures() == ("floyd_steinberg", [])


def test_an_ordered_dither_has_no_kernel_and_a_diffusion_no_screen(unseen):
    assert hj.estimate_kernel(hj.halftone(GRAY, "clustered_8")).confidence < 0.1
    with pytest.raises(ValueError, match="no period"):
        hj.estimate_screen(unseen)


@pytest.mark.parametrize("estimate", ["estimate_kernel", "estimate_screen"])
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (GRAY, "no clean dots"),
        (np.zeros((64, 64), bool), "no clean dots"),
        (GRAY[:20] > 99, "at least 32x32"),
        (np.stack([GRAY, GRAY]) > 99, "one halftone"),
    ],
)
def test_refusals(estimate, image, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(hj, estimate)(image)


@pytest.mark.parametrize("period", [(3, 7), (11, 9), (20, 20)])
def test_recovers_a_newly_drawn_screen(period):
    ranks = np.random.default_rng(0).permutation(np.prod(period)).reshape(period)
    dots = np.tile(ranks + 0.5, (90, 90))[:256, :256] / ranks.size < GRAY / 255
    estimate = hj.estimate_screen(dots)
    assert estimate.period == period
    assert np.mean((np.asarray(hj.halftone(GRAY, estimate.spec)) > 0) == dots) > 0.96


@pytest.mark.parametrize("period", [(4, 4), (6, 6), (9, 4), (10, 7)])
@pytest.mark.parametrize("photo", ["grass", "gravel"])
def test_a_period_is_no_multiple_of_the_true_one(period, photo):
    gray = np.asarray(Image.fromarray(getattr(data, photo)()).resize((256, 256)))
    ranks = np.random.default_rng(0).permutation(np.prod(period)).reshape(period)
    dots = np.tile(ranks + 0.5, (64, 64))[:256, :256] / ranks.size < gray / 255
    assert hj.estimate_screen(dots).period == period


def test_reports_the_phase_of_a_cropped_screen():
    estimate = hj.estimate_screen(np.asarray(hj.halftone(GRAY, "bayer_8"))[3:, 6:])
    assert (estimate.period, estimate.phase) == ((8, 8), (5, 2))


def test_measures_the_angle_of_a_line_screen():
    rows, cols = np.indices(GRAY.shape)
    dots = ((2 * rows + cols) % 11 + 0.5) / 11 < GRAY / 255  # Lines rise one row in two columns.
    estimate = hj.estimate_screen(dots)
    assert estimate.angle == pytest.approx(np.degrees(np.arctan(1 / 2)))
    assert estimate.pitch == pytest.approx(11 / np.sqrt(5))


@pytest.mark.parametrize(
    ("name", "angle"),
    [("clustered_8", 45), ("clustered_4", 0), ("line_vertical_3x5", 90), ("dbs_screen", None)],
)
def test_angles_of_textbook_screens(name, angle):
    assert describe_screen(hj.METHODS[name]).angle == angle


def test_opens_a_network_of_the_first_release(unseen):
    network = kernel_network.load(Path(__file__).parent / "data/kernel_network_v1.npz")
    weights = hj.estimate_kernel(unseen, network=network).weights
    np.testing.assert_allclose(weights[0, 4:], [0, -0.000706, 0.001477], atol=2e-5)
