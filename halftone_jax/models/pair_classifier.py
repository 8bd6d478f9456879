"""Halftones to method names: pixel pairs into SRKDA, with the settings that it was trained on."""

import dataclasses
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import files, storage
from halftone_jax.features.pair_vectors import PairFeatures
from halftone_jax.models import srkda

KIND, _VERSION = "pair_classifier", 1


@dataclasses.dataclass(frozen=True)
class PairClassifier:
    """A model whose label i stands for `classes[i]`."""

    classes: tuple[str, ...]
    features: PairFeatures
    model: srkda.Model

    def distances(self, halftones: ArrayLike) -> Float[Array, "*b c"]:
        """Squared distances to the classes' centroids, for halftones [..., height, width]."""
        vectors = self.features(halftones)
        squares = srkda.distances(self.model, vectors.reshape(-1, vectors.shape[-1]))
        return squares.reshape(*vectors.shape[:-1], len(self.classes))

    def classify(self, halftones: ArrayLike) -> Any:
        """The nearest class's name for one halftone, and nested lists of names for a batch."""
        return np.asarray(np.array(self.classes)[np.argmin(self.distances(halftones), -1)]).tolist()


def save(path: files.PathLike, classifier: PairClassifier) -> None:
    """Writes the model with its classes and feature settings."""
    metadata = {"classes": classifier.classes, "features": dataclasses.asdict(classifier.features)}
    arrays = srkda.to_arrays(classifier.model)
    storage.save(path, kind=KIND, version=_VERSION, metadata=metadata, arrays=arrays)


def load(path: files.PathLike) -> PairClassifier:
    """Reads what `save` wrote, such as the model.npz of an SRKDA run."""
    return storage.load_as(_build, path, kind=KIND, version=_VERSION)


def _build(metadata: dict[str, Any], arrays: storage.Arrays) -> PairClassifier:
    classes, features = tuple(metadata["classes"]), PairFeatures(**metadata["features"])
    storage.check_types(classes, str)
    storage.check_types((features.radius, features.block), int, type(None))
    model = srkda.from_arrays(arrays)
    if len(classes) != len(model.labels):
        raise ValueError(f"the model has {len(model.labels)} classes, but {len(classes)} are named")
    return PairClassifier(classes, features, model)
