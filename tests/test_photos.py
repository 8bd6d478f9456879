"""Which files count as photos, and which of them show one scene."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from experiments.datasets import PhotoReader, PhotoSettings
from halftone_jax.data import near_copies, photos

CAMERA = data.camera()[::4, ::4]


def as_jpeg(pixels, quality):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


def test_halftones_are_told_from_photos():
    dots = np.asarray(Image.fromarray(CAMERA).convert("1").convert("L"))
    grays = np.asarray(hj.halftone(CAMERA, "bayer_4", levels=4))
    recoloured = np.where(dots, 230, 40).astype(np.uint8)
    for picture in dots, as_jpeg(dots, 60), dots.repeat(3, 0).repeat(3, 1), grays, recoloured:
        assert photos.is_halftone(picture)
    hard = np.clip(4 * CAMERA.astype(int) - 384, 0, 255).astype(np.uint8)
    for picture in CAMERA, hard, data.gravel(), data.text(), np.full((9, 9), 255, np.uint8):
        assert not photos.is_halftone(picture)


def test_near_copies_share_a_scene(tmp_path):
    pictures = {
        "a": data.camera(),
        "b": data.brick(),
        "c_small": as_jpeg(CAMERA, 30),
        "d": data.coffee(),
        "e_lighter": (255 * (data.camera() / 255) ** 0.6).astype(np.uint8),
        "f_trimmed": data.coffee()[6:-6, 10:],
        "g": data.chelsea(),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.bmp")
    for grouping, scenes in (True, [0, 1, 0, 3, 0, 3, 6]), (False, list(range(7))):
        settings = PhotoSettings(photos=tmp_path, size=64, group_near_copies=grouping)
        assert PhotoReader(settings).read_all().scenes.tolist() == scenes


def test_the_trees_find_what_all_pairs_find(monkeypatch):
    random = np.random.default_rng(0)
    originals = random.standard_normal((600, 256), np.float32)
    vectors = np.concatenate([originals, originals + 0.45 * random.standard_normal((600, 256))])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    monkeypatch.setattr(near_copies, "_ALL_PAIRS_UP_TO", 0)
    monkeypatch.setattr(near_copies, "_LEAF", 32)
    assert near_copies.merge_scenes(np.arange(1200), vectors).tolist() == 2 * list(range(600))


@pytest.mark.parametrize("colour", [False, True])
def test_photos_come_in_colour_if_asked(tmp_path, colour):
    Image.new("RGB", (40, 20), (200, 110, 0)).save(tmp_path / "a.png")
    Image.new("L", (16, 16), 70).save(tmp_path / "b.png")
    reader = PhotoReader(PhotoSettings(photos=tmp_path, size=16), min_scenes=1, colour=colour)
    expected = [[200, 110, 0], [70, 70, 70]] if colour else [124, 70]
    assert reader.read_all().pixels.mean((-2, -1)).tolist() == expected
