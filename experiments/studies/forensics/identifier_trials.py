"""Tries `identify` on turned, cropped, compressed and foreign halftones, and on what is none."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import halftone_jax as hj
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import other_programs, trials
from experiments.studies.forensics.held_out import held_out_cases
from experiments.studies.forensics.trials import Case, Outcome
from halftone_jax.data import augmentation
from halftone_jax.forensics.identify import identifier

TRIALS = {
    "classes": "the 24 classes",
    "catalog": "the whole catalog, any orientation",
    "crops": "the 24 classes, 64x64 crops that are 10% to 90% white",
    "jpeg": "the 24 classes, JPEG at quality 75",
    "enlarged": "the 24 classes, enlarged 2x to 4x",
    "framed": "the 24 classes, on a page of text",
    "programs": "made by other programs",
    "non_halftones": "non-halftones called not_halftone",
    "strangers": "other methods not called known",
    "resampled": "the 24 classes, resampled or rescanned, given no wrong name",
}


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    size: int = flag(256, "Photos are resized and cropped to this side.", minimum=64, maximum=4096)
    models: tuple[str, ...] = flag(("shipped",), "Folders of runs, or shipped.")
    trials: tuple[str, ...] = flag(tuple(TRIALS), "Which to run.", choices=tuple(TRIALS))
    program_photos: int = flag(24, "How many of the photos the other programs get.", minimum=1)
    labels: Path | None = flag(None, "A CSV of further files: columns file, method and scan.")


def run(settings: Settings, folder: RunFolder) -> Report:
    models = [
        identifier.shipped() if name == "shipped" else hj.load_model(Path(name).expanduser())
        for name in settings.models
    ]
    labelled = list(other_programs.labelled_cases(settings.labels)) if settings.labels else []
    reader = PhotoReader(settings, min_scenes=1)
    photos = reader.read_all()
    cases_of = _trials(photos.pixels, settings)
    outcomes: dict[str, list[Outcome]] = {}
    for trial in logs.progress(settings.trials, "trials", unit="trial"):
        cases = (case._replace(scene=photos.scenes[case.scene]) for case in cases_of[trial]())
        outcomes[trial] = trials.judge(cases, models)

    confident = [
        [right for outcome in column for right in outcome.confident_names()]
        for column in zip(*outcomes.values(), strict=True)
    ]
    rows: list[list[object]] = [
        [TRIALS[trial], len(row[0].cases), *(outcome.accuracy() for outcome in row)]
        for trial, row in outcomes.items()
    ]
    shares = (
        f"{100 * np.mean(names):.2f} of {len(names)}" if names else "-" for names in confident
    )
    rows.append(["known answers over 0.9 that are right", "", *shares])
    names = [Path(name).name for name in settings.models]
    tables = [Table("Right answers, % (95% interval)", ["Trial", "Pages", *names], rows)]
    for kind, in_catalog in (("in", True), ("outside", False)):
        if chosen := [c for c in labelled if (c.expected != trials.NOT_KNOWN) == in_catalog]:
            outcomes[f"labelled_{kind}"] = row = trials.judge(chosen, models)
            counts = [outcome.by_group() for outcome in row]
            lines = [[g, *("{} of {}".format(*count[g]) for count in counts)] for g in counts[0]]
            tables.append(Table(f"Labelled files {kind} the catalog", ["Folder", *names], lines))
    details = {
        trial: [
            {
                "accuracy": o.accuracy(),
                "by_group": o.by_group(),
                "mistakes": o.mistakes(),
                "confident_mistakes": o.confident_names().count(False),
            }
            for o in row
        ]
        for trial, row in outcomes.items()
    }
    first = outcomes[settings.trials[0]][0].accuracy().value
    notes = other_programs.unknown_labels(settings.labels) if settings.labels else []
    return Report({"accuracy": first, "trials": details}, tables, [*reader.notes(), *notes])


def _trials(photos: np.ndarray, settings: Settings) -> dict[str, Callable[[], Iterable[Case]]]:
    random = np.random.default_rng(settings.seed)
    classes = list(trials.catalog_cases(random, photos, hj.GUO_CLASSES))
    others = [name for name in hj.METHODS if name not in hj.GUO_CLASSES]
    few = photos[: settings.program_photos]
    return {
        "classes": lambda: classes,
        "catalog": lambda: trials.changed(
            random,
            itertools.chain(classes, trials.catalog_cases(random, photos, others)),
            augmentation.turned,
        ),
        "crops": lambda: trials.changed(random, classes, trials.cropped),
        "jpeg": lambda: trials.changed(random, classes, trials.as_jpeg),
        "enlarged": lambda: trials.changed(random, classes, trials.enlarged),
        "framed": lambda: trials.changed(random, classes[::5], trials.framed),
        "programs": lambda: other_programs.program_cases(few),
        "non_halftones": lambda: trials.non_halftone_cases(random, photos),
        "strangers": lambda: itertools.chain(
            held_out_cases(photos),
            other_programs.command_cases(photos, other_programs.HILBERT),
            trials.other_method_cases(random, photos),
        ),
        "resampled": lambda: trials.resampled_cases(random, classes),
    }
