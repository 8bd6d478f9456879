"""`identify` with the shipped model, on photos that it was not trained on."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

import halftone_jax as hj
from halftone_jax.cli import findings
from halftone_jax.cli.main import main
from halftone_jax.data import random_screens, varied_methods
from halftone_jax.data.random_screens import laid
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.features.repetition import has_longer_period
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.grid import find_grid
from halftone_jax.forensics.identify.verdicts import identify_dots
from halftone_jax.methods.catalog import PROGRAM_SCREENS

PHOTO = data.camera()[::2, ::2].copy()
OTHER = data.chelsea()[20:276, 100:356, 1].copy()


def dots(method, photo=PHOTO, **options):
    return np.asarray(hj.halftone(photo, method, **options))


def as_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("name", [*hj.GUO_CLASSES, "bayer_2", "bayer_4", "zhou_fang", "random"])
def test_names_the_method_even_enlarged_or_as_jpeg(name):
    halftone = dots(name)
    answer = hj.identify(halftone)
    assert (answer.verdict, answer.method, answer.scale) == ("known", name, 1)
    assert answer.family == hj.METHODS[name].family
    assert answer.confidence + sum(other.confidence for other in answer.alternatives) < 1.0001
    assert hj.identify(as_jpeg(halftone)).method == name
    large = hj.identify(np.kron(halftone, np.ones((3, 3), np.uint8))[1:, 2:])
    assert (large.method, large.scale) == (name, 3)


@pytest.mark.parametrize("name", ["floyd_steinberg", "stucki", "green_noise", "void_and_cluster"])
def test_orientations_are_named_as_pillow_names_them(name):
    image = Image.fromarray(dots(name))
    assert hj.identify(np.asarray(image)).orientation == "upright"
    for move in Image.Transpose:
        answer = hj.identify(np.asarray(image.transpose(move)))
        assert (answer.method, answer.orientation) == (name, move.name.lower())


@pytest.mark.parametrize("name", ["floyd_steinberg_serpentine", "dbs", "random", "bayer_2"])
def test_symmetry_hides_the_orientation(name):
    assert hj.identify(dots(name)).orientation is None


@pytest.mark.parametrize("name", ["burkes", "clustered_4", "dbs_screen"])
def test_polarity_colours_dtypes_and_margins_change_nothing(name):
    white = dots(name) > 0
    page = np.pad(white, ((301, 77), (13, 402)), constant_values=True)
    for pixels in ~white, np.where(white, 0.35, 0.3), white * np.uint16(65535), page:
        assert hj.identify(pixels).method == name


@pytest.mark.parametrize(
    "name", ["clustered_8", "void_and_cluster", "dbs_screen", "line_vertical_3x5"]
)
def test_a_screens_thresholds_remake_the_file_at_any_phase_and_orientation(name):
    random = np.random.default_rng(0)
    for turns in range(4):
        top, left = random.integers(0, 40, 2)
        gray, halftone = (np.rot90(x[top:, left:], turns) for x in (PHOTO, dots(name)))
        tile = hj.identify(halftone).thresholds
        thresholds = np.pad(tile, (0, 256), "wrap")[: len(gray), : gray.shape[1]]
        assert ((gray / 255 > thresholds) == (halftone > 0)).mean() > 0.999


@pytest.mark.parametrize("name", ["imagemagick_h8x8a", "ghostscript_300dpi", "imagemagick_o3x3"])
def test_screens_of_other_programs(name):
    assert hj.identify(dots(PROGRAM_SCREENS[name])).method == name


@pytest.mark.parametrize(
    ("name", "levels"), [("floyd_steinberg", 4), ("bayer_4", 3), ("green_noise", 3)]
)
def test_several_grays(name, levels):
    assert hj.identify(dots(name, levels=levels)).method == name


def test_pillows_own_dither():
    assert hj.identify(np.asarray(Image.fromarray(OTHER).convert("1"))).method == "floyd_steinberg"


@pytest.mark.skipif(not shutil.which("pgmtopbm"), reason="needs netpbm")
@pytest.mark.parametrize(
    ("option", "name"), [("-fs", "floyd_steinberg_serpentine"), ("-cluster4", "classical_4")]
)
def test_netpbms_dithers(option, name, tmp_path):
    Image.fromarray(OTHER).save(tmp_path / "in.pgm")
    output = subprocess.check_output(["pgmtopbm", "-randomseed=1", option, tmp_path / "in.pgm"])
    answer = hj.identify(np.asarray(Image.open(io.BytesIO(output))))
    assert (answer.method, answer.may_be_linear) == (name, True)
    assert not hj.identify(dots("floyd_steinberg")).may_be_linear


@pytest.mark.parametrize(
    "spec",
    [
        hj.Kernel([[0, 0, 2], [6, 1, 5]], 1),
        hj.Kernel(
            [[0, 0, 0, 64, -8], [6, 26, 43, -8, -7], [-3, -8, -6, -4, 4]], 2
        ),  # A learnt one.
        hj.Screen(np.random.default_rng(0).permutation(36).reshape(6, 6)),
        hj.DotDiffusion(np.random.default_rng(0).permutation(64).reshape(8, 8)),
    ],
)
def test_a_method_outside_the_catalog_is_unknown_with_its_family(spec):
    answer = hj.identify(dots(spec))
    assert (answer.verdict, answer.method, answer.family) == ("unknown", None, spec.family)


@pytest.mark.parametrize("kind", ["fourier_search", "rotated_bayer", "bit_pattern"])
def test_a_lookalike_of_a_named_method_gets_only_its_family(kind):
    for made in varied_methods.draw(np.random.default_rng(0), kind, np.stack([PHOTO, OTHER] * 2)):
        answer = hj.identify(made.dots > 0)
        assert (answer.verdict, answer.family) == ("unknown", made.family)


def test_a_turned_bayer_screen_has_a_longer_period_than_its_own():
    rows, cols = np.indices(OTHER.shape)
    turned = np.rint([0.8 * rows - 0.6 * cols, 0.6 * rows + 0.8 * cols]).astype(int)
    plain, rotated = (
        busy_tiles(hj.METHODS["bayer_4"].tile[down % 4, across % 4] < OTHER / 255).pixels
        for down, across in ((rows, cols), turned)
    )
    assert has_longer_period(rotated, 4) and not has_longer_period(plain, 4)


@pytest.mark.skipif(not shutil.which("pamditherbw"), reason="needs netpbm")
def test_netpbms_clusters_along_a_curve_are_error_diffusion(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "in.pgm")
    made = subprocess.check_output(
        "pamditherbw -hilbert in.pgm | pamtopnm", shell=True, cwd=tmp_path
    )
    answer = hj.identify(np.asarray(Image.open(io.BytesIO(made))))
    assert (answer.verdict, answer.family) == ("unknown", "error_diffusion")


def test_dbs_with_a_wider_eye_keeps_its_name():
    assert hj.identify(dots(hj.DBS(sigma=1.9), OTHER[:128, :128])).method == "dbs"


@pytest.mark.parametrize("kind", ["gradient_noise", "tilted_dots", "tilted_lines"])
def test_screens_that_never_repeat_are_ordered(kind):
    random = np.random.default_rng(0)
    for photo in PHOTO, OTHER, PHOTO.T, OTHER.T:
        answer = hj.identify(photo / 255 > getattr(random_screens, kind)(random, photo.shape))
        assert (answer.verdict, answer.family) == ("unknown", "ordered")


@pytest.mark.parametrize("pitch", [4.4, 7.3])
def test_a_faint_picture_tells_a_line_screen_from_hatching(pitch):
    rows, cols = np.indices(PHOTO.shape)
    lines = abs((0.87 * cols + 0.49 * rows) / pitch % 1 * 2 - 1)
    assert hj.identify(lines < 0.3).verdict == "not_halftone"
    assert hj.identify(lines < 0.4 + 0.2 * PHOTO / 255).family == "ordered"


def test_gradient_noise_is_no_print():
    rows, cols = np.indices(PHOTO.shape)
    noise = 52.9829189 * ((0.06711056 * cols + 0.00583715 * rows) % 1) % 1
    assert hj.identify(noise < PHOTO / 255).medium == "digital"


@pytest.mark.parametrize("name", ["bayer_8", "bayer_16", "clustered_8", "spiral_5"])
def test_a_screen_is_named_on_a_ramp(name):
    ramp = np.tile(np.linspace(0, 1, 700) ** 2.2, (70, 1))
    answer = identify_dots(dots(name, ramp))
    assert answer.method == name
    assert ((ramp > laid(answer.thresholds, ramp.shape)) == (dots(name, ramp) > 0)).mean() > 0.995


@pytest.mark.parametrize("name", ["bayer_8", "bayer_16"])
def test_the_two_large_bayer_screens_are_told_apart_at_any_phase(name):
    halftone = dots(name)
    for turns, (top, left) in enumerate(np.random.default_rng(0).integers(16, size=(4, 2))):
        assert hj.identify(np.rot90(halftone[top:, left:], turns)).method == name


def test_a_large_tile_of_noise_is_a_screen_and_fresh_noise_is_not():
    noise = np.random.default_rng(0).random(PHOTO.shape)
    assert identify_dots(noise < PHOTO / 255).method == "random"
    for side in 40, 128:
        answer = identify_dots(laid(noise[:side, :side], PHOTO.shape) < PHOTO / 255)
        assert (answer.verdict, answer.family) == ("unknown", "ordered")


def test_dots_that_repeat_are_a_screen_however_like_a_diffusion_they_look(monkeypatch):
    model = identifier.shipped()
    odds = {identifier.OTHER_KERNEL: 6, "jarvis": 3, identifier.SCREEN: 1}
    scores = np.log([odds.get(name, 1e-4) for name in model.classes])
    monkeypatch.setattr(type(model), "logits", lambda *_: np.tile(scores, (8, 1)))
    tile = np.random.default_rng(0).random((24, 24))
    assert identify_dots(laid(tile, PHOTO.shape) < PHOTO / 255).family == "ordered"
    assert identify_dots(dots("jarvis")).family == "error_diffusion"


def test_a_coin_flip_keeps_its_family_and_lists_its_candidates(monkeypatch):
    model = identifier.shipped()
    scores = np.log([{"jarvis": 55.6, "stucki": 44.4}.get(name, 1e-4) for name in model.classes])
    monkeypatch.setattr(type(model), "logits", lambda *_: np.tile(scores, (8, 1)))
    answer = identify_dots(dots("jarvis"))
    assert (answer.verdict, answer.method, answer.family) == ("unknown", None, "error_diffusion")
    assert answer.confidence > 0.99
    assert findings.details(answer) == ["several methods fit", "jarvis 55.6%, stucki 44.4%"]


@pytest.mark.skipif(not shutil.which("mogrify"), reason="needs ImageMagick")
def test_imagemagicks_own_orientation_is_no_edit(tmp_path, capsys):
    Image.fromarray(OTHER).save(tmp_path / "in.pgm")
    subprocess.check_call(["convert", "in.pgm", "-ordered-dither", "o8x8", "out.png"], cwd=tmp_path)
    assert main(["identify", str(tmp_path / "out.png")]) == 0
    assert "ImageMagick lays the screen that way" in capsys.readouterr().out
    assert hj.identify(dots("bayer_8")).program is None


def test_what_is_no_halftone():
    blank = np.full((100, 100), 255, np.uint8)
    for pixels in PHOTO, OTHER, PHOTO > 127, OTHER > 100, data.text(), data.page() > 128, blank:
        answer = hj.identify(pixels)
        assert (answer.verdict, answer.family, answer.scale) == ("not_halftone", None, None)


@pytest.mark.parametrize("name", ["jarvis", "clustered_8"])
def test_a_rescanned_print_gets_no_name(name):
    scan = ndimage.rotate(ndimage.zoom(dots(name), 2.6, order=1), 1.5, order=1)[30:-30, 30:-30]
    answer = hj.identify(ndimage.gaussian_filter(scan, 1))
    assert answer.verdict == ("unknown" if name == "clustered_8" else "undecided")
    assert answer.medium in ("print", "resampled")
    assert hj.identify(scan > 127).verdict != "known"


def test_every_size_gives_an_answer_and_batches_give_lists():
    halftone, random = np.tile(dots("jarvis"), (1, 3)), np.random.default_rng(0)
    for height, width in [(1, 1), (15, 700), (16, 16), *random.integers(1, 256, (40, 2))]:
        answer = hj.identify(halftone[-height:, -width:])
        assert 0 <= answer.confidence <= 1
        assert min(height, width) >= 16 or answer.verdict == "undecided"
    [[first], [second]] = hj.identify(np.stack([dots("jarvis"), dots("knuth")])[:, None])
    assert (first.method, second.method) == ("jarvis", "knuth")


@pytest.mark.parametrize("scale", [1, 2, 5, 8])
def test_the_grid_gives_back_the_very_dots(scale):
    halftone = dots("multitone_dispersed")
    enlarged = np.kron(halftone, np.ones((scale, scale), np.uint8))[1:, :-1]
    recovered = find_grid(enlarged).dots(enlarged)
    np.testing.assert_array_equal(recovered * 85, halftone[1:, :-1])


def test_the_command_reads_folders_pages_and_colour(tmp_path, capsys):
    first, second = (Image.fromarray(dots(name) > 0) for name in ("stucki", "bayer_4"))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second], compression="group4")
    channels = [dots("atkinson", photo) for photo in (PHOTO, OTHER, PHOTO.T)]
    Image.fromarray(np.stack(channels, -1)).save(tmp_path / "b é.png")
    red_on_green = np.uint8([[255, 0, 0], [0, 130, 0]])[dots("knuth") // 255]  # Of equal luma.
    Image.fromarray(red_on_green).save(tmp_path / "c.png")
    (tmp_path / "d.png").write_bytes(b"not a picture")
    Image.fromarray(data.chelsea()).save(tmp_path / "e.jpg")

    assert main(["identify", str(tmp_path), "--json"]) == 1
    out, errors = capsys.readouterr()
    rows = [json.loads(line) for line in out.splitlines()]
    assert [
        (row["file"][len(str(tmp_path)) + 1 :], row["page"], row["method"]) for row in rows
    ] == [
        ("a.tif", 1, "stucki"),
        ("a.tif", 2, "bayer_4"),
        ("b é.png", 1, "atkinson"),
        ("c.png", 1, "knuth"),
        ("e.jpg", 1, None),
    ]
    keys = "file page image verdict method family confidence alternatives orientation scale"
    keys += " medium screens reason program regions"
    assert list(rows[0]) == keys.split() and rows[-1]["verdict"] == "not_halftone"
    assert "d.png" in errors and len(errors.splitlines()) == 1

    assert main(["identify", str(tmp_path / "a.tif")]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.index("verdict") == lines[0].index("known")
    assert "0,0,256,256" in lines[0] and "stucki 100.0%" in lines[0] and len(lines) == 2
    assert " 0.0%" not in lines[0]
