"""`halftone-jax dither --palette` on a folder, from start to exit, beside `mogrify -remap`."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import timing
from benchmarks.processes import COMMAND
from benchmarks.suites.command import COUNT, write_jpegs
from halftone_jax.images.reading import first_frames

# The sixteen colours of CGA.
_COLOURS = (
    "000000 0000aa 00aa00 00aaaa aa0000 aa00aa aa5500 aaaaaa "
    "555555 5555ff 55ff55 55ffff ff5555 ff55ff ffff55 ffffff"
)


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """Both write indexed PNGs by Floyd-Steinberg. Our first call has an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        paths = write_jpegs(photos, root / "in")
        megapixels = sum(np.prod(first_frames(path)[0].size) for path in paths) / 1e6
        palette, output = root / "palette.png", root / "out"
        Image.frombytes("RGB", (16, 1), bytes.fromhex(_COLOURS)).save(palette)
        output.mkdir()
        ours = [COMMAND, "dither", root / "in", output, f"--palette={palette}"]
        environment = {**os.environ, "XDG_CACHE_HOME": str(root / "cache")}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        theirs = ["mogrify", "-dither", "FloydSteinberg", "-remap", palette, "-format", "png"]
        theirs += ["-path", output, *paths]
        first, later, peer = (
            timing.seconds_of(functools.partial(_run, words, environment))
            for words in (ours, ours, theirs)
        )
        work = f"`dither`, 16 colours, {COUNT} JPEGs, {megapixels:.0f} megapixels in all"
        yield timing.Comparison(work, first, later, {"`mogrify -remap`": peer})


def _run(words: Sequence[object], environment: dict[str, str]) -> None:
    subprocess.run(list(map(str, words)), env=environment, check=True)
