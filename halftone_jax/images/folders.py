"""Finds the image files under a folder."""

import os
from pathlib import Path

from halftone_jax.core.files import PathLike
from halftone_jax.images.page import ImageError
from halftone_jax.images.reading import IMAGE_SUFFIXES


def find_images(folder: PathLike) -> list[Path]:
    """The files of `find_files` that are named as images."""
    return [path for path in find_files(folder) if is_image_name(path)]


def is_image_name(path: Path) -> bool:
    """Whether the extension, in any case, is that of an image format that we read. PDF is none."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def find_files(folder: PathLike) -> list[Path]:
    """Every file under a folder, sorted by name.

    Hidden files and folders are left out, and with them the `._photo.jpg` that macOS leaves
    beside a photo. Links to folders are followed, unless they lead back up. A subfolder that
    cannot be listed is returned as an entry, for the caller to report.

    Raises:
        ImageError: If `folder` itself cannot be listed.
    """
    try:
        return _walk(Path(folder), frozenset())
    except OSError as error:
        raise ImageError(folder, error.strerror or str(error)) from error


def _walk(folder: Path, parents: frozenset[Path]) -> list[Path]:
    real = Path(os.path.realpath(folder))
    if any(parent.is_relative_to(real) for parent in parents):
        return []
    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        try:
            found += _walk(path, parents | {real}) if path.is_dir() else [path]
        except OSError:
            found.append(path)
    return found
