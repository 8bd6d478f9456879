import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import halftone_jax as hj
from halftone_jax.core import storage
from halftone_jax.models import cnn, half_layers, networks, patch_classifier

STORED = Path(__file__).parent / "data" / "patch_classifier_v1.npz"


def plain_logits(model, patches):
    """The network in Flax's own layers."""
    maps = 2 * patches[..., None] - 1
    for layer in model.convolutions:
        maps = jax.nn.relu(layer(maps))
        maps = nnx.max_pool(maps, (2, 2), (2, 2)) if model.pooling else maps
    return model.output(jax.nn.relu(model.dense(maps.reshape(len(maps), -1))))


@pytest.mark.parametrize(
    "shape",
    [
        {"widths": (3, 2, 5), "patch_size": 13},
        {"widths": (2, 3), "patch_size": 16, "kernel_size": 5},
        {"widths": (2, 3), "patch_size": 10, "kernel_size": 4, "padding": "same", "pooling": True},
        {"widths": (2,), "patch_size": 10, "kernel_size": 7},
    ],
)
def test_logits_and_gradients_match_flaxs_layers(shape):
    random = np.random.default_rng(0)
    model = jax.tree.map(
        lambda weight: random.normal(0.05, 0.3, weight.shape).astype(np.float32),
        nnx.eval_shape(lambda: hj.CNN(3, hidden=6, **shape, rngs=nnx.Rngs(0))),
    )
    patches = random.random((2, model.patch_size, model.patch_size), np.float32)

    def outcome(network):
        logits, pull_back = jax.vjp(network, model, patches)
        return jax.tree.leaves((logits, pull_back(jnp.cos(logits))))

    run = jax.jit(outcome, static_argnums=0)
    for actual, expected in zip(run(hj.CNN.__call__), run(plain_logits), strict=True):
        scale = np.abs(expected).max()
        assert scale > 0
        np.testing.assert_allclose(actual, expected, atol=2e-4 * scale)


@pytest.mark.parametrize(("size", "channels"), [(3, (1, 4, 3)), (5, (2, 3)), (2, (3, 2, 2))])
def test_half_precision_is_exact_on_small_whole_numbers(size, channels):
    random = np.random.default_rng(size)

    def draw(*shape):
        return random.choice(np.float32([-1, 0, 1]), shape, p=[0.25, 0.4, 0.35])

    layers = [(draw(size, size, i, o), draw(o)) for i, o in itertools.pairwise(channels)]
    shrinkage = len(layers) * (size - 1)
    dense = draw((9 - shrinkage) * (12 - shrinkage) * channels[-1], 5)
    inputs, slope = (draw(3, 9, 12, channels[0]), layers, dense), draw(3, 5)

    def ours(images, layers, dense):
        return half_layers.matmul(half_layers.convolve_stack(images, layers).reshape(3, -1), dense)

    def plain(maps, layers, dense):
        for kernel, bias in layers:
            axes = "NHWC", "HWIO", "NHWC"
            maps = jax.lax.conv_general_dilated(maps, kernel, (1, 1), "VALID", None, None, axes)
            maps = jax.nn.relu(maps + bias[None, None, None])
        return maps.reshape(3, -1) @ dense

    def outcome(network, inputs):
        outputs, pull_back = jax.vjp(network, *inputs)
        return jax.tree.leaves((outputs, pull_back(slope)))

    run = jax.jit(outcome, static_argnums=0)
    for actual, expected in zip(run(ours, inputs), run(plain, inputs), strict=True):
        assert expected.any()
        np.testing.assert_array_equal(actual, expected)


def test_the_default_is_the_papers_network():
    model = nnx.eval_shape(lambda: hj.CNN(rngs=nnx.Rngs(0)))
    patches = np.zeros((5, 32, 32), bool)
    layers = jax.eval_shape(hj.CNN.activations, model, patches)
    assert [maps.shape[1:] for maps in layers] == [(30, 30, 32), (28, 28, 32), (26, 26, 64)]
    assert jax.eval_shape(hj.CNN.__call__, model, patches).shape == (5, 24)
    with pytest.raises(ValueError, match=r"patches of shape \(32, 32\), got \(30, 32\)"):
        model(np.zeros((30, 32)))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"widths": (8,) * 4, "pooling": True}, "leave nothing of a 32x32 patch"),
        ({"widths": ()}, "at least one convolution"),
        ({"padding": "wrap"}, "valid, same"),
    ],
)
def test_impossible_networks_are_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        hj.CNN(**shape, rngs=nnx.Rngs(0))


def test_the_dense_kernel_has_its_own_rate_and_is_pulled_toward_its_mean_over_places():
    model = nnx.eval_shape(lambda: hj.CNN(widths=(3,), hidden=2, patch_size=8, rngs=nnx.Rngs(0)))
    random = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: random.random(w.shape, np.float32), nnx.state(model))
    adam = cnn.adam(model, 0.1, dense_rate=0.01, position_decay=0.5)
    first_update = jax.jit(lambda w: adam.update(jax.tree.map(jnp.ones_like, w), adam.init(w), w))
    updates, _ = first_update(weights)
    kernel = weights["dense"]["kernel"][...].reshape(6, 6, 3, 2)
    expected = -0.01 + 0.5 * (kernel.mean((0, 1)) - kernel)
    np.testing.assert_allclose(updates["dense"]["kernel"][...], expected.reshape(-1, 2), atol=1e-6)
    np.testing.assert_allclose(updates["output"]["kernel"][...], -0.1, rtol=1e-4)


def test_the_majority_wins_and_probability_only_breaks_ties():
    probabilities = np.array([[0.6, 0.4], [0.6, 0.4], [0, 1], [0.6, 0.4], [0.1, 0.9]])
    ballot = patch_classifier.count_votes(probabilities, np.array([0, 0, 0, 2, 2]), 3)
    assert ballot.votes.tolist() == [[2, 1], [0, 0], [1, 1]]
    assert ballot.winner.tolist() == [0, -1, 1]


def halftones(method, shape):
    gray = np.broadcast_to(np.linspace(60, 200, shape[1]).astype(np.uint8), shape)
    return np.asarray(hj.halftone(gray, method))


def test_a_stored_classifier_names_halftones():
    classifier = patch_classifier.load(STORED)
    images = np.stack([halftones(name, (70, 90)) for name in classifier.classes])
    assert classifier.classify(images) == ["bayer_8", "clustered_8"]
    assert classifier.vote(images).votes.sum(1).tolist() == [16, 16]
    assert classifier.classify(0 * images[0]) is None
    page = np.full((2000, 2000), 255, np.uint8)
    page[900:970, 1000:1090] = images[1]
    assert classifier.classify(page) == "clustered_8"
    with pytest.raises(ValueError, match="too small"):
        classifier.classify(images[0, :10])


def test_saving_keeps_everything_and_damage_is_named(tmp_path):
    path = tmp_path / "model.npz"
    patch_classifier.save(path, patch_classifier.load(STORED))
    saved, stored = (vars(patch_classifier.load(file)) for file in (path, STORED))
    np.testing.assert_equal(*(vars(networks.freeze(c.pop("model"))) for c in (saved, stored)))
    assert saved == stored
    kind, version, metadata, weights = storage.load(STORED, kind="patch_classifier", version=1)
    weights["dense.bias"] = weights["dense.bias"][1:]
    storage.save(path, kind=kind, version=version, metadata=metadata, arrays=weights)
    with pytest.raises(storage.StorageError, match=r"dense\.bias does not fit"):
        patch_classifier.load(path)
