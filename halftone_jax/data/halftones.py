"""Halftones of photos, which depend only on the seed, the photo's name and the method."""

import zlib
from collections.abc import Sequence

import jax
import numpy as np

from halftone_jax.core import jax_pixels
from halftone_jax.methods import catalog
from halftone_jax.methods.halftoning import halftone

_fold_in_each = jax.jit(jax.vmap(jax.random.fold_in, in_axes=(None, 0)))


def sample_keys(key: jax.Array, names: Sequence[str], method: str) -> jax.Array:
    """A key for the halftone of each named photo, and for `distortions.distort`."""
    texts = (f"{method}/{name}".encode(errors="surrogateescape") for name in names)
    return _fold_in_each(key, np.array([zlib.crc32(text) for text in texts], np.uint32))


def halftone_photos(keys: jax.Array, pixels: jax_pixels.Image, method: str) -> jax.Array:
    """Halftones of uint8 photos [n, h, w]: bool, or uint8 from a multitone method."""
    halftones = halftone(pixels, method, key=keys)
    return halftones if catalog.lookup(method).family == "multitone" else halftones > 127
