"""Draws the README's picture: python -m experiments.readme_gallery [--output=FILE]. Needs gs.

Ghostscript prints the page and the plates, and Pillow makes the GIF. The photos come with
scikit-image, and are CC0 or in the public domain.
"""

import io
import textwrap

import numpy as np
import skimage.data
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

import halftone_jax as hj
from experiments.gallery import captioned, run_script
from experiments.studies.forensics import ghostscript_prints, typeset_pages

SIDE = 200
_DPI, _PITCH, _GIF_COLOURS = 300, 5.0, 16
_PAGE = 200, 436  # Points; as high as two panels and a caption.
_TEXT = (
    "A halftone shows the grays of a photograph by dots of a single ink. From afar the eye blends "
    "them, but a scanner keeps every dot, and the type beside the picture must stay sharp. "
)


def draw() -> np.ndarray:
    """A page with its regions, and then a page's detail, a print and a GIF, before and after."""
    page = _page()
    regions = hj.identify(page, dpi=_DPI).regions
    left, _, _, bottom = min(region.box for region in regions)
    detail = np.s_[bottom - 275 : bottom + 125, left + 150 : left + 550]
    portrait = np.moveaxis(skimage.data.astronaut()[20:220, 125:325], -1, 0)
    scan = ghostscript_prints.scanned(portrait, _PITCH, np.random.default_rng(0)).scan
    scan, gif = np.moveaxis(scan, 0, -1), _gif()
    pairs = {
        "a detail of it": (page[detail], hj.restore(page)[detail]),
        "a scanned print": (scan, hj.restore(scan, channel_axis=-1)),
        f"a GIF of {_GIF_COLOURS} colours": (gif, hj.restore(gif, channel_axis=-1)),
    }
    columns = [
        np.concatenate([_panel(before, name), _panel(after, "restored")], axis=1)
        for name, (before, after) in pairs.items()
    ]
    outlined = Image.fromarray(page).convert("RGB")
    for region in regions:
        ImageDraw.Draw(outlined).rectangle(region.box, outline="#e0301e", width=12)
    return np.concatenate(
        [_panel(np.asarray(outlined), "a 1-bit page, and its regions", _PAGE), *columns], 2
    )


def _page() -> np.ndarray:
    lines = iter(textwrap.wrap(_TEXT * 6, 48))
    program = ["/Times-Roman findfont 8.5 scalefont setfont"]
    program += ["60 45 {180 mul cos exch 180 mul cos add 2 div} setscreen"]
    for y in (*range(418, 380, -10), *range(240, 170, -10), *range(42, 10, -10)):
        program += [f"14 {y} moveto ({next(lines)}) show"]
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).convert("L"))
    for photo, x, y, width in (cat, 14, 256, 172), (skimage.data.camera(), 44, 58, 112):
        rows, cols = photo.shape
        program += [
            f"gsave {x} {y} translate {width} {width * rows / cols} scale",
            f"{cols} {rows} 8 [{cols} 0 0 -{rows} 0 {rows}] currentfile /ASCIIHexDecode filter",
            f"image\n{photo.tobytes().hex()}>\ngrestore",
        ]
    return typeset_pages.rendered(program, _DPI, _PAGE)


def _gif() -> np.ndarray:
    photo = Image.fromarray(skimage.data.coffee()[:, 100:500]).resize((SIDE, SIDE))
    photo.quantize(palette=photo.quantize(_GIF_COLOURS)).save(file := io.BytesIO(), "GIF")
    return np.asarray(Image.open(file).convert("RGB"))


def _panel(picture: ArrayLike, caption: str, size: tuple[int, int] = (SIDE, SIDE)) -> np.ndarray:
    image = Image.fromarray(np.asarray(picture)).convert("RGB").resize(size, Image.Resampling.BOX)
    return np.stack([captioned(np.asarray(plane), caption) for plane in image.split()])


if __name__ == "__main__":
    run_script(draw, "docs/images/overview.png")
