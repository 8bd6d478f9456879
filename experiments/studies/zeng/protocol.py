"""The protocol of Zeng's tables: train on the first so many halftones and test on all the rest.

The photos are shuffled once and never cut in two. Settings are chosen inside the smallest training
set, so no test halftone of any size has a say in them.
"""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from experiments import metrics
from experiments.datasets import PhotoReader
from experiments.predictions import Predictions
from experiments.repeats import Runs
from experiments.reports import Report
from experiments.runner import logs
from experiments.samples import Samples
from experiments.settings import flag
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax.data import splits
from halftone_jax.features.pair_vectors import MATRICES, PairFeatures
from halftone_jax.methods import catalog
from halftone_jax.models import srkda

Predictor = Callable[[np.ndarray], np.ndarray]
Fit = Callable[..., Iterator[Predictor]]

_VALIDATION_SHARE = 1 / 4
_WHOLE_PHOTOS = 0.99  # Keeping photos whole leaves about this much of a training size, or more.


@dataclasses.dataclass(frozen=True)
class Learner:
    """`fit(features, labels, **choices)` yields a predictor for each of `grid(choices)`, in order.

    So it can share work between them.
    """

    fit: Fit
    choices: Mapping[str, Sequence[Any]]

    def fit_one(self, features: np.ndarray, labels: np.ndarray, **settings: Any) -> Predictor:
        return next(self.fit(features, labels, **{name: [v] for name, v in settings.items()}))


