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

from experiments.runner import launch
from halftone_jax.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page, start):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line.removeprefix(start), True) for line in lines if line.startswith(start)]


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
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
