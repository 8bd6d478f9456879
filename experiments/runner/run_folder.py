"""The folder that a run writes to. Nothing of an earlier run is lost before a new one is whole."""

import contextlib
import dataclasses
import itertools
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from experiments import hosts, reports, settings
from experiments.runner import flagfiles
from experiments.runner.flagfiles import FlagError
from halftone_jax.cli import process
from halftone_jax.core import files, storage

DEFAULT_PARENT = Path("runs")
_INPUTS_VERSION = 1
_SUBFOLDERS = ("checkpoints", "tensorboard", "srkda", "cells", "sweep")
_ADVICE = "Choose another --output_dir or pass --overwrite"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """An absolute path that every process knows. Write there only if `hosts.is_first()`."""

    path: Path

    @property
    def flags(self) -> Path:
        return self.path / "flags.cfg"

    @property
    def inputs(self) -> Path:
        """A checksum of each file that the run reads."""
        return self.path / "inputs.json"

    @property
    def results(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / reports.RESULTS_FILE

    @property
    def model(self) -> Path:
        return self.path / storage.MODEL_FILE

    @property
    def checkpoints(self) -> Path:
        """For whatever a study needs to resume. It comes from the same flags and photos."""
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        """Give `logs.follow` a subfolder of this for each network."""
        return self.path / "tensorboard"

    @property
    def sweep(self) -> Path:
        """Holds a run folder for each combination of --sweep and --seeds."""
        return self.path / "sweep"

    @property
    def replacement(self) -> RunFolder:
        """Where a run with --overwrite works, until it has finished."""
        return RunFolder(self.path / ".replacement")

    def read_inputs(self) -> dict[str, str]:
        """The checksums, by each file's name."""
        with storage.reading(self.inputs):
            record = json.loads(self.inputs.read_bytes())
            version, checksums = int(record["version"]), {**record["files"]}
        if version > _INPUTS_VERSION:
            raise FlagError(f"{self.inputs} has format version {version}. Upgrade halftone-jax")
        return checksums

    def finished_with(self, study_settings: object) -> bool:
        """Whether the results are those of these settings, on however many devices."""
        if not self.results.exists():
            return False
        stored, texts = (
            reports.read_results(self.results)["flags"],
            settings.as_texts(study_settings),
        )
        return all(
            stored.get(name, texts[name]) == texts[name] for name in texts.keys() - {"cpu_devices"}
        )

    def has_saved_work(self) -> bool:
        saved = itertools.chain(
            (self.results, self.model), self.checkpoints.rglob("*"), self.sweep.rglob("*")
        )
        return any(path.is_file() for path in saved)


@dataclasses.dataclass(frozen=True)
class Job:
    """What is to be run.

    Attributes:
        study: Its name.
        settings: An instance of its `Settings`.
        axes: For the folder of a whole sweep, the values of each flag that it varies.
    """

    study: str
    settings: Any
    axes: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)


def new_folder(name: str) -> Path:
    """Makes runs/NAME-TIME."""
    stem, parent = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}", DEFAULT_PARENT.absolute()

    def make() -> str:
        parent.mkdir(exist_ok=True)
        attempts = itertools.count(1)
        while True:
            attempt = next(attempts)
            path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                return str(path)

    return Path(_decided_by_first(make))


@contextlib.contextmanager
def open_run(
    path: Path, job: Job, *, overwrite: bool, resume: bool
) -> Iterator[tuple[RunFolder, Any]]:
    """Yields the folder to work in and the settings to work with. The run ends up in `path`.

    An unfinished run is resumed, and a finished one needs `overwrite` or `resume`. With both, an
    unfinished replacement is resumed. If the run ends before it has saved anything, `path` is left
    as it was.
    """
    home = RunFolder(path)

    def settle() -> None:
        if hosts.is_first():
            _promote_replacement(home)
            _clear_false_start(folder)

    work, kept = _decided_by_first(lambda: _claim(home, job, overwrite=overwrite, resume=resume))
    folder = RunFolder(Path(work))
    with process.on_signal(settle):
        try:
            yield folder, settings.with_texts(job.settings, kept) if kept else job.settings
        finally:
            settle()


def _decided_by_first(decide: Callable[[], Any]) -> Any:
    """A refusal is shared too, so that no process waits for one that has quit."""
    outcome, refusal = None, ""
    if hosts.is_first():
        try:
            outcome = decide()
        except (ValueError, OSError) as error:
            refusal = str(error)
    outcome, refusal = hosts.share([outcome, refusal])
    if refusal:
        raise FlagError(refusal)
    return outcome


