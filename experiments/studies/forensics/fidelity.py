"""What the studies share that compare halftones with their originals."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from experiments.datasets import ClassSettings
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from halftone_jax.core.pixels import to_bytes
from halftone_jax.core.user_code import PerImage
from halftone_jax.data import halftones
from halftone_jax.data.photos import Photos
from halftone_jax.methods.halftoning import halftone


@dataclasses.dataclass(frozen=True)
class FidelitySettings(ClassSettings):
    """Which methods to compare."""

    least_classes = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distortion:
            raise FlagError("this study compares with the original photos, so no --distortion")

    def by_method(self, photos: Photos) -> Iterator[tuple[str, np.ndarray]]:
        """Each method's name and its uint8 halftones."""
        for name, method in logs.progress(self.class_methods.items(), "methods"):
            if isinstance(method, PerImage):
                yield name, to_bytes(halftones.halftone_by_function(photos.pixels, method))
            else:
                keys = halftones.sample_keys(jax.random.key(self.seed), photos.names, name)
                yield name, np.asarray(halftone(photos.pixels, method, key=keys))
