"""From a command line to a finished run of a study.

A study is a module in experiments/studies with a dataclass `Settings`, whose fields are its flags
(see experiments/settings.py), and a function `run(settings, folder: RunFolder) -> Report`.
Its docstring opens its report. If it has `tables(settings, runs: Runs) -> list[Table]`, that makes
the report's tables from the results: of one run, or of all those of --seeds.
"""

import argparse
import dataclasses
import functools
import importlib
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from experiments import hosts, reports, settings, studies
from experiments.repeats import Runs
from experiments.reports import Report
from experiments.runner import comparison, flagfiles, logs, run_folder, sweeps
from experiments.runner.flagfiles import Argument, FlagError
from experiments.runner.run_folder import Job, RunFolder
from experiments.settings import flag
from halftone_jax.cli import process
from halftone_jax.core.files import printable

_STUDIES_FOLDER = Path(studies.__file__).parent
STUDIES = {
    path.stem: ".".join(
        (studies.__name__, *path.relative_to(_STUDIES_FOLDER).with_suffix("").parts)
    )
    for path in (*sorted(_STUDIES_FOLDER.glob("*/*.py")), *sorted(_STUDIES_FOLDER.glob("[!_]*.py")))
    if path.parent == _STUDIES_FOLDER or b"\ndef run(" in path.read_bytes()
}
"""The module of each study. In a topic's folder, those without a `run` are helpers."""
_PLACES = ("output_dir", "overwrite", "resume", "report_copy", "coordinator", "process_id")
"""Flags that a report's command leaves out, because no result depends on them."""
_OF_THE_EXTRA = ("sklearn", "tensorboardX")
_USAGE = """Usage: python -m experiments.run --flagfile=experiments/configs/NAME.cfg [FLAGS]

Later flags win. --help after a flagfile lists the flags of its study.

Example:
  python -m experiments.run --flagfile=experiments/configs/srkda.cfg --photos=DIR --classes=guo
"""


@dataclasses.dataclass(frozen=True)
class Launch:
    """The flags of every study. They say what to run and where."""

    study: str = flag("srkda", "What to run.", choices=tuple(STUDIES))
    output_dir: Path | None = flag(None, "Where to write. By default, a new folder under runs/.")
    overwrite: bool = flag(False, "Replace an earlier run in --output_dir.")
    resume: bool = flag(
        False, "Continue a finished run in --output_dir; with --overwrite, its replacement."
    )
    report_copy: Path | None = flag(None, "Also write the report, without figures, to this .md.")
    seeds: str = flag("", "Repeat the run with each of these seeds, such as 0,1,2.")
    sweep: str = flag(
        "",
        "Repeat the run with each value of a flag: NAME:A,B, or NAME:A;B if the values have "
        "commas. Pass it once for each flag to vary.",
    )
    coordinator: str = flag("", "For several processes: HOST:PORT of process 0, or auto.")
    num_processes: int = flag(1, "How many processes share the run.", minimum=1)
    process_id: int = flag(0, "Which of them this is.", minimum=0)
    help: bool = flag(False, "List the study's flags.")

    def __post_init__(self) -> None:
        if self.resume and not self.output_dir:
            raise FlagError("--resume needs the --output_dir of the earlier run")
        if self.report_copy and self.report_copy.suffix != ".md":
            raise FlagError("--report_copy needs the name of a .md file")
        if self.process_id >= self.num_processes:
            raise FlagError("--process_id must be less than --num_processes")
        if self.num_processes > 1 and not self.coordinator:
            raise FlagError("--num_processes needs --coordinator=HOST:PORT")


