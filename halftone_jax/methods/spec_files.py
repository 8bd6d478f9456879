"""A method as JSON: an object whose keys are the arguments of its spec.

The catalog's tables hold the same objects, so an entry can be copied into a file and changed.
"""

import inspect
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from halftone_jax.core.files import printable
from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.dot_diffusion import DotDiffusion
from halftone_jax.methods.ordered import RandomDither, RimmedScreen, Screen
from halftone_jax.methods.riemersma import Riemersma
from halftone_jax.methods.tables import by_name

Spec = (
    Screen | RimmedScreen | RandomDither | Kernel | VariableKernel | Riemersma | DotDiffusion | DBS
)

MAX_BYTES = 1 << 24
MAX_TAPS = 256  # Each is compiled into the scan.
_NOTES = "name", "credit", "note"
_SWITCHES = "serpentine", "clamp"
_WHOLE_NUMBERS = "origin", "levels", "size"
_NUMBERS = "divisor", "strength", "sigma", "rim"


def read_spec(path: str | os.PathLike[str]) -> Spec:
    """The spec in a JSON file. Any fault is a ValueError of one line that names the file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"a method's file has at most {MAX_BYTES >> 20} MiB")
        return spec_of(json.loads(text, object_pairs_hook=by_name))
    except OSError as error:
        cause = error.strerror
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        cause = f"this is not JSON: {error}"
    except (ArithmeticError, TypeError, ValueError) as error:
        cause = str(error)
    raise ValueError(printable(f"{os.fspath(path)}: {cause}"[:1000]))


def spec_of(entry: Any) -> Any:
    """The spec for a JSON object. Its keys tell which kind it is."""
    if not isinstance(entry, dict):
        raise ValueError('a method is an object, such as {"weights": [[0, 1]], "origin": 0}')
    arguments = {key: value for key, value in entry.items() if key not in _NOTES}
    build = _builder(arguments)
    parameters = inspect.signature(build).parameters
    for key, value in arguments.items():
        if key not in parameters:
            raise ValueError(f"unknown key {key!r}; this method takes {', '.join(parameters)}")
        if value is not None or parameters[key].default is not None:
            _check_value(key, value)
    for key, parameter in parameters.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise ValueError(f"{key!r} is missing")
    spec = build(**arguments)
    if isinstance(spec, Kernel) and np.size(spec.weights) > MAX_TAPS:
        raise ValueError(f"a kernel has at most {MAX_TAPS} weights, got {np.size(spec.weights)}")
    return spec


def _builder(arguments: dict[str, Any]) -> Callable[..., Spec]:
    weights = arguments.get("weights")
    if "classes" in arguments:
        return DotDiffusion
    if "weights" in arguments:
        by_gray = "origin" not in arguments and isinstance(weights, list) and len(weights) == 128
        return VariableKernel if by_gray or "modulation" in arguments else Kernel
    if "screen" in arguments:
        return lambda screen, rim=RimmedScreen.rim: RimmedScreen(_screen(screen), rim)
    if "ranks" in arguments:
        return Screen
    if "thresholds" in arguments:
        return Screen.from_thresholds
    if arguments.keys() & {"sigma", "size", "eye"}:
        return DBS
    raise ValueError('a method needs "weights", "ranks", "thresholds", "classes" or "sigma"')


def _screen(entry: Any) -> Screen:
    if not isinstance(screen := spec_of(entry), Screen):
        raise ValueError('"screen" needs "ranks" or "thresholds"')
    return screen


def _check_value(key: str, value: Any) -> None:
    """JSON's types are checked here. Python would take "false" for true, and 1.5 for a column."""
    if key in _SWITCHES:
        wanted, is_right = "true or false", isinstance(value, bool)
    elif key in _WHOLE_NUMBERS:
        wanted, is_right = "a whole number", type(value) is int
    elif key == "eye":
        wanted, is_right = "a name", isinstance(value, str)
    elif key in _NUMBERS:
        wanted, is_right = "a number", _are_numbers([value])
    else:
        is_grid = isinstance(value, list) and all(map(_are_numbers, value))
        is_right = (
            key == "screen" or _are_numbers(value) or (is_grid and len({*map(len, value)}) == 1)
        )
        wanted = "numbers, in rows of one length"
    if not is_right:
        raise ValueError(f"{key!r} must be {wanted}")


def _are_numbers(values: Any) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and abs(value) < 1e30 for value in values
    )
