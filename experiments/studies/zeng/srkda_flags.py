"""The flags of every study that feeds pixel pairs to SRKDA."""

import dataclasses

import numpy as np

from experiments.datasets import ClassSettings
from experiments.settings import flag
from halftone_jax.features.pixel_pairs import MAX_RADIUS
from halftone_jax.models import srkda


@dataclasses.dataclass(frozen=True)
class SrkdaSettings(ClassSettings):
    """Pixel pairs and the solver."""

    radius: int = flag(5, "The matrices' side L is 2 radius + 1.", minimum=1, maximum=MAX_RADIUS)
    block: int = flag(0, "Pairs stay inside blocks of this side; 0: the whole image.", minimum=0)
    kernel: str = flag("rbf", "Eq. 15 or eq. 26 of the paper.", choices=srkda.KERNELS)
    gammas: tuple[float, ...] = flag(srkda.GAMMAS, "RBF widths to try.", minimum=1e-9)
    ridges: tuple[float, ...] = flag(srkda.RIDGES, "Ridges to try.", minimum=0)
    rank: int = flag(srkda.RANK, "Landmarks of the low-rank solve; 0: exact.", minimum=0)
    stretch: float = flag(
        0.0, "How much the RBF kernel weighs the linear form's directions; 0: the paper.", minimum=0
    )

    @property
    def in_bags(self) -> bool:
        """Whether a halftone's features are a vector for each tile."""
        return False

    def tune(
        self, features: np.ndarray, labels: np.ndarray, train: np.ndarray, validation: np.ndarray
    ) -> tuple[srkda.Model, list[srkda.Trial]]:
        """The model, fitted on the rows `train`, that does best on the rows `validation`."""
        return srkda.tune(
            features[train],
            labels[train],
            features[validation],
            labels[validation],
            kernel=self.kernel,
            gammas=self.gammas,
            ridges=self.ridges,
            rank=self.rank,
            stretch=self.stretch,
            in_bags=self.in_bags,
        )
