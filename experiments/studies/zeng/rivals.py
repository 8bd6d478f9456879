"""Features and classifiers paired under the names that the paper's tables give them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from experiments import samples
from experiments.studies.zeng import rival_features, rival_learners
from experiments.studies.zeng.protocol import Learner, SeriesSettings
from halftone_jax.features.pair_vectors import PairFeatures

RECONSTRUCTED = (
    "The paper only names its baselines. ECF + BP, LMS + Bayes and G + ML are reconstructed from "
    "that; BP, RBF and SVM are built from scikit-learn. Each tried six settings on validation data."
)


@dataclasses.dataclass(frozen=True)
class Rival:
    """A learner, and what it is shown of a halftone."""

    name: str
    features: samples.Extractor
    learner: Learner

    def view(self, steps: samples.Steps) -> samples.View:
        """Rivals on pixel pairs share one view, the counts."""
        if isinstance(self.features, PairFeatures):
            return samples.View(self.features.counts, steps)
        return samples.View(self.features, steps)

    def vectors(self, data: samples.Samples, steps: samples.Steps) -> np.ndarray:
        rows = data.features[self.view(steps)]
        if isinstance(self.features, PairFeatures):
            return np.asarray(self.features.from_counts(rows))
        return rows


def choose(names: Sequence[str], settings: SeriesSettings) -> list[Rival]:
    """The rivals with these names from `NAMES`."""
    return [Rival(*_table(settings)[name]) for name in dict.fromkeys(names)]


def _table(settings: SeriesSettings) -> dict[str, tuple[str, samples.Extractor, Learner]]:
    pairs = functools.partial(PairFeatures, radius=settings.radius, block=settings.block or None)
    f10, sr = pairs("m10"), settings.learner()
    on_scores = Learner(rival_learners.on_class_scores(sr.fit), sr.choices)
    return {
        "f00_sr": ("F00 + SR", pairs("m00"), sr),
        "f10_sr": ("F10 + SR", f10, sr),
        "f11_sr": ("F11 + SR", pairs("m11"), sr),
        "fall_sr": ("Fall + SR", pairs("all"), sr),
        "spectrum_sr": ("F10 spectrum + SR", pairs("m10", form="spectrum"), sr),
        "f10_linear": ("F10 + linear SR", f10, settings.learner("linear")),
        "g10_sr": ("G10 + SR", f10, on_scores),
        "ecf_bp": (
            "ECF + BP",
            rival_features.enhanced_correlation,
            rival_learners.BACK_PROPAGATION,
        ),
        "lms_bayes": ("LMS + Bayes", rival_features.block_spectrum, rival_learners.LMS_BAYES),
        "g10_ml": ("G10 + ML", f10, rival_learners.MAXIMUM_LIKELIHOOD),
        "g11_ml": ("G11 + ML", pairs("m11"), rival_learners.MAXIMUM_LIKELIHOOD),
        "f10_rbf": ("F10 + RBF", f10, rival_learners.RBF_NETWORK),
        "f10_bp": ("F10 + BP", f10, rival_learners.BACK_PROPAGATION),
        "f10_svm": ("F10 + SVM", f10, rival_learners.SVM),
    }


NAMES = tuple(_table(SeriesSettings()))
