"""The manual's recipes for a researcher's own work, run as they stand at a tiny size."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from experiments import reports
from experiments.predictions import read_outcomes
from experiments.runner import launch
from experiments.studies.forensics import restoration
from halftone_jax.cli.main import main
from halftone_jax.models import patch_classifier

pytestmark = pytest.mark.usefixtures("unoptimised")

ROOT = Path(__file__).parents[1]
SECTIONS = dict(
    re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "docs/own_work.md").read_text(), re.M)
)
EASY = ["--classes=bayer_8,floyd_steinberg", "--photo_patterns=camera*,brick*,grass*", "--size=32"]
TINY_CNN = [
    *("--patch_size=16", "--patch_rule=random", "--patches_per_class=100", "--widths=4"),
    *("--hidden=8", "--batch_size=20", "--epochs=10", "--learning_rate=0.02", "--report_every=30"),
    *("--cpu_devices=0", "--nosrkda"),
]
STRIPES, PILLOW = "$\\stripes$ <b>", "=Pillow é"


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("experiments").symlink_to(ROOT / "experiments")
    Image.fromarray(data.coins()[:64, :64]).convert("1").save("scan.tif")


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a tiny run's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())


def follow(heading, *flags):
    """Saves a recipe's files and runs its commands, with more flags. Returns the folders."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", SECTIONS[heading], re.M | re.S)
    assert sum(code.count("\n") for _, code in blocks) <= 15
    folders = []
    for language, code in blocks:
        if language == "python":
            Path(code.split()[1]).write_text(code)
            continue
        for words in map(shlex.split, code.splitlines()):
            if words[0] == "halftone-jax":
                assert main([*words[1:], "--json"]) == 0
            elif words[2] == "experiments.run":
                folders.append(launch.run([*words[3:], *flags]))
            else:
                folders.append(launch.compare(words[3:]))
    return folders


def results(folder):
    return reports.read_results(folder / "results.json")


def identified(capsys):
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("{")]
    return json.loads(line)["method"]


def write_dataset():
    """Other programs' halftones in three sizes and formats, and a table with one label wrong."""
    for scene in range(10):
        side, suffix = [(32, "png"), (40, "tif"), (50, "bmp")][scene % 3]
        gray = data.gravel()[50 * scene :, 40 * scene :][:side, : side + 7]
        stripes = gray > np.arange(side)[:, None] % 4 * 64 + 32
        pictures = {STRIPES: Image.fromarray(stripes), PILLOW: Image.fromarray(gray).convert("1")}
        for label, picture in pictures.items():
            Path("mine", label).mkdir(parents=True, exist_ok=True)
            picture.save(f"mine/{label}/{scene}.{suffix}")
    Path("mine", PILLOW, "broken.png").write_text("no picture")
    rows = [(f"mine/{label}/{n}.png", label) for label in (STRIPES, PILLOW) for n in (0, 3)]
    with open("more.csv", "w", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("file", "label"), *rows, ("scan.tif", STRIPES)])


def test_my_dataset(capsys):
    write_dataset()
    trained, evaluated = follow("My dataset", "--size=32")
    assert identified(capsys) == PILLOW
    assert results(trained)["accuracy"] == 1
    assert results(trained)["halftones"] == {"train": 12, "validation": 4, "test": 4}
    assert "broken.png" in results(trained)["photos"]["skipped"][0]
    assert "<b>" not in (trained / "report.md").read_text("utf-8")
    assert results(evaluated)["classes"] == [STRIPES, PILLOW]
    assert results(evaluated)["confusion"] == [[2, 1], [0, 2]]
    assert "The model learnt from" in (evaluated / "report.md").read_text("utf-8")

    # The one mistake is shown dot for dot.
    shown = np.asarray(Image.open(evaluated / "mistakes.png").convert("L"))[56:312:8, 8:264:8]
    np.testing.assert_array_equal(shown > 127, np.asarray(Image.open("scan.tif"))[16:48, 16:48])
    model = hj.load_model(trained)
    assert hj.identify(data.coins(), model).method is None


@pytest.mark.usefixtures("undrawn")
def test_my_dataset_trains_the_cnn():
    write_dataset()
    folder = launch.run(["--study=cnn", "--halftones=mine", "--size=32", *TINY_CNN])
    assert results(folder)["accuracy"] == 1
    assert results(folder)["patches"] == {"train": 120, "validation": 40, "test": 16}
    assert hj.identify(np.asarray(Image.open("scan.tif")), hj.load_model(folder)).method == PILLOW


