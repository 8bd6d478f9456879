import numpy as np
import pytest

from experiments import gallery, readme_gallery
from experiments.studies.forensics import ghostscript_prints
from halftone_jax.methods.catalog import METHODS


def test_every_family_is_shown():
    shown = {METHODS[name].family for name in gallery.SHOWN}
    assert shown == {spec.family for spec in METHODS.values()}


def test_a_halftone_stands_beside_the_original_in_the_same_tone():
    original, dots, *blanks = np.hsplit(gallery.draw(("bayer_8",)), gallery.COLUMNS)
    assert set(np.unique(dots[: gallery.SIDE])) == {0, 255}
    assert abs(dots[: gallery.SIDE].mean() - original[: gallery.SIDE].mean()) < 1
    assert np.min(blanks) == 255


@pytest.mark.skipif(not ghostscript_prints.is_installed(), reason="needs Ghostscript")
def test_the_readmes_picture_shows_dots_above_and_none_below():
    _, *columns = np.split(readme_gallery.draw().astype(int), 4, axis=2)
    for column in columns:
        before, after = (
            np.mean(abs(np.diff(panel[:, 10:130, 10:190]))) for panel in np.split(column, 2, 1)
        )
        assert after < 0.7 * before
