"""Palettes, against a serial loop, the gray methods and Pillow."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from test_diffusion import integer_shares, noise, offsets_and_weights, push, visit

import halftone_jax as hj
from halftone_jax.methods import halftoning
from halftone_jax.methods.halftoning import halftone_any_size, palette_indices

pytestmark = pytest.mark.usefixtures("unoptimised")

SHAPE = (19, 75, 3)  # Enough for the wavefront, with a ragged last block and round.
PANEL = hj.Palette(
    [(26, 13, 35), (185, 202, 205), (202, 184, 0), (121, 9, 0), (0, 69, 139), (40, 82, 57)],
    codes=["000", "fff", "ff0", "f00", "00f", "0f0"],
)
CORNERS = hj.Palette(itertools.product((0, 255), repeat=3))


def random_palette(count, seed=0):
    """It leaves much of the cube out of gamut."""
    return hj.Palette(np.random.default_rng(seed).integers(30, 200, (count, 3)))


def light(levels, linear):
    gray = np.asarray(levels) / 255
    decoded = np.where(gray <= 0.04045, gray / 12.92, ((gray + 0.055) / 1.055) ** 2.4)
    return np.round(65535 * (decoded if linear else gray)).astype(int)


def serial(image, kernel, palette, linear=False):
    """The indices by the manual's rules, with every distance taken in full."""
    offsets, weights = offsets_and_weights(kernel)
    shares = integer_shares(weights, kernel.divisor)
    levels, colours = palette.colours.astype(int), light(palette.colours, linear)
    gaps = abs(colours[:, None] - colours).max(-1)
    widest_gap = max(row[row > 0].min() for row in gaps)
    received, indices = np.zeros(image.shape, int), np.zeros(image.shape[:2], np.uint8)
    for y, x, way in visit(image.shape, kernel.serpentine):
        value = light(image[y, x], linear) + (received[y, x] + 2**13) // 2**14
        value = value.clip(0, 65535) if kernel.clamp else value
        if len(palette) <= 16 or linear:
            step = 64 if linear else 256
            differences = value // step - colours // step
        else:
            level = (value // 256).clip(0, 255)
            shares_a_cell = (level // 4 == levels // 4).all(1).any()
            differences = (level if shares_a_cell else level // 4 * 4 + 1.5) - levels
        indices[y, x] = index = np.lexsort([levels @ (299, 587, 114), (differences**2).sum(1)])[0]
        error = value - colours[index]
        error = (error - error // 4 if abs(error).max() > widest_gap else error).clip(-65535, 65535)
        push(received, y, x, way, offsets, [share * error for share in shares])
    return indices


@pytest.mark.parametrize(
    ("kernel", "palette", "linear"),
    [
        ("floyd_steinberg", PANEL, False),
        ("floyd_steinberg", random_palette(256), False),
        ("floyd_steinberg", random_palette(20), True),
        ("stevenson_arce", random_palette(16), False),
        ("sierra_serpentine", random_palette(40), False),
        (dataclasses.replace(hj.METHODS["fan"], strength=0.75, clamp=True), PANEL, True),
    ],
)
def test_diffusion_equals_the_serial_loop(kernel, palette, linear):
    image, spec = noise(SHAPE), hj.METHODS.get(kernel, kernel)
    expected = palette.codes[serial(image, spec, palette, linear)]
    dots = hj.halftone(image, kernel, linear=linear, palette=palette)
    np.testing.assert_array_equal(dots, expected, strict=True)


def test_strips_lanes_and_vmap_equal_the_serial_loop():
    kernel, images = hj.METHODS["floyd_steinberg_serpentine"], noise((3, 5, 250, 3), 1)
    expected = [PANEL.codes[serial(image, kernel, PANEL)] for image in images]
    mapped = jax.jit(jax.vmap(lambda image: hj.halftone(image, kernel, palette=PANEL)))
    np.testing.assert_array_equal(mapped(images), expected)


def test_other_sizes_and_palettes_need_no_compilation():
    kernel, compilations = hj.METHODS["burkes"], []
    for seed, (count, shape) in enumerate([(17, (9, 40)), (256, (31, 7)), (60, (1, 1))]):
        image, palette = noise((*shape, 3), seed), random_palette(count, seed)
        indices = palette_indices(image, kernel, palette)
        np.testing.assert_array_equal(indices, serial(image, kernel, palette), strict=True)
        compilations.append(halftoning._render._cache_size())
    assert len(set(compilations)) == 1


@pytest.mark.parametrize("name", ["jarvis", "zhou_fang"])
def test_black_and_white_as_a_palette_give_the_gray_dots(name):
    gray = noise(SHAPE[:2], 2)
    dots = hj.halftone(np.dstack([gray] * 3), name, palette="black_white")
    np.testing.assert_array_equal(dots, np.dstack([hj.halftone(gray, name)] * 3))


def test_the_corners_of_the_cube_halftone_each_channel_on_its_own():
    image = noise(SHAPE, 3)
    channels = halftone_any_size(np.moveaxis(image, -1, 0), "floyd_steinberg")
    dots = hj.halftone(image, "floyd_steinberg", palette=CORNERS)
    np.testing.assert_array_equal(dots, np.moveaxis(channels, 0, -1))


def test_every_dtype_and_a_pillow_image_give_the_same_dots():
    image = noise(SHAPE, 4)
    dots = np.asarray(hj.halftone(image, "floyd_steinberg", palette=PANEL))
    for given, expected in [
        (np.float32(image / 255), np.float32(dots / 255)),
        (image * np.uint16(257), dots * np.uint16(257)),
        (Image.fromarray(image), dots),
    ]:
        found = hj.halftone(given, "floyd_steinberg", palette=PANEL)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", ["floyd_steinberg", "bayer_8"])
def test_a_picture_in_the_palette_stays_as_it_is(name):
    palette = hj.Palette(np.random.default_rng(0).integers(100, 112, (256, 3)))  # Crowded cells.
    image = palette.colours[noise(SHAPE[:2], 5)]
    np.testing.assert_array_equal(hj.halftone(image, name, palette=palette), image)


def test_threshold_takes_the_nearest_colour():
    image = noise(SHAPE, 6)
    distances = ((image[..., None, :].astype(int) - PANEL.colours) ** 2).sum(-1)
    chosen = np.take_along_axis(distances, palette_indices(image, "threshold", PANEL)[..., None], 2)
    np.testing.assert_array_equal(chosen[..., 0], distances.min(-1))


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("name", ["bayer_16", "random", "ostromoukhov"])
def test_flat_colours_in_gamut_keep_their_mean(name, linear):
    palette = hj.Palette(PANEL.colours)
    colours = np.random.default_rng(0).dirichlet([2] * 6, 8) @ light(palette.colours, linear)
    levels = np.searchsorted(light(np.arange(256), linear), colours).astype(np.uint8)
    flats = np.broadcast_to(levels[:, None, None], (8, 96, 96, 3))
    means = light(hj.halftone(flats, name, linear=linear, palette=palette), linear).mean((1, 2))
    np.testing.assert_allclose(means / 65535, light(levels, linear) / 65535, atol=1 / 64)


def test_a_screen_turns_a_pixel_white_in_its_own_order():
    ramp = np.arange(256, dtype=np.uint8).repeat(8)[None].repeat(8, 0)
    dots = hj.halftone(np.dstack([ramp] * 3), "clustered_8", palette="black_white")[..., 0]
    lighter, darker = (np.clip(ramp.astype(int) + step, 0, 255).astype("u1") for step in (2, -2))
    assert (hj.halftone(darker, "clustered_8") <= dots).all()
    assert (dots <= hj.halftone(lighter, "clustered_8")).all()


@pytest.mark.parametrize("patch", [(255, 0, 0), (0, 255, 255), (255, 255, 255)])
def test_a_colour_out_of_gamut_does_not_bleed(patch):
    palette = hj.Palette(itertools.product((70, 120, 170), repeat=3))
    image = np.full((128, 128, 3), 150, np.uint8)
    image[:96] = patch
    below = palette.colours[palette_indices(image, "burkes", palette)][96 + 10 :]
    assert abs(below.mean(1)[:4].mean(0) - 150).max() < 2


@pytest.mark.parametrize("count", [4, 16, 256])
def test_the_eye_sees_less_error_than_in_pillows_dither(count):
    photo = Image.fromarray(data.coffee()[::3, ::3])
    indexed = photo.quantize(count)
    palette = hj.Palette(np.reshape(indexed.getpalette(), (-1, 3)))

    def seen(dots):
        return np.square(gaussian_filter(np.asarray(dots, float) - photo, (1, 1, 0))).mean()

    ours = palette.codes[palette_indices(photo, "floyd_steinberg", palette)]
    assert seen(ours) < seen(photo.quantize(palette=indexed).convert("RGB"))


def test_every_way_to_write_a_palette_gives_the_same():
    palette = hj.Palette(np.uint8([[255, 255, 255], [255, 136, 0]]))
    for colours in ["#FFF", " ff8800 "], [(1, 1, 1), (1, 136 / 255, 0)], ["fff", [255, 136, 0]]:
        assert hj.Palette(colours) == palette and hash(hj.Palette(colours)) == hash(palette)
    assert hj.Palette(palette.colours, codes=["000", "fff"]) != palette
    assert len(np.unique(hj.PALETTES["web_safe"].colours, axis=0)) == 216


def test_a_named_panel_keeps_highlights_and_shadows():
    assert hj.PALETTES["spectra_6"] == PANEL.stretched()
    for gray in 16, 230:
        indices = palette_indices(np.full((64, 64, 3), gray, np.uint8), "burkes", "spectra_6")
        assert PANEL.stretched().colours[indices].mean() == pytest.approx(gray, abs=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"palette": ["000", "#12345g"]}, "colour 2 .* '#12345g'"),
        ({"palette": [(0, 0, 0), (1, 2, 3), (0, 256, 0)]}, r"colour 3 .* \(0, 256, 0\)"),
        ({"palette": [(0, 0)]}, "colour 1"),
        ({"palette": [(0, 0, np.nan)]}, "colour 1"),
        ({"palette": [None]}, "colour 1"),
        ({"palette": []}, "1 to 256"),
        ({"palette": 16}, "list of colours"),
        ({"palette": "spectra"}, "did you mean 'spectra_6'"),
        ({"palette": PANEL, "levels": 4}, "not both"),
        ({"palette": PANEL, "method": "dbs"}, "a palette needs a screen or a kernel"),
        ({"palette": PANEL, "image": np.zeros((8, 8), np.uint8)}, r"width, 3\]"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        hj.halftone(**{"image": noise(SHAPE), "method": "jarvis", **arguments})
