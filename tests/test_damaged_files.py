"""Damaged models, images, flagfiles, palettes, specs and labels give a result or one line."""

import contextlib
import copy
import importlib
import io
import json
import random
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from skimage import data

import halftone_jax as hj
from experiments import reports
from experiments.runner import launch
from halftone_jax import images
from halftone_jax.cli.main import main
from halftone_jax.core import storage
from halftone_jax.models import kernel_network, region_network, restorer, srkda

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning:PIL")

ROOT = Path(__file__).parent.parent
MODELS = {path.stem.removesuffix("_v1"): path for path in sorted(ROOT.glob("tests/data/*_v1.npz"))}
GRAY = Image.fromarray(data.camera()).resize((64, 64))
DOTS = GRAY.resize((24, 24)).convert("1")  # Too small for a recipe, which would take the time.
HEADERS = 30  # Of each kind. Building a network takes a while.
LINES = {
    "identifier": "identify dots.png bayer.png knuth.png --json --model=model.npz",
    "pair_classifier": "identify dots.png --json --model=model.npz",
    "patch_classifier": "identify dots.png --json --model=model.npz",
    "restorer": "restore dots.png out.png --method=blind --model=model.npz",
}
USES = {
    "srkda": lambda path: srkda.distances(srkda.load(path), np.ones((1, 4))),
    "region_network": lambda path: (
        region_network.mark_page(region_network.load(path), np.asarray(GRAY)).halftone
    ),
    "kernel_network": lambda path: (
        kernel_network.apply(kernel_network.load(path), np.ones((1, 18, 360), np.float32)).taps
    ),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line, and returns its status, its output and its lines of errors."""
    monkeypatch.chdir(tmp_path)
    DOTS.copy().save("dots.png")
    for name, method in ("bayer", "bayer_4"), ("knuth", "knuth"):
        Image.fromarray(np.asarray(hj.halftone(np.asarray(GRAY), method))).save(f"{name}.png")

    def call(line):
        status, (output, errors) = main(shlex.split(line)), capsys.readouterr()
        return status, output, errors.splitlines()

    return call


def strict_json(output):
    return [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]


def damaged(whole, count, seed=0):
    """Truncations, and changed bytes: anywhere, near the start, and near the end."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        yield whole[: rng.integers(len(whole))]
        for low, high in (0, len(whole)), (0, min(150, len(whole))), (-min(150, len(whole)), 0):
            changed = np.frombuffer(whole, np.uint8).copy()
            changed[rng.integers(low, high, 2)] = rng.integers(256, size=2)
            yield changed.tobytes()


def wrong_arrays(arrays):
    for name, array in arrays.items():
        yield name, {other: arrays[other] for other in arrays if other != name}
        empty, text, nan = np.zeros(0), np.full(array.shape, "x"), np.full(array.shape, np.nan)
        for wrong in array[..., None], np.resize(array, array.size + 1), empty, text, nan:
            yield name, {**arrays, name: wrong}


def wrong_metadata(node):
    """Copies with one entry, at any depth, missing or replaced."""
    yield from (None, "x", -1, 2.5, [], {}, [[1]])
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            without = copy.copy(node)
            del without[key]
            yield without
            for wrong in wrong_metadata(node[key]):
                changed = copy.copy(node)
                changed[key] = wrong
                yield changed


def works(kind, command):
    """Whether model.npz gave a whole result. Otherwise it gave one line, and nothing else."""
    if kind in USES:
        with contextlib.suppress(storage.StorageError):
            assert np.isfinite(USES[kind]("model.npz")).all()
            return True
        return False
    Path("out.png").unlink(missing_ok=True)
    status, output, errors = command(LINES[kind])
    if status:
        assert (status, output, len(errors)) == (1, "", 1)
        assert not list(Path().glob("*out*"))
    else:
        assert strict_json(output) or np.asarray(Image.open("out.png")).shape == (24, 24)
    return not status


@pytest.mark.parametrize("kind", MODELS)
def test_damaged_bytes_of_a_model(kind, command):
    whole = MODELS[kind].read_bytes()
    Path("model.npz").write_bytes(whole)
    assert works(kind, command)
    for content in damaged(whole, 15):
        Path("model.npz").write_bytes(content)
        assert not works(kind, command) or len(content) == len(whole)


@pytest.mark.parametrize("kind", MODELS)
def test_a_sound_archive_with_wrong_contents(kind, command):
    _, _, metadata, arrays = storage.load(MODELS[kind], kind=kind, version=1)
    for name, wrong in wrong_arrays(arrays):
        storage.save("model.npz", kind=kind, version=1, metadata=metadata, arrays=wrong)
        is_optional = name.startswith("signatures/") and name not in wrong
        assert works(kind, command) == is_optional, name
    headers = list(wrong_metadata({"kind": kind, "version": 1, "metadata": metadata}))
    for wrong in random.Random(0).sample(headers, min(len(headers), HEADERS)):
        np.savez("model.npz", __header__=np.frombuffer(json.dumps(wrong).encode(), "u1"), **arrays)
        works(kind, command)


@pytest.mark.parametrize("line", ["identify dots.png", "restore dots.png out.png"])
def test_a_missing_or_wrong_model_is_named(line, command):
    Path("empty").mkdir()
    for model in "nowhere", "empty", "dots.png", str(MODELS["srkda"]):
        status, output, [error] = command(f"{line} --model={shlex.quote(model)}")
        assert (status, output) == (1, "") and model in error
    assert not Path("out.png").exists()


def test_a_restorer_without_the_expert_says_so(command):
    restorer.save("model.npz", {"jarvis": restorer.load(MODELS["restorer"])["blind"]})
    assert "no expert for this page" in command(LINES["restorer"])[2][0]


def test_a_page_as_narrow_as_three_channels_is_no_colour_array(command):
    DOTS.crop((0, 0, 3, 24)).save("sliver.png")
    status, output, _ = command("identify sliver.png --json")
    assert (status, json.loads(output)["verdict"]) == (0, "undecided")


def test_a_path_is_not_taken_for_pixels():
    with pytest.raises(TypeError, match="read_gray"):
        hj.identify(Path("dots.png"))


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "pbm", "jpg"])
def test_damaged_images(suffix, command, monkeypatch):
    monkeypatch.setattr("halftone_jax.images.frames.MAX_PIXELS", 5000)  # Damage can enlarge.
    pages = {"save_all": True, "append_images": [DOTS.rotate(90)], "compression": "group4"}
    path = Path(f"scan.{suffix}")
    DOTS.copy().save(path, **(pages if suffix == "tif" else {}))
    statuses = set()
    for content in [path.read_bytes(), *damaged(path.read_bytes(), 3)]:
        path.write_bytes(content)
        status, output, errors = command(f"identify {path} --json")
        answers = strict_json(output)
        assert len(errors) == status and (answers or status)
        statuses.add(status)

        analyzed, output, errors = command(f"analyze {path} --json")
        assert (analyzed, len(errors), len(strict_json(output))) == (status, status, len(answers))

        restored, _, errors = command(
            f"restore {path} out.tif --model={shlex.quote(str(MODELS['restorer']))}"
        )
        assert restored == status == len([line for line in errors if "left alone" not in line])
        if not status:
            if Path("out.tif").read_bytes() != content:  # A file left alone keeps its damage.
                with Image.open("out.tif") as book:
                    loaded = [page.load() for page in ImageSequence.Iterator(book)]
                assert len(loaded) == len(answers)
            Path("out.tif").unlink()
        assert not list(Path().glob("*out*"))
    assert statuses == {0, 1}


