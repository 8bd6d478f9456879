"""Gradients, against finite differences of a plain loop; and traced screens."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import expit
from test_diffusion import noise, push, visit

import halftone_jax as hj

WEIGHTS = np.array([[0, 0, 7.0, 2], [3, 5, 1, 0.5], [1, 2, 0.5, 1]])
TAPS = [(row, col - 1) for row, col in np.ndindex(WEIGHTS.shape) if (row, col) > (0, 1)]


def soft_loop(image, weights, temperature, serpentine, clamp):
    values, dots, shares = image.tolist(), np.zeros(image.shape), weights.ravel()[2:]
    for y, x, way in visit(image.shape, serpentine):
        value = np.clip(values[y][x], 0, 1) if clamp else values[y][x]
        dots[y, x] = expit((value - 0.5) / temperature)
        push(values, y, x, way, TAPS, shares / shares.sum() * (value - dots[y, x]))
    return dots


@pytest.mark.parametrize(("serpentine", "clamp"), [(False, False), (True, True)])
def test_soft_diffusion_and_its_derivatives_equal_a_plain_loops(serpentine, clamp):
    random = np.random.default_rng(0)
    point = random.random((6, 9)), WEIGHTS, np.array(0.15)
    direction = tuple(random.normal(size=part.shape) for part in point)
    weighting = random.normal(size=(6, 9))

    def ours(image, weights, temperature):
        kernel = hj.Kernel(weights, 1, serpentine=serpentine, clamp=clamp)
        return hj.soft_halftone(image, kernel, temperature)

    def loop(*steps):
        moved = (part + step * way for part, way, step in zip(point, direction, steps, strict=True))
        return soft_loop(*moved, serpentine, clamp)

    @jax.jit
    def derivatives(*point):
        return *jax.jvp(ours, point, direction), jax.vjp(ours, *point)[1](weighting)

    with jax.enable_x64():
        dots, change, gradients = jax.device_get(derivatives(*point))
    differences = [(loop(*steps) - loop(*-steps)) / 2e-6 for steps in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(dots, loop(0, 0, 0), atol=1e-9)
    np.testing.assert_allclose(change, sum(differences), atol=1e-6)
    for gradient, way, difference in zip(gradients, direction, differences, strict=True):
        assert np.sum(gradient * way) == pytest.approx(np.sum(weighting * difference), rel=1e-5)


def test_a_soft_screen_and_its_gradient_equal_the_formula():
    image, tile = noise((5, 7)) / 255, np.array([[0.2, 0.7, 0.4], [0.9, 0.1, 0.5]])
    expected = expit((image - np.tile(tile, (3, 3))[:5, :7]) / 0.1)
    slopes = np.pad(expected * (1 - expected) / 0.1, ((0, 1), (0, 2)))

    def ours(image, tile):
        return hj.soft_halftone(image, hj.Screen.from_thresholds(tile), 0.1)

    dots, pull_back = jax.vjp(ours, jnp.asarray(image), jnp.asarray(tile))
    of_image, of_tile = pull_back(jnp.ones_like(dots))
    np.testing.assert_allclose(dots, expected, atol=1e-6)
    np.testing.assert_allclose(of_image, slopes[:5, :7], atol=1e-5)
    np.testing.assert_allclose(of_tile, -slopes.reshape(3, 2, 3, 3).sum((0, 2)), rtol=1e-4)


@pytest.mark.parametrize("name", ["jarvis", "multitone_dispersed"])
def test_real_dots_pass_a_gradient_that_keeps_the_tone(name):
    """More gray gives as much more white, which is what a straight-through gradient promises."""
    image = jnp.asarray(0.3 + 0.4 * noise((64, 70), 1) / 255)
    dots, pull_back = jax.vjp(lambda image: hj.soft_halftone(image, name, hard=True), image)
    np.testing.assert_array_equal(dots, hj.halftone(image, name), strict=True)
    assert pull_back(jnp.ones_like(dots))[0].mean() == pytest.approx(1, abs=0.05)


def test_gradients_stay_finite_on_a_large_picture_at_any_temperature():
    image = jnp.asarray(noise((512, 512), 2) / 255)

    @jax.jit
    @jax.grad
    def gradient(image, temperature):
        return (hj.soft_halftone(image, "floyd_steinberg", temperature) * image[::-1]).sum()

    for temperature in 0.25, 0.05, 0.001:
        assert 0.1 < abs(gradient(image, temperature)).max() < 1e3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_traced_screens_give_the_dots_of_concrete_ones(dtype):
    levels = noise((2, 4, 5), 3).clip(0, 254)
    tiles = np.float32(levels / 255)  # Each lies a rounding error from a pixel's value.
    image = np.tile(levels[0], (2, 2))
    image = (
        np.float32(image / 255)
        if dtype == np.float32
        else image * dtype(np.iinfo(dtype).max // 255)
    )

    def render(tile):
        return hj.halftone(image, hj.Screen.from_thresholds(tile))

    np.testing.assert_array_equal(jax.vmap(render)(tiles), [render(tile) for tile in tiles])


def test_traced_ranks_give_the_dots_of_concrete_ones():
    image, screen = noise((9, 11), 4), hj.METHODS["bayer_4"]
    traced = jax.jit(lambda ranks: hj.halftone(image, hj.Screen(ranks, levels=3)))
    np.testing.assert_array_equal(traced(np.array(screen.ranks)), hj.halftone(image, screen, 3))


def test_forward_derivatives_pass_through_the_cnn():
    model = hj.CNN(3, widths=(2, 2), hidden=4, patch_size=8, rngs=nnx.Rngs(0))
    patches, direction = np.random.default_rng(0).random((2, 2, 8, 8), np.float32)
    _, change = jax.jit(lambda: jax.jvp(model, [patches], [direction]))()
    jacobian = jax.jit(jax.jacrev(model))(patches)
    np.testing.assert_allclose(change, np.tensordot(jacobian, direction, 3), atol=1e-5)
    assert abs(change).max() > 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"), [(["dbs"], "Kernel or a Screen"), (["jarvis", 0], "above 0")]
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        hj.soft_halftone(np.zeros((8, 8)), *arguments)
