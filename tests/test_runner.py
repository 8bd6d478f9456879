"""Flags, the run folder and reports, through a study that does no work."""

import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
import time
import types
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src.clusters import ClusterEnv
from scipy import stats
from tensorboardX.proto.event_pb2 import Event

from experiments import datasets, hosts, metrics, reports
from experiments.runner import flagfiles, launch, logs
from experiments.runner.flagfiles import FlagError
from experiments.settings import flag

CONFIGS = Path(__file__).parents[1] / "experiments" / "configs"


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
    (folder.checkpoints / "state").write_text(str(settings.count))
    if settings.fail:
        raise KeyboardInterrupt
    return reports.Report(
        {"resumed": resumed, "rates": np.array(settings.rates)}, notes=[settings.word]
    )


@pytest.fixture(autouse=True)
def idle_study(monkeypatch, tmp_path):
    module = types.SimpleNamespace(Settings=Settings, run=study, __doc__="Does nothing.")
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
    with pytest.raises(FlagError, match=f"my.cfg, line 2: .*{message}"):
        launch.run([flagfile(f"--count=2\n{line}\n")])
    assert not Path("runs").exists()


def test_the_command_ends_with_one_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run", flagfile("--count=2", "utf-16")])
    with pytest.raises(SystemExit, match=r"^error: the flagfile my\.cfg is not UTF-8"):
        launch.main()


def test_an_empty_flagfile_is_refused():
    with pytest.raises(FlagError, match="is empty"):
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
    with pytest.raises(FlagError, match="--overwrite"):
        launch.run(["--output_dir=out"])
    assert Path("out/results.json").read_bytes() == before
    assert results("--output_dir=out", "--resume")["resumed"]
    Path("out/mine.txt").touch()
    assert not results("--output_dir=out", "--overwrite", "--count=2")["resumed"]
    assert Path("out/mine.txt").exists()


def test_somebody_elses_folder_is_left_alone():
    Path("report.md").write_text("mine")
    with pytest.raises(FlagError, match="not empty"):
        launch.run(["--output_dir=."])
    with pytest.raises(FlagError, match="is a file"):
        launch.run(["--output_dir=report.md"])
    Path("checkpoints").mkdir()
    with pytest.raises(FlagError, match="checkpoints belongs to no run"):
        launch.run(["--output_dir=.", "--overwrite"])


def test_an_interrupted_run_resumes_only_with_its_own_flags():
    with pytest.raises(KeyboardInterrupt):
        launch.run(["--output_dir=out", "--fail"])
    with pytest.raises(FlagError, match="--count was '1' and is now '2'"):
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


