"""Tries `identify` and `restore` on typeset pages, line art, splices and real scanned pages."""

import collections
import csv
import dataclasses
import shutil
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import halftone_jax as hj
from experiments.datasets import PhotoReader, PhotoSettings
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import leptonica, typeset_pages
from halftone_jax import images
from halftone_jax.forensics.identify.pages import identify_page

type Random = np.random.Generator
Outcome = tuple[dict[str, Any], Table]

_TRIALS = ("typeset", "line_art", "splices")
_DPIS = 150, 200, 300, 400, 600
_NEAR = 8  # Pixels. Ink further from a picture must not change.
_SPLICE = 192
_SHARES = "Boxes covered, %", "Rest flagged, %", "Leptonica: covered", "Leptonica: flagged"
_METHODS = {
    "typeset": "Ghostscript typesets A4 pages in ten typefaces that training lacks, each with "
    "three pictures from 2.5 to 8 cm high. Overlap is intersection over union. Ink counts if it "
    f"is over {_NEAR} pixels from a picture.",
    "line_art": "qrencode and zint make the codes, and Ghostscript the hatching and the text.",
    "splices": "A square is found if a region overlaps it by more than half.",
    "scans": "Real pages are scored against the boxes in their labels. A screened tint outside "
    "the boxes counts as flagged. Leptonica's pixGenerateHalftoneMask gets a page at half size.",
}


@dataclasses.dataclass(frozen=True)
class Settings(PhotoSettings):
    size: int = flag(512, "Photos are resized and cropped to this side.", minimum=320, maximum=4096)
    trials: tuple[str, ...] = flag((), "Which to run; empty for none.", choices=_TRIALS)
    labels: Path | None = flag(
        None, "A CSV of real pages: columns file, picture_boxes_x0y0x1y1 and screen_state."
    )

    def __post_init__(self) -> None:
        if {"typeset", "line_art"} & set(self.trials) and not shutil.which("gs"):
            raise FlagError("the trials typeset and line_art need Ghostscript's gs")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    photos, trials = (
        reader.read_all().pixels,
        {"typeset": _typeset, "line_art": _line_art, "splices": _splices},
    )
    with warnings.catch_warnings(action="ignore"):  # Of what is left alone.
        outcomes = {
            name: trials[name](np.random.default_rng(settings.seed), photos)
            for name in logs.progress(settings.trials, "trials", unit="trial")
        }
    if settings.labels:
        outcomes["scans"] = _real_pages(settings.labels)
    results = {name: figures for name, (figures, _) in outcomes.items()}
    tables = [table for _, table in outcomes.values()]
    if settings.labels:
        tables.append(_by_state(results["scans"]))
    return Report(results, tables, [*reader.notes(), *(_METHODS[name] for name in outcomes)])


