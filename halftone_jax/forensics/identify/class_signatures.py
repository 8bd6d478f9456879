"""Checks a dot diffusion's class matrix outright, since close variants share their local patterns.

How often a pixel differs from its neighbours depends on its place in the class matrix. A matrix's
signature is the few folds that span this dependence over all tones.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.features.folds import Fold, fold_tiles, off_line_power
from halftone_jax.features.orientations import ORIENTATIONS, orient

Signature = Float[np.ndarray, "components period period"]
_COMPONENTS = 4
_LEAST_EXPLAINED, _NOISE_ALLOWANCE = 0.75, 3


def learn_signature(examples: Iterable[Tiles], period: int) -> Signature:
    """From upright halftones that start at the matrix's top left."""
    folds = np.stack([_contrast_fold(dots, period).mean.ravel() for dots in examples])
    _, _, components = np.linalg.svd(folds - folds.mean(1, keepdims=True), full_matrices=False)
    return components[:_COMPONENTS].reshape(-1, period, period)


def fits(dots: Tiles, signature: Signature) -> bool:
    """Whether, at some phase and orientation, the signature explains what repeats in the dots."""
    fold = _contrast_fold(dots, signature.shape[-1])
    views = np.stack([orient(signature, name) for name in ORIENTATIONS])
    parts = np.fft.irfft2(np.fft.rfft2(views).conj() * np.fft.rfft2(fold.mean), fold.mean.shape)
    explained = (parts**2).sum(1).max() / fold.mean.size
    # The noisier the fold, the less it is held against the matrix.
    repeating = off_line_power(fold.mean) - _NOISE_ALLOWANCE * fold.noise
    return explained >= _LEAST_EXPLAINED * repeating


def _contrast_fold(dots: Tiles, period: int) -> Fold:
    pixels = dots.pixels
    beside = pixels[:, :-2, 1:-1], pixels[:, 2:, 1:-1], pixels[:, 1:-1, :-2], pixels[:, 1:-1, 2:]
    unlike = np.sum([pixels[:, 1:-1, 1:-1] != other for other in beside], 0, np.float32)
    return fold_tiles(unlike - unlike.mean((1, 2), keepdims=True), dots.corners + 1, period)
