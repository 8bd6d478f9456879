"""Halftones to method names: pixel pairs into SRKDA, with the settings that it was trained on."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax.core import files, storage, user_code
from halftone_jax.features.pair_vectors import PairFeatures
from halftone_jax.models import srkda

KIND, _VERSION = "pair_classifier", 4


@dataclasses.dataclass(frozen=True)
class PairClassifier:
    """A model whose label i stands for `classes[i]`. `takes` is explained in `paper_models`."""

    classes: tuple[str, ...]
    features: PairFeatures | user_code.PerImage
    model: srkda.Model
    takes: str = "dots"

    def distances(self, halftones: ArrayLike) -> Float[Array, "*b c"]:
        """Squared distances to the classes' centroids, for halftones [..., height, width]."""
        vectors, batch = self.features(halftones), np.shape(halftones)[:-2]
        rows = vectors.reshape(math.prod(batch), *vectors.shape[len(batch) :] or (1,))
        squares = srkda.distances(self.model, rows, in_bags=bool(getattr(self.features, "tile", 0)))
        return squares.reshape(*batch, len(self.classes))

    def classify(self, halftones: ArrayLike) -> Any:
        """The nearest class's name for one halftone, and nested lists of names for a batch."""
        return np.asarray(np.array(self.classes)[np.argmin(self.distances(halftones), -1)]).tolist()


def nearness(squares: ArrayLike) -> Float[np.ndarray, "*b c"]:
    """Each class's share of the inverse squared distances: a confidence, but not a probability."""
    inverse = 1 / np.maximum(np.asarray(squares, float), 1e-30)
    return inverse / inverse.sum(-1, keepdims=True)


def save(path: files.PathLike, classifier: PairClassifier) -> None:
    """Writes the model with its classes and feature settings, or the name of a user's feature."""
    metadata: dict[str, Any] = {"classes": classifier.classes, "takes": classifier.takes}
    if isinstance(classifier.features, PairFeatures):
        metadata["features"] = dataclasses.asdict(classifier.features)
    else:
        metadata["own_feature"] = classifier.features.name
    arrays = srkda.to_arrays(classifier.model)
    storage.save(path, kind=KIND, version=_VERSION, metadata=metadata, arrays=arrays)


def load(path: files.PathLike, code: str | Callable[..., Any] | None = None) -> PairClassifier:
    """Reads what `save` wrote, such as the model.npz of an SRKDA run.

    A model of a user's feature needs that function as `code`, or its name as FILE.py:NAME.
    """
    function = user_code.load(code) if isinstance(code, str) else code
    return storage.load_as(functools.partial(_build, function), path, kind=KIND, version=_VERSION)


def _build(
    function: Callable[..., Any] | None, metadata: dict[str, Any], arrays: storage.Arrays
) -> PairClassifier:
    classes, takes = tuple(metadata["classes"]), metadata.get("takes", "dots")
    storage.check_types((*classes, takes), str)
    features: PairFeatures | user_code.PerImage
    if name := metadata.get("own_feature"):
        features = user_code.PerImage(name, user_code.require(function, name))
    else:
        features = PairFeatures(**metadata["features"])
        storage.check_types((features.radius, features.block, features.tile), int, type(None))
    model = srkda.from_arrays(arrays)
    if len(classes) != len(model.labels):
        raise ValueError(f"the model has {len(model.labels)} classes, but {len(classes)} are named")
    return PairClassifier(classes, features, model, takes)
