"""Model files of every kind and version keep giving their answers."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data

import halftone_jax as hj

PHOTO = data.camera()[100:228, 200:328]


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("pair_classifier_v1", ["floyd_steinberg", "jarvis"]),
        ("patch_classifier_v1", ["bayer_8", "clustered_8"]),
        ("pair_classifier_v2", ["floyd_steinberg", "jarvis"]),
        ("patch_classifier_v2", ["bayer_8", "clustered_8"]),
        ("identifier_v1", ["floyd_steinberg", "knuth", "bayer_4"]),
    ],
)
def test_stored_models_of_every_kind_name_each_of_their_classes(name, methods):
    model = hj.load_model(Path(__file__).parent / "data" / f"{name}.npz")
    answers = [hj.identify(np.asarray(hj.halftone(PHOTO, method)), model) for method in methods]
    assert [answer.method for answer in answers] == methods
