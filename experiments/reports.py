"""What a study hands back, and how it becomes results.json, report.md and terminal text."""

import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from experiments.predictions import Predictions
from halftone_jax.core import files, storage
from halftone_jax.core.files import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS_VERSION = 1
RESULTS_FILE, REPORT_FILE, PREDICTIONS_FILE = "results.json", "report.md", "predictions.csv"


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of cells, which are shown with `str`."""

    title: str
    header: Sequence[object]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        """Markdown, padded so that it also reads well on a terminal."""
        lines = [
            [printable(str(cell)).replace("|", r"\|") for cell in row]
            for row in (self.header, *self.rows)
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        rows = (f"| {' | '.join(map(str.ljust, line, widths, strict=False))} |" for line in lines)
        return "\n".join([self.title, "", *rows])


@dataclasses.dataclass(frozen=True)
class Report:
    """The outcome of a study.

    Attributes:
        results: The top-level entries of results.json. Arrays and dataclasses may be nested in it.
        tables: For the terminal and report.md.
        notes: Sentences to go after the tables.
        figures: Each is saved as NAME.png.
        predictions: For predictions.csv, which `compare` pairs with those of other runs.
    """

    results: Mapping[str, Any]
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    figures: Mapping[str, Figure] = dataclasses.field(default_factory=dict)
    predictions: Predictions | None = None

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.tables), "\n".join(map(printable, self.notes))]).strip()


def write_report(
    report: Report, results_path: Path, *, study: str, preface: Sequence[str] = (), **context: Any
) -> None:
    """Writes the figures, report.md, and the results with the context beside them; or nothing.

    `preface` is paragraphs of Markdown, to go under the title.
    """
    parts = [
        f"# {study}",
        *preface,
        *(
            "## " + re.sub(r"([`*<>\[\]&]|\\(?!\|))", r"\\\1", str(table))
            for table in report.tables
        ),
        *(re.sub(r"([\\`*_<>\[\]&])", r"\\\1", printable(note)) for note in report.notes),
        *(f"![{name}]({name}.png)" for name in report.figures),
    ]
    results = {"version": RESULTS_VERSION, "study": study, **report.results, **context}
    results["notes"] = report.notes
    with contextlib.ExitStack() as drafts:

        def draft(name: str) -> Path:
            return drafts.enter_context(files.whole_or_nothing(results_path.with_name(name)))

        # The first draft is put in place last, and the results mark a finished run.
        text = json.dumps(results, indent=1, default=_plain)
        draft(results_path.name).write_bytes(f"{text}\n".encode())
        draft(REPORT_FILE).write_bytes("\n\n".join(parts).encode() + b"\n")
        if report.predictions:
            draft(PREDICTIONS_FILE).write_bytes(report.predictions.to_csv().encode())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # From a class's name.
            for name, figure in report.figures.items():
                figure.savefig(draft(f"{name}.png"))


def copy_without_figures(report_path: Path, target: Path) -> None:
    """So that the copy stands alone."""
    text = re.sub(r"\n!\[.*\)\n", "", report_path.read_text("utf-8"))
    files.write_text(target, text)


def read_results(path: Path) -> dict[str, Any]:
    """Reads a results.json of this release or an earlier one."""
    text = path.read_bytes()
    with storage.reading(path):
        results = json.loads(text)
        is_newer = results["version"] > RESULTS_VERSION
    if is_newer:
        raise ValueError(
            f"{path} has format version {results['version']}, and this release reads up to "
            f"{RESULTS_VERSION}. Upgrade halftone-jax"
        )
    return results


def as_stored(results: Mapping[str, Any]) -> dict[str, Any]:
    """What would be read back from results.json."""
    return json.loads(json.dumps(results, default=_plain))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(f"results.json cannot hold a {type(value).__name__}")
