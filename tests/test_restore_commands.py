import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from skimage import data

import halftone_jax as hj
from halftone_jax.cli.main import main

PHOTO = Image.fromarray(data.astronaut()).resize((256, 256))
GRAY = PHOTO.convert("L")
DOTS = GRAY.convert("1")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line beside dots.png and gray.png, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    DOTS.copy().save("dots.png")  # Pillow keeps the options of a save on the image.
    GRAY.copy().save("gray.png")
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_restore_keeps_pages_and_dpi_and_leaves_a_photo_alone(command):
    Path("in").mkdir()
    DOTS.copy().save("in/book.tif", save_all=True, append_images=[GRAY.copy()], dpi=(300, 200))
    status, _, errors = command("restore in out --format=tif")
    assert status == 0 and errors.count("\n") == 1 and "book.tif, page 2: left alone" in errors
    with Image.open("out/book.tif") as book:
        assert book.info["dpi"] == (300, 200)
        first, second = (np.array(page) for page in ImageSequence.Iterator(book))
    np.testing.assert_array_equal(first, hj.restore(np.asarray(DOTS.convert("L"))))
    np.testing.assert_array_equal(second, GRAY)


def test_restore_does_colour_by_channel(command):
    channels = [channel.convert("1").convert("L") for channel in PHOTO.split()]
    Image.merge("RGB", channels).save("poster.png")
    assert command("restore poster.png out.png --method=floyd_steinberg") == (0, "", "")
    assert np.std(np.asarray(Image.open("out.png"), float) - np.asarray(PHOTO)) < 11


@pytest.mark.parametrize(
    ("scan", "flags", "hints"),
    [("_serpentine", "", 1), ("_serpentine", "--linear", 0), ("", "", 0)],
)
def test_netpbms_dots_get_one_hint_at_linear_light(scan, flags, hints, command):
    Path("in").mkdir()
    dots = np.asarray(hj.halftone(np.asarray(GRAY), f"floyd_steinberg{scan}", linear=True))
    for name in "in/a.png", "in/b.png":
        Image.fromarray(dots).save(name)
    status, _, errors = command(f"restore in out --fast {flags}")
    assert (status, errors.count("pass --linear")) == (0, hints)


def test_analyze_prints_json(command):
    status, output, _ = command("analyze dots.png --original=gray.png --json")
    report = json.loads(output)
    assert (status, report["method"], report["screen"]) == (0, "floyd_steinberg", None)
    assert report["kernel"]["weights"][0][4] == pytest.approx(7 / 16, abs=0.03)
    assert len(report["sha"]["rapsd"]) == len(report["sha"]["frequencies"])
    error = np.asarray(DOTS) - np.asarray(GRAY) / 255
    assert report["quality"]["psnr"] == pytest.approx(-10 * np.log10(np.mean(error**2)), abs=0.01)


def test_analyze_gives_valid_json_for_a_perfect_copy(command):
    report = json.loads(command("analyze gray.png --original=gray.png --json")[1])
    assert (report["verdict"], report["quality"]["psnr"]) == ("not_halftone", None)


def test_analyze_describes_and_draws_each_kind_of_page(command):
    screened = Image.fromarray(np.asarray(hj.halftone(np.asarray(GRAY), "clustered_8")))
    DOTS.copy().save("$a_{$.tif", save_all=True, append_images=[screened, GRAY.copy()])
    for page, words in enumerate(["floyd_steinberg, and it fits", "angle 45.0", "not_halftone"], 1):
        status, output, _ = command(f"analyze $a_{{$.tif --page={page} --plot={page}.png")
        assert status == 0 and words in output and output.count("verdict") == 1
        assert Image.open(f"{page}.png").width == 1000


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("restore dots.png out.png --method=jarviss", 2, "did you mean"),
        ("restore dots.png dots.png", 1, "is an input"),
        ("restore dots.png out.png --model=gray.png", 1, "damaged"),
        ("analyze", 2, "one image file"),
        ("analyze missing.png", 1, "missing.png"),
        ("analyze dots.png --page=2", 1, "no page 2"),
        ("analyze dots.png --plot=dots.png", 2, "is an input"),
        ("analyze dots.png --plot=report.doc", 2, "must end in"),
        ("analyze dots.png --original=small.png", 1, "original is 90x60"),
    ],
)
def test_mistakes_get_one_line(command, line, status, cause):
    GRAY.resize((90, 60)).save("small.png")
    actual, _, errors = command(line)
    assert actual == status and cause in errors and errors.count("\n") == 1
