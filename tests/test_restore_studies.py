import functools

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data, metrics

import halftone_jax as hj
from experiments import reports
from experiments.runner.launch import run
from experiments.studies.forensics import held_out, restoration_baselines, restorer_examples
from experiments.studies.forensics import kernel_network as kernel_study
from halftone_jax.data import random_methods, stream
from halftone_jax.models import kernel_network, recipes, restorer


@pytest.fixture
def study(tmp_path):
    """Runs a config with more flags, and returns its results and its folder."""

    def run_config(name, flags):
        config = f"--flagfile=experiments/configs/{name}.cfg"
        folder = run(
            [config, f"--output_dir={tmp_path / name}", "--photo_patterns=", *flags.split()]
        )
        return reports.read_results(folder / "results.json"), folder

    return run_config


def test_a_trained_restorer_learns_and_can_be_studied(study, monkeypatch):
    def bayer(name, random, gray):
        dots = np.asarray(hj.halftone(gray, "bayer_4")) / 255
        return [restorer_examples.Labelled(page, recipes.Recipe(name)) for page in dots]

    monkeypatch.setattr(restorer_examples, "labelled", bayer)
    monkeypatch.setitem(restorer_examples.SHARES, "blind", {"blind": 1, "ordered": 1})
    small = "--size=64 --max_photos=6"
    sizes = "--width=8 --gates=2 --depth=1 --crop=16 --learning_rate=0.03"
    results, folder = study("restorer", f"{small} {sizes} --first=blind:200")
    assert results["validation_psnr"]["blind"] > 17  # Flat gray gives 12.
    assert list(restorer.load(folder / "model.npz")) == ["blind", "ordered"]
    flags = f"{small} --classes=bayer_4,bayer_2 --kinds= --ways=blind --model={folder}"
    row = study("restoration", flags)[0]["by_method"]["bayer_4"]
    assert 17 < row["blind"] < 35 and abs(row["blind"] - row["gaussian"]) > 0.2

    further = f"{small} {sizes} --start_from={folder} --first=ordered:1"
    with pytest.raises(ValueError, match="of this --width"):
        study("restorer_further", f"{further} --width=6")
    results, second = study("restorer_further", f"{further} --overwrite")
    assert results["validation_psnr"]["ordered"] > 17  # One step from scratch gives flat gray.
    before, after = (restorer.load_networks(run / "model.npz") for run in (folder, second))
    assert list(after) == ["blind", "ordered"]
    np.testing.assert_equal(dict(after["blind"].arrays), dict(before["blind"].arrays))


