import functools
import itertools

import jax
import numpy as np
import pytest
from scipy import signal
from skimage import data

import halftone_jax as hj
from halftone_jax.features.quality import EYES
from halftone_jax.methods import dbs
from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.halftoning import halftone_any_size

PHOTO = data.camera()[::3, ::3]
TOLERANCE = 2e-5  # The engine rounds each axis of the filter to 15 bits.


def eye(spec):
    taps = signal.windows.gaussian(spec.size, spec.sigma)
    return np.outer(taps, taps) / taps.sum() ** 2


def error(white, gray, spec):
    return np.sum(signal.convolve2d(white - gray / 255, eye(spec)) ** 2)


def best_change(white, gray, spec):
    """The lowest change in the error over all toggles and swaps, from the definition."""
    h = eye(spec)
    seen = np.pad(signal.convolve2d(white - gray / 255, h), 1)
    best = np.inf
    for (row, col), (dy, dx) in itertools.product(np.ndindex(gray.shape), np.ndindex(2, 3)):
        y, x = row + dy, col + dx - 1
        change = np.zeros((spec.size + 2, spec.size + 2))
        change[1:-1, 1:-1] = h
        if (y, x) != (row, col):
            if y == len(gray) or x not in range(gray.shape[1]) or white[y, x] == white[row, col]:
                continue
            change -= np.roll(change, (dy, dx - 1), (0, 1))
        before = seen[row : row + len(change), col : col + len(change)]
        after = before - change if white[row, col] else before + change
        best = min(best, np.sum(after**2 - before**2))
    return best


@pytest.mark.parametrize(
    ("spec", "shape"),
    [
        (DBS(), (1, 1)),
        (DBS(), (1, 40)),
        (DBS(), (40, 1)),
        (DBS(), (70, 83)),
        (DBS(sigma=0.8, size=3), (32, 48)),
        (DBS(sigma=2.5, size=17), (40, 45)),
    ],
)
def test_ends_where_no_toggle_or_swap_helps(spec, shape):
    gray = PHOTO[-shape[0] :, -shape[1] :]
    white = np.asarray(hj.halftone(gray, spec)) > 0
    assert best_change(white, gray, spec) > -TOLERANCE


def test_no_turn_raises_the_error(monkeypatch):
    gray, history, sweep_tiles = PHOTO[-70:, -83:], [], dbs._sweep_tiles

    def recording(flips, *arguments):
        jax.debug.callback(lambda flips: history.append(np.array(flips)), flips, ordered=True)
        return sweep_tiles(flips, *arguments)

    monkeypatch.setattr(dbs, "_sweep_tiles", recording)
    dbs.direct_binary_search(gray[None], DBS(), np.int32(gray.shape), np.uint32([7]))
    jax.effects_barrier()
    patterns = [flips[flips != 0].reshape(gray.shape) < 0 for flips in history]
    errors = [error(white, gray, DBS()) for white in patterns]
    assert np.diff(errors).max() < TOLERANCE
    assert errors[-1] < errors[0] / 10
    assert best_change(patterns[0], gray, DBS()) < -100 * TOLERANCE


def seen_error(difference, taps):
    c_pp = taps.T.astype(float) @ taps / 2**30
    return np.vdot(difference, signal.fftconvolve(difference, c_pp, "same"))


@pytest.mark.parametrize("eye", EYES)
def test_the_eyes_weigh_frequencies_as_quality_does(eye):
    rows, cols = np.mgrid[:96, :96]
    window = np.outer(np.hanning(96), np.hanning(96))
    waves = np.stack([window * np.cos(step * (rows + cols / 2)) / 2 for step in (0.3, 0.6, 1, 1.5)])
    ours = np.sqrt([seen_error(wave, DBS(eye=eye).autocorrelation) for wave in waves])
    ratios = ours / np.asarray(hj.quality(0.5 + waves, np.full(waves.shape, 0.5)).eye_error[eye])
    assert ratios.max() / ratios.min() < 1.1


def test_a_search_by_a_sum_of_filters_stops_early_or_at_a_minimum():
    gray, taps = PHOTO[-20:, -24:], DBS(0.6, 5, "kim_allebach").autocorrelation
    search = functools.partial(jax.jit(dbs.search_from), gray[None] > 127, gray[None], taps)
    ends = [np.asarray(search(np.int32(gray.shape), sweeps)[0]) for sweeps in (1, 2, 99)]
    errors = [seen_error(white - gray / 255, taps) for white in ends]
    assert errors[0] > errors[1] > errors[2]
    for toggle in np.eye(gray.size, dtype=bool).reshape(-1, *gray.shape):
        assert seen_error((ends[2] ^ toggle) - gray / 255, taps) > errors[2] - TOLERANCE


def test_beats_error_diffusion():
    gray = PHOTO[-70:, -83:]
    ours, theirs = (np.asarray(hj.halftone(gray, name)) > 0 for name in ("dbs", "floyd_steinberg"))
    assert error(ours, gray, DBS()) < error(theirs, gray, DBS())


def test_a_batch_of_many_groups_equals_its_single_images():
    batch = np.stack([PHOTO[k : k + 70, k : k + 83] for k in range(70)])
    keys = jax.random.split(jax.random.key(1), len(batch))
    dots = hj.halftone(batch, "dbs", key=keys)
    for k in (0, 33, 69):
        np.testing.assert_array_equal(dots[k], hj.halftone(batch[k], "dbs", key=keys[k]))
    assert np.any(dots[0] != hj.halftone(batch[0], "dbs", key=keys[1]))


def test_padding_does_not_change_the_dots():
    for gray in (PHOTO[:70, :83], PHOTO[:1, :40]):
        np.testing.assert_array_equal(halftone_any_size(gray, "dbs"), hj.halftone(gray, "dbs"))


def test_a_filter_of_one_pixel_is_a_threshold():
    gray = np.arange(256, dtype=np.uint8).reshape(8, 32)
    np.testing.assert_array_equal(hj.halftone(gray, DBS(size=1)) > 0, gray > 127)


@pytest.mark.parametrize(
    ("name", "value"),
    [("sigma", v) for v in (0, -1, np.nan, np.inf, "1")]
    + [("size", v) for v in (0, 4, 2.5, 33)]
    + [("eye", "owl")],
)
def test_bad_specs_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        DBS(**{name: value})
