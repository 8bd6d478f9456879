"""The command's store of compiled programs."""

import pickle

import jax
import numpy as np
import pytest

import halftone_jax as hj
from halftone_jax.cli import programs
from halftone_jax.methods.halftoning import halftone_any_size, palette_indices

pytestmark = pytest.mark.skipif(jax.device_count() > 1, reason="programs are stored for one device")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_folder", lambda: tmp_path)


def in_a_new_run(call):
    programs._program.cache_clear()
    return call()


def test_a_program_is_traced_again_only_if_its_source_or_settings_change(tmp_path, monkeypatch):
    traces = []

    def double(values):
        traces.append(values)
        return 2 * values

    def count():
        found = in_a_new_run(lambda: programs.stored(double)(np.arange(3)))
        np.testing.assert_array_equal(found, [0, 2, 4])
        return len(traces)

    (source := tmp_path / "methods/a.py").parent.mkdir()
    source.write_text("one")
    monkeypatch.setattr(programs, "_PACKAGE", tmp_path)
    assert [count(), count()] == [1, 1]
    source.write_text("two")
    assert [count(), count()] == [2, 2]
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX2")
    assert count() == 3


def test_stored_programs_give_the_dots_of_their_own_arguments():
    rgb = np.random.default_rng(0).integers(0, 256, (9, 20, 3), np.uint8)
    calls = [
        (halftone_any_size, rgb[..., 0], hj.Kernel([[0, 3], [1, 0]], origin=0, serpentine=True)),
        (halftone_any_size, rgb[..., 0], hj.Kernel([[0, 1], [3, 0]], origin=0, serpentine=True)),
        (halftone_any_size, rgb[..., 0], "bayer_2"),
        (halftone_any_size, rgb[..., 0], "bayer_2", 3),
        (palette_indices, rgb, "threshold", ["000", "f00"]),
        (palette_indices, rgb, "threshold", ["000", "0f0"]),
    ]
    for function, *args in calls * 2:
        found = in_a_new_run(lambda f=function, args=args: f(*args, through=programs.stored))
        np.testing.assert_array_equal(found, function(*args))


def test_every_method_has_a_key_that_holds_it_whole():
    for spec in hj.METHODS.values():
        tree = jax.tree.structure(spec)
        assert pickle.loads(pickle.dumps(tree)) == tree
