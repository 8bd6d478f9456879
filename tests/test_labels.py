"""Tables and folders of labelled files, as people make them, and their split."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments.studies.forensics import other_programs
from halftone_jax.data import halftones, labels, splits
from halftone_jax.data.labels import LabelledFile

CLEAN = "file,label\na/1.png,Laser\nb/1.png,fax\nb/2.png,fax\n"
LISTED = [("a/1.png", "Laser", 0), ("b/1.png", "fax", 0), ("b/2.png", "fax", 1)]


@pytest.fixture(autouse=True)
def three_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch(*(name for name, _, _ in LISTED))


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("1", (4, 4)).save(name)


def table(text):
    Path("labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path("labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        "My scans, 2026\n\n" + CLEAN + ",\n\n" + CLEAN,
        'Note,Class,File Name,\n"two\nlines",fax,b/2.png,\n,"Laser", "a/1.png"\n,fax,b/1.png',
        CLEAN + "./b/2.png,FAX.\n",
    ],
)
def test_a_table_is_read_however_it_was_saved(text):
    assert [(f.name, f.label, f.scene) for f in labels.find_labelled(table(text))] == LISTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,kind\na/1.png,x", "has no column label;"),
        ("a/1.png,x", "no column file and no column label"),
        ("file,label,label\na/1.png,x,y", "more than one column label"),
        ("file,label\n", "lists no files"),
        (CLEAN + "c.png,x", "line 5: there is no file c.png"),
        (CLEAN + "a/1.png,", "line 5: the label is missing"),
        (CLEAN + "a/1.png,fax", "line 5: a/1.png is listed otherwise in labels.csv, line 2"),
        ("file,label\na/1.png,laser, old", "line 2: more cells"),
        (CLEAN.replace("Laser", '"Laser'), "line 2: a quotation mark is not closed"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("file,label,split\na/1.png,x,train\nb/1.png,y,", "line 3: the split '' is not"),
        ("file,label,group,split\na/1.png,x,g,train\nb/1.png,y,G,test", "both train and test"),
    ],
)
def test_a_faulty_table_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        labels.find_labelled(table(text))


def test_an_accent_finds_its_file_in_either_spelling():
    touch("\u00e9.png")
    [row] = labels.read_table(table("file,label\ne\u0301.png,x"), "label")
    assert row.path.is_file()


def test_a_damaged_table_is_read_or_refused():
    sound = b"file,label,group,split\na/1.png,x,g,train\nb/1.png,y,g,train\nb/2.png,y,h,test\n"
    random, outcomes = np.random.default_rng(0), []
    for _ in range(400):
        start = random.integers(len(sound))
        junk = bytes(random.choice(list(b'\0\xff\r\n",;\t\\~/.a'), random.integers(4)).tolist())
        damaged = sound[:start] + junk + sound[start + random.integers(4) :]
        with contextlib.suppress(ValueError):
            found = labels.find_labelled(table(damaged))
            outcomes.append(all(file.path.is_file() and file.label for file in found))
    assert all(outcomes) and 20 < len(outcomes) < 380


def test_labels_of_methods_are_read_as_they_are_typed():
    text = (
        "File;Method;Scan\na/1.png;Floyd-Steinberg;Serpentine\n;;\nb/1.png;JARVIS \nb/2.png;jarvsi"
    )
    expected = [case.expected for case in other_programs.labelled_cases(table(text))]
    assert expected == ["floyd_steinberg_serpentine", "jarvis", other_programs.NOT_KNOWN]
    assert other_programs.unknown_labels(table(text)) == ["Labels outside the catalog: jarvsi."]


def test_files_of_one_name_are_one_scene():
    touch("d/x y/cat.png", "d/x y/deep/X-Y_Cat.tif", "d/z/cat_z.bmp", "d/z/zebra.png")
    assert [file.scene for file in labels.find_labelled(Path("d"))] == [0, 0, 0, 1]
    touch("e/train/x/1.png", "e/Val/x/2.png", "e/test/x/3.png")
    found = {(file.name, file.label, file.part) for file in labels.find_labelled(Path("e"))}
    assert ("Val/x/2.png", "x", "validation") in found and len(found) == 3


def test_a_faulty_folder_is_named():
    Path("empty").mkdir()
    with pytest.raises(ValueError, match="the class empty is empty"):
        labels.find_labelled(Path())
    with pytest.raises(ValueError, match=r"1\.png lies in no class's folder"):
        labels.find_labelled(Path("a"))


def split(rows, seed=0):
    files = [LabelledFile("", Path(), label, "", part, scene) for label, part, scene in rows]
    scenes = np.array([file.scene for file in files])
    return splits.split_labelled(scenes, files, seed=seed, shares=(3, 1, 1)), scenes


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_reaches_every_part(seed):
    parts, _ = split([("rare" if scene < 3 else "common", "", scene) for scene in range(53)], seed)
    assert [(np.sum(rows < 3), len(rows)) for rows in parts] == [(1, 31), (1, 11), (1, 11)]
    paired, scenes = split([(label, "", scene) for scene in range(20) for label in "ab"], seed)
    np.testing.assert_equal(paired, splits.split_by_scene(scenes, seed=seed))


def test_a_given_split_is_kept_and_completed():
    parts, _ = split([("a", "train" if scene < 8 else "test", scene) for scene in range(11)])
    assert sorted(parts.test) == [8, 9, 10] and (len(parts.train), len(parts.validation)) == (6, 2)
    with pytest.raises(ValueError, match="2 scenes of the class b, none is in validation"):
        split([("a" if scene < 5 else "b", "", scene) for scene in range(7)])


def test_files_are_cropped_and_never_resized():
    dots = np.random.default_rng(0).random((101, 140)) < 0.5
    Image.fromarray(dots).save("a/1.png")
    Image.fromarray(dots[:50, :60]).convert("RGB").save("a/2.bmp")
    Image.fromarray(np.where(dots, 200, 9).astype(np.uint8)).save("a/3.tif")
    Image.fromarray(dots).save("a/4.pbm")
    Path("b/2.png").write_text("no picture")
    skipped = []
    files = labels.find_labelled(Path())
    options = {"size": 64, "least_side": 32, "batch_size": 2, "on_skip": skipped.append}
    found = {
        batch.names: batch.pixels[0] for batch in halftones.stream_ready_made(files, **options)
    }
    np.testing.assert_array_equal(found["a/1.png",], dots[18:82, 38:102], strict=True)
    np.testing.assert_array_equal(found["a/2.bmp",], dots[1:49, 6:54], strict=True)
    np.testing.assert_array_equal(found["a/3.tif",], np.where(dots[18:82, 38:102], 200, 9))
    assert skipped[:2] == ["a/4.pbm: the same picture as a/1.png", "b/1.png: smaller than 32x32"]
    assert skipped[2].startswith("b/2.png: not an image")
