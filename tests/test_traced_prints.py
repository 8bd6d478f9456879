"""Following a print's screen to the parts of it that the region network missed."""

import numpy as np
from skimage import data

from halftone_jax.forensics.identify.answers import Identification, Region
from halftone_jax.forensics.identify.prints import find_screens
from halftone_jax.forensics.identify.traced_prints import screened_pictures, with_traced_print
from halftone_jax.forensics.regions import Area


def faintly_screened(width):
    """A photo whose first columns have dots of a few gray levels."""
    y, x = np.indices((320, 384))
    dots = 5 * (np.cos(1.1 * x + 0.9 * y) + np.cos(0.9 * x - 1.1 * y)) * (x < width)
    return np.rint(20 + 0.8 * data.camera()[:320, 64:448] + dots).astype(np.uint8)


def print_in(page, width):
    area = Area((0, 0, width, 320), np.ones((320, width), bool))
    answer = Identification("unknown", medium="print", screens=find_screens(page[:, :width]))
    return Region.of(answer, area, page.shape)


def test_a_print_that_was_missed_is_found_and_a_photo_is_not():
    (region,) = with_traced_print(faintly_screened(384), [], None)
    assert (region.medium, round(region.screens[0].pitch, 1)) == ("print", 4.4)
    assert region.mask.mean() > 0.95
    assert with_traced_print(faintly_screened(0), [], None) == []


def test_a_region_grows_as_far_as_its_screen_and_a_whole_one_stays():
    page = faintly_screened(256)
    (region,) = with_traced_print(page, [print_in(page, 100)], None)
    assert region.box == (0, 0, 256, 320)
    assert region.mask[:, :256].mean() > 0.95
    whole = print_in(page, 250)
    assert with_traced_print(page, [whole], None)[0] is whole


def test_specks_make_a_picture_on_a_page_a_print_and_a_threshold_alone_does_not():
    photo, page = data.camera()[:400, 56:456], np.full((900, 600), 255, np.uint8)
    picture = Area((100, 100, 500, 500), np.ones((400, 400), bool), is_inset=True)
    page[picture.window] = 255 * (photo > 80)
    assert screened_pictures(page, [picture], None) == []
    page[120:152, 300:480] = 255 * (np.random.default_rng(0).random((32, 180)) > 0.2)
    page[152:184, 300:480] = page[120:152, 300:480]
    [region] = screened_pictures(page, [picture], None)
    assert (region.box, region.medium, region.screens) == (picture.box, "print", ())
    assert screened_pictures(page[picture.window], [Area.whole(photo.shape)], None) == []
