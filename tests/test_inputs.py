"""Images in the forms in which users hold them."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import halftone_jax as hj
from halftone_jax.core.pixels import with_ones_as_white
from halftone_jax.methods.halftoning import halftone_any_size

pytestmark = pytest.mark.usefixtures("unoptimised")

GRAY = np.random.default_rng(0).integers(0, 256, (2, 32, 32), np.uint8)
NETWORK = hj.CNN(3, widths=(2,), hidden=4, rngs=nnx.Rngs(0))
OF_DOTS = {
    "pixel_pairs": hj.pixel_pairs,
    "quality": lambda dots: hj.quality(dots, np.resize(GRAY, dots.shape)),
    "sha": hj.sha,
    "select_patches": hj.select_patches,
    "cnn": NETWORK,
}
CALLS = {"halftone": lambda gray: hj.halftone(gray, "floyd_steinberg"), **OF_DOTS}


def assert_same(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-6), found, expected)


@pytest.mark.parametrize("name", CALLS)
def test_a_plain_call_is_done_with_the_callers_buffer(name):
    memory = np.empty(GRAY.size + 64, np.uint8)  # JAX borrows memory that is aligned to 64 bytes.
    buffer = memory[-memory.ctypes.data % 64 :][: GRAY.size].reshape(GRAY.shape)
    expected = jax.device_get(CALLS[name](GRAY))
    for _ in range(20):
        buffer[:] = GRAY
        result = CALLS[name](buffer)
        assert all(leaf.is_ready() for leaf in jax.tree.leaves(result))
        buffer[:] = 0
        assert_same(result, expected)


@pytest.mark.parametrize("name", OF_DOTS)
def test_dots_of_zero_and_one_are_black_and_white(name):
    ones = (GRAY > 100).astype(np.uint8)
    expected = OF_DOTS[name](255 * ones)
    assert_same(OF_DOTS[name](ones), expected)
    assert_same(OF_DOTS[name](jax.numpy.asarray(ones)), expected)


def test_dots_of_zero_and_one_under_jit_and_in_numpy():
    ones = (GRAY > 100).astype(np.uint8)
    assert_same(jax.jit(hj.pixel_pairs)(ones), hj.pixel_pairs(ones > 0))
    np.testing.assert_array_equal(with_ones_as_white(ones), 255 * ones, strict=True)
    assert with_ones_as_white(GRAY) is GRAY


@pytest.mark.parametrize("name", CALLS)
def test_vmap_over_an_empty_batch(name):
    empty, full = (jax.eval_shape(jax.vmap(CALLS[name]), batch) for batch in (GRAY[:0], GRAY))
    for nothing, something in zip(*map(jax.tree.leaves, (empty, full)), strict=True):
        assert nothing.shape == (0, *something.shape[1:])


def test_a_pillow_image_is_taken_as_it_looks():
    negative = Image.fromarray(255 - GRAY[0]).convert("P")
    negative.putpalette(np.arange(256, dtype=np.uint8)[::-1].repeat(3).tobytes())
    clear = Image.new("LA", (32, 32), (0, 0))
    for image, gray in (negative, GRAY[0]), (clear, np.full((32, 32), 255, np.uint8)):
        np.testing.assert_array_equal(hj.halftone(image, "bayer_8"), hj.halftone(gray, "bayer_8"))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_last_axis_of_channels_is_not_taken_for_the_width(channels):
    with pytest.raises(ValueError, match="looks like"):
        hj.halftone(np.zeros((8, 8, channels), np.uint8), "jarvis")


def test_the_channels_of_a_narrow_page_are_halftoned():
    page = GRAY[[0, 1, 0], :, :3]
    expected = [hj.halftone(plane, "bayer_8") for plane in page]
    np.testing.assert_array_equal(halftone_any_size(page, "bayer_8"), expected)


def test_batches_on_a_mesh():
    code = """
import jax, numpy as np, halftone_jax as hj
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 2)
gray = np.random.default_rng(0).integers(0, 256, (4, 16, 16), np.uint8)
auto, explicit = jax.make_mesh((2,), ("b",), (AxisType.Auto,)), jax.make_mesh((2,), ("b",))
for name, mesh, way in [
    ("riemersma", auto, lambda f: f),
    ("knuth", auto, jax.jit),
    ("knuth", explicit, jax.jit),
    ("riemersma", explicit, lambda f: jax.shard_map(f, mesh=explicit, out_specs=P("b"))),
]:
    dots = way(lambda x: hj.halftone(x, name))(jax.device_put(gray, NamedSharding(mesh, P("b"))))
    assert len(dots.addressable_shards[0].data) == 2
    np.testing.assert_array_equal(dots, hj.halftone(gray, name))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
