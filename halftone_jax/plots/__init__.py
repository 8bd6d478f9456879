"""Arrays to Matplotlib figures. Nothing here opens a window or touches pyplot's state."""

from halftone_jax.plots.classification import (
    accuracy_curves,
    accuracy_dots,
    captioned_halftones,
    confusion_matrix,
    embedding,
)
from halftone_jax.plots.learning import (
    accuracy_by_depth_and_size,
    accuracy_by_seed,
    class_rates,
    learning_curves,
    overlaid_curves,
)
from halftone_jax.plots.matrices import pair_matrices
from halftone_jax.plots.patches import activations, chosen_patches, halftones, spectra

__all__ = [
    "accuracy_by_depth_and_size",
    "accuracy_by_seed",
    "accuracy_curves",
    "accuracy_dots",
    "activations",
    "captioned_halftones",
    "chosen_patches",
    "class_rates",
    "confusion_matrix",
    "embedding",
    "halftones",
    "learning_curves",
    "overlaid_curves",
    "pair_matrices",
    "spectra",
]
