"""Trained networks as plain arrays, and the one way to save and load them. It needs no JAX.

A forward pass is a function of a network and its inputs, in the inputs' own array library. It
reads the network's layers by name, so it takes the Flax module of `networks` while training and
a `Frozen` copy afterwards. A command then imports no Flax, and on NumPy inputs no JAX either.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from halftone_jax.core import files, storage


@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    """Stands in for a Flax module, or for a part of one, as in `network.blocks[0].mix(inputs)`.

    Attributes:
        arrays: The parameters by their path in the module, such as "blocks.0.mix.kernel".
        settings: The module's `settings`, if it has any, as JSON values.
    """

    arrays: Mapping[str, Any]
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        arrays = vars(self).get("arrays", {})  # A copy is asked for attributes before it has any.
        paths = [path for path in arrays if path.startswith(f"{name}.")]
        if not paths and name not in arrays:
            raise AttributeError(f"{name} is missing")
        part = Frozen({p.partition(".")[2]: arrays[p] for p in paths}) if paths else arrays[name]
        return vars(self).setdefault(name, part)  # So that it is looked for only once.

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def _length(self) -> int:
        return len({path.partition(".")[0] for path in self.arrays})

    def __getitem__(self, index: int) -> Any:
        return getattr(self, str(range(len(self))[index]))

    def __call__(self, inputs: Any) -> Any:
        """What `nnx.Linear` does."""
        kernel, bias = self.kernel, self.arrays.get("bias")
        if kernel.ndim != 2 or (bias is not None and bias.shape != kernel.shape[1:]):
            raise ValueError("a layer's kernel and bias do not fit")
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ kernel
        return (outputs if bias is None else outputs + bias[None]).reshape(*inputs.shape[:-1], -1)


def save(
    path: files.PathLike,
    networks: Mapping[str, Frozen],
    *,
    kind: str,
    version: int,
    dtype: type = np.float16,
    metadata: Mapping[str, Any] | None = None,
    arrays: Mapping[str, np.ndarray] | None = None,
) -> None:
    """`storage.save` with networks by name. Each is one vector, so that dozens load quickly."""
    headers, members = {}, dict(arrays or {})
    for name, network in networks.items():
        shapes = {parameter: array.shape for parameter, array in network.arrays.items()}
        headers[name] = {"settings": dict(network.settings), "shapes": shapes}
        members[name] = np.concatenate([*network.arrays.values()], axis=None).astype(dtype)
    metadata = {**(metadata or {}), "networks": headers}
    storage.save(path, kind=kind, version=version, metadata=metadata, arrays=members)


def load[T](
    path: files.PathLike,
    build: Callable[[dict[str, Frozen], dict[str, Any], storage.Arrays], T],
    *,
    kind: str,
    version: int,
    migrate: Callable[[dict[str, Any], storage.Arrays], dict[str, Frozen]] | None = None,
) -> T:
    """Reads what `save` wrote.

    Args:
        path: The file.
        build: Makes the model of the networks, the metadata and the arrays. It should run each
            network once: whatever it trips over is reported as damage.
        kind: What the file must hold.
        version: The newest that this release knows.
        migrate: From `version_1`, for the kinds that had a layout of their own.
    """

    def read(metadata: dict[str, Any], arrays: storage.Arrays) -> T:
        if migrate and "networks" not in metadata:
            return build(migrate(metadata, arrays), metadata, arrays)
        networks = {
            name: Frozen(unpack(arrays[name], header["shapes"]), header["settings"])
            for name, header in metadata["networks"].items()
        }
        return build(networks, metadata, arrays)

    return storage.load_as(read, path, kind=kind, version=version)


def unpack(vector: np.ndarray, shapes: Mapping[str, list[int]]) -> storage.Arrays:
    """Cuts a vector into float32 arrays."""
    if vector.ndim != 1:
        raise ValueError("a network's weights are no vector")
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(vector.astype(np.float32), ends[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
