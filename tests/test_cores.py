"""A batch that is shared among threads gives what its images give one by one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial

import halftone_jax as hj
from halftone_jax.core import backend, cores


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(cores, "COUNT", 3)


@pytest.mark.parametrize("batch", [(1,), (2,), (4,), (7,), (2, 5)])
@pytest.mark.parametrize("most", [0, 2])
def test_parts_are_joined_in_order(batch, most):
    values = np.random.default_rng(0).integers(0, 99, (*batch, 6), np.int32)
    lengths = []

    def measure(rows, nothing):
        lengths.append(len(rows))
        return {"sum": jnp.sum(rows, -1), "double": 2 * jnp.asarray(rows), "nothing": nothing}

    memory = backend.CPU.call_bytes // most if most else 1
    result = cores.over_batch(
        Partial(measure), batch, values, None, work=1 << 20, item_bytes=memory
    )
    np.testing.assert_array_equal(result["sum"], values.sum(-1))
    np.testing.assert_array_equal(result["double"], 2 * values)
    assert len(set(lengths)) == 1 and lengths[0] <= (most or 4)


def test_a_large_picture_is_handed_over_aligned(monkeypatch):
    monkeypatch.setattr(cores, "_FRESH_BYTES", 100)
    picture, seen = np.arange(400, dtype=np.uint16).reshape(20, 20)[1:, ::-1], []
    cores.over_batch(Partial(lambda array: seen.append(array) or jnp.zeros(1)), (), picture, work=1)
    assert seen[0].ctypes.data % 64 == 0
    np.testing.assert_array_equal(seen[0], picture, strict=True)


def test_threads_keep_64_bit_mode():
    with jax.enable_x64():
        assert (
            cores.over_batch(Partial(jnp.asarray), (4,), np.ones(4), work=1 << 20).dtype
            == np.float64
        )


def test_each_image_of_a_large_batch_keeps_its_key():
    images = np.random.default_rng(0).integers(0, 256, (5, 700, 700), np.uint8)
    keys = jax.random.split(jax.random.key(3), 5)
    dots = hj.halftone(images, "zhou_fang", key=keys)
    for index in 2, 4:
        np.testing.assert_array_equal(
            dots[index], hj.halftone(images[index], "zhou_fang", key=keys[index])
        )


def test_a_plain_call_of_the_cnn_equals_a_compiled_one():
    model = hj.CNN(3, widths=(2,), hidden=4, patch_size=8, rngs=nnx.Rngs(0))
    patches = np.random.default_rng(0).random((7, 59, 8, 8)) < 0.5
    np.testing.assert_allclose(model(patches), jax.jit(hj.CNN.__call__)(model, patches), atol=1e-5)
