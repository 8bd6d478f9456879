import dataclasses
import io
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image
from scipy import ndimage, signal
from skimage import data, metrics

import halftone_jax as hj
from halftone_jax.features.orientations import orient
from halftone_jax.forensics.identify import pages
from halftone_jax.forensics.regions import Area
from halftone_jax.forensics.restore import restoration, solids
from halftone_jax.forensics.restore.experts import Attempt, Plan, first_fit
from halftone_jax.models import networks, products, recipes, restorer
from halftone_jax.models.frozen import Frozen

GRAY = np.asarray(Image.fromarray(data.astronaut()).convert("L").resize((256, 256)))
DOTS = np.asarray(Image.fromarray(GRAY).convert("1").convert("L"))
METHOD = "floyd_steinberg"


def psnr(image, truth=GRAY):
    return metrics.peak_signal_noise_ratio(truth / 1, np.asarray(image) / 1, data_range=255)


def best_blur(dots):
    return max(psnr(ndimage.gaussian_filter(dots / 1, s)) for s in np.arange(0.4, 2.6, 0.1))


def test_the_network_matches_scipys_correlations():
    random = np.random.default_rng(0)
    module = networks.Restorer(width=3, gates=2, depth=2, screened=True, rngs=nnx.Rngs(0))
    shapes = networks.freeze(module).arrays
    weights = {name: random.normal(0, 0.3, array.shape) for name, array in shapes.items()}
    dots, thresholds = random.integers(-127, 128, (2, 16, 18)).astype(np.int8)

    def correlate(features, matrix, size):
        filters = matrix.reshape(size, size, features.shape[-1], -1).transpose(3, 0, 1, 2)
        return np.concatenate([signal.correlate(features, f, "valid") for f in filters], -1)

    signs, limits = (
        np.stack([pixels[y::2, x::2] / 127 for y, x in np.ndindex(2, 2)], -1)
        for pixels in (dots, thresholds)
    )
    state = correlate(signs, weights["stem.kernel"], 4) + correlate(
        limits, weights["thresholds.kernel"], 4
    )
    state, signs, limits = state + weights["stem.bias"], signs[2:-1, 2:-1], limits[2:-1, 2:-1]
    for block, kept in enumerate((np.s_[:-1, :-1], np.s_[1:, 1:])):
        margin = state @ weights[f"blocks.{block}.guess.kernel"] / 2 - limits
        misses = [abs(signs) * (signs - (slope * margin).clip(-1, 1)) for slope in (3, 10)]
        state += np.dstack(misses) @ weights[f"blocks.{block}.feedback.kernel"]
        signs, limits = signs[kept], limits[kept]
        both = (
            correlate(state, weights[f"blocks.{block}.filters.kernel"], 2)
            + weights[f"blocks.{block}.filters.bias"]
        )
        state = (
            state[kept]
            + both[..., :2] * both[..., 2:].clip(0) @ weights[f"blocks.{block}.mix.kernel"]
        )
    cells = 0.5 + (state @ weights["head.kernel"] + weights["head.bias"]) / 4
    networks.thaw(Frozen(weights), module)
    actual = jax.jit(restorer.apply)(module, dots[None, None], thresholds[None, None])[0, 0]
    assert actual.shape == tuple(np.subtract(dots.shape, 2 * restorer.halo(module)))
    for cell, (y, x) in enumerate(np.ndindex(2, 2)):
        np.testing.assert_allclose(np.asarray(actual)[y::2, x::2], cells[..., cell], atol=1e-4)


def random_network(**shape):
    random, module = np.random.default_rng(0), networks.Restorer(**shape, rngs=nnx.Rngs(0))
    frozen = networks.freeze(module)
    weights = {n: random.normal(0, 0.3, a.shape).astype("f") for n, a in frozen.arrays.items()}
    return Frozen(weights, frozen.settings)