def grid(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the choices. The last varies fastest."""
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def one_by_one(fit: Callable[..., Predictor]) -> Fit:
    """A `Learner`'s fit, from one that takes a single value of each setting."""
    return lambda features, labels, **choices: (fit(features, labels, **s) for s in grid(choices))


@dataclasses.dataclass(frozen=True)
class SeriesSettings(SrkdaSettings):
    """How many halftones there are, and how many of them train."""

    samples: int = flag(24000, "Use at most this many halftones.", minimum=1)
    train_sizes: tuple[int, ...] = flag(
        tuple(range(14000, 22001, 1000)),
        "Halftones to train on. With too few photos, all shrink in proportion.",
        minimum=1,
    )
    tuning_size: int = flag(12000, "Choose settings on at most this many of them.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.train_sizes) >= self.samples:
            raise ValueError("--train_sizes must be below --samples, to leave halftones to test")

    def learner(self, kernel: str = "") -> Learner:
        """SRKDA, with these flags' kernel unless another is given."""
        fit = functools.partial(
            _fit_srkda, kernel=kernel or self.kernel, rank=self.rank, stretch=self.stretch
        )
        if (kernel or self.kernel) == "linear":
            return Learner(fit, {"ridge": (1e-3, 1e-2, 1e-1, 1, 10, 100)})
        return Learner(fit, {"gamma": self.gammas, "ridge": self.ridges})


@dataclasses.dataclass(frozen=True)
class FeatureSeriesSettings(SeriesSettings):
    """Which of the pair features to compare."""

    matrices: tuple[str, ...] = flag(tuple(MATRICES), "The features.", choices=tuple(MATRICES))
    spectrum: bool = flag(True, "Also the log spectrum of M10. The others' are nearly the same.")

    def features(self, radius: int) -> dict[str, PairFeatures]:
        """By name."""
        every = [PairFeatures(name, radius, self.block or None) for name in self.matrices]
        if self.spectrum:
            every.append(PairFeatures("m10", radius, self.block or None, "spectrum"))
        return {features.name: features for features in every}


def _fit_srkda(
    features: np.ndarray,
    labels: np.ndarray,
    *,
    kernel: str,
    rank: int,
    stretch: float,
    ridge: Sequence[float],
    gamma: Sequence[float] = srkda.GAMMAS,
) -> Iterator[Predictor]:
    def predict(model: srkda.Model, rows: np.ndarray) -> np.ndarray:
        return np.asarray(srkda.predict(model, rows))

    for model in srkda.fit_each(features, labels, kernel, gamma, ridge, rank, stretch):
        if model.ridge not in ridge:
            logs.info(f"a ridge is too small for float32 here; used {model.ridge:g}")
        yield functools.partial(predict, model)


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One model on one test set. `size` is the one asked for, `train` and `test` the real ones."""

    accuracy: metrics.Accuracy
    size: int
    train: int
    test: int
    train_seconds: float
    test_seconds: float
    chosen: Mapping[str, Any]


class SizeSeries:
    """Runs learners over the training sizes, all on the same halftones."""

    def __init__(self, settings: SeriesSettings, reader: PhotoReader, data: Samples) -> None:
        self.settings, self._reader = settings, reader
        self._data, self._labels, self._scenes = data, data.labels, data.scenes
        self._first: Predictions | None = None
        order = splits.shuffle_by_scene(data.scenes, seed=settings.seed_for_split)
        # Ready-made halftones may come with a test set, which then serves every size.
        given = [file.scene for file in reader.files if getattr(file, "part", "") == "test"]
        is_test = np.isin(data.scenes[order], given)
        order, test = order[~is_test], order[is_test]
        if len(order) > settings.samples:
            order = self._cut(order, settings.samples, least_scenes=3)[0]
        self._count = len(order)
        self._shrink = (
            1.0 if max(settings.train_sizes) < len(order) else len(order) / settings.samples
        )
        self.parts = {
            size: self._cut(order, round(size * self._shrink), least_scenes=2)
            for size in sorted(settings.train_sizes)
        }
        if len(test):
            self.parts = {size: (train, test) for size, (train, _) in self.parts.items()}

    def run(
        self, learner: Learner, features: np.ndarray, *tested: np.ndarray
    ) -> list[list[Measurement]]:
        """Tunes and trains on `features`. Returns the cells [each of `tested`][each size]."""
        chosen = self._choose(learner, features)
        rows: list[list[Measurement]] = [[] for _ in tested]
        for size, (train, test) in self.parts.items():
            predict, fitting = _timed(
                learner.fit_one, features[train], self._labels[train], **chosen
            )
            for row, shown in zip(rows, tested, strict=True):
                answers, testing = _timed(predict, shown[test])
                predictions = self._data.predictions(self.settings.class_names, test, answers)
                self._first, accuracy = self._first or predictions, predictions.accuracy()
                row.append(
                    Measurement(accuracy, size, len(train), len(test), fitting, testing, chosen)
                )
        return rows

    def report(
        self,
        results: Mapping[str, Any],
        headline: Sequence[Measurement],
        notes: Sequence[str] = (),
        **figures: Any,
    ) -> Report:
        """Adds what every series reports. The run's accuracy is the mean over `headline`.

        Its predictions are those of the first model that was run, at the smallest size.
        """
        sizes = ", ".join(f"{len(train)}/{len(test)}" for train, test in self.parts.values())
        notes = [*self._reader.notes(), f"Training/test halftones: {sizes}.", *notes]
        if self._shrink < 1:
            notes.append(
                f"There are only {self._count} halftones, so each training size is "
                f"{self._shrink:.3f} of the one asked for. The paper's figures are for full sizes."
            )
        if self.settings.class_names != catalog.ZENG_CLASSES or self.settings.distortion:
            notes.append("The paper's figures are for its six classes, without --distortion.")
        accuracy = np.mean([cell.accuracy.value for cell in headline])
        results = {"accuracy": accuracy, **results, "photos": self._reader.summary()}
        return Report(results, notes=notes, figures=figures, predictions=self._first)

    def _choose(self, learner: Learner, features: np.ndarray) -> Mapping[str, Any]:
        pool = next(iter(self.parts.values()))[0]
        if len(pool) > self.settings.tuning_size:
            pool = self._cut(pool, self.settings.tuning_size, least_scenes=2)[0]
        train, held_out = self._cut(pool, round(len(pool) * (1 - _VALIDATION_SHARE)))
        predictors = learner.fit(features[train], self._labels[train], **learner.choices)
        merits = [self._accuracy(held_out, guess(features[held_out])).value for guess in predictors]
        return grid(learner.choices)[int(np.argmax(merits))]

    def _accuracy(self, rows: np.ndarray, predictions: np.ndarray) -> metrics.Accuracy:
        return metrics.accuracy(self._labels[rows], predictions, self._scenes[rows])

    def _cut(
        self, order: np.ndarray, size: int, least_scenes: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return splits.cut_between_scenes(order, self._scenes, size, least_scenes=least_scenes)


def _timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def curve(cells: Sequence[Measurement]) -> list[tuple[float, ...]]:
    """The accuracies and intervals as `plots.accuracy_curves` takes them."""
    return [dataclasses.astuple(cell.accuracy) for cell in cells]


def headings(cells: Runs) -> dict[int, str]:
    """For each training size of some `Measurement`s. The real one leads if it is far smaller."""
    real = {cell["size"]: cell["train"] for cell in cells.first}
    return {n: f"{real[n]} for " * (real[n] < _WHOLE_PHOTOS * n) + str(n) for n in real}
