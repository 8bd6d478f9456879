"""What the studies share that compare halftones with their originals."""

import dataclasses
from collections.abc import Iterator, Sequence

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
        for name in logs.progress(self.class_methods, "methods"):
            yield name, self.halftones_of(name, photos.names, photos.pixels)

    def halftones_of(self, name: str, photo_names: Sequence[str], pixels: np.ndarray) -> np.ndarray:
        """uint8 [n, height, width], by the method of one class."""
        if isinstance(method := self.class_methods[name], PerImage):
            return to_bytes(halftones.halftone_by_function(pixels, method))
        keys = halftones.sample_keys(jax.random.key(self.seed), photo_names, name)
        return np.asarray(halftone(pixels, method, key=keys))
