"""What holds for every method in the catalog, and for `halftone` as a whole."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import halftone_jax as hj
from halftone_jax.methods import catalog, tables
from halftone_jax.methods.halftoning import halftone_any_size

pytestmark = pytest.mark.usefixtures("unoptimised")

FLATS = [0, 255, 26, 77, 128, 200]
SIDE = 96
ONE_PER_ENGINE = [
    *("bayer_8", "multitone_dispersed", "multitone_clustered", "random", "floyd_steinberg"),
    *("sierra_serpentine", "zhou_fang", "riemersma", "knuth", "dbs"),
]
# Each kernel costs a compilation, and test_diffusion.py checks their engine at tiny sizes.
BUT_PLAIN_KERNELS = [
    name
    for name, spec in hj.METHODS.items()
    if name in ONE_PER_ENGINE or not isinstance(spec, hj.Kernel)
]


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def tone_tolerance(name):
    """How far the mean may be off, by the method's design."""
    spec = hj.METHODS[name]
    if isinstance(spec, hj.Screen):  # Half a step of its tone scale, and tiles cut at the edge.
        return np.diff(np.unique(spec.tile)).max(initial=name == "threshold") / 2 + 0.012
    if name.startswith("atkinson"):  # Drops a quarter of the error.
        return 0.11
    if name == "riemersma":  # Forgets old errors.
        return 0.11
    return 0.03 if spec.family in ("dot_diffusion", "iterative") else 0.015


@pytest.mark.parametrize("name", hj.METHODS)
def test_flat_tones_and_jit(name):
    batch = np.stack(
        [*(np.full((SIDE, SIDE), gray, np.uint8) for gray in FLATS), noise((SIDE,) * 2)]
    )
    dots = hj.halftone(batch, name)
    assert isinstance(dots, jax.Array) and dots.dtype == np.uint8
    np.testing.assert_array_equal(dots[:2], batch[:2])
    means = np.asarray(dots)[:-1].mean((1, 2))
    np.testing.assert_allclose(means / 255, np.divide(FLATS, 255), atol=tone_tolerance(name))
    assert len(np.unique(dots)) == getattr(hj.METHODS[name], "levels", 2)
    if name in BUT_PLAIN_KERNELS:
        alone = jax.jit(hj.halftone)(batch[-1], hj.METHODS[name])
        np.testing.assert_array_equal(alone, dots[-1], strict=True)


@pytest.mark.parametrize("name", BUT_PLAIN_KERNELS)
def test_tiny_odd_sizes(name):
    image = noise((3, 5), 1)
    image[0, 0] = 255
    dots = np.asarray(hj.halftone(image, name))
    assert dots.shape == image.shape and dots.max() == 255
    assert set(dots.ravel()) <= {0, 85, 128, 170, 255}


@pytest.mark.parametrize("name", ONE_PER_ENGINE)
def test_vmap_padding_and_constant_input_give_the_same_dots(name):
    images, keys = noise((2, 3, 11, 70), 2), jax.random.split(jax.random.key(1), (2, 3))
    dots = hj.halftone(images, name, key=keys)
    mapped = jax.vmap(jax.vmap(lambda image, key: hj.halftone(image, name, key=key)))
    np.testing.assert_array_equal(jax.jit(lambda: mapped(images, keys))(), dots)
    np.testing.assert_array_equal(halftone_any_size(images[1, 2], name, key=keys[1, 2]), dots[1, 2])


@pytest.mark.parametrize("name", ["random", "zhou_fang", "dbs"])
def test_the_key_decides_the_noise_and_defaults_to_key_0(name):
    image = np.full((11, 70), 100, np.uint8)
    first, second = (hj.halftone(image, name, key=jax.random.key(seed)) for seed in (0, 1))
    np.testing.assert_array_equal(hj.halftone(image, name), first)
    assert (first != second).mean() > 0.1


@pytest.mark.parametrize("name", ["bayer_8", "jarvis", "ostromoukhov"])
def test_every_dtype_gives_the_same_dots_in_its_own_range(name):
    image = noise((11, 70), 3)
    white = np.asarray(hj.halftone(image, name)) == 255
    for dtype, top in [("u2", 2**16 - 1), (">u2", 2**16 - 1), ("u4", 2**32 - 1), ("f4", 1)]:
        dots = hj.halftone((image.astype(float) * top / 255).astype(dtype), name)
        expected = (white * top).astype(np.dtype(dtype).newbyteorder("="))
        np.testing.assert_array_equal(dots, expected, strict=True)
    one_bit = np.asarray(Image.fromarray(image).convert("1"))
    np.testing.assert_array_equal(hj.halftone(one_bit, name), one_bit, strict=True)


