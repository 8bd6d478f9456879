"""The drawn pages, the training of the region network, and the trials of whole pages."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from experiments.runner import launch
from halftone_jax.forensics.regions import find_areas
from halftone_jax.models import region_network


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_short_training_learns_to_tell_dots_from_paper(tmp_path):
    flags = ["--pages=60", "--steps=400", "--batch_size=4", "--width=8", "--max_photos=24"]
    folder = launch.run(["--study=region_network", *flags, f"--output_dir={tmp_path}"])
    network = region_network.load(folder / "model.npz")
    page = np.full((256, 512), 255, np.uint8)
    page[:, :256] = hj.halftone(data.chelsea()[:256, :256, 1], "floyd_steinberg")
    is_marked = region_network.apply(network, page[None]).halftone[0] > 0
    assert is_marked[:, :64].mean() > 0.9 and is_marked[:, 72:].mean() < 0.1
    assert find_areas(page[:, 256:], network=network).areas == []


def test_real_pages_are_scored_against_their_boxes(tmp_path):
    page = np.full((400, 600), 255, np.uint8)
    page[100:300, 100:300] = hj.halftone(data.chelsea()[:200, :200, 1], "clustered_8")
    Image.fromarray(page).save(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text(
        'file,picture_boxes_x0y0x1y1,screen_state\na.png,"200,100,400,300",dots clear\n'
    )
    flags = [
        f"--labels={tmp_path / 'labels.csv'}",
        "--max_photos=1",
        f"--output_dir={tmp_path}/run",
    ]
    figures = results_of(launch.run(["--study=page_trials", *flags]))["scans"]["a.png"]
    assert figures["boxed"] == 200 * 200  # The box is half on the picture, and half beside it.
    assert figures["ours"] == pytest.approx([100 * 200, 100 * 200], rel=0.05)


@pytest.mark.skipif(not shutil.which("gs"), reason="needs Ghostscript")
def test_ghostscripts_pictures_are_found(tmp_path):
    flags = ["--trials=typeset", "--photo_patterns=chelsea*", "--max_photos=6"]
    folder = launch.run(["--study=page_trials", *flags, f"--output_dir={tmp_path}"])
    figures = results_of(folder)["typeset"]
    assert np.min([*figures["overlaps"].values()]) > 0.9
    assert np.min([*figures["unchanged"].values()]) > 0.999
