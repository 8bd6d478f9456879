import itertools
import math

import jax
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.features.patches import standard_curves, tiles
from halftone_jax.features.sha import ring_frequencies


def by_loops(patches):
    """The four statistics of some patches pooled, straight from their definitions."""
    n = patches.shape[-1]
    points = [1 - patch if patch.mean() > 0.5 else patch for patch in patches]
    sectors, radii, rings = ([[] for _ in range(count)] for count in (8, n // 2, n))
    for down, right in itertools.product(range(-n // 2, n // 2 + 1), repeat=2):
        products = [
            patch[row, col] * patch[row + down, col + right]
            for patch in points
            for row in range(max(0, -down), min(n, n - down))
            for col in range(max(0, -right), min(n, n - right))
        ]
        distance = math.hypot(down, right)
        if 1 <= distance < 4:
            angle = math.degrees(math.atan2(-down, right))
            sectors[round(angle / 22.5) % 8].append(np.mean(products))
        if distance < n // 2:
            radii[int(distance)].append(np.mean(products))
    rows, cols = np.indices((n, n))
    for u, v in itertools.product(range(-(n // 2), (n + 1) // 2), repeat=2):
        wave = np.exp(-2j * np.pi * (u * rows + v * cols) / n)
        power = np.mean([abs((patch * wave).sum()) ** 2 / n**2 for patch in patches])
        rings[round(math.hypot(u, v))].append(power)
    rings = rings[1 : int(n / math.sqrt(2))]
    return (
        [np.mean(sector) / np.mean(np.concatenate(sectors)) for sector in sectors],
        [np.mean(ring) for ring in rings],
        [np.var(ring, ddof=1) / np.mean(ring) ** 2 for ring in rings],
        [np.mean(ring) / np.mean([patch.mean() ** 2 for patch in points]) for ring in radii[1:]],
    )


@pytest.mark.parametrize("size", [11, 16])
def test_matches_loops(size):
    noise = np.random.default_rng(size).random((3, size, size))
    patches = np.stack([noise[0] < 0.2, noise[1] < 0.7, np.round(3 * noise[2]) / 3])
    each = hj.sha(patches)
    for index, patch in enumerate(patches):
        for curves, expected in zip(each, by_loops(patch[None]), strict=True):
            np.testing.assert_allclose(curves[index], expected, rtol=2e-4)
    for curve, expected in zip(hj.sha(patches, average=True), by_loops(patches), strict=True):
        np.testing.assert_allclose(curve, expected, rtol=2e-4)


@pytest.mark.parametrize("gray", [0.1, 0.35, 0.8])
def test_white_noise_is_flat_and_isotropic(gray):
    curves = hj.sha(np.random.default_rng(0).random((400, 32, 32)) < gray, average=True)
    np.testing.assert_allclose(curves.rapsd, gray * (1 - gray), rtol=0.08)
    np.testing.assert_allclose(curves.ddf, 1, atol=0.04)
    np.testing.assert_allclose(curves.pair_correlation, 1, atol=0.04)
    assert curves.anisotropy.mean() == pytest.approx(1 / 400, rel=0.25)


@pytest.mark.parametrize("gray", [16, 32])
def test_blue_noise_peaks_near_its_principal_frequency(gray):
    dots = np.asarray(hj.halftone(np.full((256, 256), gray, np.uint8), "dbs"))
    curves, density = hj.sha(tiles(dots, 32), average=True), gray / 255
    assert ring_frequencies(32)[curves.rapsd.argmax()] == pytest.approx(density**0.5, rel=0.15)
    assert curves.rapsd[0] < 0.1 * density
    assert curves.pair_correlation[0] < 0.2
    assert abs(curves.pair_correlation.argmax() + 1.5 - density**-0.5) <= 1


def test_the_standard_patch_is_blue():
    power = standard_curves(32).rapsd
    assert power[:4].max() < 0.05 * power.max()
    assert ring_frequencies(32)[power.argmax()] > 0.4


def test_lines_and_blanks():
    patches = np.zeros((3, 16, 16))
    patches[0, 5] = 1
    patches[1] = np.eye(16)[::-1]  # Rises to the right.
    curves = hj.sha(patches)
    assert [np.flatnonzero(ddf).tolist() for ddf in curves.ddf] == [[0], [2], []]
    assert not any(curve[2].any() for curve in curves)


def test_dtype_inversion_and_transformations_change_nothing():
    dots = np.random.default_rng(1).random((3, 16, 16)) < 0.3
    expected = hj.sha(dots.astype(float))
    for actual in hj.sha(255 * (~dots).astype(np.uint8)), jax.jit(jax.vmap(hj.sha))(dots):
        np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), rtol=1e-4)


def test_batches_of_any_length_keep_their_order():
    dots = np.random.default_rng(2).random((5, 9, 32, 32)) < 0.4
    expected = hj.sha(dots[::-1, ::-1])
    for curves, backwards in zip(hj.sha(dots), expected, strict=True):
        np.testing.assert_allclose(curves, np.asarray(backwards)[::-1, ::-1], rtol=1e-4)
    assert hj.sha(dots[:0]).rapsd.shape == (0, 9, 21)


@pytest.mark.parametrize(
    ("shape", "average", "message"),
    [((16, 20), False, "square"), ((6, 6), False, "8x8"), ((16, 16), True, "needs a batch")],
)
def test_refuses_other_shapes(shape, average, message):
    with pytest.raises(ValueError, match=message):
        hj.sha(np.zeros(shape), average=average)