@pytest.mark.parametrize(
    "line", ["identify dots.png", "analyze dots.png", "restore dots.png o.png"]
)
def test_damaged_flagfiles_of_the_command(line, command):
    whole = b"--method=blind\n--linear\n" if "restore" in line else b"# For scripts.\n--json\n"
    for content in [b"--flagfile=\0", b"--flagfile", *damaged(whole, 5)]:
        Path("my.cfg").write_bytes(content)
        status, _, errors = command(f"{line} --flagfile=my.cfg")
        assert len(errors) == bool(status), content


@pytest.mark.parametrize("name", ["srkda", "attacks", "ablation"])
def test_damaged_flagfiles_of_a_study(name, tmp_path, monkeypatch):
    for study in launch.STUDIES:
        module = importlib.import_module(launch.STUDIES[study])
        monkeypatch.setattr(module, "run", lambda *_: reports.Report({"done": True}))
        monkeypatch.delattr(module, "tables", raising=False)
    monkeypatch.setattr(launch.jax.config, "update", lambda *_: None)  # The devices are fixed.
    monkeypatch.chdir(tmp_path)
    whole = (ROOT / f"experiments/configs/{name}.cfg").read_bytes()
    whole = whole.replace(b"--flagfile=", f"--flagfile={ROOT}/".encode())
    digits = [whole.replace(digit, b"0") for digit in (b"1", b"2", b"3", b"5")]
    outcomes = []
    for number, content in enumerate([whole, *digits, *damaged(whole, 12)]):
        Path("my.cfg").write_bytes(content)
        monkeypatch.setattr(sys, "argv", ["run", "--flagfile=my.cfg", f"--output_dir={number}"])
        try:
            launch.main()
        except SystemExit as exit:
            assert exit.code.startswith("error: ") and "\n" not in exit.code
            assert not Path(str(number)).exists()
            outcomes.append(False)
        else:
            assert reports.read_results(Path(f"{number}/results.json"))["done"]
            outcomes.append(True)
    assert outcomes[0] and not all(outcomes)


