"""Error diffusion, from NumPy array to NumPy array, beside Pillow, `dithering` and Numba.

We share a batch between the cores, and run one image on one. The peers use one core.
"""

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
# Each with the flat gray on which it is slowest.
SERIAL = {
    "floyd_steinberg_serpentine": 102,
    "jarvis_serpentine": 85,
    "stevenson_arce_serpentine": 128,
    "ostromoukhov": 130,
    "zhou_fang": 128,
}
OneImage = Callable[[np.ndarray], np.ndarray]


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for name in hj.ZENG_CLASSES:
        yield from (against_peers(name, picture(*shape)) for shape in SHAPES)
    for name, gray in SERIAL.items():
        yield against_peers(name, picture(*SHAPES[0]))
        yield against_peers(name, picture(1024, 1024))
        yield against_peers(name, np.full((1024, 1024), gray, np.uint8), f" of flat gray {gray}")
        yield from (against_peers(name, picture(*shape)) for shape in SHAPES[1:])


def against_peers(name: str, gray: np.ndarray, remark: str = "") -> Comparison:
    images = gray.reshape(-1, *gray.shape[-2:])
    return compare(
        f"{name}, {label(gray.shape)}{remark}",
        lambda: np.asarray(hj.halftone(gray, name)),
        {peer: functools.partial(_each, run, images) for peer, run in peers(name).items()},
        rounds=2,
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
