"""Runs the examples of the README and the manual, and follows their links."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

import halftone_jax as hj
from experiments.runner import launch
from halftone_jax.cli.main import main

ROOT = Path(__file__).parents[1]
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page, start):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line.removeprefix(start), True) for line in lines if line.startswith(start)]


def links(page):
    """Each file that a page points to, and the anchor in it."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """Holds the files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    photo = Image.fromarray(data.astronaut()[:256, 128:384])
    photo.save("photo.jpg")
    for name in (
        "dots.png",
        "dots.pbm",
        "scan.tif",
        "scan.pdf",
        "scans/a.png",
        "fax/b.tif",
        "archive/c.png",
    ):
        Path(name).parent.mkdir(exist_ok=True)
        photo.convert("1").save(name)
    for name, kind in ("NAME", "pair_classifier"), ("quick", "patch_classifier"):
        Path("runs", name).mkdir(parents=True)
        shutil.copy(ROOT / f"tests/data/{kind}_v1.npz", f"runs/{name}/model.npz")


@PAGES
def test_examples_run(page, readers_folder):
    names = {"__name__": __name__}
    for code in blocks(page, "python"):
        exec(code, names)
    for words in commands(page, "halftone-jax "):
        assert main(words) == 0, words


@PAGES
def test_experiment_commands_are_accepted(page, monkeypatch):
    """The studies' own tests run them, at a tiny size."""
    monkeypatch.chdir(ROOT)
    for words in commands(page, "python -m experiments.run "):
        assert launch.run([*words, "--help"]) is None


@PAGES
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_page_and_picture_is_linked():
    linked = {target for page in MANUAL for target, _ in links(page) if target != page}
    assert {path for path in ROOT.glob("docs/**/*.*") if path.name[0] != "."} <= linked


@PAGES
def test_flagfiles_that_are_named_exist_and_no_machines_path_is(page):
    text = page.read_text("utf-8").replace("\\_", "_")
    named = set(re.findall(r"\b\w+\.cfg\b", text)) - {"flags.cfg", "setup.cfg"}
    assert named <= {path.name for path in ROOT.glob("experiments/configs/*")}
    assert not re.findall(r"(?<![\w.])/(?:tmp|home|root|work|Users)/", text)


def test_the_api_page_has_every_public_name():
    assert set(hj.__all__) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text("utf-8")))