def palette_picture():
    Image.fromarray(np.uint8([[0, 90, 255]])).convert("P").save(file := io.BytesIO(), "GIF")
    return file.getvalue()


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--palette=my.gpl", b"GIMP Palette\nName: mine\n0 0 0 ink\n255 255 255\n200 30 30 red\n"),
        ("--palette=my.hex", b"// A panel.\n202020=000\nb0b0b0=fff, #781e1e=f00\n"),
        ("--palette=my.gif", palette_picture()),
        ("--method=my.json", b'{"ranks": [[0, 2], [3, 1]], "levels": 2, "note": "2x2"}'),
    ],
    ids=["gimp", "hex", "picture", "spec"],
)
def test_damaged_palettes_and_specs_of_the_command(flag, content, command, monkeypatch):
    monkeypatch.setattr("halftone_jax.images.frames.MAX_PIXELS", 5000)  # Damage can enlarge.
    path, statuses = Path(flag.partition("=")[2]), []
    for changed in [content, *damaged(content, 8)]:
        path.write_bytes(changed)
        status, _, errors = command(f"dither dots.png out.png {flag}")
        statuses.append(status)
        if status:
            assert len(errors) == 1 and path.name in errors[0] and not list(Path().glob("*out*"))
        else:
            assert not errors and images.read_gray("out.png").shape == (24, 24)
            Path("out.png").unlink()
    assert statuses[0] == 0 and set(statuses) == {0, 2}


@pytest.mark.parametrize(
    ("flags", "content"),
    [
        ("--study=evaluate --halftones=labels.csv", "file,label\nbayer.png,a\nknuth.png,b\n"),
        ("--study=real_scans --scans=.", "file,pitch_px,angle_deg_ccw_mod90\nbayer.png,4.0,0.0\n"),
    ],
    ids=["evaluate", "real_scans"],
)
def test_damaged_labels_of_a_study(flags, content, command, monkeypatch):
    monkeypatch.setattr(launch.jax.config, "update", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())
    whole, outcomes = content.encode(), []
    mistyped = [whole.replace(b"4.0", wrong) for wrong in (b"0", b"nan", b"") if b"4.0" in whole]
    for number, changed in enumerate([whole, *mistyped, *damaged(whole, 8)]):
        Path("labels.csv").write_bytes(changed)
        monkeypatch.setattr(sys, "argv", ["run", *flags.split(), f"--output_dir={number}"])
        try:
            launch.main()
        except SystemExit as exit:
            assert exit.code.startswith("error: ") and "\n" not in exit.code
            assert "labels.csv" in exit.code and not Path(str(number)).exists()
            outcomes.append(False)
        else:
            assert Path(f"{number}/report.md").exists()
            outcomes.append(True)
    assert outcomes[0] and not all(outcomes)