@pytest.mark.usefixtures("undrawn")
def test_a_series_of_sizes_keeps_to_a_given_test_set():
    write_dataset()
    files = [path for path in Path("mine").glob("*/*") if path.stem.isdigit()]
    rows = [(path, path.parent.name, "test" if path.stem in "07" else "train") for path in files]
    with open("split.csv", "w", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("file", "label", "split"), *rows])
    flags = ["--methods=spectrum_sr", "--train_sizes=8,12", "--size=32", "--gammas=0.1"]
    folder = launch.run(["--study=baselines", "--halftones=split.csv", *flags])
    [cells] = results(folder)["cells"].values()
    assert [(cell["train"], cell["test"]) for cell in cells] == [(8, 4), (12, 4)]
    tested = {Path(image).stem for image, _ in read_outcomes(folder / "predictions.csv")}
    assert tested == {"0", "7"}


def test_restoration_takes_a_single_method():
    assert restoration.Settings(classes=("bayer_4",)).class_names == ("bayer_4",)


def test_halftones_and_photos_are_not_mistaken_for_each_other():
    write_dataset()
    with pytest.raises(ValueError, match=r"0 could be used.*pass --halftones"):
        launch.run(["--photos=mine", "--size=32"])
    with pytest.raises(ValueError, match="makes its own halftones"):
        launch.run(["--study=quality", "--halftones=mine"])


@pytest.mark.usefixtures("undrawn")
def test_my_network(capsys):
    [folder] = follow("My network", *EASY, *TINY_CNN)
    assert identified(capsys) == "floyd_steinberg" and results(folder)["accuracy"] > 0.9
    stored = patch_classifier.load(folder / "model.npz", "network.py:Network")
    assert np.abs(stored.model.module.norm.mean[...]).max() > 0.01  # Not the initial zeros.
    assert (launch.compare([str(folder)]) / "learning_curves.png").exists()


@pytest.mark.usefixtures("undrawn")
def test_three_seeds_by_three_depths(monkeypatch):
    """Nine trainings would take too long, so each run scores by the network that it would train."""
    splits = set()

    def run(settings, folder):
        splits.add(tuple(settings.split_scenes(np.arange(50)).test))
        depth = len(settings.layer_widths)
        return reports.Report({"accuracy": depth / 10 + settings.seed / 100})

    monkeypatch.setattr("experiments.studies.guo.cnn.run", run)
    monkeypatch.delattr("experiments.studies.guo.cnn.tables")
    launch.run(["--study=cnn", "--output_dir=runs/net"])
    sweep, comparison = follow("Three seeds by three depths, compared", "--cpu_devices=0")
    means = [row["figures"]["accuracy"]["mean"] for row in results(sweep)["rows"]]
    assert means == pytest.approx([0.11, 0.21, 0.31]) and len(splits) == 1
    assert len(json.loads((comparison / "comparison.json").read_text())["rows"]) == 4


@pytest.mark.usefixtures("undrawn")
def test_my_feature_is_run_only_when_the_user_names_it(capsys):
    [folder] = follow("My feature", *EASY)
    assert identified(capsys) == "floyd_steinberg" and results(folder)["accuracy"] > 0.9
    Path("feature.py").write_text("open('was run', 'w').close()")
    assert main(["identify", f"--model={folder}", "scan.tif"]) == 1
    assert "'feature.py:block_counts'" in capsys.readouterr().err
    assert not Path("was run").exists()
    with pytest.raises(ValueError, match=r"feature\.py has changed"):
        launch.run([f"--flagfile={folder / 'flags.cfg'}", f"--output_dir={folder}", "--resume"])


def test_my_halftoning_method():
    [folder] = follow("My halftoning method", "--size=32", "--max_photos=4")
    assert results(folder)["ranking"] == ["bayer_2", "stripes"]
    Path("rows.json").write_text('{"ranks": [[0], [1], [2], [3]]}')
    classes = "--classes=method.py:stripes,rows.json"
    folder = launch.run(["--study=quality", "--size=32", "--max_photos=4", classes])
    assert results(folder)["by_method"]["rows"] == results(folder)["by_method"]["stripes"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--network=none.py:Net", "there is no file none.py"),
        ("--network=mine.py:Other", "mine.py has no function or class Other"),
        ("--network=mine.py", "FILE.py:NAME"),
        ("--network=mine.py:flat", "must take the arguments"),
        ("--network=mine.py:wide", r"must return logits of shape \(2, 2\)"),
        ("--classes=dbs,mine.py:flat", "must return an image of its input's shape"),
    ],
)
def test_code_that_does_not_fit_is_named(word, message):
    Path("mine.py").write_text(
        "from flax import nnx\n"
        "flat = lambda image: image.ravel()\n"
        "wide = lambda classes, rngs: nnx.Linear(1, classes, rngs=rngs)\n"
    )
    with pytest.raises(ValueError, match=message):
        launch.run(
            [
                "--study=quality" if "classes" in word else "--study=cnn",
                *EASY,
                word.replace("dbs,", ""),
            ]
        )
