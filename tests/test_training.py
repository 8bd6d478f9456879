import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from halftone_jax.models import checkpoints, training
from halftone_jax.models.checkpoints import Checkpoints

STORED = Path(__file__).parent / "data" / "checkpoint_v1"
INPUTS = np.random.default_rng(0).normal(size=(36, 3)).astype(np.float32)
BATCH_AT = training.shuffled_batches((INPUTS, INPUTS[:, :1] - 2), size=8, seed=0)


def squared_error(model, batch):
    return ((model(batch[0]) - batch[1]) ** 2).mean(), {}


def line():
    return nnx.Linear(3, 1, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))


def noisy_network():
    """Has each kind of state: weights, batch statistics and a random stream."""
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.3, rngs=rngs), line())


def train(model, folder=None, settings=None, rate=0.1, **options):
    saved = folder and Checkpoints(folder, settings or {"widths": (1, 2)})
    options = {"steps": 6, "report_every": 2, "checkpoints": saved, **options}
    return training.train(model, optax.adam(rate), squared_error, BATCH_AT, **options)


def test_matches_adam_by_hand():
    weights, mean, square, losses = np.zeros(4), 0, 0, []
    for step in range(1, 8):
        inputs, targets = BATCH_AT(step - 1)
        inputs = np.c_[inputs, np.ones(8)]
        errors = inputs @ weights - targets[:, 0]
        gradient = 2 * errors @ inputs / 8
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
        losses.append(np.mean(errors**2))

    model = line()
    options = {"steps": 7, "report_every": 5, "steps_per_call": 3}
    reports = list(train(model, evaluate=lambda model: {"bias": float(model.bias[0])}, **options))
    np.testing.assert_allclose(np.r_[model.kernel[:, 0], model.bias[...]], weights, rtol=1e-4)
    assert [report["step"] for report in reports] == [5, 7]
    assert reports[0]["loss"] == pytest.approx(np.mean(losses[:5]), 1e-4)
    assert reports[1]["bias"] == pytest.approx(weights[3], 1e-4)


def test_a_broken_run_ends_with_the_same_weights(tmp_path):
    unbroken, resumed = noisy_network(), noisy_network()
    expected = list(train(unbroken))
    assert unbroken.layers[0].mean[...].any()

    next(train(noisy_network(), tmp_path))
    shutil.copytree(tmp_path / "2", tmp_path / "4.orbax-checkpoint-tmp")  # Killed while saving.
    evaluated = []
    assert list(train(resumed, tmp_path, evaluate=lambda _: evaluated.append(1) or {})) == expected
    assert len(evaluated) == 2
    assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), resumed, unbroken))
    assert [path.name for path in tmp_path.iterdir()] == ["6"]


def test_a_stored_checkpoint_resumes_only_with_its_settings_and_version(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED, tmp_path / "checkpoints")
    with pytest.raises(ValueError, match=r"widths was \[1, 2\] and is now \[1, 3\]"):
        next(train(line(), folder, {"widths": (1, 3)}))

    unbroken, resumed = line(), line()
    list(train(unbroken))
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", 0)
        with pytest.raises(ValueError, match="checkpoint of version 1"):
            next(train(resumed, folder))
    list(train(resumed, folder))
    np.testing.assert_allclose(resumed.kernel[...], unbroken.kernel[...], rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["_CHECKPOINT_METADATA", "state/_METADATA", "state/manifest.ocdbt"]
)
def test_a_damaged_checkpoint_is_named(tmp_path, name):
    folder = shutil.copytree(STORED, tmp_path / "checkpoints")
    (folder / "2" / name).write_bytes((STORED / "2" / name).read_bytes()[:50])
    with pytest.raises(ValueError, match=r"checkpoints is damaged.*Remove it"):
        next(train(line(), folder))


def test_a_diverged_run_stops_before_it_is_saved(tmp_path):
    with pytest.raises(ValueError, match="Lower the learning rate"):
        next(train(line(), tmp_path, rate=1e30))
    assert not list(tmp_path.iterdir())


def test_each_epoch_is_a_new_order_of_whole_batches():
    batch_at = training.shuffled_batches(np.arange(10), size=3, seed=1)
    first, second = np.concatenate([batch_at(step) for step in range(6)]).reshape(2, 9)
    assert len(set(first)) == len(set(second)) == 9
    assert first.tolist() != second.tolist()
    np.testing.assert_array_equal(batch_at(1), first[3:6])
    with pytest.raises(ValueError, match="batches of 11 from 10"):
        training.shuffled_batches(np.arange(10), size=11, seed=1)
