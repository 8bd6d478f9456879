"""Reads the networks of version 1 files and checkpoints, in which each had names of its own."""

import re
from typing import Any

import numpy as np

from halftone_jax.core.storage import Arrays
from halftone_jax.models.frozen import Frozen, unpack

# Each old name, and its path in the Flax module. N stands for a block's number.
_RESTORER = {
    "dots": "stem.kernel",
    "stem_bias": "stem.bias",
    "thresholds": "thresholds.kernel",
    "filters_N": "blocks.N.filters.kernel",
    "bias_N": "blocks.N.filters.bias",
    "guess_head_N": "blocks.N.guess.kernel",
    "feedback_N": "blocks.N.feedback.kernel",
    "mix_N": "blocks.N.mix.kernel",
    "head": "head.kernel",
    "head_bias": "head.bias",
}
_KERNEL_NETWORK = {
    **{name: f"{name}.kernel" for name in ("input", "summary", "hidden", "head")},
    **{
        f"{name}_{n}": f"blocks.{n}.{name}.kernel"
        for name in ("own", "context", "mix")
        for n in "01"
    },
    **{f"band_bias_{n}": f"blocks.{n}.band_bias" for n in "01"},
    "band_bias": "band_bias",
    "say": "attention.kernel",
    "head_bias": "head.bias",
}
_PATTERN_NETWORK = {
    f"{old}_{n}": f"{layer}.{new}"
    for n, layer in enumerate(("patterns", "views", "head"))
    for old, new in (("matrix", "kernel"), ("bias", "bias"))
}


def experts(metadata: dict[str, Any], vectors: Arrays) -> dict[str, Frozen]:
    networks = {}
    for expert, shapes in metadata["shapes"].items():
        arrays = {_path(name): array for name, array in unpack(vectors[expert], shapes).items()}
        settings = {
            "inputs": 1,
            "cell": 2,
            "stem": 4,
            "dilations": [1],
            "screened": "feedback_0" in shapes,
        }
        networks[expert] = Frozen(arrays, settings)
    return networks


def kernel_network(_: object, arrays: Arrays) -> dict[str, Frozen]:
    return {"network": Frozen({new: arrays[old] for old, new in _KERNEL_NETWORK.items()})}


def pattern_network(_: object, arrays: Arrays) -> dict[str, Frozen]:
    paths = _PATTERN_NETWORK.items()
    return {
        "network": Frozen({new: np.asarray(arrays[f"weights/{old}"], "f4") for old, new in paths})
    }


def cnn(metadata: dict[str, Any], arrays: Arrays) -> dict[str, Frozen]:
    return {"network": Frozen(arrays, metadata["network"])}


def checkpoint_name(name: str) -> str:
    """Today's name of a weight, or of the optimiser's state for one."""
    name = re.sub(
        r"\.weights\.((?:matrix|bias)_\d)\b", lambda m: f".{_PATTERN_NETWORK[m[1]]}", name
    )
    return re.sub(
        r"\.arrays\.(\w+)", lambda m: f".{_KERNEL_NETWORK.get(m[1]) or _path(m[1])}", name
    )


def _path(name: str) -> str:
    """Of a restorer's weight."""
    stem = name.rstrip("0123456789")
    return _RESTORER.get(stem + "N" * (stem != name), name).replace("N", name.removeprefix(stem))