def _typeset(random: Random, photos: np.ndarray) -> Outcome:
    overlaps, unchanged = collections.defaultdict(list), collections.defaultdict(list)
    for index, some in enumerate(np.array_split(photos, -(-len(photos) // 3))):
        dpi = _DPIS[index % len(_DPIS)]
        page, boxes = typeset_pages.typeset_page(random, list(some), dpi)
        overlaps[dpi].append(_overlap(_found(page), _filled(page.shape, boxes)))
        far_ink = (page == 0) & ~_filled(page.shape, boxes, _NEAR)
        unchanged[dpi].append(float((np.asarray(hj.restore(page, fast=True))[far_ink] == 0).mean()))
    rows = [
        [dpi, len(of), f"{np.mean(of):.3f}", f"{min(of):.3f}", f"{100 * min(unchanged[dpi]):.2f}"]
        for dpi, of in overlaps.items()
    ]
    header = ["dpi", "Pages", "Overlap: mean", "Worst page", "Ink unchanged on the worst page, %"]
    return {"overlaps": overlaps, "unchanged": unchanged}, Table("Typeset pages", header, rows)


def _line_art(random: Random, photos: np.ndarray) -> Outcome:
    right = collections.defaultdict(list)
    for photo in photos:
        for kind, pixels in typeset_pages.line_art(random, photo):
            is_none = hj.identify(pixels).verdict == "not_halftone"
            right[kind].append(is_none and np.array_equal(hj.restore(pixels), pixels))
    right["all"] = [one for of_kind in right.values() for one in of_kind]
    return _rates("Called not_halftone, and returned bit for bit", right)


def _splices(random: Random, photos: np.ndarray) -> Outcome:
    """A square of another photo, by another of the 24 classes or by the screen out of phase."""
    methods, right = list(hj.GUO_CLASSES), collections.defaultdict(list)
    screens = [name for name in methods if hj.METHODS[name].family == "ordered"]

    def dots(photo: np.ndarray, method: str) -> np.ndarray:
        return np.array(hj.halftone(photo, method, key=jax.random.key(random.integers(2**31))))

    for photo, other in zip(photos, np.roll(photos, 1, 0), strict=True):
        host, guest = map(str, random.choice(methods, 2, replace=False))
        screen = str(random.choice(screens))
        right["untouched, in one piece"].append(len(hj.identify(dots(photo, host)).regions) == 1)
        for kind, pair in {
            "another method": (host, guest),
            "another phase": (screen, screen),
        }.items():
            while True:
                source, target = random.integers(len(photo) - _SPLICE + 1, size=(2, 2))
                tile = hj.METHODS[screen].tile  # type: ignore[union-attr]
                if (
                    kind != "another phase"
                    or (np.roll(tile, target - source, (0, 1)) != tile).any()
                ):
                    break
            page, box = dots(photo, pair[0]), (*target[::-1], *target[::-1] + _SPLICE)
            piece = dots(other, pair[1])[source[0] :, source[1] :][:_SPLICE, :_SPLICE]
            page[(truth := _filled(page.shape, [box]))] = piece.ravel()
            regions = hj.identify(page).regions
            right[f"{kind}, found"].append(any(_overlap(one.mask, truth) > 0.5 for one in regions))
    return _rates(f"Squares of {_SPLICE} pixels pasted into a picture", right)


def _real_pages(labels: Path) -> Outcome:
    rows, figures = [], {}
    for row in csv.DictReader(labels.read_text("utf-8-sig").splitlines()):
        try:
            page = next(images.read_pages(labels.parent / row["file"], colour=True))
        except images.ImageError as error:
            logs.info(f"skipped {error}")
            continue
        corners = filter(None, row["picture_boxes_x0y0x1y1"].split(";"))
        shape, answer = page.pixels.shape[-2:], identify_page(page.pixels, page.dpi)
        truth = _filled(shape, [tuple(map(int, box.split(","))) for box in corners])
        masks = {"ours": np.any([np.zeros(shape, bool), *(one.mask for one in answer.regions)], 0)}
        if leptonica.library():
            gray = page.pixels if page.pixels.ndim == 2 else page.pixels[1]
            masks["Leptonica"] = leptonica.halftone_mask(gray < gray.max() / 2)
        totals = int(truth.sum()), int((~truth).sum())
        counts = {
            name: [int((m & part).sum()) for part in (truth, ~truth)] for name, m in masks.items()
        }
        about = {"screen_state": row["screen_state"], "verdict": answer.verdict}
        figures[row["file"]] = {**about, "boxed": totals[0], "rest": totals[1], **counts}
        shares = _shares(counts.values(), totals)
        rows.append([row["file"], row["screen_state"] or "no picture", answer.verdict, *shares])
    header = ["Page", "Dots", "Verdict", *_SHARES[: 4 if leptonica.library() else 2]]
    return figures, Table("Real pages", header, rows)


def _by_state(pages: dict[str, Any]) -> Table:
    groups = collections.defaultdict(list)
    for page in pages.values():
        groups[page["screen_state"] or "no picture"].append(page)
    groups["all"] = [*pages.values()]
    names = ["ours", "Leptonica"] if leptonica.library() else ["ours"]
    rows = []
    for state, group in groups.items():
        totals = np.sum([[page["boxed"], page["rest"]] for page in group], 0)
        counts = [np.sum([page[name] for page in group], 0) for name in names]
        rows.append([state, len(group), *_shares(counts, totals)])
    return Table("Real pages together", ["Dots", "Pages", *_SHARES[: 2 * len(names)]], rows)


def _shares(counts: Iterable[Iterable[int]], totals: Iterable[int]) -> list[str]:
    """Of the boxes and of the rest, for each contender."""
    return [
        f"{100 * count / total:.1f}" if total else "-"
        for pair in counts
        for count, total in zip(pair, totals, strict=True)
    ]


def _found(page: np.ndarray) -> np.ndarray:
    return np.any([np.zeros(page.shape, bool), *(one.mask for one in hj.identify(page).regions)], 0)


def _filled(shape: tuple[int, ...], boxes: list[tuple[int, ...]], margin: int = 0) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for left, top, right, bottom in boxes:
        mask[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin] = True
    return mask


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    """Intersection over union."""
    return float((one & other).sum() / max((one | other).sum(), 1))


def _rates(title: str, right: dict[str, list[bool]]) -> Outcome:
    rows = [[kind, len(of), f"{100 * np.mean(of):.1f}"] for kind, of in right.items()]
    return {kind: float(np.mean(of)) for kind, of in right.items()}, Table(
        title, ["", "Pages", "%"], rows
    )
