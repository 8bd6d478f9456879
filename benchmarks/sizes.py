"""Times each public function and subcommand at three sizes: python -m benchmarks.sizes [NAME...].

Each cell is a process of its own, so that its first call and its peak memory are its own too.
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import halftone_jax as hj
from benchmarks.pictures import label, picture
from benchmarks.timing import duration, seconds_of

SHAPES = [(45, 67), (901, 1103), (2851, 3487)]  # The last has ten times the pixels.
Job = Callable[[np.ndarray, np.ndarray], Callable[[], Any]]
"""From a gray image and its Stucki halftone, to the call to time."""


def _halftoning(method: str, dtype: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        image = (gray / 255 * (np.iinfo(dtype).max if "int" in dtype else 1)).astype(dtype)
        return lambda: hj.halftone(image, method)

    return job


def _screened(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    screened = np.asarray(hj.halftone(gray, "clustered_4"))
    return lambda: hj.estimate_screen(screened)


def _srkda(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
    features = np.resize(gray, (gray.size // 121, 121)) / 255
    return lambda: hj.srkda.fit(features, np.arange(len(features)) % 6, rank=1024)


def _command(*words: str) -> Job:
    def job(gray: np.ndarray, dots: np.ndarray) -> Callable[[], Any]:
        folder = tempfile.TemporaryDirectory()
        Image.fromarray(gray).save(Path(folder.name, "gray.jpg"))
        Image.fromarray(dots).save(Path(folder.name, "dots.png"))
        line = [str(Path(sys.executable).with_name("halftone-jax")), *words]
        return lambda: subprocess.check_output(
            line, cwd=folder.name, env={"XDG_CACHE_HOME": folder.name}
        )

    return job


def _tiles(dots: np.ndarray) -> np.ndarray:
    return np.resize(dots, (dots.size // 32**2, 32, 32))


JOBS: dict[str, Job] = {
    "halftone green_noise, float32": _halftoning("green_noise", "float32"),
    "halftone atkinson, uint16": _halftoning("atkinson", "uint16"),
    "halftone ostromoukhov, float64": _halftoning("ostromoukhov", "float64"),
    "halftone riemersma": _halftoning("riemersma", "uint8"),
    "halftone mese_8, uint16": _halftoning("mese_8", "uint16"),
    "halftone dbs": _halftoning("dbs", "uint8"),
    "pixel_pairs, bool": lambda gray, dots: lambda: hj.pixel_pairs(dots),
    "pixel_pairs, uint8": lambda gray, dots: lambda: hj.pixel_pairs(gray),
    "srkda.fit, a sample per 121 pixels": _srkda,
    "sha, every patch": lambda gray, dots: lambda: hj.sha(_tiles(dots)),
    "select_patches": lambda gray, dots: lambda: hj.select_patches(dots),
    "identify": lambda gray, dots: lambda: hj.identify(dots),
    "estimate_kernel": lambda gray, dots: lambda: hj.estimate_kernel(dots),
    "estimate_screen": _screened,
    "restore": lambda gray, dots: lambda: hj.restore(dots),
    "quality": lambda gray, dots: lambda: hj.quality(dots, gray),
    "halftone-jax dither": _command("dither", "gray.jpg", "out.png"),
    "halftone-jax identify": _command("identify", "dots.png"),
    "halftone-jax restore": _command("restore", "dots.png", "out.png"),
    "halftone-jax analyze": _command("analyze", "dots.png", "--original=gray.jpg"),
}


def _cell(name: str, gray: np.ndarray, dots: np.ndarray) -> str:
    call = JOBS[name](gray, dots)
    first, later = seconds_of(call), seconds_of(call)
    if later < 0.2:
        later = min(later, *(seconds_of(call) for _ in range(4)))
    who = resource.RUSAGE_CHILDREN if name.startswith("halftone-jax") else resource.RUSAGE_SELF
    return f"{duration(first)}, {duration(later)}, {resource.getrusage(who).ru_maxrss >> 10} MiB"


def main(names: list[str]) -> None:
    inputs = [
        (gray, np.asarray(hj.halftone(gray, "stucki")) > 0)
        for gray in (picture(*s) for s in SHAPES)
    ]
    print(f"| First call, later call, peak memory | {' | '.join(map(label, SHAPES))} |")
    print("|---" * (1 + len(SHAPES)) + "|")
    # Workers start from a small server, since a process inherits its parent's peak memory.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in JOBS:
            if not names or any(part in name for part in names):
                cells = [pool.submit(_cell, name, *pair).result() for pair in inputs]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