def _claim(home: RunFolder, job: Job, *, overwrite: bool, resume: bool) -> tuple[str, dict]:
    if home.path.exists() and not home.path.is_dir():
        raise FlagError(f"--output_dir={home.path} is a file, not a folder")
    _promote_replacement(home)
    folder = home
    try:
        inputs: dict[str, str] = (
            {} if job.axes else getattr(job.settings, "input_checksums", dict)()
        )
    except ValueError, OSError:
        with contextlib.suppress(OSError):
            home.path.rmdir()
        raise
    if home.path.exists() and any(home.path.iterdir()):
        _check_usable(home, overwrite=overwrite, resume=resume)
        folder = home.replacement if overwrite else home
        if overwrite and not (resume and folder.flags.exists()):
            shutil.rmtree(folder.path, ignore_errors=True)
        elif obstacle := _obstacle(folder, job, inputs):
            raise FlagError(f"cannot resume the run in {folder.path}: {obstacle}. {_ADVICE}")

    kept = settings.kept_texts(job.settings, _stored(folder)) if folder.flags.exists() else {}
    texts = {"study": job.study, **settings.as_texts(job.settings), **kept}
    files.write_text(folder.flags, flagfiles.to_text(texts, job.axes))
    if inputs:
        files.write_text(folder.inputs, json.dumps({"version": _INPUTS_VERSION, "files": inputs}))
    return str(folder.path), kept


def _check_usable(home: RunFolder, *, overwrite: bool, resume: bool) -> None:
    if home.flags.exists():
        if home.results.exists() and not (overwrite or resume):
            raise FlagError(
                f"{home.path} holds an earlier run's results; choose another --output_dir, or pass "
                "--overwrite to replace them or --resume to continue from its checkpoints"
                + ". Both together continue its unfinished replacement"
                * home.replacement.has_saved_work()
            )
    elif not overwrite:
        raise FlagError(f"{home.path} is not empty. {_ADVICE}")
    elif taken := [name for name in _SUBFOLDERS if (home.path / name).exists()]:
        raise FlagError(f"{home.path / taken[0]} belongs to no run; choose another --output_dir")


def _stored(folder: RunFolder) -> list[flagfiles.Argument]:
    return flagfiles.expand([f"--flagfile={folder.flags}"])


def _obstacle(folder: RunFolder, job: Job, inputs: Mapping[str, str]) -> str:
    """Why the job cannot continue the run in this folder; empty if it can."""
    stored = _stored(folder)
    if (varied := list(flagfiles.sweep_axes(stored))) != list(job.axes):
        then, now = (", ".join(names) or "nothing" for names in (varied, job.axes))
        return f"it varied {then}, and this one varies {now}"
    changes = settings.differences(job.study, job.settings, stored, ignore=job.axes)
    return "; ".join(changes) or _changed_inputs(folder, inputs)


def _changed_inputs(folder: RunFolder, now: Mapping[str, str]) -> str:
    if not folder.inputs.exists():  # The first release kept only their number, in its results.
        photos = folder.results.exists() and reports.read_results(folder.results).get("photos")
        count = photos["count"] + len(photos["skipped"]) if photos and now else len(now)
        return f"it had {count} photos, and now there are {len(now)}" * (count != len(now))
    then = folder.read_inputs()
    changed = sorted(name for name in then.keys() | now if then.get(name) != now.get(name))
    if not changed:
        return ""
    first = changed[0]
    how = "is new" if first not in then else "has changed" if first in now else "is gone"
    others = f", and {len(changed) - 1} more differ" * (len(changed) > 1)
    return f"it was made from other files ({first} {how}{others})"


def _promote_replacement(home: RunFolder) -> None:
    """Puts a finished replacement in place. Cut short at any step, it can be called again."""
    new = home.replacement
    if not new.results.exists():
        return
    if new.flags.exists():
        if home.flags.exists():
            _remove_outputs(home)
        new.flags.replace(home.flags)
    for path in sorted(new.path.rglob("*"), key=lambda path: path == new.results):
        if not path.is_dir():
            target = home.path / path.relative_to(new.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    shutil.rmtree(new.path)


def _remove_outputs(folder: RunFolder) -> None:
    report = folder.path / reports.REPORT_FILE
    text = report.read_text("utf-8", "replace") if report.exists() else ""
    figures = [folder.path / name for name in re.findall(r"^!\[.*\]\(([\w-]+\.png)\)$", text, re.M)]
    predictions = folder.path / reports.PREDICTIONS_FILE
    for path in folder.results, folder.model, folder.inputs, predictions, *figures, report:
        path.unlink(missing_ok=True)
    for name in _SUBFOLDERS:
        shutil.rmtree(folder.path / name, ignore_errors=True)


def _clear_false_start(folder: RunFolder) -> None:
    if folder.path.exists() and not folder.has_saved_work():
        _remove_outputs(folder)
        folder.flags.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            folder.path.rmdir()
