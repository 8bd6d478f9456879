"""--seeds, --sweep and the comparison of runs, through a study whose results are known."""

import csv
import dataclasses
import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from experiments import repeats, reports
from experiments.predictions import Predictions
from experiments.runner import launch
from experiments.runner.flagfiles import FlagError
from experiments.settings import flag


@dataclasses.dataclass(frozen=True)
class Settings:
    wrong: int = flag(0, "", minimum=0)
    widths: tuple[int, ...] = flag((1,), "")
    seed: int = flag(0, "")


def mistakes(wrong, seed):
    return np.arange(40) < wrong * (seed + 1) + seed**2


@pytest.fixture(autouse=True)
def study(monkeypatch, tmp_path):
    def run(settings, folder):
        if len(module.calls) == module.limit:
            raise KeyboardInterrupt
        module.calls.append(dataclasses.astuple(settings))
        scenes, labels = np.divmod(np.arange(40), 2)
        answers = labels ^ mistakes(settings.wrong, settings.seed)
        predictions = Predictions(["=a", "b"], scenes.astype(str), scenes, labels, answers)
        return reports.Report(predictions.results(), predictions=predictions)

    module = types.SimpleNamespace(Settings=Settings, run=run, calls=[], limit=None)
    monkeypatch.setitem(sys.modules, "experiments.studies.zeng.srkda", module)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())
    monkeypatch.chdir(tmp_path)
    return module


def rows(*words):
    return reports.read_results(launch.run([*words, "--output_dir=out"]) / "results.json")["rows"]


def compared(*folders):
    return json.loads((launch.compare(folders) / "comparison.json").read_text())["rows"]


def test_a_sweep_gives_the_mean_the_spread_and_a_paired_t_test():
    first, second = rows("--seeds=0,1,2", "--sweep=wrong:1,4")
    before, after = ([1 - mistakes(wrong, seed).mean() for seed in range(3)] for wrong in (1, 4))
    assert (first["flags"], second["flags"]) == ({"wrong": "1"}, {"wrong": "4"})
    assert second["figures"]["accuracy"]["mean"] == pytest.approx(np.mean(after))
    assert second["figures"]["accuracy"]["spread"] == pytest.approx(stats.tstd(after))
    assert second["against_first"]["p"] == pytest.approx(stats.ttest_rel(before, after).pvalue)
    assert second["against_first"]["gain"] == pytest.approx(-0.15)
    assert compared("out") == [first, second]


def test_a_sweep_resumes_grows_and_repeats(study):
    words = ["--sweep=widths:1,2;3", "--sweep=wrong:5", "--seeds=0,1"]
    study.limit = 3
    with pytest.raises(KeyboardInterrupt):
        rows(*words)
    study.limit = None
    assert len(rows(*words)) == 2
    assert study.calls == [(5, widths, seed) for widths in ((1, 2), (3,)) for seed in (0, 1)]
    with pytest.raises(FlagError, match="earlier run's results"):
        rows(*words)
    with pytest.raises(FlagError, match="it varied widths, wrong, seed, and this one varies noth"):
        rows("--resume")
    grown = rows(*words, "--seeds=7,0,1", "--resume")
    assert study.calls[4:] == [(5, (1, 2), 7), (5, (3,), 7)]
    assert rows("--flagfile=out/flags.cfg", "--overwrite") == grown and len(study.calls) == 12


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--sweep=wrong", "NAME:A,B"),
        ("--sweep=wrnog:1,2", "did you mean --wrong"),
        ("--sweep=wrong:1,-2", "least value is 0"),
        ("--sweep=study:cnn,srkda", "cannot vary --study"),
        ("--seeds=0-2", "not a whole number"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(study, word, message):
    with pytest.raises(FlagError, match=message):
        launch.run([word])
    assert not study.calls and not list(Path().iterdir())


@pytest.mark.parametrize("wrong", [0, 7, 12, 40])
def test_single_runs_are_paired_by_photo(wrong):
    launch.run(["--output_dir=a"])
    launch.run([f"--wrong={wrong}", "--output_dir=b"])
    test = compared("a", "b")[1]["against_first"]
    photos = -(-wrong // 2)  # All got worse, so this is the sign test.
    expected = stats.binomtest(0, photos).pvalue if photos else 1
    assert (test["gain"], test["p"]) == pytest.approx((-wrong / 40, expected), abs=2e-4)
    assert (test["paired_by"], test["pairs"]) == ("photos", 20)


def test_results_of_the_first_release_can_be_compared():
    stored = (Path(__file__).parent / "data" / "results_v1.json").read_text()
    Path("old").mkdir()
    Path("old/results.json").write_text(stored)
    old, _ = compared("old", str(launch.run([])))
    assert old["figures"]["accuracy"]["mean"] == json.loads(stored)["accuracy"]
    with pytest.raises(FlagError, match="none holds no finished run"):
        compared("old", "none")


def test_predictions_stay_text_in_a_spreadsheet():
    with (launch.run(["--wrong=1"]) / "predictions.csv").open() as stream:
        assert list(csv.reader(stream))[1:3] == [
            ["0", "0", "'=a", "b", ""],
            ["0", "0", "b", "b", ""],
        ]


def test_the_worst_mistakes_are_the_surest_of_each_scene():
    scenes, answers = np.array([0, 0, 1, 2, 3]), np.array([1, 1, 1, 0, -1])
    confidences = np.array([0.8, 0.9, 0.6, 1, 0])
    predictions = Predictions("ab", scenes, scenes, 0 * scenes, answers, confidences)
    assert predictions.worst(9).tolist() == [1, 2, 4, 0]


def test_a_difference_within_the_seeds_spread_is_a_tie():
    reference, better, level = [0.90, 0.92, 0.91], [0.95, 0.96, 0.97], [0.92, 0.91, 0.93]
    p = [stats.ttest_rel(rates, reference).pvalue for rates in (better, level)]
    assert repeats.difference(better, reference) == f"+5.00, p = {p[0]:.3f}"
    assert repeats.difference(level, reference) == f"tie, p = {p[1]:.2f}"
    assert repeats.difference([0.99], [0.5]).startswith("tie")
    assert repeats.percent(reference) == "91.00 (1.00)"


def test_runs_keep_the_entries_and_notes_that_every_seed_has():
    runs = repeats.Runs(
        [
            {"rates": {"a": {"value": 0.5}, "rare": {"value": 1}}, "notes": ["Rough.", "3 wrong."]},
            {"rates": {"a": {"value": 0.7}}, "notes": ["Rough.", "2 wrong."]},
        ]
    )
    assert [(name, rate.accuracy) for name, rate in runs["rates"].items()] == [
        ("a", "60.00 (14.14)")
    ]
    shared, explanation = runs.notes()
    assert shared == "Rough." and "over 2 seeds" in explanation
