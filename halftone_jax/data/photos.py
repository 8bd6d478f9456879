"""Square photos, streamed from a folder or cut from those that ship in scikit-image."""

import contextlib
import dataclasses
import fnmatch
import hashlib
import importlib.resources
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

from halftone_jax import images
from halftone_jax.core import files
from halftone_jax.core.pixels import to_bytes

EMBEDDED_SCENES = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "cell.png",
    "chelsea.png",
    "clock_motion.png",
    "coffee.png",
    "grass.png",
    "gravel.png",
    "hubble_deep_field.jpg",
    "retina.jpg",
    "rocket.jpg",
)
"""The photographs in scikit-image's wheel that are CC0 or in the public domain."""

CROPS_PER_SCENE = 24
ALREADY_HALFTONED = "a halftone already, not a photo"

_MOST_GRAYS = 16
_LEAST_EDGES, _LEAST_BLURRED_EDGES = 0.05, 0.12  # Shares of neighbouring pixels that differ.


class Photos(NamedTuple):
    """A batch of photos. Crops of one photograph share a scene, and belong in one split."""

    names: tuple[str, ...]
    scenes: Int[np.ndarray, " n"]
    pixels: UInt8[np.ndarray, "n *channels size size"]


@dataclasses.dataclass(frozen=True)
class PhotoFile:
    """A photo that has been found but not yet read.

    Attributes:
        name: Its path within the folder.
        path: The file.
        scene: A number shared by the crops of one file.
        crop: The number of a crop of random place, size and exposure, or None for the largest
            central square.
    """

    name: str
    path: Path
    scene: int
    crop: int | None = None


def find_photos(
    folder: files.PathLike | None, *, patterns: Sequence[str] = (), limit: int | None = None
) -> list[PhotoFile]:
    """Lists the images under a folder, or without one, crops of the embedded photographs.

    Args:
        folder: Searched with its subfolders.
        patterns: Keep the files whose name or relative path matches any, such as "beach_*".
        limit: Keep at most this many, evenly spread over the list.
    """
    if folder is None:
        root = Path(str(importlib.resources.files("skimage") / "data"))
        entries = [
            PhotoFile(f"{name}#{crop}", root / name, scene, crop)
            for scene, name in enumerate(EMBEDDED_SCENES)
            for crop in range(CROPS_PER_SCENE)
        ]
    elif not Path(folder).is_dir():
        raise ValueError(f"there is no folder of photos at {folder}")
    else:
        entries = [
            PhotoFile(path.relative_to(folder).as_posix(), path, scene)
            for scene, path in enumerate(images.find_images(folder))
        ]
    if patterns:
        entries = [entry for entry in entries if matches(entry.name, patterns)]
    return spread(entries, limit)


def spread[T](items: list[T], limit: int | None) -> list[T]:
    """At most `limit` of the items, evenly spaced."""
    if limit and limit < len(items):
        return [items[index * len(items) // limit] for index in range(limit)]
    return items


def stream_photos(
    entries: Iterable[PhotoFile],
    *,
    size: int,
    batch_size: int,
    on_skip: Callable[[str], None],
    colour: bool = False,
) -> Iterator[Photos]:
    """Reads photos as they are needed, each resized to size x size. The last batch may be short.

    Args:
        entries: From `find_photos`.
        size: The side in pixels.
        batch_size: The photos in a batch.
        on_skip: Gets one line, with the name and the cause, for each file that is unreadable or a
            halftone, and for each exact copy of an earlier photo.
        colour: Whether each photo is RGB [3, size, size], even from a gray file.
    """
    squares = _read_squares(entries, size, on_skip, colour)
    while batch := list(itertools.islice(squares, batch_size)):
        yield Photos(
            tuple(entry.name for entry, _ in batch),
            np.array([entry.scene for entry, _ in batch]),
            np.stack([square for _, square in batch]),
        )


def join_photos(batches: Iterable[Photos]) -> Photos:
    """One batch that holds them all."""
    names, scenes, pixels = zip(*batches, strict=True)
    return Photos(tuple(itertools.chain(*names)), np.concatenate(scenes), np.concatenate(pixels))


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a relative path, or its file's name, fits any of the patterns, in any case."""
    file = name.rpartition("/")[2]
    return any(
        fnmatch.fnmatchcase(text.lower(), pattern.lower())
        for text in (name, file, file.rpartition("#")[0])
        for pattern in patterns
    )


def is_halftone(gray: UInt8[np.ndarray, "h w"]) -> bool:
    """Whether a picture is black and white, or dots of a few grays, or dots blurred by JPEG."""
    rows = gray[:: len(gray) // 48 + 1]
    counts = np.bincount(rows.ravel(), minlength=256)
    grays, steps = np.flatnonzero(counts), abs(np.diff(rows.astype(np.int16)))
    if len(grays) <= _MOST_GRAYS:
        return grays.tolist() == [0, 255] or bool(
            np.count_nonzero(steps) > _LEAST_EDGES * rows.size
        )
    midtones = counts[48:208].sum() / rows.size
    return bool(
        midtones < 0.15 and np.count_nonzero(steps > 127) > _LEAST_BLURRED_EDGES * rows.size
    )


def _read_squares(
    entries: Iterable[PhotoFile], size: int, on_skip: Callable[[str], None], colour: bool
) -> Iterator[tuple[PhotoFile, np.ndarray]]:
    first_with: dict[bytes, PhotoFile] = {}
    for path, crops in itertools.groupby(entries, key=lambda entry: entry.path):
        try:
            with contextlib.closing(images.read_pages(path, colour=colour)) as pages:
                pixels = to_bytes(next(pages).pixels)
        except images.ImageError as error:
            on_skip(str(error))
            continue
        planes = pixels.reshape(-1, *pixels.shape[-2:])
        if all(map(is_halftone, planes)):
            on_skip(f"{path}: {ALREADY_HALFTONED}")
            continue
        for entry in crops:
            square = _square(planes, entry, size)
            first = first_with.setdefault(hashlib.sha256(square.data).digest(), entry)
            if first.scene == entry.scene:
                yield entry, np.broadcast_to(square, (3, size, size)) if colour else square[0]
            else:
                on_skip(f"{path}: the same picture as {first.name}")


def _square(planes: np.ndarray, entry: PhotoFile, size: int) -> np.ndarray:
    if entry.crop is None:
        fits = planes.shape[1:] == (size, size)
        return np.array([plane if fits else _window(plane, size) for plane in planes], order="C")
    random = np.random.default_rng([entry.scene, entry.crop])
    place = random.uniform([0.4, 0, 0], 1)
    crop = np.stack([_window(plane, size, *place) for plane in planes]) / 255
    # A dozen scenes, one of them a night sky, would not cover the tones. So vary the exposure.
    power = np.log(random.uniform(0.15, 0.85)) / np.log(np.clip(crop.mean(), 0.02, 0.98))
    return to_bytes(crop**power)


def _window(
    gray: np.ndarray, size: int, share: float = 1, down: float = 0.5, across: float = 0.5
) -> np.ndarray:
    """A square of this share of the short side, this far along its room to move, resized."""
    height, width = gray.shape
    side = share * min(height, width)
    top, left = down * (height - side), across * (width - side)
    box = (left, top, left + side, top + side)
    return np.asarray(Image.fromarray(gray).resize((size, size), Image.Resampling.LANCZOS, box))
