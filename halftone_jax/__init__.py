"""Make halftones and identify the algorithm that made them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # For editors and type checkers; a test keeps it equal to the table below.
    # ruff: noqa: F401
    from halftone_jax import images, plots
    from halftone_jax.features.patches import select_patches
    from halftone_jax.features.pixel_pairs import pixel_pairs
    from halftone_jax.features.quality import quality
    from halftone_jax.features.sha import sha
    from halftone_jax.forensics.identify.pages import identify, load_model
    from halftone_jax.forensics.recipe.kernels import estimate_kernel
    from halftone_jax.forensics.recipe.screens import estimate_screen
    from halftone_jax.forensics.restore.restoration import restore
    from halftone_jax.methods import screen_design
    from halftone_jax.methods.catalog import GUO_CLASSES, METHODS, ZENG_CLASSES
    from halftone_jax.methods.colour.palette import PALETTES, Palette
    from halftone_jax.methods.dbs import DBS
    from halftone_jax.methods.diffusion.kernel import Kernel, VariableKernel
    from halftone_jax.methods.dot_diffusion import DotDiffusion
    from halftone_jax.methods.halftoning import halftone
    from halftone_jax.methods.ordered import RimmedScreen, Screen
    from halftone_jax.methods.soft import soft_halftone
    from halftone_jax.models import class_matrices, pair_classifier, srkda
    from halftone_jax.models.cnn import CNN

# Imported on first use, so that a command waits only for the libraries that it needs.
# "module" is the module itself, and "module:name" something in it.
_LAZY = {
    "images": "images",
    "GUO_CLASSES": "methods.catalog:GUO_CLASSES",
    "METHODS": "methods.catalog:METHODS",
    "ZENG_CLASSES": "methods.catalog:ZENG_CLASSES",
    "PALETTES": "methods.colour.palette:PALETTES",
    "Palette": "methods.colour.palette:Palette",
    "DBS": "methods.dbs:DBS",
    "Kernel": "methods.diffusion.kernel:Kernel",
    "VariableKernel": "methods.diffusion.kernel:VariableKernel",
    "DotDiffusion": "methods.dot_diffusion:DotDiffusion",
    "halftone": "methods.halftoning:halftone",
    "soft_halftone": "methods.soft:soft_halftone",
    "RimmedScreen": "methods.ordered:RimmedScreen",
    "Screen": "methods.ordered:Screen",
    "screen_design": "methods.screen_design",
    "select_patches": "features.patches:select_patches",
    "pixel_pairs": "features.pixel_pairs:pixel_pairs",
    "quality": "features.quality:quality",
    "sha": "features.sha:sha",
    "class_matrices": "models.class_matrices",
    "CNN": "models.cnn:CNN",
    "pair_classifier": "models.pair_classifier",
    "srkda": "models.srkda",
    "identify": "forensics.identify.pages:identify",
    "load_model": "forensics.identify.pages:load_model",
    "estimate_kernel": "forensics.recipe.kernels:estimate_kernel",
    "estimate_screen": "forensics.recipe.screens:estimate_screen",
    "restore": "forensics.restore.restoration:restore",
    "plots": "plots",
}
__all__ = list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name, _, attribute = _LAZY[name].partition(":")
    module = importlib.import_module(f"{__name__}.{module_name}")
    globals()[name] = getattr(module, attribute) if attribute else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
