"""`halftone-jax dither` from start to exit, beside ImageMagick.

Both write PNGs by Floyd-Steinberg. Our first call starts with an empty compilation cache.
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from benchmarks import timing
from benchmarks.processes import COMMAND
from halftone_jax import images

COUNT = 100
_IMPORT = "import os, jax; os._exit(0)"  # Our command skips Python's clean-up too.
_CGA = (
    "000000 0000aa 00aa00 00aaaa aa0000 aa00aa aa5500 aaaaaa "
    "555555 5555ff 55ff55 55ffff ff5555 ff55ff ffff55 ffffff"
)


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        paths = write_jpegs(photos, root / "in")
        sizes = [images.read_gray(path).shape for path in paths]
        Image.frombytes("RGB", (16, 1), bytes.fromhex(_CGA)).save(palette := root / "cga.png")

        Image.open(paths[0]).resize((640, 480)).save(small := root / "small.jpg", quality=90)
        ours, mogrify = _calls(small, [small], root / "file")
        peers = {"`mogrify`": mogrify, "`import jax` alone": _call([sys.executable, "-c", _IMPORT])}
        yield timing.compare("one 640x480 JPEG", ours, peers, rounds=4)

        work = f"{COUNT} JPEGs of {COUNT} sizes, {np.prod(sizes, 1).sum() / 1e6:.0f} megapixels"
        for remark, colours in ("black and white", None), ("16 colours", palette):
            ours, mogrify = _calls(root / "in", paths, root / remark, colours)
            first, later, peer = map(timing.seconds_of, (ours, ours, mogrify))
            yield timing.Comparison(f"{work}, {remark}", first, later, {"`mogrify`": peer})


def _calls(
    source: Path, paths: list[Path], scratch: Path, palette: Path | None = None
) -> tuple[Callable[[], int], Callable[[], int]]:
    scratch.mkdir()
    ours = [COMMAND, "dither", source, scratch, *[f"--palette={palette}"] * bool(palette)]
    theirs = ["mogrify", "-dither", "FloydSteinberg", "-remap", palette or "pattern:gray50"]
    theirs += ["-format", "png", "-path", scratch, *paths]
    return _call(ours, XDG_CACHE_HOME=str(scratch / "cache")), _call(theirs)


def _call(words: Sequence[object], **variables: str) -> Callable[[], int]:
    environment = os.environ | variables
    return functools.partial(subprocess.check_call, list(map(str, words)), env=environment)


def write_jpegs(photos: Path | None, folder: Path) -> list[Path]:
    """Colour photos at sizes drawn from 300 to 1,400 pixels a side, no two alike."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    if photos:
        found = images.find_images(photos)
        chosen = [found[index] for index in rng.permutation(len(found))[:COUNT]]
        sources = [Image.open(path).convert("RGB") for path in chosen]
    else:
        names = "astronaut", "chelsea", "coffee", "rocket"
        sources = [Image.fromarray(getattr(skimage.data, name)()) for name in names]
    sizes = rng.choice(np.arange(300, 1400), (COUNT, 2), replace=False).tolist()
    paths = [folder / f"{index:03}.jpg" for index in range(COUNT)]
    for index, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        sources[index % len(sources)].resize(size).save(path, quality=90)
    return paths
