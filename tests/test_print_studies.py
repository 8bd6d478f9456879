"""The studies of prints, at a tiny size."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

from experiments import reports
from experiments.runner.launch import run
from experiments.studies.forensics import descreener, ghostscript_prints, real_scans
from halftone_jax.data import scans
from halftone_jax.models import restorer

PHOTOS = data.astronaut()[None, :288, 100:388].transpose(0, 3, 1, 2)
NEEDS_GS = pytest.mark.skipif(not ghostscript_prints.is_installed(), reason="needs Ghostscript")


def study(name, folder, flags):
    run([f"--flagfile=experiments/configs/{name}.cfg", f"--output_dir={folder}", *flags.split()])
    return reports.read_results(folder / "results.json")


def test_an_example_lines_up_with_the_networks_first_guess():
    kind = next(iter(descreener.kinds_of_scan("gray")))
    ((tones, planes),) = descreener.examples(kind, PHOTOS, 9, np.random.default_rng(1))
    guess = planes[0] * (127.5 / 127) + 127.5
    errors = {
        (top, left): np.mean((guess[top : top + 192, left : left + 192] - tones[0]) ** 2)
        for top in (8, 9, 10)
        for left in (8, 9, 10)
    }
    assert min(errors, key=errors.get) == (9, 9)


def test_a_target_takes_the_tones_of_its_scan():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (400, 1))
    dots = np.uint8(255) * (np.random.default_rng(0).random(ramp.shape) < (ramp / 255) ** 2)
    np.testing.assert_allclose(scans.in_tones_of(dots, ramp), ramp / 255 * ramp, atol=7)


def test_training_writes_both_experts(tmp_path):
    sizes = "--gray_steps=2 --colour_steps=2 --width=4 --gates=2 --depth=1 --crop=12"
    results = study("descreener", tmp_path / "run", f"--max_photos=3 {sizes}")
    assert min(results["validation_psnr"].values()) > 20  # The filter alone gives that.
    assert list(restorer.load(tmp_path / "run/model.npz")) == ["gray", "colour"]


@NEEDS_GS
def test_ghostscripts_prints_and_screenshots_are_measured_and_restored(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(data.astronaut()).save(photos / "astronaut.png")
    flags = f"--photos={photos} --size=192 --pitches=4,5 --zooms=1.5 --methods=floyd_steinberg"
    results = study("descreening", tmp_path / "run", flags)
    for row in results["prints"].values():
        assert row["measured, %"] == 100
        assert row["restore"] > 3 + max(row["FFT"], 0)
    assert results["screenshots"]["150%"]["named, %"] == 100
    assert results["screenshots"]["150%"]["restore"] > 2
    assert results["photos"]["plain"]["called prints, %"] == 0


def test_the_peak_and_the_edges_are_measured_against_the_blur_that_cuts_15_db():
    y, x = np.indices((128, 128))
    scan = 100.0 * (x > 64) + 30 * np.cos(2 * np.pi * (x * np.cos(0.5) - y * np.sin(0.5)) / 6)
    blur = ndimage.gaussian_filter(scan, 0.2958 * 6)
    levels = [real_scans.peak_level(picture, 6, np.degrees(0.5)) for picture in (scan, blur)]
    assert levels[0] - levels[1] == pytest.approx(15, abs=0.1)
    assert real_scans.edge_ratio(scan, blur, 6) == pytest.approx(1, abs=0.01)
    assert real_scans.edge_ratio(scan, ndimage.gaussian_filter(scan, 3), 6) < 0.9


def test_real_scans_are_listed_as_a_spreadsheet_saves_them(tmp_path):
    y, x = np.indices((192, 192))
    dots = np.cos(2 * np.pi * (x + y) / 7.3) + np.cos(2 * np.pi * (x - y) / 7.3)
    Image.fromarray(np.uint8(90 + 70 * (x > 96) + 30 * dots)).save(tmp_path / "a.png")
    table = "\ufeffFile;Pitch_px;angle_deg_ccw_mod90\r\na.png; 5.16;45\r\n;;\r\n"
    (tmp_path / "labels.csv").write_bytes(table.encode())
    [scan] = study("real_scans", tmp_path / "run", f"--scans={tmp_path}")["scans"]
    assert scan["measured"] == pytest.approx(7.3 / 2**0.5, 0.01) and scan["cut"] > 15
