"""The accelerator's way to cut up work, run on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.extend.core import jaxprs_in_params
from jax.tree_util import Partial

import halftone_jax as hj
from halftone_jax.core import backend, cores
from halftone_jax.models import class_matrices, patch_classifier, regression


def cnn(images):
    return hj.CNN(3, widths=(2,), hidden=4, patch_size=8, rngs=nnx.Rngs(0))(images[:, :8, :8])


def in_colour(name):
    return lambda images: hj.halftone(images[..., None].repeat(3, -1), name, palette="acep_7")


def soft_dots(images):
    return (hj.soft_halftone(images, "floyd_steinberg") ** 2).sum()


FAMILIES = {
    **{
        name: lambda images, name=name: hj.halftone(images, name)
        for name in ("stucki", "stucki_serpentine", "zhou_fang", "riemersma", "knuth", "dbs")
    },
    "screen": lambda images: hj.halftone(images, "bayer_4"),
    "noise": lambda images: hj.halftone(images, "random", 3),
    "soft_screen": lambda images: hj.soft_halftone(images, "bayer_4"),
    "gradient": lambda images: jax.grad(soft_dots)(images / 255),
    "palette_kernel": in_colour("floyd_steinberg"),
    "palette_screen": in_colour("bayer_4"),
    "pixel_pairs": lambda images: hj.pixel_pairs(images > 127, 2),
    "gray_pairs": lambda images: hj.pixel_pairs(images, 1),
    "sha": lambda images: hj.sha(images[:, :16, :16]),
    "select_patches": lambda images: hj.select_patches(images, size=8).scores,
    "quality": lambda images: hj.quality(images, images // 2),
    "cnn": cnn,
}


def serial_steps(jaxpr):
    """The turns of all loops of known length. A loop of unknown length counts as one turn."""
    return sum(
        eqn.params.get("length", 1) * max(1, serial_steps(inner))
        if eqn.primitive.name in ("scan", "while")
        else serial_steps(inner)
        for eqn in jaxpr.eqns
        for inner in jaxprs_in_params(eqn.params)
    )


def results(function, images, policy):
    quickly = {"xla_backend_optimization_level": 0}
    with backend.assuming(policy):
        return jax.tree.leaves(jax.jit(lambda x: function(x), compiler_options=quickly)(images))


def steps_for(function, count, policy):
    with backend.assuming(policy):
        images = jax.ShapeDtypeStruct((count, 21, 70), np.uint8)
        return serial_steps(jax.make_jaxpr(lambda images: function(images))(images).jaxpr)


@pytest.mark.parametrize("name", FAMILIES)
def test_an_accelerator_gets_the_same_results_in_steps_that_do_not_grow_with_the_batch(name):
    function = FAMILIES[name]
    few, many = (steps_for(function, count, backend.ACCELERATOR) for count in (37, 79))
    assert many == few
    images = np.random.default_rng(0).integers(0, 256, (3, 21, 70), np.uint8)
    found, expected = (results(function, images, p) for p in (backend.ACCELERATOR, backend.CPU))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["stucki", "stucki_serpentine", "knuth", "sha", "quality"])
def test_the_memory_cap_makes_more_steps(name):
    small = backend.ACCELERATOR._replace(step_bytes=1 << 18)
    assert steps_for(FAMILIES[name], 257, small) > 4 * steps_for(FAMILIES[name], 3, small)


def test_a_long_chain_of_small_steps_stays_on_the_cpu():
    image = np.zeros((21, 70), np.uint8)
    with backend.assuming(backend.ACCELERATOR):
        for pixels, given, expected in [
            (1, image, backend.CPU),
            (1 << 20, image, backend.ACCELERATOR),
            (1, jax.device_put(image, jax.devices()[0]), backend.ACCELERATOR),
        ]:
            with backend.placed(pixels, given):
                assert backend.policy() == expected


@pytest.mark.parametrize(
    ("call", "shape", "goes"),
    [
        (lambda images: hj.halftone(images, "jarvis"), (2000, 2000), False),
        (lambda images: hj.halftone(images, "jarvis"), (1000, 256, 256), True),
        (lambda images: hj.halftone(images, "ostromoukhov"), (20_000, 32, 32), True),
        # Too few of these fit the device's memory side by side.
        (lambda images: hj.halftone(images, "ostromoukhov"), (20_000, 256, 256), False),
        (lambda images: hj.halftone(images, "riemersma"), (100, 256, 256), False),
        (lambda images: hj.halftone(images, "knuth"), (2000, 2000), True),
        (lambda images: hj.halftone(images, "knuth"), (20_000, 20_000), False),
        (lambda images: hj.halftone(images, "bayer_8"), (2000, 2000), False),
        (lambda images: hj.soft_halftone(images, "jarvis"), (100, 256, 256), False),
        (lambda images: hj.soft_halftone(images, "bayer_8"), (100, 256, 256), True),
        (hj.sha, (10, 32, 32), False),
        (hj.sha, (1000, 32, 32), True),
    ],
)
def test_only_large_steps_that_fit_go_to_an_accelerator(call, shape, goes, monkeypatch):
    seen = []
    monkeypatch.setattr(cores, "_in_parts", lambda *_: seen.append(backend.policy()) or jnp.ones(1))
    with backend.assuming(backend.ACCELERATOR):
        call(np.broadcast_to(np.uint8(9), shape))
    assert seen == [backend.ACCELERATOR if goes else backend.CPU]


def test_a_batch_over_the_memory_cap_goes_in_parts():
    images, seen = np.arange(9000, dtype=np.int32).reshape(9, 1000), []
    keys = jax.random.split(jax.random.key(0), 9)

    def work(images, keys):
        seen.append((len(images), backend.policy().is_cpu))
        return jnp.asarray(images), jax.random.key_data(keys)

    with backend.assuming(backend.ACCELERATOR._replace(call_bytes=16 * 3000)):
        found = cores.over_batch(Partial(work), (9,), images, keys, work=1000)
    assert seen == [(3, False)] * 3
    np.testing.assert_equal(jax.device_get(found), (images, np.asarray(jax.random.key_data(keys))))


def watch(monkeypatch, module, name):
    """For each call of the function from now on, whether it runs by a CPU's policy."""
    function, calls = getattr(module, name), []

    def watched(*args):
        calls.append(backend.policy().is_cpu)
        return function(*args)

    monkeypatch.setattr(module, name, watched)
    return calls


