import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, metrics

import halftone_jax as hj

GRAY = data.camera()[100:400, 120:390]  # More than one tile each way.
DOTS = np.asarray(hj.halftone(GRAY, "bayer_8"))
ERROR = (DOTS / 255 - GRAY / 255).astype(float)


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_ssim_and_psnr_match_scikit_image():
    blurred = ndimage.gaussian_filter(DOTS, 1.5)
    for image in (DOTS, blurred):
        figures = hj.quality(image, GRAY)
        expected = metrics.structural_similarity(
            image, GRAY, gaussian_weights=True, use_sample_covariance=False
        )
        assert figures.ssim == pytest.approx(expected, abs=1e-4)
        assert figures.psnr == pytest.approx(metrics.peak_signal_noise_ratio(GRAY, image), abs=1e-3)


def test_gaussian_eye_matches_scipy():
    seen = ndimage.gaussian_filter(ERROR, 1, radius=3, mode="constant")
    assert hj.quality(DOTS, GRAY).eye_error["gaussian"] == pytest.approx(rms(seen), rel=1e-4)


def test_kim_allebach_eye_matches_its_quadratic_form():
    pixels_per_degree = 300 * 9.5 * np.pi / 180
    parts = [(43.2, 0.0219 * pixels_per_degree), (38.7, 0.0598 * pixels_per_degree)]
    masses = [height * sigma**2 for height, sigma in parts]
    blurs = [ndimage.gaussian_filter(ERROR, sigma, mode="constant") for _, sigma in parts]
    expected = np.sqrt(np.mean(ERROR * np.average(blurs, 0, masses)))
    assert hj.quality(DOTS, GRAY).eye_error["kim_allebach"] == pytest.approx(expected, rel=0.02)


def test_nasanen_eye_damps_a_wave_as_its_formula_says():
    wave = 0.25 * np.sin(2 * np.pi * 0.1 * np.arange(GRAY.shape[1])) * np.ones(GRAY.shape)
    damping = np.exp(-0.1 * 300 * 9.5 * np.pi / 180 / (0.525 * np.log(11) + 3.91))
    figures = hj.quality(0.5 + wave, np.full(GRAY.shape, 0.5))
    assert figures.eye_error["nasanen"] == pytest.approx(rms(wave) * damping, rel=0.04)


def test_tone_error_matches_a_loop_over_blocks():
    corners = [(top, left) for top in range(0, 300, 16) for left in range(0, 270, 16)]
    total = sum(abs(ERROR[top : top + 16, left : left + 16].sum()) for top, left in corners)
    assert hj.quality(DOTS, GRAY).tone_error == pytest.approx(total / GRAY.size, rel=1e-4)


def test_batches_dtypes_and_jit_agree():
    batch = jax.jit(hj.quality)(np.stack([DOTS, 255 - DOTS]) > 0, np.stack([GRAY, GRAY]) / 255)
    first = jax.tree.map(lambda figure: figure[0], batch)
    np.testing.assert_allclose(*map(jax.tree.leaves, (first, hj.quality(DOTS, GRAY))), rtol=1e-3)
    assert batch.ssim[1] < 0


def test_refusals():
    with pytest.raises(ValueError, match="shapes differ"):
        hj.quality(DOTS, GRAY[1:])
    with pytest.raises(ValueError, match="over 10 pixels"):
        hj.quality(DOTS[:10], GRAY[:10])
