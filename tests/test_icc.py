"""Profiles are built here from their curves and primaries, which also give the right answers."""

import itertools
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from halftone_jax import images
from halftone_jax.core.pillow_images import to_pixels

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (40, 48, 3), np.uint8)
DEEP = RNG.integers(0, 65536, RGB.shape[:2], np.uint16)
D50 = 0.9642, 1.0, 0.8249
# To XYZ under D50, from ISO 22028-2 and the ICC's notes on sRGB.
PROPHOTO = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]])
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])


def fixed(values):
    return np.rint(np.multiply(values, 65536)).astype(">i4").tobytes()


def profile(space, tags, kind=b"mntr"):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(D50), **tags}
    table, data, start = b"", b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + kind + space + b"XYZ "
    header = (header + bytes(12) + b"acsp" + bytes(28) + fixed(D50)).ljust(128, b"\0")
    return header + struct.pack(">I", len(tags)) + table + data


def gamma(value):
    return struct.pack(">4s4xIH", b"curv", 1, round(value * 256))


def rgb_profile(matrix, curve):
    columns = {
        f"{c}XYZ".encode(): b"XYZ \0\0\0\0" + fixed(matrix[:, i]) for i, c in enumerate("rgb")
    }
    return profile(b"RGB ", columns | {f"{c}TRC".encode(): curve for c in "rgb"})


def encode(light):
    light = np.clip(light, 0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


LINEAR_GRAY = profile(b"GRAY", {b"kTRC": gamma(1)})
WIDE = rgb_profile(PROPHOTO, gamma(1.8))


@pytest.fixture(params=["a.png", "a.tif"])
def read(request, tmp_path):
    def save_and_read(pixels, icc):
        Image.fromarray(pixels).save(tmp_path / request.param, icc_profile=icc)
        (page,) = images.read_pages(tmp_path / request.param, colour=True)
        return page.pixels if page.pixels.ndim == 2 else np.moveaxis(page.pixels, 0, 2)

    return save_and_read


def test_linear_gray(read):
    gray = RGB[..., 0]
    np.testing.assert_allclose(read(gray, LINEAR_GRAY), 255 * encode(gray / 255), atol=1)
    deep = read(DEEP, LINEAR_GRAY)
    np.testing.assert_allclose(deep, 65535 * encode(DEEP / 65535), atol=40)  # An 8-bit step is 257.


def test_wide_gamut_colour_under_alpha(read):
    light = (RGB / 255) ** (461 / 256) @ PROPHOTO.T @ np.linalg.inv(SRGB).T
    np.testing.assert_allclose(read(RGB, WIDE), 255 * encode(light), atol=3)
    half_clear = np.dstack([RGB, np.full_like(DEEP, 102, np.uint8)])
    np.testing.assert_allclose(read(half_clear, WIDE), 153 + 102 * encode(light), atol=3)


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
def test_cmyk(tmp_path, name):
    """A press whose inks are all gray: black takes all the light, and each other ink half."""
    corners = [(1 - k) / 2 ** (c + m + y) for c, m, y, k in itertools.product((0, 1), repeat=4)]
    ramp = struct.pack(">2H", 0, 65535)
    table = np.rint(np.outer(corners, D50) * 32768).astype(">u2").tobytes()
    lut = struct.pack(">4s4x4B", b"mft2", 4, 3, 2, 0) + fixed(np.eye(3)) + struct.pack(">2H", 2, 2)
    press = profile(b"CMYK", {b"A2B0": lut + ramp * 4 + table + ramp * 3}, b"prtr")
    Image.new("CMYK", (8, 8), (255, 0, 255, 0)).save(tmp_path / name, icc_profile=press)
    np.testing.assert_allclose(images.read_gray(tmp_path / name), 255 * encode(0.25), atol=2)


def test_srgb_under_any_name_and_unusable_profiles_change_nothing(read):
    levels = np.linspace(0, 1, 26)  # As coarse as the profiles that web sites embed.
    light = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    curve = struct.pack(">4s4xI", b"curv", 26) + np.rint(light * 65535).astype(">u2").tobytes()
    own = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for icc in own, rgb_profile(SRGB, curve), LINEAR_GRAY, WIDE[:150], b"nonsense":
        np.testing.assert_array_equal(read(RGB, icc), RGB)
    np.testing.assert_array_equal(read(DEEP, profile(b"GRAY", {b"kTRC": curve})), DEEP)


def test_dots_stay_exact_but_flat_patches_do_not(read):
    four_levels = RGB // 64 * 85
    palette_dots = RGB[0, :40][RGB[..., 0] % 40]
    for dots, icc in (four_levels[..., 0], LINEAR_GRAY), (four_levels, WIDE), (palette_dots, WIDE):
        np.testing.assert_array_equal(read(dots, icc), dots)
    wedge = np.repeat(np.uint8([[0, 85, 170]] * 40), 16, axis=1)
    np.testing.assert_allclose(read(wedge, LINEAR_GRAY), 255 * encode(wedge / 255), atol=1)


def test_a_pillow_image_is_taken_as_its_file_is(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(RGB).quantize(200).save(tmp_path / "a.png", icc_profile=WIDE, exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(to_pixels(image), images.read_gray(tmp_path / "a.png"))
        assert to_pixels(image, colour=True).shape == (3, 48, 40)
