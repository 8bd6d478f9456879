"""Flags, the run folder and reports, through a study that does no work."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from experiments import metrics, reports
from experiments.runner import launch
from experiments.runner.flagfiles import UsageError
from experiments.settings import flag


@dataclasses.dataclass(frozen=True)
class Settings:
    count: int = flag(1, "", minimum=1)
    rates: tuple[float, ...] = flag((0.5,), "")
    word: str = flag("", "")
    place: Path | None = flag(None, "")
    loud: bool = flag(True, "")
    fail: bool = flag(False, "", may_change=True)


def study(settings, folder):
    if settings.word == "unusable":
        raise ValueError("unusable")
    resumed = folder.checkpoints.exists()
    folder.checkpoints.mkdir(exist_ok=True)
    if settings.fail:
        raise KeyboardInterrupt
    return reports.Report(
        {"resumed": resumed, "rates": np.array(settings.rates)}, notes=[settings.word]
    )


@pytest.fixture(autouse=True)
def idle_study(monkeypatch, tmp_path):
    module = types.SimpleNamespace(Settings=Settings, run=study)
    monkeypatch.setitem(sys.modules, "experiments.studies.zeng.srkda", module)
    monkeypatch.chdir(tmp_path)


def results(*words):
    return reports.read_results(launch.run(words) / "results.json")


def flagfile(text, encoding="utf-8"):
    Path("my.cfg").write_bytes(text.encode(encoding))
    return "--flagfile=my.cfg"


def test_a_flagfile_from_windows_and_the_command_line_after_it():
    text = '--count=3\r\n  # why\r\n\r\n--rates = 1, 2\r\n--word="a # b" \r\n--noloud\r\n--count=4'
    flags = results(flagfile(text, "utf-8-sig"), "--place", "é")["flags"]
    assert flags == {
        "count": "4",
        "rates": "1.0,2.0",
        "word": "a # b",
        "place": str(Path.cwd() / "é"),
        "loud": "false",
        "fail": "false",
    }
    assert results(flagfile("--count=3", "utf-8-sig"), "--count=5")["flags"]["count"] == "5"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--cuont=2", "--cuont; did you mean --count"),
        ("count=2", "'count=2'"),
        ("--loud false", "'--loud false'"),
        ("--word=a --count=2", "'--count=2'"),
        ("--word=a  # why", "'# why'"),
        ("--count=2 oops", "'2 oops' is not a whole number"),
        ("--count=0", "least value is 1"),
        ("--count", "needs a value"),
        ("--rates=", "at least one"),
        ("--rates=nan", "finite"),
        ("--study=srdka", "'srdka' is not one of"),
        ("--flagfile=my.cfg", "includes itself"),
        ("--flagfile=none.cfg", "none.cfg"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(UsageError, match=f"my.cfg, line 2: .*{message}"):
        launch.run([flagfile(f"--count=2\n{line}\n")])
    assert not Path("runs").exists()


def test_the_command_ends_with_one_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run", flagfile("--count=2", "utf-16")])
    with pytest.raises(SystemExit, match=r"^error: the flagfile my\.cfg is not UTF-8"):
        launch.main()


def test_an_empty_flagfile_is_refused():
    with pytest.raises(UsageError, match="is empty"):
        launch.run([flagfile("\r\n")])


def test_help_lists_the_studys_flags(capsys):
    assert launch.run(["--help"]) is None
    text = capsys.readouterr().out
    assert "Example:" in text and "(default: '0.5')" in text.partition("--rates")[2]


def test_the_saved_flags_repeat_a_run_in_a_new_folder():
    first = launch.run(["--word= x --y", "--rates=1e-7,3", "--place=a b", "--loud=false"])
    second = launch.run([f"--flagfile={first / 'flags.cfg'}"])
    assert (second / "flags.cfg").read_text() == (first / "flags.cfg").read_text()
    assert len({first, second, launch.run([]), launch.run([])}) == 4


def test_results_are_replaced_only_when_asked():
    assert not results("--output_dir=out")["resumed"]
    before = Path("out/results.json").read_bytes()
    with pytest.raises(UsageError, match="--overwrite"):
        launch.run(["--output_dir=out"])
    assert Path("out/results.json").read_bytes() == before
    assert results("--output_dir=out", "--resume")["resumed"]
    Path("out/mine.txt").touch()
    assert not results("--output_dir=out", "--overwrite", "--count=2")["resumed"]
    assert Path("out/mine.txt").exists()


def test_somebody_elses_folder_is_left_alone():
    Path("report.md").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        launch.run(["--output_dir=."])
    with pytest.raises(UsageError, match="is a file"):
        launch.run(["--output_dir=report.md"])


def test_an_interrupted_run_resumes_only_with_its_own_flags():
    with pytest.raises(KeyboardInterrupt):
        launch.run(["--output_dir=out", "--fail"])
    with pytest.raises(UsageError, match="--count was '1' and is now '2'"):
        launch.run(["--output_dir=out", "--count=2"])
    assert results("--output_dir=out")["resumed"]


def test_a_failed_run_leaves_nothing_and_loses_nothing():
    with pytest.raises(ValueError, match="unusable"):
        launch.run(["--output_dir=out", "--word=unusable"])
    assert not Path("out").exists()
    launch.run(["--output_dir=out"])
    before = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    with pytest.raises(ValueError, match="unusable"):
        launch.run(["--output_dir=out", "--word=unusable", "--overwrite"])
    assert {path: path.read_bytes() for path in Path("out").glob("*.*")} == before


def test_a_full_disk_during_the_report_keeps_the_earlier_run(monkeypatch):
    class Unsaveable:
        def savefig(self, path):
            raise OSError(28, "No space left on device")

    launch.run(["--output_dir=out"])
    before = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    report = reports.Report({}, notes=["new"], figures={"plot": Unsaveable()})
    monkeypatch.setattr(sys.modules["experiments.studies.zeng.srkda"], "run", lambda *_: report)
    with pytest.raises(OSError, match="No space"):
        launch.run(["--output_dir=out", "--overwrite", "--count=2"])
    assert {path: path.read_bytes() for path in Path("out").glob("*.*")} == before


def test_ctrl_c_puts_an_overwritten_run_back():
    Path("out").mkdir()
    before = {Path("out/flags.cfg"): b"--study=quality\n", Path("out/results.json"): b"{}"}
    for path, content in before.items():
        path.write_bytes(content)
    code = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import experiments.studies.forensics.quality as study
study.run = lambda *_: signal.raise_signal(signal.SIGINT)
runpy.run_module("experiments.run", run_name="__main__")
"""
    words = [sys.executable, "-c", code, "--study=quality", "--output_dir=out", "--overwrite"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    ended = subprocess.run(words, capture_output=True, env=environment)
    assert (ended.returncode, ended.stderr) == (-signal.SIGINT, b"")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_users_text_stays_text(capsys):
    folder = launch.run(["--word=<img src=x>\x1b[2J"])
    assert "\x1b" not in capsys.readouterr().out
    assert r"\<img src=x\>" in (folder / "report.md").read_text()


def test_old_results_open_and_newer_ones_are_refused():
    old = reports.read_results(Path(__file__).parent / "data" / "results_v1.json")
    assert old["accuracy"] == np.mean(np.diag(old["confusion"]) / np.sum(old["confusion"], 1))
    Path("new.json").write_text(json.dumps({**old, "version": 2}))
    with pytest.raises(ValueError, match="version 2"):
        reports.read_results(Path("new.json"))


def test_accuracy_is_the_mean_of_the_classes_rates():
    labels, predictions = [0, 0, 0, 0, 1], [0, 0, 0, 1, 0]
    assert metrics.accuracy(labels, predictions, range(5)).value == 0.375
    assert metrics.confusion_matrix(labels, predictions, 2).tolist() == [[3, 1], [1, 0]]


@pytest.mark.parametrize("wrong", [0, 20, 200])
def test_copies_of_a_photo_do_not_narrow_the_interval(wrong):
    scenes = np.repeat(np.arange(200), 6)
    accuracy = metrics.accuracy(0 * scenes, scenes < wrong, scenes)
    expected = stats.binomtest(200 - wrong, 200).proportion_ci()
    assert (accuracy.low, accuracy.high) == pytest.approx(expected, abs=1e-3)


def test_intervals_cover_the_truth_when_errors_cluster():
    random = np.random.default_rng(0)
    scenes, labels = np.divmod(np.arange(600), 6)
    covered = []
    for _ in range(400):
        wrong = random.random(600) < random.beta(0.2, 1.8, 100)[scenes]
        accuracy = metrics.accuracy(labels, labels + wrong, scenes)
        covered.append(accuracy.low <= 0.9 <= accuracy.high)
    assert 0.93 <= np.mean(covered) <= 0.99
