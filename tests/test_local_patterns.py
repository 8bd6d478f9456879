"""The identifier's features and network against plain loops, and under the eight orientations."""

import jax
import numpy as np
import pytest
from flax import nnx

from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.local_patterns import features_by_tile, pattern_features, upright_views
from halftone_jax.features.orientations import ORIENTATIONS, orient, to_upright
from halftone_jax.models import networks, pattern_network


def random_bits(*shape):
    random = np.random.default_rng(0)
    return (random.random(shape) < np.linspace(0.02, 0.6, shape[-1])).astype(np.uint8)


def test_pattern_counts_equal_a_loop():
    bits, counts = random_bits(2, 16, 24), np.zeros((2, 2048))
    for template, (height, width) in enumerate([(3, 4), (4, 3)]):
        for tile, row, col in np.ndindex(2, 17 - height, 25 - width):
            window = bits[tile, row : row + height, col : col + width].ravel()
            code = int("".join(map(str, window ^ window[0])), 2)
            counts[template, code] += code > 0
    expected = np.log(1 + 4096 * counts.ravel() / (counts.sum() + 1)) - 0.4
    np.testing.assert_allclose(pattern_features(bits)[:4096], expected, atol=1e-5)


def test_pair_features_equal_a_loop():
    [bits] = tiles = random_bits(1, 16, 24)
    offsets = [(y, x) for y in range(7) for x in range(-6, 7) if (y, x) > (0, 0)]
    observed, expected = np.zeros((84, 6)), np.ones((84, 6))
    for (row, col), bit in np.ndenumerate(bits):
        white = int(bits[row // 8 * 8 :, col // 8 * 8 :][:8, :8].sum())
        band = sum(min(white, 64 - white) >= start for start in (1, 4, 9, 15, 21, 27)) - 1
        for index, (down, right) in enumerate(offsets):
            for y, x in (row + down, col + right), (row - down, col - right):
                if band >= 0 and 0 <= y < 16 and 0 <= x < 24:
                    observed[index, band] += bit != bits[y, x]
                    expected[index, band] += 2 * white / 64 * (1 - white / 64)
    excess = (observed - expected) / np.sqrt(expected * expected.sum(1, keepdims=True))
    actual = pattern_features(tiles)[4096:-7]
    np.testing.assert_allclose(actual, np.arcsinh(30 * excess).ravel(), atol=1e-4)


@pytest.mark.parametrize("view", range(8))
def test_turning_and_inverting_only_permute_features_and_scores(view):
    bits = random_bits(2, 64, 40)
    turned = orient(1 - bits, ORIENTATIONS[view])
    np.testing.assert_array_equal(to_upright(turned, ORIENTATIONS[view]), 1 - bits)
    features = np.stack([pattern_features(bits), pattern_features(turned)])
    np.testing.assert_allclose(features[1, upright_views()[view]], features[0], atol=1e-5)

    network = networks.PatternNetwork(3, width=4, rngs=nnx.Rngs(1))
    few = pattern_network.logits(networks.freeze(network), features)
    np.testing.assert_allclose(few[1, view], few[0, 0], atol=1e-4)
    many = jax.jit(pattern_network.logits)(network, np.tile(features, (3, 1)))
    np.testing.assert_allclose(many[:2], few, atol=1e-3)


def test_a_batch_gives_the_features_of_each_tile_alone():
    bits = random_bits(19, 24, 40)
    alone = [pattern_features(tile[None]) for tile in bits]
    np.testing.assert_allclose(features_by_tile(bits), alone, atol=1e-5)


def test_the_network_equals_its_layers_applied_to_each_view():
    network = networks.freeze(networks.PatternNetwork(3, width=4, rngs=nnx.Rngs(1)))
    features, views = pattern_features(random_bits(2, 64, 40)), upright_views()
    for scores, view in zip(pattern_network.logits(network, features[None])[0], views, strict=True):
        around = network.patterns(features[view][views]).clip(0).ravel()
        np.testing.assert_allclose(scores, network.head(network.views(around).clip(0)), atol=1e-4)


def test_tiles_come_from_the_dotted_part_of_a_large_page():
    page = np.full((3000, 4000), 255, np.uint8)
    page[1000:1700, 500:1400] = 255 * random_bits(700, 900)
    tiles = busy_tiles(page)
    assert len(tiles.pixels) >= 16
    for tile, (row, col) in zip(tiles.pixels, tiles.corners, strict=True):
        assert 1000 - 64 < row < 1700 and 500 - 64 < col < 1400
        np.testing.assert_array_equal(tile, page[row : row + 64, col : col + 64])
