"""Screens against pixel loops in exact fractions, and against ImageMagick."""

import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import halftone_jax as hj

IMAGE = np.random.default_rng(0).integers(0, 256, (21, 70), np.uint8)
SCREENS = [name for name, spec in hj.METHODS.items() if isinstance(spec, hj.Screen)]


def by_pixel(screen, decide):
    """decide(gray, threshold) for each pixel of IMAGE."""
    ranks, out = np.array(screen.ranks), np.zeros(IMAGE.shape)
    for y, x in np.ndindex(IMAGE.shape):
        rank = int(ranks[y % len(ranks), x % ranks.shape[1]])
        even = Fraction(2 * rank + 1, 2 * int(ranks.max()) + 2)
        threshold = screen.thresholds[rank] if screen.thresholds else even
        out[y, x] = decide(Fraction(int(IMAGE[y, x]), 255), threshold)
    return out


@pytest.mark.parametrize("name", SCREENS)
def test_every_screen_equals_the_loop(name):
    steps = hj.METHODS[name].levels - 1
    expected = by_pixel(hj.METHODS[name], lambda g, t: g * steps // 1 + (g * steps % 1 > t))
    np.testing.assert_array_equal(hj.halftone(IMAGE, name), expected * 255 / steps)


def test_the_rimmed_screen_equals_the_loop():
    def decide(g, t):
        spread = min(Fraction(1, 40), g, 1 - g)
        return [0, 128, 255][(g - spread > t) + (g + spread > t)]

    expected = by_pixel(hj.METHODS["green_noise"], decide)
    np.testing.assert_array_equal(hj.halftone(IMAGE, "multitone_clustered"), expected)


def test_a_panels_grays_equal_the_loop():
    def decide(g, t):
        low, high = (21, 90) if g * 255 < 90 else (90, 201)
        return high if (g * 255 - low) / (high - low) > t else low

    dots = hj.halftone(IMAGE, "bayer_4", np.array([21, 90, 201]) / 255)
    np.testing.assert_array_equal(dots, by_pixel(hj.METHODS["bayer_4"], decide))


def test_a_float_on_its_threshold_is_black():
    thresholds = np.array([[1, 5], [7, 3]]) / 8
    assert not hj.halftone(thresholds, "bayer_2").any()
    assert hj.halftone(thresholds + 1e-6, hj.Screen.from_thresholds(thresholds)).all()


@pytest.mark.skipif(not shutil.which("mogrify"), reason="needs ImageMagick")
def test_bayer_8_is_imagemagicks_transposed(tmp_path):
    # Its thresholds are 65ths where ours are 64ths; at these grays both whiten as many pixels.
    flats = np.kron([[32, 100, 128, 200]], np.ones((8, 8))).astype(np.uint8)
    Image.fromarray(flats).save(tmp_path / "in.pgm")
    done = subprocess.run(["convert", "in.pgm", "-ordered-dither", "o8x8", "out.pbm"], cwd=tmp_path)
    if done.returncode:
        pytest.skip("`convert` is not ImageMagick")
    theirs = np.asarray(Image.open(tmp_path / "out.pbm").convert("L"))
    np.testing.assert_array_equal(hj.halftone(flats.T, "bayer_8").T, theirs)


def test_random_dither_is_white_noise():
    white = np.asarray(hj.halftone(np.full((256, 256), 0.5), "random")).astype(int)
    squares = white[::2, ::2] + 2 * white[1::2, ::2] + 4 * white[::2, 1::2] + 8 * white[1::2, 1::2]
    assert stats.chisquare(np.bincount(squares.ravel(), minlength=16)).pvalue > 0.001


@pytest.mark.parametrize("ranks", [[0, 1], [[1, 2]], [[0, 0.5]], [[]]])
def test_bad_ranks_are_refused(ranks):
    with pytest.raises(ValueError, match="ranks"):
        hj.Screen(ranks)
