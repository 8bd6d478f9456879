"""Each flagfile on three numbers of 331x331 JPEGs.

Each cell runs twice, first with an empty compilation cache. A training schedule is cut short, and
grows with the photos, so that the last column is ten times the work of the one before.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.pictures import write_photos
from benchmarks.processes import ROOT, run_flagfile
from benchmarks.timing import cell

TINY, USUAL = 7, 300
PHOTO_SIDE = 331
HEADER = f"| First run, later run, peak memory | n | {TINY} photos | n photos | 10n photos |\n" + (
    "|---" * 5 + "|"
)
Schedule = Callable[[int], dict[str, object]]


def _patches(photos: int) -> dict[str, object]:
    return {"patches_per_class": 3 * photos, "epochs": 1}


def _experts(photos: int) -> dict[str, object]:
    return {"first": f"blind:{10 * photos}", "experts": "screen,jarvis", "steps": 3 * photos}


# The flagfiles that do much with each photo: their usual number of photos, and their schedule.
HEAVY: dict[str, tuple[int, Schedule]] = {
    "ablation": (20, _patches),
    "attacks": (100, lambda photos: {}),
    "cnn": (50, _patches),
    "cnn_paper": (50, _patches),
    "cnn_quick": (50, _patches),
    "descreener": (50, lambda photos: {"gray_steps": photos, "colour_steps": photos}),
    "descreening": (2, lambda photos: {}),
    "earlier_methods": (20, _patches),
    "identifier": (50, lambda photos: {"pages": 16 * photos, "steps": photos}),
    "identifier_trials": (12, lambda photos: {"program_photos": photos // 5}),
    "kernel_network": (100, lambda photos: {"kernels": 10 * photos, "steps": 2 * photos}),
    "kernel_recovery": (50, lambda photos: {}),
    "noise": (100, lambda photos: {}),
    "noise_baselines": (100, lambda photos: {}),
    "page_trials": (12, lambda photos: {}),
    "palette_identifier": (50, lambda photos: {"pictures": 10 * photos, "steps": photos}),
    "palette_trials": (2, lambda photos: {}),
    "patch_rules": (20, _patches),
    "quality": (32, lambda photos: {}),
    "region_network": (50, lambda photos: {"pages": 4 * photos, "steps": photos}),
    "restoration": (8, lambda photos: {}),
    "restoration_unseen": (8, lambda photos: {}),
    "restorer": (50, _experts),
    "restorer_fast": (50, _experts),
    "scan_resolution": (20, _patches),
    "sha_thresholds": (20, lambda photos: {}),
    "table_2": (20, _patches),
    "unditherer": (50, lambda photos: {"pictures": 4 * photos, "steps": photos}),
}
# They need a model or scans.
_WITHOUT_PHOTOS = {"evaluate", "real_scans", "restorer_experts", "restorer_further"}


def _cell(name: str, count: int, schedule: Schedule, photos: Path) -> str:
    flags = {"photos": photos, "photo_patterns": "", "max_photos": count, **schedule(count)}
    words = [f"--{flag}={value}" for flag, value in flags.items()]
    with tempfile.TemporaryDirectory() as scratch:
        places = {"cache": Path(scratch), "output": Path(scratch, "run")}
        first, later = (run_flagfile(name, *words, **places) for _ in range(2))
    return cell(first.seconds, later.seconds, first.mebibytes)


def rows(words: list[str]) -> Iterator[str]:
    """Those whose names hold one of these words, or else all."""
    with tempfile.TemporaryDirectory() as scratch:
        photos = write_photos(Path(scratch), 10 * USUAL, PHOTO_SIDE)
        for path in sorted((ROOT / "experiments/configs").glob("*.cfg")):
            name = path.stem
            if name in _WITHOUT_PHOTOS or (words and not any(w in path.name for w in words)):
                continue
            usual, schedule = HEAVY.get(name, (USUAL, lambda photos: {}))
            cells = (_cell(name, count, schedule, photos) for count in (TINY, usual, 10 * usual))
            yield f"| `{path.name}` | {usual} | {' | '.join(cells)} |"