@pytest.mark.parametrize("name", ["bayer_16", "random", "floyd_steinberg", "zhou_fang"])
@pytest.mark.parametrize("levels", [None, [0.1, 0.3, 0.95]])
def test_linear_light_keeps_the_mean_light(name, levels):
    def light(gray):
        return ((gray + 0.055) / 1.055) ** 2.4 * (gray > 0)  # sRGB above its toe.

    dots = np.asarray(hj.halftone(np.full((SIDE, SIDE), 0.5), name, levels, linear=True))
    assert np.isin(dots, np.float32(levels or [0, 1])).all()
    assert light(dots).mean() == pytest.approx(0.214, abs=0.01)


def test_an_empty_batch_stays_empty():
    assert hj.halftone(np.zeros((0, 8, 8), np.uint8), "jarvis").shape == (0, 8, 8)


def test_the_gradient_of_real_dots_is_zero():
    image = jnp.asarray(noise((11, 70), 3) / 255)
    assert not jax.grad(lambda image: hj.halftone(image, "jarvis").sum())(image).any()


def test_the_papers_class_counts():
    families = [hj.METHODS[name].family for name in hj.GUO_CLASSES]
    counts = {family: families.count(family) for family in families}
    assert list(counts.values()) == [7, 11, 3, 1, 2]  # Table I.


@pytest.mark.parametrize(
    ("image", "arguments", "error", "message"),
    [
        (np.zeros((8, 8, 3), np.uint8), ["jarvis"], ValueError, "colour"),
        (np.zeros(8, np.uint8), ["jarvis"], ValueError, "shape"),
        (np.zeros((8, 8), int), ["jarvis"], TypeError, "uint8"),
        (np.full((8, 8), np.nan), ["jarvis"], ValueError, "NaN"),
        (jnp.full((8, 8), 255.0), ["jarvis"], ValueError, r"\[0, 1\]"),
        (np.zeros((8, 8)), ["Floyd-Steinburg"], ValueError, "mean 'floyd_steinberg'"),
        (np.zeros((8, 8)), [[[0, 1]]], TypeError, "spec"),
        (np.zeros((8, 8)), ["jarvis", 1], ValueError, "from 2"),
        (np.zeros((8, 8)), ["jarvis", [0, 128, 255]], ValueError, "white"),
        (np.zeros((8, 8)), ["jarvis", [0, 0, 1]], ValueError, "differ"),
        (np.zeros((8, 8)), ["knuth", 4], ValueError, "black and white only"),
    ],
)
def test_bad_input_is_refused(image, arguments, error, message):
    with pytest.raises(error, match=message):
        hj.halftone(image, *arguments)


@pytest.mark.parametrize("name", ONE_PER_ENGINE)
def test_64_bit_mode_gives_the_same_dots(name):
    image = noise((11, 70), 4)
    expected = np.asarray(hj.halftone(image, name)) / 255
    with jax.enable_x64():
        dots = hj.halftone(image / 255, name)
        assert dots.dtype == np.float64
        np.testing.assert_allclose(dots, expected, atol=0.002)  # Mid-gray is 128 or 127.5.


@pytest.fixture
def with_kernel_line(tmp_path, monkeypatch):
    def entries(line):
        path = shutil.copytree(tables.FOLDER, tmp_path / "tables") / "kernels.json"
        path.write_text(path.read_text("utf-8").replace("{", "{" + line, 1), "utf-8-sig")
        monkeypatch.setattr(tables, "FOLDER", path.parent)
        return tables.by_name(catalog._entries())

    return entries


def test_a_line_in_a_table_adds_a_kernel_and_its_serpentine_form(with_kernel_line):
    methods = with_kernel_line('"mine": {"weights": [[0, 0, 5], [2, 6, 3]], "origin": 1},')
    assert methods["mine_serpentine"] == hj.Kernel([[0, 0, 5], [2, 6, 3]], 1, 16, serpentine=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"mine": {"weights": [[0, 1]]},', "kernels.json, mine: .*'origin'"),
        ('"mine": {"weights": [[0, 1], [1]], "origin": 0},', "kernels.json, mine: "),
        ('"mine": [[0, 1]],', "kernels.json, mine: "),
        ('"mine": {"weights": [[0, 1]], "origin": 0}', "kernels.json: .* line 2"),
        ('"stucki": {"weights": [[0, 1]], "origin": 0},', "kernels.json: .*'stucki' .* twice"),
        ('"knuth": {"weights": [[0, 1]], "origin": 0},', "'knuth' .* twice"),
    ],
)
def test_a_slip_in_a_table_is_named(with_kernel_line, line, message):
    with pytest.raises(ValueError, match=message):
        with_kernel_line(line)
