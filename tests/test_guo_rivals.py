"""The rivals in Guo and Sankarasrinivasan's Table I, and the study of their thresholds."""

from pathlib import Path

import numpy as np
import pytest
from flax import nnx
from PIL import Image
from scipy import special, stats
from skimage import data
from sklearn.linear_model import RidgeClassifier

import halftone_jax as hj
from experiments import reports
from experiments.runner import launch
from experiments.studies.guo import auto_encoder, extreme_learning
from halftone_jax.features.patches import CORRELATIONS

CONFIGS = Path(__file__).parents[1] / "experiments" / "configs"
CLASSES = ["clustered_8", "floyd_steinberg"]


def run(name, folder, *flags):
    words = [f"--flagfile={CONFIGS / name}.cfg", f"--classes={','.join(CLASSES)}", "--size=64"]
    return launch.run([*words, *flags, f"--output_dir={folder / 'out'}"])


def test_the_auto_encoders_loss_is_its_error_and_its_divergence():
    model = auto_encoder.StackedEncoder(2, patch_size=4, widths=(6, 3), rngs=nnx.Rngs(0))
    dots = np.random.default_rng(0).random((5, 4, 4)) < 0.5

    def through(layer, inputs):
        return special.expit(inputs @ np.asarray(layer.kernel[...]) + np.asarray(layer.bias[...]))

    first = through(model.encoders[0], np.where(dots, 1, -1).reshape(5, 16))
    code = through(model.encoders[1], 2 * first - 1)
    error = np.square(through(model.decoders[1], code) - first).sum() / 10
    divergence = sum(stats.entropy([0.1, 0.9], [mean, 1 - mean]) for mean in code.mean(0))
    loss, _ = auto_encoder.pretraining_loss(1, model, (dots, None))
    assert loss == pytest.approx(error + 0.1 * divergence, rel=1e-4)


def test_the_extreme_learning_machine_is_a_ridge_on_random_units():
    rows = np.random.default_rng(1).normal(size=(600, 2))
    labels = np.where(rows[:, 0] * rows[:, 1] > 0, 7, 3)  # No line divides these.
    [machine] = extreme_learning.fit_each(
        rows[:400], labels[:400], hidden=50, ridges=[1e-4], seed=0
    )
    random = np.random.default_rng(0)
    weights, biases = random.normal(0, 0.5**0.5, (2, 50)), random.normal(size=50)
    units = special.expit(stats.zmap(rows, rows[:400]) @ weights + biases)
    peer = RidgeClassifier(1e-4, fit_intercept=False).fit(units[:400], labels[:400])
    np.testing.assert_array_equal(machine(rows[400:]), peer.predict(units[400:]))
    assert np.mean(machine(rows[400:]) == labels[400:]) > 0.9


def test_both_rivals_learn_two_classes(tmp_path):
    tiny = "--max_photos=36", "--patches_per_class=3000", "--epochs=20", "--hidden=50"
    folder = run("earlier_methods", tmp_path, *tiny, "--patch_size=8", "--widths=32", "--seeds=0")
    rates = reports.read_results(folder / "sweep/seed=0/results.json")["per_family"]
    assert rates["Auto-encoder"]["all"] > 0.9 and rates["ELM"]["all"] > 0.9
    assert "reconstructed" in (folder / "report.md").read_text()


def test_the_shares_that_pass_are_those_of_select_patches(tmp_path):
    photo = data.camera()[::8, ::8]
    Image.fromarray(photo).save(tmp_path / "camera.png")
    results = reports.read_results(
        run("sha_thresholds", tmp_path, f"--photos={tmp_path}") / "results.json"
    )
    for name in CLASSES:
        scores = hj.select_patches(hj.halftone(photo, name)).scores
        shares = np.array(results["passing"][name])[:, CORRELATIONS.index("agreement")]
        assert shares.tolist() == [np.mean(scores > 0.7), np.mean(scores > 0.4)]
