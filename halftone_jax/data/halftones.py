"""Labelled halftones: made from photos by a seed, a name and a method, or read from files."""

import collections
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from halftone_jax import images
from halftone_jax.core import jax_pixels
from halftone_jax.core.pixels import is_two_level, to_bytes
from halftone_jax.core.user_code import PerImage
from halftone_jax.data.labels import LabelledFile
from halftone_jax.methods import catalog
from halftone_jax.methods.halftoning import halftone

_SMALLER_SIDES = tuple(factor << power for power in range(3, 12) for factor in (2, 3))
"""A few sides serve all small files, because each costs a compilation."""

_fold_in_each = jax.jit(jax.vmap(jax.random.fold_in, in_axes=(None, 0)))


class ReadyMade(NamedTuple):
    """Central squares of halftone files [n, side, side]: bool, or uint8 if they have grays."""

    names: tuple[str, ...]
    labels: tuple[str, ...]
    pixels: np.ndarray


def sample_keys(key: jax.Array, names: Sequence[str], method: str) -> jax.Array:
    """A key for the halftone of each named photo, and for `distortions.distort`."""
    texts = (f"{method}/{name}".encode(errors="surrogateescape") for name in names)
    return _fold_in_each(key, np.array([zlib.crc32(text) for text in texts], np.uint32))


def halftone_photos(keys: jax.Array, pixels: jax_pixels.Image, method: catalog.Spec) -> jax.Array:
    """Halftones of uint8 photos [n, h, w]: bool, or uint8 from a multitone method."""
    halftones = halftone(pixels, method, key=keys)
    return halftones if method.family == "multitone" else halftones > 127


def halftone_by_function(pixels: np.ndarray, method: PerImage) -> np.ndarray:
    """`halftone_photos` for a user's function, whose white may be True, 1 or 255."""
    dots = method(pixels)
    if dots.shape != pixels.shape or not 0 <= dots.min() <= dots.max() <= 255:
        raise ValueError(f"{method.name} must return an image of its input's shape, from 0 to 1")
    return _narrowed(np.round(dots * (255.0 if dots.max() <= 1 else 1)).astype(np.uint8))


def stream_ready_made(
    files: Iterable[LabelledFile],
    *,
    size: int,
    least_side: int,
    batch_size: int,
    on_skip: Callable[[str], None],
) -> Iterator[ReadyMade]:
    """Reads files as they are needed. They are cropped and never resized, which would spoil dots.

    Args:
        files: Those of one side and dtype share a batch, so they come out in another order.
        size: The side of a crop. A smaller file gives a smaller one: 192, 128, 96, 64 and so on.
        least_side: Of a file.
        batch_size: The most halftones in a batch.
        on_skip: Gets one line for each file that is unreadable, too small, or the same picture as
            a file of another scene.
    """
    waiting: dict[tuple, list[tuple[str, str, np.ndarray]]] = collections.defaultdict(list)
    first_with: dict[bytes, LabelledFile] = {}

    def batch_of(kind: tuple) -> ReadyMade:
        names, labels, crops = zip(*waiting.pop(kind), strict=True)
        return ReadyMade(names, labels, np.stack(crops))

    for file in files:
        try:
            gray = images.read_gray(file.path)
        except images.ImageError as error:
            on_skip(str(error))
            continue
        if min(gray.shape) < least_side:
            on_skip(f"{file.path}: smaller than {least_side}x{least_side}")
            continue
        first = first_with.setdefault(hashlib.sha256(gray.tobytes()).digest(), file)
        if first.scene != file.scene:
            on_skip(f"{file.path}: the same picture as {first.name}")
            continue
        side = max(s for s in (size, least_side, *_SMALLER_SIDES) if s <= min(size, *gray.shape))
        top, left = ((length - side) // 2 for length in gray.shape)
        crop = _narrowed(to_bytes(gray[top : top + side, left : left + side].copy()))
        waiting[kind := (side, crop.dtype)].append((file.name, file.label, crop))
        if len(waiting[kind]) == batch_size:
            yield batch_of(kind)
    yield from map(batch_of, list(waiting))


def _narrowed(pixels: np.ndarray) -> np.ndarray:
    return pixels > 0 if is_two_level(pixels) else pixels
