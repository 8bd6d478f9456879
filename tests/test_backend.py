"""The accelerator's way to cut up work, run on the CPU."""

import jax
import numpy as np
import pytest
from flax import nnx
from jax.extend.core import jaxprs_in_params

import halftone_jax as hj
from halftone_jax.core import backend


def cnn(images):
    return hj.CNN(3, widths=(2,), hidden=4, patch_size=8, rngs=nnx.Rngs(0))(images[:, :8, :8])


def in_colour(name):
    return lambda images: hj.halftone(images[..., None].repeat(3, -1), name, palette="acep_7")


FAMILIES = {
    **{
        name: lambda images, name=name: hj.halftone(images, name)
        for name in ("stucki", "stucki_serpentine", "riemersma", "knuth", "dbs")
    },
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


@pytest.mark.parametrize("count", [0, 1, 7, 12])
def test_items_come_back_in_order(count):
    values = np.arange(2 * count).reshape(count, 2)
    third = backend.CPU.step_bytes // 3
    sums = backend.map_items(
        lambda a, b: a.sum() + b, values, values, item_bytes=third, alone=False
    )
    np.testing.assert_array_equal(sums, values.sum(1, keepdims=True) + values)
