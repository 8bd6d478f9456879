"""Training an identifier, trying it, and using a user's own models."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import halftone_jax as hj
from experiments.reports import read_results
from experiments.runner import launch
from experiments.studies.forensics import screen_names
from halftone_jax.cli.main import main
from halftone_jax.data import diffusions
from halftone_jax.methods.diffusion.tap_grid import weights_of

pytestmark = pytest.mark.usefixtures("unoptimised")

ROOT = Path(__file__).parents[1]
PHOTO = data.camera()[::2, ::2].copy()


def run_config(name, folder, *flags):
    launch.run(
        [f"--flagfile={ROOT}/experiments/configs/{name}.cfg", f"--output_dir={folder}", *flags]
    )
    return read_results(folder / "results.json")


def test_a_model_trained_on_own_classes_names_them(tmp_path):
    flags = "--classes=floyd_steinberg,random,bayer_4 --size=64 --pages=500 --width=16 --steps=100"
    results = run_config("identifier", tmp_path, *flags.split(), "--batch_size=64")
    assert results["accuracy"] > 0.6
    model = hj.load_model(tmp_path)
    assert hj.identify(hj.halftone(PHOTO, "bayer_4"), model).method == "bayer_4"
    assert hj.identify(hj.halftone(PHOTO, "void_and_cluster"), model).method is None


def test_the_trials_score_the_shipped_model(tmp_path, monkeypatch):
    few = (*hj.GUO_CLASSES[::3], "jarvis", "stucki", "bayer_2")  # Each costs a compilation.
    monkeypatch.setattr(hj, "GUO_CLASSES", few[:-1])
    monkeypatch.setattr(hj, "METHODS", {name: hj.METHODS[name] for name in few})
    (tmp_path / "labels.csv").write_text("file,method\nsome/a.png,jarvis\nsome/b.png,stucki\n")
    (tmp_path / "some").mkdir()
    assert (
        main(["dither", data.data_dir + "/camera.png", f"{tmp_path}/some/a.png", "--method=jarvis"])
        == 0
    )
    (tmp_path / "some/b.png").write_bytes((tmp_path / "some/a.png").read_bytes())
    flags = "--max_photos=2 --size=128 --program_photos=1"
    results = run_config(
        "identifier_trials", tmp_path / "run", *flags.split(), f"--labels={tmp_path}/labels.csv"
    )
    assert results["accuracy"] > 0.8
    assert results["trials"]["labelled_in"][0]["mistakes"] == {"some -> jarvis": 1}


def test_eight_bit_diffusion_equals_a_loop_that_truncates_and_clamps():
    image = np.random.default_rng(0).integers(0, 256, (9, 14), np.uint8)
    grid = weights_of(hj.METHODS["sierra"])
    values = image.astype(int)
    for y in range(9):
        way = -1 if y % 2 else 1
        for x in range(14)[::way]:
            error = values[y, x] - 255 * (values[y, x] >= 128)
            for down, ahead in itertools.product(range(3), range(-2, 3)):
                if (down, ahead) > (0, 0) and y + down < 9 and 0 <= x + way * ahead < 14:
                    total = values[y + down, x + way * ahead] + int(error * grid[down, 3 + ahead])
                    values[y + down, x + way * ahead] = min(max(total, 0), 255)
    rounding = diffusions.Rounding(np.ones(1, "f4"), np.ones(1, bool), np.ones(1, bool))
    [white] = diffusions.in_eight_bits(image[None], grid[None], rounding, serpentine=True)
    np.testing.assert_array_equal(white, values >= 128)


def test_only_one_catalog_screen_is_another_in_disguise():
    renamed = {name: screen_names.answer_for(name) for name in hj.METHODS}
    expected = {"clustered_diagonal_8": "classical_4", "threshold": None}
    assert {name: answer for name, answer in renamed.items() if answer != name} == expected
