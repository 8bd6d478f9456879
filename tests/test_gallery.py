import numpy as np

from experiments import gallery
from halftone_jax.methods.catalog import METHODS


def test_every_family_is_shown():
    shown = {METHODS[name].family for name in gallery.SHOWN}
    assert shown == {spec.family for spec in METHODS.values()}


def test_a_halftone_stands_beside_the_original_in_the_same_tone():
    original, dots, *blanks = np.hsplit(gallery.draw(("bayer_8",)), gallery.COLUMNS)
    assert set(np.unique(dots[: gallery.SIDE])) == {0, 255}
    assert abs(dots[: gallery.SIDE].mean() - original[: gallery.SIDE].mean()) < 1
    assert np.min(blanks) == 255
