import functools

import numpy as np
import pytest
from skimage import data

import halftone_jax as hj
from experiments import reports
from experiments.runner.launch import run
from experiments.studies.forensics import kernel_network as kernel_study
from experiments.studies.forensics import restorer as restorer_study
from halftone_jax.data import random_methods, stream
from halftone_jax.models import kernel_network, restorer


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
    tasks = {"blind": restorer_study.Task((hj.METHODS["bayer_4"],))}
    monkeypatch.setattr(restorer_study, "tasks", lambda: tasks)
    small = "--size=64 --max_photos=6"
    sizes = "--width=8 --gates=2 --depth=1 --crop=16 --learning_rate=0.03"
    results, folder = study("restorer", f"{small} {sizes} --first=blind:200")
    assert results["validation_psnr"]["blind"] > 17  # Flat gray gives 12.
    assert list(restorer.load(folder / "model.npz")) == ["blind"]
    results, _ = study("restoration", f"{small} --classes=bayer_4,bayer_2 --model={folder}")
    assert 17 < results["by_method"]["bayer_4"]["blind"] < 35


def test_crops_keep_dots_thresholds_and_photos_aligned():
    photos = np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8)
    random, task = np.random.default_rng(0), restorer_study.Task((), screened=True)
    examples = restorer_study.examples(task, hj.METHODS["bayer_4"], photos, 4, random)
    gray, planes = stream.stack(stream.random_crop(random, one, side=16) for one in examples)
    dots, thresholds = planes.swapaxes(0, 1)
    margin = gray / 127.5 - 1 - thresholds[:, 4:-4, 4:-4] / 127
    assert ((margin > 0) == (dots[:, 4:-4, 4:-4] > 0))[abs(margin) > 0.02].all()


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
