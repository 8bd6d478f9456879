"""Finished runs side by side: the flags that differ, the mean and spread over seeds, and a test."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments import predictions, repeats, reports
from experiments.reports import Report, Table
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from halftone_jax import plots
from halftone_jax.core import storage

_SEEDS = ("seed", "split_seed")
_NO_EFFECT = ("cpu_devices", "report_every")
_NO_FIGURES = ("version", "flags", "jax", "photos", "seconds")
_MOST_FIGURES, _LONGEST_LABEL = 60, 40


@dataclasses.dataclass(frozen=True)
class StoredRun:
    """A run's folder, and what its results.json holds."""

    path: Path
    flags: Mapping[str, str]
    figures: Mapping[str, float]
    curves: Sequence[Mapping[str, float]]

    @property
    def given(self) -> Path:
        """The folder of its sweep, if it has one."""
        in_sweep = RunFolder(self.path.parent.parent).sweep == self.path.parent
        return self.path.parent.parent if in_sweep else self.path

    @property
    def seeds(self) -> tuple[str, str]:
        seed = self.flags.get("seed", "")
        return seed, self.flags.get("split_seed") or seed


def load_runs(path: Path) -> list[StoredRun]:
    """The run in a folder, or those of a sweep."""
    folder = RunFolder(path.parent if path.is_file() else path)
    if not folder.results.exists():
        if finished := sorted(folder.sweep.glob(f"*/{reports.RESULTS_FILE}")):
            return [run for results in finished for run in load_runs(results.parent)]
        raise FlagError(f"{path} holds no finished run")
    results = reports.read_results(folder.results)
    if "sweep_runs" in results:
        return [run for name in results["sweep_runs"] for run in load_runs(folder.sweep / name)]
    with storage.reading(folder.results):
        flags = {"study": results["study"], **results["flags"]}
    figures = dict(_numbers({key: results[key] for key in results if key not in _NO_FIGURES}))
    curves = results.get("curves", results.get("curve"))
    return [StoredRun(folder.path, flags, figures, curves if isinstance(curves, list) else [])]


def compare(runs: Sequence[StoredRun]) -> Report:
    """Runs that differ only in their seeds share a row. Each row is tested against the first."""
    rows = _rows(list({run.path.resolve(): run for run in runs}.values()))
    first = next(iter(rows.values()))
    records = [
        {
            "flags": dict(flags),
            "seeds": [run.seeds[0] for run in row],
            "figures": _over_seeds(row),
            "against_first": None if row is first else _paired_test(first, row),
        }
        for flags, row in rows.items()
    ]
    labels = [", ".join(f"{name}={text}" for name, text in flags) or "all" for flags in rows]
    if max(map(len, labels)) > _LONGEST_LABEL:
        labels = [f"row {number}" for number in range(1, len(rows) + 1)]
    return Report(
        {"rows": records}, _tables(records), _notes(records), _figures(labels, rows.values())
    )


def _numbers(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}.")
        elif type(value) in (int, float):
            yield f"{prefix}{key}", value


def _rows(runs: Sequence[StoredRun]) -> dict[tuple[tuple[str, str], ...], list[StoredRun]]:
    """By the values of the flags that differ. A flag that a run lacks is no difference."""
    names = dict.fromkeys(name for run in runs for name in run.flags)
    differing = [
        name
        for name in names
        if name not in (*_SEEDS, *_NO_EFFECT)
        and len({run.flags[name] for run in runs if name in run.flags}) > 1
    ]
    keys = [tuple((name, run.flags.get(name, "-")) for name in differing) for run in runs]
    if len({(key, run.seeds) for key, run in zip(keys, runs, strict=True)}) < len(runs):
        # The same flags and seeds twice are no repeat: the code or the files have changed.
        keys = [(*key, ("run", str(run.given))) for key, run in zip(keys, runs, strict=True)]
    rows = collections.defaultdict(list)
    for key, run in zip(keys, runs, strict=True):
        rows[key].append(run)
    return rows


def _over_seeds(row: Sequence[StoredRun]) -> dict[str, dict[str, Any]]:
    shared = [name for name in row[0].figures if all(name in run.figures for run in row)]
    values = {name: [run.figures[name] for run in row] for name in shared}
    return {
        name: {"mean": np.mean(v), "spread": np.std(v, ddof=1) if row[1:] else None, "values": v}
        for name, v in values.items()
    }


