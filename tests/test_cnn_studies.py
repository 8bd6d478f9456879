"""The CNN's studies through the runner: on one device, on four, and as two processes."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from experiments import settings
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.runner import flagfiles, launch
from experiments.studies.guo import ablation, cnn, cnn_training, patch_sets
from experiments.studies.guo.cnn_flags import CnnSettings
from halftone_jax.core import backend, storage
from halftone_jax.models import networks, patch_classifier

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "experiments" / "configs"
TINY = [
    *(
        "--classes=clustered_8,floyd_steinberg",
        "--photo_patterns=camera*,brick*,grass*",
        "--size=32",
    ),
    *("--patch_size=16", "--patch_rule=entropy", "--patches_per_class=100", "--widths=4"),
    *("--batch_size=20", "--epochs=2", "--report_every=12", "--cpu_devices=0"),
]
# The dense layer is wide enough to be split between devices.
SHORT_RUN = [f"--flagfile={CONFIGS / 'cnn.cfg'}", *TINY, "--hidden=1400", "--nosrkda"]
# With this much training, twelve seeds of twelve name every test halftone right.
CNN_RUN = [*SHORT_RUN, "--epochs=15", "--report_every=90", "--learning_rate=0.02"]


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    return launch.run([*CNN_RUN, "--srkda", f"--output_dir={tmp_path_factory.mktemp('cnn')}"])


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_run_learns_and_writes_everything(one_device):
    results = results_of(one_device)
    assert results["accuracy"] > 0.9
    assert results["accuracy"] == pytest.approx(np.trace(results["confusion"]) / 48)
    assert results["srkda"]["accuracy"] > 0.9
    assert results["patches"] == {"train": 120, "validation": 40, "test": 24 * 2 * 4}
    figures = "learning_curves", "per_class_rates", "chosen_patches", "activations"
    assert all((one_device / f"{name}.png").exists() for name in figures)
    assert storage.kind_of(one_device / "model.npz") == "patch_classifier"
    assert storage.kind_of(one_device / "srkda" / "model.npz") == "pair_classifier"


def test_table_one_over_seeds_has_both_methods(one_device, over_two_seeds):
    results = results_of(one_device)
    rates = results["accuracy"], results["srkda"]["accuracy"]
    by_class, [*_, last] = over_two_seeds(results)
    assert last[:4] == ["all", "2", *(f"{100 * rate - 5:.2f} (7.07)" for rate in rates)]
    assert by_class[-3][1:] == last[2:4] and by_class[-1][1].startswith("tie")


def test_half_precision_follows_the_full_run(short_run, tmp_path):
    folder = launch.run([*SHORT_RUN, "--half_precision", f"--output_dir={tmp_path}"])
    half, full = (results_of(run)["curves"][-1]["loss"] for run in (folder, short_run))
    assert half != full and half == pytest.approx(full, rel=0.01)
    assert not patch_classifier.load(folder / "model.npz").model.half_precision


def test_other_flags_cannot_resume_it(one_device):
    with pytest.raises(ValueError, match=r"--kernel_size was '3' and is now '5'"):
        launch.run(
            [*CNN_RUN, "--srkda", f"--output_dir={one_device}", "--resume", "--kernel_size=5"]
        )


def test_a_checkpoint_of_version_1_resumes_despite_its_checksum(one_device, tmp_path, monkeypatch):
    shutil.copytree(one_device / "checkpoints", tmp_path / "checkpoints")
    [path] = tmp_path.glob("checkpoints/*/_CHECKPOINT_METADATA")
    stored = json.loads(path.read_text())
    stored["custom_metadata"]["settings"]["photos"] = "5ffbc7e696f05b3a"
    path.write_text(json.dumps(stored))
    monkeypatch.setattr(cnn_training.training, "train", lambda *_, **o: o["checkpoints"].reports())
    values = settings.define_flags(launch.Launch, cnn.Settings)
    settings.parse_flags(values, flagfiles.expand([*CNN_RUN, "--srkda"]))
    few = patch_sets.PatchSet(*[np.zeros(20, int)] * 5)
    flags, sets = settings.from_flags(cnn.Settings, values), patch_sets.PatchSets(few, few, few)
    _, curves = cnn_training.fit(flags, sets, tmp_path / "checkpoints", tmp_path / "curves")
    assert curves == results_of(one_device)["curves"]


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """On one device. A long schedule at a high rate would magnify the rounding of its sums."""
    return launch.run([*SHORT_RUN, f"--output_dir={tmp_path_factory.mktemp('short')}"])


def two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [[f"--coordinator={address}", "--num_processes=2", f"--process_id={i}"] for i in (0, 1)]


@pytest.mark.parametrize(
    ("launches", "devices"),
    [(lambda: [["--cpu_devices=4"]], 4), (two_processes, 2)],
    ids=["4", "2"],
)
def test_more_devices_give_the_same_result(short_run, tmp_path, monkeypatch, launches, devices):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    command = [sys.executable, "-m", "experiments.run", *SHORT_RUN, f"--output_dir={tmp_path}"]
    workers = [subprocess.Popen([*command, *flags], cwd=ROOT) for flags in launches()]
    try:
        assert not any(worker.wait(timeout=600) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()

    actual, expected = results_of(tmp_path), results_of(short_run)
    assert len(actual["jax"]["devices"]) == devices
    assert actual["confusion"] == expected["confusion"]
    assert actual["curves"][-1] == pytest.approx(expected["curves"][-1], rel=1e-3)
    ours, theirs = (
        networks.freeze(patch_classifier.load(folder / "model.npz").model).arrays
        for folder in (tmp_path, short_run)
    )
    for name in "convolutions.0.kernel", "dense.kernel", "output.kernel":
        assert np.abs(ours[name] - theirs[name]).mean() < 1e-6  # A step is 2e-4 or more.


def test_a_restarted_ablation_keeps_its_finished_cells(tmp_path, monkeypatch):
    trained, fit = [], cnn_training.fit

    def fit_one_cell(*arguments, **options):
        if len(trained) == limit:
            raise KeyboardInterrupt
        trained.append(arguments[-1].name)
        return fit(*arguments, **options)

    monkeypatch.setattr(cnn_training, "fit", fit_one_cell)
    flags = ["--study=ablation", *TINY, "--hidden=4", "--layer_counts=1", "--kernel_size=1"]
    flags += ["--patch_rules=entropy,random", f"--output_dir={tmp_path}"]
    limit = 1
    with pytest.raises(KeyboardInterrupt):
        launch.run(flags)
    limit = 2
    results = results_of(launch.run(flags))
    assert trained == ["4_1x1_entropy", "4_1x1_random"]
    assert results["layer_counts"]["1"] == results["patch_rules"]["entropy"]
    assert results["patch_rules"]["random"]["weights"] == 8 + (16 * 16 * 4 + 1) * 4 + 10
    assert (tmp_path / "depth_and_size.png").exists()
    for rule in "entropy", "random":
        assert patch_classifier.load(tmp_path / f"cells/4_1x1_{rule}/model.npz").rule == rule


@pytest.mark.parametrize(("augmentation", "count"), [("none", 1), ("mirror", 2), ("turns", 8)])
def test_augmentation_shows_each_patch_in_its_orientations(augmentation, count):
    pixels = np.random.default_rng(0).integers(256, size=(2, 4, 4))[np.arange(200) % 2]
    part = patch_sets.PatchSet(pixels, np.arange(200) % 2, np.arange(2), None, None)
    batch_at = cnn_training.batches(CnnSettings(augmentation=augmentation), part)
    shown, labels = batch_at(3)
    for label, patch in enumerate(pixels[:2]):
        turns = [np.rot90(side, k) for k in range(4) for side in (patch, np.fliplr(patch))]
        assert {p.tobytes() for p in shown[labels == label]} == {t.tobytes() for t in turns[:count]}
    np.testing.assert_array_equal(batch_at(3)[0], shown)  # So a run can resume.


def test_a_short_vote_counts_only_each_images_first_patches(monkeypatch):
    said = {0: [1] + [0] * 19, 1: [1] * 3 + [0] * 4 + [1] * 13, 2: [1] * 7 + [0] * 9 + [1] * 4}
    monkeypatch.setattr(cnn_training, "_probabilities", lambda pixels, _: np.eye(3)[pixels])
    answers, images = np.array([*said.values()]).T.ravel(), np.tile(np.arange(3), 20)
    part = patch_sets.PatchSet(answers, images, np.ones(3, int), np.arange(3), np.arange(3))
    scores = cnn_training.score(None, part, "abc")
    right = {size: 3 * rate.value for size, rate in scores.by_first.items()}
    assert right == pytest.approx({1: 3, 4: 2, 16: 1})
    assert scores.by_vote.answers.tolist() == [0, 1, 1]


def test_the_test_patches_of_an_image_come_best_first():
    shares = np.array([0.05, 0.5, 0, 0.2]).repeat(16)
    image = np.random.default_rng(0).random((16, 64)) < shares
    cutter = patch_sets.PatchCutter(16, "entropy", "agreement", 0.7, 2, 0, False, None)
    np.testing.assert_array_equal(cutter(image[None])[0, 0], 255 * image[:, 16:32])
    assert cutter(image[None])[0].any((1, 2)).tolist() == [True, True, False, False]


def test_an_accelerator_cuts_the_same_patches():
    images = np.random.default_rng(0).random((3, 32, 48)) < 0.3
    cutter = patch_sets.PatchCutter(16, "random", "agreement", 0.7, 2, 0, False, 3)
    with backend.assuming(backend.ACCELERATOR):
        found = cutter(images)
    assert found.any((2, 3)).all()
    np.testing.assert_array_equal(found, cutter(images))


def test_an_ablation_over_seeds_reports_ties_as_ties():
    def results(*rates):
        cells = {"weights": 1, "votes_per_image": 1}
        return {
            "augmentations": {
                name: cells | {key: {"value": rate} for key in ("by_patch", "by_vote")}
                for name, rate in zip(("none", "mirror", "turns"), rates, strict=True)
            }
        }

    runs = [results(0.90, 0.91, 0.80), results(0.92, 0.90, 0.81), results(0.94, 0.94, 0.85)]
    flags = ablation.Settings(augmentations=("none", "mirror", "turns"))
    p = [stats.ttest_rel(r, [90, 92, 94]).pvalue for r in ([91, 90, 94], [80, 81, 85])]
    assert [row[-1] for row in ablation.tables(flags, Runs(runs))[0].rows] == [
        "92.00 (2.00)",
        f"91.67 (2.08); tie, p = {p[0]:.2f}",
        f"82.00 (2.65); -10.00, p = {p[1]:.3f}",
    ]


def test_table_two_sets_the_last_training_rate_beside_the_papers():
    cell = {"weights": 1, "votes_per_image": 1, "by_patch": {"value": 1}, "by_vote": {"value": 1}}
    runs = [
        {"models": {"3": cell | {"curves": [{"accuracy": 0.1}, {"accuracy": last}]}}}
        for last in (0.7, 0.8, 0.9)
    ]
    [row] = ablation.tables(ablation.Settings(models=(3,)), Runs(runs))[0].rows
    assert row[-2:] == ["80.00 (10.00)", "74"]


def test_no_photo_lends_patches_to_two_parts(tmp_path):
    # A screen on a flat photo whitens a share of pixels that gives the photo away.
    for gray in range(32, 232, 32):
        Image.new("L", (32, 32), gray).save(tmp_path / f"{gray:03}.png")
    options = {"size": 32, "patch_size": 16, "patches_per_class": 100, "batch_size": 20}
    flags = CnnSettings(classes=("bayer_8", "clustered_8"), photos=tmp_path, **options)
    parts = patch_sets.cut(PhotoReader(flags), flags, ["random"])[0]["random"]
    seen = [set(np.round(part.pixels.mean((1, 2)) / 32).astype(int) - 1) for part in parts]
    assert seen == [set(part.scenes) for part in parts]
    assert sorted(scene for scenes in seen for scene in scenes) == list(range(7))
    assert len(np.unique(parts.train.pixels, axis=0)) > 2 * len(np.unique(parts.train.scenes))


@pytest.mark.parametrize(
    ("widths", "layers", "expected"),
    [((1, 2, 3), 0, (1, 2, 3)), ((1, 2, 3), 2, (1, 3)), ((1, 2, 3), 5, (1, 2, 2, 2, 3))],
)
def test_layers(widths, layers, expected):
    assert CnnSettings(widths=widths, layers=layers).layer_widths == expected


@pytest.mark.parametrize("name", ["cnn", "cnn_quick", "cnn_paper", "ablation", "table_2"])
def test_flagfiles_hold_the_papers_network_and_data(name):
    study = ablation if name in ("ablation", "table_2") else cnn
    values = settings.define_flags(launch.Launch, study.Settings)
    settings.parse_flags(values, flagfiles.expand([f"--flagfile={CONFIGS / name}.cfg"]))
    flags = settings.from_flags(study.Settings, values)
    assert (len(flags.class_names), flags.patches_in(0), flags.batch_size) == (24, 6000, 200)
    assert (flags.layer_widths, flags.kernel_size, flags.pooling) == ((32, 32, 64), 3, False)
