"""The folder that a run writes to. Nothing of an earlier run is replaced unasked."""

import contextlib
import dataclasses
import itertools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from experiments import hosts, settings
from experiments.runner.flagfiles import UsageError
from halftone_jax.cli import process
from halftone_jax.core import files, storage

DEFAULT_PARENT = Path("runs")


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """An absolute path that every process knows. Write there only if `hosts.is_first()`."""

    path: Path

    @property
    def flags(self) -> Path:
        return self.path / "flags.cfg"

    @property
    def results(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "results.json"

    @property
    def model(self) -> Path:
        return self.path / storage.MODEL_FILE

    @property
    def checkpoints(self) -> Path:
        """For whatever a study needs to resume. If it exists, it comes from the same flags."""
        return self.path / "checkpoints"

    @property
    def replaced(self) -> Path:
        """Where the run that is being overwritten waits, until the new one has made something."""
        return self.path / ".replaced"

    @contextlib.contextmanager
    def undoing_a_false_start(self) -> Iterator[None]:
        """If the run ends before it has made anything, puts the folder back as it was."""
        settle = self._settle if hosts.is_first() else lambda: None
        with process.on_signal(settle):
            try:
                yield
            finally:
                settle()

    def _settle(self) -> None:
        if not any(path.exists() for path in (self.results, self.model, self.checkpoints)):
            self._undo()
        shutil.rmtree(self.replaced, ignore_errors=True)

    def _undo(self) -> None:
        if self.replaced.exists():
            self.flags.unlink()
            for path in self.replaced.iterdir():
                path.rename(self.path / path.name)
        elif list(self.path.iterdir()) == [self.flags]:
            self.flags.unlink()
            self.path.rmdir()


def open_run(
    path: Path | None,
    *,
    name: str,
    study: str,
    study_settings: object,
    overwrite: bool,
    resume: bool,
) -> RunFolder:
    """Claims `path`, or a new folder runs/NAME-TIME, and writes the flags there.

    An unfinished run is resumed. A finished one needs `overwrite` or `resume`.
    """
    claimed, refusal = "", ""
    if hosts.is_first():
        try:
            folder = RunFolder(path or _new_folder(name))
            _make_way(folder, study, study_settings, overwrite=overwrite, resume=resume)
            files.write_text(folder.flags, settings.to_flagfile(study, study_settings))
            claimed = str(folder.path)
        except (UsageError, OSError) as error:
            refusal = str(error)
    claimed, refusal = hosts.share([claimed, refusal])  # So that none waits for one that has quit.
    if refusal:
        raise UsageError(refusal)
    return RunFolder(Path(claimed))


def _new_folder(name: str) -> Path:
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    DEFAULT_PARENT.mkdir(exist_ok=True)
    attempts = itertools.count(1)
    while True:
        attempt = next(attempts)
        path = DEFAULT_PARENT.absolute() / (stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            return path


def _make_way(
    folder: RunFolder, study: str, study_settings: object, *, overwrite: bool, resume: bool
) -> None:
    if folder.path.exists() and not folder.path.is_dir():
        raise UsageError(f"--output_dir={folder.path} is a file, not a folder")
    if not folder.path.exists() or not any(folder.path.iterdir()):
        return
    if overwrite:
        shutil.rmtree(folder.replaced, ignore_errors=True)
        folder.replaced.mkdir()
        earlier = folder.flags, folder.results, folder.model, folder.checkpoints
        for path in earlier if folder.flags.exists() else ():
            if path.exists():
                path.rename(folder.replaced / path.name)
    elif not folder.flags.exists():
        raise UsageError(
            f"{folder.path} is not empty; choose another --output_dir or pass --overwrite"
        )
    elif folder.results.exists() and not resume:
        raise UsageError(
            f"{folder.path} holds an earlier run's results; choose another --output_dir, or pass "
            "--overwrite to replace them or --resume to continue from its checkpoints"
        )
    elif changes := settings.differences(study, study_settings, folder.flags):
        raise UsageError(
            f"cannot resume the run in {folder.path}: {'; '.join(changes)}. "
            "Choose another --output_dir or pass --overwrite"
        )