def test_a_stored_shared_network_gives_an_expert_for_each_recipe(tmp_path):
    names = ("blind", "jarvis", "kernel")
    shared = random_network(width=3, gates=2, depth=3, gate_limit=0.5, names=names)
    restorer.save(tmp_path / "model.npz", {"blind": shared})
    experts, dots = restorer.load(tmp_path / "model.npz"), restorer.encode(DOTS[:20, :20] / 255)
    own = recipes.Recipe("kernel", np.eye(4, 7, 4) / 3, serpentine=True)
    experts["kernel"], results = recipes.tuned(experts["kernel"], own), []
    for recipe in recipes.Recipe("blind"), recipes.Recipe.named("jarvis"), own:
        results.append(restorer.apply(shared, dots[None, None], None, recipe.features(names)[None]))
        actual = restorer.apply(experts[recipe.name], dots[None, None])
        np.testing.assert_allclose(actual, results[-1], atol=0.005)
    assert abs(np.diff(results, axis=0)).max((1, 2, 3, 4)).min() > 0.05


@pytest.mark.parametrize(("stem", "depth"), [(4, 3), (5, 2)])
def test_training_sees_the_network_that_restores(stem, depth):
    network = random_network(width=3, gates=2, stem=stem, depth=depth, screened=True)
    planes = np.random.default_rng(1).uniform(-1, 1, (2, 1, 1, 24, 28)).astype("f")
    valid, padded = (restorer.apply(network, *planes, padded=p) for p in (False, True))
    assert padded.shape[2:] == (16, 20)
    # With an odd depth the blocks reach one cell further ahead, and so meet the padding sooner.
    same = np.s_[..., : 12 - depth % 2 * 2, : 16 - depth % 2 * 2]
    np.testing.assert_allclose(padded[..., 2:-2, 2:-2][same], valid[same], atol=1e-5)


def test_half_precision_has_the_product_and_its_gradients():
    random = np.random.default_rng(0)
    kernel, columns, slope = (random.normal(size=s).astype("f") for s in [(5, 3), (5, 7), (3, 7)])
    product, backward = jax.vjp(products.half_product, kernel, columns)
    expected = kernel.T @ columns, columns @ slope.T, kernel @ slope
    for actual, exact in zip((product, *backward(slope)), expected, strict=True):
        np.testing.assert_allclose(actual, exact, atol=0.05)


def test_pillows_dots_beat_the_best_blur_and_knowing_the_method_helps():
    identified, blind = psnr(hj.restore(DOTS)), psnr(hj.restore(DOTS, "blind"))
    assert identified > best_blur(DOTS) + 3
    assert identified > blind > best_blur(DOTS) + 0.5


@pytest.mark.parametrize(
    ("method", "levels", "gain"),
    [
        ("jarvis", None, 3),
        ("bayer_8", None, 2),
        ("green_noise", None, 2),
        ("knuth", None, 1),
        ("multitone_dispersed", None, 1),
        ("multitone_clustered", None, 1),
        ("bayer_4", 6, 0.5),
    ],
)
def test_each_family_beats_the_best_blur(method, levels, gain):
    dots = np.asarray(hj.halftone(GRAY, method, levels))
    assert psnr(hj.restore(dots)) > best_blur(dots) + gain


def test_every_method_has_an_expert():
    others = {name for name, spec in hj.METHODS.items() if spec.family != "ordered"}
    assert others <= set(restoration.shipped())


def test_tiles_join_without_seams():
    gray = 64 + GRAY[:150, :202] // 2
    weights, dots = restoration.shipped()[METHOD], np.asarray(hj.halftone(gray, METHOD))
    framed = np.pad(restorer.encode(dots / 255), restorer.halo(weights))
    whole = np.clip(jax.jit(restorer.apply)(weights, framed[None, None])[0, 0], 0, 1)
    np.testing.assert_allclose(
        hj.restore(dots > 0, METHOD, experts={METHOD: weights}), whole, atol=1e-4
    )