def _paired_test(first: Sequence[StoredRun], other: Sequence[StoredRun]) -> dict[str, Any] | None:
    """Of the accuracy: over the seeds that both have, or with only one, over the test photos."""
    if not all("accuracy" in run.figures for run in (*first, *other)):
        return None
    pairs = [(a, b) for a in first for b in other if a.seeds == b.seeds]
    if len(pairs) < 2:
        return _test_over_photos(*(pairs or [(first[0], other[0])])[0])
    gains = np.array([b.figures["accuracy"] - a.figures["accuracy"] for a, b in pairs])
    p = repeats.paired_p(gains)
    return {"gain": gains.mean(), "p": p, "paired_by": "seeds", "pairs": len(pairs)}


def _test_over_photos(first: StoredRun, other: StoredRun) -> dict[str, Any] | None:
    paths = [run.path / reports.PREDICTIONS_FILE for run in (first, other)]
    if not all(path.exists() for path in paths):
        return None
    before, after = map(predictions.read_outcomes, paths)
    shared = [key for key in before if key in after]
    sizes = collections.Counter(label for _, label in shared)
    gains: dict[str, float] = collections.defaultdict(float)
    for key in shared:
        (scene, was_right), (_, is_right) = before[key], after[key]
        gains[scene] += (is_right - was_right) / sizes[key[1]] / len(sizes)
    if not gains:
        return None
    p = repeats.sign_flip_p(np.array(list(gains.values())))
    return {"gain": sum(gains.values()), "p": p, "paired_by": "photos", "pairs": len(gains)}


def _tables(records: Sequence[Mapping[str, Any]]) -> list[Table]:
    header = ["Row", *records[0]["flags"], "Seeds"]
    rows = [[n, *r["flags"].values(), len(r["seeds"])] for n, r in enumerate(records, 1)]
    if any("accuracy" in record["figures"] for record in records):
        for row, record in zip(rows, records, strict=True):
            row.append(_mean_and_spread(record["figures"].get("accuracy"), 100, ".2f"))
            test = record["against_first"]
            row += (
                [
                    f"{100 * test['gain']:+.2f}",
                    f"{test['p']:.3f}",
                    f"{test['pairs']} {test['paired_by']}",
                ]
                if test
                else ["", "", ""]
            )
        return [Table("Accuracy, %", [*header, "Mean (spread)", "Gain", "p", "Paired by"], rows)]
    names = list(dict.fromkeys(name for record in records for name in record["figures"]))
    figures = [
        [name, *(_mean_and_spread(record["figures"].get(name), 1, ".4g") for record in records)]
        for name in names[:_MOST_FIGURES]
    ]
    title = f"The first {_MOST_FIGURES} results" if len(names) > _MOST_FIGURES else "Results"
    columns = ["Mean (spread)", *(f"Row {row[0]}" for row in rows)]
    return [Table("Runs", header, rows), Table(title, columns, figures)]


def _mean_and_spread(figure: Mapping[str, Any] | None, unit: float, form: str) -> str:
    if not figure:
        return "-"
    spread = "" if figure["spread"] is None else f" ({unit * figure['spread']:{form}})"
    return f"{unit * figure['mean']:{form}}{spread}"


def _notes(records: Sequence[Mapping[str, Any]]) -> list[str]:
    pairings = {
        record["against_first"]["paired_by"] for record in records if record["against_first"]
    }
    notes = {
        "The spread is the standard deviation over the seeds.": any(
            r["seeds"][1:] for r in records
        ),
        "The gain is over row 1, and p is the two-sided chance of one so large by luck.": pairings,
        "Pairing by photos cannot see the luck of training; --seeds can.": "photos" in pairings,
    }
    return [note for note, applies in notes.items() if applies]


def _figures(labels: Sequence[str], rows: Iterable[Sequence[StoredRun]]) -> dict[str, Any]:
    by_label = dict(zip(labels, rows, strict=True))
    accuracies = {
        label: [run.figures["accuracy"] for run in row]
        for label, row in by_label.items()
        if all("accuracy" in run.figures for run in row)
    }
    curves = {label: [run.curves for run in row if run.curves] for label, row in by_label.items()}
    figures = {"accuracy": plots.accuracy_by_seed(accuracies)} if accuracies else {}
    if any(curves.values()):
        figures["learning_curves"] = plots.overlaid_curves(curves)
    return figures
