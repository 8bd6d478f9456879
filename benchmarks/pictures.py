"""Photographic inputs of any size for the benchmarks."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from halftone_jax.data import photos


def picture(*shape: int) -> np.ndarray:
    """uint8 [..., height, width], cut from one photo that is mirrored as far as needed."""
    *batch, height, width = shape
    rows = height * int(np.prod(batch))
    return (
        np.pad(data.camera(), ((0, rows), (0, width)), "symmetric")[:rows, :width]
        .copy()
        .reshape(shape)
    )


def write_photos(folder: Path, count: int, side: int) -> Path:
    """Fills a folder with JPEGs, all different, cut from the embedded photographs."""
    scenes = [entry for entry in photos.find_photos(None) if entry.crop == 0]
    crops = range(-(-count // len(scenes)))
    entries = [dataclasses.replace(scene, crop=crop) for scene in scenes for crop in crops][:count]
    stream = photos.stream_photos(entries, size=side, batch_size=1, on_skip=print)
    for index, batch in enumerate(stream):
        Image.fromarray(batch.pixels[0]).save(folder / f"{index:05}.jpg", quality=90)
    return folder


def label(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