def test_the_benchmark_scores_whole_pictures_as_scikit_image_does(study, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    pictures = {"a.png": data.camera()[100:190, 150:270], "b.png": data.coins()[:70, :101]}
    for name, picture in pictures.items():
        Image.fromarray(picture).save(photos / name)
    flags = f"--photos={photos} --whole --classes=bayer_8 --kinds= --fast --size=64"
    results, folder = study("restoration", f"{flags} --ways=table,identified,true_method")
    for name, picture in pictures.items():
        restored = np.asarray(hj.restore(hj.halftone(picture, "bayer_8"), "bayer_8", fast=True))
        scores = results["by_picture"]["bayer_8"]["true_method"][name]
        ssim = metrics.structural_similarity(
            picture, restored, gaussian_weights=True, use_sample_covariance=False
        )
        assert scores["psnr"] == pytest.approx(
            metrics.peak_signal_noise_ratio(picture, restored), abs=1e-3
        )
        assert scores["ssim"] == pytest.approx(ssim, abs=1e-3)
        assert name in (folder / "report.md").read_text()
    assert results["by_method"]["bayer_8"]["table"] > 17
    assert results["by_method"]["bayer_8"]["families"] == {"ordered": 1}


def test_the_look_up_table_holds_each_patterns_mean_and_a_line_for_the_rest():
    dots = np.random.default_rng(0).choice([0, 255], (60, 60)).astype(np.uint8)
    gray = ndimage.uniform_filter(dots / 1, 4)
    table = restoration_baselines.fit_table([dots], [gray])
    np.testing.assert_allclose(table, np.bitwise_count(np.arange(1 << 16)) / 16 * 255, atol=1e-6)
    odd = np.where(ndimage.minimum_filter(dots[:, ::2].repeat(2, 1), 2), 7.0, 200.0)
    stripes = dots[:, ::2].repeat(2, 1)
    table = restoration_baselines.fit_table([stripes], [odd])
    np.testing.assert_allclose(restoration_baselines.look_up(stripes, table), odd)


@pytest.mark.parametrize("name", ["screen", "multitone_dispersed"])
def test_crops_keep_dots_thresholds_and_photos_aligned(name, monkeypatch):
    monkeypatch.setattr(restorer_examples, "_TYPE_AFTER", 0)
    photos, random = (
        np.random.default_rng(0).integers(0, 256, (3, 64, 64), "u1"),
        np.random.default_rng(0),
    )
    make = functools.partial(restorer_examples.labelled, name)
    examples = restorer_examples.examples(make, random, names=[name], photos=photos, halo=4)
    batch = stream.stack(restorer_examples.cropped(random, one, side=48) for one in examples)
    dots, thresholds = restorer.decode(batch.planes[..., 4:-4, 4:-4]).swapaxes(0, 1)
    steps = 1 if name == "screen" else 3
    place = batch.gray / 255 * steps - thresholds
    is_clear = (batch.gray >= 0) & (abs(place - place.round()) > 0.02)
    np.testing.assert_array_equal(np.ceil(place)[is_clear], np.rint(dots * steps)[is_clear])
    assert (batch.gray < 0).any() and (dots[batch.gray < 0] == 0.5).all()


def test_the_kernel_network_trains_and_its_bars_are_calibrated(study, monkeypatch):
    for share in ("_WIDE", "_SERPENTINE", "_CLAMPED", "_NOT_A_KERNEL"):  # Each costs a compilation.
        monkeypatch.setattr(kernel_study, share, 0)
    flags = "--max_photos=6 --kernels=128 --steps=50 --width=4 --batch_size=16"
    results, folder = study("kernel_network", flags)
    assert results["median_worst_error"] < 0.3
    # Other kernels, on a photo that neither training nor calibration saw.
    source = functools.partial(kernel_study._examples, data.coins()[None, :256, :256])
    fresh = stream.stack(stream.examples({source: 1}, 2, np.random.default_rng(1)))
    output = kernel_network.apply(kernel_network.load(folder / "model.npz"), fresh.bands)
    covered = abs(output.taps - fresh.taps) <= np.exp(output.log_errors)
    assert covered[(fresh.taps > 0) & fresh.is_right[:, None]].mean() == pytest.approx(
        0.9, abs=0.04
    )
    assert abs(np.log(results["widening"])) > 0.3  # So the bars as trained would not have done.


def test_random_kernels_are_usable():
    random = np.random.default_rng(0)
    for reach in 1, 2, 3:
        grids = np.array([random_methods.kernel(random, reach) for _ in range(500)])
        assert grids.min() >= 0 and 0.2 < grids.sum((1, 2)).min() < grids.sum((1, 2)).max() <= 1.07
        rows, cols = np.nonzero(grids.any(0))
        assert (rows.max(), cols.min(), cols.max()) == (reach, 3 - reach, 3 + reach)


def test_the_shipped_estimator_recovers_kernels(study):
    results, _ = study("kernel_recovery", "--max_photos=6")
    assert results["trials"]["12 taps, any split"]["median_worst_error"] < 0.04


def test_quality_ranks_the_textbook_way(study):
    results, _ = study("quality", "--size=64 --max_photos=6 --classes=random,bayer_4,threshold")
    assert results["ranking"] == ["bayer_4", "random", "threshold"]


@pytest.mark.parametrize("kind", held_out.KINDS)
def test_the_held_out_methods_keep_the_tones(kind):
    grays = np.array([40, 128, 200], np.uint8)
    flats = held_out.draw(np.random.default_rng(0), kind, np.tile(grays[:, None, None], (128, 128)))
    np.testing.assert_allclose([made.dots.mean() for made in flats], grays / 255, atol=3 / 255)
    gray = data.camera()[::4, 16::4]
    [made] = held_out.draw(np.random.default_rng(0), kind, gray[None])
    noise = np.random.default_rng(0).random(gray.shape) < gray / 255
    errors = (ndimage.gaussian_filter(dots - gray / 255, 5) for dots in (made.dots, noise))
    own, by_chance = (np.sqrt(np.mean(error**2)) for error in errors)
    assert own < (by_chance if kind == "stochastic_clusters" else 0.02)  # Its dots lie by chance.
