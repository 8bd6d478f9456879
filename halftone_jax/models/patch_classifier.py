"""Halftones to method names: effective patches, a CNN, and a majority vote."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from halftone_jax.core import backend, cores, files, jax_pixels, storage, user_code
from halftone_jax.features import patches
from halftone_jax.models import frozen, networks, version_1
from halftone_jax.models.cnn import CNN
from halftone_jax.models.own_network import OwnNetwork

PatchNetwork = CNN | OwnNetwork

KIND, _VERSION = "patch_classifier", 3
_BYTES_PER_PIXEL = 512  # That a network works on.
MOST_CANDIDATES = 1024
"""A larger image is sampled evenly, so that it takes no longer."""

_AT_ONCE = 32
_SELECTION = ("rule", "correlation", "threshold", "floor")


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

    @property
    def shares(self) -> Float[np.ndarray, "*b classes"]:
        """Each class's share of the votes, with ties settled; zeros if no patch voted."""
        scores = self.votes + self.probabilities
        return scores / np.maximum(scores.sum(-1, keepdims=True), 1)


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
def class_probabilities(pixels: jax_pixels.Image, model: PatchNetwork) -> jax.Array:
    """The softmax of the model's logits for patches [..., size, size], without any dropout."""
    model = nnx.clone(model)
    model.eval()
    return jax.nn.softmax(model(pixels))


@dataclasses.dataclass(frozen=True)
class PatchClassifier:
    """A network whose label i stands for `classes[i]`, and the patches that it expects.

    For `takes`, see `paper_models`. The other settings are those of `select_patches`.
    """

    classes: tuple[str, ...]
    model: PatchNetwork
    rule: str = "sha"
    threshold: float = patches.THRESHOLD
    floor: int = patches.FLOOR
    takes: str = "dots"
    correlation: str = patches.CORRELATION

    def __post_init__(self) -> None:
        patches.check_selection(self.model.patch_size, self.rule, self.correlation, self.floor)
        if (outputs := self.model.settings["classes"]) != len(self.classes):
            raise ValueError(f"the CNN has {outputs} classes, but {len(self.classes)} are named")

    def vote(self, halftones: ArrayLike) -> Ballot:
        """Votes on halftones [..., height, width], which may be noisy.

        Images of all sizes share a few compilations.

        Raises:
            ValueError: If they are smaller than a patch.
        """
        images = np.asarray(jax_pixels.as_image(halftones, check_range=False))
        with backend.placed(1):
            chosen = [self._effective(image) for image in images.reshape(-1, *images.shape[-2:])]
        owners = np.repeat(np.arange(len(chosen)), [len(pixels) for pixels in chosen])
        probabilities = np.zeros((len(owners), len(self.classes)), np.float32)
        if len(owners):
            memory = _BYTES_PER_PIXEL * self.model.patch_size**2
            at_once = backend.policy().chunk(len(owners), _AT_ONCE, memory)
            pixels = _fill(np.concatenate(chosen), len(owners) + -len(owners) % at_once)
            parts = np.split(pixels, len(pixels) // at_once)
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
        scores = patches.score_patches(
            jax.random.key(0), filled, rule=self.rule, correlation=self.correlation
        )
        kept = patches.keep(scores, rule=self.rule, threshold=self.threshold, floor=self.floor)
        return filled[np.asarray(kept)]


def save(path: files.PathLike, classifier: PatchClassifier) -> None:
    """Writes the weights with the classes, the network's shape and the patch settings."""
    metadata = {
        "classes": classifier.classes,
        "takes": classifier.takes,
        "patches": {name: getattr(classifier, name) for name in _SELECTION},
    }
    network = {"network": networks.freeze(classifier.model)}
    frozen.save(path, network, kind=KIND, version=_VERSION, dtype=np.float32, metadata=metadata)


def load(path: files.PathLike, code: str | Callable[..., Any] | None = None) -> PatchClassifier:
    """Reads what `save` wrote, such as the model.npz of a CNN run.

    A model of a user's network needs that class as `code`, or its name as FILE.py:NAME.
    """
    build = functools.partial(_build, user_code.load(code) if isinstance(code, str) else code)
    return frozen.load(path, build, kind=KIND, version=_VERSION, migrate=version_1.cnn)


def _build(
    code: Callable[..., Any] | None,
    stored: dict[str, frozen.Frozen],
    metadata: dict[str, Any],
    _: storage.Arrays,
) -> PatchClassifier:
    settings = stored["network"].settings
    model: PatchNetwork
    if "name" in settings:
        model = OwnNetwork(user_code.require(code, settings["name"]), **settings, rngs=nnx.Rngs(0))
    else:
        model = nnx.eval_shape(lambda: CNN(**settings, rngs=nnx.Rngs(0)))
    classes, takes = tuple(metadata["classes"]), metadata.get("takes", "dots")
    model = networks.thaw(stored["network"], model)
    selection = {"correlation": "standardised", **metadata["patches"]}  # Of versions 1 and 2.
    classifier = PatchClassifier(classes, model, **selection, takes=takes)
    storage.check_types((*classes, takes), str)
    storage.check_types([classifier.threshold], float, int)
    storage.check_types([classifier.floor], int)
    return classifier


def _fill(pixels: np.ndarray, count: int) -> np.ndarray:
    return np.pad(pixels, ((0, count - len(pixels)), (0, 0), (0, 0)))
