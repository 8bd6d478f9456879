"""Every named method, and the classes of the two papers."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.diffusion.kernel import Kernel
from halftone_jax.methods.ordered import RandomDither, RimmedScreen, Screen
from halftone_jax.methods.riemersma import Riemersma
from halftone_jax.methods.spec_files import Spec, read_spec, spec_of
from halftone_jax.methods.tables import by_name, named, read_table


def _program_screen(entry: dict[str, Any]) -> Screen:
    values = np.maximum(np.array(entry["values"]) - 0.01, 0)
    return Screen.from_thresholds(values / entry["divisor"])


def _entries() -> Iterator[tuple[str, Spec]]:
    yield from read_table("screens", spec_of).items()
    designed = read_table("designed_screens", Screen)
    yield from designed.items()
    yield "threshold", Screen([[0]])

    for name, kernel in read_table("kernels", spec_of).items():
        yield name, kernel
        yield f"{name}_serpentine", dataclasses.replace(kernel, serpentine=True)
    yield from read_table("variable_kernels", spec_of).items()
    yield "riemersma", Riemersma()

    yield from read_table("class_matrices", spec_of).items()
    yield "dbs", DBS()
    yield "multitone_dispersed", dataclasses.replace(designed["dbs_screen"], levels=4)
    yield "multitone_clustered", RimmedScreen(designed["green_noise"])
    yield "random", RandomDither()


METHODS: Mapping[str, Spec] = MappingProxyType(by_name(_entries()))
KERNELS: Mapping[str, Kernel] = MappingProxyType(
    {name: spec for name, spec in METHODS.items() if isinstance(spec, Kernel)}
)

PROGRAM_SCREENS: Mapping[str, Screen] = MappingProxyType(
    read_table("program_screens", _program_screen)
)
"""The screens of other programs that `identify` can name. `lookup` knows them too."""

_NAMED = {**METHODS, **PROGRAM_SCREENS}

ZENG_CLASSES = ("floyd_steinberg", "jarvis", "stucki", "burkes", "sierra", "stevenson_arce")
"""The six kernels of Zeng et al. (2016)."""

GUO_CLASSES = (
    *("bayer_8", "clustered_8", "clustered_4", "classical_4", "void_and_cluster"),
    *("dbs_screen", "green_noise"),
    *("floyd_steinberg", "floyd_steinberg_serpentine", "jarvis", "stucki", "burkes", "sierra"),
    *("stevenson_arce", "sierra_2", "sierra_lite", "atkinson", "shiau_fan"),
    *("knuth", "mese_8", "mese_16", "dbs", "multitone_dispersed", "multitone_clustered"),
)
"""Our reconstruction of the 24 classes, of which Guo and Sankarasrinivasan (2021) give counts."""


def lookup(method: str | os.PathLike[str] | Spec) -> Spec:
    """The spec that a name or a JSON file stands for. A spec stands for itself."""
    if isinstance(method, Spec):
        return method
    if isinstance(method, os.PathLike):
        return read_spec(method)
    if not isinstance(method, str):
        raise TypeError(f"a method is a name or a spec such as Kernel, not {type(method).__name__}")
    return (
        read_spec(method) if method.lower().endswith(".json") else named(method, _NAMED, "method")
    )
