"""What a classifier said of each test image, and all that is worked out from that."""

import csv
import dataclasses
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments import metrics
from halftone_jax.core.files import printable

_COLUMNS = ("image", "scene", "label", "predicted", "confidence")
_FORMULA_STARTS = tuple("=+-@'")


@dataclasses.dataclass(frozen=True)
class Predictions:
    """An entry for each test image.

    Attributes:
        classes: The names that `labels` and `answers` stand for.
        names: Of the photo or the file.
        scenes: Images of one scene are not independent.
        labels: The true classes.
        answers: The predicted classes, or -1 for none.
        confidences: From 0 to 1, if the classifier has any. They rank, and are not calibrated.
    """

    classes: Sequence[str]
    names: np.ndarray
    scenes: np.ndarray
    labels: np.ndarray
    answers: np.ndarray
    confidences: np.ndarray | None = None

    def accuracy(self, labels: Collection[int] | None = None) -> metrics.Accuracy:
        """On all images, or on those of some classes."""
        rows = slice(None) if labels is None else np.isin(self.labels, list(labels))
        return metrics.accuracy(self.labels[rows], self.answers[rows], self.scenes[rows])

    def by_class(self) -> dict[str, metrics.Accuracy]:
        return {self.classes[label]: self.accuracy([label]) for label in np.unique(self.labels)}

    def confusion(self) -> np.ndarray:
        """Counts [true class, predicted class] of the images that got an answer."""
        rows = self.answers >= 0
        return metrics.confusion_matrix(self.labels[rows], self.answers[rows], len(self.classes))

    def results(self) -> dict[str, Any]:
        """The entries that every classifier's results.json has."""
        overall = self.accuracy()
        return {
            "accuracy": overall.value,
            "interval": [overall.low, overall.high],
            "classes": self.classes,
            "per_class": self.by_class(),
            "confusion": self.confusion(),
        }

    def worst(self, count: int) -> np.ndarray:
        """The rows of the most confident mistakes, one for each scene before any gets a second."""
        wrong = np.flatnonzero(self.answers != self.labels)
        if self.confidences is not None:
            wrong = wrong[np.argsort(-self.confidences[wrong], kind="stable")]
        firsts = np.unique(self.scenes[wrong], return_index=True)[1]
        return wrong[np.argsort(~np.isin(np.arange(len(wrong)), firsts), kind="stable")][:count]

    def to_csv(self) -> str:
        """A row for each image. An apostrophe keeps a spreadsheet from running a name."""
        texts, stream = [*map(_as_text, self.classes), ""], io.StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for row, name in enumerate(self.names):
            confidence = "" if self.confidences is None else f"{self.confidences[row]:.4f}"
            label, answer = texts[self.labels[row]], texts[self.answers[row]]
            writer.writerow([_as_text(name), self.scenes[row], label, answer, confidence])
        return stream.getvalue()


def read_outcomes(path: Path) -> dict[tuple[str, str], tuple[str, bool]]:
    """From a predictions.csv, by image and label: the scene, and whether the answer was right."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream)
        if not set(_COLUMNS[:4]) <= set(rows.fieldnames or ()):
            raise ValueError(f"{path} needs the columns {', '.join(_COLUMNS[:4])}")
        return {(r["image"], r["label"]): (r["scene"], r["predicted"] == r["label"]) for r in rows}


def _as_text(name: str) -> str:
    return "'" * name.lstrip().startswith(_FORMULA_STARTS) + printable(name)