def samples(count):
    labels = np.arange(count) % 3
    return np.random.default_rng(0).normal(labels[:, None], 0.5, (count, 4)), labels


def test_srkda_sums_its_samples_alike_in_one_step(monkeypatch):
    features, labels = samples(3000)
    steps = watch(monkeypatch, regression, "_accumulate")

    def distances(policy):
        with backend.assuming(policy):
            model = hj.srkda.fit(features, labels, rank=8, gamma=1, ridge=0.1)
            return hj.srkda.distances(model, features)

    np.testing.assert_allclose(distances(backend.ACCELERATOR), distances(backend.CPU), atol=1e-2)
    assert steps == [False, True, True, True]


def test_a_kernel_matrix_over_the_memory_cap_and_a_descent_by_samples_stay_on_the_cpu(monkeypatch):
    solves = watch(monkeypatch, regression, "_solve_exact")
    descents = watch(monkeypatch, class_matrices, "_descend")
    for cap in 1 << 20, 1 << 18:
        with backend.assuming(backend.ACCELERATOR._replace(call_bytes=cap)):
            hj.srkda.fit(*samples(200), ridge=0.1)
            class_matrices.fit(*samples(200), outer=1)
    assert (solves, descents) == ([False, True], [True, True])


def test_the_patches_of_a_batch_vote_alike_in_one_step(monkeypatch):
    model = hj.CNN(3, widths=(2,), hidden=4, patch_size=32, rngs=nnx.Rngs(0))
    classifier = patch_classifier.PatchClassifier(tuple("abc"), model)
    dots = np.random.default_rng(0).integers(0, 2, (40, 64, 64), bool)
    expected = classifier.vote(dots)
    steps = watch(monkeypatch, patch_classifier, "class_probabilities")
    with backend.assuming(backend.ACCELERATOR):
        found = classifier.vote(dots)
    assert steps == [False]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


def test_a_page_is_restored_alike_in_one_tile(monkeypatch):
    dots = np.asarray(hj.halftone(np.tile(np.arange(200, dtype=np.uint8), (140, 1)), "jarvis"))
    expected, tiles, each = hj.restore(dots, "jarvis", fast=True), [], cores.each
    monkeypatch.setattr(cores, "each", lambda run, items: tiles.extend(each(run, items)))
    with backend.assuming(backend.ACCELERATOR):
        found = hj.restore(dots, "jarvis", fast=True)
    assert len(tiles) == 1
    np.testing.assert_allclose(
        np.float32(found), np.float32(expected), atol=1.01 * found.max() / 255
    )


@pytest.mark.parametrize("count", [0, 1, 7, 12])
def test_items_come_back_in_order(count):
    values = np.arange(2 * count).reshape(count, 2)
    third = backend.CPU.step_bytes // 3
    sums = backend.map_items(
        lambda a, b: a.sum() + b, values, values, item_bytes=third, alone=False
    )
    np.testing.assert_array_equal(sums, values.sum(1, keepdims=True) + values)
