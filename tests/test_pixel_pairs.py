import jax
import numpy as np
import pytest
from PIL import Image

import halftone_jax as hj
from halftone_jax.features.pair_vectors import PairCounts, PairFeatures, log_spectrum


def loop_counts(image, radius):
    """Eq. 18, a pair at a time."""
    counts = np.zeros((3, 2 * radius + 1, 2 * radius + 1))
    for y, x in np.ndindex(image.shape):
        for v in range(max(y - radius, 0), min(y + radius + 1, image.shape[0])):
            for u in range(max(x - radius, 0), min(x + radius + 1, image.shape[1])):
                p, q = float(image[y, x]), float(image[v, u])
                pair = (1 - p) * (1 - q), p * (1 - q) + q * (1 - p), p * q
                counts[:, v - y + radius, u - x + radius] += pair
    return counts


def both_ways(image, *arguments, **options):
    """A plain call sees that an image has two levels and counts bits; under jit it multiplies."""
    count = lambda image: hj.pixel_pairs(image, *arguments, **options)  # noqa: E731
    return np.asarray(count(image)), np.asarray(jax.jit(count)(image))


def dots(*shape, seed=0):
    return np.random.default_rng(seed).random(shape) < 0.4


@pytest.mark.parametrize(
    ("shape", "radius"),
    [((1, 1), 2), ((1, 40), 3), ((70, 1), 2), ((3, 4), 5), ((37, 13), 5), ((64, 9), 0)],
)
def test_counts_match_a_loop(shape, radius):
    image = dots(*shape)
    counts = hj.pixel_pairs(image, radius, normalize=False)
    assert counts.m10.dtype == np.int32
    np.testing.assert_array_equal(counts, loop_counts(image, radius))


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_an_image_of_many_stretches_matches_shifted_slices(dtype):
    image = dots(801, 703)
    pairs, compiled = both_ways(image.astype(dtype), 2, normalize=False)
    np.testing.assert_array_equal(pairs, compiled, strict=True)
    for dy, dx in np.ndindex(3, 5):
        first = image[: 801 - dy, max(2 - dx, 0) : 703 - max(dx - 2, 0)]
        second = image[dy:, max(dx - 2, 0) : 703 - max(2 - dx, 0)]
        expected = [(~first & ~second).sum(), (first ^ second).sum(), (first & second).sum()]
        assert [matrix[2 + dy, dx] for matrix in np.asarray(pairs)] == expected


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (float, 1)])
def test_every_dtype_gives_the_same_matrices(dtype, white):
    image = ~dots(37, 13)
    expected = loop_counts(image, 5)
    expected /= expected.sum((1, 2), keepdims=True)
    for pairs in both_ways(image.astype(dtype) * white):
        np.testing.assert_allclose(pairs, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize("white", [False, True])
def test_a_flat_image_has_one_kind_of_pair(dtype, white):
    for pairs in both_ways(np.full((37, 13), white, dtype)):
        np.testing.assert_allclose(pairs.sum((1, 2)), [not white, 0, white], rtol=1e-6)


def test_a_white_page_beyond_the_integers_of_float32_has_no_black_pairs():
    for m00, m10, _ in both_ways(np.full((4201, 4099), 255, np.uint8), 1):
        assert not m00.any() and not m10.any()


def test_one_gray_pixel_at_the_end_of_a_page_is_not_taken_for_white():
    page = np.zeros((500, 600), np.uint8)
    page[-1, -1] = 51
    assert hj.pixel_pairs(page, 0, normalize=False).m11.item() == pytest.approx(0.2**2)


def test_pillows_one_bit_arrays():
    image = dots(37, 13)
    theirs = np.asarray(Image.fromarray(image))
    np.testing.assert_array_equal(hj.pixel_pairs(theirs, normalize=False), loop_counts(image, 5))


def test_real_values_are_multiplied():
    noisy = dots(37, 13) + np.random.default_rng(1).normal(size=(37, 13))
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        hj.pixel_pairs(noisy)
    counts = hj.pixel_pairs(noisy, normalize=False, check_range=False)
    np.testing.assert_allclose(counts, loop_counts(noisy, 5), atol=2e-3)


def test_pairs_stay_inside_blocks():
    image = dots(17, 26)
    blocks = [image[y : y + 8, x : x + 8] for y in (0, 8) for x in (0, 8, 16)]
    expected = sum(loop_counts(block, 2) for block in blocks)
    np.testing.assert_array_equal(hj.pixel_pairs(image, 2, block=8, normalize=False), expected)


def test_batches_jit_and_vmap_agree_with_single_images():
    images = dots(2, 3, 37, 13)
    expected = np.stack([[hj.pixel_pairs(image) for image in row] for row in images])
    for function in hj.pixel_pairs, jax.jit(jax.vmap(hj.pixel_pairs)):
        np.testing.assert_allclose(np.stack(function(images), axis=2), expected, rtol=1e-6)
    assert hj.pixel_pairs(images[0, :0]).m10.shape == (0, 11, 11)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 8, 3), {}, "colour"),
        ((8, 8), {"radius": -1}, "radius"),
        ((8, 8), {"block": 0}, "block"),
    ],
)
def test_bad_input_is_refused(shape, options, message):
    with pytest.raises(ValueError, match=message):
        hj.pixel_pairs(dots(*shape), **options)


def test_vectors_are_the_first_halves_of_the_matrices_at_any_smaller_radius():
    image = dots(37, 13)
    expected = loop_counts(image, 2).reshape(3, 25)
    expected = (expected / expected.sum(1, keepdims=True))[:, :13].ravel()
    vector = PairFeatures("all", radius=2).from_counts(PairCounts(5)(image))
    np.testing.assert_allclose(vector, expected, rtol=1e-6)


def test_log_spectrum_matches_an_fft():
    counts = loop_counts(dots(37, 13), 3)
    rates = counts[1] / counts.sum(0)
    correlation = 1 - rates / (rates.sum() / 48)
    window = np.outer(*[np.bartlett(9)[1:-1]] * 2)
    power = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(correlation * window))).real
    np.testing.assert_allclose(
        np.sinh(log_spectrum(counts[1], counts.sum(0))) / 5, power, atol=1e-4
    )


def test_spectra_of_flat_and_tiny_images_are_finite():
    features = PairFeatures("all", form="spectrum")
    assert not features(np.ones((37, 13), bool)).any()
    assert np.isfinite(features(dots(3, 4))).all()
