"""Loads a compiled function from the cache by its arguments.

JAX's own cache goes by the traced program, and tracing takes a third of a run on one small file.
"""

import contextlib
import functools
import hashlib
import math
import os
import pickle
import platform
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

from halftone_jax.core import cores, files

_PACKAGE = Path(__file__).parents[1]
_TRACED_FOLDERS = "core", "methods"
_lock = threading.Lock()


def stored(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """A pure function of `methods`, compiled. It is returned as it is if there is no cache."""
    if not (folder := _folder()):
        return function

    def call(*args: Any, **keywords: Any) -> jax.Array:
        leaves, tree = jax.tree.flatten((args, keywords))
        with _lock:
            program = _program(folder, function, tree, tuple(map(jax.typeof, leaves)))
        return program(*leaves)

    return call


def _folder() -> Path | None:
    """JAX's cache, if it is a local folder. With several devices, a program is bound to one."""
    config: Any = jax.config
    name = config.jax_enable_compilation_cache and config.jax_compilation_cache_dir
    is_one_cpu = [device.platform for device in jax.devices()] == ["cpu"]
    return Path(name) if name and os.path.isdir(name) and is_one_cpu else None


@functools.cache
def _program(folder: Path, function: Any, tree: Any, types: tuple[Any, ...]) -> Any:
    key = pickle.dumps((function.__name__, tree, str(types), _circumstances()))
    path = folder / f"program-{hashlib.sha256(key).hexdigest()}-cache"
    with contextlib.suppress(Exception):  # Whatever is wrong with an entry, it is written anew.
        parts = pickle.loads(zlib.decompress(path.read_bytes()))
        return serialize_executable.deserialize_and_load(*parts)

    def stored_program(*leaves: Any) -> jax.Array:
        args, keywords = tree.unflatten(leaves)
        return function(*args, **keywords)

    with _kept_out_of_jax_cache():
        program = jax.jit(stored_program).lower(*types).compile()
    with contextlib.suppress(OSError, ValueError, RuntimeError):  # JAX may not be able to store it.
        parts = serialize_executable.serialize(program)
        files.write_bytes(path, zlib.compress(pickle.dumps(parts), 1))
    return program


@contextlib.contextmanager
def _kept_out_of_jax_cache() -> Iterator[None]:
    """A program that has been loaded from there would be stored without its machine code."""
    setting = "jax_persistent_cache_min_compile_time_secs"
    before = getattr(jax.config, setting)
    jax.config.update(setting, math.inf)
    try:
        yield
    finally:
        jax.config.update(setting, before)


def _circumstances() -> tuple[Any, ...]:
    """All that a program depends on, apart from its arguments."""
    sources = [
        zlib.crc32(path.read_bytes())
        for folder in _TRACED_FOLDERS
        for path in sorted((_PACKAGE / folder).rglob("*.*"))
        if path.suffix in (".py", ".json")
    ]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    machine = platform.node(), cores.COUNT, np.show_config(mode="dicts")["SIMD Extensions"]
    return sources, settings, machine, jax.__version__, jaxlib.__version__
