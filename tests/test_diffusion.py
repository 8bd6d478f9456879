"""Error diffusion against serial loops that push each error on, as the textbooks do."""

import dataclasses
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.methods.halftoning import halftone_any_size
from halftone_jax.methods.noise import pixel_noise, seeds_of

KERNELS = [name for name, spec in hj.METHODS.items() if isinstance(spec, hj.Kernel)]
WIDE = (19, 75)  # Enough for the wavefront, with a ragged last block and round.


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def integer_shares(weights, divisor, bits=14):
    """14-bit shares whose running total is rounded to `bits`, in exact fractions."""
    shares, total = [], Fraction(0)
    for weight in weights:
        total += Fraction(weight) / Fraction(divisor) * 2**bits
        shares.append(int((total + Fraction(1, 2)) // 1) * 2 ** (14 - bits) - sum(shares))
    return shares


def offsets_and_weights(kernel):
    cells = [(cell, w) for cell, w in np.ndenumerate(kernel.weights) if w]
    return [(y, x - kernel.origin) for (y, x), _ in cells], [w * kernel.strength for _, w in cells]


def visit(shape, serpentine):
    for y in range(shape[0]):
        way = -1 if serpentine and y % 2 else 1
        yield from ((y, x, way) for x in range(shape[1])[::way])


def push(received, y, x, way, offsets, amounts):
    for (down, ahead), amount in zip(offsets, amounts, strict=True):
        if y + down < len(received) and 0 <= x + way * ahead < len(received[0]):
            received[y + down][x + way * ahead] += amount


def serial(image, kernel, grays=(0, 255)):
    offsets, weights = offsets_and_weights(kernel)
    shares = integer_shares(weights, kernel.divisor)
    received, out = np.zeros(image.shape, int).tolist(), np.zeros_like(image)
    low, high = (0, 65535) if kernel.clamp else (-65535, 131070)
    for y, x, way in visit(image.shape, kernel.serpentine):
        pixel = min(max(int(image[y, x]), grays[0]), grays[-1])
        value = min(max(257 * pixel + (received[y][x] + 2**13) // 2**14, low), high)
        out[y, x] = gray = min(reversed(grays), key=lambda gray: abs(257 * gray - value))
        push(received, y, x, way, offsets, [share * (value - 257 * gray) for share in shares])
    return out


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_equals_the_serial_loop(name):
    image = noise(WIDE)
    np.testing.assert_array_equal(hj.halftone(image, name), serial(image, hj.METHODS[name]))


@pytest.mark.parametrize("name", ["stevenson_arce", "floyd_steinberg", "jarvis_serpentine"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 97), (97, 1), (5, 3), (8, 61), (67, 530)])
def test_any_size_equals_the_serial_loop(name, shape):
    image = noise(shape, 1)
    np.testing.assert_array_equal(hj.halftone(image, name), serial(image, hj.METHODS[name]))


@pytest.mark.parametrize("name", [*hj.ZENG_CLASSES, "floyd_steinberg_serpentine"])
def test_dots_follow_the_float_recurrence(name):
    """Replays the dots in float64: each is what the textbook decides, unless it is a near tie."""
    image, kernel = noise(WIDE, 2), hj.METHODS[name]
    white = np.asarray(hj.halftone(image, name)) > 0
    offsets, weights = offsets_and_weights(kernel)
    values = (image / 255).tolist()
    for y, x, way in visit(image.shape, kernel.serpentine):
        assert white[y, x] == (values[y][x] >= 0.5) or abs(values[y][x] - 0.5) < 5e-4
        error = values[y][x] - white[y, x]
        push(values, y, x, way, offsets, [error * w / kernel.divisor for w in weights])


def test_zengs_kernels_are_those_printed_in_the_paper():
    printed = {
        "floyd_steinberg": (16, [7, 3, 5, 1]),
        "sierra": (32, [5, 3, 2, 4, 5, 4, 2, 2, 3, 2]),
        "burkes": (32, [8, 4, 2, 4, 8, 4, 2]),
        "jarvis": (48, [7, 5, 3, 5, 7, 5, 3, 1, 3, 5, 3, 1]),
        "stevenson_arce": (200, [32, 12, 26, 30, 16, 12, 26, 12, 5, 12, 12, 5]),
        "stucki": (42, [8, 4, 2, 4, 8, 4, 2, 1, 2, 4, 2, 1]),
    }
    kernels = {name: hj.METHODS[name] for name in hj.ZENG_CLASSES}
    assert {n: (k.divisor, offsets_and_weights(k)[1]) for n, k in kernels.items()} == printed


@pytest.mark.parametrize(
    "kernel",
    [
        hj.Kernel([[0, 1]], 0),
        hj.Kernel([[0], [1]], 0),
        hj.Kernel([[0] * 10 + [1], [1] + [0] * 10], 9),  # Reaches too far back for the wavefront.
        hj.Kernel([[0, 0, 9, -2], [3, 7, -1, 0]], 1),
        hj.Kernel([[0, 0, 7], [3, 5, 1]], 1, divisor=10),  # Amplifies until it saturates.
        dataclasses.replace(hj.METHODS["stucki"], strength=0.75, clamp=True),
        dataclasses.replace(hj.METHODS["fan_serpentine"], strength=0.5, clamp=True),
    ],
)
def test_own_kernels_and_options(kernel):
    image = noise(WIDE, 3)
    np.testing.assert_array_equal(hj.halftone(image, kernel), serial(image, kernel))


@pytest.mark.parametrize("name", ["burkes", "burkes_serpentine"])
@pytest.mark.parametrize(
    ("levels", "grays"), [(4, (0, 85, 170, 255)), (np.array([201, 20, 90]) / 255, (20, 90, 201))]
)
def test_levels(name, levels, grays):
    image = noise(WIDE, 4)
    expected = serial(image, hj.METHODS[name], grays)
    np.testing.assert_array_equal(hj.halftone(image, name, levels), expected)
    mapped = jax.jit(jax.vmap(lambda image: hj.halftone(image, name, levels)))
    np.testing.assert_array_equal(mapped(image[None])[0], expected)


@pytest.mark.parametrize("name", ["ostromoukhov", "zhou_fang"])
def test_variable_weights_equal_the_serial_loop(name):
    image, kernel, key = noise(WIDE, 5), hj.METHODS[name], jax.random.key(7)
    draws = np.asarray(pixel_noise(seeds_of(key, ()), *jnp.ogrid[: WIDE[0], : WIDE[1]])) // 2**25
    received, expected = np.zeros(WIDE, int).tolist(), np.zeros(WIDE, bool)
    for y, x, way in visit(WIDE, serpentine=True):
        row = min(image[y, x], 255 - image[y, x])
        value = 257 * int(image[y, x]) + (received[y][x] + 2**13) // 2**14
        threshold = 128 + draws[y, x] * kernel.modulation[row] / 100 if kernel.modulation else 127.5
        expected[y, x] = value / 257 > threshold + 1e-9
        error = value - 65535 * int(expected[y, x])
        shares = integer_shares(kernel.weights[row], sum(kernel.weights[row]), bits=12)
        push(received, y, x, way, [(0, 1), (1, -1), (1, 0)], [share * error for share in shares])
    np.testing.assert_array_equal(hj.halftone(image, name, key=key) > 0, expected)


@pytest.mark.parametrize("serpentine", [False, True])
def test_vmap_runs_many_kernels_in_one_compilation(serpentine):
    image = noise(WIDE, 6)
    weights = np.random.default_rng(0).integers(1, 10, (40, 3, 5)).astype(np.float32)
    weights[:, 0, :3] = 0

    def kernel(weights):
        return hj.Kernel(weights, 2, divisor=64, serpentine=serpentine)

    dots = jax.jit(jax.vmap(lambda weights: hj.halftone(image, kernel(weights))))(weights)
    for index in (0, 17, 39):
        np.testing.assert_array_equal(dots[index], serial(image, kernel(weights[index])))


@pytest.mark.parametrize("name", ["jarvis", "sierra_2_serpentine"])
def test_padding_leaves_the_dots_alone_at_random_sizes(name):
    for shape in np.random.default_rng(0).integers(1, 140, (8, 2)):
        image = noise(shape, 7)
        expected = serial(image, hj.METHODS[name])
        np.testing.assert_array_equal(halftone_any_size(image, name), expected)


@pytest.mark.parametrize("count", [19, 70])  # For the wavefront and the row scan.
def test_narrow_images_that_share_the_lanes_equal_the_serial_loop(count):
    images = noise((count, *WIDE), 9)  # Two groups of lanes, the last not full.
    dots = hj.halftone(images, "stevenson_arce")
    for index in (0, count // 2, -(count // 4), -1):
        expected = serial(images[index], hj.METHODS["stevenson_arce"])
        np.testing.assert_array_equal(dots[index], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 0, 7], [3, 5, 1]], 1), "up to the current pixel"),
        (([[0, 7]], 2), "origin"),
        (([0, 7], 0), "grid"),
        (([[0, 0]], 0), "not all 0"),
        (([[0, np.nan]], 0), "finite"),
        (([[0, 7]], 0, 1), "at most"),
    ],
)
def test_bad_kernels_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        hj.Kernel(*arguments)


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (hj.METHODS["floyd_steinberg_serpentine"], (1, 9, 901)),
        (hj.METHODS["stevenson_arce_serpentine"], (3, 9, 310)),
        (hj.METHODS["jarvis_serpentine"], (1, 14, 1021)),  # Its last real strip is a part.
        (hj.METHODS["jarvis_serpentine"], (17, 5, 45)),
        (hj.Kernel([[0, 1]], 0), (1, 3, 910)),  # It never forgets, so strips settle one by one.
        (hj.Kernel([[0] * 20 + [1], [1] + [0] * 20], 19, serpentine=True), (2, 5, 460)),
    ],
)
def test_strips_join_into_the_serial_loop(kernel, shape):
    for images in noise(shape, 5), np.full(shape, 85, np.uint8):  # A third repeats in any phase.
        expected = [serial(image, kernel) for image in images]
        np.testing.assert_array_equal(hj.halftone(images, kernel), expected)


@pytest.mark.parametrize("name", ["ostromoukhov", "zhou_fang"])
def test_strips_keep_variable_weights_and_noise_in_place(name):
    """A crowd gives each image one lane, and padding to 1024 moves the strips."""
    images, keys = noise((48, 7, 910), 6), jax.random.split(jax.random.key(1), 48)
    expected = hj.halftone(images, name, key=keys)[:2]
    np.testing.assert_array_equal(hj.halftone(images[:2], name, key=keys[:2]), expected)
    np.testing.assert_array_equal(halftone_any_size(images[1], name, key=keys[1]), expected[1])
