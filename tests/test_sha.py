import collections
import itertools
import math

import jax
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.features.patches import standard_curves, tiles
from halftone_jax.features.sha import ring_frequencies


def by_loops(patches, radii, by_distance):
    """The four statistics of some patches pooled, straight from their definitions."""
    n = patches.shape[-1]
    points = [1 - patch if patch.mean() > 0.5 else patch for patch in patches]
    sectors, circles, rings = ([[] for _ in range(count)] for count in (8, n // 2, n))
    peers = collections.defaultdict(list)
    for down, right in itertools.product(range(-n // 2, n // 2 + 1), repeat=2):
        products = [
            patch[row, col] * patch[row + down, col + right]
            for patch in points
            for row in range(max(0, -down), min(n, n - down))
            for col in range(max(0, -right), min(n, n - right))
        ]
        distance = math.hypot(down, right)
        if radii[0] <= distance < radii[1]:
            angle = math.degrees(math.atan2(-down, right))
            group = peers[down**2 + right**2 if by_distance else 0]
            group.append(np.mean(products))
            sectors[round(angle / 22.5) % 8].append((np.mean(products), group))
        if distance < n // 2:
            circles[int(distance)].append(np.mean(products))
    rows, cols = np.indices((n, n))
    for u, v in itertools.product(range(-(n // 2), (n + 1) // 2), repeat=2):
        wave = np.exp(-2j * np.pi * (u * rows + v * cols) / n)
        power = np.mean([abs((patch * wave).sum()) ** 2 / n**2 for patch in patches])
        rings[round(math.hypot(u, v))].append(power)
    rings = rings[1 : int(n / math.sqrt(2))]
    return (
        [sum(a for a, _ in sector) / sum(np.mean(g) for _, g in sector) for sector in sectors],
        [np.mean(ring) for ring in rings],
        [np.var(ring, ddof=1) / np.mean(ring) ** 2 for ring in rings],
        [np.mean(ring) / np.mean([patch.mean() ** 2 for patch in points]) for ring in circles[1:]],
    )


@pytest.mark.parametrize(
    ("size", "options", "ring"),
    [
        (11, {}, ((1, 5), True)),
        (16, {}, ((1, 8), True)),
        (11, {"radii": (1.5, 4), "by_distance": False}, ((1.5, 4), False)),
    ],
)
def test_matches_loops(size, options, ring):
    noise = np.random.default_rng(size).random((3, size, size))
    patches = np.stack([noise[0] < 0.2, noise[1] < 0.7, np.round(3 * noise[2]) / 3])
    each = hj.sha(patches, **options)
    for index, patch in enumerate(patches):
        for curves, expected in zip(each, by_loops(patch[None], *ring), strict=True):
            np.testing.assert_allclose(curves[index], expected, rtol=2e-4)
    pooled = hj.sha(patches, average=True, **options)
    for curve, expected in zip(pooled, by_loops(patches, *ring), strict=True):
        np.testing.assert_allclose(curve, expected, rtol=2e-4)


@pytest.mark.parametrize("gray", [0.1, 0.35, 0.8])
def test_white_noise_is_flat_and_isotropic(gray):
    curves = hj.sha(np.random.default_rng(0).random((400, 32, 32)) < gray, average=True)
    np.testing.assert_allclose(curves.rapsd, gray * (1 - gray), rtol=0.08)
    np.testing.assert_allclose(curves.ddf, 1, atol=0.04)
    np.testing.assert_allclose(curves.pair_correlation, 1, atol=0.04)
    assert curves.anisotropy.mean() == pytest.approx(1 / 400, rel=0.25)


def thrown_darts(spacing, stretch=1):
    """Tiles of Poisson-disk dots: each falls anywhere outside an ellipse around every other."""
    reach, side = 8, 512
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    ellipse = np.hypot(down, right / stretch) < spacing
    dots, barred = np.zeros((side, side), bool), np.zeros((side + 2 * reach,) * 2, bool)
    for row, col in np.random.default_rng(0).integers(side, size=(60_000, 2)).tolist():
        if not barred[row + reach, col + reach]:
            dots[row, col] = True
            barred[row : row + len(ellipse), col : col + len(ellipse)] |= ellipse
    return tiles(dots, 32)


@pytest.mark.parametrize("spacing", [1.5, 2.5, 3.5, 5])
def test_isotropic_dots_have_no_direction(spacing):
    np.testing.assert_allclose(hj.sha(thrown_darts(spacing), average=True).ddf, 1, atol=0.05)


def test_dots_that_keep_apart_along_rows_have_fewer_pairs_there():
    dots = thrown_darts(2.5, stretch=2)
    near = hj.sha(dots, average=True, radii=(1, 5)).ddf
    assert near[0] == 0 and near[4] > 1.5  # No two dots lie within 5 pixels along a row.
    assert hj.sha(dots, average=True).ddf.argmax() == 4


@pytest.mark.parametrize("gray", [16, 32])
def test_blue_noise_peaks_near_its_principal_frequency(gray):
    dots = np.asarray(hj.halftone(np.full((256, 256), gray, np.uint8), "dbs"))
    curves, density = hj.sha(tiles(dots, 32), average=True), gray / 255
    assert ring_frequencies(32)[curves.rapsd.argmax()] == pytest.approx(density**0.5, rel=0.15)
    assert curves.rapsd[0] < 0.1 * density
    np.testing.assert_allclose(curves.ddf, 1, atol=0.05)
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


@pytest.mark.parametrize("radii", [(0, 4), (4, 4), (1, 9)])
def test_refuses_a_ring_that_does_not_fit(radii):
    with pytest.raises(ValueError, match="0 < r1 < r2 <= 8"):
        hj.sha(np.zeros((16, 16)), radii=radii)
