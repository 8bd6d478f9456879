"""Model files of every kind and version keep giving their answers."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import halftone_jax as hj
from halftone_jax.core import storage
from halftone_jax.models import patch_classifier

pytestmark = pytest.mark.usefixtures("unoptimised")

DATA = Path(__file__).parent / "data"
PHOTO = data.camera()[100:228, 200:328]


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("pair_classifier_v1", ["floyd_steinberg", "jarvis"]),
        ("patch_classifier_v1", ["bayer_8", "clustered_8"]),
        ("pair_classifier_v2", ["floyd_steinberg", "jarvis"]),
        ("patch_classifier_v2", ["bayer_8", "clustered_8"]),
        ("pair_classifier_v3", ["floyd_steinberg", "jarvis"]),
        ("patch_classifier_v3", ["bayer_8", "clustered_8"]),
        ("pair_classifier_v4", ["floyd_steinberg", "jarvis"]),
        ("identifier_v1", ["floyd_steinberg", "knuth", "bayer_4"]),
        ("identifier_v2", ["floyd_steinberg", "knuth", "bayer_4"]),
        ("identifier_v3", ["floyd_steinberg", "knuth", "bayer_4"]),
    ],
)
def test_stored_models_of_every_kind_name_each_of_their_classes(name, methods):
    model = hj.load_model(DATA / f"{name}.npz")
    answers = [hj.identify(np.asarray(hj.halftone(PHOTO, method)), model) for method in methods]
    assert [answer.method for answer in answers] == methods


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_cnn_keeps_the_patch_rule_that_it_was_trained_with(version, tmp_path):
    path, form = tmp_path / "model.npz", {"kind": patch_classifier.KIND, "version": version}
    _, _, metadata, arrays = storage.load(DATA / f"patch_classifier_v{version}.npz", **form)
    metadata["patches"] = {"rule": "sha", "threshold": 0.5, "floor": 2}
    storage.save(path, **form, metadata=metadata, arrays=arrays)
    classifier, dots = patch_classifier.load(path), hj.halftone(PHOTO, "floyd_steinberg")

    ballot = classifier.vote(dots)  # Release 0.2.0 gave the figures below.
    assert ballot.votes.tolist() == [0, 13]
    np.testing.assert_allclose(ballot.probabilities, [0.0144495, 0.9855505], atol=1e-5)
    assert dataclasses.replace(classifier, correlation="agreement").vote(dots).votes.sum() > 13
    patch_classifier.save(path, classifier)
    assert patch_classifier.load(path).correlation == "standardised"
