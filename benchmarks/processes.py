"""Times a whole program, from start to exit, and reads its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("halftone-jax"))
MAXRSS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10

# A process inherits its parent's peak memory, so a small one stands between.
_WATCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Finished(NamedTuple):
    seconds: float
    mebibytes: int
    output: str


def run_program(words: Sequence[object], *, cache: Path, folder: Path = ROOT) -> Finished:
    """Runs in `folder`, with its compilation cache under `cache`."""
    import matplotlib  # Its list of fonts is not ours to empty, so it stays where it is.

    places = {"XDG_CACHE_HOME": str(cache), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _WATCHER, *map(str, words)],
        cwd=folder,
        env=os.environ | places,
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr}")
    *lines, peak = done.stdout.splitlines()
    return Finished(seconds, int(peak) // MAXRSS_PER_MIB, "\n".join(lines))


def run_flagfile(name: str, *flags: str, cache: Path, output: Path) -> Finished:
    """Runs one of `experiments/configs`."""
    words = f"--flagfile=experiments/configs/{name}.cfg", f"--output_dir={output}", "--overwrite"
    return run_program([sys.executable, "-m", "experiments.run", *words, *flags], cache=cache)
