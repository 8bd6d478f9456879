"""The model behind `identify`: a network for the methods that diffuse, and a set of screens."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from halftone_jax.core import files, storage
from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.features.local_patterns import FEATURE_COUNT, pattern_features
from halftone_jax.forensics.identify.screen_matching import ScreenSet
from halftone_jax.forensics.weights import path_of
from halftone_jax.models import frozen, pattern_network, version_1
from halftone_jax.models.frozen import Frozen

KIND, _VERSION = "identifier", 4
NETWORK_TILES = 16
_SURE_NAME_BEFORE_VERSION_3 = 0.4

SCREEN, OTHER_KERNEL, OTHER_CLASS_MATRIX, RESAMPLED, NOT_HALFTONE = OTHER_CLASSES = (
    "a screen",
    "another kernel",
    "another class matrix",
    "a resampled halftone",
    "no halftone",
)
"""What the network tells apart besides the named methods."""

OTHER_SEARCH = "another search"
"""Scored with the methods, by a model that knows DBS and was trained to tell it from its kin."""

UNKNOWN_FAMILIES = {
    OTHER_SEARCH: "iterative",
    SCREEN: "ordered",
    OTHER_KERNEL: "error_diffusion",
    OTHER_CLASS_MATRIX: "dot_diffusion",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Identifier:
    """A trained model. Its network scores `methods`, and after them `OTHER_CLASSES`.

    Attributes:
        methods: The family of each method that is not a screen, by name.
        network: A `networks.PatternNetwork`.
        screens: Those that it can name.
        signatures: Of the dot diffusions among `methods`.
        sure_name: The least confidence at which it gives a name.
    """

    methods: Mapping[str, str]
    network: Frozen
    screens: ScreenSet
    signatures: Mapping[str, np.ndarray]
    sure_name: float = 0.6

    @property
    def classes(self) -> tuple[str, ...]:
        return (*self.methods, *OTHER_CLASSES)

    def logits(self, dots: Tiles) -> Float[np.ndarray, "orientation classes"]:
        """The network's scores for tiles of gray indices."""
        return pattern_network.logits(self.network, network_input(dots)[None])[0]


def network_input(dots: Tiles) -> np.ndarray:
    """Between two neighbouring grays, the parity of the index is an ordinary halftone."""
    return pattern_features(dots.spread(NETWORK_TILES).pixels & 1)


def save(path: files.PathLike, model: Identifier) -> None:
    """Writes the model with all that it needs, so that it does not depend on the catalog."""
    arrays: dict[str, np.ndarray]
    arrays = {
        f"screens/{name}": tile.astype(np.float32) for name, tile in model.screens.tiles.items()
    }
    arrays |= {f"signatures/{name}": s.astype(np.float16) for name, s in model.signatures.items()}
    metadata = {
        "methods": dict(model.methods),
        "screen_priors": dict(model.screens.priors),
        "sure_name": model.sure_name,
    }
    networks = {"network": model.network}
    frozen.save(path, networks, kind=KIND, version=_VERSION, metadata=metadata, arrays=arrays)


def load(path: files.PathLike) -> Identifier:
    """Reads what `save` wrote, such as the model.npz of an identifier run."""
    return frozen.load(path, _build, kind=KIND, version=_VERSION, migrate=version_1.pattern_network)


def _build(
    networks: dict[str, Frozen], metadata: dict[str, Any], arrays: storage.Arrays
) -> Identifier:
    tiles, signatures = (
        {
            name.removeprefix(prefix): array.astype(np.float32)
            for name, array in arrays.items()
            if name.startswith(prefix)
        }
        for prefix in ("screens/", "signatures/")
    )
    priors = {name: float(prior) for name, prior in metadata["screen_priors"].items()}
    sure_name = float(metadata.get("sure_name", _SURE_NAME_BEFORE_VERSION_3))
    model = Identifier(
        metadata["methods"], networks["network"], ScreenSet(tiles, priors), signatures, sure_name
    )
    storage.check_types(model.methods.values(), str)
    logits = pattern_network.logits(model.network, np.zeros((1, FEATURE_COUNT), np.float32))
    storage.check_shapes({"network": logits[0, 0]}, {"network": (len(model.classes),)})
    storage.check_shapes(tiles, {name: np.atleast_2d(tiles[name]).shape[:2] for name in priors})
    squares = {name: (len(s), s.shape[-1], s.shape[-1]) for name, s in signatures.items()}
    storage.check_shapes(signatures, squares)
    if not all(0 < prior < np.inf for prior in priors.values()):
        raise ValueError("a screen's prior must be above 0")
    if not 0 <= sure_name <= 1:
        raise ValueError("sure_name must be from 0 to 1")
    return model


@functools.cache
def shipped() -> Identifier:
    """The model that comes with the package."""
    return load(path_of("identifier"))
