"""The model of printing and scanning, and its steps as distortions."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from halftone_jax.data import printing
from halftone_jax.data.distortions import distort
from halftone_jax.data.printing import Press, Scanner

pytestmark = pytest.mark.usefixtures("unoptimised")

KEY = jax.random.key(0)
SIDE = 96
NOISE = np.random.default_rng(0).random((40, 56), np.float32)


def scanned(picture, press=None, scanner=None, output="gray"):
    """Always with the same types of settings, so that each output compiles once."""
    settings = jax.tree.map(
        lambda value, like: np.asarray(value, like.dtype) + np.zeros(like.shape, like.dtype),
        (press or Press(), scanner or Scanner()),
        printing.random_settings(KEY),
    )
    picture = np.broadcast_to(np.float32(picture), (*np.shape(picture)[:-2], SIDE, SIDE))
    return jax.device_get(printing.print_and_scan(KEY, picture, *settings, output=output))


def strongest_wave(plane):
    """Its length, and its angle modulo 90 degrees, by a finely sampled transform."""
    window = np.outer(*map(np.hanning, plane.shape))
    spectrum = abs(np.fft.rfft2((plane - plane.mean()) * window, (1024, 1024)))
    row, col = np.unravel_index(spectrum.argmax(), spectrum.shape)
    up, right = -np.fft.fftfreq(1024)[row], col / 1024
    return 1 / np.hypot(up, right), np.degrees(np.arctan2(up, right)) % 90


@pytest.mark.parametrize("shape", range(len(printing.DOT_SHAPES)))
def test_every_dot_shape_has_the_pitch_angle_and_tone(shape):
    for gray in (0.2, 0.5, 0.9):
        scan = scanned(gray, Press(pitch=6.3, angles=20, dot_shape=shape))
        assert strongest_wave(scan.pixels) == pytest.approx((6.3, 20), rel=0.015)
        assert np.ptp(scan.reference) == 0
        assert scan.pixels.mean() == pytest.approx(scan.reference.mean(), abs=1.5)
        assert scan.pixels.mean() == pytest.approx(255 * gray, abs=1.5)


def test_dot_gain_skew_and_aliasing():
    assert scanned(0.5, Press(pitch=9, dot_gain=0.2)).pixels.mean() == pytest.approx(76.5, abs=1.5)
    turned = scanned(0.5, Press(angles=20), Scanner(skew=7)).pixels
    assert strongest_wave(turned) == pytest.approx((6, 27), rel=0.01)
    fine = scanned(0.5, Press(pitch=1.6, angles=0), Scanner(blur=0.3)).pixels
    assert strongest_wave(fine)[0] == pytest.approx(1 / (1 - 1 / 1.6), rel=0.01)


def test_four_inks_lie_at_their_angles_and_give_the_colour():
    colour = np.array([0.6, 0.45, 0.3]).reshape(3, 1, 1)
    press = Press(pitch=7, angles=np.array([15, 75, 30, 45]), black_share=0)
    scan = scanned(colour, press, output="colour")
    assert [round(strongest_wave(plane)[1]) for plane in scan.pixels] == [15, 75, 30]
    with_black = scanned(colour, Press(pitch=7, black_share=1), output="colour")
    np.testing.assert_allclose(with_black.pixels.mean((1, 2)), 255 * colour.ravel(), atol=2)


def test_a_random_scan_follows_its_key_and_a_bilevel_one_has_two_levels():
    picture = np.full((SIDE, SIDE), 0.5, np.float32)
    first, again, other = (printing.random_scan(jax.random.key(k), picture) for k in (1, 1, 2))
    np.testing.assert_array_equal(first.pixels, again.pixels)
    assert first.press.pitch[-1] != other.press.pitch[-1]
    assert strongest_wave(np.asarray(other.pixels))[0] == pytest.approx(
        float(other.press.pitch[-1]), 0.02
    )
    bilevel = scanned(0.5, output="bilevel").pixels
    assert set(np.unique(bilevel)) == {0, 255}
    assert bilevel.mean() == pytest.approx(127, abs=5)


def test_blur_and_sharpen_match_scipy():
    blurred = ndimage.gaussian_filter(NOISE, 1.25, mode="nearest")
    np.testing.assert_allclose(distort(KEY, NOISE, "blur:1.25"), blurred, atol=1e-5)
    mask = NOISE - ndimage.gaussian_filter(NOISE, 1, mode="nearest", truncate=3)
    np.testing.assert_allclose(distort(KEY, NOISE, "sharpen:2"), NOISE + 2 * mask, atol=1e-5)


def test_the_other_steps_do_what_their_values_say():
    board = np.indices((64, 64)).sum(0) % 2 == 0
    assert distort(KEY, board, "dot_gain:0.2").mean() == pytest.approx(0.3, abs=0.005)
    assert distort(KEY, np.ones((128, 128)), "paper:0.05").std() == pytest.approx(0.05, rel=0.1)
    ramp = np.broadcast_to(np.arange(500) / 500, (8, 500))
    assert 1 < 500 * abs(distort(KEY, ramp, "warp:3") - ramp).max() <= 3.001
    np.testing.assert_allclose(np.diff(distort(KEY, ramp, "sample:2")), 0.001, atol=1e-5)
    screened = np.asarray(distort(KEY, np.full((48, 48), 0.5), "screen:5"))
    assert strongest_wave(screened) == pytest.approx((5, 45), rel=0.01)