@pytest.mark.parametrize("orientation", ["rotate_90", "flip_top_bottom", "transverse"])
def test_a_turned_file_gives_the_turned_result(orientation):
    turned = hj.restore(orient(DOTS[:, :231], orientation))
    np.testing.assert_array_equal(
        turned, orient(np.asarray(hj.restore(DOTS[:, :231])), orientation)
    )


def test_a_screen_is_found_at_any_phase_and_also_as_a_spec():
    screen = hj.Screen(np.random.default_rng(0).permutation(36).reshape(6, 6))
    for method in ("clustered_8", screen):
        dots = np.asarray(hj.halftone(GRAY, method))
        whole, cropped = (np.asarray(hj.restore(d, method)) for d in (dots, dots[2:, 4:]))
        assert abs(whole[12:, 14:].astype(int) - cropped[10:, 10:]).max() <= 1
        assert psnr(whole) > psnr(hj.restore(dots, "blind")) + 0.5


def test_a_kernel_near_a_named_one_gets_its_expert():
    near = dataclasses.replace(hj.METHODS[METHOD], strength=0.98)
    np.testing.assert_array_equal(hj.restore(DOTS, near), hj.restore(DOTS, METHOD))


def test_a_kernel_without_a_name_is_told_or_estimated():
    kernel = hj.Kernel([[0, 0, 0, 1, 4], [3, 0, 1, 0, 2], [0, 3, 0, 2, 0]], 2)
    dots = np.asarray(hj.halftone(GRAY, kernel))
    assert hj.identify(dots).verdict == "unknown"
    told, estimated, blind = (psnr(hj.restore(dots, method)) for method in (kernel, None, "blind"))
    assert told > best_blur(dots) + 2 and estimated > max(blind, best_blur(dots)) + 0.8


@pytest.mark.parametrize(
    "waves", [(0.5698403, 0.7548777), (0.0913, 0.2118)], ids=["noise", "lines"]
)
def test_a_screen_that_never_repeats_beats_the_best_blur(waves):
    plane = abs(2 * (np.tensordot(waves, np.indices(GRAY.shape), 1) % 1) - 1)
    dots = np.uint8(255) * (255 * plane < GRAY)
    assert psnr(hj.restore(dots)) > best_blur(dots) + 1.5


@pytest.mark.parametrize(
    ("made", "told"),
    [("clustered_8", METHOD), (METHOD, "bayer_8"), ("random", "jarvis"), ("bayer_4", "atkinson")],
)
def test_a_wrong_method_is_noticed_and_does_no_worse_than_a_blur(made, told):
    dots = np.asarray(hj.halftone(GRAY, made))
    assert psnr(hj.restore(dots, told)) > best_blur(dots)


def test_a_result_that_loses_the_tones_gives_way_to_a_blur():
    network = random_network(outputs=2, width=3, gates=2, depth=1)
    restored = hj.restore(DOTS, METHOD, experts={METHOD: network, "blind": network})
    np.testing.assert_allclose(restored, ndimage.gaussian_filter(DOTS / 1, 1.3), atol=0.51)


def test_enlarged_and_compressed_files_restore_like_the_clean_one():
    clean = np.asarray(hj.restore(DOTS))
    enlarged = hj.restore(DOTS.repeat(3, 0).repeat(3, 1))
    np.testing.assert_array_equal(enlarged, clean.repeat(3, 0).repeat(3, 1))
    assert hj.restore(DOTS.repeat(3, 0).repeat(3, 1)[1:, 2:]).shape == (767, 766)
    Image.fromarray(DOTS).save(stream := io.BytesIO(), "JPEG", quality=75)
    assert abs(np.asarray(hj.restore(np.asarray(Image.open(stream))), int) - clean).mean() < 0.2


def test_two_grays_bound_the_result():
    restored = hj.restore(np.where(DOTS, 200, 40).astype(np.uint8))
    assert psnr(restored, 40 + np.asarray(hj.restore(DOTS)) / 255 * 160) > 50


