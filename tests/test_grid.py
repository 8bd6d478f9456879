"""Getting a halftone's own dots back from a file that compressed, recoloured or resized it."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from halftone_jax.forensics.identify.grid import find_grid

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