def contents(folder="out"):
    paths = (path for path in Path(folder).rglob("*") if ".replacement" not in path.parts)
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_overwrite_leaves_the_earlier_run_whole(number):
    launch.run(["--output_dir=out"])
    before = contents()
    code = f"""
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import experiments.studies.forensics.quality as study
def run(settings, folder):
    folder.checkpoints.mkdir()
    if {number == signal.SIGKILL}:
        folder.model.write_text("half trained")
    signal.raise_signal({number})
study.run = run
runpy.run_module("experiments.run", run_name="__main__")
"""
    words = [sys.executable, "-c", code, "--study=quality", "--output_dir=out", "--overwrite"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    ended = subprocess.run(words, capture_output=True, env=environment)
    assert (ended.returncode, ended.stderr) == (-number, b"")
    assert contents() == before
    assert Path("out/.replacement").exists() == (number == signal.SIGKILL)
    assert not results("--output_dir=out", "--overwrite")["resumed"]
    assert not Path("out/.replacement").exists() and not Path("out/model.npz").exists()


def test_an_interrupted_overwrite_continues_if_asked():
    launch.run(["--output_dir=out"])
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        launch.run(["--output_dir=out", "--overwrite", "--count=2", "--fail"])
    assert contents() == before
    with pytest.raises(FlagError, match="--count was '2' and is now '1'"):
        launch.run(["--output_dir=out", "--overwrite", "--resume"])
    assert results("--output_dir=out", "--overwrite", "--resume", "--count=2")["resumed"]
    assert Path("out/checkpoints/state").read_text() == "2"


@pytest.mark.parametrize("renames", range(4))
def test_a_replacement_that_was_cut_short_is_completed(renames, monkeypatch):
    launch.run(["--output_dir=out"])
    replace, moved = Path.replace, []

    def until_the_power_fails(source, target):
        if ".replacement" not in Path(target).parts:
            if len(moved) == renames:
                raise KeyboardInterrupt
            moved.append(target)
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", until_the_power_fails)
        launch.run(["--output_dir=out", "--overwrite", "--count=2"])
    assert not Path("out/results.json").exists()  # The mixture never passes for a finished run.
    with pytest.raises(FlagError, match="earlier run's results"):
        launch.run(["--output_dir=out"])
    assert reports.read_results(Path("out/results.json"))["flags"]["count"] == "2"
    assert Path("out/checkpoints/state").read_text() == "2"
    assert "--count=2" in Path("out/flags.cfg").read_text()


def test_an_overwrite_leaves_no_figure_of_the_earlier_run(monkeypatch):
    drawn = types.SimpleNamespace(savefig=lambda path: path.write_text("plot"))
    with monkeypatch.context() as patch:
        report = reports.Report({}, figures={"mistakes": drawn})
        patch.setattr(sys.modules["experiments.studies.zeng.srkda"], "run", lambda *_: report)
        launch.run(["--output_dir=out"])
    Path("out/mine.png").touch()
    launch.run(["--output_dir=out", "--overwrite"])
    assert [path.name for path in Path("out").glob("*.png")] == ["mine.png"]


@pytest.fixture
def photo_study(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class PhotoStudy(Settings, datasets.PhotoSettings):
        novelty: bool = flag(True, "", formerly=False)

    monkeypatch.setattr(sys.modules["experiments.studies.zeng.srkda"], "Settings", PhotoStudy)
    Path("photos").mkdir()
    for name in "abc":
        Path(f"photos/{name}.png").write_text(name)
    return ["--photos=photos", "--output_dir=out"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("photos/b.png").write_text("other"), "b.png has changed"),
        (lambda: Path("photos/b.png").unlink(), "b.png is gone"),
        (lambda: Path("photos/d.png").write_text("d"), "d.png is new"),
    ],
)
def test_no_study_resumes_on_other_photos(photo_study, change, message):
    launch.run(photo_study)
    Path("photos/a.png").write_text("a")  # A new date is no change.
    assert results(*photo_study, "--resume")["resumed"]
    before = contents()
    change()
    with pytest.raises(FlagError, match=message):
        launch.run([*photo_study, "--resume"])
    assert contents() == before


def test_a_run_resumes_on_its_folder_however_that_is_spelt(photo_study):
    first = results(*photo_study)
    Path("link").symlink_to("photos")
    for spelling in "out/../photos", "link":
        again = results(*photo_study, f"--photos={spelling}", "--resume")
        assert again["resumed"] and again["flags"] == first["flags"]
    Path("photos").copy("copy")
    with pytest.raises(FlagError, match="--photos was"):
        launch.run([*photo_study, "--photos=copy", "--resume"])


def test_a_run_of_the_first_release_resumes_as_it_began(photo_study):
    Path("out/checkpoints").mkdir(parents=True)
    Path("out/flags.cfg").write_text(f"--study=srkda\n--photos={Path.cwd()}/photos\n--place=\n")
    with pytest.raises(FlagError, match="--split_seed was '' and is now '4'"):
        launch.run([*photo_study, "--split_seed=4"])
    for _ in range(2):
        resumed = results(*photo_study, "--resume")
        assert resumed["resumed"] and resumed["flags"]["novelty"] == "false"
    Path("out/inputs.json").unlink()
    photos = {"count": 3, "skipped": ["d.png"]}
    Path("out/results.json").write_text(json.dumps({**resumed, "photos": photos}))
    with pytest.raises(FlagError, match="it had 4 photos, and now there are 3"):
        launch.run([*photo_study, "--resume"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--place=", "--place needs a value"),
        ("--output_dir=", "--output_dir needs a value"),
        ("--output_dir=gs://bucket/run", "not a local path"),
        ("--place=s3://bucket/photos", "not a local path"),
        ("--flagfile=gs://bucket/my.cfg", "not a local path"),
    ],
)
def test_a_path_must_be_given_and_local(word, message):
    with pytest.raises(FlagError, match=message):
        launch.run([word])
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("variables", "devices"),
    [
        ({"SLURM_STEP_NUM_NODES": "2"}, None),
        ({"SLURM_STEP_NUM_NODES": "1"}, [1]),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, [1]),
    ],
)
def test_auto_listens_on_one_address_and_leaves_no_gpu_idle(variables, devices, monkeypatch):
    """Nothing is detected and nothing listens: both calls are mocks with JAX's signatures."""
    detect = mock.create_autospec(ClusterEnv.auto_detect_unset_distributed_params)
    detect.return_value = "127.0.0.1:9", 2, 1, [1]
    monkeypatch.setattr(ClusterEnv, "auto_detect_unset_distributed_params", detect)
    initialize = mock.create_autospec(jax.distributed.initialize)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with mock.patch.dict(os.environ, variables):
        hosts.connect("auto", num_processes=1, process_id=0)
    initialize.assert_called_once_with(
        *("127.0.0.1:9", 2, 1),
        local_device_ids=devices,
        coordinator_bind_address="127.0.0.1:9",
        cluster_detection_method="deactivate",
    )
    detect.return_value = None, None, None, None
    with pytest.raises(ValueError, match="found no cluster"):
        hosts.connect("auto", num_processes=1, process_id=0)


