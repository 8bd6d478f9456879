"""Floyd-Steinberg with a palette, beside Pillow, `dithering` and `epaper-dithering`.

Ours goes from an RGB array to an RGB array, as `dithering` does. Pillow and `epaper-dithering` have
less to do: they start from their own images, and give indices.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dithering
import epaper_dithering as epaper
import numpy as np
from PIL import Image
from skimage import data

import halftone_jax as hj
from benchmarks.pictures import label
from benchmarks.timing import Comparison, compare

SHAPES = [(1500, 2000), (64, 256, 256)]


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    for count in 6, 16, 256:
        yield from (against_peers(shape, count) for shape in SHAPES)


def against_peers(shape: tuple[int, ...], count: int) -> Comparison:
    rows, width = int(np.prod(shape[:-1])), shape[-1]
    rgb = np.pad(data.astronaut(), ((0, rows), (0, width), (0, 0)), "symmetric")[:rows, :width]
    rgb = rgb.reshape(*shape, 3).copy()
    arrays = list(rgb.reshape(-1, *rgb.shape[-3:]))
    images = [Image.fromarray(array) for array in arrays]

    indexed = Image.fromarray(data.astronaut()).quantize(count)
    palette = hj.Palette(np.reshape(indexed.getpalette() or [], (-1, 3)))
    colours = [tuple(colour) for colour in palette.colours.tolist()]
    panel = epaper.ColorPalette({str(index): c for index, c in enumerate(colours)}, accent="0")
    options: Any = {"mode": epaper.DitherMode.FLOYD_STEINBERG, "serpentine": False}

    def each(inputs: list[Any], run: Callable[[Any], Any]) -> Callable[[], list[Any]]:
        return lambda: [run(one) for one in inputs]

    peers = {"Pillow": each(images, lambda image: image.quantize(palette=indexed))}
    if count <= 16:  # With 256 colours, each takes seconds for a picture.
        peers["dithering"] = each(arrays, functools.partial(dithering.dither, palette=colours))
        peers["epaper-dithering"] = each(images, lambda i: epaper.dither_image(i, panel, **options))
    return compare(
        f"floyd_steinberg, {count} colours, {label(shape)}",
        lambda: np.asarray(hj.halftone(rgb, "floyd_steinberg", palette=palette)),
        peers,
        rounds=2,
    )
