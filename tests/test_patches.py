import jax
import numpy as np
import pytest
from scipy import stats

import halftone_jax as hj
from halftone_jax.features.patches import (
    CORRELATIONS,
    measure_standard,
    score_patches,
    standard_curves,
    tiles,
)

RAMP = np.tile(np.linspace(-40, 295, 256).clip(0, 255).astype(np.uint8), (256, 1))


def select(halftone, **options):
    return jax.tree.map(np.asarray, hj.select_patches(halftone, **options))


def pearson(ours, theirs):
    return stats.pearsonr(ours, theirs).statistic


READINGS = {
    "agreement": lambda ours, theirs: np.mean(
        [1 - (a - b) @ (a - b) / (a @ a + b @ b) for a, b in zip(ours, theirs, strict=True)]
    ),
    "joined": lambda ours, theirs: pearson(np.hstack(ours), np.hstack(theirs)),
    "mean": lambda ours, theirs: np.mean(list(map(pearson, ours, theirs, strict=True))),
    "standardised": lambda *both: pearson(*(np.hstack([*map(stats.zscore, c)]) for c in both)),
}


@pytest.mark.parametrize("reading", CORRELATIONS)
def test_each_reading_of_the_correlation(reading):
    pixels, plain = tiles(hj.halftone(RAMP, "jarvis"), 32)[1:7], reading == "standardised"
    scores = score_patches(jax.random.key(0), pixels, rule="sha", correlation=reading)
    curves = hj.sha(pixels, radii=(1, 4), by_distance=False) if plain else hj.sha(pixels)
    standard = [np.float64(curve) for curve in standard_curves(32, plain)[:3]]
    rows = zip(*(np.asarray(curve, float) for curve in curves[:3]), strict=True)
    np.testing.assert_allclose(scores, [READINGS[reading](r, standard) for r in rows], atol=1e-3)


@pytest.mark.parametrize("method", ["dbs", "floyd_steinberg", "jarvis"])
def test_the_threshold_keeps_the_midtones_of_dispersed_dots(method):
    patches = select(hj.halftone(RAMP, method), floor=0)
    np.testing.assert_array_equal(patches.kept, patches.scores > 0.7)
    from_middle = abs(patches.pixels.mean((1, 2)) / 255 - 0.5)
    assert patches.kept[from_middle < 0.3].mean() > 0.75
    assert not patches.kept[from_middle > 0.45].any()


def test_a_class_below_the_threshold_keeps_its_best_few():
    patches = select(hj.halftone(RAMP, "clustered_8"))
    assert patches.scores.max() < 0.7
    assert patches.kept.sum() == 16
    assert patches.scores[patches.kept].min() >= patches.scores[~patches.kept].max()


def test_flat_patches_are_never_kept():
    image = np.full((256, 256), 255, np.uint8)
    image[32:64, 64:96] = 85
    image[100, 200] = 0
    patches = select(image)
    assert patches.corners[patches.kept].tolist() == [[96, 192]]


def test_entropy_prefers_an_even_mix():
    noise = np.random.default_rng(0).random((16, 16))
    half_blank = (noise < 0.5) & (np.arange(16) < 8)
    image = np.hstack([noise < 0.05, np.indices((16, 16)).sum(0) % 2 == 0, half_blank])
    assert select(image, size=16, rule="entropy", floor=1).kept.tolist() == [False, True, False]


def test_random_offsets_meet_every_phase_and_follow_each_images_key():
    images = np.random.default_rng(0).random((2, 203, 170)) < 0.5
    keys = jax.random.split(jax.random.key(3))
    options = {"size": 8, "rule": "random", "floor": 5, "random_offsets": True}
    patches = select(images, key=keys, **options)
    assert patches.kept.sum(1).tolist() == [5, 5]
    assert len(np.unique(patches.corners.reshape(-1, 2) % 8, axis=0)) == 64
    for image, corners, pixels in zip(images, patches.corners, patches.pixels, strict=True):
        expected = [image[top : top + 8, left : left + 8] for top, left in corners]
        np.testing.assert_array_equal(pixels, expected)
    swapped = select(images, key=keys[::-1], **options)
    np.testing.assert_array_equal(swapped.corners, patches.corners[::-1])
    assert (patches.corners[0] != patches.corners[1]).any()


def test_the_stored_standard_is_what_dbs_gives_even_under_jit():
    dots = hj.halftone(RAMP, "dbs")
    measured = jax.jit(lambda: measure_standard(32))()
    np.testing.assert_allclose(np.hstack(measured), np.hstack(standard_curves(32)), rtol=1e-4)
    np.testing.assert_allclose(measure_standard(32, True).ddf, standard_curves(32, True).ddf, 1e-4)
    assert jax.eval_shape(jax.vmap(hj.select_patches), dots[None]).kept.shape == (1, 64)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 64}, "40x50 image is too small"),
        ({"size": 4}, "size of 8 or more"),
        ({"rule": "best"}, "one of sha, entropy, random"),
        ({"correlation": "best"}, "one of agreement, joined"),
        ({"key": jax.random.split(jax.random.key(0))}, "one key"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        hj.select_patches(np.zeros((40, 50)), **options)
