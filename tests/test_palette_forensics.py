"""Identifying and restoring palette pictures, and the pictures that the networks learn from."""

import itertools
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data, metrics

import halftone_jax as hj
from experiments import reports
from experiments.runner import launch
from experiments.studies.forensics.palette_files import planes
from halftone_jax.data import drawings, palette_pictures, palette_programs
from halftone_jax.features.orientations import orient
from halftone_jax.forensics.identify import palette_verdicts
from halftone_jax.forensics.identify.answers import Identification
from halftone_jax.forensics.identify.palette_verdicts import identify_palette
from halftone_jax.forensics.restore.undithering import undither
from halftone_jax.models import restorer

PHOTOS = [
    Image.fromarray(photo).resize((256, 256), Image.Resampling.LANCZOS)
    for photo in (data.astronaut(), data.coffee(), data.chelsea(), data.rocket())
]


def by_pillow(photo, count, *, dithered=True):
    plain = photo.quantize(count)
    return planes(photo.convert("RGB").quantize(palette=plain) if dithered else plain)


def psnr(image, photo):
    return metrics.peak_signal_noise_ratio(planes(photo) / 1, image / 1, data_range=255)


def test_pillows_pictures_are_told_apart_and_named():
    """As rates: the grain of the coffee's table is at times taken for a dither."""
    cases = [*itertools.product(PHOTOS, (4, 8, 16, 32, 64, 256))]
    dithered = [identify_palette(by_pillow(*case)) for case in cases]
    plain = [identify_palette(by_pillow(*case, dithered=False)) for case in cases]
    assert all(answer.family == "error_diffusion" for answer in dithered)
    assert sum(answer.verdict == "not_halftone" for answer in plain) >= 20
    names = [(answer.method, answer.orientation) for answer in dithered]
    assert names.count(("floyd_steinberg", "upright")) >= 20


def test_names_a_screen_that_was_added_to_the_pixels():
    ranks = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
    shifted = np.asarray(PHOTOS[0]) + np.tile(2 * ranks - 15, (64, 64))[..., None]
    picture = Image.fromarray(shifted.clip(0, 255).astype(np.uint8))
    dots = picture.quantize(palette=PHOTOS[0].quantize(32), dither=Image.Dither.NONE)
    assert identify_palette(planes(dots)).method == "bayer_4"


