"""Every named method, and the classes of the two papers."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np

from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.dot_diffusion import DotDiffusion
from halftone_jax.methods.ordered import RandomDither, RimmedScreen, Screen
from halftone_jax.methods.riemersma import Riemersma
from halftone_jax.methods.tables import read_table

Spec = (
    Screen | RimmedScreen | RandomDither | Kernel | VariableKernel | Riemersma | DotDiffusion | DBS
)


def _entries() -> Iterator[tuple[str, Spec]]:
    for name, entry in read_table("screens").items():
        ranked = "ranks" in entry
        yield (
            name,
            Screen(entry["ranks"]) if ranked else Screen.from_thresholds(entry["thresholds"]),
        )
    designed = {name: Screen(ranks) for name, ranks in read_table("designed_screens").items()}
    yield from designed.items()
    yield "threshold", Screen([[0]])

    for name, entry in read_table("kernels").items():
        kernel = Kernel(entry["weights"], entry["origin"], entry["divisor"])
        yield name, kernel
        yield f"{name}_serpentine", dataclasses.replace(kernel, serpentine=True)
    for name, entry in read_table("variable_kernels").items():
        yield name, VariableKernel(entry["weights"], entry.get("modulation"))
    yield "riemersma", Riemersma()

    for name, entry in read_table("class_matrices").items():
        yield name, DotDiffusion(entry["classes"], entry["weights"])
    yield "dbs", DBS()
    yield "multitone_dispersed", dataclasses.replace(designed["dbs_screen"], levels=4)
    yield "multitone_clustered", RimmedScreen(designed["green_noise"])
    yield "random", RandomDither()


METHODS: Mapping[str, Spec] = MappingProxyType(dict(_entries()))
KERNELS: Mapping[str, Kernel] = MappingProxyType(
    {name: spec for name, spec in METHODS.items() if isinstance(spec, Kernel)}
)

PROGRAM_SCREENS: Mapping[str, Screen] = MappingProxyType(
    {
        name: Screen.from_thresholds(
            np.maximum(np.array(entry["values"]) - 0.01, 0) / entry["divisor"]
        )
        for name, entry in read_table("program_screens").items()
    }
)
"""The screens of other programs that `identify` can name. `lookup` knows them too."""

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


def lookup(method: str | Spec) -> Spec:
    """The spec that a name stands for. A spec stands for itself."""
    if isinstance(method, Spec):
        return method
    if not isinstance(method, str):
        raise TypeError(f"a method is a name or a spec such as Kernel, not {type(method).__name__}")
    named = {**METHODS, **PROGRAM_SCREENS}
    if method not in named:
        [nearest] = difflib.get_close_matches(method.lower(), named, n=1, cutoff=0)
        raise ValueError(f"unknown method {method!r}; did you mean {nearest!r}?")
    return named[method]
