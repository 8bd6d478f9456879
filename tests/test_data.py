import io

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

from halftone_jax.data import distortions, photos, splits
from halftone_jax.data.distortions import distort

KEY = jax.random.key(0)
DOTS = np.random.default_rng(0).random((40, 40)) < 0.5


def read(folder, **options):
    skipped = []
    entries = photos.find_photos(folder, **options)
    return list(
        photos.stream_photos(entries, size=16, batch_size=2, on_skip=skipped.append)
    ), skipped


def test_a_folder_of_mixed_files(tmp_path):
    (tmp_path / "sub").mkdir()
    Image.new("RGB", (50, 20), (90, 90, 90)).save(tmp_path / "a.JPG")
    Image.fromarray(np.full((9, 30), 200 * 257, np.uint16)).save(tmp_path / "sub" / "b.png")
    wide = np.zeros((16, 64), np.uint8)
    wide[:, 16:48] = 30
    Image.fromarray(wide).save(tmp_path / "wide.tif")
    Image.fromarray(wide).save(tmp_path / "wide_again.bmp")
    (tmp_path / "broken.png").write_text("no picture")
    (tmp_path / "notes.txt").write_text("not named as one")
    batches, skipped = read(tmp_path)
    assert [batch.names for batch in batches] == [("a.JPG", "sub/b.png"), ("wide.tif",)]
    pixels = photos.join_photos(batches).pixels
    np.testing.assert_array_equal(pixels, np.broadcast_to([[[90]], [[200]], [[30]]], (3, 16, 16)))
    assert len(skipped) == 2
    assert (
        "broken.png" in skipped[0] and "wide_again.bmp: the same picture as wide.tif" in skipped[1]
    )
    assert read(tmp_path, patterns=["*.jpg", "b.*"])[0][0].names == ("a.JPG", "sub/b.png")


def test_embedded_crops_differ_and_keep_their_scene():
    crops = photos.join_photos(read(None, patterns=["c[ah]*"], limit=6)[0])
    assert len({pixels.tobytes() for pixels in crops.pixels}) == 6
    assert np.unique_counts(crops.scenes).counts.tolist() == [3, 3]


@pytest.mark.parametrize("count", [3, 4, 7, 100])
def test_a_split_keeps_scenes_whole(count):
    random = np.random.default_rng(count)
    scenes = random.permutation(np.repeat(5 * np.arange(count), random.integers(1, 5, count)))
    split = splits.split_by_scene(scenes, seed=1)
    assert sorted(np.concatenate(split)) == list(range(len(scenes)))
    parts = [set(scenes[part]) for part in split]
    assert all(parts) and sum(map(len, parts)) == count
    assert count != 100 or [len(part) for part in parts] == [60, 20, 20]
    one_each = splits.split_by_scene(np.unique(scenes), seed=1)
    assert [set(5 * part) for part in one_each] == parts


def test_a_split_may_leave_a_part_empty_but_needs_enough_scenes():
    assert [len(p) for p in splits.split_by_scene(np.arange(4), seed=0, shares=(3, 1, 0))] == [
        3,
        1,
        0,
    ]
    with pytest.raises(ValueError, match="too few photos"):
        splits.split_by_scene(np.array([4, 4, 9]), seed=0)


@pytest.mark.parametrize(("size", "kept"), [(0, 3), (6, 6), (8, 6), (99, 9)])
def test_cuts_fall_between_scenes(size, kept):
    scenes = np.tile(np.arange(4), 3)
    first, rest = splits.cut_between_scenes(splits.shuffle_by_scene(scenes, seed=0), scenes, size)
    assert len(first) == kept and not set(scenes[first]) & set(scenes[rest])


def assert_thresholds(actual, gray):
    clear = abs(gray - 0.5) > 1e-4
    assert actual.dtype == bool and clear.mean() > 0.5
    np.testing.assert_array_equal(np.asarray(actual)[clear], (gray > 0.5)[clear])


