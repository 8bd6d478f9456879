"""Whole pages: where `identify` finds halftones, and what `restore` leaves alone."""

import json
import shlex
from pathlib import Path

import jax
import numpy as np
import pikepdf
import pypdfium2
import pytest
from flax import nnx
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data, feature

import halftone_jax as hj
from experiments.studies.forensics import held_out
from halftone_jax.cli.main import main
from halftone_jax.data import printing
from halftone_jax.features.components import label
from halftone_jax.models import networks, region_network

CAT = data.chelsea()[22:278, 100:356, 1].copy()
COFFEE = data.coffee()[70:326, 170:426, 1].copy()
PORTRAIT = np.asarray(Image.fromarray(data.astronaut()).convert("L"))
BOXES = (61, 83, 317, 339), (430, 301, 686, 557)


def dots(photo, method, **options):
    return np.array(hj.halftone(photo, method, **options))


def window(box, margin=0):
    return np.s_[box[1] - margin : box[3] + margin, box[0] - margin : box[2] + margin]


def typed(size=14, bilevel=True):
    """In Pillow's own typeface, which training never uses."""
    page = Image.new("L", (760, 640), 255)
    line = "The committee met on the fourteenth of March, 1987, to consider the report. " * 3
    for row, top in enumerate(range(10, 620, size * 3 // 2)):
        ImageDraw.Draw(page).text((10, top), line[row % 17 :], 0, ImageFont.load_default(size))
    return np.array(page.point(lambda gray: 255 * (gray > 140)) if bilevel else page)


def page_with(*pictures, bilevel=True):
    page = typed(bilevel=bilevel)
    for box, picture in zip(BOXES, pictures, strict=False):
        page[window(box, 12)] = 255
        page[window(box)] = picture
    return page


def overlap(mask, box):
    truth = np.zeros(mask.shape, bool)
    truth[window(box)] = True
    return (mask & truth).sum() / (mask | truth).sum()


def psnr(image, truth):
    return -10 * np.log10(np.mean(((np.asarray(image, float) - truth) / 255) ** 2))


def best_blur(halftone, truth):
    return max(
        psnr(ndimage.gaussian_filter(halftone / 1, s), truth) for s in np.arange(0.6, 4, 0.2)
    )


PAGE = page_with(dots(CAT, "stucki"), dots(COFFEE, "clustered_8"))


@pytest.mark.parametrize("seed", range(12))
def test_components_match_scipys(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 60, 2)) < seed / 11
    expected, _ = ndimage.label(mask)
    labels, windows = label(mask)
    np.testing.assert_array_equal(labels, expected)
    assert windows == ndimage.find_objects(expected)


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_network_gives_one_answer_in_flax_in_numpy_and_in_strips(monkeypatch, diagonal):
    module = networks.RegionNetwork(width=6, diagonal=diagonal, rngs=nnx.Rngs(0))
    page = np.vstack([PAGE[:, :128], PAGE[:, 448:576]])
    expected = jax.jit(region_network.apply)(module, page[None])
    monkeypatch.setattr(region_network, "_STRIP_PIXELS", 1)
    monkeypatch.setattr(region_network, "_STRIP_CELLS", 1)
    in_strips = region_network.mark_page(networks.freeze(module), page)
    for ours, theirs in zip(in_strips, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_network_of_version_1_keeps_its_marks():
    folder = Path(__file__).parent / "data"
    network = region_network.load(folder / "region_network_v1.npz")
    marks = region_network.apply(network, data.camera()[None, :64, 128:256])
    released = np.load(folder / "region_network_v1_marks.npz")
    np.testing.assert_allclose(marks.halftone, released["halftone"], atol=1e-5)
    np.testing.assert_allclose(marks.other, released["other"], atol=1e-5)
    np.testing.assert_allclose(np.diff(marks.medium), np.diff(released["medium"]), atol=1e-4)
    assert (marks.medium < 0).all()  # It never learnt where a print without dots lies.


def test_each_picture_is_a_region_with_its_own_method():
    answer = hj.identify(PAGE)
    found = {region.method: region for region in answer.regions}
    assert len(answer.regions) == 2 and answer.method == answer.regions[0].method
    for name, box in zip(("stucki", "clustered_8"), BOXES, strict=True):
        assert np.abs(np.subtract(found[name].box, box)).max() <= 2
        assert overlap(found[name].mask, box) > 0.98 and found[name].medium == "digital"
    [screen] = found["clustered_8"].screens
    assert (screen.pitch, screen.angle) == pytest.approx((32**0.5, 45), rel=0.01)


def test_restore_changes_the_regions_as_if_alone_and_nothing_else():
    restored, elsewhere = np.asarray(hj.restore(PAGE)), np.ones(PAGE.shape, bool)
    for box, photo in zip(BOXES, (CAT, COFFEE), strict=True):
        elsewhere[window(box, 2)] = False
        assert psnr(restored[window(box)], photo) > best_blur(PAGE[window(box)], photo) + 1
    np.testing.assert_array_equal(restored[elsewhere], PAGE[elsewhere])
    told = np.asarray(hj.restore(PAGE, "stucki"))
    np.testing.assert_array_equal(told[elsewhere], PAGE[elsewhere])


def test_a_photo_beside_a_halftone_stays_as_it_is():
    page = page_with(dots(CAT, "jarvis"), COFFEE, bilevel=False)
    [region] = hj.identify(page).regions
    assert region.method == "jarvis" and overlap(region.mask, BOXES[0]) > 0.95
    np.testing.assert_array_equal(hj.restore(page)[window(BOXES[1])], COFFEE)
    touching = np.hstack([dots(CAT, "jarvis"), COFFEE])
    assert hj.identify(touching).method == "jarvis"
    np.testing.assert_array_equal(hj.restore(touching)[:, 260:], COFFEE[:, 4:])


def test_a_scanned_page_has_a_print_with_its_ruling():
    press, scanner = printing.Press(pitch=5.0), printing.Scanner(noise=0.01)
    scan = printing.print_and_scan(jax.random.key(0), page_with(CAT), press, scanner)
    pixels, reference = np.asarray(scan.pixels), np.asarray(scan.reference)[window(BOXES[0])]
    [region] = hj.identify(pixels, dpi=600).regions
    assert (region.verdict, region.family, region.medium) == ("unknown", "ordered", "print")
    assert region.screens[0].lpi == pytest.approx(120, rel=0.01)
    assert overlap(region.mask, BOXES[0]) > 0.95
    restored = np.asarray(hj.restore(pixels))
    np.testing.assert_array_equal(restored[~region.mask], pixels[~region.mask])
    assert psnr(restored[window(BOXES[0])], reference) > best_blur(
        pixels[window(BOXES[0])], reference
    )


@pytest.mark.parametrize("pitch", [2.25, 2.7])
def test_a_1_bit_scan_gives_the_whole_picture_though_only_midtones_keep_dots(pitch):
    harsh = (1.5 * PORTRAIT[20:276, 100:356] - 60).clip(0, 255)
    y, x = np.indices((1024, 1024)) * (2**0.5 * np.pi / (4 * pitch))
    paper = np.kron(harsh / 255, np.ones((4, 4))) > 0.5 + (np.cos(x + y) + np.cos(x - y)) / 4
    scan = ndimage.gaussian_filter(paper / 1, 2.2)[2::4, 2::4] > 0.5
    is_solid = ndimage.maximum_filter(scan, 5) == ndimage.minimum_filter(scan, 5)
    assert is_solid.mean() > 0.4
    [region] = hj.identify(page_with(255 * scan)).regions
    assert region.medium == "print" and overlap(region.mask, BOXES[0]) > 0.9
    assert hj.identify(page_with(255 * (harsh > 128))).verdict == "not_halftone"


def test_lines_that_show_a_picture_are_a_halftone():
    y, x = np.indices(CAT.shape)
    lines = abs((0.1 * x + 0.093 * y) % 1 * 2 - 1) < CAT / 255
    [region] = hj.identify(lines).regions
    assert region.family == "ordered" and region.mask.all()


def shuffled_cells(photo, side):
    """Each cell has as many white dots as its gray asks for, in any places."""
    order = np.random.default_rng(0).random((256 // side, 256 // side, side**2)).argsort()
    thresholds = order.reshape(*order.shape[:2], side, side).swapaxes(1, 2).reshape(256, 256)
    return np.uint8(255) * (photo / 255 > (thresholds + 0.5) / side**2)


@pytest.mark.parametrize("side", [2, 4])
def test_dots_of_a_strange_method_are_a_halftone_and_beat_a_blur(side):
    for photo in CAT, COFFEE:
        halftone = shuffled_cells(photo, side)
        [region] = hj.identify(halftone).regions
        assert region.mask.mean() > 0.95 and region.method is None
        blurs = (ndimage.gaussian_filter(halftone / 1, sigma) for sigma in (1.2, 1.6, 2, 2.5))
        assert psnr(hj.restore(halftone), photo) > max(psnr(blur, photo) for blur in blurs)


@pytest.mark.parametrize("name", ["clustered_4", "spiral_5"])
def test_a_faint_picture_in_a_small_screen_is_a_halftone(name):
    [region] = hj.identify(dots(110 + CAT // 5, name)).regions
    assert region.method == name and region.mask.all()


def qr_like(module):
    """A code's three finder marks around random modules."""
    light = np.random.default_rng(module).random((41, 41)) < 0.5
    for corner in light, light[::-1], light[:, ::-1]:
        corner[:8, :8] = np.isin(abs(np.mgrid[-3:5, -3:5]).max(0), (2, 4))
    return np.kron(np.pad(light, 4, constant_values=True), np.ones((module, module), bool))


@pytest.mark.parametrize(
    "pixels",
    [
        *(qr_like(module) for module in (1, 2, 4, 14)),
        *(
            np.kron(np.random.default_rng(n).random((48, 48)) < 0.5, np.ones((n, n), bool))
            for n in (1, 5)
        ),
        np.tile(
            np.repeat(np.arange(90) % 2 == 0, np.random.default_rng(0).integers(1, 5, 90)), (80, 1)
        ),
        *((np.indices((200, 200)) // side).sum(0) % 2 == 0 for side in (1, 3, 16)),
        np.indices((200, 200)).sum(0) % 7 > 0,
        ~feature.canny(data.camera() / 255),
        data.grass() > 120,
        typed(9),
        typed(40),
    ],
)
def test_line_art_is_no_halftone_and_comes_back_bit_for_bit(pixels):
    answer = hj.identify(pixels)
    assert (answer.verdict, answer.regions, answer.medium) == ("not_halftone", (), None)
    with pytest.warns(UserWarning, match="left alone"):
        np.testing.assert_array_equal(hj.restore(pixels), pixels)


@pytest.mark.parametrize(
    ("host", "guest"),
    [
        ("floyd_steinberg", "jarvis"),
        ("floyd_steinberg", "bayer_8"),
        ("clustered_8", "dbs"),
        ("clustered_8", "clustered_8"),
        ("bayer_8", "bayer_8"),
        ("void_and_cluster", "void_and_cluster"),
    ],
)
def test_a_pasted_piece_is_a_region_of_its_own(host, guest):
    page, box = dots(PORTRAIT, host), (37, 203, 229, 395)
    assert [region.box for region in hj.identify(page).regions] == [(0, 0, 512, 512)]
    page[window(box)] = dots(CAT, guest)[:192, :192]
    rest, piece = hj.identify(page).regions
    assert (rest.method, piece.method) == (host, guest)
    assert overlap(piece.mask, box) > 0.85 and (rest.mask != piece.mask).all()


def test_two_methods_side_by_side_restore_without_a_seam():
    halves = dots(PORTRAIT, "floyd_steinberg")[:, :256], dots(PORTRAIT, "bayer_8")[:, 256:]
    restored, seam = np.asarray(hj.restore(np.hstack(halves))), np.s_[:, 248:264]
    assert psnr(restored[seam], PORTRAIT[seam]) > best_blur(np.hstack(halves)[seam], PORTRAIT[seam])


def test_an_unnamed_screen_is_measured_and_removed():
    rows, cols = np.mgrid[:10, :10] * np.pi / 5
    spot = np.cos(rows + 2 * cols) + np.cos(2 * rows - cols)
    halftone = dots(PORTRAIT, hj.Screen(spot.argsort(None).argsort().reshape(10, 10)))
    assert hj.identify(halftone).verdict == "unknown"
    assert psnr(hj.restore(halftone), PORTRAIT) > best_blur(halftone, PORTRAIT) + 1
    few_repeats = dots(CAT, hj.Screen(spot.argsort(None).argsort().reshape(10, 10)))
    assert psnr(hj.restore(few_repeats), CAT) > best_blur(few_repeats, CAT)


def test_colour_arrays_take_a_channel_axis():
    photo = data.astronaut()[:256, 128:384]
    planes = dots(np.moveaxis(photo, -1, 0), "burkes")
    halftone = np.moveaxis(planes, 0, -1)
    assert hj.identify(halftone, channel_axis=-1).method == "burkes"
    assert [answer.method for answer in hj.identify(planes[None], channel_axis=1)] == ["burkes"]
    restored = hj.restore(halftone, channel_axis=-1)
    np.testing.assert_array_equal(np.moveaxis(restored, -1, 0), hj.restore(planes))
    with pytest.raises(ValueError, match="colour"):
        hj.identify(planes, channel_axis=-1)


def test_a_shrunk_halftone_is_descreened():
    shrunk, photo = (
        np.asarray(Image.fromarray(pixels).resize((384, 384), Image.Resampling.LANCZOS))
        for pixels in (dots(PORTRAIT, "floyd_steinberg"), PORTRAIT)
    )
    answer = hj.identify(shrunk)
    assert (answer.medium, answer.reason) == ("resampled", "the dots are too blurred to name")
    assert psnr(hj.restore(shrunk), photo) > best_blur(shrunk, photo)


def test_dots_of_0_and_1_restore_to_the_full_range():
    halftone = dots(CAT, "stucki")
    np.testing.assert_array_equal(hj.restore(halftone // 255), hj.restore(halftone))
    palette_image = Image.fromarray(halftone).quantize(2)  # Its indices put white first.
    np.testing.assert_array_equal(hj.restore(palette_image), hj.restore(halftone))


@pytest.mark.parametrize("name", ["riemersma", "bayer_2", "clustered_diagonal_16"])
def test_a_harsh_picture_keeps_its_name(name):
    harsh = (2.0 * data.camera()[::2, ::2] - 160).clip(0, 255).astype(np.uint8)
    assert hj.identify(dots(harsh, name)).method == name


def test_undecided_says_why():
    assert hj.identify(PAGE[100:110, 100:300]).to_json()["reason"] == "too small"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PAGE > 0).save("page.tif", dpi=(150, 150))
    Image.fromarray(PAGE > 0).save("page.pdf", resolution=150)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.parametrize("name", ["page.tif", "page.pdf"])
def test_the_commands_list_the_regions_and_cut_them_out(command, name):
    answer = json.loads(command(f"identify {name} --json")[1])
    found = {region["method"]: region for region in answer["regions"]}
    assert found["clustered_8"]["screens"][0]["lpi"] == pytest.approx(150 / 32**0.5, abs=0.2)
    _, *rows = command(f"identify {name}")[1].splitlines()
    assert len(rows) == 2 and "{},{},{},{}".format(*answer["regions"][1]["box"]) in rows[1]
    assert command(f"restore {name} out/ --pictures") == (0, "", "")
    restored = Image.fromarray(np.asarray(hj.restore(PAGE)))
    for path, region in zip(sorted(Path("out").iterdir()), answer["regions"], strict=True):
        np.testing.assert_array_equal(Image.open(path), restored.crop(region["box"]))
    status, report, _ = command(f"analyze {name} --plot=report.png")
    assert status == 0 and "region 2" in report


def test_a_restored_pdf_shows_the_restored_page_and_keeps_the_original_image(command):
    assert command("restore page.pdf out.pdf") == (0, "", "")
    shown = pypdfium2.PdfDocument("out.pdf")[0].render(150 / 72, grayscale=True).to_numpy()
    inner = window(BOXES[0], -8)
    assert psnr(shown.squeeze()[inner], CAT[8:-8, 8:-8]) > 27
    with pikepdf.open("page.pdf") as before, pikepdf.open("out.pdf") as after:
        [original] = before.pages[0].get_images().values()
        streams = [one.read_raw_bytes() for one in after.objects if isinstance(one, pikepdf.Stream)]
        assert original.read_raw_bytes() in streams


def test_coarse_dots_without_a_period_are_a_halftone_and_bars_are_not():
    for seed in range(3):
        [made] = held_out.draw(np.random.default_rng(seed), "stochastic_clusters", COFFEE[None])
        assert hj.identify(made.dots > 0).regions
        bars = np.random.default_rng(seed).choice([1, 1, 2, 3, 4], 100)
        row = np.pad((np.arange(100) % 2 > 0).repeat(bars), 10, constant_values=True)
        assert hj.identify(np.tile(row, (50, 1))).verdict == "not_halftone"
