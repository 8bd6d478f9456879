"""A tiny version of each of Zeng's flagfiles, on two kernels that are easy to tell apart."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import halftone_jax as hj
from experiments import reports, samples
from experiments.datasets import PhotoReader
from experiments.runner import launch
from experiments.studies.zeng import protocol, rival_features, rival_learners
from experiments.studies.zeng import srkda as srkda_study
from halftone_jax import pair_classifier, plots
from halftone_jax.core import backend
from halftone_jax.data import photos

pytestmark = pytest.mark.usefixtures("unoptimised")

CONFIGS = Path(__file__).parents[1] / "experiments" / "configs"
CLASSES = ["floyd_steinberg", "stevenson_arce"]
TINY = ["--size=64", "--max_photos=24", f"--classes={','.join(CLASSES)}"]
ONE_SETTING = ["--gammas=0.1", "--ridges=0.03", "--rank=16"]


@pytest.fixture
def run_tiny(tmp_path):
    def run_config(name, *flags):
        words = [f"--flagfile={CONFIGS / name}.cfg", f"--output_dir={tmp_path / 'out'}"]
        return reports.read_results(launch.run([*words, *TINY, *flags]) / "results.json")

    return run_config


def averaged(accuracy):
    """What `over_two_seeds` should show for it."""
    return f"{100 * accuracy['value'] - 5:.2f} (7.07)"


def test_srkda_reports_and_saves_a_model_that_works_on_other_sizes(run_tiny, tmp_path, capsys):
    results = run_tiny("srkda")
    assert results["accuracy"] >= 0.85
    assert results["halftones"] == {"train": 32, "validation": 8, "test": 8}
    assert np.sum(results["confusion"], 1).tolist() == [24, 24]  # Every crop was tested once.
    assert "only 12 scenes" in capsys.readouterr().out
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written - {"mistakes.png"} == {
        "results.json",
        "report.md",
        "flags.cfg",
        "inputs.json",
        "predictions.csv",
        "model.npz",
        "confusion_matrix.png",
    }
    classifier = pair_classifier.load(tmp_path / "out" / "model.npz")
    ramp = np.tile(np.linspace(0.1, 0.9, 90), (70, 1))
    assert classifier.classify(np.stack([hj.halftone(ramp, name) for name in CLASSES])) == CLASSES


def test_tiles_over_two_seeds_give_a_model_for_other_sizes(run_tiny, tmp_path):
    run_tiny("srkda_tiles", "--tile=32", "--seeds=0,1", *ONE_SETTING)
    runs = [tmp_path / f"out/sweep/seed={seed}" for seed in (0, 1)]
    rates = [reports.read_results(run / "results.json")["accuracy"] for run in runs]
    assert min(rates) >= 0.85
    last_row = next(
        line for line in (tmp_path / "out/report.md").read_text().splitlines() if "| all" in line
    )
    assert [cell.strip() for cell in last_row.split("|")[3:6]] == [
        "96",
        str(round(96 * (1 - np.mean(rates)))),
        f"{50 * sum(rates):.3f} ({100 * np.std(rates, ddof=1):.3f})",
    ]
    assert "only 12 scenes" in (tmp_path / "out/report.md").read_text()
    classifier = pair_classifier.load(runs[0] / "model.npz")
    ramp = np.tile(np.linspace(0.1, 0.9, 130), (70, 1))
    assert classifier.classify(np.stack([hj.halftone(ramp, name) for name in CLASSES])) == CLASSES


def test_no_embedded_scene_is_tested_by_a_model_that_saw_it(monkeypatch):
    scenes, labels = np.divmod(np.arange(10), 2)
    data = samples.Samples({None: scenes}, labels, scenes, scenes)

    def seen(_, features, labels, train, validation):
        assert len(train) == 6 and not set(features[train]) & set(features[validation])
        return set(features), []

    def unseen(model, data, view, rows, settings):
        answers = [scene not in model for scene in data.scenes[rows]]
        return data.predictions(settings.class_names, rows, answers, np.ones(len(rows)))

    monkeypatch.setattr(srkda_study.Settings, "tune", seen)
    monkeypatch.setattr(srkda_study, "predict", unseen)
    predictions = srkda_study._test_each_scene(srkda_study.Settings(), data, None, None)
    assert predictions.answers.tolist() == [1] * 10


def test_a_distortion_reaches_training_only_if_asked(run_tiny):
    clean = run_tiny("srkda")
    spared = run_tiny("srkda", "--overwrite", "--distortion=noise:100", "--notrain_on_distortion")
    drowned = run_tiny("srkda", "--overwrite", "--distortion=noise:100")
    assert spared["trials"] == clean["trials"] != drowned["trials"]
    assert spared["accuracy"] < clean["accuracy"]


def test_the_radius_follows_an_enlargement_unless_it_is_given():
    cases = [("", 0), ("scale:0.5", 0), ("scale:1-3", 0), ("scale:1-3", 4)]
    radii = [srkda_study.Settings(distortion=d, radius=r).features.radius for d, r in cases]
    assert radii == [5, 5, 10, 4]


def test_unreadable_files_are_named_and_too_few_photos_refused(run_tiny, tmp_path, capsys):
    for level in 60, 130:
        Image.new("L", (20, 30), level).save(tmp_path / f"{level}.png")
    with pytest.raises(ValueError, match="too few photos: 2 found"):
        run_tiny("srkda", f"--photos={tmp_path}")
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(ValueError, match="too few photos: 2 could be used"):
        run_tiny("srkda", f"--photos={tmp_path}")
    assert "empty.jpg: the file is empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "sizes", "paper"),
    [("training_size", "14000,22000", "97.60"), ("training_size_small", "6000,10000", "100.00")],
)
def test_training_size(run_tiny, over_two_seeds, capsys, name, sizes, paper):
    results = run_tiny(name, f"--train_sizes={sizes}", "--matrices=m10", *ONE_SETTING)
    first, last = results["cells"]["F10 spectrum"]
    assert first["train"] < last["train"] == 48 - last["test"]
    assert results["accuracy"] > 0.75
    printed = capsys.readouterr().out
    assert f"F10, paper    | {paper}" in printed
    assert f"| {first['train']} for {sizes.split(',')[0]} " in printed
    [_, theirs, ours], _, [*_, test_times] = over_two_seeds(results)
    assert test_times[1] == f"{first['test_seconds']:.3f}"
    assert theirs[:2] == ["F10, paper", paper]
    assert ours == ["F10 spectrum", averaged(first["accuracy"]), averaged(last["accuracy"])]


def test_template_size(run_tiny, over_two_seeds):
    results = run_tiny("template_size", "--sides=5,11", "--matrices=m10", *ONE_SETTING)
    assert [len(cells) for cells in results["cells"].values()] == [2, 2]
    [[_, row]] = over_two_seeds(results)
    assert row == [11, *(averaged(cells[1]["accuracy"]) for cells in results["cells"].values())]
    assert results["accuracy"] > 0.75


@pytest.mark.parametrize(("name", "methods"), [("baselines", 11), ("timing", 5)])
def test_baselines(run_tiny, over_two_seeds, name, methods):
    results = run_tiny(name, "--train_sizes=19000", *ONE_SETTING)
    means, [rows] = results["means"], over_two_seeds(results)
    assert [row[:2] for row in rows] == [[name, averaged(mean)] for name, mean in means.items()]
    assert len(means) == methods
    assert all(accuracy["value"] > 0.6 for accuracy in means.values()), means


@pytest.mark.parametrize(("name", "rows"), [("noise", 8), ("noise_baselines", 16)])
def test_noise(run_tiny, over_two_seeds, name, rows):
    results = run_tiny(name, "--variances=0.01,100", "--train_sizes=19000", *ONE_SETTING)
    assert len(results["rows"]) == rows
    faint, drowned = (
        np.mean([r["cells"][0]["accuracy"]["value"] for r in results["rows"] if r["variance"] == v])
        for v in (0.01, 100)
    )
    assert faint > 0.75 > drowned
    by_size, by_condition = over_two_seeds(results)
    first, second = (averaged(row["cells"][0]["accuracy"]) for row in results["rows"][:2])
    assert [by_size[0], by_size[-1]] == [["0.01", first], ["100", second]]
    assert by_condition[0][1:] == ["real", "noise", first, second]


def test_attacks(run_tiny, over_two_seeds):
    results = run_tiny("attacks", "--attacks=scale:2", "--radius=5", *ONE_SETTING)
    prepared, unprepared = (results[key]["scale:2"] for key in ("trained_with", "trained_without"))
    assert prepared["value"] > unprepared["value"]
    assert over_two_seeds(results)[0][1] == ["scale:2", averaged(prepared), averaged(unprepared)]


def test_class_matrices(run_tiny, over_two_seeds):
    results = run_tiny("class_matrices", "--radius=1", "--outer=500")
    plain, whitened, best = (row["error"] for row in results["rows"] if row["matrix"] == "G10")
    assert whitened == pytest.approx(best, rel=0.05) and plain > whitened
    assert np.shape(results["matrices"]["G10"]) == (2, 3, 3)
    row = results["rows"][5]
    assert over_two_seeds(results)[0][5][3:] == [f"{best:.4f}", averaged(row["accuracy"])]


@pytest.mark.parametrize("policy", [backend.CPU, backend.ACCELERATOR], ids=["cpu", "accelerator"])
def test_samples_are_each_photos_halftones_in_order(policy, monkeypatch):
    monkeypatch.setattr(backend, "_default_policy", lambda: policy)
    settings = protocol.SeriesSettings(size=64, max_photos=24, classes=tuple(CLASSES))
    everything = PhotoReader(settings).read_all()
    view = samples.View(lambda halftones: halftones)
    batches = [photos.Photos(*(part[:5] for part in everything)), everything]
    short, whole = samples.stream(batches, settings, (view,))
    expected = np.stack([hj.halftone(everything.pixels, name) == 255 for name in CLASSES], axis=1)
    np.testing.assert_array_equal(whole.features[view], expected.reshape(48, 64, 64))
    np.testing.assert_array_equal(short.features[view], expected[:5].reshape(10, 64, 64))
    assert short.labels.tolist() == [0, 1] * 5
    assert short.names[::2] == short.names[1::2] == list(everything.names[:5])


def test_a_series_of_sizes_never_trains_or_tunes_on_a_test_photo():
    settings = protocol.SeriesSettings(samples=120, train_sizes=(50, 100))
    scenes, labels = np.divmod(np.arange(180), 6)
    calls = []

    def fit(trained, _, guess):
        def predict(shown):
            calls.append((set(trained), set(shown)))
            return np.resize(np.arange(6) * guess, len(shown))

        return predict

    series = protocol.SizeSeries(
        settings, PhotoReader(settings), samples.Samples({}, labels, scenes, scenes)
    )
    [cells] = series.run(
        protocol.Learner(protocol.one_by_one(fit), {"guess": (0, 1)}), scenes, scenes
    )
    assert [(c.train, c.test, c.chosen) for c in cells] == [
        (48, 72, {"guess": 1}),
        (96, 24, {"guess": 1}),
    ]
    assert not any(trained & shown for trained, shown in calls)
    assert calls[0][0] | calls[0][1] == calls[2][0] < calls[3][0]


def test_the_baselines_features_match_numpy():
    image = np.random.default_rng(0).random((70, 64)) < 0.4
    curves = np.array(
        [[(p[lag:] & p[:-lag]).mean() for lag in range(1, 17)] for p in (image.T, image)]
    )
    curves -= curves.mean(1, keepdims=True)
    curves /= abs(curves).max(1, keepdims=True)
    np.testing.assert_allclose(
        rival_features.enhanced_correlation(image[None])[0], curves.ravel(), atol=1e-4
    )
    spectra = [abs(np.fft.rfft2(image[y : y + 32, x : x + 32])) for y in (0, 32) for x in (0, 32)]
    np.testing.assert_allclose(
        rival_features.block_spectrum(image[None])[0], np.mean(spectra, 0).ravel(), 1e-4
    )


def test_the_confusion_plot_has_true_classes_in_rows():
    [axes] = plots.confusion_matrix([[5, 2], [0, 7]], ["a", "b"]).axes
    assert {t.get_text(): t.get_position() for t in axes.texts} == {
        "5": (0, 0),
        "2": (1, 0),
        "7": (1, 1),
    }


def test_the_gaussian_baseline_matches_scikit_learn_and_takes_few_photos():
    random = np.random.default_rng(0)
    labels = np.arange(6000) % 3
    rows = random.normal(labels[:, None], 1 + labels[:, None], (6000, 4))
    theirs = make_pipeline(StandardScaler(), QuadraticDiscriminantAnalysis(reg_param=0.1))
    ours = rival_learners._fit_gaussians(rows, labels, 0.1)
    assert np.mean(ours(rows) == theirs.fit(rows, labels).predict(rows)) > 0.999
    assert rival_learners._fit_gaussians(rows[:3], labels[:3], 0.1)(rows[:3]).tolist() == [0, 1, 2]