def run(words: Sequence[str]) -> Path | None:
    """Runs a command line, given without the program's name, and returns the run's folder."""
    arguments = flagfiles.expand(["--help" if word == "-h" else word for word in words])
    values = settings.define_flags(Launch)
    settings.parse_flags(values, [argument for argument in arguments if argument.name == "study"])
    study = importlib.import_module(STUDIES[str(values["study"].value)])
    values = settings.define_flags(Launch, study.Settings)
    settings.parse_flags(values, arguments)
    launch = settings.from_flags(Launch, values)
    if launch.help:
        print(f"{_USAGE}\n{launch.study}: {study.__doc__}\n{values}")
        return None

    if "cpu_devices" in values and values["cpu_devices"].value:
        jax.config.update("jax_num_cpu_devices", values["cpu_devices"].value)
    hosts.connect(
        launch.coordinator, num_processes=launch.num_processes, process_id=launch.process_id
    )
    axes = flagfiles.sweep_axes(arguments)
    if fixed := axes.keys() & {"cpu_devices", *settings.define_flags(Launch)}:
        raise FlagError(f"--sweep cannot vary --{min(fixed)}")

    def job_with(changes: Sequence[Argument]) -> Job:
        settings.parse_flags(values, changes)
        return Job(launch.study, settings.from_flags(study.Settings, values))

    combinations = sweeps.combinations(axes)
    first, *_ = map(job_with, combinations.values())  # A bad value is refused before any work.
    names = (Path(value or "").stem for name, value, _ in arguments if name == "flagfile")
    path = launch.output_dir or run_folder.new_folder(next(names, launch.study))

    typed = flagfiles.as_typed(
        [argument for argument in arguments if argument.name not in _PLACES],
        paths=[name for name in values if values[name].flag_type() == "path"],
    )
    command = f"```sh\npython -m experiments.run {printable(typed)}\n```"
    run_job = functools.partial(_run_job, preface=[(study.__doc__ or "").strip(), command])

    def run_once(flags: object, folder: RunFolder) -> Report:
        report = study.run(flags, folder)
        if not hasattr(study, "tables"):
            return report
        tables = study.tables(flags, Runs([reports.as_stored(report.results)]))
        return dataclasses.replace(report, tables=tables)

    def run_sweep(flags: object, folder: RunFolder) -> Report:
        for name in sweeps.begun_first(list(combinations), folder.sweep):
            logs.info(f"{name}, one of {len(combinations)} runs")
            run_job(job_with(combinations[name]), run_once, folder.sweep / name, reuse=True)
        if not hosts.is_first():
            return Report({})
        runs = [run for name in combinations for run in comparison.load_runs(folder.sweep / name)]
        report = comparison.compare(runs)
        if list(axes) == ["seed"] and hasattr(study, "tables"):
            seeds = Runs([reports.read_results(RunFolder(run.path).results) for run in runs])
            tables = study.tables(flags, seeds)
            report = dataclasses.replace(report, tables=tables, notes=seeds.notes())
        return dataclasses.replace(
            report, results={**report.results, "sweep_runs": [*combinations]}
        )

    job, work = (dataclasses.replace(first, axes=axes), run_sweep) if axes else (first, run_once)
    report = run_job(job, work, path, overwrite=launch.overwrite, resume=launch.resume)
    if hosts.is_first():
        if launch.report_copy:
            reports.copy_without_figures(path / reports.REPORT_FILE, launch.report_copy)
        print(f"\n{report}\n\nWritten to {printable(str(path))}")
    return path


def compare(words: Sequence[str]) -> Path | None:
    """Runs the command line of `experiments.compare`, and returns the folder that it wrote."""
    parser = argparse.ArgumentParser(
        "python -m experiments.compare", description=comparison.__doc__
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="The folder of a run or a sweep.")
    parser.add_argument("--output_dir", help="An empty folder; by default a new one under runs/.")
    options = parser.parse_intermixed_args(words)
    for text in (*options.runs, options.output_dir or ""):
        flagfiles.check_local(text)
    folders = (Path(text).expanduser() for text in options.runs)
    report = comparison.compare([run for folder in folders for run in comparison.load_runs(folder)])
    path = (
        Path(options.output_dir).expanduser()
        if options.output_dir
        else run_folder.new_folder("compare")
    )
    if path.exists() and any(path.iterdir()):
        raise FlagError(f"{path} is not empty; choose another --output_dir")
    reports.write_report(report, path / "comparison.json", study="comparison")
    print(f"{report}\n\nWritten to {printable(str(path))}")
    return path


def _run_job(
    job: Job,
    work: Callable[[Any, RunFolder], Report],
    path: Path,
    *,
    preface: Sequence[str],
    overwrite: bool = False,
    resume: bool = False,
    reuse: bool = False,
) -> Report | None:
    """With `reuse`, a run that has finished with these flags is checked, and left as it is."""
    with run_folder.open_run(path, job, overwrite=overwrite, resume=resume or reuse) as opened:
        folder, flags = opened
        if reuse and hosts.share(hosts.is_first() and folder.finished_with(flags)):
            return None
        if folder.has_saved_work():
            logs.info(f"continuing from {folder.path}")
        start = time.perf_counter()
        report = work(flags, folder)
        if hosts.is_first():
            reports.write_report(
                report,
                folder.results,
                study=job.study,
                preface=preface,
                flags=settings.as_texts(flags),
                seconds=time.perf_counter() - start,
                jax={"version": jax.__version__, "devices": [d.device_kind for d in jax.devices()]},
            )
    return report


def silence_libraries() -> None:
    """Besides raising an error, Orbax logs it, and each read still under way prints a traceback."""
    if not _is_debugging():
        for library in "absl", "asyncio":
            logging.getLogger(library).setLevel(logging.CRITICAL)
        sys.unraisablehook = lambda _: None


def _is_debugging() -> bool:
    return os.environ.get("JAX_TRACEBACK_FILTERING") == "off"


def main(command: Callable[[Sequence[str]], object] = run) -> None:
    """Runs a command on this process's arguments, with an error as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a path.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        process.die_of_closed_pipe()
    except ModuleNotFoundError as error:
        if _is_debugging() or str(error.name).partition(".")[0] not in _OF_THE_EXTRA:
            raise
        sys.exit('error: this study needs pip install ".[experiments]"')
    except (ValueError, OSError) as error:
        if _is_debugging():
            raise
        sys.exit(f"error: {printable(str(error))}")
