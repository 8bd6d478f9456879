"""Frozen networks, what the first release stored, the pure restorer, and the stream of examples."""

import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import halftone_jax as hj
from halftone_jax.core import backend
from halftone_jax.data import stream
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.restore import restoration
from halftone_jax.forensics.restore.tiling import map_tiles
from halftone_jax.models import kernel_network, networks, restorer, training
from halftone_jax.models.checkpoints import Checkpoints

RUNS = Path(__file__).parent / "data/runs_v1"
RANDOM = np.random.default_rng(0)


def resumed(network, optimizer, checkpoints, tmp_path):
    """The network after resuming a run that had made all of its two steps."""
    folder = shutil.copytree(RUNS / checkpoints, tmp_path / "checkpoints")
    saved = Checkpoints(folder, {"seed": "0", "a new flag": "0"})
    options = {"steps": 2, "report_every": 2, "checkpoints": saved}
    assert list(training.train(network, optimizer, None, None, **options))[-1]["step"] == 2
    return networks.freeze(network)


@pytest.mark.parametrize("name", ["blind", "screen"])
def test_a_first_release_checkpoint_holds_the_expert_of_its_run(name, tmp_path):
    shape = {"width": 2, "gates": 1, "depth": 1, "screened": name == "screen"}
    network = networks.Restorer(**shape, rngs=nnx.Rngs(1))
    optimizer = training.muon(network, steps=2, learning_rate=0.1)
    expert = restorer.load(RUNS / "restorer/model.npz")[name]
    arrays = resumed(network, optimizer, f"restorer/checkpoints/{name}", tmp_path).arrays
    for path, array in arrays.items():
        np.testing.assert_allclose(array, expert.arrays[path], atol=1e-3)


def test_a_first_release_checkpoint_holds_the_kernel_network_of_its_run(tmp_path):
    network = networks.KernelNetwork(width=2, rngs=nnx.Rngs(1))
    optimizer = training.muon(network, steps=2, learning_rate=0.1)
    ours = resumed(network, optimizer, "kernel_network/checkpoints", tmp_path)
    theirs = kernel_network.load(RUNS / "kernel_network/model.npz")
    bands = RANDOM.random((2, 18, 360), np.float32)
    np.testing.assert_array_equal(*(kernel_network.apply(n, bands).taps for n in (ours, theirs)))
    np.testing.assert_allclose(
        network(bands).taps, kernel_network.apply(ours, bands).taps, atol=1e-6
    )


def test_a_first_release_checkpoint_holds_the_identifier_of_its_run(tmp_path):
    network = networks.PatternNetwork(6, width=1, rngs=nnx.Rngs(1))
    ours = resumed(network, optax.adamw(lambda step: 0.1), "identifier/checkpoints", tmp_path)
    theirs = identifier.load(RUNS / "identifier/model.npz").network
    for layer in "patterns.kernel", "views.kernel", "views.bias":
        np.testing.assert_allclose(ours.arrays[layer], theirs.arrays[layer], atol=1e-3)


@pytest.mark.parametrize(
    "shape",
    [{"cell": 4, "stem": 3, "dilations": (1, 2, 3)}, {"cell": 1, "stem": 3, "dilations": (2,)}],
)
def test_any_restorer_survives_saving_and_tiling(shape, tmp_path):
    network = networks.Restorer(3, 2, width=5, gates=3, depth=3, **shape, rngs=nnx.Rngs(0))
    restorer.save(tmp_path / "model.npz", {"colour": networks.freeze(network)})
    expert, halo = restorer.load(tmp_path / "model.npz")["colour"], restorer.halo(network)
    page = RANDOM.uniform(-1, 1, (3, 20, 36)).astype(np.float32)
    [whole] = jax.jit(restorer.apply)(network, np.pad(page, [(0, 0), *[(halo, halo)] * 2])[None])
    tiled = map_tiles(
        lambda tile: restorer.apply(expert, tile.padded(tile.outer)[None])[0],
        page,
        np.empty((2, 20, 36)),
        halo=halo,
        side=16,
    )
    assert whole.std() > 0.005
    np.testing.assert_allclose(tiled, whole, atol=1e-4)


def test_the_restorers_core_works_under_jit_vmap_and_grad():
    expert = restoration.shipped(fast=True)["jarvis"]
    dots = np.asarray(hj.halftone(0.4 + 0.2 * RANDOM.random((2, 17, 20)), "jarvis")) > 0.5
    gray = jax.jit(jax.vmap(restorer.estimate_gray, (None, 0)))(expert, dots)
    whole = restoration.restore(dots, "jarvis", fast=True)
    np.testing.assert_allclose(gray, whole, atol=1e-5)

    def energy(dots):
        return (restorer.estimate_gray(expert, dots) ** 2).mean()

    value_and_slope, start = jax.jit(jax.value_and_grad(energy)), dots[0].astype(np.float32)
    slope = value_and_slope(start)[1]
    step = 1e-3 * np.sign(slope)
    rise = value_and_slope(start + step)[0] - value_and_slope(start - step)[0]
    assert rise > 0 and rise == pytest.approx(2 * np.vdot(slope, step), rel=0.02)


def test_muon_takes_inner_kernels_and_adam_the_rest():
    network = networks.Restorer(width=2, gates=1, depth=1, screened=True, rngs=nnx.Rngs(0))
    state = training.muon(network, steps=9, learning_rate=1).init(nnx.state(network, nnx.Param))
    paths = [
        jax.tree_util.keystr(path, simple=True, separator=".")
        for path, _ in jax.tree.leaves_with_path(state)
    ]
    by_muon = {path.split(".")[-3] for path in paths if ".muon." in path and ".mu." in path}
    assert by_muon == {"stem", "thresholds", "filters", "mix", "feedback"}
    assert not any(".muon." in path and "bias" in path for path in paths)


def test_the_stream_depends_on_the_step_alone_and_shows_every_example_equally():
    def numbers(offset):
        return lambda random: offset + random.random(4)

    def batches():
        sources = {numbers(0): 3, numbers(1): 1}
        return stream.batches(sources, calls=12, held=4, steps=12, size=8, seed=0)

    drawn = np.array([*map(batches(), range(12))])
    np.testing.assert_array_equal([*map(batches(), (7, 2, 11))], drawn[[7, 2, 11]])
    values, counts = np.unique(drawn, return_counts=True)
    assert (len(values), (values > 1).sum(), set(counts)) == (48, 12, {2})
    assert not np.isin(drawn[:4], drawn[4:]).any()


@pytest.mark.parametrize(("policy", "count"), [(backend.CPU, 96), (backend.ACCELERATOR, 2)])
def test_an_accelerator_gets_few_tiles(policy, count):
    page, seen = RANDOM.integers(0, 256, (1000, 1500), np.uint8), []
    with backend.assuming(policy):
        copy = map_tiles(lambda tile: seen.append(1) or tile.inner, page, 0 * page, halo=3)
    assert len(seen) == count and (copy == page).all()
