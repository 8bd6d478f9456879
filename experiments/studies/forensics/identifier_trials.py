"""The model card: `identify` on turned, cropped and foreign halftones, and on what is none.

`identify` counts 3x4 patterns and pixel pairs in a region's busiest 64x64 tiles. A network of 0.9
million weights scores them in all eight orientations. Local patterns cannot tell similar screens or
class matrices apart, so the dots are also folded onto each period and checked outright. Repetition
tells a large tile of noise from DBS and random dither.

It has three known limits. `bayer_8` and `bayer_16` differ by 1/256 of a tone, so at 64x64 the
second is mostly called the first. JPEG hides the dots of more than four grays. A single flat tone
can settle into a pattern that several methods share.
"""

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
from experiments.studies.forensics import held_out, other_programs, trials
from experiments.studies.forensics.trials import Case, Claim, Outcome
from halftone_jax.data import augmentation, varied_methods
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
    "varied": "methods as programs vary them, given the right family",
    "hard_tones": "the 24 classes on very dark photos and ramps, given the right family",
    "held_out": "three kinds kept out of training, given the right family",
}
_BY_KIND = "varied", "hard_tones", "held_out"
_CONFIDENCES = 0, 0.6, 0.75, 0.9, 0.99, 1
_NOTES = [
    "Rates are means over methods, with 95% intervals by photo. Where a name is expected, any "
    "other verdict is a miss. A variant may get the name of the method that it varies.",
    "The other programs are Pillow, ImageMagick, netpbm, tiffdither, ffmpeg and the package "
    "dithering, as far as they are installed. The other methods are Guo and Liu's 16x16 and "
    "Lippens and Philips's dot diffusions, pamditherbw -hilbert, newly drawn screens, and kernels "
    "with a weight 0.1 or more from every known kernel's. The first two were never trained on, "
    "but were run during development. Varied methods, text and graphics come from the generators "
    "that training uses, with other seeds. The held-out kinds are Li and Mould's contrast-aware "
    "diffusion, Ostromoukhov and Hersch's stochastic clustered dots, and a circular screen.",
    "The shipped model is that of experiments/configs/identifier.cfg. A fifth of its pictures are "
    "drawn, and the rest come from the 975 photos of the NIPS 2017 adversarial competition's "
    "development set, by Flickr photographers under CC BY 2.0, split 16:3:1 by photo. Its "
    "temperature, priors and thresholds were fitted on those photos. The rules that choose regions "
    "and rule out line art were tuned on ImageNet photos. Labels of files found in the wild are "
    "their upstream names, with model-labelled corrections.",
]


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

    claims = [
        [claim for outcome in column for claim in outcome.claims()]
        for column in zip(*outcomes.values(), strict=True)
    ]
    rows: list[list[object]] = [
        [TRIALS[trial], len(row[0].cases), *(outcome.accuracy() for outcome in row)]
        for trial, row in outcomes.items()
    ]
    rows.append(["known answers that are right", "", *(_share_right(c, "known") for c in claims)])
    names = [Path(name).name for name in settings.models]
    tables = [Table("Right answers, % (95% interval)", ["Trial", "Pages", *names], rows)]
    if kinds := [row for trial, row in outcomes.items() if trial in _BY_KIND]:
        tables.append(_by_group("The right family, by kind", "Kind", kinds, names))
    tables.append(_calibration(claims, names))
    for kind, in_catalog in (("in", True), ("outside", False)):
        if chosen := [c for c in labelled if (c.expected != trials.NOT_KNOWN) == in_catalog]:
            outcomes[f"labelled_{kind}"] = row = trials.judge(chosen, models)
            tables.append(_by_group(f"Labelled files {kind} the catalog", "Folder", [row], names))
    details = {
        trial: [
            {
                "accuracy": o.accuracy(),
                "by_group": o.by_group(),
                "mistakes": o.mistakes(),
                "wrong_names": sum(not c.is_right for c in o.claims() if c.verdict == "known"),
            }
            for o in row
        ]
        for trial, row in outcomes.items()
    }
    first = outcomes[settings.trials[0]][0].accuracy().value
    notes = other_programs.unknown_labels(settings.labels) if settings.labels else []
    return Report(
        {"accuracy": first, "trials": details}, tables, [*reader.notes(), *_NOTES, *notes]
    )


def _calibration(claims: list[list[Claim]], names: list[str]) -> Table:
    rows = []
    for verdict, low, high in (
        (v, *ends) for v in ("known", "unknown") for ends in itertools.pairwise(_CONFIDENCES)
    ):
        chosen = [[c for c in own if low < min(c.confidence, 1) <= high] for own in claims]
        cells = [_share_right(own, verdict) for own in chosen]
        rows += [[verdict, f"{low} to {high}", *cells]] * (set(cells) != {"-"})
    title = "By confidence: known with the right name, and unknown with the right family, %"
    return Table(title, ["Verdict", "Confidence", *names], rows)


def _share_right(claims: list[Claim], verdict: str) -> str:
    right = [claim.is_right for claim in claims if claim.verdict == verdict]
    return f"{100 * np.mean(right):.2f} of {len(right)}" if right else "-"


def _by_group(title: str, column: str, rows: Iterable[list[Outcome]], names: list[str]) -> Table:
    lines = [
        [group, *("{} of {}".format(*outcome.by_group()[group]) for outcome in row)]
        for row in rows
        for group in row[0].by_group()
    ]
    return Table(title, [column, *names], lines)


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
            held_out.held_out_cases(photos),
            other_programs.command_cases(photos, other_programs.HILBERT),
            trials.other_method_cases(random, photos),
        ),
        "resampled": lambda: trials.resampled_cases(random, classes),
        "varied": lambda: trials.varied_cases(
            random, photos, varied_methods.KINDS, varied_methods.draw
        ),
        "hard_tones": lambda: trials.hard_tone_cases(random, photos),
        "held_out": lambda: trials.varied_cases(random, photos, held_out.KINDS, held_out.draw),
    }
