"""Versioned .npz files: named arrays and one JSON header, with no pickle."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from halftone_jax.core import files

Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]

MODEL_FILE = "model.npz"
"""What a trained model is called inside the folder of the run that made it."""

_HEADER = "__header__"


class StorageError(ValueError):
    """A file is damaged, holds something else, or comes from a newer release."""


class Stored(NamedTuple):
    """The contents of a file."""

    kind: str
    version: int
    metadata: dict[str, Any]
    arrays: Arrays


def save(
    path: files.PathLike,
    *,
    kind: str,
    version: int,
    metadata: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
) -> None:
    """Writes a file whole or not at all. The same contents give the same bytes.

    Args:
        path: Used as given; no suffix is added.
        kind: What the file holds, such as "srkda".
        version: Of that kind's layout, from 1.
        metadata: Anything that JSON can hold, such as class names and feature settings.
        arrays: By name.
    """
    header = json.dumps({"kind": kind, "version": version, "metadata": dict(metadata)})
    members: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}
    with files.whole_or_nothing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **members)


def load(path: files.PathLike, *, kind: str, version: int) -> Stored:
    """Reads a file of this kind, and of this version or an older one.

    Raises:
        StorageError: For any other file.
        OSError: If it cannot be opened.
    """
    stored = _read(path, with_arrays=True)
    if stored.kind != kind:
        raise StorageError(f"{path} holds {stored.kind!r}, not {kind!r}")
    if stored.version > version:
        raise StorageError(
            f"{path} has format version {stored.version}, and this release reads up to "
            f"{version}. Upgrade halftone-jax"
        )
    return stored


def load_as[T](
    build: Callable[[dict[str, Any], Arrays], T], path: files.PathLike, *, kind: str, version: int
) -> T:
    """`load` for a model, which `build` makes of the metadata and the arrays.

    `build` may take the contents on trust: whatever it trips over is reported as damage.
    """
    _, _, metadata, arrays = load(path, kind=kind, version=version)
    try:
        for name, array in arrays.items():
            if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
                raise ValueError(f"{name} must hold finite numbers")
        return build(metadata, arrays)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise StorageError(f"{path} is damaged: {cause}") from error


def check_shapes(arrays: Mapping[str, ArrayLike], shapes: Shapes) -> None:
    """For a `build`: refuses any arrays but these, which would fail only once they were used."""
    for name in (*shapes, *arrays):
        if np.shape(arrays[name]) != shapes.get(name):
            raise ValueError(f"{name} does not fit its model")


def check_types(values: Iterable[object], *types: type) -> None:
    """For a `build`: refuses metadata of any other type."""
    for value in values:
        if type(value) not in types:
            raise TypeError(f"{value!r} is no {types[0].__name__}")


def model_path(path: files.PathLike) -> Path:
    """A model's file, given that or the folder of its run."""
    return Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)


def kind_of(path: files.PathLike) -> str:
    """What a file holds, from its header alone."""
    return _read(path, with_arrays=False).kind


@contextlib.contextmanager
def reading(path: files.PathLike, advice: str = "") -> Iterator[None]:
    """Reports any failure inside as damage: zipfile, NumPy and Orbax raise a dozen kinds."""
    try:
        yield
    except MemoryError as error:
        raise StorageError(f"{path} is damaged, or too large for the memory") from error
    except Exception as error:
        raise StorageError(
            f"{path} is damaged, or was not saved by halftone-jax{advice}"
        ) from error


def _read(path: files.PathLike, *, with_arrays: bool) -> Stored:
    with open(path, "rb") as stream, reading(path):
        archive = np.lib.npyio.NpzFile(stream, allow_pickle=False)
        header = json.loads(archive[_HEADER].tobytes())
        names = [name for name in archive.files if with_arrays and name != _HEADER]
        arrays = {name: np.asarray(archive[name]) for name in names}
        return Stored(header["kind"], int(header["version"]), {**header["metadata"]}, arrays)