def test_kill_ends_a_run_with_a_coordinator():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    code = f"""
import os, signal, time
from experiments import hosts
hosts.connect("{address}", num_processes=1, process_id=0)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(2)
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1])
    assert ended.returncode == -signal.SIGTERM


def test_curves_reach_tensorboard_while_training_goes_on():
    def scalars():
        [path] = Path("events").iterdir()
        data, found = path.read_bytes(), []
        while data:  # Each record is a length, a checksum, an event and another checksum.
            length = int.from_bytes(data[:8], "little")
            event = Event.FromString(data[12 : 12 + length])
            found += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
            data = data[16 + length :]
        return found

    def training():
        yield {"step": 5, "loss": 0.5}
        for _ in range(600):
            if scalars():
                break
            time.sleep(0.05)
        yield {"step": 10, "loss": 0.25 * len(scalars())}

    logs.follow([{"step": 5, "loss": 9}], Path("events"), steps=10)  # An earlier attempt.
    assert len(logs.follow(training(), Path("events"), steps=10)) == 2
    assert scalars() == [(5, "loss", 0.5), (10, "loss", 0.25)]


def test_the_time_left_ignores_the_steps_before_a_resume(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])

    def training():
        yield {"step": 9000}
        for step in 9060, 9120:
            clock[0] += 60
            yield {"step": step}

    logs.follow(training(), Path("events"), steps=9720)
    assert "9120/9720 [02:00<10:00" in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.cfg")), ids=lambda path: path.stem)
def test_no_flagfile_names_the_files_of_one_corpus(path):
    assert "photo_patterns" not in [flag.name for flag in flagfiles.expand([f"--flagfile={path}"])]


def test_users_text_stays_text(capsys):
    folder = launch.run(["--word=<img src=x>\x1b[2J"])
    assert "\x1b" not in capsys.readouterr().out
    assert r"\<img src=x\>" in (folder / "report.md").read_text()


def test_a_report_states_its_command_without_this_machines_folders(tmp_path):
    flagfile("--count=2")
    folder = launch.run(
        [
            *(f"--flagfile={tmp_path}/my.cfg", "--place", str(tmp_path), "--noloud"),
            *("--word=two words", f"--output_dir={tmp_path}/run", "--report_copy=out/copy.md"),
        ]
    )
    command = "python -m experiments.run --flagfile=my.cfg --place=DIR --noloud '--word=two words'"
    expected = f"# srkda\n\nDoes nothing.\n\n```sh\n{command}\n```\n\ntwo words\n"
    assert Path("out/copy.md").read_text() == (folder / "report.md").read_text() == expected
    shipped = flagfiles.expand([f"--flagfile={CONFIGS / 'srkda.cfg'}"])
    assert flagfiles.as_typed(shipped, paths=[]) == "--flagfile=experiments/configs/srkda.cfg"


def test_the_copy_of_a_report_has_no_figures():
    Path("report.md").write_text("# A\n\nText.\n\n![a](a.png)\n\n![b](b.png)\n")
    reports.copy_without_figures(Path("report.md"), Path("copy.md"))
    assert Path("copy.md").read_text() == "# A\n\nText.\n"


def test_a_missing_extra_is_one_line(monkeypatch):
    monkeypatch.delenv("JAX_TRACEBACK_FILTERING", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(SystemExit, match=r"needs pip install .*experiments"):
        launch.main(lambda _: logs.follow([], Path("events"), steps=1))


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
