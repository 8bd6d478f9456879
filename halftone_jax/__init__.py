"""Make halftones and identify the algorithm that made them."""

import importlib
from typing import Any

from halftone_jax.methods.catalog import GUO_CLASSES, METHODS, ZENG_CLASSES
from halftone_jax.methods.dbs import DBS
from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
from halftone_jax.methods.dot_diffusion import DotDiffusion
from halftone_jax.methods.halftoning import halftone
from halftone_jax.methods.ordered import RimmedScreen, Screen

# Imported on first use, so that dithering one file does not wait for Flax or Matplotlib.
# "module" is the module itself, and "module:name" something in it.
_LAZY = {
    "class_matrices": "models.class_matrices",
    "pair_classifier": "models.pair_classifier",
    "pixel_pairs": "features.pixel_pairs:pixel_pairs",
    "identify": "forensics.identification:identify",
    "load_model": "forensics.identification:load_model",
    "estimate_kernel": "forensics.recipe_kernel:estimate_kernel",
    "estimate_screen": "forensics.recipe_screen:estimate_screen",
    "restore": "forensics.restoration:restore",
    "quality": "features.quality:quality",
    "plots": "plots",
    "srkda": "models.srkda",
    "screen_design": "methods.screen_design",
    "sha": "features.sha:sha",
    "select_patches": "features.patches:select_patches",
    "CNN": "models.cnn:CNN",
}

__all__ = [
    "DBS",
    "GUO_CLASSES",
    "METHODS",
    "ZENG_CLASSES",
    "DotDiffusion",
    "Kernel",
    "RimmedScreen",
    "Screen",
    "VariableKernel",
    "halftone",
]
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name, _, attribute = _LAZY[name].partition(":")
    module = importlib.import_module(f"{__name__}.{module_name}")
    return getattr(module, attribute) if attribute else module


def __dir__() -> list[str]:
    return sorted(__all__)
