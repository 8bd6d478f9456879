"""A user's own function or class, named as `FILE.py:NAME` or `package.module:NAME`.

Loading one runs its file. So a name must come from the user, and never from a stored model.
"""

import dataclasses
import functools
import hashlib
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from halftone_jax.core.files import printable
from halftone_jax.core.pixels import white_of


def is_name(text: str) -> bool:
    """Whether the text has the form that `load` takes."""
    return re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", text) is not None


def load(name: str) -> Callable[..., Any]:
    """Imports the file or module, and returns the function or class."""
    source, _, attribute = name.rpartition(":")
    if not callable(found := getattr(module_of(name), attribute, None)):
        raise ValueError(f"{source} has no function or class {attribute}")
    return found


def module_of(name: str) -> ModuleType:
    """Imports the file or module that a name starts with."""
    if not is_name(name):
        raise ValueError(f"write {name!r} as FILE.py:NAME or MODULE:NAME, such as mine.py:Network")
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        if not (path := Path(source).expanduser().resolve()).is_file():
            raise ValueError(f"there is no file {source}")
        return _run_file(path, path.read_bytes())
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise ValueError(f"cannot import {source}: {error}") from error


def require(code: Callable[..., Any] | None, stored_name: str) -> Callable[..., Any]:
    """The code that the user has named for a model. What its file names is only quoted.

    Raises:
        PermissionError: If the user has named none.
    """
    if code is None:
        raise PermissionError(
            f"this model needs the code that it was trained with, which it calls "
            f"'{printable(str(stored_name))}'. If you trust that code, name it yourself: "
            "--code=FILE.py:NAME, or code= in Python"
        )
    return code


@dataclasses.dataclass(frozen=True)
class PerImage:
    """Applies a function of one NumPy image, float32 from 0 to 1, to images [..., height, width].

    It runs outside `jit`, so the function may use any library.
    """

    name: str
    function: Callable[[np.ndarray], Any]

    def __call__(self, images: Any) -> np.ndarray:
        pixels = np.asarray(images)
        white = np.float32(white_of(pixels.dtype))
        flat = pixels.reshape(-1, *pixels.shape[-2:])
        try:
            outputs = [np.asarray(self.function(i.astype(np.float32) / white)) for i in flat]
        except (ValueError, OSError) as error:  # These would be shown without their traceback.
            raise RuntimeError(f"{self.name} failed") from error
        if len({out.shape for out in outputs}) > 1 or outputs[0].dtype.kind not in "biuf":
            raise ValueError(f"{self.name} must return numbers of one shape for every image")
        return np.stack(outputs).reshape(*pixels.shape[:-2], *outputs[0].shape)


@functools.cache
def _run_file(path: Path, content: bytes) -> ModuleType:
    """Once for each content, so that equal names give the same object and share compilations."""
    module = ModuleType(f"user_code_{hashlib.sha256(content).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(content, path, "exec"), vars(module))
    return module
