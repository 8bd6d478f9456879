"""Arrays to Matplotlib figures. Nothing here opens a window or touches pyplot's state."""

from halftone_jax.plots.classification import accuracy_curves, confusion_matrix, embedding
from halftone_jax.plots.matrices import pair_matrices

__all__ = [
    "accuracy_curves",
    "confusion_matrix",
    "embedding",
    "pair_matrices",
]
