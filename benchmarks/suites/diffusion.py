"""Error diffusion, from NumPy array to NumPy array, beside Pillow, `dithering` and Numba."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import dithering
import numpy as np
from PIL import Image

import halftone_jax as hj
from benchmarks.numba_diffusion import loop_for
from benchmarks.pictures import label, picture
from benchmarks.timing import Comparison, compare

SHAPES = [(512, 512), (2047, 3001), (256, 256, 256)]
SERIAL = ["floyd_steinberg_serpentine", "jarvis_serpentine", "ostromoukhov", "zhou_fang"]
OneImage = Callable[[np.ndarray], np.ndarray]


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for name in (*hj.ZENG_CLASSES, *SERIAL):
        yield from (against_peers(name, picture(*shape)) for shape in SHAPES)
    yield against_peers("ostromoukhov", np.full(SHAPES[1], 128, np.uint8), " of flat mid-gray")


def against_peers(name: str, gray: np.ndarray, remark: str = "") -> Comparison:
    images = gray.reshape(-1, *gray.shape[-2:])
    return compare(
        f"{name}, {label(gray.shape)}{remark}",
        lambda: np.asarray(hj.halftone(gray, name)),
        {peer: functools.partial(_each, run, images) for peer, run in peers(name).items()},
        rounds=3,
    )


def peers(name: str) -> dict[str, OneImage]:
    """The peers that have this method."""
    found: dict[str, OneImage] = {}
    if name == "floyd_steinberg":
        found["Pillow"] = lambda image: np.asarray(Image.fromarray(image).convert("1"))
    kernel = name.removesuffix("_serpentine")
    theirs = {"jarvis": "jarvis_judice_ninke"}.get(kernel, kernel)
    if theirs in dithering.available_methods():
        found["dithering"] = lambda image: dithering.dither(
            image, theirs, serpentine=kernel != name
        )
    return found | {"Numba": loop_for(name)}


def _each(run: OneImage, images: np.ndarray) -> list[np.ndarray]:
    return [run(image) for image in images]
