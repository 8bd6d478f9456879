"""Reads the networks of version 1 files and checkpoints, in which each had names of its own."""

import re
from typing import Any

from halftone_jax.core.storage import Arrays
from halftone_jax.models.frozen import Frozen, unpack

# The old names of the restorer and the kernel network that were no layer's. N is a block's number.
_PATHS = {
    "dots": "stem.kernel",
    "stem_bias": "stem.bias",
    "bias_N": "blocks.N.filters.bias",
    "guess_head_N": "blocks.N.guess.kernel",
    "head_bias": "head.bias",
    "band_bias": "band_bias",
    "band_bias_N": "blocks.N.band_bias",
    "say": "attention.kernel",
}
_PATTERN_PATHS = {
    f"{old}_{number}": f"{layer}.{new}"
    for number, layer in enumerate(("patterns", "views", "head"))
    for old, new in (("matrix", "kernel"), ("bias", "bias"))
}
_EXPERT_SETTINGS = {"inputs": 1, "cell": 2, "stem": 4, "dilations": [1]}


def experts(metadata: dict[str, Any], vectors: Arrays) -> dict[str, Frozen]:
    return {
        expert: _renamed(unpack(vectors[expert], shapes), _EXPERT_SETTINGS | {"screened": screened})
        for expert, shapes in metadata["shapes"].items()
        for screened in ["feedback_0" in shapes]
    }


def kernel_network(_: object, arrays: Arrays) -> dict[str, Frozen]:
    if "head_bias" not in arrays:  # The only array whose loss a trial run would not show.
        raise KeyError("head_bias")
    return {"network": _renamed(arrays, {})}


def pattern_network(_: object, arrays: Arrays) -> dict[str, Frozen]:
    paths = _PATTERN_PATHS.items()
    return {"network": Frozen({new: arrays[f"weights/{old}"].astype("f4") for old, new in paths})}


def cnn(metadata: dict[str, Any], arrays: Arrays) -> dict[str, Frozen]:
    return {"network": Frozen(arrays, metadata["network"])}


def checkpoint_name(name: str) -> str:
    """Today's name of a weight, or of the optimiser's state for one."""
    name = re.sub(r"(?<=\.)weights\.(\w+_\d)\b", lambda old: _PATTERN_PATHS[old[1]], name)
    return re.sub(r"(?<=\.)arrays\.(\w+)", lambda old: _path(old[1]), name)


def _renamed(arrays: Arrays, settings: dict[str, Any]) -> Frozen:
    return Frozen({_path(name): array for name, array in arrays.items()}, settings)


def _path(name: str) -> str:
    layer, _, block = name.rpartition("_")
    if not block.isdecimal():
        return _PATHS.get(name, f"{name}.kernel")
    return _PATHS.get(f"{layer}_N", f"blocks.N.{layer}.kernel").replace("N", block)