def test_linear_light_is_encoded_again():
    dots = hj.halftone(GRAY, METHOD, linear=True)
    assert psnr(hj.restore(dots, linear=True)) > psnr(hj.restore(dots)) + 8


def test_margins_stay_white_and_a_gray_panel_stays_as_it_is():
    page = np.pad(DOTS, ((0, 0), (200, 200)), constant_values=255)
    page[:, -64:] = 128
    restored = np.asarray(hj.restore(page, METHOD))
    assert restored[:, :190].min() == 255
    np.testing.assert_array_equal(restored[:, -64:], 128)
    assert psnr(restored[:, 200:456]) > best_blur(DOTS) + 2


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.uint32, np.float16, np.float64])
def test_dtypes_and_batches(dtype):
    white = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    batch = (np.stack([DOTS, DOTS[::-1]])[None] / 255 * white).astype(dtype)
    restored = hj.restore(batch, METHOD)
    assert isinstance(restored, jax.Array) and restored.shape == batch.shape
    assert restored.dtype == (np.float32 if dtype in (bool, np.float64) else dtype)
    expected = np.asarray(hj.restore(DOTS, METHOD)) / 255
    np.testing.assert_allclose(np.asarray(restored, float)[0, 0] / white, expected, atol=0.003)


@pytest.mark.parametrize("shape", [(1, 9), (5, 7), (129, 17)])
def test_slivers(shape):
    dots = np.indices(shape).sum(0) % 2 == 0
    assert abs(np.asarray(hj.restore(dots, "blind")).mean() - 0.5) < 0.15


@pytest.mark.parametrize("image", [GRAY, np.full((40, 40), 255, np.uint8), data.page() > 120])
def test_what_is_no_halftone_is_left_alone(image):
    with pytest.warns(UserWarning, match="left alone"):
        np.testing.assert_array_equal(hj.restore(image), image)


def test_a_wrong_name_is_refused():
    with pytest.raises(ValueError, match="did you mean 'jarvis'"):
        hj.restore(DOTS, "jarviss")


def test_opens_experts_of_the_second_release():
    """The answers are that release's own."""
    experts = restorer.load(Path(__file__).parent / "data/restorer_v2.npz")
    answers = {METHOD: [0.5981, 0.5877, 0.5714], "clustered_8": [0.6408, 0.613, 0.6557]}
    for method, expected in answers.items():
        dots = np.asarray(hj.halftone(GRAY, method)) > 0
        restored = np.asarray(hj.restore(dots, method, experts=experts))
        np.testing.assert_allclose(restored[40, 100:103], expected, atol=1e-4)


def test_opens_experts_of_the_first_release():
    experts = restorer.load(Path(__file__).parent / "data/restorer_v1.npz")
    restored = np.asarray(hj.restore(DOTS > 0, experts=experts))
    np.testing.assert_allclose(restored[40, 100:103], [0.5394, 0.5309, 0.5742], atol=1e-4)


@pytest.mark.parametrize("case", ["rims", "margin", "three even grays"])
def test_a_third_gray_does_not_spoil_a_blind_restoration(case):
    photo = data.camera()[::4, ::4].copy()
    method, levels = {"rims": ("multitone_clustered", 3), "margin": ("jarvis", 2)}.get(
        case, ("jarvis", 3)
    )
    dots = np.array(hj.halftone(photo, method, levels))
    if case == "margin":
        dots[:8] = photo[:8] = 128
    blurred = ndimage.gaussian_filter(dots.astype(float), 1)
    restored = np.asarray(hj.restore(dots, "blind"), float)
    assert np.mean((restored - photo) ** 2) < np.mean((blurred - photo) ** 2)


def test_the_fast_experts_lie_between_a_blur_and_the_full_ones():
    fast, full = (psnr(np.asarray(hj.restore(DOTS, fast=fast))) for fast in (True, False))
    assert best_blur(DOTS) + 1.5 < fast < full


