"""Getting a halftone's own dots back from a file that compressed, recoloured or resized it."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

import halftone_jax as hj
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify.grid import find_grid
from halftone_jax.forensics.identify.resampling import looks_shrunk

PHOTO = data.camera()[::2, ::2].copy()


def dots(method, **options):
    return np.asarray(hj.halftone(PHOTO, method, **options))


def as_jpeg(pixels, quality):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def recoloured(halftone, dark, light):
    return np.round(dark + halftone / 255 * (light - dark)).astype(np.uint8)


@pytest.mark.parametrize(
    ("method", "dark", "light", "lowest"),
    [
        ("stucki", 0, 255, 50),
        ("stucki", 40, 210, 50),
        ("bayer_8", 0, 180, 50),
        ("multitone_clustered", 0, 255, 50),
        ("multitone_dispersed", 0, 255, 50),
        ("multitone_dispersed", 40, 210, 75),
    ],
)
def test_every_jpeg_quality_gives_the_dots_and_the_name(method, dark, light, lowest):
    halftone = dots(method)
    grays, indices = np.unique(halftone, return_inverse=True)
    for quality in range(lowest, 101):
        page = as_jpeg(recoloured(halftone, dark, light), quality)
        grid = find_grid(page)
        assert len(grid.grays) == len(grays), quality
        assert (grid.dots(page) != indices).mean() <= (0 if quality >= 94 else 0.06), quality
        assert hj.identify(page).method == method, quality


@pytest.mark.parametrize(("levels", "quality"), [(8, 95), (8, 100), (16, 98), (16, 100)])
def test_fine_jpeg_keeps_many_grays_apart(levels, quality):
    halftone = dots("floyd_steinberg", levels=levels)
    grays = 255 * np.array(find_grid(as_jpeg(halftone, quality)).grays)
    assert abs(grays[:, None] - np.unique(halftone)).min(1).max() <= 2
    assert len(grays) >= levels - 1  # The busiest tiles may lack the rarest.


@pytest.mark.parametrize("grays", [(127, 128), (0, 3, 8, 90, 255), tuple(range(100, 116))])
def test_close_grays_of_a_clean_file_stay_apart(grays):
    page = np.random.default_rng(0).choice(np.array(grays, np.uint8), (128, 128))
    np.testing.assert_allclose(255 * np.array(find_grid(page).grays), grays)


@pytest.mark.parametrize("name", ["camera", "grass", "gravel", "brick"])
def test_photos_have_no_grid(name):
    assert find_grid(getattr(data, name)()) is None


def resized(pixels, across, down, method):
    size = round(across * pixels.shape[1]), round(down * pixels.shape[0])
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[method]))


@pytest.mark.parametrize("filter_name", ["NEAREST", "BILINEAR", "BICUBIC", "LANCZOS"])
@pytest.mark.parametrize("method", ["floyd_steinberg", "bayer_8"])
def test_resized_dots_come_back_exactly(method, filter_name):
    halftone = dots(method)
    for across, down in [(s, s) for s in (1.1, 1.25, 1.5, 1.83, 2, 3, 4.4)] + [(1.3, 2.6)]:
        page = resized(halftone, across, down, filter_name)
        grid = find_grid(page)
        assert (grid.rows.scale, grid.cols.scale) == pytest.approx(np.divide(page.shape, 256))
        assert grid.is_resampled == (filter_name != "NEAREST" or across % 1 > 0)
        assert grid.grays == (0, 1)
        np.testing.assert_array_equal(grid.dots(page), halftone > 0)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_recoloured_crop_resized_by_scipy_gives_its_dots(order):
    halftone = dots("stucki")
    zoomed = ndimage.zoom(np.interp(halftone, (0, 255), (0.2, 0.8)), 1.618, order=order)
    page = zoomed[10:-7, 22:].astype(np.float32)
    grid = find_grid(page)
    assert grid.grays == pytest.approx((0.2, 0.8), abs=0.04)
    assert grid.sample(page).dtype == np.float32
    found = grid.dots(page)
    # Dot n has its centre at 1.62 n, so dots 7 and 14 are the first that the crop leaves whole.
    np.testing.assert_array_equal(found, halftone[7:, 14:][: len(found), : found.shape[1]] > 0)


def test_a_gray_goes_back_to_the_size_of_the_page():
    page = resized(dots("floyd_steinberg"), 1.5, 1.25, "BILINEAR")
    grid, expected = find_grid(page), resized(PHOTO, 1.5, 1.25, "BICUBIC")
    for gray, white in (
        (PHOTO, 255),
        (PHOTO / np.float32(255), 1),
        (PHOTO * np.uint16(257), 65535),
    ):
        large = grid.enlarge(gray, page.shape)
        assert large.dtype == gray.dtype
        assert abs(large / white * 255 - expected).mean() < 0.5
    blocks = np.kron(dots("floyd_steinberg"), np.ones((3, 3), np.uint8))[1:, 2:]
    large = find_grid(blocks).enlarge(PHOTO[1:, 1:], blocks.shape)
    np.testing.assert_array_equal(large[2:, 1:], np.kron(PHOTO[1:, 1:], np.ones((3, 3))))


@pytest.mark.parametrize("method", ["clustered_4", "clustered_8", "line_horizontal_6"])
def test_the_gaps_in_a_clean_screen_are_no_resizing(method):
    for picture in (PHOTO, PHOTO // 4, np.full_like(PHOTO, 60)):
        assert not find_grid(np.asarray(hj.halftone(picture, method))).is_resampled


def test_shrunk_dots_are_told_from_photos():
    for scale in (0.6, 0.9):
        assert looks_shrunk(busy_tiles(resized(dots("floyd_steinberg"), scale, scale, "LANCZOS")))
    noisy = np.clip(PHOTO + np.random.default_rng(0).normal(0, 15, PHOTO.shape), 0, 255)
    for photo in (PHOTO, data.grass(), data.gravel(), noisy.astype(np.uint8)):
        assert not looks_shrunk(busy_tiles(photo))
