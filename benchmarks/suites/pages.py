"""`identify` on A4 pages, beside decoding their Group 4 files and Leptonica's halftone mask."""

import io
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import halftone_jax as hj
from benchmarks.pictures import picture
from benchmarks.timing import Comparison, compare
from experiments.studies.forensics import leptonica, typeset_pages


def comparisons(photos: Path | None) -> Iterator[Comparison]:
    if not shutil.which("gs"):
        return
    random, photo = np.random.default_rng(0), picture(512, 512)
    text = typeset_pages.typeset_page(random, [], 300).pixels
    diffused = text.copy()
    diffused[400:1900, 240:2240] = hj.halftone(picture(1500, 2000), "floyd_steinberg")
    yield _page("type alone", text)
    yield _page(
        "three screened pictures", typeset_pages.typeset_page(random, [photo] * 3, 300).pixels
    )
    yield _page("an error diffusion of 3 megapixels", diffused)


def _page(name: str, page: np.ndarray) -> Comparison:
    file, is_ink = io.BytesIO(), page == 0
    Image.fromarray(~is_ink).save(file, "TIFF", compression="group4")
    peers = {"Pillow's decoding of its Group 4 file": lambda: np.asarray(Image.open(file))}
    if leptonica.library():
        peers["Leptonica's mask"] = lambda: leptonica.halftone_mask(is_ink)
    return compare(f"`identify`, A4 at 300 dpi with {name}", lambda: hj.identify(page), peers)
