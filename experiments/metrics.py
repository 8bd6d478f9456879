"""Accuracies, with 95% intervals that treat the photo as the unit."""

import dataclasses

import numpy as np
from jax.typing import ArrayLike
from scipy import special


@dataclasses.dataclass(frozen=True)
class Accuracy:
    """A mean per-class rate from 0 to 1, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"{100 * self.low:.2f}-{100 * self.high:.2f}"

    def __str__(self) -> str:
        return f"{100 * self.value:.2f} ({self.interval})"


def accuracy(labels: ArrayLike, predictions: ArrayLike, scenes: ArrayLike) -> Accuracy:
    """The mean over the classes present of the share predicted right.

    Errors come in clusters: a nearly black photo fools every class at once. So the interval is
    Clopper and Pearson's, for the number of independent trials that would vary as much as the
    scenes do (Korn and Graubard's adjustment). With nothing to measure that by, because all
    answers are right or all are wrong, each scene counts as one trial.
    """
    right = np.asarray(labels) == np.asarray(predictions)
    _, class_of, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rates = np.bincount(class_of, right) / class_sizes
    value = float(rates.mean())

    _, scene_of = np.unique(scenes, return_inverse=True)
    residuals = (right - rates[class_of]) / class_sizes[class_of] / len(rates)
    deviations = np.bincount(scene_of, residuals)
    trials = count = len(deviations)
    if count > 1 and (variance := (deviations**2).sum() * count / (count - 1)) > 1e-20:
        widening = special.stdtrit(count - 1, 0.975) / special.stdtrit(len(right) - 1, 0.975)
        trials = min(value * (1 - value) / variance, len(right)) / widening**2
    hits, misses = trials * value, trials * (1 - value)
    low = special.betaincinv(hits, misses + 1, 0.025) if hits else 0
    high = special.betaincinv(hits + 1, misses, 0.975) if misses else 1
    return Accuracy(value, float(low), float(high))


def confusion_matrix(labels: ArrayLike, predictions: ArrayLike, classes: int) -> np.ndarray:
    """Counts [true class, predicted class]."""
    cells = np.asarray(labels) * classes + np.asarray(predictions)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)
