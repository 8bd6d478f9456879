"""Measuring and removing the screens of prints, drawn here without the library's model."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

import halftone_jax as hj
from halftone_jax.features.spectral_peaks import spectral_peaks
from halftone_jax.forensics.identify.prints import find_screens, repeats_exactly
from halftone_jax.forensics.restore.descreening import descreen

PHOTO = data.camera()[::2, ::2].copy()
COLOUR = data.chelsea()[20:276, 100:356].transpose(2, 0, 1).copy()


def printed(photo, pitch, angle, *, lines=False, blur=0.5):
    """Cosine dots on a sheet four times finer, blurred and sampled."""
    fine = ndimage.zoom(photo / 255, 4, order=1, grid_mode=True, mode="nearest")
    y, x = np.ogrid[: fine.shape[0], : fine.shape[1]]
    cos, sin = (np.pi / 2 / pitch * turn(np.radians(angle)) for turn in (np.cos, np.sin))
    spot = np.cos(x * sin + y * cos) + (0 if lines else np.cos(x * cos - y * sin))
    shares = np.linspace(0, 1, 65)
    sheet = spot < np.interp(fine, shares, np.quantile(spot[::3, ::3], shares))
    return np.rint(255 * ndimage.gaussian_filter(1.0 * sheet, 4 * blur)[2::4, 2::4]).astype("uint8")


def in_three_inks(pitch, photo=COLOUR):
    return np.stack([printed(p, pitch, a) for p, a in zip(photo, (15, 75, 1), strict=True)])


def thresholded(scan):
    return np.uint8(255) * (scan > 127)


def test_a_peak_has_its_wave_and_amplitude():
    y, x = np.indices((96, 128))
    plane = 100 + 20 * np.cos(2 * np.pi * (0.1234 * x - 0.3071 * y) + 1)
    peaks = spectral_peaks(plane[None, None].astype(np.float32), 5)
    np.testing.assert_allclose(peaks.waves[0], (-0.3071, 0.1234), atol=1e-5)
    np.testing.assert_allclose(peaks.amplitudes[0], 20, rtol=1e-3)


@pytest.mark.parametrize(
    ("pitch", "angle"), [(3.1, 45.4), (4.4, 8), (5.7, 89), (7.06, 62), (11.8, 30), (19, 44)]
)
def test_pitch_and_angle_of_gray_and_1_bit_scans(pitch, angle):
    scan = printed(PHOTO, pitch, angle)
    for page in (scan, thresholded(scan)):
        screen = find_screens(page, (600, 600))[0]
        assert screen.pitch == pytest.approx(pitch, rel=0.005)
        assert screen.angle == pytest.approx(angle, abs=0.3)
        assert screen.lpi == pytest.approx(600 / pitch, rel=0.005)
        assert not screen.may_be_alias
    assert not repeats_exactly(page, (screen,))
    assert len(find_screens(scan)) == 1


def test_each_ink_has_its_screen():
    screens = [screen.to_json() for screen in find_screens(in_three_inks(5.2))]
    angles = {screen["ink"]: round(screen["angle"]) for screen in screens}
    assert angles == {"cyan": 15, "magenta": 75, "yellow": 1}
    assert {(round(screen["pitch"], 1), screen["lpi"]) for screen in screens} == {(5.2, None)}


def test_a_weak_yellow_is_found_beside_coarse_inks():
    cyan, magenta, yellow = in_three_inks(11.5) / 255
    blue = (0.6 + 0.4 * cyan) * (0.4 + 0.6 * magenta) * (0.85 + 0.15 * yellow)
    screens = find_screens(np.stack([cyan, magenta, blue]))
    assert [round(screen.angle) for screen in screens if screen.ink == "yellow"] == [1]


def test_lines_have_the_angle_in_which_they_run():
    (screen,) = find_screens(printed(PHOTO, 6, 130, lines=True))
    assert (screen.pitch, screen.angle) == pytest.approx((6, 130), rel=0.003)


def test_a_fax_is_measured_on_the_paper():
    screen = find_screens(printed(PHOTO, 8, 40)[::2], (200, 100))[0]
    assert (screen.lpi, screen.angle) == pytest.approx((25, 40), rel=0.01)


def test_a_screen_finer_than_the_scan_may_be_an_alias():
    scan = printed(PHOTO, 1.5, 10, blur=0.25)
    assert find_screens(scan)[0].may_be_alias
    assert find_screens(scan, (200, 200))[0].may_be_alias


@pytest.mark.parametrize("name", ["camera", "brick", "grass", "gravel", "text", "page"])
def test_a_photo_has_no_screen(name):
    assert find_screens(getattr(data, name)()) == ()


def test_type_cloth_and_tiny_or_blank_pages_have_no_screen():
    page = Image.new("L", (400, 400), 255)
    letters = np.random.default_rng(0).choice(list("etaoin shrdlu"), (33, 90))
    for row, line in enumerate(letters):
        ImageDraw.Draw(page).text((0, 12 * row), "".join(line))
    dressed = PHOTO.copy()
    dressed[80:170, 60:150] = printed(PHOTO, 5, 20)[80:170, 60:150]
    for picture in (np.asarray(page), dressed, PHOTO[:20], np.zeros((64, 64), np.uint8)):
        assert find_screens(picture) == ()


@pytest.mark.parametrize("method", ["floyd_steinberg", "void_and_cluster", "green_noise"])
def test_stochastic_dots_have_no_screen(method):
    assert find_screens(np.asarray(hj.halftone(PHOTO, method))) == ()


@pytest.mark.parametrize("method", ["bayer_8", "clustered_8", "clustered_diagonal_6", "spiral_5"])
def test_an_ordered_dither_repeats_exactly(method):
    dots = np.asarray(hj.halftone(PHOTO, method))
    assert repeats_exactly(dots, find_screens(dots))


def psnr(picture, reference):
    return 10 * np.log10(255**2 / np.mean((picture - reference.astype(float)) ** 2))


def gain_over_blur(scan, photo):
    reference = ndimage.gaussian_filter(1.0 * photo, 0.5, axes=(-2, -1))
    blurs = (
        ndimage.gaussian_filter(1.0 * scan, s, axes=(-2, -1)) for s in np.geomspace(0.5, 7, 15)
    )
    result = descreen(scan, find_screens(scan))
    assert (result.shape, result.dtype) == (scan.shape, np.uint8)
    assert result.mean() == pytest.approx(scan.mean(), abs=1.5)
    return psnr(result, reference) - max(psnr(blur, reference) for blur in blurs)


@pytest.mark.parametrize(("pitch", "angle"), [(3.3, 45), (5.5, 12), (9.3, 70)])
def test_descreening_beats_the_best_blur(pitch, angle):
    assert gain_over_blur(printed(PHOTO, pitch, angle), PHOTO) > 3


def test_descreening_colour_1_bit_and_shrunk_dots():
    photo = data.astronaut()[::2, ::2].transpose(2, 0, 1)
    assert gain_over_blur(in_three_inks(4.5, photo), photo) > 3
    assert gain_over_blur(thresholded(printed(PHOTO, 7.06, 45, blur=0.3)), PHOTO) > 2
    large = Image.fromarray(np.asarray(hj.halftone(data.camera(), "floyd_steinberg")))
    assert gain_over_blur(np.asarray(large.resize((256, 256), Image.Resampling.BOX)), PHOTO) > 0


@pytest.mark.parametrize(("pitch", "angle"), [(3.1, 20), (6.2, 44), (16, 33)])
def test_a_ramp_comes_out_without_grid_or_seams(pitch, angle):
    ramp = np.tile(np.linspace(40, 215, 420), (230, 1))
    scan = printed(ramp, pitch, angle)
    error = (descreen(scan, find_screens(scan)) - ramp)[16:-16, 16:-16]
    assert error.std() < 1.5
    assert abs(np.diff(error.mean(0))).max() < 1  # Tiles meet along columns.


def test_paper_and_type_beside_a_print_stay_clean():
    page = Image.new("L", (256, 256), 255)
    page.paste(Image.fromarray(printed(PHOTO[:170], 5, 45, blur=0.2)))
    ImageDraw.Draw(page).text((10, 200), "Solid type on paper", 0, font_size=22)
    scan = ndimage.gaussian_filter(np.asarray(page), 0.5)
    result = descreen(scan, find_screens(scan))
    assert result[240:].min() == 255
    blur = ndimage.gaussian_filter(scan, 2)  # The least that hides this screen.
    assert psnr(result[190:240], scan[190:240]) > psnr(blur[190:240], scan[190:240]) + 6


def test_descreening_takes_slivers_and_refuses_other_forms():
    screens = find_screens(printed(PHOTO, 9, 45))
    assert descreen(PHOTO[:1, :5], screens).shape == (1, 5)
    for wrong in (PHOTO / 255, np.zeros((40, 40, 3), np.uint8)):
        with pytest.raises(ValueError, match="expected uint8"):
            descreen(wrong, screens)
