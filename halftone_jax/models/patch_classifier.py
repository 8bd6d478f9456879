"""Halftones to method names: effective patches, a CNN, and a majority vote."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from halftone_jax.core import cores, files, jax_pixels, storage
from halftone_jax.features import patches
from halftone_jax.models.cnn import CNN

KIND, _VERSION = "patch_classifier", 1
MOST_CANDIDATES = 1024
"""A larger image is sampled evenly, so that it takes no longer."""

_AT_ONCE = 32


class Ballot(NamedTuple):
    """The outcome of voting in each image.

    Attributes:
        votes: How many effective patches named each class.
        probabilities: The mean of those patches' softmax outputs; zeros where there are none.
    """

    votes: Int[np.ndarray, "*b classes"]
    probabilities: Float[np.ndarray, "*b classes"]

    @property
    def winner(self) -> Int[np.ndarray, "*b"]:
        """The class with the most votes, and of those the likeliest; -1 if no patch voted."""
        leading = self.votes == self.votes.max(-1, keepdims=True)
        return np.where(
            self.votes.any(-1), np.where(leading, self.probabilities, -1).argmax(-1), -1
        )


def count_votes(
    probabilities: Float[np.ndarray, "n classes"], owners: Int[np.ndarray, " n"], images: int
) -> Ballot:
    """Gives each patch one vote in the image `owners[patch]`."""
    votes = np.zeros((images, probabilities.shape[1]), np.int32)
    sums = np.zeros(votes.shape, np.float32)
    np.add.at(votes, (owners, probabilities.argmax(1)), 1)
    np.add.at(sums, owners, probabilities)
    return Ballot(votes, sums / np.maximum(votes.sum(1, keepdims=True), 1))


@jax.jit
def class_probabilities(pixels: jax_pixels.Image, model: CNN) -> jax.Array:
    """The softmax of the model's logits for patches [..., size, size]."""
    return jax.nn.softmax(model(pixels))


@dataclasses.dataclass(frozen=True)
class PatchClassifier:
    """A CNN whose label i stands for `classes[i]`, and the `select_patches` settings it expects."""

    classes: tuple[str, ...]
    model: CNN
    rule: str = "sha"
    threshold: float = patches.THRESHOLD
    floor: int = patches.FLOOR

    def __post_init__(self) -> None:
        patches.check_selection(self.model.patch_size, self.rule, self.floor)
        if (outputs := self.model.settings["classes"]) != len(self.classes):
            raise ValueError(f"the CNN has {outputs} classes, but {len(self.classes)} are named")

    def vote(self, halftones: ArrayLike) -> Ballot:
        """Votes on halftones [..., height, width], which may be noisy.

        Images of all sizes share a few compilations.

        Raises:
            ValueError: If they are smaller than a patch.
        """
        images = np.asarray(jax_pixels.as_image(halftones, check_range=False))
        chosen = [self._effective(image) for image in images.reshape(-1, *images.shape[-2:])]
        owners = np.repeat(np.arange(len(chosen)), [len(pixels) for pixels in chosen])
        probabilities = np.zeros((len(owners), len(self.classes)), np.float32)
        if len(owners):
            pixels = _fill(np.concatenate(chosen), len(owners) + -len(owners) % _AT_ONCE)
            parts = np.split(pixels, len(pixels) // _AT_ONCE)
            outputs = cores.each(lambda part: class_probabilities(part, self.model), parts)
            probabilities = np.concatenate(outputs)[: len(owners)]
        shape = *images.shape[:-2], len(self.classes)
        return Ballot(*(x.reshape(shape) for x in count_votes(probabilities, owners, len(chosen))))

    def classify(self, halftones: ArrayLike) -> Any:
        """The winner's name for one halftone, and nested lists for a batch. None if it is blank."""
        names = np.array([*self.classes, None], object)
        return np.asarray(names[self.vote(halftones).winner]).tolist()

    def _effective(self, image: np.ndarray) -> np.ndarray:
        candidates = np.asarray(patches.tiles(image, self.model.patch_size))
        candidates = candidates[(candidates != candidates[:, :1, :1]).any((1, 2))]
        count = min(len(candidates), MOST_CANDIDATES)
        candidates = candidates[np.linspace(0, len(candidates) - 1, count).astype(int)]
        filled = _fill(candidates, 64 if count <= 64 else MOST_CANDIDATES)  # Blanks are never kept.
        scores = patches.score_patches(jax.random.key(0), filled, rule=self.rule)
        kept = patches.keep(scores, rule=self.rule, threshold=self.threshold, floor=self.floor)
        return filled[np.asarray(kept)]


def save(path: files.PathLike, classifier: PatchClassifier) -> None:
    """Writes the weights with the classes, the network's shape and the patch settings."""
    metadata = {
        "classes": classifier.classes,
        "network": classifier.model.settings,
        "patches": {name: getattr(classifier, name) for name in ("rule", "threshold", "floor")},
    }
    weights = {name: weight[...] for name, weight in _weights(classifier.model).items()}
    storage.save(path, kind=KIND, version=_VERSION, metadata=metadata, arrays=weights)


def load(path: files.PathLike) -> PatchClassifier:
    """Reads what `save` wrote, such as the model.npz of a CNN run."""
    return storage.load_as(_build, path, kind=KIND, version=_VERSION)


def _build(metadata: dict[str, Any], stored: storage.Arrays) -> PatchClassifier:
    model = nnx.eval_shape(lambda: CNN(**metadata["network"], rngs=nnx.Rngs(0)))
    storage.check_shapes(stored, {name: weight.shape for name, weight in _weights(model).items()})
    for name, weight in _weights(model).items():
        weight.set_value(jax.device_put(stored[name].astype(weight.dtype)))
    classifier = PatchClassifier(tuple(metadata["classes"]), model, **metadata["patches"])
    storage.check_types(classifier.classes, str)
    storage.check_types([classifier.threshold], float, int)
    storage.check_types([classifier.floor], int)
    return classifier


def _weights(model: CNN) -> dict[str, nnx.Param]:
    nodes = nnx.iter_graph(model)
    return {".".join(map(str, path)): node for path, node in nodes if isinstance(node, nnx.Param)}


def _fill(pixels: np.ndarray, count: int) -> np.ndarray:
    return np.pad(pixels, ((0, count - len(pixels)), (0, 0), (0, 0)))
