"""`halftone-jax dither` on a folder and on one file, from start to exit, beside ImageMagick."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from benchmarks import timing
from benchmarks.processes import COMMAND
from halftone_jax import images

COUNT = 200
_MOGRIFY = ("mogrify", "-dither", "FloydSteinberg", "-remap", "pattern:gray50", "-format", "png")


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        paths = write_jpegs(photos, root / "in")
        megapixels = sum(images.read_gray(path).size for path in paths) / 1e6
        work = f"`dither`, {COUNT} JPEGs of {COUNT} sizes, {megapixels:.0f} megapixels in all"
        yield _compare(work, root / "in", paths, root / "folder")
        height, width = images.read_gray(paths[0]).shape
        yield _compare(f"`dither`, one {width}x{height} JPEG", paths[0], paths[:1], root / "file")


def _compare(work: str, source: Path, paths: list[Path], scratch: Path) -> timing.Comparison:
    """Our first call starts with an empty compilation cache."""
    scratch.mkdir()
    ours = [COMMAND, "dither", str(source), str(scratch)]
    environment = {**os.environ, "XDG_CACHE_HOME": str(scratch / "cache")}
    theirs = [*_MOGRIFY, "-path", str(scratch), *map(str, paths)]
    return timing.compare(
        work,
        lambda: subprocess.run(ours, env=environment, check=True).returncode,
        {"`mogrify`": lambda: subprocess.run(theirs, check=True).returncode},
        rounds=1 if paths[1:] else 5,
    )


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
