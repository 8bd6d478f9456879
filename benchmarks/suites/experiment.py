"""The whole SRKDA experiment, from process start to exit, beside the same without JAX."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks import timing
from experiments import reports
from halftone_jax.data import photos as photo_data

_ROOT = Path(__file__).parents[2]
_MAXRSS_PER_GIB = 2**30 if sys.platform == "darwin" else 2**20


class _Run(NamedTuple):
    seconds: float
    gibibytes: float
    output: str


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """Each side runs once, so ours always includes its compilation."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = photos.absolute() if photos else _write_embedded(Path(scratch))
        out = Path(scratch, "out")
        flags = "--flagfile=experiments/configs/srkda.cfg", f"--photos={folder}"
        ours = _run("experiments.run", *flags, f"--output_dir={out}")
        results = reports.read_results(out / "results.json")
        peer = _run("benchmarks.peer_experiment", str(folder))
    yield timing.Comparison(
        f"the SRKDA experiment on {results['photos']['count']} photos "
        f"[{results['accuracy']:.2%} right, {ours.gibibytes:.1f} GiB]",
        ours.seconds,
        ours.seconds,
        {
            "Pillow, Numba, NumPy and `KernelRidge` "
            f"[{float(peer.output):.2%} right, {peer.gibibytes:.1f} GiB]": peer.seconds
        },
    )


def _run(module: str, *arguments: str) -> _Run:
    start = time.perf_counter()
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, cwd=_ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)  # Which also tells its peak memory.
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return _Run(time.perf_counter() - start, usage.ru_maxrss / _MAXRSS_PER_GIB, output)


def _write_embedded(folder: Path) -> Path:
    entries = photo_data.find_photos(None)
    [crops] = photo_data.stream_photos(entries, size=256, batch_size=len(entries), on_skip=print)
    for index, pixels in enumerate(crops.pixels):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder
