"""Halftones to method names: pixel pairs into SRKDA, with the settings that it was trained on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from halftone_jax import files, storage
from halftone_jax.features.pixel_pairs import PixelPairs, pixel_pairs
from halftone_jax.models import srkda

KIND, _VERSION = "pair_classifier", 1
MATRICES = {"m00": ("m00",), "m10": ("m10",), "m11": ("m11",), "all": PixelPairs._fields}


@dataclasses.dataclass(frozen=True)
class PairFeatures:
    """How a halftone becomes a vector: the paper's F00, F10, F11 or Fall.

    Attributes:
        matrices: A key of `MATRICES`.
        radius: See `pixel_pairs`.
        block: Likewise.
    """

    matrices: str = "m10"
    radius: int = 5
    block: int | None = None

    def __post_init__(self) -> None:
        if self.matrices not in MATRICES:
            raise ValueError(f"matrices must be one of {', '.join(MATRICES)}: {self.matrices!r}")

    def __call__(self, halftones: ArrayLike) -> Float[Array, "*b d"]:
        """Vectors for halftones [..., height, width], which may be noisy."""
        return _vectors(
            pixel_pairs(halftones, self.radius, block=self.block, check_range=False), self.matrices
        )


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
    _, _, metadata, arrays = storage.load(path, kind=KIND, version=_VERSION)
    features = PairFeatures(**metadata["features"])
    return PairClassifier(tuple(metadata["classes"]), features, srkda.from_arrays(arrays))


def first_half(matrices: Float[Array, "*b l l"]) -> Float[Array, "*b d"]:
    """The entries up to the centre, row by row. The rest repeat them backwards."""
    entries = matrices.shape[-1] ** 2
    return matrices.reshape(*matrices.shape[:-2], entries)[..., : entries // 2 + 1]


@jax.jit(static_argnums=1)
def _vectors(pairs: PixelPairs, matrices: str) -> Float[Array, "*b d"]:
    return jnp.concatenate([first_half(getattr(pairs, name)) for name in MATRICES[matrices]], -1)
