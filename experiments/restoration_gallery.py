"""Draws halftones before and after: python -m experiments.restoration_gallery [--output=FILE]."""

import numpy as np
from scipy import ndimage

from experiments.gallery import captioned, portrait_and_ramp, run_script
from experiments.studies.forensics.restoration_baselines import best_sigma, psnr
from halftone_jax.forensics.restore.restoration import restore
from halftone_jax.methods.halftoning import halftone

SHOWN = ("floyd_steinberg", "atkinson", "bayer_8", "clustered_8")


def draw(names: tuple[str, ...] = SHOWN) -> np.ndarray:
    """A row for each method: its dots, the best Gaussian blur, `restore`, and the original."""
    original, rows = portrait_and_ramp(), []
    for name in names:
        dots = np.asarray(halftone(original, name))
        sigma = best_sigma([dots], [original])
        grays = {"best Gaussian": ndimage.gaussian_filter(dots, sigma), "restore": restore(dots)}
        panels = [
            captioned(np.asarray(gray), f"{way}\n{psnr(gray, original):.1f} dB")
            for way, gray in grays.items()
        ]
        rows.append([captioned(dots, name), *panels, captioned(original, "original")])
    return np.block(rows)


if __name__ == "__main__":
    run_script(draw, "docs/images/restoration.png")
