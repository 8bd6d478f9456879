"""Draws scans before and after: python -m experiments.prints_gallery [--output=FILE]. Needs gs."""

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont

from experiments.gallery import SIDE, captioned, run_script
from experiments.studies.forensics import descreening_baselines as baselines
from experiments.studies.forensics import ghostscript_prints
from experiments.studies.forensics.descreening import restored

_PITCH = 4.5


def draw() -> np.ndarray:
    """One ink and four: the scan, the best blur, the best FFT method, and `restore`."""
    portrait = Image.fromarray(skimage.data.astronaut()[30:222, 128:320]).resize((SIDE, SIDE))
    pen, font = ImageDraw.Draw(portrait), ImageFont.load_default(17)
    pen.text((8, SIDE - 26), "Type in a picture", "white", font)
    random, rows = np.random.default_rng(0), []
    for photo in np.asarray(portrait.convert("L")), np.moveaxis(np.asarray(portrait), -1, 0):
        scan, reference, _ = ghostscript_prints.scanned(photo, _PITCH, random)
        ways = {
            "scan": scan,
            "best Gaussian": baselines.best_blur(scan, reference),
            "FFT peak suppression": baselines.best_peak_suppression(scan, reference, _PITCH),
            "restore": restored(scan),
        }
        rows.append([_panel(picture, way, reference) for way, picture in ways.items()])
    return np.block(rows)


def _panel(picture: np.ndarray, way: str, reference: np.ndarray) -> np.ndarray:
    caption = f"{way}\n{baselines.psnr(picture, reference):.1f} dB"
    planes = np.broadcast_to(np.rint(picture.clip(0, 255)).astype(np.uint8), (3, SIDE, SIDE))
    return np.stack([captioned(plane, caption) for plane in planes])


if __name__ == "__main__":
    run_script(draw, "docs/images/descreening.png")