def test_a_gray_palette_is_one_and_a_gray_photo_or_halftone_is_not():
    gray = PHOTOS[0].convert("L")
    dots = np.asarray(hj.halftone(np.asarray(gray), "floyd_steinberg", 32))
    assert identify_palette(np.stack([dots] * 3)).method == "floyd_steinberg"
    for other in PHOTOS[0], gray, gray.point(lambda v: v // 4), gray.convert("1"):
        assert identify_palette(planes(other)) is None


def test_one_colour_too_many_is_found_outside_the_sample():
    picture = planes(Image.linear_gradient("L").resize((300, 300)))
    picture[0] = 0
    assert identify_palette(picture).verdict == "not_halftone"
    picture[0, 1, 1] = 9
    assert identify_palette(picture) is None


def test_thin_lines_on_flat_grays_are_no_dither():
    random = np.random.default_rng(0)
    answers = [identify_palette(np.stack([drawings.graphics(random, 256)] * 3)) for _ in range(40)]
    assert {answer.verdict for answer in answers if answer} == {"not_halftone"}


def test_artwork_and_pixel_art_are_left_alone():
    logo = Image.new("RGB", (200, 120), "white")
    pen = ImageDraw.Draw(logo)
    pen.ellipse((10, 10, 110, 110), "gold", "navy", 3)
    pen.text((60, 40), "Halftones\n& dithers", "crimson", font_size=24)
    sprite = PHOTOS[0].resize((48, 48), Image.Resampling.NEAREST).quantize(12)
    enlarged = sprite.resize((192, 192), Image.Resampling.NEAREST)
    for art in logo.quantize(64), sprite, enlarged, PHOTOS[0].quantize(16):
        np.testing.assert_array_equal(undither(planes(art)), planes(art))
    assert identify_palette(planes(logo.quantize(8))[:, 50:60]).verdict == "undecided"


@pytest.mark.parametrize(("count", "gain"), [(16, 1), (64, 1.5), (256, 1.5)])
def test_undithering_beats_the_best_blur(count, gain):
    dots = by_pillow(PHOTOS[0], count)
    blurs = (ndimage.gaussian_filter(dots / 1, (0, s, s)) for s in np.arange(0.3, 1, 0.1))
    assert psnr(undither(dots), PHOTOS[0]) > max(psnr(blur, PHOTOS[0]) for blur in blurs) + gain


def test_a_turned_picture_gives_the_turned_result_and_margins_stay():
    dots = np.pad(by_pillow(PHOTOS[0], 16)[:, :201], ((0, 0), (0, 0), (0, 64)), constant_values=255)
    restored = undither(dots)
    assert restored[..., -48:].min() == 255 and (restored != dots).mean() > 0.5
    np.testing.assert_array_equal(
        undither(orient(dots, "rotate_90")), orient(restored, "rotate_90")
    )


def test_the_simulated_programs_equal_a_loop(monkeypatch):
    random = np.random.default_rng(0)
    pictures, palette = (
        random.integers(0, 256, (2, 3, 9, 9), np.uint8),
        random.integers(0, 256, (5, 3)),
    )
    as_ffmpeg = {"in_bytes": True, "slack": 0, "most_error": 255, "cell": 1, "weights": np.ones(3)}
    job = palette_programs._job
    monkeypatch.setattr(palette_programs, "_job", lambda *args: job(*args)._replace(**as_ffmpeg))
    made = palette_programs.dithered(random, pictures, [palette] * 2, ["sierra_lite", "undithered"])
    for picture, actual, strength in zip(pictures, made, (1, 0), strict=True):
        values = np.pad(picture.transpose(1, 2, 0).astype(int), ((0, 1), (0, 1), (0, 0)))
        for y, x in itertools.product(range(9), repeat=2):
            colour = palette[((palette - values[y, x]) ** 2).sum(1).argmin()]
            error, values[y, x] = strength * (values[y, x] - colour), colour
            for place, share in ((y, x + 1), 1 / 2), ((y + 1, x - 1), 1 / 4), ((y + 1, x), 1 / 4):
                values[place] = (values[place] + np.trunc(error * share)).clip(0, 255)
        np.testing.assert_array_equal(actual, values[:9, :9].transpose(2, 0, 1))


def test_both_networks_train_and_can_be_tried(tmp_path, monkeypatch):
    def run(name, flags):
        config = f"--flagfile=experiments/configs/{name}.cfg"
        launch.run([config, f"--output_dir={tmp_path / name}", *flags.split()])
        return reports.read_results(tmp_path / name / "results.json")

    monkeypatch.setattr(palette_pictures, "_COUNTS", (32,))  # Each other size compiles anew.
    flags = "--max_photos=6 --pictures=32 --width=4 --size=192"
    curve = run("palette_identifier", f"{flags} --steps=50 --batch_size=16")["curves"]
    assert curve[-1]["loss"] < curve[0]["loss"] - 0.5
    assert "sierra_lite" in palette_verdicts.load(tmp_path / "palette_identifier/model.npz").names
    run("unditherer", f"{flags} --steps=2 --gates=2 --depth=1")
    assert restorer.load(tmp_path / "unditherer/model.npz")["palette"].head.kernel.shape == (4, 12)

    monkeypatch.setattr(shutil, "which", lambda _: None)  # Pillow alone.
    PHOTOS[0].quantize(9).save(tmp_path / "plain.png")
    shutil.copy(tmp_path / "plain.png", tmp_path / "copy.png")
    (tmp_path / "labels.csv").write_text("file,program,dithered\nplain.png,A,0\ncopy.png,B,1\n")
    results = run(
        "palette_trials",
        f"--max_photos=1 --size=192 --colours=panel --labels={tmp_path}/labels.csv",
    )
    assert results["by_colours"]["panel"]["named_right"] == 1
    assert results["by_colours"]["panel"]["gain"] > 1
    assert [results["labelled"][name]["judged_right"] for name in "AB"] == [1, 0]


INKS = np.array([[200, 35, 100], [225, 105, 48], [255, 200, 20], [90, 175, 230]])


def shaded_bars(shades_of_each):
    """Bars of the inks, and their dither. Pillow's own palettes change with its version."""
    shading = np.linspace(-4, 4, 128)[:, None, None] + np.linspace(-1, 1, 256)[:, None]
    photo = Image.fromarray(np.rint(INKS.repeat(64, 0) + shading).clip(0, 255).astype(np.uint8))
    colours = [
        ink + shade
        for ink, count in zip(INKS, shades_of_each, strict=True)
        for shade in range(1 - count, count, 2)
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.clip(colours, 0, 255).astype(np.uint8).tobytes())
    return photo, planes(photo.quantize(palette=palette))


@pytest.mark.parametrize("shades_of_each", [(1, 1, 1, 1), (2, 2, 1, 1), (3, 3, 1, 2)])
def test_colours_far_from_the_rest_of_the_palette_keep_their_tone(shades_of_each):
    photo, dots = shaded_bars(shades_of_each)
    restored = undither(dots, Identification("known", 1, "floyd_steinberg", "error_diffusion"))
    assert psnr(restored, photo) > psnr(dots, photo) + 1


def test_tight_clusters_of_strong_colours_do_not_derail_the_network():
    photo, dots = shaded_bars((4, 4, 4, 4))
    restored = undither(dots, Identification("known", 1, "sierra_lite", "error_diffusion"))
    assert abs(restored - planes(photo).astype(int)).mean() < 3
