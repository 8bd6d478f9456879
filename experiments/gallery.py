"""Draws a photo and a ramp through every family: python -m experiments.gallery [--output=FILE]."""

from collections.abc import Callable

import numpy as np
import skimage.data
from absl import app, flags
from PIL import Image, ImageDraw, ImageFont

from halftone_jax import images
from halftone_jax.methods.catalog import METHODS
from halftone_jax.methods.halftoning import halftone

SHOWN = (
    *("bayer_8", "clustered_8", "void_and_cluster"),
    *("green_noise", "floyd_steinberg", "jarvis", "atkinson"),
    *("ostromoukhov", "riemersma", "knuth", "mese_16"),
    *("dbs", "multitone_dispersed", "multitone_clustered", "random"),
)
# Narrow enough in all for a web page to show it unscaled, which would add moire.
COLUMNS, SIDE, RAMP_HEIGHT, CAPTION_HEIGHT, MARGIN = 4, 192, 32, 28, 4


def draw(names: tuple[str, ...] = SHOWN) -> np.ndarray:
    """The original and then each method's halftone, captioned, in rows of `COLUMNS`."""
    original = portrait_and_ramp()
    panels = [captioned(original, "original")] + [
        captioned(np.asarray(halftone(original, name)), f"{name}\n({METHODS[name].family})")
        for name in names
    ]
    panels += [np.full_like(panels[0], 255)] * (-len(panels) % COLUMNS)
    return np.block([panels[start : start + COLUMNS] for start in range(0, len(panels), COLUMNS)])


def portrait_and_ramp() -> np.ndarray:
    """A portrait above a ramp."""
    portrait = Image.fromarray(skimage.data.astronaut()).convert("L").crop((64, 0, 384, 320))
    photo = np.asarray(portrait.resize((SIDE, SIDE), Image.Resampling.LANCZOS))
    ramp = np.tile(np.linspace(0, 255, SIDE).round().astype(np.uint8), (RAMP_HEIGHT, 1))
    return np.vstack([photo, ramp])


def captioned(pixels: np.ndarray, caption: str) -> np.ndarray:
    """A panel with margins, and up to two lines beneath it."""
    margins = (MARGIN, CAPTION_HEIGHT + MARGIN), (MARGIN, MARGIN)
    panel = Image.fromarray(np.pad(pixels, margins, constant_values=255))
    corner = MARGIN, MARGIN + len(pixels) + 2
    ImageDraw.Draw(panel).text(corner, caption, 0, ImageFont.load_default(12), spacing=1)
    return np.asarray(panel)


def run_script(picture: Callable[[], np.ndarray], default_output: str) -> None:
    """Reads --output from the command line, and writes the picture there."""
    output = flags.DEFINE_string("output", default_output, "Where the picture goes.")

    def main(argv: list[str]) -> None:
        if argv[1:]:
            raise app.UsageError(f"unexpected argument {argv[1]!r}")
        print(*images.write_pages(output.value, [images.Page(picture())]))

    app.run(main)


if __name__ == "__main__":
    run_script(draw, "docs/images/gallery.png")