@pytest.mark.parametrize(("method", "check"), [("atkinson", "dilation"), ("bayer_2", "erosion")])
def test_solid_highlights_and_shadows_leave_no_step(method, check):
    """The five tones of `bayer_2` are steps themselves, so it is checked only past its dots."""
    ramp = np.tile(np.linspace(0, 255, 640).round().astype(np.uint8), (96, 1))
    dots = np.asarray(hj.halftone(ramp, method))
    restored = np.asarray(hj.restore(dots, method), int)[24:-24]
    solid = (dots[:, :, None] == [0, 255]).all(0).any(1)
    checked = getattr(ndimage, f"binary_{check}")(solid, iterations=3)
    steps = abs(np.diff(restored.mean(0)))[checked[1:]]
    assert solid.sum() > 120 and steps.max() <= 5  # Without easing, it is 25 or more.
    assert (restored[:, 0].max(), restored[:, -1].min()) == (0, 255)


def test_a_highlight_fades_into_the_paper_but_a_darker_edge_stays():
    page = np.full((100, 140), 255, np.uint8)
    page[:50, 20:120], page[50:, 20:120] = 225, 150
    area, faded = Area((20, 0, 120, 100), np.ones((100, 100), bool)), page.copy()
    solids.fade_into_surround(faded, area, [area], 1, 1 / 8)
    assert abs(np.diff(faded[10].astype(int))).max() <= 2 and faded[10, 70] == 225
    np.testing.assert_array_equal(faded[51:], page[51:])


def test_type_stays_crisp_on_paper_that_stays_white():
    page = np.full((160, 256), 255, np.uint8)
    page[:64], page[120:124, 30:-30] = GRAY[64:128], 0
    restored = np.asarray(hj.restore(hj.halftone(page, "atkinson"), "atkinson"))
    assert restored[128:].min() >= 250 and restored[121:123, 32:-32].max() < 30


def test_no_line_shows_where_two_methods_meet_but_an_edge_does():
    gray = np.tile(np.linspace(70, 180, 256).astype(np.uint8), (384, 1)).T.copy()
    gray[128:, 192:] -= 60
    dots = np.hstack([hj.halftone(gray, METHOD)[:, :192], hj.halftone(gray, "bayer_8")[:, 192:]])
    assert len(hj.identify(dots).regions) == 2
    errors = np.asarray(hj.restore(dots), float) - gray
    for rows in np.s_[8:120], np.s_[136:-8]:
        assert np.sqrt((errors[rows, 188:196] ** 2).mean(0)).max() < 4


def test_a_colour_page_with_a_given_method_is_laid_out_once(monkeypatch):
    calls, find_areas = [], pages.find_areas
    monkeypatch.setattr(pages, "find_areas", lambda *a, **k: calls.append(1) or find_areas(*a, **k))
    restored = hj.restore(np.dstack([DOTS, DOTS, DOTS[::-1]]), METHOD, channel_axis=-1, fast=True)
    assert len(calls) == 1 and psnr(restored[..., 0]) > best_blur(DOTS) + 1


@pytest.mark.parametrize(
    ("gaps", "chosen", "runs"),
    [
        ((0.01, 0.01, 0.001), 0, 1),
        ((0.04, 0.04, 0.008), 2, 2),
        ((0.04, 0.04, 0.03), 0, 2),  # A coarse screen.
        ((0.04, 0.04, 0.2), 0, 2),
        ((0.2, 0.01, 0.01), 1, 2),
    ],
)
def test_measured_thresholds_give_way_to_a_plan_that_keeps_the_tones_far_better(gaps, chosen, runs):
    plans = [Plan(None, None, (0, 1), waves=waves) for waves in (np.eye(2), np.eye(2), None)]
    tried = []

    def run(plan):
        tried.append(plan)
        return Attempt(None, -9, gaps[plans.index(plan)])

    assert first_fit(plans, run)[0] is plans[chosen] and len(tried) == runs