@pytest.mark.parametrize(("factor", "shape"), [(0.7, (28, 21)), (2.3, (40, 30))])
def test_scaling_matches_scipy(factor, shape):
    image = DOTS[:, :30].astype(float)
    offset = (np.array(image.shape) - 1) / 2 - (np.array(shape) - 1) / 2 / factor
    gray = ndimage.affine_transform(
        image, np.eye(2) / factor, offset, shape, order=1, mode="nearest"
    )
    assert_thresholds(distort(KEY, image, f"scale:{factor}"), gray)


def test_rotation_matches_scipy_and_shows_no_border():
    actual = distort(KEY, DOTS, "rotate:20")
    assert actual.shape == (31, 31)  # 40 / (cos 20 + sin 20)
    padded = np.pad(DOTS.astype(float), 1, constant_values=np.nan)
    turn = np.radians(20)
    matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    gray = ndimage.affine_transform(padded, matrix, 20.5 - matrix @ [15, 15], (31, 31), order=1)
    assert np.isfinite(gray).all()
    assert_thresholds(actual, gray)


def test_both_kinds_of_turn_are_anticlockwise():
    for text in "rotate:90", "quarter_turns:1":
        np.testing.assert_array_equal(distort(KEY, DOTS, text), np.rot90(DOTS))


def test_each_image_draws_its_own_factor_whatever_its_batch():
    bars = np.broadcast_to(abs(np.arange(40) - 19.5) < 5, (200, 40, 40))
    keys = jax.random.split(KEY, 200)
    scaled = np.asarray(distort(keys, bars, "scale:1-3"))
    assert stats.kstest(scaled[:, 0].sum(1) / 10, stats.uniform(1, 2).cdf).statistic < 0.15
    np.testing.assert_array_equal(distort(keys[7], bars[7], "scale:1-3"), scaled[7])


def test_noise_is_white_and_gaussian():
    images = np.broadcast_to(DOTS, (20, 40, 40))
    noisy = np.asarray(distort(KEY, images, "noise:0.25"))
    noise = (noisy - images) / 0.5
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert all(abs((noise * np.roll(noise, 1, axis)).mean()) < 0.02 for axis in range(3))
    np.testing.assert_array_equal(distort(KEY, images, "noise:0.25+threshold"), noisy >= 0.5)


@pytest.mark.parametrize("quality", [20, 75])
def test_jpeg_matches_pillow(quality):
    image, file = DOTS[:37, :30], io.BytesIO()
    Image.fromarray(image).convert("L").save(file, "JPEG", quality=quality)
    theirs = np.asarray(Image.open(file), float)
    difference = abs(255 * np.asarray(distort(KEY, image, f"jpeg:{quality}")) - theirs)
    # libjpeg's integer DCT rounds a few coefficients the other way.
    assert (
        np.median(difference) < 1.01 and difference.mean() < 0.2 * abs(255 * image - theirs).mean()
    )


def test_crops_are_windows_from_everywhere():
    numbered = np.broadcast_to(np.arange(49, dtype=np.uint8).reshape(7, 7), (200, 7, 7))
    crops = np.asarray(distort(KEY, numbered, "crop:5"))
    assert set(crops[:, 0, 0]) == {0, 1, 2, 7, 8, 9, 14, 15, 16}
    assert (crops - crops[:, :1, :1] == numbered[0, :5, :5]).all()
    with pytest.raises(ValueError, match="does not fit"):
        distort(KEY, numbered, "crop:8")


def test_distortions_read_back_as_written():
    text = "rotate:-10--2.5+noise:1e-05+scale:1-3+threshold"
    assert "+".join(map(str, distortions.parse(text))) == text


@pytest.mark.parametrize(
    "text", ["smear:1", "noise", "noise:-1", "scale:3-1", "jpeg:7.5", "crop:8-9"]
)
def test_a_bad_distortion_is_named(text):
    with pytest.raises(ValueError, match=text.split(":")[0]):
        distortions.parse(text)
